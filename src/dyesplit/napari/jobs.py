"""The work behind the buttons. It runs off the UI thread, and changes nothing in the viewer.

`keywords` are those of `run_batch`, where a `Source` or `Painted` labels may stand in for a file.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from dyesplit.api.fitting import fit, unmix
from dyesplit.api.refitting import finds_more, fit_images, missed_places
from dyesplit.api.request import Request
from dyesplit.io.finding import file_for, is_folder_of_files
from dyesplit.io.write import atomic
from dyesplit.model.model import Model
from dyesplit.model.result import Result, solve, solve_denoised
from dyesplit.napari.editing import with_crosstalk
from dyesplit.napari.lazy import watched
from dyesplit.napari.outcome import Outcome, Separated, levels_of, outcomes_of
from dyesplit.napari.overlays import Painted
from dyesplit.napari.regions import Patch, control
from dyesplit.napari.source import Source
from dyesplit.report import write_report
from dyesplit.run.batch import run_options
from dyesplit.run.options import RunOptions
from dyesplit.run.slides import as_asked
from dyesplit.run.summary import write_measures
from dyesplit.vocabulary import Array, Progress


def separate(
    sources: Sequence[Source],
    given: str | Model,
    keywords: Mapping[str, Any],
    regions: Mapping[str, Sequence[Patch]],
    progress: Progress,
) -> Separated:
    """Fit the images together, given a modality, or apply a model. `regions` are on the first image."""
    stored = [each.levels(keywords.get("bands"), keywords.get("wavelengths"), progress) for each in sources]
    images, keywords = [levels[0] for levels in stored], _with_layers_read(keywords, progress)
    for name, patches in regions.items():
        keywords.setdefault("controls", {}).setdefault(name, []).append(control(images[0], patches))
    options = run_options(given, keywords)
    if regions and options.offset is None and options.white is None:  # a region has no blank area of its own
        blind = fit(images[0], options.modality, mask=options.mask, progress=progress)
        options = replace(options, **{blind.modality.baseline_option: blind.baseline})  # type: ignore[arg-type]
    paths = [Path(image.attrs.get("source", image.name)) for image in images]
    if model := given if isinstance(given, Model) else options.fixed_model(paths):
        results = _applied(options.in_units(model), images, options, progress)
    elif images[1:]:
        model, results = _fitted_together(images, options, progress)
    else:
        fitting = options.for_fit()
        results = [unmix(images[0], options.modality, **fitting, denoise=options.denoise, progress=progress)]
        model = results[0].model
    pyramids = [
        levels_of(as_asked(result, options), levels[1:], progress)
        for result, levels in zip(results, stored, strict=True)
    ]
    return Separated(options.in_units(model), outcomes_of(sources, pyramids, progress))


def edit(fitted: Separated, percents: dict[str, Array], progress: Progress) -> Separated:
    """The same images with these rows of the crosstalk table."""
    if not percents:
        return fitted

    def solved(level: Result, model: Model) -> Result:
        again = (solve_denoised if level.denoised else solve)(model, level.image, level.mask, progress)
        return replace(again, steps=replace(level.steps, has_own_maps=False))

    pyramids = []
    for outcome in fitted.outcomes:
        model = with_crosstalk(outcome.result.model, percents)
        pyramids.append([solved(level, model) for level in outcome.levels])
    sources = [outcome.source for outcome in fitted.outcomes]
    return Separated(with_crosstalk(fitted.model, percents), outcomes_of(sources, pyramids, progress))


def judge(separated: Separated, progress: Progress) -> Separated:
    """The same with the verdicts of all the pixels in place of an overview's."""
    outcomes = [
        each.judged_by(_watched(each.result, "judging every pixel", progress))
        if each.awaits_judging
        else each
        for each in separated.outcomes
    ]
    return replace(separated, outcomes=outcomes)


def measure(
    separated: Separated, chosen: Sequence[Outcome], keywords: Mapping[str, Any], progress: Progress
) -> Separated:
    """The same with the measures of some images. That reads them whole, so they are judged whole too."""
    labels = keywords.get("labels")
    labels = labels.labels() if isinstance(labels, Painted) else labels
    options = run_options(separated.model, {**keywords, "labels": labels})

    def measured(outcome: Outcome) -> Outcome:
        result, labels = _watched(outcome.result, "measuring", progress), options.labels
        progress("measuring", 0.0)
        if isinstance(labels, Path) and is_folder_of_files(labels):
            labels = file_for(str(result.image.name), labels, "label image")
        table = result.measure(labels, options.per, threshold=options.threshold)
        return replace(outcome.judged_by(result), measures=table)

    return replace(
        separated, outcomes=[measured(each) if each in chosen else each for each in separated.outcomes]
    )


def save_measures(outcomes: Sequence[Outcome], path: Path, progress: Progress) -> list[Path]:
    progress("saving", 0.0)
    write_measures(path, pd.concat([each.measures for each in outcomes if each.measures is not None]))
    return [path]


def save_all(outcomes: Sequence[Outcome], parent: Path, is_exact: bool, progress: Progress) -> list[Path]:
    return [save(each.result, parent, progress, each.measures, is_exact=is_exact) for each in outcomes]


def save(
    result: Result,
    parent: Path,
    progress: Progress,
    measures: pd.DataFrame | None = None,
    *,
    is_exact: bool = False,
) -> Path:
    """Write the maps, spectra, model and report into a new folder, which appears only when whole."""
    name = result.image.name
    folders = (parent / f"{name} results{f' {number}' * (number > 1)}" for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    with atomic(folder, overwrite=False) as draft:
        _watched(result, "saving", progress).save(draft, exact=is_exact)
        if measures is not None:
            write_measures(draft / "summary.csv", measures)
        progress("report", 0.0)
        write_report(result, draft / f"{name}.html")
        progress("report", 1.0)
    return folder


def _watched(result: Result, stage: str, progress: Progress) -> Result:
    return replace(result, maps=watched(result.maps, stage, progress)) if result.maps.chunks else result


def _with_layers_read(keywords: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
    """A control, dark frame or white image keeps the same bands as the images."""

    def read(value: Any) -> Any:
        if isinstance(value, Source):
            return value.levels(keywords.get("bands"), keywords.get("wavelengths"), progress)[0]
        return value.mask() if isinstance(value, Painted) else value

    opened = {name: read(value) for name, value in keywords.items()}
    if controls := keywords.get("controls"):
        opened["controls"] = {name: list(map(read, images)) for name, images in controls.items()}
    return opened


def _applied(
    model: Model, images: Sequence[xr.DataArray], options: RunOptions, progress: Progress
) -> list[Result]:
    keywords = options.for_apply()
    return [model.apply(image, **keywords, denoise=options.denoise, progress=progress) for image in images]


def _fitted_together(
    images: Sequence[xr.DataArray], options: RunOptions, progress: Progress
) -> tuple[Model, list[Result]]:
    """As in a batch, the fit is made again if an image shows a colour that the sample missed."""
    request = Request.of_keywords(options.modality, progress, options.for_fit())
    first = request.opened(images[0])
    model = fit_images(request, first, images).model
    results = _applied(model, images, options, progress)
    missed = dict(enumerate(map(missed_places, results)))
    if any(missed.values()) and finds_more(again := fit_images(request, first, images, missed).model, model):
        return again, _applied(again, images, options, progress)
    return model, results
