"""Rounding float32 maps of optical density far below their noise, so that they compress.

Counts are left alone: they may be on any scale, and a short mantissa alone would only halve them.
"""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array

MANTISSA_BITS = 10  # of 23
STEP = 2.0**-MANTISSA_BITS  # the mantissa's own at a density of 1, and half an 8-bit grey level near white


def is_rounded(units: str) -> bool:
    return units.endswith("optical density")


def rounded(densities: Array) -> Array:
    """A copy with short mantissas, in which values under 1 are multiples of STEP."""
    copy = np.array(densities, np.float32, order="C")
    _round(copy.reshape(-1), copy.reshape(-1).view(np.uint32))
    return copy


@kernel
def _round(values: Array, bits: Array) -> None:
    for n in range(len(values)):
        value = values[n]
        steps = np.floor(value * np.float32(1 / STEP) + np.float32(0.5))
        values[n] = steps * np.float32(STEP) if abs(value) < 1 else value
    dropped = 23 - MANTISSA_BITS
    for n in range(len(bits)):
        bits[n] = (bits[n] + (1 << (dropped - 1))) >> dropped << dropped
