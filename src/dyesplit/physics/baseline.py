"""The signal where there is no dye: a camera's offset, or a slide's bare glass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.physics.binning import bin_side, binned
from dyesplit.physics.noise import Noise
from dyesplit.vocabulary import Array, Modality

EMPTIEST = 0.01  # share of the image that is taken as its emptiest part
BLANK_SHARE = 0.03  # a true blank covers at least this much of the image,
GLASS_RIPPLE = 0.008  # to within the noise or, on a slide, this density
OTHER_LAMP = 0.02  # density by which glass must differ to contradict a white level
LIKE_SIGNAL = 6.0  # deviations of the image within which a colour could be its dyes'
NEUTRAL_DEGREES = {"fluorescence": 3.0, "brightfield": 15.0}


@dataclass(frozen=True)
class Emptiest:
    """An image's emptiest part: its signal, whether it is a true blank, and the zero that it implies."""

    signal: Array
    is_blank: bool
    zero: Array


def find_emptiest(signal: Array, valid: Array, noise: Noise, modality: Modality, origin: Array) -> Emptiest:
    """`origin` is the raw level at which `signal` is 0."""
    side = bin_side(valid)
    bins, whole = binned(signal, valid, side)
    if not whole.any():
        side, bins, whole = 1, signal, valid
    # Bins are ranked by their neighbours, so that their own noise cannot bias the level.
    total = np.pad(np.where(whole, bins.sum(axis=0), 0), 1)
    count = np.pad(whole, 1).astype(np.float32)
    around = (_ring(total)[whole] + 1e-6 * total[1:-1, 1:-1][whole]) / (_ring(count)[whole] + 1e-6)
    bins = bins[:, whole]
    chosen = np.argpartition(around, last := int(EMPTIEST * len(around)))[: last + 1]
    level = bins[:, chosen].mean(axis=1, dtype=float)

    ripple = GLASS_RIPPLE if modality == "brightfield" else 0
    reach = (2 * noise.read / side**2 + ripple**2).sum()
    centred = bins - level[:, None].astype(np.float32)
    is_blank = bool(np.mean(np.vecdot(centred, centred, axis=0) <= reach) >= BLANK_SHARE)
    if modality == "brightfield" or len(around) < 2:
        return Emptiest(level, is_blank, level)
    return Emptiest(level, is_blank, _offset(level + origin, centred, noise.typical / side**2) - origin)


def _ring(padded: Array) -> Array:
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    ring: Array = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] - padded[1:-1, 1:-1]
    return ring


def _offset(dark: Array, centred: Array, variance: Array) -> Array:
    """One offset for all bands, if what is left of the dark level looks like the image's own light.

    Autofluorescence can reach every pixel, so the dark level is not always the offset. Where
    the rest is unlike anything in the image, the bands have offsets of their own.
    """
    unit = np.sqrt(variance.mean())
    centred = (centred / np.float32(unit)).astype(float)
    spread = centred @ centred.T / centred.shape[1]
    inverse = np.linalg.inv(spread + (1e-6 * spread.trace() / len(dark) + 1e-3) * np.eye(len(dark))) / unit**2
    offset = min(inverse.sum(axis=0) @ dark / inverse.sum(), dark.min())
    offset = max(offset, min(0, dark.min()))
    glow = dark - offset
    return np.full_like(dark, offset) if glow @ inverse @ glow < LIKE_SIGNAL**2 else dark


def contradicts(shift: Array, is_blank: bool, deviation: Array, modality: Modality) -> bool:
    """Whether an image's emptiest part, `shift` above some zero, shows that zero to be another's.

    Dyes only add signal, so a part that is emptier than zero is proof. A fuller one may be tissue,
    unless it is featureless and the same in every band.
    """
    tolerance = OTHER_LAMP if modality == "brightfield" else deviation.mean()
    if np.mean(np.minimum(shift, 0) ** 2) > tolerance**2 / 2:
        return True
    neutral = np.degrees(np.arctan2(shift.std(), shift.mean())) < NEUTRAL_DEGREES[modality]
    other_scale = modality == "brightfield" and shift.min() > 1.5  # such as 0 to 1 after 0 to 255
    return bool(shift.mean() > tolerance and neutral and (is_blank or other_scale))
