"""The values at which fluorescence saturates, which may differ from band to band."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from math import log
from typing import NamedTuple

import numpy as np

from dyesplit import limits
from dyesplit.vocabulary import Array

PILE = 4  # fewer pixels than this at the very top are no sign of clipping
CONVERTER_LIMITS = [2**bits - 1 for bits in range(10, 16)]  # of cameras whose values are stored in 16 bits
LEVELS = 12  # distinct values under the top that show how many pixels a value has there
CHANCE = 1e-5  # that a pile is only a tie
TOP, SLOPE = 0.1, 0.02  # a pile is on a slope if this share of the range holds this share of its pixels
NOISY = 0.25  # share of the steps between pixels that turn back, in a measured picture


class Clipping(NamedTuple):
    """What some pixels show of each band's range, as (band,) raw values."""

    highest: Array
    ceilings: Array  # infinite for a band that is not seen to saturate

    def joined(self, other: Clipping) -> Clipping:
        """That of both sets of pixels. A ceiling that either passes is none."""
        highest = np.maximum(self.highest, other.highest)
        ceilings = np.array([self.ceilings, other.ceilings])
        return Clipping(highest, np.where(ceilings >= highest, ceilings, np.inf).min(axis=0))


def find_clipping(patches: Sequence[Array], watched: Array, full_scale: float, stated: Array) -> Clipping:
    """That of the `watched` bands of (band, y, x) patches, under the file's full scale.

    `stated` has the ceilings that the image comes with, or NaN.
    """
    tops = np.array([np.fmax.reduce(patch, axis=(1, 2)) for patch in patches], float)
    for index, band in np.argwhere(~(tops < limits.MAX_MAGNITUDE)):
        plane = patches[index][band]
        tops[index, band] = np.max(plane[plane < np.float32(limits.MAX_MAGNITUDE)], initial=-np.inf)
    highest = tops.max(axis=0)
    ceilings = np.where(watched & (highest >= stated), stated, np.inf)
    for band in np.flatnonzero(watched & np.isinf(ceilings) & (highest > 0) & (highest < full_scale)):
        top = highest[band].astype(patches[0].dtype)  # or every pixel would be converted
        reaching = compress(patches, tops[:, band] == top)
        if sum(int(np.count_nonzero(patch[band] == top)) for patch in reaching) >= PILE:
            ceilings[band] = clipping_level(np.concatenate([patch[band].ravel() for patch in patches]))
    return Clipping(_rounded_down(np.minimum(highest, ceilings)), _rounded_down(ceilings))


@np.errstate(over="ignore")
def _rounded_down(levels: Array) -> Array:
    """To float32, so that a pixel still reaches its level once it is converted."""
    near = levels.astype(np.float32)
    return np.where(near > levels, np.nextafter(near, np.float32(-np.inf)), near).astype(float)


def lower_ceilings(ceilings: Array, shared: float) -> Array | None:
    """The (band,) ceilings, with NaN where the `shared` one will do. None if it does for all."""
    return np.where(ceilings < shared, ceilings, np.nan) if (ceilings < shared).any() else None


def each_ceiling(shared: float, lower: Array | None, bands: int) -> Array:
    """The (band,) ceilings again, or infinity."""
    return np.full(bands, shared if lower is None else np.fmin(shared, lower))


def clipping_level(values: Array) -> float:
    """The highest of a row of pixels' values if they pile up there, or else infinity."""
    if values.dtype.kind == "f":
        values = values[np.abs(values) < np.float32(limits.MAX_MAGNITUDE)]
    top = float(values.max(initial=0))
    if top <= 0 or (pile := int(np.count_nonzero(values == top))) < PILE:
        return np.inf
    edge = top - TOP * (top - max(float(values.min()), 0))
    near = values[values > edge]
    levels, counts = np.unique(near, return_counts=True)
    if len(levels) <= LEVELS:
        levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= LEVELS:  # a few photons, or a few flat shapes
        return np.inf
    if top in CONVERTER_LIMITS:
        return top
    if _is_tie(levels[-LEVELS - 1 :].astype(float), counts[-LEVELS - 1 :]):
        return np.inf
    # A drawing's flat shapes have next to nothing under them. So has a picture that is far overexposed.
    return top if len(near) - pile > SLOPE * pile or _is_noisy(values) else np.inf


def _is_tie(levels: Array, counts: Array) -> bool:
    """Whether chance could give the last of some distinct values its pixels, given those of the others."""
    counts = counts / np.gcd.reduce(counts[:-1])  # an enlarged image has each pixel several times
    pile, rate = counts[-1], counts[:-1].sum() * np.diff(levels).min() / np.ptp(levels)
    if pile < PILE or pile < 2 * max(rate, counts[-2]):
        return True
    return bool(pile - rate - (pile - 1) * log(pile / rate) > log(CHANCE))  # about Poisson's tail


def _is_noisy(values: Array) -> bool:
    steps = np.sign(np.diff(values.astype(np.float32)))
    turns = steps[1:] * steps[:-1]
    return bool(np.count_nonzero(turns < 0) > NOISY * np.count_nonzero(turns))
