"""Small operations on (band, y, x) images and (y, x) masks."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.vocabulary import Array


def eroded(mask: Array) -> Array:
    """Where a pixel and its eight neighbours are all in the mask; the frame's edge does not count."""
    padded = np.pad(mask, 1, constant_values=True)
    rows = padded[:-2] & padded[1:-1] & padded[2:]
    return np.asarray(rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:])


def shrunk(image: Array, valid: Array, factor: int) -> tuple[Array, Array]:
    """The mean of the valid pixels in each square of that side, and which squares hold any."""
    weights = valid.astype(np.float32)
    counts = _square_sums(weights[None], weights, factor)[0]
    return _square_sums(np.ascontiguousarray(image), weights, factor) / np.maximum(counts, 1), counts > 0


@kernel
def _square_sums(image: Array, weights: Array, factor: int) -> Array:
    bands, height, width = image.shape
    sums = np.zeros((bands, -(-height // factor), -(-width // factor)), np.float32)
    line = np.empty(sums.shape[2] * factor, np.float32)
    for b in range(bands):
        for row in range(sums.shape[1]):
            line.fill(0)
            for y in range(row * factor, min((row + 1) * factor, height)):
                for x in range(width):
                    line[x] += image[b, y, x] * weights[y, x]
            for shift in range(factor):
                for column in range(sums.shape[2]):
                    sums[b, row, column] += line[np.uint64(column * factor + shift)]
    return sums


def enlarged(small: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """A shrunk (y, x) image back at its first shape."""
    return small.repeat(factor, axis=1)[:, : shape[1]].repeat(factor, axis=0)[: shape[0]]


def sampled(mask: Array, most: int) -> Array:
    """The flat indices of a mask's pixels, or of that many drawn at random, in order."""
    indices = np.flatnonzero(mask)
    if len(indices) <= most:
        return indices
    # One from each run of neighbours: as even as a stride, which could fall in step with the rows.
    return np.asarray(
        indices[
            ((np.arange(most) + np.random.default_rng(0).random(most)) * (len(indices) / most)).astype(int)
        ]
    )


def derivatives(image: Array, valid: Array, most: int) -> Array:
    """Up to so many (band, n) differences between valid neighbours, half across and half down."""
    pixels, parts = image.reshape(len(image), -1), []
    for axis, step in enumerate([valid.shape[1], 1]):
        both = valid & np.roll(valid, -1, axis)
        both.swapaxes(0, axis)[-1] = False
        at = sampled(both, most // 2)
        parts.append(pixels.take(at + step, axis=1) - pixels.take(at, axis=1))
    return np.hstack(parts)


def median_filtered(image: Array, valid: Array, passes: int) -> Array:
    """A copy after that many 3 x 3 medians of each band. Pixels beside an invalid one or the edge stay."""
    filtered, inner = image.copy(), eroded(valid)

    def filter_bands(start: int, stop: int) -> None:
        for band in filtered[start:stop]:
            for _ in range(passes):
                _median_of_nine(band.copy(), inner, band)

    in_parallel(filter_bands, len(image))
    return filtered


@kernel
def _middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@kernel
def _median_of_nine(source: Array, where: Array, out: Array) -> None:
    # With each column of three sorted, the median is among the highest low, middle middle and lowest high.
    width = source.shape[1]
    low, mid, high = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(1, len(source) - 1):
        for x in range(width):
            a, b, c = source[y - 1, x], source[y, x], source[y + 1, x]
            low[x], mid[x], high[x] = min(a, b, c), _middle(a, b, c), max(a, b, c)
        for x in range(width - 2):
            median = _middle(
                max(low[x], low[x + 1], low[x + 2]),
                _middle(mid[x], mid[x + 1], mid[x + 2]),
                min(high[x], high[x + 1], high[x + 2]),
            )
            out[y, x + 1] = median if where[y, x + 1] else source[y, x + 1]
