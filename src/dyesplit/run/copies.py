"""Recognising an earlier run's images after they, or their results, were copied or moved.

The journal knows an image by its path, size and modification time. Where a copy has lost the path or the
time, the image is separated again, and is the same one if it gives the maps and measures that are stored.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from dyesplit.errors import InputError
from dyesplit.io.write import ModelFiles
from dyesplit.io.write.files import remove
from dyesplit.io.write.rounding import STEP, is_rounded
from dyesplit.model.model import Model
from dyesplit.run.folder import ImageFiles
from dyesplit.run.jobs import Job, plan_jobs
from dyesplit.run.journal import Journal, Record
from dyesplit.run.options import NO_MAPS, RunOptions, stamp
from dyesplit.run.resuming import vanished
from dyesplit.run.separating import finish
from dyesplit.run.stored_maps import READ_ERRORS, stored_maps
from dyesplit.run.summary import region_rows
from dyesplit.vocabulary import Progress

TOLERANCE = 1e-4  # relative: another machine or version rounds differently
_TIME_STAMP = re.compile(r" #[0-9a-f]{10}\b")


def recognise_images(
    journal: Journal, jobs: Sequence[Job], options: RunOptions, progress: Progress, *, overwrite: bool
) -> None:
    """Give the journal's records the present paths and stamps of their images, and the jobs their names."""
    unclaimed = vanished(journal)
    for number, job in enumerate(jobs):
        namesakes = unclaimed[job.path.name, job.record.series]
        earlier = journal.records.get(job.record.name) or _likeliest(namesakes, job.record)
        if not earlier or job.record.error or (overwrite and earlier.name == job.record.name):
            continue
        if earlier.stamp != job.record.stamp:
            progress("checking the images", number / len(jobs))
            if not _gives_same_results(journal, job, earlier, options):
                continue
        if earlier in namesakes:
            namesakes.remove(earlier)
        job.record = replace(job.record, name=earlier.name)
        journal.records[earlier.name] = replace(earlier, source=job.record.source, stamp=job.record.stamp)


def recognise_option_files(journal: Journal, options: RunOptions, settings: dict[str, str]) -> None:
    """Bring up to date the settings of 0.1.0, which knew a mask, control or table only by size and time.

    A file whose time differs passes if it has the same name and the whole study is evidently a copy.
    """
    for name, now in options.settings(fitted=True, identify=stamp).items():
        was = journal.settings.get(name, "")
        if name not in settings or not _TIME_STAMP.search(was):
            continue
        has_same_names = _TIME_STAMP.sub("", was) == _TIME_STAMP.sub("", now)
        if was == now or (has_same_names and _is_copy(journal, options)):
            journal.settings[name] = settings[name]


def _is_copy(journal: Journal, options: RunOptions) -> bool:
    """Whether an earlier image has another modification time, and yet gives the same results."""
    for record in journal.records.values():
        if record.rows and (path := Path(record.path_from(journal.folder))).exists():
            (job,) = plan_jobs([path], replace(options, series=record.series), journal)
            return job.record.stamp != record.stamp and _gives_same_results(journal, job, record, options)
    return False


def _likeliest(namesakes: list[Record], record: Record) -> Record | None:
    """The one with the same stamp, or else the one whose path ends most alike."""

    def likeness(other: Record) -> tuple[bool, list[bool]]:
        ends = zip(Path(other.source).parts[::-1], Path(record.source).parts[::-1], strict=False)
        return other.stamp == record.stamp, [its == ours for its, ours in ends]

    return max(namesakes, key=likeness, default=None)


def _gives_same_results(journal: Journal, job: Job, earlier: Record, options: RunOptions) -> bool:
    files = ImageFiles(journal.folder, earlier.name)
    maps = files.maps(options.format)
    model_file = (files.model if options.each else ModelFiles.at(files.folder)).model
    if not (earlier.rows and journal.has(maps) and journal.has(model_file)):
        return False
    try:
        saved = Model.load(model_file)
    except InputError:
        return False
    journal.save()  # so that it names the folder of drafts before that exists
    again = replace(job, record=replace(job.record, name=earlier.name), wanted=[maps], drafts=journal.drafts)
    try:
        # A method that makes its own maps gives them only in a fit.
        for model in (saved, None) if "method" in options.fitting else (saved,):
            rows = chain(finish(again, options, model).rows, region_rows(journal.drafts / files.regions.name))
            stored = chain(earlier.rows, region_rows(files.regions))
            if _measures_agree(rows, stored) and (
                options.format == NO_MAPS
                or _maps_agree(journal.drafts / maps.name, maps, is_rounded(saved.units))
            ):
                return True
        return False
    finally:
        remove(journal.drafts)


def _measures_agree(new: Iterable[dict[str, Any]], old: Iterable[dict[str, Any]]) -> bool:
    """Whether the regions and the pixel size, which the maps do not show, are the same."""

    def number(row: dict[str, Any], column: str) -> float:
        return float(row.get(column) or 0)

    def extent(row: dict[str, Any]) -> tuple[float, float]:
        return number(row, "region"), number(row, "pixels") + number(row, "flagged_pixels")

    def agree(ours: dict[str, Any], its: dict[str, Any]) -> bool:
        sizes = [number(row, "area_um2") / (number(row, "area_pixels") or math.nan) for row in (ours, its)]
        totals, slack = [number(row, "total") for row in (ours, its)], 0.01 * number(ours, "total_se")
        is_comparable = "measures_version" in its  # totals had another meaning in 0.1.0
        return (
            extent(ours) == extent(its)
            and (math.isnan(sum(sizes)) or math.isclose(*sizes, rel_tol=TOLERANCE))
            and (not is_comparable or math.isclose(*totals, rel_tol=TOLERANCE, abs_tol=TOLERANCE + slack))
        )

    return all(ours and its and agree(ours, its) for ours, its in zip_longest(new, old))


def _maps_agree(new_path: Path, old_path: Path, are_rounded: bool) -> bool:
    import dask.array as da

    try:
        with stored_maps(new_path) as (new, _), stored_maps(old_path) as (old, _):
            if new.shape != old.shape:
                return False
            new, old = da.from_array(new, name=False), da.from_array(old, name=False)
            rounding = STEP * da.maximum(abs(old), 1) if are_rounded else 0
            excess = (abs(new - old) - rounding).max() - TOLERANCE * abs(old).max()
            return bool(excess.compute(scheduler="synchronous") <= 0)
    except READ_ERRORS:
        return False
