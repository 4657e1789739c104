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


def detail_of(planes: Array, valid: Array, blur: float, scale: int, step: int = WINDOW) -> Detail:
    """In the squares that are at least half valid, after a Gaussian `blur`."""
    whole, width = np.zeros_like(valid), valid.shape[1]
    whole[1:-1] = valid[1:-1] & valid[2:] & valid[:-2]
    whole[:, 1:-1] &= valid[:, 2:] & valid[:, :-2]
    whole[:, [0, -1]] = False
    starts = _squares(whole, step)
    values = np.empty((len(planes), 2 * len(starts), AREA), np.float32)
    means = np.empty(values.shape[:2], np.float32)
    fine = smoothed(planes, valid, blur).reshape(len(planes), -1)
    _second_differences(fine, whole.ravel().astype(np.float32), np.uint64(width), starts, values, means)
    taps = gaussian(blur)
    return Detail(values, means, float(taps @ taps * np.sum(np.convolve(taps, [1, -2, 1]) ** 2)) / 4**scale)


def _squares(whole: Array, step: int) -> Array:
    """The flat index of each usable square's first pixel."""
    height, width = whole.shape
    if min(height, width) < WINDOW + 2:
        return np.zeros(0, np.uint64)
    ones = whole.view(np.uint8)
    lines = np.add.reduce([ones[1 + y : height - WINDOW + y : step] for y in range(WINDOW)], dtype=np.uint8)
    counts = np.add.reduce(
        [lines[:, 1 + x : width - WINDOW + x : step] for x in range(WINDOW)], dtype=np.uint8
    )
    y, x = np.nonzero(counts >= AREA // 2)
    return np.asarray((1 + step * y) * width + 1 + step * x, np.uint64)


@kernel
def _second_differences(
    planes: Array, whole: Array, down: np.uint64, starts: Array, values: Array, means: Array
) -> None:
    count, one = len(starts), np.uint64(1)  # unsigned indices need no check for wrapping round
    for row in range(len(planes)):
        plane = planes[row]
        for window in range(count):
            total = weight = np.float32(0)
            for y in range(WINDOW):
                for x in range(WINDOW):
                    at = starts[window] + np.uint64(y) * down + np.uint64(x)
                    twice, counts = plane[at] + plane[at], whole[at]
                    values[row, window, y * WINDOW + x] = (
                        plane[at - down] + plane[at + down] - twice
                    ) * counts
                    values[row, count + window, y * WINDOW + x] = (
                        plane[at - one] + plane[at + one] - twice
                    ) * counts
                    total += plane[at] * counts
                    weight += counts
            means[row, window] = means[row, count + window] = total / weight
