"""Non-negative amounts of many components whose spectra hardly overlap, as in separate channels.

A sweep moves each amount in turn to its best value within its bound, and mends the residual in the bands
that it touches. With little overlap a few sweeps reach the minimum to rounding, and need no Gram matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.maps.algebra import ONE, ZERO, aligned_rows, larger
from dyesplit.vocabulary import Array

_MOST_SWEEPS = 10_000  # only rounding could keep a pixel going so long, at the minimum
_SETTLED = np.float32(2e-6)  # a step, over the pixel's largest signal. The next would be lost in rounding
_TINY = np.float32(1e-30)


class Sweeps(NamedTuple):
    """The spectra without their zeros, in terms of four bands each, and one thread's buffers."""

    starts: Array  # (component + 1,): each one's first term
    bands: Array  # (term, 4)
    values: Array  # (term, 4)
    residual: Array  # (band, pixel)
    weights: Array  # (band, pixel)
    reach: Array  # (component, pixel): the step for a unit of gradient
    sums: Array  # (4, pixel)


def sweeps_for(spectra: Array, width: int) -> Sweeps:
    """For (component, band) spectra whose bands are padded to a multiple of 4, and so many pixels."""
    (k, n_bands), is_zero = spectra.shape, spectra == 0
    terms, bands = (n_bands - is_zero.sum(axis=1) + 3) // 4, is_zero.argsort(axis=1, kind="stable")
    is_kept = np.arange(n_bands) < 4 * terms[:, None]
    return Sweeps(
        np.r_[0, terms.cumsum()],
        bands[is_kept].reshape(-1, 4).astype(np.uintp),
        np.take_along_axis(spectra, bands, axis=1)[is_kept].reshape(-1, 4),
        *(aligned_rows(rows, width, spectra.dtype) for rows in (n_bands, n_bands, k, 4)),
    )


@subroutine
def sweep(
    sweeps: Sweeps, signal: Array, weights: Array, is_weighted: bool, lower: Array, amounts: Array
) -> None:
    """Replace a guess in `amounts` with the minimum of the signal's squared residuals, perhaps weighted."""
    residual, width = sweeps.residual, amounts.shape[1]
    for b in range(len(residual)):
        row = min(b, len(signal) - 1)  # any band will do for the padding, where the spectra are 0
        for p in range(width):
            residual[b, p] = signal[row, p]
        for p in range(width):
            sweeps.weights[b, p] = weights[row, p] if is_weighted else ONE
    _settle(sweeps, lower, amounts)


@subroutine
def _settle(sweeps: Sweeps, lower: Array, amounts: Array) -> None:
    """A pixel that has settled stays still, so that its bits do not depend on the others."""
    starts, bands, values, residual, weights, reach, sums = sweeps
    step, largest_step, least_step, is_moving = sums[0], sums[1], sums[2], sums[3]
    width = len(step)
    for p in range(width):
        least_step[p], is_moving[p] = ZERO, ONE
    for b in range(len(residual)):
        for p in range(width):
            least_step[p] = larger(least_step[p], _SETTLED * abs(residual[b, p]))
    for i in range(len(lower)):
        own, bound, inverse = amounts[i], lower[i], reach[i]
        for p in range(width):
            own[p], inverse[p] = larger(own[p], bound), _TINY
        for term in range(starts[i], starts[i + 1]):
            _subtract(bands[term], values[term], own, residual)
            _add_curvature(bands[term], values[term], weights, inverse)
        for p in range(width):
            inverse[p] = ONE / inverse[p]
    for _ in range(_MOST_SWEEPS):
        for p in range(width):
            largest_step[p] = ZERO
        for i in range(len(lower)):
            own, bound, inverse = amounts[i], lower[i], reach[i]
            for p in range(width):
                step[p] = ZERO
            for term in range(starts[i], starts[i + 1]):
                _add_gradient(bands[term], values[term], weights, residual, step)
            for p in range(width):
                moved = larger(own[p] + is_moving[p] * inverse[p] * step[p], bound)
                own[p], step[p] = moved, moved - own[p]
                largest_step[p] = larger(largest_step[p], abs(step[p]))
            for term in range(starts[i], starts[i + 1]):
                _subtract(bands[term], values[term], step, residual)
        moving = np.uint32(0)
        for p in range(width):
            is_moving[p] = largest_step[p] > least_step[p]
            moving = np.uint32(moving + (largest_step[p] > least_step[p]))
        if not moving:
            return


@subroutine
def _subtract(bands: Array, values: Array, amount: Array, residual: Array) -> None:
    r0, r1, r2, r3 = residual[bands[0]], residual[bands[1]], residual[bands[2]], residual[bands[3]]
    v0, v1, v2, v3 = values[0], values[1], values[2], values[3]
    for p in range(len(amount)):
        a = amount[p]
        r0[p], r1[p], r2[p], r3[p] = r0[p] - v0 * a, r1[p] - v1 * a, r2[p] - v2 * a, r3[p] - v3 * a


@subroutine
def _add_gradient(bands: Array, values: Array, weights: Array, residual: Array, total: Array) -> None:
    r0, r1, r2, r3 = residual[bands[0]], residual[bands[1]], residual[bands[2]], residual[bands[3]]
    w0, w1, w2, w3 = weights[bands[0]], weights[bands[1]], weights[bands[2]], weights[bands[3]]
    v0, v1, v2, v3 = values[0], values[1], values[2], values[3]
    for p in range(len(total)):
        total[p] += v0 * w0[p] * r0[p] + v1 * w1[p] * r1[p] + v2 * w2[p] * r2[p] + v3 * w3[p] * r3[p]


@subroutine
def _add_curvature(bands: Array, values: Array, weights: Array, total: Array) -> None:
    for n in range(4):
        square, weight = values[n] * values[n], weights[bands[n]]
        for p in range(len(total)):
            total[p] += square * weight[p]
