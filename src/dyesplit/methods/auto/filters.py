"""Small operations on (n, y, x) planes."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.vocabulary import Array


@kernel
def _convolve(planes: Array, taps: Array, out: Array) -> None:
    count, height, width = planes.shape
    reach = len(taps) // 2
    line = np.zeros(width + 2 * reach, np.float32)
    middle = line[reach : reach + width]
    for plane in range(count):
        for y in range(height):
            middle[:] = 0
            for source in range(max(0, y - reach), min(height, y + reach + 1)):
                tap, row = taps[source - y + reach], planes[plane, source]
                for x in range(width):
                    middle[x] += tap * row[x]
            target = out[plane, y]
            target[:] = 0
            for shift in range(len(taps)):
                tap, row = taps[shift], line[shift : shift + width]
                for x in range(width):
                    target[x] += tap * row[x]


def convolved(planes: Array, taps: Array) -> Array:
    """(n, y, x) planes filtered along both axes, with zeros beyond the rim."""
    planes, taps = np.ascontiguousarray(planes, np.float32), taps.astype(np.float32)
    out = np.empty_like(planes)
    in_parallel(
        lambda a, b: _convolve(planes[a:b], taps, out[a:b]), len(planes), grain=1 + 2**18 // planes[0].size
    )
    return out


def smoothed(planes: Array, valid: Array, width: float) -> Array:
    """The Gaussian mean of the valid pixels around each one. Invalid pixels must hold 0."""
    reach = int(2.5 * width + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    out = convolved(planes, taps)
    out *= valid / np.maximum(convolved(valid[None], taps), np.float32(1e-6))
    return out


def dilated(region: Array, side: int) -> Array:
    """A (y, x) region grown by a square."""
    return np.asarray(convolved(region[None], np.ones(side))[0] > 0.5)


def projected(matrix: Array, planes: Array) -> Array:
    """A matrix applied to each pixel of (n, y, x) planes."""
    flat = np.ascontiguousarray(matrix, np.float32) @ planes.reshape(len(planes), -1)
    return np.asarray(flat.reshape(len(matrix), *planes.shape[1:]))


def lengths(vectors: Array) -> Array:
    """Of each column."""
    return np.asarray(np.sqrt(np.einsum("i...,i...->...", vectors, vectors)))


def leading(spread: Array, count: int, fixed: Array) -> Array:
    """Orthonormal columns: those that span `fixed`, then the strongest directions beside them."""
    if not fixed.size:
        return np.asarray(np.linalg.eigh(spread)[1][:, ::-1][:, :count])
    frame = np.linalg.qr(fixed, mode="complete")[0]
    held, rest = frame[:, : fixed.shape[1]], frame[:, fixed.shape[1] :]
    return np.hstack([held, rest @ np.linalg.eigh(rest.T @ spread @ rest)[1][:, ::-1]])[:, :count]


def some_pixels(planes: Array, valid: Array, most: int) -> Array:
    """(n, pixel) float64: at most so many valid pixels, evenly spaced."""
    where = np.flatnonzero(valid)
    return planes.reshape(len(planes), -1).take(where[:: 1 + len(where) // most], axis=1).astype(float)


def few_pixels(valid: Array) -> float:
    """The factor by which noise may have been underrated, for want of pixels to measure it in."""
    return 1 + 50 / int(np.count_nonzero(valid))
