"""A large image as a Dask array whose windows cost little more than their own pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from dyesplit.io.pixels import Shape
from dyesplit.io.unpack import unpacked
from dyesplit.io.view import View

_CHUNK_BYTES = 2**24  # a chunk is doubled until it reaches this, or _CHUNK_PIXELS
_CHUNK_PIXELS = 2**22
_UNPACK_BYTES = 2**26  # stored blocks that would make a chunk larger than this are unpacked


class FileArray(da.Array):
    """Slicing this narrows what is read. Dask alone would read every chunk that a slice touches."""

    view: View
    levels: Sequence[View] = ()

    def __getitem__(self, key: Any) -> da.Array:
        sliced: da.Array = super().__getitem__(key)
        parts = key if isinstance(key, tuple) else (key,)
        if sliced is self or any(part is None or isinstance(part, da.Array) for part in parts):
            return sliced
        parts = da.slicing.normalize_index(parts, self.shape)
        if not sliced.size or any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            return sliced
        view = self.view.narrowed([int(part) if np.isscalar(part) else part for part in parts])  # type: ignore[arg-type]
        return _from_view(view, sliced.chunks, f"read-{sliced.name}") if view.ndim else sliced


def lazy_array(view: View, levels: Sequence[View] = ()) -> FileArray:
    """A (band, ..., y, x) view in chunks that hold every band of a whole number of stored blocks."""
    if prod(_chunk(view)) * view.dtype.itemsize > _UNPACK_BYTES:
        view = replace(view, pixels=unpacked(view.pixels))
    array = _from_view(view, _chunk(view), f"read-{uuid4().hex}")
    array.levels = levels
    return array


def _from_view(view: View, chunks: Any, name: str) -> FileArray:
    meta = np.empty((0,) * view.ndim, view.dtype)
    plain = da.from_array(view, chunks, name=name, meta=meta)
    array = FileArray(plain.dask, name, plain.chunks, meta=meta)
    array.view = view
    return array


def _chunk(view: View) -> Shape:
    pixels = view.pixels
    band, *others = (axis for axis, pick in view.picks.items() if not isinstance(pick, int))
    chunk = {axis: min(pixels.grain[axis], pixels.shape[axis]) for axis in others}
    enough = min(_CHUNK_PIXELS, _CHUNK_BYTES / (pixels.shape[band] * view.dtype.itemsize))
    fastest_first = sorted(others, reverse=not pixels.column_major)
    plane = others[-2:]
    is_tiled = all(chunk[axis] > 1 for axis in plane)
    while prod(chunk.values()) < enough:
        squarest_first = sorted(plane, key=chunk.__getitem__) if is_tiled else []
        growing = [axis for axis in squarest_first + fastest_first if chunk[axis] < pixels.shape[axis]]
        if not growing:
            break
        chunk[growing[0]] = min(2 * chunk[growing[0]], pixels.shape[growing[0]])
    return (view.shape[0], *chunk.values())
