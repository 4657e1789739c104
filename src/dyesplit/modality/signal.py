"""Raw pixel values to the signal that mixes linearly, compiled, for other kernels to call."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import inlined, kernel
from dyesplit.vocabulary import Array

# Stray light in a microscope exceeds this, so a darker reading says nothing more about the stain.
LEAST_TRANSMITTANCE = 1e-4

_ROOT_OF_HALF = np.float32(0.5**0.5).view(np.int32)  # mantissas start here, so that they lie around 1
_SERIES = tuple(np.float32(2 / np.log(10) / power) for power in (1, 3, 5, 7))
_LOG10_OF_2 = np.float32(np.log10(2))


@inlined
def signal_of(raw: np.float32, reference: np.float32, is_density: bool) -> np.float32:
    """Counts above the offset or, if `is_density`, optical density against the white level.

    `reference` is from `Modality.reference`. Density stops at 4, and what is not finite stays so.
    Kernels inline this, so that a loop over pixels loses the branch and vectorises.
    """
    if not is_density:
        return raw - reference
    transmittance = raw * reference
    # The first term passes on NaN and infinity.
    return np.float32(0) * transmittance - fast_log10(np.fmax(transmittance, np.float32(LEAST_TRANSMITTANCE)))


@kernel
def convert_in_place(values: Array, references: Array, is_density: bool) -> None:
    """Replace (band, pixel) float32 raw values by their signal."""
    for band in range(len(values)):
        row, reference = values[band], references[band]
        for at in range(len(row)):
            row[at] = signal_of(row[at], reference, is_density)


@kernel
def fast_log10(positive: np.float32) -> np.float32:
    """By the series for artanh, as a library call would keep the loop from vectorising."""
    bits = np.float32(positive).view(np.int32)
    exponent = np.int32(bits - _ROOT_OF_HALF) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = s * s
    series = s * (_SERIES[0] + square * (_SERIES[1] + square * (_SERIES[2] + square * _SERIES[3])))
    return np.float32(series + np.float32(np.int32(exponent)) * _LOG10_OF_2)
