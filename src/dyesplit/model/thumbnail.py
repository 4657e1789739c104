"""A reduced copy of a lazy image, gathered from its chunks as they pass, so that pictures need no read."""

from __future__ import annotations

from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from dyesplit.io.write import Chunk

LONGEST = 900  # pixels, of an image that is reduced
MOST_VALUES = 2**23  # pixels times bands, of an image that is reduced


def step_for(image: xr.DataArray, longest: int = LONGEST) -> int:
    """The step between the pixels that are enough for a picture that cannot be zoomed."""
    *_, height, width = image.shape
    return ceil(max(max(height, width) / longest, (len(image) * height * width / MOST_VALUES) ** 0.5))


def middle_plane(image: xr.DataArray) -> dict[str, int]:
    return {str(axis): image.sizes[axis] // 2 for axis in image.dims[1:-2]}


class Thumbnail:
    """Every so many pixels of the middle plane, with their maps and flags.

    Solved again, they would be judged by neighbours that lie far from them, and some be called hot.
    """

    def __init__(self, image: xr.DataArray, components: int) -> None:
        self._step, self._plane = step_for(image), middle_plane(image)
        every = slice(None, None, self._step)
        self._lazy = image.isel({**self._plane, "y": every, "x": every})
        self._pixels = np.zeros(self._lazy.shape, image.dtype)
        self.maps = np.zeros((components, *self._lazy.shape[1:]), np.float32)
        self.flags = np.zeros(self._lazy.shape[1:], np.uint8)

    def add(self, chunk: Chunk) -> None:
        assert chunk.raw is not None
        (*first, y, x), step = chunk.corner, self._step
        plane = [at - start for at, start in zip(self._plane.values(), first, strict=True)]
        if all(0 <= at < size for at, size in zip(plane, chunk.flags.shape, strict=False)):
            index: Any = (..., *plane, slice(-y % step, None, step), slice(-x % step, None, step))
            for kept, values in (self._pixels, chunk.raw), (self.maps, chunk.maps), (self.flags, chunk.flags):
                part = values[index]
                (height, width), top, left = part.shape[-2:], ceil(y / step), ceil(x / step)
                kept[..., top : top + height, left : left + width] = part

    @property
    def image(self) -> xr.DataArray:
        """(band, y, x), once every chunk has been added."""
        return self._lazy.copy(data=self._pixels)
