"""Pen marks: dense, solid places of a colour that the stains cannot make."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import STAIN_SETS, Stain, lookup
from dyesplit.methods.auto.filters import convolved, gaussian
from dyesplit.methods.auto.rgb.fitting import distances_outside, expectation_of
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


class Ink(NamedTuple):
    """`cost` is in nats. `elsewhere` counts the pixels away from the marks."""

    hue: Array
    cost: float
    elsewhere: Histogram


def find_ink(pixels: Pixels, cells: Histogram, stains: Array, settings: Settings) -> Ink | None:
    """Beside stains of those (2, 2) hues, if any pixels could be ink."""
    far, mass = distances_outside(cells, stains), cells.share * cells.density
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
    marks, share = pixels.lying_in(cells.cell[is_ink]), cells.share @ is_ink / (cells.tissue + 1e-9)
    surroundings = convolved(marks[None], gaussian(REACH))[0]
    common = (lookup(name, "brightfield") for each in STAIN_SETS if each.rarity <= 2 for name in each.stains)
    expected = (expectation_of(stain, settings.hue_spread) for stain in common if isinstance(stain, Stain))
    nearest = min((hue - each.hue) @ each.precision @ (hue - each.hue) for each in expected)
    cost = settings.ink_price + LIKENESS_PRICE * np.exp(-nearest / 8)
    cost += 2 * np.logaddexp(0, 12 * np.array([SOLID - surroundings[marks].mean(), share - MOST])).sum()
    return Ink(hue, float(cost), pixels.counted(left_out=surroundings > 0.05))
