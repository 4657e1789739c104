"""Working out which files the runs of 0.1.0 wrote, since their journal (format 1) does not list them.

A file is adopted only if the journal implies it, and it is recognisably ours, and it is unchanged.
The tables and the index are compared with the journal's own data. The rest must be no newer than the
end of the last run, or of the copy that gave them new times. The model, and maps that are quick to read,
must also have the numbers that were recorded.
"""

from __future__ import annotations

import csv
import html
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.write import ModelFiles
from dyesplit.io.write.files import UNFINISHED, remove
from dyesplit.io.write.signatures import has_signature
from dyesplit.model.model import Model
from dyesplit.run.folder import INDEX, OVERVIEW, SUMMARY, ImageFiles
from dyesplit.run.journal import Journal, Record
from dyesplit.run.options import FORMATS, model_fingerprint
from dyesplit.run.ownership import CHANGED, fingerprint
from dyesplit.run.stored_maps import READ_ERRORS, stored_maps

SUMMED_BYTES = 2**25  # larger maps are not read back
COPY_SECONDS, COPY_BYTES_PER_SECOND = 1.0, 5e6  # a slow copy's pause between two files, and its speed

# These are stored data, so they stay as 0.1.0 wrote them whatever becomes of today's wording.
_SUPERSEDED = "its results are from other settings than the folder's"
_UNFINISHED = "a run stopped before it; give it again"
_COLUMNS = (
    "image,region,component,kind,total,mean,units,area_pixels,area_um2,area_threshold,pixels,flagged_pixels,"
    "reliable,verdict,status,error,source,series,notes"
)
_INDEX_WORDS = "dyesplit image images failed doubtful not judged reliable Those that need a look come first"
_ZARR_PART = re.compile(r"(labels(/flags)?/?)?(\d+(/c(/\d+)*)?/?)?(zarr\.json)?")


def adopt_files(journal: Journal) -> None:
    """Fill in `journal.files`. A result that fails a check is listed as changed, and so is never replaced."""
    folder, records = journal.folder, list(journal.records.values())
    tables = {
        path: not path.is_symlink() and matches(path.read_bytes().decode(errors="replace"), records)
        for path, matches in ((folder / SUMMARY, _is_summary), (folder / INDEX, _is_index))
        if path.is_file()
    }
    written_last = [journal.path, *(path for path, is_intact in tables.items() if is_intact)]
    end = _end_of_copy(folder, max(map(_modified, written_last)))
    intact = dict(tables)
    for path, record, is_certain in _implied(journal):
        # A run that was stopped has written files after the journal's last line.
        is_stopped = _is_unfinished(record) if record else not any(each.rows for each in records)
        if not path.exists():
            continue
        if path == ModelFiles.at(folder).model and not _is_model(path, journal.settings["model"]):
            intact[path] = False
        elif has_signature(path) and (is_stopped or _modified(path) <= end) and _is_as_recorded(path, record):
            intact[path] = True
        elif is_certain:
            intact[path] = False
    journal.files = {
        path.name: (is_intact and fingerprint(path)) or CHANGED for path, is_intact in intact.items()
    }
    if any(map(_is_unfinished, records)):
        for draft in folder.glob(f".{'[0-9a-f]' * 12}{UNFINISHED}"):
            remove(draft)


def _implied(journal: Journal) -> Iterator[tuple[Path, Record | None, bool]]:
    """Each file that a run may have written, its image's record if any, and whether a run surely did."""
    folder, settings = journal.folder, journal.settings
    if settings.get("model"):
        yield from ((path, None, True) for path in _without_later_files(ModelFiles.at(folder)))
    yield folder / OVERVIEW, None, any(record.entry for record in journal.records.values())
    for record in journal.records.values():
        files = ImageFiles(folder, record.name)
        if _SUPERSEDED in (record.error or ""):  # format 1 has no other mark for these
            yield from ((path, record, False) for path in files.all())
        elif record.rows or _is_unfinished(record):
            own_model = _without_later_files(files.model) if settings.get("each") == "True" else ()
            for path in (files.maps(settings.get("format", FORMATS[0])), *own_model):
                yield path, record, bool(record.rows)
            yield files.report, record, bool(record.entry)


def _without_later_files(files: ModelFiles) -> list[Path]:
    return [path for path in files if path not in (files.crosstalk, files.imagej2)]


def _is_unfinished(record: Record) -> bool:
    return not record.rows and not record.error


def _parts(path: Path) -> list[Path]:
    return list(path.rglob("*")) if path.is_dir() else [path]


def _modified(path: Path) -> float:
    return max((part.lstat().st_mtime for part in _parts(path) if not part.is_dir()), default=0.0)


def _end_of_copy(folder: Path, start: float) -> float:
    """The time of the last file in an unbroken series of writes from `start` on.

    A copy gives its files new times in any order, but one straight after another. An edit comes later.
    """
    statuses = [part.lstat() for path in folder.iterdir() for part in _parts(path) if part.is_file()]
    end = start
    for status in sorted(statuses, key=lambda status: status.st_mtime):
        if end < status.st_mtime <= end + COPY_SECONDS + status.st_size / COPY_BYTES_PER_SECOND:
            end = status.st_mtime
    return end


def _is_model(path: Path, recorded: str) -> bool:
    try:
        return model_fingerprint(Model.load(path)) == recorded
    except InputError:
        return False


def _is_as_recorded(path: Path, record: Record | None) -> bool:
    """Whether maps hold nothing but our arrays, and these add up to the totals that were measured."""
    parts = _parts(path)
    if path.is_dir() and not all(
        _ZARR_PART.fullmatch(part.relative_to(path).as_posix()) and not part.is_symlink() for part in parts
    ):
        return False
    if not (record and record.rows and path.name.endswith(FORMATS)):
        return True
    if sum(part.stat().st_size for part in parts) > SUMMED_BYTES:
        return True
    try:
        with stored_maps(path) as (maps, flags):
            sound = np.where(flags[...] == 0, maps[...], 0)
    except READ_ERRORS:
        return False
    recorded = sum(row.get("total", 0.0) for row in record.rows if row["region"] is None)
    rounding = 1e-9 * np.abs(sound).sum(dtype=float)
    return math.isclose(sound.sum(dtype=float), recorded, abs_tol=rounding)


def _is_summary(text: str, records: list[Record]) -> bool:
    """Whether every cell is as the records have it, except `source`: the folder may have moved."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.8g}"
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return "" if value is None else "'" * is_formula + str(value).encode(errors="replace").decode()

    columns = _COLUMNS.split(",")
    expected = [columns]
    for record in records:
        status, error = ("done", None) if record.done else ("failed", record.error or _UNFINISHED)
        for row in record.rows if record.done else [{}]:
            cells = {"image": record.name, "status": status, "error": error, "series": record.series, **row}
            cells["notes"] = None if row.get("region") else " ".join(record.notes)
            expected.append([cell(cells.get(column)) for column in columns])
    try:
        found = list(csv.reader(text.splitlines(keepends=True)))
    except csv.Error:
        return False
    source = columns.index("source")
    found, expected = ([row[:source] + row[source + 1 :] for row in table] for table in (found, expected))
    return found == expected


def _is_index(text: str, records: list[Record]) -> bool:
    """Whether the page has the words of the records' entries, and besides those only its own."""

    def words(*texts: str) -> Counter[str]:
        return Counter(re.findall(r"[^\W\d]+", " ".join(texts)))

    expected: Counter[str] = Counter()
    for record in records:
        if not record.done:
            expected += words(record.name, record.error or _UNFINISHED)
        elif record.entry:
            expected += words(record.entry["name"], record.entry["summary"])
    found = words(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^!>][^>]*>|<!doctype html>", " ", text)))
    is_ours = '<main class="dyesplit">' in text
    return is_ours and expected <= found and set(found - expected) <= set(_INDEX_WORDS.split())
