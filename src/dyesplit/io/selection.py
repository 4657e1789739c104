"""A selection from stored pixels, with the bands first, that is read only when asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from dyesplit.io.pixels import Pixels, Shape, indices
from dyesplit.vocabulary import Array


@dataclass(frozen=True)
class Selection:
    """`picks` has, for each stored axis in the order to be shown, its indices, or the one index taken."""

    pixels: Pixels
    picks: dict[int, int | Sequence[int]]

    @classmethod
    def joined(cls, edges: Sequence[Sequence[Selection]]) -> Selection:
        """A grid of selections as one, given for each axis those that lie along it from the first corner."""
        corner = edges[0][0]
        picks = {
            axis: _chained([np.asarray(part.picks[axis]) for part in edge])
            for axis, edge in zip(corner.axes, edges, strict=True)
        }
        return replace(corner, picks=corner.picks | picks)

    @property
    def axes(self) -> list[int]:
        """The stored axes that are shown."""
        return [axis for axis, pick in self.picks.items() if not isinstance(pick, int)]

    @property
    def shape(self) -> Shape:
        return tuple(len(pick) for pick in self.picks.values() if not isinstance(pick, int))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return usable(self.pixels.dtype)

    def narrowed(self, key: Sequence[Any]) -> Selection:
        """A part of this selection, given an integer, a forward slice or a list for each leading axis."""
        shown = [(axis, pick) for axis, pick in self.picks.items() if not isinstance(pick, int)]
        parts = {
            axis: [pick[index] for index in part] if np.iterable(part) else pick[part]
            for (axis, pick), part in zip(shown, key, strict=False)
        }
        return replace(self, picks=self.picks | parts)

    def __getitem__(self, key: Sequence[Any]) -> Array:
        return self.narrowed(key).read()

    def cost(self) -> int:
        """How many stored values have to be decoded to read this selection."""
        spans = ((_span(pick), self.pixels.grain[axis]) for axis, pick in self.picks.items())
        return prod(len({index // side for index in indices(span)}) * side for span, side in spans)

    def read(self) -> Array:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        spans = {axis: _span(pick) for axis, pick in self.picks.items()}
        box = self.pixels.read(tuple(spans[axis] for axis in sorted(spans))).transpose(list(spans))
        for place, (span, pick) in enumerate(zip(spans.values(), self.picks.values(), strict=True)):
            if isinstance(pick, list) and pick != list(range(span.start, span.stop)):
                box = box[(slice(None),) * place + (np.subtract(pick, span.start),)]
        return box.reshape(self.shape).astype(self.dtype, copy=False)


def _chained(parts: Sequence[Array]) -> Sequence[int]:
    """The indices end to end: as a range if they rise evenly, because only a range skips what is between."""
    chain: list[int] = np.concatenate(parts).tolist()
    step = chain[1] - chain[0] if chain[1:] else 1
    even = range(chain[0], chain[-1] + 1, max(step, 1))
    return even if list(even) == chain else chain


def _span(pick: int | Sequence[int]) -> slice:
    if isinstance(pick, range):
        return slice(pick[0], pick[-1] + 1, pick.step)
    return slice(int(np.min(pick)), int(np.max(pick)) + 1, 1)


def usable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that compiled code takes."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")
