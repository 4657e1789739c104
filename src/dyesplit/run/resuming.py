"""Deciding what an earlier run has left to do, without mixing its results with those of other settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from dyesplit.errors import InputError
from dyesplit.io.write import ModelFiles, refuse_existing
from dyesplit.io.write.files import UNFINISHED, remove
from dyesplit.run.folder import INDEX, OVERVIEW, SUMMARY, ImageFiles, shared_files
from dyesplit.run.jobs import Job, absolute
from dyesplit.run.journal import Journal, Record
from dyesplit.run.options import Options

RESULTS = "dyesplit-results"
_SUPERSEDED = "its results are from other settings than the folder's"


def default_folder(images: Sequence[Path]) -> Path:
    """The first numbered folder that is free or has one of these images: other work gets a new model."""
    given = set(map(absolute, images))

    def serves(folder: Path) -> bool:
        sources = (Path(record.path_from(folder)) for record in Journal(folder).records.values())
        return not folder.exists() or any({source, source.parent} & given for source in sources)

    names = chain([RESULTS], (f"{RESULTS}-{number}" for number in count(2)))
    return next(filter(serves, map(absolute, names)))


def can_continue(folder: Path, journal: Journal, jobs: Sequence[Job], settings: dict[str, str]) -> bool:
    """Whether the folder holds a run with these settings. Results that are in the way are refused."""
    if not journal.settings:
        refuse_existing(shared_files(folder))
    for job in jobs:
        if job.record.name not in journal.records:
            refuse_existing(ImageFiles(folder, job.record.name).all())
    changes = _changes(journal, settings)
    if changes and any(_has_results(folder, record) for record in journal.records.values()):
        raise InputError(
            f"{folder} holds results from other settings ({'; '.join(changes)}); "
            "write elsewhere, or replace them (overwrite, --overwrite)"
        )
    return not changes


def start_afresh(folder: Path, journal: Journal, jobs: Sequence[Job], settings: dict[str, str]) -> None:
    """Delete the shared results and those of these jobs. Other images' stay, marked if now out of date."""
    for path in shared_files(folder):
        remove(path)
    for job in jobs:
        journal.records.pop(job.record.name, None)
        for path in ImageFiles(folder, job.record.name).all():
            remove(path)
    if _changes(journal, settings):
        journal.settings = {}
        journal.records = {
            name: Record(name, record.source, record.series, None, _SUPERSEDED)
            for name, record in journal.records.items()
            if _has_results(folder, record)
        }


def remaining(folder: Path, journal: Journal, jobs: Sequence[Job], options: Options) -> list[Job]:
    """Give each job the record that it has earned so far, and return those with work to do."""
    pending: list[Job] = []
    for job in jobs:
        files, earlier = ImageFiles(folder, job.record.name), journal.records.get(job.record.name)
        is_same = earlier is not None and earlier.stamp is not None and earlier.stamp == job.record.stamp
        if earlier and is_same and earlier.rows:
            job.record = replace(earlier, error=job.record.error)
        elif earlier and not is_same and files.maps(options.format).exists():
            cause = "it has changed since its results were written" if earlier.stamp else _SUPERSEDED
            job.fail(
                job.record.error or f"{cause}; delete {files.maps(options.format).name} to have it redone"
            )
            job.record = replace(earlier, error=job.record.error)
        elif earlier:
            for path in files.all():  # whole files, but of work that was never recorded as done
                remove(path)
        journal.records[job.record.name] = job.record
        wanted = [files.maps(options.format), *(files.model[:2] if options.each else ())]
        wanted += [files.report] if options.report else []
        if not pending:  # the first image to be worked on makes what the run lacks
            wanted += [] if options.each else [ModelFiles.at(folder).spectra]
            wanted += [folder / OVERVIEW] if options.report else []
        is_complete = job.record.done and all(path.exists() for path in wanted)
        if not job.record.error and not (is_complete and (job.record.entry or not options.report)):
            pending.append(job)
    if pending:  # or after a kill they would pass for the whole batch's
        remove(folder / SUMMARY)
        remove(folder / INDEX)
    return pending


def remove_drafts(folder: Path) -> None:
    """Delete what a killed run or worker left half-written."""
    for path in folder.glob(f".*{UNFINISHED}"):
        remove(path)


def _changes(journal: Journal, settings: dict[str, str]) -> list[str]:
    return [
        f"{name} was {journal.settings.get(name) or 'not given'}, now {value or 'not given'}"
        for name, value in settings.items()
        if journal.settings.get(name, "") != value
    ]


def _has_results(folder: Path, record: Record) -> bool:
    return bool(record.rows) or any(path.exists() for path in ImageFiles(folder, record.name).all())
