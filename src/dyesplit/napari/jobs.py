"""The work behind the buttons. It runs off the UI thread, and changes nothing in the viewer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import xarray as xr

from dyesplit import limits
from dyesplit.api.fitting import fit, unmix
from dyesplit.io.write import atomic
from dyesplit.modality import Modality
from dyesplit.model.model import Model
from dyesplit.model.result import Result, solve
from dyesplit.napari.lazy import pyramid, watched
from dyesplit.napari.regions import Patch, control
from dyesplit.napari.source import Source
from dyesplit.report import pictures, wording, write_report
from dyesplit.report.brightness import own_limits
from dyesplit.report.preview import Preview
from dyesplit.vocabulary import Progress, silent


@dataclass(frozen=True)
class Outcome:
    """A result with all that is slow to work out before it can be shown."""

    source: Source
    result: Result
    levels: list[Result]  # largest first; the last has its maps in memory, unless it is a long stack
    bars: list[pictures.ColourBar]
    judgement: wording.Judgement
    judged: Result  # the level that the judgement is of


def separate(
    source: Source,
    wavelengths: Sequence[float] | None,
    modality: Modality,
    options: Mapping[str, Any],
    regions: Mapping[str, Sequence[Patch]],
    progress: Progress,
) -> Outcome:
    image, *stored = source.levels(wavelengths, progress)
    if regions:
        baseline = fit(image, modality, progress=progress).baseline  # a region has no blank area of its own
        controls = {name: control(image, patches) for name, patches in regions.items()}
        options = {**options, "controls": controls, modality.baseline_option: baseline}
    return _outcome(source, unmix(image, modality, **{**options, "progress": progress}), stored, progress)


def apply(
    source: Source, wavelengths: Sequence[float] | None, model: Model, denoise: bool, progress: Progress
) -> Outcome:
    image, *stored = source.levels(wavelengths, progress)
    return _outcome(source, model.apply(image, denoise=denoise, progress=progress), stored, progress)


def save(result: Result, parent: Path, progress: Progress) -> Path:
    """Write the maps, spectra, model and report into a new folder, which appears only when whole."""
    name = result.image.name
    folders = (parent / f"{name} results{f' {number}' * (number > 1)}" for number in count(1))
    folder = next(folder for folder in folders if not folder.exists())
    with atomic(folder, overwrite=False) as draft:
        replace(result, maps=watched(result.maps, "saving", progress)).save(draft)
        progress("report", 0.0)
        write_report(result, draft / f"{name}.html")
        progress("report", 1.0)
    return folder


def _outcome(source: Source, result: Result, stored: Sequence[xr.DataArray], progress: Progress) -> Outcome:
    levels = [
        result,
        *(solve(result.model, each, None, silent) for each in pyramid(result.image, stored)[1:]),
    ]
    overview = levels[-1]
    if overview.maps.nbytes <= limits.EAGER_BYTES:
        maps = watched(overview.maps, "maps", progress).compute(scheduler="threads")
        levels[-1] = replace(overview, maps=maps)
    progress("verdicts", 0.0)
    preview = Preview.of(overview)
    bars = pictures.Pictures(preview, own_limits(preview)).bars
    return Outcome(source, result, levels, bars, wording.judge(preview), overview)
