"""How far an image can be binned before that blends its structures.

Dyes are told apart by their finest detail, and by the spots that lack one. Both are lost in large bins.
"""

from __future__ import annotations

import numpy as np

from dyesplit import limits
from dyesplit.vocabulary import Array

SQUARES, SQUARE_SIDE = 48, 24
SHARED_NOISE = 2.0  # times a pixel's own variance, at most
ROUGHEST = 0.27  # a bin's side, times the share of the signal that is in structures of 2 to 4 pixels


@np.errstate(over="ignore", invalid="ignore")
def safe_binning(squares: Array, most: int) -> int:
    """The largest side of a bin, up to `most`, that suits (band, square, y, x) raw pixels."""
    light = squares.sum(axis=0, dtype=np.float32)
    light = light[(np.abs(light) < limits.MAX_MAGNITUDE).all(axis=(1, 2))]
    if not len(light):
        return most
    light = np.minimum(light, np.quantile(light[:, ::3, ::3], 0.998))  # hot pixels have no say
    # Edges run one way, so a difference taken both ways is nearly all noise.
    noise = _roughness(np.diff(light, 2, axis=1), axis=2) / 6
    power = np.mean((light - light.mean(axis=(1, 2)).min()) ** 2, dtype=float) - noise
    detail = []
    for side in 2, 4:
        light = (light[:, ::2, ::2] + light[:, 1::2, ::2] + light[:, ::2, 1::2] + light[:, 1::2, 1::2]) / 4
        detail.append((_roughness(light, axis=1) + _roughness(light, axis=2)) / 2 - noise / side**2)
    # Noise that neighbours share, as in a confocal scan, is neither very strong nor rougher in larger bins.
    structure = max(detail[1] - detail[0], detail[0] - SHARED_NOISE * noise)
    return next((side for side in range(most, 1, -1) if side**2 * structure <= ROUGHEST**2 * power), 1)


def _roughness(squares: Array, axis: int) -> float:
    """The mean squared second difference, scaled so that noise gives its own variance."""
    return float(np.mean(np.diff(squares, 2, axis=axis) ** 2, dtype=float)) / 6
