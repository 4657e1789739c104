"""The user's mask: an array, an image of the slide at any size, or outlines."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.io.finding import file_for, is_folder_of_files
from dyesplit.io.images import open_plane
from dyesplit.io.placement import Placement
from dyesplit.io.regions import outlines_in
from dyesplit.sample.masks import FilledOutlines, Layer, LazyMask
from dyesplit.vocabulary import Array, Outline

IGNORED_CLASS = "ignore*"  # QuPath's, for folds, ink and the like
SLIDE_SIDE = 2048  # pixels past which an image counts as a slide even if it has no pyramid


def checked_mask(mask: Any, image: xr.DataArray) -> Any:
    """(y, x) booleans, True where the image counts: an array, or for a lazy image maybe a `LazyMask`."""
    if mask is None:
        return None
    if isinstance(mask, str | PathLike) and is_folder_of_files(Path(mask)):
        mask = file_for(str(image.name), Path(mask), "mask")
    if (outlines := outlines_in(mask)) is not None:
        mask = _filled(outlines, Placement.of(image))
    elif not (isinstance(mask, LazyMask) and mask.shape == image.shape[-2:]):
        mask = _fitted(_bands(mask), image)
    return mask if image.chunks else np.asarray(mask)


@dataclass(frozen=True)
class _NonZero:
    """A source that is true where any band of a (band, y, x) array is neither 0 nor NaN."""

    bands: Any

    def __getitem__(self, window: tuple[slice, slice]) -> Array:
        values = np.asarray(self.bands[slice(None), *window])
        if values.dtype.kind == "f":  # NaN is how Fiji marks the background, and it would count as true
            values = (values != 0) & ~np.isnan(values)
        return np.asarray(values[0].astype(bool, copy=False) if len(values) == 1 else values.any(axis=0))


def _bands(mask: Any) -> Any:
    """A file's or an array's values with an axis of bands in front, unread if they are large or lazy."""
    if isinstance(mask, str | PathLike):
        return open_plane(Path(mask))
    values = mask.data if isinstance(mask, xr.DataArray) else mask
    return (values if hasattr(values, "dask") else np.asarray(np.ma.filled(values, 0)))[None]


def _fitted(bands: Any, image: xr.DataArray) -> Array | LazyMask:
    shape, own, placement = bands.shape[1:], image.shape[-2:], Placement.of(image)
    is_slide = "level_count" in image.attrs or max(placement.full_shape) > SLIDE_SIDE
    source = _NonZero(bands)
    if shape == own and (isinstance(bands, np.ndarray) or np.prod(shape) <= limits.EAGER_MASK_PIXELS):
        return source[:, :]
    if shape == own:
        placement = Placement.of_level(own, own)
    elif shape != placement.full_shape and not (is_slide and _is_reduced(shape, placement.full_shape)):
        others = f", or the whole {placement.full_shape} slide's at any scale" * is_slide
        raise InputError(f"the mask is {shape} and the image {own}; give one of the image's size{others}")
    is_small = np.prod(shape) <= limits.EAGER_MASK_PIXELS
    return LazyMask((Layer(source[:, :] if is_small else source, *placement.indices_in(shape)),))


def _is_reduced(shape: tuple[int, ...], full_shape: tuple[int, ...]) -> bool:
    """Whether one factor gives both sides, to within a pixel of rounding."""
    if len(shape) != 2 or not min(shape) or np.greater(shape, full_shape).any():
        return False
    return bool((np.subtract(shape, 1) / full_shape).max() <= (np.add(shape, 1) / full_shape).min())


def _filled(outlines: list[Outline], placement: Placement) -> LazyMask:
    """Within any outline, but not in one of the class that QuPath ignores. Planes play no part."""
    height, width = placement.shape
    included: list[Outline] = []
    excluded: list[Outline] = []
    for outline in map(placement.in_own_pixels, outlines):
        (excluded if outline.category.casefold() == IGNORED_CLASS else included).append(outline)
    if not any(outline.rings for outline in included):
        included = [
            Outline([np.array([[0, 0], [width, 0], [width, height], [0, height]], float)], "", "", {})
        ]
    source = FilledOutlines(included, excluded, placement.shape)
    if not source.included.size:
        raise InputError("no outline of the mask lies within the image; give outlines in pixels of level 0")
    return LazyMask((Layer(source, np.arange(height), np.arange(width)),))
