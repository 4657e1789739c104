"""Why a pixel's maps may not be a measurement."""

from __future__ import annotations

from enum import IntFlag
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import inlined
from dyesplit.maps.algebra import HALF, ZERO, multiply
from dyesplit.maps.tables import Tables
from dyesplit.vocabulary import Array

_DEVIATIONS = 6.0  # of the noise, for a value to stand clear of it
_MISFIT = 0.15  # spectra 9 degrees off leave this share of a pixel unexplained
_SPIKE_SHARE = 1 / 3  # of the squared residual; under a half, so that two spikes in a pixel are caught
_OFFSET_ERROR = 0.01
_LEAST_NOISE = 1e-3  # share of the offset
_UNKNOWN_NOISE = 10.0  # counts: more than a scientific camera's read noise


class Flag(IntFlag):
    """The bits of a result's `flags`. A sound pixel has none.

    Attributes
    ----------
    SATURATED
        A band reaches the detector's ceiling or, in brightfield, is too dark to measure.
        The maps are a best effort.
    NOT_FINITE
        A band is NaN, infinite or past about 1e19. The maps are 0.
    OUTSIDE
        The pixel was filled in and not measured, as in the border of a stitched or rotated scan, or
        where a part of one band was lost. The maps are 0.
    HOT
        In fluorescence, the pixel spikes and its neighbours do not.
        The maps are a best effort.
    MASKED
        The pixel is outside the mask that was given. The maps are 0.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit import Flag
    >>> flags = np.array([0, 1, 9, 16], np.uint8)
    >>> (flags & Flag.SATURATED.value) > 0
    array([False,  True,  True, False])
    >>> Flag(9)
    <Flag.SATURATED|HOT: 9>
    """

    SATURATED = 1
    NOT_FINITE = 2
    OUTSIDE = 4
    HOT = 8
    MASKED = 16


class Thresholds(NamedTuple):
    """What the kernel compares a pixel with. Gain and read are those of the noisiest band."""

    ceiling: float
    zero_is_outside: bool
    lost: Array  # (band,) float32: 0 where a raw 0 in that band alone cannot be a reading, or else NaN
    gain: float
    read: float  # infinite where no pixel is to be called hot


def thresholds(tables: Tables, dtype: np.dtype[np.generic], ceiling: float, noise_known: bool) -> Thresholds:
    """The thresholds for raw values of this dtype."""
    if tables.is_density:
        return Thresholds(np.inf, True, np.full(len(tables.bands), np.nan, np.float32), 0.0, np.inf)
    whole = dtype.kind in "iu"
    offset, gain, read = np.array([tables.reference * tables.weights, tables.gain, tables.read], float)
    # One photon counts as noise too, so a photon counter's empty pixel is a measurement.
    dark_variance = read + gain**2 if noise_known else (_UNKNOWN_NOISE * tables.weights) ** 2
    clearance = offset.clip(0) ** 2 / np.maximum(dark_variance, np.finfo(np.float32).tiny)
    is_measured = dark_variance > (_LEAST_NOISE * offset) ** 2  # in a drawing, any value is possible
    least_read = max(whole, (_OFFSET_ERROR * abs(offset).max()) ** 2)  # noiseless data is rounded too
    return Thresholds(
        float(min(ceiling, np.iinfo(dtype.name).max if whole else np.inf)),
        bool(clearance.sum() > _DEVIATIONS**2),
        np.where((clearance > _DEVIATIONS**2) & is_measured, 0, np.nan).astype(np.float32),
        float(gain.max()),
        float(max(read.max(), least_read) if noise_known else np.inf),
    )


@inlined
def flag_hot(
    mixing: Array,
    freedom: Array,
    limits: Thresholds,
    signal: Array,
    amounts: Array,
    projections: Array,
    sums: Array,
    fitted: Array,
    flags: Array,
) -> None:
    """Add HOT where one band reads over twice what the others predict, beyond noise and misfit.

    sums[0] is the signal's sum of squares. What the least-squares `amounts` leave of it follows from the
    signal's `projections` on the spectra, and clears nearly every pixel without a look at its bands.
    """
    energy, unexplained, least, width = sums[0], sums[1], sums[2], len(flags)
    for p in range(width):
        unexplained[p] = energy[p]
    for i in range(len(projections)):
        for p in range(width):
            unexplained[p] -= projections[i, p] * amounts[i, p]
    gain, read = np.float32(_DEVIATIONS**2 * limits.gain), np.float32(_DEVIATIONS**2 * limits.read)
    any_suspect = False
    for p in range(width):
        allowed = gain * np.sqrt(energy[p]) + read + np.float32(_MISFIT**2) * energy[p]
        suspect = (unexplained[p] > allowed) & (flags[p] <= Flag.SATURATED.value)
        least[p] = max(np.float32(_SPIKE_SHARE) * unexplained[p], allowed) if suspect else np.float32(np.inf)
        any_suspect |= suspect
    if not any_suspect:
        return
    multiply(mixing, amounts, fitted)
    for b in range(len(freedom)):
        share = max(freedom[b], np.float32(_MISFIT**2))  # below this, a spike passes for dye
        for p in range(width):
            residual = signal[b, p] - fitted[b, p]
            # The band exceeds the others' prediction by residual / share.
            doubled = (signal[b, p] > ZERO) & (residual > HALF * share * signal[b, p])
            spike = doubled & (residual * residual > share * least[p])
            flags[p] |= Flag.HOT.value * spike
