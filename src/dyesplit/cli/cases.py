"""`dyesplit cases`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from dyesplit.cli.display import say
from dyesplit.errors import InputError
from dyesplit.io.write import write_table
from dyesplit.run import measures_by_case


def write_cases(
    results: Path, by: str | None, region_class: str | None, output: Path | None, *, overwrite: bool
) -> int:
    """Write the table, and return 1 if a case lacks an image that failed."""
    table = measures_by_case(results, by, region_class=region_class)
    output = output or (results if results.is_dir() else results.parent) / "cases.csv"
    if os.path.lexists(output):
        with output.open("rb") as file:
            is_ours = file.read(64).startswith(b"case,images,failed_images,") and not output.is_symlink()
        if not (is_ours and overwrite):
            remedy = "replace it with --overwrite" if is_ours else "move it, as it is no table of cases"
            raise InputError(f"{output} already exists; write elsewhere (-o), or {remedy}")
    write_table(output, [list(table.columns), *table.itertuples(index=False)])
    say(f"{len(table)} cases, from {table['images'].sum()} images, are in {output}")
    incomplete = table.loc[table["failed_images"] > 0, "case"].tolist()
    if incomplete:
        print(f"dyesplit: images that failed are missing from {', '.join(incomplete)}", file=sys.stderr)
    return int(bool(incomplete))
