"""A result with all that is slow to work out before it can be shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import xarray as xr

from dyesplit import limits
from dyesplit.api.refitting import SEARCHED_BYTES
from dyesplit.inputs.acquisition import in_model_order
from dyesplit.inputs.band_names import in_order_of
from dyesplit.io.placement import Placement
from dyesplit.model.model import Model
from dyesplit.model.result import Result, has_been_judged, solve
from dyesplit.napari.lazy import pyramid, watched
from dyesplit.napari.source import Source
from dyesplit.report import pictures, wording
from dyesplit.report.brightness import limits_of
from dyesplit.report.preview import Preview
from dyesplit.sample.masks import LazyMask
from dyesplit.vocabulary import Progress, silent

HELD_BYTES = 2**28  # of an overview's raw pixels, which are kept so that an edit need not read them again


@dataclass(frozen=True, eq=False)
class Outcome:
    source: Source
    result: Result
    levels: list[Result]  # largest first; the last has its maps in memory, unless it is a long stack
    preview: Preview  # its result is the one that was judged
    bars: list[pictures.ColourBar]
    judgement: wording.Judgement
    measures: pd.DataFrame | None = None

    @property
    def judged(self) -> Result:
        """The whole image, or the overview of a lazy one that has not been read through."""
        return self.preview.result

    @property
    def is_judged_whole(self) -> bool:
        return self.judged.flags.shape == self.result.flags.shape

    @property
    def awaits_judging(self) -> bool:
        return not self.is_judged_whole and self.result.image.nbytes <= SEARCHED_BYTES

    def judged_by(self, whole: Result) -> Outcome:
        preview = replace(self.preview, result=whole)
        return replace(self, preview=preview, judgement=wording.judge(preview))


@dataclass(frozen=True, eq=False)
class Separated:
    """A model, and each image that it separated."""

    model: Model
    outcomes: list[Outcome]


def levels_of(result: Result, stored: Sequence[xr.DataArray], progress: Progress) -> list[Result]:
    """The result, and for a lazy image its halvings. `stored` are the layers' own reduced copies."""
    model = result.model
    if result.steps.baseline == "frame" or "light_lost" in result.image.attrs:  # only the full image is even
        stored = []
    stored = [in_model_order(in_order_of(model.band_names, each), model.modality) for each in stored]
    images = pyramid(result.image, stored)[1:]
    if images and images[-1].nbytes <= HELD_BYTES:
        images[-1] = watched(images[-1], "reading", progress).compute(scheduler="threads")
    return [result, *(solve(model, each, _mask_for(each, result), silent) for each in images)]


def outcomes_of(
    sources: Sequence[Source], pyramids: Sequence[list[Result]], progress: Progress
) -> list[Outcome]:
    """Each dye has one scale in all the images. A lazy one is not read through for its verdicts."""
    previews = []
    for number, levels in enumerate(pyramids):
        result, overview = levels[0], levels[-1]
        if overview.maps.chunks and overview.maps.nbytes <= limits.EAGER_BYTES:
            maps = watched(overview.maps, "maps", progress).compute(scheduler="threads")
            levels[-1] = replace(overview, maps=maps)
        progress("verdicts", number / len(pyramids))
        preview = replace(Preview.of(levels[-1]), result=result if has_been_judged(result) else levels[-1])
        previews.append((result, preview, wording.judge(preview)))
    scale = limits_of(preview for _, preview, _ in previews)
    assert scale
    return [
        Outcome(source, result, levels, preview, pictures.Pictures(preview, scale).bars, judgement)
        for source, levels, (result, preview, judgement) in zip(sources, pyramids, previews, strict=True)
    ]


def _mask_for(level: xr.DataArray, result: Result) -> Any:
    if result.mask is None:
        return None
    full = result.flags.shape[-2:]
    mask = LazyMask.of(result.mask).narrowed(*Placement.of_level(level.shape[-2:], full).indices_in(full))
    return mask if level.chunks else mask[:, :]
