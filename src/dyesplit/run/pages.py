"""What a run's pages have in common: one colour scale for each dye, links to each other, and the command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dyesplit.io.write import write_text
from dyesplit.model.model import Model
from dyesplit.report.brightness import Limits, limits_of
from dyesplit.report.context import Context, Neighbours
from dyesplit.report.page import relinked
from dyesplit.report.preview import Preview, small_copy
from dyesplit.run.command import command_for
from dyesplit.run.folder import INDEX, ImageFiles
from dyesplit.run.jobs import Job
from dyesplit.run.journal import Record
from dyesplit.run.options import RunOptions
from dyesplit.run.ownership import fingerprint
from dyesplit.run.separating import separate
from dyesplit.run.transaction import Transaction
from dyesplit.vocabulary import Progress, silent

MOST_SURVEYED, MOST_LARGE = 24, 4  # images that the colour scales are taken from; and large ones among them
SURVEY_LONGEST = 512  # pixels


def prepare_pages(
    transaction: Transaction,
    jobs: Sequence[Job],
    options: RunOptions,
    model: Model | None,
    progress: Progress,
    paths: Sequence[Path],
    *,
    is_applied: bool,
) -> None:
    """Give each job that is to write a page its context. `paths` are the images as they were given."""
    folder = transaction.journal.folder
    writing = [job for job in jobs if ImageFiles(folder, job.record.name).report in job.wanted]
    redone = {job.record.name for job in writing}
    records = {record.name: record for record in (*transaction.all_records(), *(job.record for job in jobs))}
    kept = [record for record in records.values() if _has_page(record) and record.name not in redone]
    limits = None
    if writing and model and len(kept) + len(writing) > 1:
        limits = _limits_in(kept) or limits_of(_surveyed(writing, options, model, progress))
    links = _neighbours(
        [name for name, each in records.items() if name in redone or _has_page(each)], len(records)
    )
    command = command_for(paths, folder, options, is_applied=is_applied)
    is_common = limits is not None and all(_limits_in([record]) == limits for record in kept)
    for job in writing:
        job.context = Context(limits, is_common, links[job.record.name], command)


def mend_links(transaction: Transaction) -> None:
    """Have pages link past an image that failed, and to one that came later. An edited page is left."""
    journal, records = transaction.journal, transaction.all_records()
    pages = {record.name: ImageFiles(journal.folder, record.name).report for record in records}
    linked = [record for record in records if _has_page(record) and journal.has(pages[record.name])]
    links = _neighbours([record.name for record in linked], len(records))
    for record in linked:
        assert record.entry
        path, wanted, details = pages[record.name], links[record.name], record.entry.get("details", {})
        is_stale = Neighbours(*details.get("neighbours", wanted)) != wanted
        if is_stale and fingerprint(path) == journal.files[path.name]:
            draft = transaction.new_draft_folder() / path.name
            write_text(draft, relinked(path.read_text("utf-8"), wanted))
            transaction.add([draft])
            entry = record.entry | {"details": details | {"neighbours": wanted}}
            transaction.records[record.name] = replace(record, entry=entry)


def _has_page(record: Record) -> bool:
    return record.done and bool(record.entry)


def _neighbours(names: Sequence[str], images: int) -> dict[str, Neighbours]:
    index, padded = INDEX if images > 1 else "", ["", *names, ""]
    return {name: Neighbours(index, padded[place], padded[place + 2]) for place, name in enumerate(names)}


def _limits_in(records: Sequence[Record]) -> Limits | None:
    """Those of pages that are there already, which later ones must match."""
    stored = (record.entry.get("details", {}).get("limits") for record in records if record.entry)
    return next((Limits(*limits) for limits in stored if limits), None)


def _surveyed(
    jobs: Sequence[Job], options: RunOptions, model: Model, progress: Progress
) -> Iterator[Preview]:
    """Of images that are spread evenly through the batch, from its first to its last."""
    count = min(len(jobs), MOST_LARGE if any(job.is_large for job in jobs) else MOST_SURVEYED)
    for number in range(count):
        progress("choosing colour scales", number / count)
        job = replace(jobs[number * (len(jobs) - 1) // max(count - 1, 1)])  # a failure is left to its turn
        with job.failing_alone():
            result = separate(job, replace(options, denoise=False), model, silent)
            yield Preview.of(small_copy(result, SURVEY_LONGEST))
