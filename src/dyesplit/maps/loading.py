"""Pixels of any dtype and layout, a cache-sized part at a time, as float32 with a row per band.

The conversion comes first, so the solver is compiled for one kind of input only.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dyesplit.kernels import kernel_of_subroutines
from dyesplit.maps.algebra import GROUP, LINE, aligned_rows
from dyesplit.maps.lanes import LANES, SQUARE, transpose
from dyesplit.vocabulary import Array

_BLOCK_VALUES = 2**19  # stays in cache, yet dwarfs the cost of a call from Python
_MANY_BANDS = 8  # from here, NumPy is slow to pick one band out of interleaved values


def block_pixels(n_bands: int) -> int:
    """Whole groups, since the kernel solves no less."""
    return GROUP * math.ceil(_BLOCK_VALUES / max(n_bands, SQUARE) / GROUP)


def split(pixels: Array, size: int, start: int = 0) -> Iterator[tuple[int, Array]]:
    """Views of at most `size` pixels that cover (B, ...) in order, each with its first pixel's number."""
    if pixels.flags.c_contiguous:  # so that each part is full, whatever the width of a row
        pixels = pixels.reshape(len(pixels), -1)
    length, each = pixels.shape[1], math.prod(pixels.shape[2:])
    if each > size:
        for index in range(length):
            yield from split(pixels[:, index], size, start + index * each)
    elif each:
        for index in range(0, length, size // each):
            yield start + index * each, pixels[:, index : index + size // each]


def as_floats(pixels: Array) -> Array:
    """A float32 copy of (band, ...) pixels in C order. A value past its range becomes infinite."""
    planes = np.empty(pixels.shape, np.float32)
    _copy_as_floats(pixels, planes.reshape(len(planes), -1))
    return planes


def _copy_as_floats(pixels: Array, rows: Array) -> None:
    """Store each band's pixels at the start of its row."""
    is_colour = pixels.dtype == np.uint8 and pixels.ndim == len(pixels) == 3 and pixels.strides[::2] == (1, 3)
    if not (is_colour and pixels.size and pixels.strides[1] > 0):
        _cast(pixels, rows)
        return
    (_, height, width), pitch = pixels.shape, pixels.strides[1]
    memory = as_strided(pixels, [(height - 1) * pitch + 3 * width], [1], writeable=False)
    _split_colours(memory, height, width, pitch, rows)


@np.errstate(over="ignore", invalid="ignore")  # such values are flagged later
def _cast(pixels: Array, rows: Array) -> None:
    np.copyto(rows[: len(pixels), : pixels[0].size].reshape(pixels.shape), pixels, "unsafe")


@kernel_of_subroutines
def _split_colours(memory: Array, height: int, width: int, pitch: int, rows: Array) -> None:
    """Interleaved 8-bit RGB, as slides and pictures are stored, which NumPy converts a value at a time."""
    for y in range(height):
        line = memory[y * pitch :]
        red, green, blue = rows[0, y * width :], rows[1, y * width :], rows[2, y * width :]
        for x in range(width):
            red[x], green[x], blue[x] = line[3 * x], line[3 * x + 1], line[3 * x + 2]


class Loader:
    """One thread's buffers, for parts of `pixels` of up to `size` pixels."""

    def __init__(self, pixels: Array, size: int) -> None:
        n_bands = len(pixels)
        # The last group may overhang. An odd number of cache lines keeps the rows in different cache sets.
        width = math.ceil((size + GROUP) / LANES) * LANES + LINE
        self._bands_last = n_bands >= _MANY_BANDS and abs(pixels.strides[0]) < abs(pixels.strides[-1])
        self._block = aligned_rows(n_bands + -n_bands % SQUARE * self._bands_last, width, np.float32)
        if self._bands_last:
            self._interleaved = aligned_rows(width, n_bands, np.float32)

    def load(self, part: Array) -> Array:
        """The block, whose first columns now hold this part."""
        if not self._bands_last:
            _copy_as_floats(part, self._block)
        else:
            _cast(part, self._interleaved.T)
            _transpose(self._interleaved, part[0].size, self._block)
        return self._block


@kernel_of_subroutines
def _transpose(interleaved: Array, count: int, block: Array) -> None:
    transpose(interleaved, block, count, interleaved.shape[1])
