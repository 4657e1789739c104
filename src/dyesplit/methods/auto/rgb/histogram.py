"""Every pixel of an RGB sample, counted by its hue and its density.

A hue is a colour's red, green and blue densities over their sum, as a point in a plane. Blends of two stains
lie on the line between their hues. Counting all pixels makes the answer the same however a tile is turned.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.auto.filters import gaussian, smoothed
from dyesplit.methods.interface import Problem
from dyesplit.modality.signal import fast_log10
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

AXES = np.array([[1, 0, -1], [-1, 2, -1]]) / np.sqrt([[2], [6]])  # of the plane, with grey at its origin
BLUR = 0.8  # pixels
WIDEST, HUES = 0.9, 72  # the plane's reach, and its cells along each axis
PALEST, LEVELS, LEVELS_PER_DECADE = 0.05, 7, 3.6  # of the summed density
NO_CELL = LEVELS * HUES * HUES

_AXES = AXES.astype(np.float32)
_KEPT_NOISE = (gaussian(BLUR) ** 2).sum() ** 2  # the share of its variance that the blur leaves


class Histogram(NamedTuple):
    """The cells that hold any pixels. Each has the mean of its own, so their width matters little."""

    cell: Array  # its number in the whole histogram
    hue: Array  # (2, cell)
    density: Array  # the sum of red, green and blue
    share: Array  # of the sample's pixels
    noise: Array  # the variance of a hue's coordinate
    tissue: float  # the share of the pixels that are plainly not glass
    mean_hue: Array


def hues_of(colours: Array) -> Array:
    """(n, 2), of (n, 3) densities."""
    return np.asarray(colours @ AXES.T / colours.sum(axis=-1, keepdims=True))


def colours_of(hues: Array) -> Array:
    """(n, 3) densities that sum to 1."""
    return np.asarray(1 / 3 + hues @ AXES)


class Pixels:
    """An RGB sample's smoothed pixels, each with its cell. Glass and invalid pixels are in none."""

    def __init__(self, problem: Problem, noise: Noise) -> None:
        self.noise, self.valid = noise, problem.valid
        planes = smoothed(problem.signal, problem.valid, BLUR).reshape(3, -1)
        self.values, self.cells = np.empty_like(planes), np.empty(planes.shape[1], np.int32)
        _place(planes, _AXES, self.values, self.cells)

    def counted(self, left_out: Array | None = None) -> Histogram:
        """Of all the pixels, or those outside a (y, x) mask."""
        cells = self.cells if left_out is None else np.where(left_out.ravel(), np.int32(NO_CELL), self.cells)
        sums = np.zeros((NO_CELL + 1, 4), np.float32)
        _add_up(self.values, cells, sums)
        index = np.empty(NO_CELL, np.intp)
        index = index[: _list_filled(sums[:NO_CELL], index)]
        count, first, second, total = sums.take(index, axis=0).T.copy()
        hue, density = np.array([first, second]) / total, total / count
        levels = (_AXES.T @ hue + np.float32(1 / 3)) * density
        variance = self.noise.variance(levels).sum(axis=0) * np.float32(_KEPT_NOISE / 3)
        share = count / max(np.count_nonzero(self.valid), 1)
        tissue, mean_hue = (
            float(share @ (density / PALEST - 2).clip(0, 1)),
            hue @ total / (total.sum() + 1e-30),
        )
        return Histogram(index, hue, density, share, variance / density**2, tissue, mean_hue)

    def lying_in(self, index: Array) -> Array:
        """(y, x): whether each pixel is in one of those cells."""
        is_chosen = np.zeros(NO_CELL + 1, bool)
        is_chosen[index] = True
        return np.asarray(is_chosen.take(self.cells).reshape(self.valid.shape))


@kernel
def _place(planes: Array, axes: Array, values: Array, cells: Array) -> None:
    red, green, blue = planes[0], planes[1], planes[2]
    per_hue, last, zero = np.float32(HUES / (2 * WIDEST)), np.float32(HUES - 1), np.float32(0)
    for at in range(len(cells)):
        total = red[at] + green[at] + blue[at]
        first = axes[0, 0] * red[at] + axes[0, 2] * blue[at]
        second = axes[1, 0] * red[at] + axes[1, 1] * green[at] + axes[1, 2] * blue[at]
        size = max(total, np.float32(PALEST))
        row = np.int32(min(max((first / size + np.float32(WIDEST)) * per_hue, zero), last))
        column = np.int32(min(max((second / size + np.float32(WIDEST)) * per_hue, zero), last))
        decades = fast_log10(size / np.float32(PALEST))
        level = np.int32(min(np.float32(LEVELS_PER_DECADE) * decades, np.float32(LEVELS - 1)))
        values[0, at], values[1, at], values[2, at] = first, second, total
        cells[at] = (level * HUES + row) * HUES + column if total > PALEST else NO_CELL


@kernel
def _add_up(values: Array, cells: Array, sums: Array) -> None:
    for at in range(len(cells)):
        cell, first, second, total = np.uintp(cells[at]), values[0, at], values[1, at], values[2, at]
        sums[cell, 0] += np.float32(1)
        sums[cell, 1] += first
        sums[cell, 2] += second
        sums[cell, 3] += total


@kernel
def _list_filled(sums: Array, index: Array) -> int:
    count = 0
    for cell in range(len(sums)):
        index[np.uintp(count)] = cell
        count += sums[cell, 0] > 0
    return count
