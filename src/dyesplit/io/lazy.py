"""Stored pixels as an array with the bands first: in memory when small, else a Dask array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from dyesplit.io.pixels import Pixels, Shape
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    import dask.array

_CHUNK_BYTES = 2**24  # a chunk is doubled until it reaches one of these
_CHUNK_PIXELS = 2**22


@dataclass(frozen=True)
class BandsFirst:
    """An array-like view of `pixels`: axes `order` (band, ..., y, x), and only these `bands`."""

    pixels: Pixels
    order: Sequence[int]
    bands: Sequence[int]

    @property
    def shape(self) -> Shape:
        return (len(self.bands), *(self.pixels.shape[axis] for axis in self.order[1:]))

    @property
    def ndim(self) -> int:
        return len(self.order)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype.newbyteorder("=")

    def __getitem__(self, key: tuple[int | slice, ...]) -> Array:
        """Read the box that holds what integers and slices ask for, and cut that out of it."""
        key += (slice(None),) * (self.ndim - len(key))
        picks = [range(size)[part] for size, part in zip(self.shape, key, strict=True)]
        wanted: list[Sequence[int]] = [range(p, p + 1) if isinstance(p, int) else p for p in picks]
        wanted[0] = [self.bands[band] for band in wanted[0]]
        if all(wanted):
            spans = {axis: slice(min(w), max(w) + 1) for axis, w in zip(self.order, wanted, strict=True)}
            box = self.pixels.read(
                tuple(spans.get(axis, slice(0, 1)) for axis in range(len(self.pixels.shape)))
            )
            box = np.moveaxis(box, self.order, range(self.ndim))
            box = box.reshape(box.shape[: self.ndim])
            box = box[(slice(None), *(slice(None, None, getattr(pick, "step", 1)) for pick in picks[1:]))]
            bands = np.subtract(wanted[0], min(wanted[0]))
            box = box if np.array_equal(bands, range(len(box))) else box[bands]
        else:
            box = np.empty([len(indices) for indices in wanted], self.dtype)
        return box[tuple(0 if isinstance(pick, int) else slice(None) for pick in picks)]

    def chunks(self) -> Shape:
        """All bands of a whole number of stored blocks, as square as those allow."""
        band, *others, y, x = self.order
        shape, chunk = self.pixels.shape, list(self.pixels.grain)
        band_bytes = shape[band] * self.dtype.itemsize
        chunk[band] = 1
        while prod(chunk) < min(_CHUNK_PIXELS, _CHUNK_BYTES / band_bytes):
            growing = sorted((x, y), key=chunk.__getitem__) + others[::-1]
            axis = next((axis for axis in growing if chunk[axis] < shape[axis]), None)
            if axis is None:
                break
            chunk[axis] = min(2 * chunk[axis], shape[axis])
        return (len(self.bands), *(chunk[axis] for axis in self.order[1:]))

    def to_dask(self) -> dask.array.Array:
        import dask.array

        meta = np.empty((0,) * self.ndim, self.dtype)
        array: dask.array.Array = dask.array.from_array(
            self, self.chunks(), name=f"read-{uuid4().hex}", fancy=False, meta=meta
        )
        return array
