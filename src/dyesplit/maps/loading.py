"""Pixels of any dtype and layout, a cache-sized part at a time, as float32 with a row per band.

NumPy does the conversion, so the kernels are compiled for one kind of input only.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.maps.algebra import FOUR, GROUP, VECTOR, aligned_rows
from dyesplit.vocabulary import Array

_BLOCK_VALUES = 2**19  # stays in cache, yet dwarfs the cost of a call from Python
_MANY_BANDS = 8  # from here, NumPy is slow to pick one band out of interleaved values
_CACHE_LINE_VALUES = 16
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

    def __init__(self, pixels: Array, size: int) -> None:
        n_bands = len(pixels)
        # An odd number of cache lines keeps the rows from competing for the same cache sets.
        width = math.ceil(size / GROUP) * GROUP + _CACHE_LINE_VALUES
        self._block = aligned_rows(n_bands + _OVERRUN, width, np.float32)
        self._bands_last = n_bands >= _MANY_BANDS and abs(pixels.strides[0]) < abs(pixels.strides[-1])
        if self._bands_last:
            self._interleaved = aligned_rows(width, n_bands, np.float32)
            strides = self._interleaved.strides[0], FOUR.itemsize
            self._fours = np.ndarray((width - 1, math.ceil(n_bands / 4)), FOUR, self._interleaved, 0, strides)
            self._buffer = aligned_rows(1, 4 * VECTOR, np.float32)[0]

    def load(self, part: Array) -> Array:
        """The block, whose first columns now hold this part."""
        target, count = self._interleaved.T if self._bands_last else self._block, part[0].size
        with np.errstate(over="ignore", invalid="ignore"):  # the kernel flags such values
            np.copyto(target[: len(part), :count].reshape(part.shape), part, "unsafe")
        if self._bands_last:
            _transpose(self._fours, count, self._buffer.view(FOUR), self._buffer, self._block)
        return self._block


@kernel
def _transpose(fours: Array, count: int, buffer: Array, values: Array, block: Array) -> None:
    """Copy records of four bands into a buffer, and split its values: LLVM vectorises only a fixed stride."""
    for first in range(0, count, VECTOR):
        for n in range(fours.shape[1]):
            for p in range(len(buffer)):
                buffer[p] = fours[
                    np.uintp(first + p), n
                ]  # an unsigned index needs no check for being negative
            # Without the `min`, LLVM tests all bands' rows for overlap at once, and then does not vectorise.
            b = min(4 * n, len(block) - 4)
            for p in range(len(buffer)):
                at = np.uintp(first + p)
                four = values[4 * p], values[4 * p + 1], values[4 * p + 2], values[4 * p + 3]
                block[b, at], block[b + 1, at], block[b + 2, at], block[b + 3, at] = four
