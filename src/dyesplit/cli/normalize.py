"""`dyesplit normalize`: from typed options to a run, and what it prints."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from dyesplit.cli import parsing
from dyesplit.cli.display import progress_shown, say
from dyesplit.errors import InputError
from dyesplit.report.wording import counted
from dyesplit.run import normalize_batch
from dyesplit.run.folder import INDEX


def run_normalize(
    images: Sequence[Path], target: Path, output: Path, dyes: Sequence[str] | None, **switches: bool
) -> int:
    parsing.refuse_spilled_lists(images, "brightfield")
    stains = parsing.parse_dyes(dyes, "brightfield") if dyes else {}
    if "n_dyes" in stains:
        raise InputError('--dyes takes the stains\' names here; give them, as in --dyes "H&E"')
    with progress_shown() as progress:
        batch = normalize_batch(
            images, output, target, dyes=stains.get("dyes"), **switches, progress=progress
        )
    if batch.stale:
        say(
            f"Note: the folder still holds {counted(len(batch.stale), 'result')} from earlier settings, "
            f"such as {batch.stale[0]}; give those images again, or delete them."
        )
    kept = f" ({batch.kept} by an earlier run)" if batch.kept else ""
    done = len(batch.results)
    say(f"{done} of {done + len(batch.failures)} done{kept}. Results are in {batch.folder}")
    say(f"Open {batch.folder / INDEX}")
    for path, reason in batch.failures:
        print(f"dyesplit: {path}: {reason}", file=sys.stderr)
    return int(bool(batch.failures))
