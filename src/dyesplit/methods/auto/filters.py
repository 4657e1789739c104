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


def gaussian(width: float) -> Array:
    """The taps of a Gaussian filter along one axis, which sum to 1."""
    reach = int(2.5 * width + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    return np.asarray(taps / taps.sum())


def smoothed(planes: Array, valid: Array, width: float) -> Array:
    """The Gaussian mean of the valid pixels around each one. Invalid pixels must hold 0."""
    taps = gaussian(width)
    out = convolved(planes, taps)
    out *= valid / np.maximum(convolved(valid[None], taps), np.float32(1e-6))
    return out


def projected(matrix: Array, planes: Array) -> Array:
    """A matrix applied to each pixel of (n, y, x) planes."""
    flat = np.ascontiguousarray(matrix, np.float32) @ planes.reshape(len(planes), -1)
    return np.asarray(flat.reshape(len(matrix), *planes.shape[1:]))


def energy(rows: Array) -> Array:
    """The sum of squares down each column."""
    return np.asarray(np.einsum("dn,dn->n", rows, rows))


def products(rows: Array, weight: Array) -> Array:
    """The weighted sums of products of every two rows. BLAS is quicker at a matrix times itself."""
    weighted = rows * np.sqrt(weight)
    return np.asarray(weighted @ weighted.T)


def quantile(values: Array, share: float) -> Array:
    """Along the last axis, the value that so many lie under. It skips NumPy's slow interpolation."""
    at = min(int(share * values.shape[-1]), values.shape[-1] - 1)
    return np.asarray(np.partition(values, at, axis=-1)[..., at])


def near_top(values: Array) -> Array:
    """Along the last axis, the value that one in 300 passes."""
    return quantile(values, 299 / 300)
