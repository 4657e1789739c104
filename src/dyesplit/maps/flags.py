"""Why a pixel's maps may not be a measurement."""

from __future__ import annotations

from enum import IntFlag
from typing import NamedTuple

import numpy as np

from dyesplit.maps.lanes import Lanes, anywhere, inlined, sqrt, where
from dyesplit.maps.problem import Problem
from dyesplit.maps.rows import Rows, filled, multiply

_DEVIATIONS = 6.0  # of the noise, for a value to stand clear of it
_MISFIT = 0.15  # spectra 9 degrees off leave this share of a pixel unexplained
_SPIKE_SHARE = 1 / 3  # of the squared residual; under a half, so that two spikes in a pixel are caught
_OFFSET_ERROR = 0.01
_UNKNOWN_NOISE = 10.0  # counts: more than a scientific camera's read noise


class Flag(IntFlag):
    """The bits of a result's `flags`; a sound pixel has none."""

    SATURATED = 1
    NOT_FINITE = 2
    OUTSIDE = 4
    HOT = 8
    MASKED = 16


class Thresholds(NamedTuple):
    """What the kernel compares a pixel with. Gain and read are those of the noisiest band."""

    ceiling: float
    zero_is_outside: bool
    gain: float
    read: float  # infinite where no pixel is to be called hot


def thresholds(
    problem: Problem, dtype: np.dtype[np.generic], ceiling: float, noise_known: bool
) -> Thresholds:
    """The thresholds for raw values of this dtype."""
    if problem.brightfield:
        return Thresholds(np.inf, True, 0.0, np.inf)
    whole = dtype.kind in "iu"
    offset, gain, read = np.array([problem.baseline * problem.weights, problem.gain, problem.read], float)
    # One photon counts as noise too, so a photon counter's empty pixel is a measurement.
    dark_variance = read + gain**2 if noise_known else (_UNKNOWN_NOISE * problem.weights) ** 2
    clearance = (offset.clip(0) ** 2 / np.maximum(dark_variance, np.finfo(np.float32).tiny)).sum()
    least_read = max(whole, (_OFFSET_ERROR * abs(offset).max()) ** 2)  # noiseless data is rounded too
    return Thresholds(
        float(min(ceiling, np.iinfo(dtype.name).max if whole else np.inf)),
        bool(clearance > _DEVIATIONS**2),
        float(gain.max()),
        float(max(read.max(), least_read) if noise_known else np.inf),
    )


@inlined
def hot_flag(
    problem: Problem,
    limits: Thresholds,
    signal: Rows,
    energy: Lanes,
    unexplained: Lanes,
    amounts: Rows,
    fitted: Rows,
) -> Lanes:
    """HOT where one band reads over twice what the others predict, beyond noise and misfit, or else 0.

    `energy` is the signal's sum of squares, and `unexplained` is what the least-squares `amounts` leave
    of it. These two clear nearly every pixel without a look at its bands.
    """
    allowed = _DEVIATIONS**2 * (limits.gain * sqrt(energy) + limits.read) + _MISFIT**2 * energy
    flag = filled(signal, 0.0)
    if anywhere(unexplained > allowed):
        multiply(problem.mixing, amounts, fitted)
        least = max(_SPIKE_SHARE * unexplained, allowed)
        for b in range(len(problem.bands)):
            freedom = max(problem.freedom[b], _MISFIT**2)  # below this, a spike passes for dye
            residual = signal[b] - fitted[b]
            # The band exceeds the others' prediction by residual / freedom.
            doubled = (signal[b] > 0.0) & (residual > 0.5 * freedom * signal[b])
            spike = doubled & (residual * residual > freedom * least) & (unexplained > allowed)
            flag = where(spike, Flag.HOT.value, flag)
    return flag
