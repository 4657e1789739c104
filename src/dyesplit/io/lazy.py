"""A large image as a Dask array whose windows cost little more than their own pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from dyesplit.io.pixels import Shape
from dyesplit.io.unpack import unpacked
from dyesplit.io.view import View
from dyesplit.kernels import in_parallel
from dyesplit.vocabulary import Array

_CHUNK_BYTES = 2**24  # a chunk is doubled until it reaches this, or _CHUNK_PIXELS
_CHUNK_PIXELS = 2**22
_UNPACK_BYTES = 2**26  # stored blocks that would make a chunk larger than this are unpacked


class FileArray(da.Array):
    """Slicing this narrows what is read. Dask alone would read every chunk that a slice touches."""

    source: View
    levels: Sequence[View] = ()

    def __getitem__(self, key: Any) -> da.Array:
        sliced: da.Array = da.Array.__getitem__(self, key)
        parts = key if isinstance(key, tuple) else (key,)
        if sliced is self or any(part is None or isinstance(part, da.Array) for part in parts):
            return sliced
        parts = da.slicing.normalize_index(parts, self.shape)
        if not sliced.size or any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            return sliced
        view = self.source.narrowed([int(part) if np.isscalar(part) else part for part in parts])  # type: ignore[arg-type]
        return _from_view(view, sliced.chunks, f"read-{sliced.name}") if view.ndim else sliced


def lazy_array(view: View, levels: Sequence[View] = ()) -> FileArray:
    """A (band, ..., y, x) view in chunks that hold every band of a whole number of stored blocks."""
    if prod(_chunk(view)) * view.dtype.itemsize > _UNPACK_BYTES:
        view = replace(view, pixels=unpacked(view.pixels))
    array = _from_view(view, _chunk(view), f"read-{uuid4().hex}")
    array.levels = levels
    return array


def read_windows(array: da.Array, keys: Sequence[tuple[int | slice, ...]]) -> list[Array]:
    """Many small windows of any Dask array, at no more than the cost of one pass over it."""
    if isinstance(array, FileArray):
        views = [array.source.narrowed(key) for key in keys]
        if sum(view.cost() for view in views) < array.source.cost():
            # Threads pay where there is decoding; many tiny reads only make them queue for the GIL.
            grain = len(views) if prod(array.source.pixels.grain) == 1 else 1
            shares = in_parallel(
                lambda a, b: [view.read() for view in views[a:b]], len(views), grain=grain or 1
            )
            return list(chain(*shares))
    return list(da.compute(*(da.Array.__getitem__(array, key) for key in keys)))


def _from_view(view: View, chunks: Any, name: str) -> FileArray:
    meta = np.empty((0,) * view.ndim, view.dtype)
    plain = da.from_array(view, chunks, name=name, meta=meta)
    array = FileArray(plain.dask, name, plain.chunks, meta=meta)  # type: ignore[no-untyped-call]
    array.source = view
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
