"""Pen marks: dense, solid places of a colour that the stains cannot make."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from dyesplit.catalogue import STAIN_SETS, Stain, lookup
from dyesplit.methods.auto.filters import convolved, gaussian
from dyesplit.methods.auto.rgb.fitting import Expectation, distances_outside, expectation_of
from dyesplit.methods.auto.rgb.histogram import Histogram, Pixels
from dyesplit.methods.auto.settings import Settings
from dyesplit.vocabulary import Array

DISTANCE, DENSITY = 0.12, 0.5  # the least of ink, from the stains' hues and summed over the bands
LEAST, MOST = (
    0.002,
    0.35,
)  # of all density, under which ink is left in; of the tissue, over which it is unlikely
REACH = 3.0  # pixels round a mark that may hold some of it
SOLID = 0.6  # the share of a mark's own surroundings that it usually fills, at the least
LIKENESS_PRICE = 7.0  # nats, for having just the colour of a common stain


class Ink:
    """Some cells of a histogram, taken as ink. Costs are in nats, and `least_cost` is the quick part."""

    def __init__(self, hue: Array, pixels: Pixels, index: Array, least_cost: float) -> None:
        self.hue, self.least_cost, self._pixels, self._index = hue, least_cost, pixels, index

    @cached_property
    def cost(self) -> float:
        return self.least_cost + _penalty(SOLID - self._surroundings[self._marks].mean())

    @cached_property
    def elsewhere(self) -> Histogram:
        """Of the pixels away from the marks."""
        return self._pixels.counted(left_out=self._surroundings > 0.05)

    @cached_property
    def _marks(self) -> Array:
        return self._pixels.lying_in(self._index)

    @cached_property
    def _surroundings(self) -> Array:
        return np.asarray(convolved(self._marks[None], gaussian(REACH))[0])


def find_ink(
    pixels: Pixels, cells: Histogram, stains: Sequence[Expectation], settings: Settings
) -> Ink | None:
    """Beside two stains, if any pixels could be ink."""
    far, mass = distances_outside(cells, np.array([each.hue for each in stains])), cells.share * cells.density
    weight = mass * (far > DISTANCE**2 + 9 * cells.noise) * (cells.density > DENSITY)
    if weight.sum() <= LEAST * mass.sum():
        return None
    purest = weight * (far / far.max()) ** 3
    hue = cells.hue @ purest / purest.sum()
    is_ink = (weight > 0) & (
        np.sum((cells.hue - hue[:, None]) ** 2, axis=0) < 0.7 * (far @ purest / purest.sum())
    )
    if not is_ink.any():
        return None
    nearest = min(
        (hue - each.hue) @ each.precision @ (hue - each.hue) for each in _common(settings.hue_spread)
    )
    share = cells.share @ is_ink / (cells.tissue + 1e-9)
    cost = settings.ink_price + LIKENESS_PRICE * np.exp(-nearest / 8) + _penalty(share - MOST)
    return Ink(hue, pixels, cells.cell[is_ink], float(cost))


@cache
def _common(spread: float) -> frozenset[Expectation]:
    stains = (lookup(name, "brightfield") for each in STAIN_SETS if each.rarity <= 2 for name in each.stains)
    return frozenset(expectation_of(stain, spread) for stain in stains if isinstance(stain, Stain))


def _penalty(excess: float) -> float:
    """Nats, for a share that is so far past its limit."""
    return float(2 * np.logaddexp(0, 12 * excess))
