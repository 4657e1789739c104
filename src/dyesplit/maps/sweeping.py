"""Non-negative amounts of many components whose spectra hardly overlap, as in separate channels.

A sweep moves each amount in turn to its best value within its bound, and mends the residual in the bands
that it touches. With little overlap a few sweeps reach the minimum to rounding, and need no Gram matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.maps.algebra import ONE, aligned_rows
from dyesplit.maps.lanes import (
    LANES,
    all_zero,
    is_above,
    lanes_in,
    load,
    magnitude,
    maximum,
    store,
    zeros_like,
)
from dyesplit.vocabulary import Array

_MOST_SWEEPS = 10_000  # only rounding could keep a pixel going so long, at the minimum
_SETTLED = np.float32(2e-6)  # a step, over the pixel's largest signal. The next would be lost in rounding
_TINY = np.float32(1e-30)


class Sweeps(NamedTuple):
    """The terms of the spectra that are not 0, and one thread's buffers."""

    starts: Array  # (component + 1,): each one's first term
    bands: Array  # (term,)
    values: Array  # (term,)
    residual: Array  # (band, lane)
    weights: Array  # (band, lane)
    reach: Array  # (component, lane): the step for a unit of gradient


def sweeps_for(spectra: Array) -> Sweeps:
    """For (component, band) spectra."""
    (k, n_bands), (components, bands) = spectra.shape, spectra.nonzero()
    return Sweeps(
        components.searchsorted(np.arange(k + 1)).astype(np.uintp),
        bands.astype(np.uintp),
        spectra[components, bands],
        *(aligned_rows(rows, LANES, spectra.dtype) for rows in (n_bands, n_bands, k)),
    )


@subroutine
def sweep(
    sweeps: Sweeps, signal: Array, band_weights: Array, is_weighted: bool, lower: Array, amounts: Array
) -> None:
    """Replace a guess in `amounts` with the minimum of the signal's squared residuals, perhaps weighted.

    A pixel that has settled stays still, so that its bits do not depend on the others.
    """
    starts, bands, values, residual, weights, reach = sweeps
    for p in range(0, amounts.shape[1], lanes_in(amounts)):
        zeros = least_step = zeros_like(load(signal, (0, p)))
        for b in range(len(signal)):
            least_step = maximum(least_step, _SETTLED * magnitude(load(signal, (b, p))))
            store(residual, (b, 0), load(signal, (b, p)))
            store(weights, (b, 0), load(band_weights, (b, p)) if is_weighted else zeros + ONE)
        for i in range(len(lower)):
            amount, curvature = maximum(load(amounts, (i, p)), lower[i]), zeros + _TINY
            for term in range(starts[i], starts[i + 1]):
                value, at = values[term], (bands[term], 0)
                curvature += value * value * load(weights, at)
                store(residual, at, load(residual, at) - value * amount)
            store(amounts, (i, p), amount)
            store(reach, (i, 0), ONE / curvature)
        is_moving = zeros + ONE
        for _ in range(_MOST_SWEEPS):
            largest_step = zeros
            for i in range(len(lower)):
                amount, pull = load(amounts, (i, p)), zeros
                for term in range(starts[i], starts[i + 1]):
                    pull += values[term] * load(weights, (bands[term], 0)) * load(residual, (bands[term], 0))
                moved = maximum(amount + is_moving * load(reach, (i, 0)) * pull, lower[i])
                step = moved - amount
                for term in range(starts[i], starts[i + 1]):
                    value, at = values[term], (bands[term], 0)
                    store(residual, at, load(residual, at) - value * step)
                store(amounts, (i, p), moved)
                largest_step = maximum(magnitude(step), largest_step)
            is_moving = is_above(largest_step, least_step)
            if all_zero(is_moving):
                break
