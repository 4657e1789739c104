"""A large image as a plain Dask array, and the way back from such an array to its file.

Dask merges one slice into the read of each chunk, but not a slice of a slice, nor several windows of one
chunk, and it knows nothing of pyramids. For those, this module tells what an array stands for. The answer
comes from the array's graph, which an assignment replaces, so an edited array is never taken for its file.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NoReturn
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.core import get
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull

from dyesplit.io.pixels import Shape
from dyesplit.io.selection import Selection
from dyesplit.io.unpack import unpacked
from dyesplit.vocabulary import Array

_CHUNK_BYTES = 2**24  # a chunk is doubled until it reaches this, or _CHUNK_PIXELS
_CHUNK_PIXELS = 2**22
_SLIDE_CHUNK_PIXELS = 900**2  # for a colour slide, so that more chunks are all glass and can be skipped
_UNPACK_BYTES = 2**26  # stored blocks that would make a chunk larger than this are unpacked


def lazy_array(selection: Selection, levels: Sequence[Selection] = ()) -> da.Array:
    """A (band, ..., y, x) selection in chunks that hold every band of a whole number of stored blocks."""
    if prod(_chunk(selection)) * selection.dtype.itemsize > _UNPACK_BYTES:
        selection = replace(selection, pixels=unpacked(selection.pixels))
    return _from_file(_Reader(selection, levels), _chunk(selection))


def stored_levels(array: da.Array) -> Sequence[Selection]:
    """The file's reduced copies, largest first, if the array is whole and unedited."""
    reader = _reader(array, array.name)
    return reader.levels if reader else ()


def selection_of(array: da.Array) -> Selection | None:
    """The stored pixels that an array stands for; None if anything but slicing was done to it."""
    if reader := _reader(array, array.name):
        return reader.selection
    graph = array.__dask_graph__()
    layers = graph.layers if isinstance(graph, HighLevelGraph) else ()
    others = [name for name in layers if not str(name).startswith(("getitem-", "original-"))]
    if len(others) != 1 or not array.size or not (reader := _reader(array, others[0])):
        return None
    # Slice a stand-in for the file, for the chunks along each edge of the array.
    edges = [
        [(array.name, *(n * (other == axis) for other in range(array.ndim))) for n in range(count)]
        for axis, count in enumerate(array.numblocks)
    ]
    tasks = {**graph, f"original-{others[0]}": _Unread(reader.selection)}
    try:
        chunks = get(cull(tasks, edges)[0], edges)
    except _NeedsValues:
        return None
    return Selection.joined([[chunk.selection for chunk in edge] for edge in chunks]) if edges else None


def with_slices_merged(array: da.Array) -> da.Array:
    """An equal array whose chunks read only their own pixels, even in a graph that is not optimised."""
    selection = None if _reader(array, array.name) else selection_of(array)
    return _from_file(_Reader(selection), array.chunks) if selection else array


@dataclass(frozen=True)
class _Shaped:
    selection: Selection

    @property
    def shape(self) -> Shape:
        return self.selection.shape

    @property
    def ndim(self) -> int:
        return self.selection.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.selection.dtype


@dataclass(frozen=True)
class _Reader(_Shaped):
    """The array-like object from which Dask takes each chunk."""

    levels: Sequence[Selection] = ()

    def __getitem__(self, key: Sequence[Any]) -> Array:
        return self.selection.narrowed(key).read()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.selection,)  # It is sent with every task, and workers need no levels.


class _NeedsValues(Exception):
    """Indexing did more than narrow a selection."""


class _Unread(_Shaped):
    """Stands in for a `_Reader` and its chunks, and only keeps track of how they are sliced."""

    def __getitem__(self, key: Sequence[Any]) -> _Unread:
        if any(part is None or (isinstance(part, slice) and (part.step or 1) < 0) for part in key):
            raise _NeedsValues
        return _Unread(self.selection.narrowed(key))

    def __array_function__(self, *call: Any) -> NoReturn:
        raise _NeedsValues


def _from_file(reader: _Reader, chunks: Any) -> da.Array:
    meta = np.empty((0,) * reader.ndim, reader.dtype)
    array: da.Array = da.from_array(reader, chunks, name=f"read-{uuid4().hex}", meta=meta)
    return array


def _reader(array: da.Array, name: str) -> _Reader | None:
    """The reader behind the layer of this name, under the key that `from_array` gives it."""
    found = array.__dask_graph__().get(f"original-{name}") if name.startswith("read-") else None
    return found if isinstance(found, _Reader) else None


def _chunk(selection: Selection) -> Shape:
    pixels = selection.pixels
    band, *others = selection.axes
    chunk = {axis: min(pixels.grain[axis], pixels.shape[axis]) for axis in others}
    enough = min(_CHUNK_PIXELS, _CHUNK_BYTES / (pixels.shape[band] * selection.dtype.itemsize))
    fastest_first = sorted(others, reverse=not pixels.column_major)
    plane = others[-2:]
    is_tiled = all(chunk[axis] > 1 for axis in plane)
    if is_tiled and pixels.shape[band] == 3 and selection.dtype == np.uint8:
        enough = min(enough, _SLIDE_CHUNK_PIXELS)
    while prod(chunk.values()) < enough:
        squarest_first = sorted(plane, key=chunk.__getitem__) if is_tiled else []
        growing = [axis for axis in squarest_first + fastest_first if chunk[axis] < pixels.shape[axis]]
        if not growing:
            break
        chunk[growing[0]] = min(2 * chunk[growing[0]], pixels.shape[growing[0]])
    return (selection.shape[0], *chunk.values())
