"""How a model and a result came about, so that a methods section can say so."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import xarray as xr

from dyesplit import __version__
from dyesplit.inputs.acquisition import GivenBaseline
from dyesplit.io.placement import Placement

# Found in this image, or in the slide that it is a region of; the model's; a number from the user; or a frame
# from the user, by its mean or whole.
BaselineSource = Literal["image", "slide", "model", "level", "mean of frame", "frame"]


@dataclass(frozen=True)
class Origin:
    """What a model was fitted to, and what the user said. It is saved with the model."""

    version: str = __version__
    images: int | None = 0  # None if the file does not say
    controls: tuple[str, ...] = ()  # the names that had control images
    known: tuple[str, ...] = ()  # the names whose spectra were given
    dyes: tuple[str, ...] = ()  # the names that were given alone
    n_dyes: int | None = None
    is_baseline_given: bool = False
    evens_light: bool = False  # whether its white level is that of images whose light was evened out
    source: str = ""  # a sentence on where fixed spectra are from
    file: str = ""  # the name of the file that it was loaded from, which is not saved

    def saved(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "file"}

    @classmethod
    def loaded(cls, saved: Mapping[str, Any]) -> Origin:
        images, n_dyes = (None if saved.get(key) is None else int(saved[key]) for key in ("images", "n_dyes"))
        controls, known, dyes = (tuple(map(str, saved.get(key, ()))) for key in ("controls", "known", "dyes"))
        is_given, source = bool(saved.get("is_baseline_given")), str(saved.get("source", ""))
        evens = bool(saved.get("evens_light"))
        return cls(str(saved["version"]), images, controls, known, dyes, n_dyes, is_given, evens, source)


@dataclass(frozen=True)
class Steps:
    """What was done to one image that its model does not say."""

    baseline: BaselineSource = "model"
    is_fitted: bool = False  # the model was fitted to this image in the same call
    has_own_maps: bool = False  # the method made them, and not the solver
    skips_glass: bool = False


def baseline_source(given: GivenBaseline, image: xr.DataArray, otherwise: BaselineSource) -> BaselineSource:
    if given.frame is not None:
        fits = given.frame.shape[-2:] in (image.shape[-2:], Placement.of(image).full_shape)
        is_whole = fits and (given.frame.ndim == 3 or not given.modality.is_density)
        return "frame" if is_whole else "mean of frame"
    return otherwise if given.values is None else "level"
