"""Cells of 4 x 4 pixels, whose means show a colour with a quarter of a pixel's noise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dyesplit.sample.binning import BIN, binned
from dyesplit.vocabulary import Array

TRIMMED_SHARE = 1 / 8  # of a cell's pixels may be hot without any effect


class Cells:
    """The cells of (band, y, x) raw pixels that have at least half of their pixels `sound`.

    `signal` is (band, cell). It is that of the mean raw value, which spares a logarithm for each pixel.
    """

    def __init__(
        self, raw: Array, sound: Array, to_signal: Callable[[Array], Array], side: int = BIN
    ) -> None:
        self._raw, self._sound, self._to_signal = raw, sound, to_signal
        self.side = min(side, *sound.shape)
        means, is_kept = binned(raw, sound, self.side)
        self._numbers, self._is_kept = np.flatnonzero(is_kept), is_kept
        means = means.reshape(len(raw), -1)
        self.signal = to_signal(means if is_kept.all() else means.take(self._numbers, axis=1))

    def strays(self) -> Cells | None:
        """Any sound pixels that are in or beside none of these cells, each as a cell of its own.

        A mask of spots or lines that are thinner than a cell leaves nothing else.
        """
        if self._is_kept.all():
            return None
        (height, width), side = self._sound.shape, self.side
        kept = np.pad(self._is_kept, [(1, 2), (1, 2)])  # the last is for the pixels past the whole cells
        rows = kept[:-2] | kept[1:-1] | kept[2:]
        is_near = rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
        strays = self._sound & ~is_near.repeat(side, axis=1).repeat(side, axis=0)[:height, :width]
        return Cells(self._raw, strays, self._to_signal, 1) if strays.any() else None

    def corners(self, cells: Array) -> Array:
        """(2, cell): the first row and column of each."""
        return np.multiply(self.side, np.divmod(self._numbers[cells], self._is_kept.shape[1]))

    def pixels(self, cells: Array) -> tuple[Array, Array]:
        """The (band, cell, pixel) signal of these cells, 0 where not sound, and where it is."""
        y, x = self.corners(cells)[:, :, None] + np.indices((self.side,) * 2).reshape(2, 1, -1)
        sound = self._sound[y, x]
        return np.where(sound, self._to_signal(self._raw[:, y, x]), np.float32(0)), sound

    def trimmed(self, cells: Array, directions: Array) -> Array:
        """Their (band, cell) signal without the pixels that lie furthest along (band, cell) directions."""
        signal, sound = self.pixels(cells)
        reach = np.where(sound, (signal * directions[:, :, None]).sum(axis=0), -np.inf)
        furthest = np.argsort(-reach, axis=1)[:, : int(TRIMMED_SHARE * self.side**2)]
        np.put_along_axis(sound, furthest, False, axis=1)
        return np.asarray((signal * sound).sum(axis=2) / sound.sum(axis=1, dtype=np.float32))


def highest(values: Array, count: int) -> Array:
    """The indices of so many of the highest values, highest first."""
    chosen = np.argpartition(values, -count)[-count:] if len(values) > count else np.arange(len(values))
    return np.asarray(chosen[np.argsort(-values[chosen], kind="stable")])


def squared_lengths(columns: Array) -> Array:
    return np.asarray(np.einsum("bn,bn->n", columns, columns))
