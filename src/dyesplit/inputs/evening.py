"""A colour camera's frame with its light evened out, where the user has no white image."""

from __future__ import annotations

import numpy as np
import xarray as xr

from dyesplit.kernels import CACHE_VALUES, in_parallel
from dyesplit.sample.vignetting import Vignetting, find_vignetting, positions, spot_lines
from dyesplit.vocabulary import Array

SMALLEST_SIDE, MOST_PIXELS = 300, 2**26  # past these, an image is a tile or a scan, and no camera's frame


def evened(image: xr.DataArray) -> xr.DataArray:
    """An RGB image without the fall-off that its middle plane shows, with a note. None is evened twice."""
    *stack, height, width = image.shape[1:]
    is_scan = height * width > MOST_PIXELS or "level_count" in image.attrs
    if is_scan or min(height, width) < SMALLEST_SIDE or "light_lost" in image.attrs:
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
    lost = 1 - 10**-vignetting.deepest
    note = (
        f"The light fell off by up to {lost:.0%} across the image, and was evened out. "
        "An image of blank glass as white (--white) does that exactly."
    )
    return image.copy(data=pixels).assign_attrs(light_lost=lost, notes=(*image.attrs.get("notes", ()), note))


def _in_strips(vignetting: Vignetting, pixels: Array, y: Array, x: Array) -> Array:
    result, step = np.empty_like(pixels), 1 + CACHE_VALUES * len(y) // pixels.size

    def undo(start: int, stop: int) -> None:
        for top in range(start * step, stop * step, step):
            rows = slice(top, top + step)
            result[..., rows, :] = vignetting.undone(pixels[..., rows, :], y[rows], x)

    in_parallel(undo, -(-len(y) // step))
    return result
