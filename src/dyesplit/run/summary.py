"""The table and the index page of everything in a results folder.

An image's rows for its regions wait in a hidden file, so that memory does not grow with the batch.
"""

from __future__ import annotations

import csv
import gzip
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dyesplit.io.write import write_table
from dyesplit.io.write.tables import cell
from dyesplit.model.measuring import COLUMNS, columns_with
from dyesplit.run.journal import Record

_OF_THE_RECORD = ["image", "status", "error", "source", "series", "notes"]
_UNFINISHED = "a run stopped before it; give it again"
_BATCH_ROWS = 2**14
OLD_MEASURES = (
    "Measured by dyesplit 0.1.0 (measures_version 1), whose totals and areas cannot be compared with later "
    "ones; to measure it again, apply the folder's model into a new folder."
)


def has_old_measures(record: Record) -> bool:
    return bool(record.rows) and "measures_version" not in record.rows[0]


def whole_image_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows that an image's record keeps."""
    is_whole, names = table["region"].isna(), table.columns.tolist()
    return [
        {name: value for name, value in zip(names, row, strict=True) if name not in _OF_THE_RECORD}
        for row in _plain_rows(table if is_whole.all() else table[is_whole])
    ]


def write_region_rows(path: Path, table: pd.DataFrame) -> None:
    """Keep the rest, as the cells that the summary will have."""
    regions = table[table["region"].notna()].drop(columns=_OF_THE_RECORD)
    with gzip.open(path, "wt", 1, "utf-8", "replace", "") as file:
        writer = csv.writer(file)
        writer.writerow(regions.columns)
        writer.writerows(map(cell, row) for row in _plain_rows(regions))


def write_measures(path: Path, table: pd.DataFrame) -> None:
    """One image's own table."""
    write_table(path, chain([list(table.columns)], _plain_rows(table)))


def region_rows(path: Path | None) -> Iterator[dict[str, str]]:
    """What `write_region_rows` kept, if anything."""
    if path and path.exists():
        with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)


def _plain_rows(table: pd.DataFrame) -> Iterator[list[Any]]:
    for start in range(0, len(table), _BATCH_ROWS):
        values = table.iloc[start : start + _BATCH_ROWS].to_numpy(object)
        yield from np.where(pd.isna(values), None, values).tolist()  # type: ignore[call-overload]


def write_summary(
    path: Path, records: Sequence[Record], folder: Path, regions: Mapping[str, Path | None]
) -> None:
    """`regions` has, by name, the file with each image's rows for its regions."""
    firsts = (record.rows[0] for record in records if record.done)
    columns = columns_with(dict.fromkeys(name for row in firsts for name in row if name not in COLUMNS))
    rows = (row for record in records for row in _rows(record, folder, regions[record.name]))
    write_table(path, chain([columns], (map(row.get, columns) for row in rows)), are_cells=True)


def write_index(path: Path, records: Sequence[Record]) -> None:
    from dyesplit import report

    entries = [
        report.IndexEntry(**record.entry)
        if record.done and record.entry
        else report.IndexEntry.failed(record.name, record.error or _UNFINISHED)
        for record in records
        if record.entry or not record.done
    ]
    measures = {
        record.name: record.rows for record in records if record.done and not has_old_measures(record)
    }
    report.write_index(path, entries, measures)


def _rows(record: Record, folder: Path, regions: Path | None) -> Iterator[dict[str, Any]]:
    about = {
        "image": cell(record.name),
        "status": "done" if record.done else "failed",
        "error": None if record.done else cell(record.error or _UNFINISHED),
        "source": cell(record.path_from(folder)),
        "series": record.series,
    }
    is_old = has_old_measures(record)
    notes = " ".join([*record.notes, *[OLD_MEASURES] * is_old])
    for row in record.rows if record.done else [{}]:
        cells = {"notes": None if row.get("region") else notes}
        if row and is_old:  # 0.1.0 had no absent dyes
            row = {"measures_version": 1, "present": True if "component" in row else None} | row
        yield about | {name: cell(value) for name, value in (cells | row).items()}
    if record.done:
        yield from (about | row for row in region_rows(regions))
