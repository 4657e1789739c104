"""From the paths that a user gives to one job per image, each with a name that it keeps."""

from __future__ import annotations

import errno
import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dyesplit import limits
from dyesplit.errors import Cancelled, InputError
from dyesplit.io import image_name, image_paths, list_series, stored_in
from dyesplit.io.faults import FileError
from dyesplit.io.finding import file_named
from dyesplit.run.folder import ImageFiles, free_names, shared_files
from dyesplit.run.journal import Journal, Record
from dyesplit.run.options import RunOptions, stamp

if TYPE_CHECKING:
    from dyesplit.report.context import Context

_DISK_FULL = errno.ENOSPC, errno.EDQUOT


@dataclass
class Job:
    """One image and the files that go with it. Its `record` has an error as soon as anything fails."""

    path: Path
    record: Record
    nbytes: int = 0  # of its pixels
    labels: Path | None = None
    photograph: Path | None = None
    context: Context | None = None  # of its page
    wanted: list[Path] = field(default_factory=list)  # the results to make
    outdated: list[Path] = field(default_factory=list)  # earlier results, which go when those come
    drafts: Path = field(default_factory=Path)  # the folder that they are made in
    fault: Exception | None = None  # what failed it, if that was no fault of the input

    @property
    def is_large(self) -> bool:
        return self.nbytes > limits.EAGER_BYTES

    def fail(self, reason: str) -> None:
        reason = reason.replace(f"{self.path} has ", "it has ")
        self.record = replace(self.record, error=reason)

    def check_photograph(self, shape: tuple[int, ...]) -> None:
        """Before any work on an image of this shape, refuse a photograph that its page could not use."""
        if self.photograph:
            from dyesplit.report.photograph import checked_photograph

            checked_photograph(self.photograph, shape)

    @contextmanager
    def failing_alone(self) -> Iterator[None]:
        """Record what goes wrong, unless it would stop every other image too."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Cancelled) or getattr(error, "errno", 0) in _DISK_FULL:
                raise
            if not isinstance(error, InputError | OSError):
                logging.getLogger(__name__).exception("%s failed unexpectedly", self.path)
                self.fault = error
            self.fail(
                error.reason if isinstance(error, FileError) and error.path == self.path else one_line(error)
            )


def require_one_sound(jobs: Sequence[Job]) -> None:
    """Stop the run if every image has failed. A fault in the code is not passed off as one of the input."""
    if all(job.record.error for job in jobs):
        if fault := next((job.fault for job in jobs if job.fault), None):
            raise fault
        others = f" (none of the {len(jobs)} images can be used)" if jobs[1:] else ""
        raise InputError(f"{jobs[0].path}: {jobs[0].record.error}{others}")


def one_line(error: BaseException) -> str:
    """What to tell a user about an exception."""
    if isinstance(error, InputError):
        text = str(error)
    elif isinstance(error, OSError) and error.errno in _DISK_FULL:
        text = "the disk is full; make room and run the same command again to continue"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        text = "out of memory; close other programs, or save the image as tiled TIFF"
    else:
        text = (
            f"unexpected {type(error).__name__} in dyesplit or a library ({error}); "
            "please report it, with the traceback that DYESPLIT_DEBUG=1 shows"
        )
    return " ".join(text.splitlines())


def absolute(path: str | os.PathLike[str]) -> Path:
    """The same path from anywhere. A link keeps its own name."""
    path = Path(path).expanduser()
    return path.parent.resolve() / path.name if path.is_symlink() else path.resolve()


def plan_jobs(paths: Sequence[Path], options: RunOptions, journal: Journal) -> list[Job]:
    """A job for each series of each image among `paths`.

    An image from an earlier run keeps its name, unless it has no results and they would replace an input.
    """
    folder = journal.folder
    images = _images(paths, options, journal)
    jobs = [job for path in images for job in _series_jobs(path, folder, options)]
    inputs = {
        *images,
        *options.files(),
        *(file for job in jobs for file in (job.labels, job.photograph) if file),
    }
    inputs |= {path.resolve() for path in inputs}
    occupied = {path.name.casefold() for path in inputs if path.parent == folder}

    def keeps(name: str) -> bool:
        files = ImageFiles(folder, name)
        return bool(journal.listed(files.all())) or not files.clash_with(occupied)

    names = {record.image: name for name, record in journal.records.items() if keeps(name)}
    stems = [job.record.name for job in jobs if job.record.image not in names]
    fresh = iter(free_names(stems, folder, list(journal.records), occupied))
    for job in jobs:
        job.record = replace(job.record, name=names.get(job.record.image) or next(fresh))
    return jobs


def _images(paths: Sequence[Path], options: RunOptions, journal: Journal) -> list[Path]:
    """Leave out what a wildcard or a folder sweeps up: the run's own results, masks, controls and so on."""
    folder = journal.folder
    results = {folder / name for name in journal.files}
    ignored = results | ({folder, *options.files()} - set(paths))
    found = dict.fromkeys(map(absolute, image_paths(paths)))
    images = [path for path in found if path not in ignored or (path == folder and stored_in(path) != [path])]
    if not images:
        raise InputError(f"found no image to separate, other than results in {folder}; check the paths")
    for path in images:
        if any(map(folder.is_relative_to, stored_in(path) if path.is_dir() else [path])):
            raise InputError(f"{folder} is part of the image {path}; write the results elsewhere")
    inputs = {path.resolve() for path in (*images, *options.files())}
    if clash := inputs & {*results, *shared_files(folder)}:
        raise InputError(
            f"{min(clash)} is an input, and a result would replace it; write the results elsewhere"
        )
    return images


def _series_jobs(path: Path, folder: Path, options: RunOptions) -> list[Job]:
    name = image_name(path)
    job = Job(path, Record(name, os.path.relpath(path, folder), options.series or 0, None))
    with job.failing_alone():
        held = list_series(path)
        job.labels, job.photograph = (
            file_named(name, given) if given and given.is_dir() else given
            for given in (options.labels, options.photograph)
        )
        if options.labels and not job.labels:
            raise InputError(f"{options.labels} has no label image called {name}; add one")
        if (options.series or 0) not in range(len(held)):
            raise InputError(f"there is no series {options.series}; choose from 0 to {len(held) - 1}")
        record = replace(job.record, stamp=stamp(*filter(None, (path, job.labels, options.own_mask(name)))))
        return [
            replace(
                job,
                record=replace(record, series=number, name=f"{name}-series{number}" if held[1:] else name),
                nbytes=math.prod(info.sizes.values()) * np.dtype(info.dtype).itemsize,
            )
            for number, info in enumerate(held)
            if options.series in (None, number)
        ]
    return [job]
