"""Normalising folders of tiles and slides, resumably."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io import read
from dyesplit.io.faults import naming
from dyesplit.kernels import CORES
from dyesplit.normalize import StainMapping, StainNormalizer
from dyesplit.normalize.images import bands_last, planes_of
from dyesplit.normalize.stains import Dyes
from dyesplit.report.before_after import DETAIL, write_before_after
from dyesplit.run.folder import INDEX, reserved
from dyesplit.run.jobs import Job, absolute, plan_jobs, require_one_sound
from dyesplit.run.journal import Journal
from dyesplit.run.mirroring import mirrored
from dyesplit.run.options import RunOptions
from dyesplit.run.ownership import require_replaceable
from dyesplit.run.recolouring import Recolouring, is_tile, result_of
from dyesplit.run.resuming import changed_settings, vanished, withdrawn
from dyesplit.run.transaction import Transaction, changing, recovered
from dyesplit.stream.chunks import in_order
from dyesplit.vocabulary import Array, Progress, silent

PathArg = str | PathLike[str]
Item = TypeVar("Item")

NORMALIZER = "normalizer.json"
MOST_SHOWN = 48  # images on the page
POOLED_TILES = 256  # that give a folder its one mapping
COMMIT_SECONDS = 1.0  # of work that a kill may lose
MOST_THREADS = 8


@dataclass(frozen=True)
class Normalized:
    """What `normalize_batch` came to.

    Attributes
    ----------
    folder : Path
        Where the results are, with normalizer.json and the page index.html.
    results : list of Path
        The file of each image that is done.
    kept : int
        How many of those an earlier run had done.
    failures : list of (Path, str)
        Each image that is not done, and why.
    stale : list of Path
        Results in the folder that are still from earlier settings, since their images were not given again.

    Examples
    --------
    >>> from PIL import Image
    >>> from dyesplit import simulate
    >>> from dyesplit.run import normalize_batch
    >>> Image.fromarray(simulate.scanned_tile().image.values.transpose(1, 2, 0)).save("a.png")
    >>> [path.name for path, _ in normalize_batch(["a.png", "gone.png"], "out", "a.png", dyes="H&E").failures]
    ['gone.png']
    """

    folder: Path
    results: list[Path]
    kept: int
    failures: list[tuple[Path, str]]
    stale: list[Path]


def normalize_batch(
    images: PathArg | Iterable[PathArg],
    folder: PathArg,
    target: PathArg | StainNormalizer,
    *,
    dyes: Dyes | None = None,
    per_folder: bool = False,
    lossless: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Normalized:
    """Bring tiles and slides to a target's colours, doing only what an earlier run left undone.

    An image that fails does not stop the others. Only files that a run wrote there, and that have not
    changed since, are ever replaced.

    Parameters
    ----------
    images : path or iterable of paths
        Files, or folders, whose subfolders are searched and kept.
    folder : path
        For the results: a PNG for each tile, and a pyramidal OME-TIFF for each slide.
    target : path or StainNormalizer
        An image, a normalizer.json, or a fitted normaliser.
    dyes : str, sequence of str or mapping, optional
        The stains of a target image, as for `StainNormalizer`.
    per_folder : bool
        Take each folder's images as tiles of one slide, and give them all one mapping.
    lossless : bool
        Compress slides with Deflate, and not with JPEG.
    overwrite : bool
        Replace these images' earlier results.
    progress : callable, optional
        Called with a stage's name and the share of it that is done. It may raise `Cancelled`.

    Returns
    -------
    Normalized
        The results and the failures.

    Raises
    ------
    InputError
        If there is no image, the target cannot be used, or the folder holds results of other settings.

    Examples
    --------
    >>> from PIL import Image
    >>> from dyesplit import simulate
    >>> from dyesplit.run import normalize_batch
    >>> for name, seed in ("target.png", 1), ("tile.png", 2):
    ...     Image.fromarray(simulate.scanned_tile(seed=seed).image.values.transpose(1, 2, 0)).save(name)
    >>> [path.name for path in normalize_batch("tile.png", "out", "target.png", dyes="H&E").results]
    ['tile.png']
    """
    top = absolute(folder).resolve()
    paths = [absolute(path) for path in ([images] if isinstance(images, str | PathLike) else images)]
    groups = mirrored(paths, top)
    normalizer, picture = _fitted(target, dyes)
    settings = {
        "target": _digest(normalizer.to_json()),
        "per-folder": "on" * per_folder,
        "lossless": "on" * lossless,
    }
    run = _Run(normalizer, settings, overwrite, progress, [path for each in groups.values() for path in each])
    with reserved(top):
        for each in groups:
            run.require_compatible(Journal(each), is_top=each == top)
        for each, own in groups.items():
            with ExitStack() as lock:
                if each != top:
                    lock.enter_context(reserved(each))
                run.fill(recovered(each), own, is_top=each == top)
        stale = _write_page(recovered(top), normalizer, picture, _digest(json.dumps(settings)))
    return Normalized(top, run.results, run.kept, run.failures, stale)


def _fitted(target: PathArg | StainNormalizer, dyes: Dyes | None) -> tuple[StainNormalizer, Array | None]:
    """The normaliser, and the middle of its target if that is at hand."""
    if isinstance(target, StainNormalizer) or Path(target).suffix.lower() == ".json":
        if dyes is not None:
            raise InputError("a fitted normaliser has its stains already; leave out dyes (--dyes)")
        return target if isinstance(target, StainNormalizer) else StainNormalizer.load(absolute(target)), None
    normalizer, image = StainNormalizer(dyes), read(absolute(target))
    with naming(absolute(target)):
        normalizer.fit(image)
    planes = planes_of(image)
    top, left = (max(size // 2 - DETAIL, 0) for size in planes.shape[1:])
    return normalizer, bands_last(np.asarray(planes[:, top : top + 2 * DETAIL, left : left + 2 * DETAIL]))


class _Run:
    """Fills one folder of results after another, each with a journal of its own, and keeps count."""

    def __init__(
        self,
        normalizer: StainNormalizer,
        settings: dict[str, str],
        overwrite: bool,
        progress: Progress,
        images: Sequence[Path],
    ) -> None:
        self.normalizer, self.settings, self.overwrite, self.progress = (
            normalizer,
            settings,
            overwrite,
            progress,
        )
        self.total, self.shown = len(images), set(map(absolute, _spread(images, MOST_SHOWN)))
        self.results: list[Path] = []
        self.failures: list[tuple[Path, str]] = []
        self.kept = 0

    def require_compatible(self, journal: Journal, *, is_top: bool) -> None:
        """A subfolder may lag behind the settings at the top, as an interrupted overwrite leaves it."""
        folder = journal.folder
        if journal.settings and "target" not in journal.settings:
            raise InputError(f"{folder} holds separated maps; write the normalised images elsewhere")
        is_own_run = is_top or NORMALIZER in journal.files
        changes = changed_settings(journal, self.settings) if is_own_run and not self.overwrite else []
        if changes and any(
            result_of(each)[0] for below in _journals(folder) for each in below.records.values()
        ):
            raise InputError(
                f"{folder} holds results from other settings ({'; '.join(changes)}); "
                "write elsewhere, or replace them (overwrite, --overwrite)"
            )

    def fill(self, journal: Journal, images: Sequence[Path], *, is_top: bool) -> None:
        self._report("reading")
        jobs = plan_jobs(images, RunOptions("brightfield"), journal) if images else []
        if len(images) == self.total:
            require_one_sound(jobs)
        if is_top:
            require_replaceable([journal.folder / NORMALIZER, journal.folder / INDEX], journal.files)
        settings, mapping_for = self.settings, self.normalizer.mapping_for
        if settings["per-folder"] and (mapping := self._common_mapping(journal, jobs)):
            settings = settings | {"mapping": json.dumps([each.tolist() for each in astuple(mapping)])}
            mapping_for = lambda slide: mapping  # noqa: E731
        digest = _digest(json.dumps(self.settings))
        lossless = bool(settings["lossless"])
        work = Recolouring(journal, mapping_for, digest, lossless, self.overwrite, vanished(journal))
        for job in jobs:
            work.recognise(job)
        with changing(journal) as transaction:
            transaction.settings = settings
            transaction.records |= dict.fromkeys(withdrawn(journal, jobs))
            if is_top or NORMALIZER in journal.files:
                self.normalizer.save(draft := transaction.new_draft_folder() / NORMALIZER)
                transaction.add([draft])
            transaction.commit()
            self._execute(transaction, jobs, work)

    def _common_mapping(self, journal: Journal, jobs: Sequence[Job]) -> StainMapping | None:
        """The folder's earlier one, so that tiles which are added or resumed match the others."""
        stored = journal.settings.get("mapping")
        if stored and not self.overwrite and not changed_settings(journal, self.settings):
            return StainMapping(*map(np.array, json.loads(stored)))

        def sound_tiles() -> Iterable[Any]:
            for job in _spread([job for job in jobs if not job.record.error], POOLED_TILES):
                self._report("sampling")
                with job.failing_alone():
                    image = read(job.path, job.record.series)
                    planes_of(image)  # so that one that is no colour picture fails alone
                    yield image

        tiles = iter(sound_tiles())
        first = next(tiles, None)
        return None if first is None else self.normalizer.mapping_for(chain([first], tiles))

    def _execute(self, transaction: Transaction, jobs: Sequence[Job], work: Recolouring) -> None:
        """Tiles share the cores; a slide has them all to itself."""
        journal, waiting, drafts = transaction.journal, [], transaction.new_draft_folder()
        for job in jobs:
            job.drafts, earlier = drafts, journal.records.get(job.record.name)
            if earlier and not job.record.error and work.is_done(job):
                self.kept += 1
                job.record = replace(earlier, source=job.record.source, error=None)
                self._record(transaction, job)
            else:
                waiting.append(job)

        def do_if_tile(job: Job) -> bool:
            if not job.record.error and not is_tile(job):
                return False
            if not job.record.error:
                work(job, job.path in self.shown)
            return True

        threads, committed = min(CORES, MOST_THREADS), time.monotonic()
        with ThreadPoolExecutor(threads, thread_name_prefix="dyesplit-tile") as pool:
            futures = (pool.submit(do_if_tile, job) for job in waiting)
            with closing(in_order(futures, 2 * threads)) as outcomes:
                for job, is_finished in zip(waiting, outcomes, strict=True):
                    if not is_finished:
                        transaction.commit()
                        work(job, job.path in self.shown, self._report)
                    self._record(transaction, job)
                    if time.monotonic() - committed > COMMIT_SECONDS:
                        transaction.commit()
                        committed = time.monotonic()
                    self._report("normalising")
        transaction.commit()

    def _record(self, transaction: Transaction, job: Job) -> None:
        journal, record = transaction.journal, job.record
        earlier = journal.records.get(record.name)
        if record.error:
            self.failures.append((job.path, record.error))
            record = replace(earlier or record, error=record.error)  # it keeps any result that it had
        else:
            self.results.append(journal.folder / result_of(record)[0])
        transaction.add(job.wanted)
        transaction.delete(job.outdated)
        if record != earlier:
            transaction.records[record.name] = record

    def _report(self, stage: str, of_one_image: float = 0.0) -> None:
        self.progress(stage, min((len(self.results) + len(self.failures) + of_one_image) / self.total, 1))


def _write_page(
    journal: Journal, normalizer: StainNormalizer, target: Array | None, settings: str
) -> list[Path]:
    """Of all that the folder holds, from whichever run. Return the results that have other settings."""
    top, done, failures, stale = journal.folder, 0, {}, []
    shown: dict[str, dict[str, str]] = {}
    for each in _journals(top):
        for record in each.records.values():
            name, its_settings = result_of(record)
            path = each.folder / (name or record.name)
            label = path.relative_to(top).as_posix()
            if each.has(path) and its_settings != settings:
                stale.append(path)
                failures[label] = (
                    record.error or "it is from earlier settings; give its image again, or delete it"
                )
            elif record.error:
                failures[label] = record.error
            elif each.has(path):
                done += 1
                shown |= {label: record.entry} if record.entry else {}
    with changing(journal) as transaction:
        draft = transaction.new_draft_folder() / INDEX
        shown = dict(_spread(list(shown.items()), MOST_SHOWN))
        write_before_after(
            draft, done=done, stains=normalizer.names, target=target, shown=shown, failures=failures
        )
        transaction.add([draft])
        transaction.commit()
    return stale


def _journals(top: Path) -> Iterable[Journal]:
    """Of a folder of normalised images and its subfolders, but not of other runs' folders within it."""
    for parent, folders, files in os.walk(top):
        journal = Journal(Path(parent))
        if (
            journal.folder != top
            and journal.settings
            and ("target" not in journal.settings or NORMALIZER in files)
        ):
            folders.clear()
        else:
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield journal


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
