"""A slide's mask, of which only the window that is asked for is ever made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any, NamedTuple, Protocol

import numpy as np

from dyesplit.sample.outlines import runs_within
from dyesplit.sample.reading import read_squares
from dyesplit.vocabulary import Array, Outline

BLOCK = 2048  # rows and columns of a source that are read at a time


class Source(Protocol):
    """A plane of booleans, such as an array."""

    def __getitem__(self, window: tuple[slice, slice], /) -> Array: ...


class Layer(NamedTuple):
    """A source, with its row and column for each of the image's."""

    source: Source
    rows: Array
    columns: Array

    def values(self) -> Array:
        values = np.empty((len(self.rows), len(self.columns)), bool)
        for (rows, top, ys), (columns, left, xs) in product(_stretches(self.rows), _stretches(self.columns)):
            block = self.source[top : top + ys.max() + 1, left : left + xs.max() + 1]
            is_even = block.all() or not block.any()
            values[rows, columns] = block[0, 0] if is_even else block.take(xs, axis=1)[ys]
        return values


def _stretches(indices: Array) -> Iterator[tuple[slice, int, Array]]:
    """Each stretch of indices that lies in one block: where it is, its least, and each one less that."""
    for start, stop in pairwise([*np.flatnonzero(np.diff(indices // BLOCK, prepend=-1)), len(indices)]):
        least = int(indices[start:stop].min())
        yield slice(start, stop), least, indices[start:stop] - least


@dataclass(frozen=True, eq=False)
class LazyMask:
    """Booleans of an image's (y, x) shape, true where every layer is.

    Indexing gives an array, and takes a slice or a list of indices for each axis.
    """

    layers: tuple[Layer, ...]
    _touched: dict[tuple[int, int], Array] = field(default_factory=dict, init=False, repr=False)

    ndim = 2
    dtype = np.dtype(bool)

    @classmethod
    def of(cls, mask: Array | LazyMask) -> LazyMask:
        if isinstance(mask, LazyMask):
            return mask
        return cls((Layer(mask, np.arange(mask.shape[0]), np.arange(mask.shape[1])),))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.layers[0].rows), len(self.layers[0].columns)

    def __getitem__(self, window: Any) -> Array:
        rows, columns = window if isinstance(window, tuple) else (window, slice(None))
        first, *others = self.narrowed(rows, columns).layers
        values = first.values()
        for layer in others if values.any() else ():
            values &= layer.values()
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyMask, (self.layers,)  # It is sent with every task, and workers draw no samples.

    def narrowed(self, rows: Any, columns: Any) -> LazyMask:
        layers = (Layer(source, ys[rows].ravel(), xs[columns].ravel()) for source, ys, xs in self.layers)
        return LazyMask(tuple(layers))

    def touched(self, height: int, width: int) -> Array:
        """Whether each tile of this size has a true pixel."""
        if (height, width) not in self._touched:
            down, across = height * (1 + BLOCK // height), width * (1 + BLOCK // width)
            lefts = range(0, self.shape[1], across)
            self._touched[height, width] = np.block(
                [
                    [touched_tiles(self[top : top + down, x : x + across], height, width) for x in lefts]
                    for top in range(0, self.shape[0], down)
                ]
            )
        return self._touched[height, width]


class FilledOutlines:
    """A source that is true within any of the `included` outlines, and in none of the `excluded`."""

    def __init__(
        self, included: Sequence[Outline], excluded: Sequence[Outline], shape: tuple[int, int]
    ) -> None:
        self.included, self._excluded = _sorted_runs(included, shape), _sorted_runs(excluded, shape)

    def __getitem__(self, window: tuple[slice, slice]) -> Array:
        rows, columns = window
        values = np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
        for runs, value in (self.included, True), (self._excluded, False):
            first, last = np.searchsorted(runs[0], [rows.start, rows.stop])
            ys = runs[0, first:last] - rows.start
            starts, stops = (runs[1:, first:last] - columns.start).clip(0, values.shape[1])
            for y, start, stop in np.array([ys, starts, stops]).T[starts < stops].tolist():
                values[y, start:stop] = value
        return values


def _sorted_runs(outlines: Sequence[Outline], shape: tuple[int, int]) -> Array:
    """(3, n) rows, starts and stops."""
    runs = np.concatenate([runs_within(rings, *shape) for rings in ((), *(each.rings for each in outlines))])
    return np.ascontiguousarray(runs[np.argsort(runs[:, 0])].T)


def touched_tiles(mask: Array | LazyMask, height: int, width: int) -> Array:
    """Whether each tile of this size has a true pixel."""
    if isinstance(mask, LazyMask):
        return mask.touched(height, width)
    tops, lefts = range(0, mask.shape[0], height), range(0, mask.shape[1], width)
    if mask.all() or not mask.any():
        return np.full((len(tops), len(lefts)), mask[0, 0])
    rows = np.array([mask[top : top + height].any(axis=0) for top in tops])
    return np.asarray(np.logical_or.reduceat(rows, lefts, axis=1))


def mask_squares(mask: Array | LazyMask, corners: Array, side: int, step: int) -> Array:
    """(square, y, x): every `step`th pixel of the squares at these (square, 2) corners."""
    if isinstance(mask, LazyMask):
        return np.array([mask[y : y + side : step, x : x + side : step] for y, x in corners.tolist()])
    return np.asarray(read_squares(mask[None], corners, side, step)[0])


def narrowed_mask(mask: Array | LazyMask, rows: Any, columns: Any) -> Any:
    """Some rows and columns of a mask, which is lazy if it was."""
    return mask.narrowed(rows, columns) if isinstance(mask, LazyMask) else mask[rows][:, columns]
