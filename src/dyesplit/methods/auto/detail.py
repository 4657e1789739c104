"""The fine detail of an image in small square windows, at several scales."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.auto.filters import gaussian, smoothed
from dyesplit.sample.binning import binned
from dyesplit.vocabulary import Array

SCALES = 4  # each half the size of the last
WINDOW = 4  # pixels of a scale
AREA = WINDOW**2


class Detail(NamedTuple):
    """Each square gives two windows: its second differences down, and those along.

    Taken apart, they let a dye's own texture show along an edge that it shares with another.
    """

    values: Array  # (plane, window, pixel)
    means: Array  # (plane, window)
    noise_gain: float  # the variance of a value, over that of a pixel of the image


def scales(planes: Array, valid: Array) -> Iterator[tuple[Array, Array]]:
    """(n, y, x) planes and their valid pixels, and then both at half the size, again and again."""
    for _ in range(SCALES):
        yield planes, valid
        if min(valid.shape) < WINDOW + 2:
            return
        planes, valid = binned(planes, valid, 2)
        planes *= valid
        if not valid.any():
            return


class Squares:
    """Those that are at least half valid, after a Gaussian `blur`. Window n + len(starts) is n's twin."""

    def __init__(self, planes: Array, valid: Array, blur: float, scale: int, step: int = WINDOW) -> None:
        whole, taps = np.zeros_like(valid), gaussian(blur)
        whole[1:-1] = valid[1:-1] & valid[2:] & valid[:-2]
        whole[:, 1:-1] &= valid[:, 2:] & valid[:, :-2]
        whole[:, [0, -1]] = False
        self.starts = _squares(whole, step)
        self.noise_gain = float(taps @ taps * np.sum(np.convolve(taps, [1, -2, 1]) ** 2)) / 4**scale
        self._planes, self._whole = smoothed(planes, valid, blur), whole.astype(np.float32)

    def powers_and_means(self) -> Array:
        """(2, plane, window): the mean square of the detail, and the mean of the pixels."""
        found = np.empty((2, len(self._planes), 2 * len(self.starts)), np.float32)
        _summarise(self._planes, self._whole, *np.divmod(self.starts, self._whole.shape[1]), *found)
        return found

    def values(self, windows: Array) -> Array:
        """(plane, window, pixel): the detail in those."""
        is_along, at = np.divmod(windows, max(len(self.starts), 1))
        count, _, width = self._planes.shape
        values = np.empty((count, len(windows), AREA), np.float32)
        starts, steps = self.starts[at].astype(np.uint64), np.where(is_along, 1, width).astype(np.uint64)
        flat = self._planes.reshape(count, -1)
        _second_differences(flat, self._whole.ravel(), np.uint64(width), starts, steps, values)
        return values


def detail_of(planes: Array, valid: Array, blur: float, scale: int, step: int = WINDOW) -> Detail:
    """In all of the `Squares`."""
    squares = Squares(planes, valid, blur, scale, step)
    values = squares.values(np.arange(2 * len(squares.starts)))
    return Detail(values, squares.powers_and_means()[1], squares.noise_gain)


def _squares(whole: Array, step: int) -> Array:
    """The flat index of each usable square's first pixel."""
    height, width = whole.shape
    if min(height, width) < WINDOW + 2:
        return np.zeros(0, np.intp)
    ones = whole.view(np.uint8)
    lines = np.add.reduce([ones[1 + y : height - WINDOW + y : step] for y in range(WINDOW)], dtype=np.uint8)
    counts = np.add.reduce(
        [lines[:, 1 + x : width - WINDOW + x : step] for x in range(WINDOW)], dtype=np.uint8
    )
    y, x = np.nonzero(counts >= AREA // 2)
    return np.asarray((1 + step * y) * width + 1 + step * x)


@kernel
def _second_differences(
    planes: Array, whole: Array, down: np.uint64, starts: Array, steps: Array, values: Array
) -> None:
    """Unsigned indices need no check for wrapping round."""
    for row in range(len(planes)):
        plane = planes[row]
        for window in range(len(starts)):
            step = steps[window]
            for y in range(WINDOW):
                for x in range(WINDOW):
                    at = starts[window] + np.uint64(y) * down + np.uint64(x)
                    difference = plane[at - step] + plane[at + step] - plane[at] - plane[at]
                    values[row, window, y * WINDOW + x] = difference * whole[at]


@kernel
def _summarise(planes: Array, whole: Array, tops: Array, lefts: Array, powers: Array, means: Array) -> None:
    """A row of squares is first summed down each column, which takes many pixels at once."""
    count, width = len(tops), whole.shape[1]
    sums = np.empty((4, width), np.float32)
    for row in range(len(planes)):
        for window in range(count):
            top = tops[window]
            if not window or top != tops[window - 1]:
                sums[:] = 0
                for y in range(top, top + WINDOW):
                    above, line, below, counts = (
                        planes[row, y - 1],
                        planes[row, y],
                        planes[row, y + 1],
                        whole[y],
                    )
                    for x in range(width - 2):
                        pixel, weight = line[x + 1], counts[x + 1]
                        sums[0, x] += weight * (above[x + 1] + below[x + 1] - pixel - pixel) ** 2
                        sums[1, x] += weight * (line[x] + line[x + 2] - pixel - pixel) ** 2
                        sums[2, x] += weight * pixel
                        sums[3, x] += weight
            down = along = total = pixels = np.float32(0)
            for step in range(WINDOW):
                at = np.uint64(lefts[window] - 1 + step)
                down, along = down + sums[0, at], along + sums[1, at]
                total, pixels = total + sums[2, at], pixels + sums[3, at]
            powers[row, window], powers[row, count + window] = down / AREA, along / AREA
            means[row, window] = means[row, count + window] = total / pixels
