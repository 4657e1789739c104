"""Pixels of any dtype and layout, a cache-sized part at a time, as float32 with a row per band.

NumPy does the conversion, so the kernels are compiled for one kind of input only.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.maps.lanes import LANES
from dyesplit.maps.rows import aligned_rows, four_columns, rows_of
from dyesplit.vocabulary import Array

_BLOCK_VALUES = 2**19  # stays in cache, yet dwarfs the cost of a call from Python
_MANY_BANDS = 8  # from here, NumPy is slow to pick one band out of interleaved values
_OVERRUN = 3  # four columns at a time go this far past the last


def block_pixels(n_bands: int) -> int:
    return _BLOCK_VALUES // (n_bands + _OVERRUN)


def split(pixels: Array, size: int, start: int = 0) -> Iterator[tuple[int, Array]]:
    """Views of at most `size` pixels that cover (B, ...) in order, each with its first pixel's number."""
    length, each = pixels.shape[1], math.prod(pixels.shape[2:])
    if each > size:
        for index in range(length):
            yield from split(pixels[:, index], size, start + index * each)
    elif each:
        for index in range(0, length, size // each):
            yield start + index * each, pixels[:, index : index + size // each]


class Loader:
    """One thread's buffers, for parts of `pixels` of up to `size` pixels."""

    def __init__(self, pixels: Array, size: int, least_rows: int) -> None:
        n_bands = len(pixels)
        # An odd number of groups keeps the rows from competing for the same cache sets.
        width = (math.ceil(size / LANES) | 1) * LANES
        self._block = aligned_rows(max(n_bands + _OVERRUN, least_rows), width, np.float32)
        bands_last = n_bands >= _MANY_BANDS and abs(pixels.strides[0]) < abs(pixels.strides[-1])
        self._interleaved = aligned_rows(width + _OVERRUN, n_bands, np.float32) if bands_last else None

    def load(self, part: Array) -> Array:
        """The block, whose first columns now hold this part."""
        target, count = self._block if self._interleaved is None else self._interleaved.T, part[0].size
        with np.errstate(over="ignore", invalid="ignore"):  # the kernel flags such values
            np.copyto(target[: len(part), :count].reshape(part.shape), part, "unsafe")
        if self._interleaved is not None:
            _transpose(self._interleaved, count, self._block)
        return self._block


@kernel
def _transpose(interleaved: Array, count: int, block: Array) -> None:
    for pixel in range(0, count, LANES):
        rows = rows_of(block, pixel)
        for b in range(0, interleaved.shape[1], 4):
            rows[b], rows[b + 1], rows[b + 2], rows[b + 3] = four_columns(interleaved, pixel, b)
