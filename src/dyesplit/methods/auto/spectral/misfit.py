"""How much of an image a set of spectra leaves unexplained."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.methods.auto.filters import energy, products
from dyesplit.methods.auto.spectral.unmixed import STEADIEST, Unmixed
from dyesplit.methods.auto.subspace import ABOVE_NOISE
from dyesplit.vocabulary import Array

BACKGROUND_SLACK = 1.5  # a background that varies more than this, over a dye, is better taken as two
LEAST_VARIATION = 0.007  # share of a spot's light that is no sign of another colour
GROSS_WORTH = 40.0  # nats for each share of the spots, so that a large misfit is never cheap
TOLERATED_NEGATIVE = 0.01  # share of the spots


class Misfit(NamedTuple):
    """The share of spots that lie outside the span, the share with a negative amount, and which they are."""

    outside: float
    negative: float
    excess: Array  # (spot,), from 0 to 1
    remaining: float  # from 0 to 2: how plainly any colour is left past the noise, be it only variation
    span_cost: float  # nats. Until the spectra are fitted, only their span can be judged
    cost: float


def misfit(unmixed: Unmixed) -> Misfit:
    """Noise and a dye's own variation go both ways, and a missing dye only one: so the two sides cancel.

    What is too gross to be either counts on both sides.
    """
    unmixed = unmixed.turned
    settings, count, weight = unmixed.settings, unmixed.count, unmixed.evidence.spots.weight
    squares = unmixed.amounts**2
    least = np.float32(settings.least_signal**2) * unmixed.noise_gain.sum(axis=1, keepdims=True)
    least += np.float32(settings.baseline_slack) * unmixed.misplaced
    variance = unmixed.noise + least + unmixed.variation(BACKGROUND_SLACK) @ squares[:count]
    gross = squares[count:] / (np.float32(settings.gross_deviations**2) * variance[count:])
    gross = np.maximum(gross - 1, 0).sum(axis=0)
    extra = _usual_variation(unmixed, squares, variance[count:])
    variance[count:] += extra @ squares[:count]

    limit = np.float32(settings.outlier_deviations**2) * variance
    excess = 1 - limit / np.maximum(squares, limit)
    both, above = excess @ weight, (excess * (unmixed.amounts > 0)) @ weight
    chance = np.sqrt(both * (weight @ weight))
    one_sided = np.sum((np.abs(2 * above - both) - chance).clip(0)[count:])
    outside = one_sided + weight @ (gross / (1 + gross) * (1 + np.log1p(gross) / 4))
    negative = (both - above)[:count] @ ~unmixed.signed
    each = excess[count:].sum(axis=0)
    remaining = _remaining_colour(unmixed, squares)
    span_cost = (
        settings.unexplained_worth * np.log2(1 + outside / settings.tolerated_share) + GROSS_WORTH * outside
    )
    # Where even the weakest directions are above the noise, reaching them is no sign that all has been found.
    left = settings.remaining_worth * remaining / unmixed.evidence.subspace.excess_noise
    # What most spots show, on both sides, is the dyes' own variation and no sign of another.
    varying = settings.variation_worth * np.log(unmixed.variation_seen / STEADIEST) if count else 0
    span_cost += max(left - varying, 0)
    cost = span_cost + settings.negative_worth * np.log2(1 + negative / TOLERATED_NEGATIVE)
    return Misfit(
        float(outside), float(negative), each / (1 + each), remaining, float(span_cost), float(cost)
    )


def _remaining_colour(unmixed: Unmixed, squares: Array) -> float:
    """From 0 to 2: how plainly the spots, and the image's scree, show a colour past the noise."""
    count, subspace = unmixed.count, unmixed.evidence.subspace
    if count == len(squares):
        return 0.0
    floor = np.float32(LEAST_VARIATION**2) * squares[:count].sum(axis=0)
    deviations = unmixed.amounts[count:] / np.sqrt(unmixed.noise[count:] + floor)
    weight = unmixed.evidence.spots.weight / (1 + energy(deviations) / (30 + 3 * len(deviations)))
    strongest = np.linalg.eigvalsh(products(deviations, weight))[-1]
    powers = np.array([strongest, subspace.scree[count] / subspace.excess_noise / ABOVE_NOISE]).clip(0)
    return float(np.tanh(np.log1p(powers**3) / 3).sum())


def _usual_variation(unmixed: Unmixed, squares: Array, variance: Array) -> Array:
    """(outside direction, component): the further variance per unit amount that most spots show, capped."""
    inside, outside = squares[: unmixed.count], squares[unmixed.count :]
    most, tiny = np.float32(unmixed.settings.most_variation**2), np.float32(1e-20)
    extra = np.full((len(outside), len(inside)), most / 4 / max(1, len(outside)), np.float32)
    weighted = np.multiply(inside.T, unmixed.evidence.spots.weight[:, None], order="C")
    for _ in range(4):
        total = variance + extra @ inside
        sureness = 1 / total
        # Bounded, with a mean of 1 for a Gaussian.
        seen = np.float32(2.9) * ((sureness * outside / (outside + total)) @ weighted)
        extra *= ((seen + tiny) / (sureness @ weighted + tiny)) ** 3
        extra *= most / np.maximum(extra.sum(axis=0), most)
    return extra
