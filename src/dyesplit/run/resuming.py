"""Deciding what an earlier run has left to do, without mixing its results with those of other settings."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from dyesplit.errors import InputError
from dyesplit.io import list_series, read
from dyesplit.io.write import ModelFiles
from dyesplit.modality import modality_named
from dyesplit.run.folder import INDEX, OVERVIEW, SUMMARY, ImageFiles, shared_files
from dyesplit.run.jobs import Job, absolute
from dyesplit.run.journal import Journal, Record
from dyesplit.run.options import FORMATS, NO_MAPS, RunOptions
from dyesplit.run.ownership import fingerprint, require_replaceable
from dyesplit.run.summary import has_old_measures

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


def can_continue(journal: Journal, settings: dict[str, str]) -> bool:
    """Whether the folder holds a run with these settings. One with results of other settings is refused."""
    changes = changed_settings(journal, settings)
    if changes and has_results(journal):
        raise InputError(
            f"{journal.folder} holds results from other settings ({'; '.join(changes)}); "
            "write elsewhere, or replace them (overwrite, --overwrite)"
        )
    return not changes


def changed_settings(journal: Journal, settings: dict[str, str]) -> list[str]:
    return [
        f"{name} was {journal.settings.get(name) or 'not given'}, now {value or 'not given'}"
        for name, value in settings.items()
        if journal.settings.get(name, "") != value
    ]


def has_results(journal: Journal) -> bool:
    return any(record.rows or _results_of(journal, name) for name, record in journal.records.items())


def superseded(journal: Journal) -> dict[str, Record | None]:
    """The records of a folder that takes other settings. Images that have no results are forgotten."""
    return {
        name: Record(name, record.source, record.series, None, _SUPERSEDED)
        if record.rows or _results_of(journal, name)
        else None
        for name, record in journal.records.items()
    }


def withdrawn(journal: Journal, jobs: Sequence[Job]) -> list[str]:
    """The names of earlier images that have no results, are not given again, and no longer exist."""
    given = {job.record.name for job in jobs}
    return [
        name
        for name, record in journal.records.items()
        if name not in given and not record.rows and not _results_of(journal, name)
        if not os.path.lexists(record.path_from(journal.folder))
    ]


def vanished(journal: Journal) -> defaultdict[tuple[str, int], list[Record]]:
    """The earlier images that are no longer where they were, by their file's name and their series."""
    found = defaultdict(list)
    for record in journal.records.values():
        if record.stamp and not Path(record.path_from(journal.folder)).exists():
            found[Path(record.source).name, record.series].append(record)
    return found


def _is_damaged(journal: Journal, path: Path) -> bool:
    """Whether maps or a report were cut short, as by a copy that failed. Any other change is the user's."""
    if path.name.endswith(NO_MAPS):
        return False
    if path.suffix == ".html":
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 4096, 0))
            return b"</html>" not in file.read() and fingerprint(path) != journal.files[path.name]
    try:
        if path.is_file():
            list_series(path)
        elif fingerprint(path) != journal.files[path.name]:
            read(path).max().compute()
    except InputError:
        return True
    return False


def assign_work(journal: Journal, job: Job, earlier: Record | None, options: RunOptions) -> None:
    """Give a job the record that it has earned so far, and the files that it is to write and to replace."""
    files = ImageFiles(journal.folder, job.record.name)
    own, maps = _own_files(files, options), journal.listed(list(map(files.maps, FORMATS)))
    is_same = earlier is not None and earlier.stamp is not None and earlier.stamp == job.record.stamp
    job.wanted, job.outdated = [], []
    if earlier and is_same and earlier.rows:
        results = (path for path in (files.maps(options.format), files.report) if journal.has(path))
        broken = [path.name for path in results if _is_damaged(journal, path)]
        damage = f"{broken[0]} is truncated or damaged; delete it to have it redone" if broken else None
        job.record = replace(earlier, error=job.record.error or damage)
        lacking = [
            path for path in own if not journal.has(path) or (path == files.report and not earlier.entry)
        ]
        if files.regions in lacking and has_old_measures(earlier):  # its record holds those rows
            lacking.remove(files.regions)
        together = [files.maps(options.format), *([files.regions] if options.labels else [])]
        if set(together) & set(lacking):  # one pass writes them both
            lacking = list(dict.fromkeys([*lacking, *together]))
        job.wanted = lacking if needs_writing(lacking) and not job.record.error else []
    elif earlier and not is_same and maps:
        cause = "it has changed since its results were written" if earlier.stamp else _SUPERSEDED
        error = job.record.error or f"{cause}; delete {maps[0].name} to have it redone"
        job.record = replace(earlier, error=error)
    elif not job.record.error:
        job.wanted, job.outdated = own, _results_of(journal, job.record.name)


def common_files(folder: Path, options: RunOptions) -> list[Path]:
    """The run's own files that are made from an image's result."""
    model = [] if options.each else _model_files(ModelFiles.at(folder), options)
    return [*model, *([folder / OVERVIEW] if options.report else [])]


def needs_writing(lacking: Sequence[Path]) -> bool:
    """Stain scripts or crosstalk alone are no reason to work on an image, since not every folder has them."""
    return any(not path.name.endswith((".groovy", ".ijm", "crosstalk.csv")) for path in lacking)


def require_room(journal: Journal, jobs: Sequence[Job], options: RunOptions, *, afresh: bool) -> None:
    """Refuse now if the run would come to a file that it may not replace or delete."""
    folder = journal.folder
    has_index = options.report and len({*journal.records, *(job.record.name for job in jobs)}) > 1
    paths = [folder / SUMMARY, *([folder / INDEX] if has_index else journal.listed([folder / INDEX]))]
    paths += [path for path in common_files(folder, options) if not journal.has(path)]
    paths += journal.listed(shared_files(folder)) if afresh else []
    paths += [path for job in jobs for path in (*job.wanted, *job.outdated)]
    require_replaceable(dict.fromkeys(paths), journal.files)


def _own_files(files: ImageFiles, options: RunOptions) -> list[Path]:
    model = _model_files(files.model, options) if options.each else []
    regions = [files.regions] if options.labels else []
    return [files.maps(options.format), *regions, *model, *([files.report] if options.report else [])]


def _model_files(files: ModelFiles, options: RunOptions) -> list[Path]:
    is_stained = modality_named(options.modality).has_true_colour
    scripts = [files.qupath, files.imagej, files.imagej2]
    return [files.model, files.spectra, *(scripts if is_stained else [files.crosstalk])]


def _results_of(journal: Journal, name: str) -> list[Path]:
    return journal.listed(ImageFiles(journal.folder, name).all())
