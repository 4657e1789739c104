"""A run from start to finish."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from dyesplit.api.controls import as_list
from dyesplit.api.refitting import finds_more
from dyesplit.errors import InputError
from dyesplit.inputs.stains import is_qupath_file
from dyesplit.io.write import ModelFiles
from dyesplit.model.model import Model
from dyesplit.model.result import Result
from dyesplit.run.cluster import connected
from dyesplit.run.copies import recognise_images, recognise_option_files
from dyesplit.run.executing import execute
from dyesplit.run.folder import INDEX, ImageFiles, reserved, shared_files
from dyesplit.run.jobs import Job, absolute, plan_jobs, require_one_sound
from dyesplit.run.joint import fit_together
from dyesplit.run.journal import Journal, Record
from dyesplit.run.options import NO_MAPS, RunOptions, model_fingerprint
from dyesplit.run.resuming import (
    assign_work,
    can_continue,
    changed_settings,
    default_folder,
    has_results,
    require_room,
    superseded,
    withdrawn,
)
from dyesplit.run.separating import finish, separate, separate_again
from dyesplit.run.transaction import Transaction, changing, recovered
from dyesplit.vocabulary import Progress, silent

PathArg = str | PathLike[str]
_FILE_OPTIONS = ("mask", "offset", "white", "labels", "photograph", "known")


@dataclass(frozen=True)
class Batch:
    """What `run_batch` came to.

    Attributes
    ----------
    folder : Path
        Where the results are.
    model : Model or None
        The images' common model, or None if each has its own.
    records : tuple of Record
        One for each image of this run, in the order given.
    kept : int
        How many of those an earlier run had done.
    is_model_reused : bool
        Whether the model is that of an earlier run in the folder.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> from pathlib import Path
    >>> from dyesplit import Model, simulate
    >>> from dyesplit.run import run_batch
    >>> scene, scratch = simulate.cells(size=64), tempfile.TemporaryDirectory()
    >>> image = Path(scratch.name, "cells.npy")
    >>> np.save(image, scene.image.values)
    >>> model = Model.from_spectra(scene.spectra, "fluorescence", names=scene.names, offset=100)
    >>> batch = run_batch([image, image.with_name("gone.npy")], image.parent / "out", model, report=False)
    >>> [record.name for record in batch.failed]
    ['gone']
    >>> scratch.cleanup()
    """

    folder: Path
    model: Model | None
    records: tuple[Record, ...]
    kept: int
    is_model_reused: bool

    @property
    def failed(self) -> tuple[Record, ...]:
        """The records of the images that are not done. Each has its `error`."""
        return tuple(record for record in self.records if not record.done)

    @property
    def page(self) -> Path | None:
        """The page to open first: the index, or a lone image's report."""
        pages = self.folder / INDEX, ImageFiles(self.folder, self.records[0].name).report
        return next(filter(Path.exists, pages), None)

    def model_of(self, record: Record) -> Model:
        """The model of one image.

        Parameters
        ----------
        record : Record
            One of `records`.

        Returns
        -------
        Model
            The common one, or else the image's own.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import simulate
        >>> from dyesplit.run import run_batch
        >>> np.save("cells.npy", simulate.cells(size=64).image.values)
        >>> batch = run_batch("cells.npy", "results", "fluorescence", n_dyes=3, each=True, report=False)
        >>> batch.model_of(batch.records[0]).spectra.shape
        (3, 16)
        """
        return self.model or Model.load(ImageFiles(self.folder, record.name).model.model)


def run_batch(
    images: PathArg | Iterable[PathArg],
    folder: PathArg | None,
    model: str | Model,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    processes: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Batch:
    """Separate files, or folders of them, into `folder`, doing only what an earlier run left undone.

    An image that fails does not stop the others. Only files that a run wrote there, and that have not
    changed since, are ever replaced or deleted.

    Parameters
    ----------
    images : path or iterable of paths
        Files, folders with one file per band, or folders of images.
    folder : path or None
        For the results. None is `dyesplit-results`, numbered if that holds other images.
    model : Model or {"fluorescence", "brightfield"}
        A model to apply, or the modality of one to fit to all the images together.
    overwrite : bool
        Fit again, and replace these images' earlier results.
    scheduler : str, optional
        The address of a Dask scheduler. By default the current `distributed.Client` is used, if any.
    processes : bool
        Without a cluster, share a long batch of small images among new processes, as the command does.
        They import your script, so its work must be under ``if __name__ == "__main__":``.
    progress : callable, optional
        Called with a stage's name and the share of it that is done. It may raise `Cancelled`.
    **options : optional
        The keywords of `dyesplit.read` and `dyesplit.fit` (`known` may be a table's path), and these:

        each : bool
            Fit every image apart.
        stains : str or path
            Fix the stains as `Model.from_stains` does, and fit nothing.
        qupath_units : bool
            Give amounts as `Model.in_qupath_units` does.
        skip_glass : bool
            Keep to each slide's `tissue_mask`.
        labels : path
            A file of regions to measure, or a folder of them, named as the images are.
        per, threshold
            As in `Result.measure`.
        photograph : path
            A picture to lay the maps over in the report, or such a folder.
        denoise : bool
            Take noise out of the maps. Measures are not affected.
        format : {"ome.tif", "ome.zarr"}
            Of the maps.
        exact_maps : bool
            Neither round nor compress those of stains.
        maps : bool
            False writes each image's measures in place of its maps.
        report : bool
            False writes no pages and no picture.

    Returns
    -------
    Batch
        The model and each image's record; see `Batch.failed`.

    Raises
    ------
    InputError
        If no image can be used, the folder holds results of other settings, or a file is in the way.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> from pathlib import Path
    >>> from dyesplit import simulate
    >>> from dyesplit.run import run_batch
    >>> scratch = tempfile.TemporaryDirectory()
    >>> image, results = Path(scratch.name, "cells.npy"), Path(scratch.name, "results")
    >>> np.save(image, simulate.cells(size=64).image.values)
    >>> batch = run_batch(image, results, "fluorescence", n_dyes=3, report=False)
    >>> sorted(path.name for path in results.glob("[!.]*"))
    ['cells.ome.tif', 'crosstalk.csv', 'model.json', 'spectra.csv', 'summary.csv']
    >>> run_batch(image, results, "fluorescence", n_dyes=3, report=False).kept
    1
    >>> scratch.cleanup()
    """
    given = model if isinstance(model, Model) else None
    chosen = run_options(model, options)
    paths = [absolute(path) for path in ([images] if isinstance(images, str | PathLike) else images)]
    folder = default_folder(paths) if folder is None else absolute(folder).resolve()
    settings = chosen.settings(fitted=given is None)
    with reserved(folder), connected(scheduler) as client:
        journal = recovered(folder)
        jobs = plan_jobs(paths, chosen, journal)
        require_one_sound(jobs)
        recognise_option_files(journal, chosen, settings)
        continuing = not overwrite and can_continue(journal, settings)
        recognise_images(journal, jobs, chosen, progress, overwrite=overwrite)
        is_reused = continuing and not (given or chosen.stains) and journal.has(ModelFiles.at(folder).model)
        if not continuing:  # before the fit, which may be long
            for job in jobs:
                assign_work(journal, job, None, chosen)
            require_room(journal, jobs, chosen, afresh=True)

        def carry_out(
            shared: Model | None, result: Result | None, *, continuing: bool
        ) -> tuple[Model | None, int]:
            """Give the model as it was saved, and how many images an earlier run had done."""
            shared = shared and chosen.in_units(shared)
            settings["model"] = model_fingerprint(shared) if shared else ""
            afresh = not (continuing and can_continue(journal, settings))
            revised = _revise(journal, jobs, chosen, settings, afresh=afresh)
            if continuing:
                require_room(journal, jobs, chosen, afresh=afresh)
            names = (job.record.name for job in jobs if job.record.done)
            kept = sum(journal.has(ImageFiles(journal.folder, name).maps(chosen.format)) for name in names)

            with changing(journal) as transaction:
                is_changed = changed_settings(journal, settings)
                transaction.settings = dict(settings) if is_changed else journal.settings | settings
                transaction.records |= revised
                if afresh:
                    transaction.delete(journal.listed(shared_files(journal.folder)))
                shared = shared and _as_saved(shared, transaction)
                if chosen.report:
                    from dyesplit.run.pages import prepare_pages

                    prepare_pages(transaction, jobs, chosen, shared, progress, paths, is_applied=bool(given))
                work = partial(finish, options=chosen, model=shared, result=result, is_rerun=is_reused)
                workers, is_replacing = None if result else client, afresh and has_results(journal)
                how = {"is_replacing": is_replacing, "may_spawn": processes and not client}
                execute(transaction, jobs, chosen, work, workers, progress, **how)
            return shared, kept

        shared, result = (given, None) if given else _settle_model(journal, jobs, chosen, is_reused, progress)
        shared, kept = carry_out(shared, result, continuing=continuing)
        is_fitted = not (given or chosen.stains or is_reused)
        if shared and is_fitted and (again := _refitted(jobs, chosen, shared, result, progress)):
            for job in jobs:
                job.record = replace(job.record, rows=[], notes=[], entry=None, unexplained=[])
            shared, kept = carry_out(*again, continuing=False)
    return Batch(folder, shared, tuple(journal.records[job.record.name] for job in jobs), kept, is_reused)


def run_options(model: str | Model, keywords: dict[str, Any]) -> RunOptions:
    """The keywords of `run_batch`, checked, for a modality or a model."""

    def located(value: Any) -> Any:
        return absolute(value) if isinstance(value, str | PathLike) else value

    keywords = {
        name: located(v) if name in _FILE_OPTIONS else v for name, v in keywords.items() if v is not None
    }
    if controls := keywords.get("controls"):
        keywords["controls"] = {name: list(map(located, as_list(given))) for name, given in controls.items()}
    if is_qupath_file(keywords.get("stains")):
        keywords["stains"] = absolute(keywords["stains"])
    if not keywords.pop("maps", True):
        keywords["format"] = NO_MAPS
    own = {field.name: keywords.pop(field.name) for field in fields(RunOptions) if field.name in keywords}
    if not isinstance(model, Model):
        return RunOptions(model, **own, fitting=keywords)
    if wrong := [*keywords, *filter(own.get, ("each", "stains"))]:
        raise InputError(f"{wrong[0]} is for fitting; leave it out when applying a model")
    return RunOptions(model.modality, **own)


def _settle_model(
    journal: Journal, jobs: Sequence[Job], options: RunOptions, is_reused: bool, progress: Progress
) -> tuple[Model | None, Result | None]:
    """The run's model, fitted unless the folder's `is_reused`, and with it a lone image's result."""
    if options.each:
        return None, None
    if fixed := options.fixed_model([job.path for job in jobs if not job.record.error]):
        return fixed, None
    if not is_reused:
        if len(jobs) > 1:
            return fit_together(jobs, options, progress), None
        # Fitted and separated in one call, so that a method with maps of its own gives them.
        result = separate(jobs[0], options, None, progress)
        return result.model, result
    model = Model.load(ModelFiles.at(journal.folder).model)
    if not model.names and any(job.record.name not in journal.records for job in jobs):
        raise InputError(
            f"the model in {journal.folder} has no dye to look for in new images; "
            "write elsewhere, or fit again (overwrite, --overwrite)"
        )
    if not _lacks_own_maps(journal, jobs, options):
        return model, None
    again = separate(jobs[0], options, None, progress)
    return model, again if model_fingerprint(again.model) == model_fingerprint(model) else None


def _refitted(
    jobs: Sequence[Job], options: RunOptions, model: Model, result: Result | None, progress: Progress
) -> tuple[Model, Result | None] | None:
    """As `_settle_model`, with the places that the first model did not explain, if that finds more."""
    if not any(job.record.unexplained for job in jobs):
        return None
    if result:
        again = separate_again(jobs[0], options, result, progress)
        return (again.model, again) if again else None
    refitted = fit_together(jobs, options, progress)
    return (refitted, None) if finds_more(refitted, model) else None


def _lacks_own_maps(journal: Journal, jobs: Sequence[Job], options: RunOptions) -> bool:
    """Whether a lone image is still to be written, by a method whose maps the model may not hold."""
    names = [job.record.name for job in jobs]
    is_alone = len(names) == 1 and names == list(journal.records)
    maps = ImageFiles(journal.folder, names[0]).maps(options.format)
    return is_alone and "method" in options.fitting and not journal.has(maps)


def _revise(
    journal: Journal, jobs: Sequence[Job], options: RunOptions, settings: dict[str, str], *, afresh: bool
) -> dict[str, Record | None]:
    """Give each job its work. Return the earlier records that this run changes; None frees a name."""
    revised = superseded(journal) if changed_settings(journal, settings) else {}
    earlier = {**journal.records, **revised}
    for job in jobs:
        is_redone = afresh and not job.record.error
        assign_work(journal, job, None if is_redone else earlier.get(job.record.name), options)
    names = {job.record.image: job.record.name for job in jobs}
    renamed = (name for name, record in journal.records.items() if names.get(record.image, name) != name)
    return revised | dict.fromkeys([*renamed, *withdrawn(journal, jobs)])


def _as_saved(model: Model, transaction: Transaction) -> Model:
    """Save the model if the folder lacks it. Return it as a rerun will have it, its verdicts worked out."""
    path = ModelFiles.at(transaction.journal.folder).model
    if not transaction.will_have(path):
        path = transaction.new_draft_folder() / path.name
        model.save(path)
        transaction.add([path])
    return replace(Model.load(path), origin=model.origin)
