"""A colour camera's frame with its light evened out, where the user has no white image."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np
import xarray as xr

from dyesplit.io.placement import Placement
from dyesplit.kernels import CACHE_VALUES, in_parallel
from dyesplit.sample.vignetting import Vignetting, find_vignetting, positions, spot_lines
from dyesplit.vocabulary import Array

SMALLEST_SIDE, MOST_PIXELS = 300, 2**26  # past these, an image is a tile or a scan, and no camera's frame


def evened(image: xr.DataArray) -> xr.DataArray:
    """An RGB image without the fall-off that its middle plane shows, with a note. None is evened twice."""
    *stack, height, width = image.shape[1:]
    if not _may_be_frame(image, (height, width)) or "light_lost" in image.attrs:
        return image
    plane = image.data[:, *(size // 2 for size in stack)]
    spots = np.asarray(plane[:, spot_lines(height)]).take(spot_lines(width), axis=2)
    if not (vignetting := find_vignetting(spots, (height, width))):
        return image
    y, x = positions((height, width))
    if image.chunks:
        import dask.array as da

        y, x = (da.from_array(at, (sizes,)) for at, sizes in zip((y, x), image.chunks[-2:], strict=True))
        pixels = da.map_blocks(vignetting.undone, image.data, y[:, None], x, meta=image.data._meta)
    else:
        pixels = _in_strips(vignetting, image.data, y[:, None], x)
    return _noted(image.copy(data=pixels), 1 - 10**-vignetting.deepest)


def evened_as_part(part: xr.DataArray, read_whole: Callable[[], xr.DataArray]) -> xr.DataArray:
    """A region of an RGB image, with the pixels that it has once the whole is evened out."""
    placement = Placement.of(part)
    if _may_be_frame(part, placement.full_shape):
        whole = evened(read_whole())
        if lost := whole.attrs.get("light_lost"):
            return _noted(part.copy(data=placement.part_of(whole.data)), lost)
    return part.assign_attrs(light_lost=0.0)


def _may_be_frame(image: xr.DataArray, shape: tuple[int, ...]) -> bool:
    return min(shape) >= SMALLEST_SIDE and prod(shape) <= MOST_PIXELS and "level_count" not in image.attrs


def _noted(image: xr.DataArray, lost: float) -> xr.DataArray:
    note = (
        f"The light fell off by up to {lost:.0%} across the image, and was evened out. "
        "An image of blank glass as white (--white) does that exactly."
    )
    return image.assign_attrs(light_lost=lost, notes=(*image.attrs.get("notes", ()), note))


def _in_strips(vignetting: Vignetting, pixels: Array, y: Array, x: Array) -> Array:
    result, step = np.empty_like(pixels), 1 + CACHE_VALUES * len(y) // pixels.size

    def undo(start: int, stop: int) -> None:
        for top in range(start * step, stop * step, step):
            rows = slice(top, top + step)
            result[..., rows, :] = vignetting.undone(pixels[..., rows, :], y[rows], x)

    in_parallel(undo, -(-len(y) // step))
    return result
