"""Where a pyramid level or a region lies in the full image, in whose pixels masks and outlines are given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from dyesplit.errors import InputError
from dyesplit.vocabulary import Array, Outline

Box = tuple[float, float, float, float]  # x, y, width and height, in pixels of the full image


@dataclass(frozen=True, eq=False)
class Placement:
    """The centres of an image's rows and columns, in pixels of the full image from its top left corner."""

    rows: Array
    columns: Array
    full_shape: tuple[int, ...]

    @classmethod
    def of(cls, image: xr.DataArray) -> Placement:
        """From the coordinates that `read` gave, which follow any slicing. Without them, it is whole."""
        known, shape = image.coords.variables, image.shape[-2:]
        if "full_shape" in image.attrs and "full_y" in known and "full_x" in known:
            return cls(known["full_y"].values, known["full_x"].values, tuple(image.attrs["full_shape"]))
        return cls.of_level(shape, shape)

    @classmethod
    def of_level(cls, shape: Sequence[int], full_shape: Sequence[int]) -> Placement:
        rows, columns = ((np.arange(n) + 0.5) * (full / n) for n, full in zip(shape, full_shape, strict=True))
        return cls(rows, columns, tuple(full_shape))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def pixel_area(self) -> float:
        """In pixels of the full image."""
        return float(abs(self._corner_and_step()[1].prod()))

    def narrowed(self, rows: slice, columns: slice) -> Placement:
        return Placement(self.rows[rows], self.columns[columns], self.full_shape)

    def put_on(self, image: xr.DataArray) -> xr.DataArray:
        placed = image.assign_coords(full_y=("y", self.rows), full_x=("x", self.columns))
        return placed.assign_attrs(full_shape=self.full_shape)

    def indices_in(self, shape: Sequence[int]) -> tuple[Array, Array]:
        """The nearest rows and columns of a plane of this shape that covers the full image."""
        along = zip((self.rows, self.columns), shape, self.full_shape, strict=True)
        rows, columns = ((centres * (size / full)).astype(np.intp) for centres, size, full in along)
        return rows, columns

    def part_of(self, planes: Any) -> Any:
        """Our pixels of (..., y, x) planes that cover the full image."""
        rows, columns = self.indices_in(planes.shape[-2:])
        return planes[..., rows, :][..., columns]

    def in_own_pixels(self, outline: Outline) -> Outline:
        corner, step = self._corner_and_step()
        return outline._replace(rings=[(ring - corner) / step for ring in outline.rings])

    def in_full_pixels(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Positions among our pixels as positions in the full image. In both, the first centre is 0."""
        corner, step = self._corner_and_step()
        return corner[0] + (x + 0.5) * step[0] - 0.5, corner[1] + (y + 0.5) * step[1] - 0.5

    def _corner_and_step(self) -> tuple[Array, Array]:
        """Each as (x, y)."""
        along = self.columns, self.rows
        step = np.array([(at[-1] - at[0]) / (len(at) - 1) if len(at) > 1 else 1.0 for at in along])
        return np.array([at[0] for at in along]) - step / 2, step


def checked_box(region: Any, full_shape: Sequence[int]) -> Box:
    """The user's region, cut off at the image's edges. None is the whole image."""
    height, width = full_shape
    if region is None:
        return 0, 0, width, height
    values = list(region) if np.iterable(region) else []
    if len(values) != 4 or not all(isinstance(each, Real) and np.isfinite(float(each)) for each in values):
        raise InputError(f"cannot use the region {region!r}; give x, y, width and height")
    x, y, across, down = map(float, values)
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + across, width), min(y + down, height)
    if right <= left or bottom <= top:
        raise InputError(
            f"the region {x:g},{y:g},{across:g},{down:g} has no pixel of the {width} x {height} image; "
            "give x, y, width and height in pixels of level 0"
        )
    return left, top, right - left, bottom - top


def window_of(box: Box, shape: Sequence[int], full_shape: Sequence[int]) -> tuple[slice, slice]:
    """The rows and columns that a box touches in a level of this shape."""
    x, y, width, height = box
    rows, columns = (
        slice(floor(start * size / full), min(ceil((start + length) * size / full), size))
        for start, length, size, full in zip((y, x), (height, width), shape, full_shape, strict=True)
    )
    return rows, columns
