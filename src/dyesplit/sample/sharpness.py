"""How far an image can be binned before that blends its structures.

Dyes are told apart by their finest detail, and by the spots that lack one. Both are lost in large bins.
"""

from __future__ import annotations

import numpy as np

from dyesplit import limits
from dyesplit.vocabulary import Array

SQUARES, SQUARE_SIDE = 48, 24
ROUGHEST = 0.1  # of the signal, by which it may change from bin to bin in a second difference


@np.errstate(over="ignore", invalid="ignore")
def safe_binning(squares: Array, most: int) -> int:
    """The largest side of a bin, up to `most`, that suits (band, square, y, x) raw pixels."""
    light = squares.sum(axis=0, dtype=np.float32)
    light = light[(np.abs(light) < limits.MAX_MAGNITUDE).all(axis=(1, 2))]
    if not len(light):
        return most
    # Edges run one way, so a difference taken both ways is nearly all noise.
    noise = _roughness(np.diff(light, 2, axis=1), axis=2) / 6
    power = np.mean((light - light.mean(axis=(1, 2)).min()) ** 2, dtype=float) - noise
    for side in range(most, 1, -1):
        bins = np.mean([light[:, y::side, x::side] for y, x in np.ndindex(side, side)], axis=0)
        if (_roughness(bins, axis=1) + _roughness(bins, axis=2)) / 2 - noise / side**2 <= ROUGHEST**2 * power:
            return side
    return 1


def _roughness(squares: Array, axis: int) -> float:
    """The mean squared second difference, scaled so that noise gives its own variance."""
    return float(np.mean(np.diff(squares, 2, axis=axis) ** 2, dtype=float)) / 6
