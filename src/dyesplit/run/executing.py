"""Doing a run's jobs, and putting each image's results in place as it is done."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from dyesplit.io.write.files import remove
from dyesplit.run.cluster import on_workers
from dyesplit.run.folder import INDEX, SUMMARY, ImageFiles
from dyesplit.run.jobs import Job, require_one_sound
from dyesplit.run.options import RunOptions
from dyesplit.run.processes import SMALL_BYTES, TIMED, on_processes, will_pay
from dyesplit.run.resuming import common_files, needs_writing
from dyesplit.run.summary import has_old_measures, write_index, write_summary
from dyesplit.run.transaction import Transaction
from dyesplit.vocabulary import Progress

if TYPE_CHECKING:
    from distributed import Client

    from dyesplit.run.journal import Record

_BEING_REPLACED = "a run was replacing its earlier results and has not finished; give it again"


def execute(
    transaction: Transaction,
    jobs: Sequence[Job],
    options: RunOptions,
    work: Callable[..., Record],
    client: Client | None,
    progress: Progress,
    *,
    is_replacing: bool,
    may_spawn: bool,
) -> None:
    """Do what the jobs want done, and write the summary.

    If the run `is_replacing` earlier results, what the transaction holds is committed only with the
    first image that succeeds. So a run in which none does leaves the folder as it was.
    """
    journal = transaction.journal
    pending = [job for job in jobs if job.wanted]
    for job in jobs:
        record = replace(job.record, error=_BEING_REPLACED) if job.outdated else job.record
        transaction.records[record.name] = record
    if pending:  # or after a kill they would pass for the whole batch's
        transaction.delete(journal.listed([journal.folder / SUMMARY, journal.folder / INDEX]))
    if not is_replacing:
        transaction.commit()

    def lacking() -> list[Path]:
        return [path for path in common_files(journal.folder, options) if not transaction.will_have(path)]

    def do(some: Sequence[Job]) -> None:
        nonlocal is_replacing
        some[0].wanted = [*some[0].wanted, *lacking()]
        for job in some:
            job.drafts = transaction.new_draft_folder()
        with closing(_work_through(some, work, client, progress, may_spawn)) as done:
            for job in done:
                _take_results(transaction, job, keep_unfinished=not (is_replacing or job.outdated))
                if is_replacing and job.record.done:
                    _add_summary(transaction, options)  # which tells the old results from the new
                    is_replacing = False
                if not is_replacing:
                    transaction.commit()

    if pending:
        do(pending)
    if is_replacing:
        require_one_sound(jobs)
    done = next((job for job in jobs if job.record.done), None)
    if done and needs_writing(lacking()):  # they were deleted, or the image that was to make them failed
        done.wanted, done.outdated = [], []
        do([done])
    if options.report:
        from dyesplit.run.pages import mend_links

        mend_links(transaction)
    _add_summary(transaction, options)
    transaction.commit()


def _take_results(transaction: Transaction, job: Job, *, keep_unfinished: bool) -> None:
    """The maps of an image whose report failed are worth keeping, but not at the cost of earlier results."""
    if job.record.done or keep_unfinished:
        transaction.delete(job.outdated)
        transaction.add(filter(Path.exists, (job.drafts / path.name for path in job.wanted)))
    else:
        job.record = replace(job.record, rows=[], notes=[], entry=None)
        remove(job.drafts)
    transaction.records[job.record.name] = job.record


def _add_summary(transaction: Transaction, options: RunOptions) -> None:
    drafts, records = transaction.new_draft_folder(), transaction.all_records()
    if options.report and len(records) > 1:
        write_index(drafts / INDEX, records)
        transaction.add([drafts / INDEX])
    folder = transaction.journal.folder
    regions = {
        record.name: transaction.location(ImageFiles(folder, record.name).regions) for record in records
    }
    if options.labels:
        records = [record if regions[record.name] else _without_regions(record) for record in records]
    write_summary(drafts / SUMMARY, records, folder, regions)
    transaction.add([drafts / SUMMARY])


def _without_regions(record: Record) -> Record:
    """Rows that are lost must not go unnoticed."""
    is_lost = record.done and not has_old_measures(record)
    return replace(record, error="its regions' measures were deleted; give it again") if is_lost else record


def _work_through(
    jobs: Sequence[Job],
    work: Callable[..., Record],
    client: Client | None,
    progress: Progress,
    may_spawn: bool,
) -> Generator[Job]:
    """On a cluster, a small image is one task. A large one is written here as workers solve its chunks.

    Without one, small images go to other processes once a few have shown that it will pay.
    """
    left, seconds = {id(job): job for job in jobs}, []

    def elsewhere(done: Iterator[Job]) -> Iterator[Job]:
        for job in done:
            yield left.pop(id(job))
            progress("separating", 1 - len(left) / len(jobs))

    if client:
        yield from elsewhere(on_workers(client, work, [job for job in jobs if not job.is_large]))
    while left:
        number, start = len(jobs) - len(left), time.monotonic()
        job = left.pop(next(iter(left)))
        job.record = work(job, progress=_within(progress, number, len(jobs)))
        seconds += [time.monotonic() - start] * (job.nbytes <= SMALL_BYTES)
        yield job
        if may_spawn and len(seconds) == TIMED:
            may_spawn, small = False, [job for job in left.values() if job.nbytes <= SMALL_BYTES]
            if will_pay(median(seconds) * len(small)):
                yield from elsewhere(on_processes(work, small))


def _within(progress: Progress, number: int, count: int) -> Progress:
    """One image's progress as part of a batch's."""
    if count == 1:
        return progress
    return lambda stage, done: progress("separating", (number + done * (stage == "writing maps")) / count)
