"""The hues of two or three stains: the ends of a line, or the corners of a triangle, that holds the pixels.

Each starts at its published colour. The closer an image keeps to the linear model, the further it may move.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import Stain
from dyesplit.kernels import inlined, kernel
from dyesplit.methods.auto.levels import MOVES, SPACING, level_evidence
from dyesplit.methods.auto.rgb.histogram import Histogram, colours_of, hues_of
from dyesplit.methods.auto.settings import Settings
from dyesplit.vocabulary import Array

STEPS, SETTLED = 6, 0.002  # at most so many, or until no hue moves by more
FREEDOM = 24.0  # of the Student's t round a published colour
FIRST_VARIATION, LEAST_VARIATION = 0.02, 0.0015  # of the hues beside the line
LINE_PIXELS = 7.0  # the independent pixels that an image is worth, on where the line lies
FAINTEST, FAINTEST_COUNTERSTAIN = 0.3, 0.2  # shares of the usual density
RARE_SPREAD = 1.4  # times more that a special stain varies between laboratories
FEW = 0.001  # the presence at which a stain's pixels have half their say

_SHARES = MOVES / (1 + MOVES).clip(0.3)  # how far towards another hue each move goes
_OTHERS = {2: np.array([[1], [0]]), 3: np.array([[1, 2], [0, 2], [0, 1]])}  # of so many stains, for each one
_RIDGE = 1e-6 * np.eye(3)
_ZERO, _ONE = np.float32(0), np.float32(1)


@dataclass(frozen=True, eq=False)
class Expectation:
    """What is known of one stain before the image is seen."""

    hue: Array
    precision: Array  # (2, 2)
    density: float
    faintest: float  # the density under which it is not told from a tint of the tissue


class Fit(NamedTuple):
    """Arrays hold one entry for each stain."""

    hues: Array
    shares: Array  # (stain, cell): of each cell's density; they sum to 1, and may be negative
    strangeness: Array  # the squared deviations from the expected hue
    presence: Array  # about the share of the tissue in which it is both strong and the main stain
    density: Array  # where it is strong
    purity: Array  # its share in its purest pixels
    unexplained: float  # the share of all density that lies far outside the line or triangle


@cache
def expectation_of(stain: Stain, spread: float) -> Expectation:
    """Round its published colours, which laboratories and scanners make more or less grey."""
    hues = hues_of(np.array(stain.rgb_vectors))
    mean = hues.mean(axis=0)
    covariance = (hues - mean).T @ (hues - mean) / (2 * len(hues)) + 0.13**2 * np.outer(mean, mean)
    faintest = stain.usual_density * (FAINTEST_COUNTERSTAIN if stain.name == "hematoxylin" else FAINTEST)
    spread *= RARE_SPREAD if stain.rare else 1
    return Expectation(mean, np.linalg.inv(covariance + spread**2 * np.eye(2)), stain.usual_density, faintest)


def roughly(hue: Array, spread: float) -> Expectation:
    """For a colour that the catalogue lacks."""
    return Expectation(hue, np.eye(2) / spread**2, Stain.usual_density, FAINTEST * Stain.usual_density)


def fit_hues(cells: Histogram, expected: Sequence[Expectation], settings: Settings) -> Fit:
    """Move the line across the pixels, and then each hue towards or away from the others, in turn."""
    usual, precision, faintest = map(
        np.array, zip(*((each.hue, each.precision, each.faintest) for each in expected), strict=True)
    )
    hues, white = usual.copy(), np.float32(settings.white_error**2) / cells.density**2
    variation = (FIRST_VARIATION if len(hues) == 2 else LEAST_VARIATION) ** 2
    mass = cells.share * cells.density
    for _ in range(STEPS):
        last, shape = hues, _Shape(cells, hues)
        presence, weight = _presence(cells, shape.shares, faintest), mass * shape.inside**2 * shape.inside
        weight *= (presence / (presence + FEW) / (weight.sum(axis=1) + 1e-30))[:, None].astype(np.float32)
        if len(hues) == 2:
            held = precision * ((FREEDOM + 2) / (FREEDOM + _squares(hues - usual, precision)))[:, None, None]
            hues, variation = _across(cells, shape, weight, white, variation, held, hues - usual)
        trust = 1 / (1 + variation / settings.linear_variation**2)
        noise = cells.noise + np.float32(1 - trust) * white + np.float32(variation)
        alone, positive = _evidence(shape, noise, weight, settings)  # each is (stain, other stain, move)
        towards = hues[_OTHERS[len(hues)]] - hues[:, None]
        off = (hues - usual)[:, None, None] + _SHARES[:, None] * towards[:, :, None]
        nats = trust**2 * alone + settings.negative_weight * trust * positive - (MOVES / 0.4) ** 2 / 2
        nats -= (FREEDOM + 2) / 2 * np.log1p(np.vecdot(off, off @ precision[:, None]) / FREEDOM)
        chance = np.exp(nats - nats.max(axis=2, keepdims=True)) * SPACING
        moves = ((chance @ _SHARES / chance.sum(axis=2))[:, None] @ towards)[:, 0]
        # In a triangle two moves can mend the same fault.
        hues = hues_of(colours_of(hues + moves * (1 if len(hues) == 2 else 0.8)).clip(0))
        if np.abs(hues - last).max() < SETTLED:
            break

    shape = _Shape(cells, hues)
    amounts, purest = shape.inside * cells.density, mass * ((shape.inside**2) ** 2) ** 2
    strong = cells.share * (amounts * shape.inside) ** 2
    limit = 4 * (cells.noise + white + np.float32(settings.hue_tolerance**2))
    return Fit(
        hues,
        shape.shares,
        _squares(hues - usual, precision),
        _presence(cells, shape.shares, faintest),
        np.vecdot(strong, amounts) / (strong.sum(axis=1) + 1e-30),
        np.vecdot(purest, shape.shares) / (purest.sum(axis=1) + 1e-30),
        float((1 - limit / np.maximum(shape.outside(), limit)) @ mass / (mass.sum() + 1e-30)),
    )


def distances_outside(cells: Histogram, hues: Array) -> Array:
    """(cell,): the squared distance of each from the line or triangle."""
    return _Shape(cells, hues).outside()


class _Shape:
    """The cells in a line's or a triangle's own coordinates."""

    def __init__(self, cells: Histogram, hues: Array) -> None:
        count, corners = len(hues), np.ones((3, 3))
        self.hues, corners[:2, :count] = hues, hues.T
        if count == 2:
            x, y = hues[1] - hues[0] + [1e-4, 0]
            self.normal = np.array([-y, x]) / np.hypot(x, y)
            corners[:, 2] = *self.normal, 0
        unmixing = np.linalg.inv(corners + _RIDGE).astype(np.float32)
        coordinates = unmixing[:, :2] @ cells.hue + unmixing[:, 2:]
        self.shares, self.beside = coordinates[:count], coordinates[count:]
        self.inside = self.shares.clip(0, 1)
        self.gains = (unmixing[:count, :2] ** 2).sum(axis=1)  # from a hue's variance to a share's

    def outside(self) -> Array:
        return np.asarray((self.beside**2).sum(axis=0) + (1 / self.gains) @ np.minimum(self.shares, 0) ** 2)


def _evidence(shape: _Shape, noise: Array, weight: Array, settings: Settings) -> Array:
    """(2, stain, other stain, move): the `level_evidence` of the cells that weigh much for each stain."""
    found, pure = [], np.full(len(weight) - 1, settings.hue_pure_weight, np.float32)
    (ratio, spread), kept = np.empty((2, len(pure), len(noise)), np.float32), np.empty_like(noise)
    for own, weights, others in zip(shape.inside, weight, _OTHERS[len(weight)], strict=True):
        n = _ratios(own, shape.shares, shape.gains, others, noise, weights, ratio, spread, kept)
        found.append(level_evidence(ratio[:, :n], spread[:, :n], kept[:n], pure, settings.hue_tightness))
    return np.array(found).swapaxes(0, 1)


@kernel
def _ratios(
    own: Array,
    shares: Array,
    gains: Array,
    others: Array,
    noise: Array,
    weight: Array,
    ratio: Array,
    spread: Array,
    kept: Array,
) -> int:
    """Count the cells that matter, and store the `others`' shares over their `own`, with the variance."""
    total, count = _ZERO, 0
    for cell in range(len(own)):
        total += weight[cell]
    for cell in range(len(own)):
        if weight[cell] * len(own) > 1e-3 * total:
            for row in range(len(others)):
                ratio[row, count] = shares[others[row], cell] / own[cell]
                spread[row, count] = gains[others[row]] * noise[cell] / (own[cell] * own[cell])
            kept[count] = weight[cell]
            count += 1
    return count


def _across(
    cells: Histogram, shape: _Shape, weight: Array, white: Array, variation: float, held: Array, off: Array
) -> tuple[Array, float]:
    """A robust regression of the cells' distances from the line, and the variance that it leaves."""
    normal, beside, moved = shape.normal, shape.beside[0], np.zeros(2)
    stiffness, pull = held @ normal @ normal, np.vecdot(held @ normal, off)
    floor, weight = cells.noise + white, weight[0] + weight[1]
    for _ in range(2):
        scatter = floor + np.float32(variation)
        _move_ends(shape.inside, weight, scatter, beside, stiffness, pull, moved)
        beside = shape.beside[0] - moved.astype(np.float32) @ shape.shares
        variation = max(_variation(weight, scatter, beside, cells.noise), LEAST_VARIATION**2)
    return shape.hues + moved[:, None] * normal, variation


@inlined
def _sureness(weight: np.float32, scatter: np.float32, beside: np.float32) -> np.float32:
    """A cell's weight in the regression, which is less where it lies far `beside` the line."""
    return weight / (scatter + beside * beside / np.float32(8))


@kernel
def _move_ends(
    inside: Array, weight: Array, scatter: Array, beside: Array, stiffness: Array, pull: Array, moved: Array
) -> None:
    """Add a step of weighted least squares to how far each end of the line has `moved`."""
    a = b = c = u = v = _ZERO  # the normal equations are [[a, b], [b, c]] step = [u, v]
    for cell in range(len(weight)):
        sureness = np.float32(LINE_PIXELS) * _sureness(weight[cell], scatter[cell], beside[cell])
        first, second = inside[0, cell], inside[1, cell]
        a, b, c = a + sureness * first * first, b + sureness * first * second, c + sureness * second * second
        u, v = u + sureness * first * beside[cell], v + sureness * second * beside[cell]
    held_a, held_c = a + stiffness[0], c + stiffness[1]
    held_u, held_v = u - pull[0] - stiffness[0] * moved[0], v - pull[1] - stiffness[1] * moved[1]
    determinant = held_a * held_c - b * b
    moved[0] += (held_c * held_u - b * held_v) / determinant
    moved[1] += (held_a * held_v - b * held_u) / determinant


@kernel
def _variation(weight: Array, scatter: Array, beside: Array, noise: Array) -> float:
    """The variance beside the line that is not noise."""
    total = excess = _ZERO
    for cell in range(len(weight)):
        sureness = _sureness(weight[cell], scatter[cell], beside[cell])
        total += sureness
        # 1.3 makes up for the weights.
        excess += sureness * (np.float32(1.3) * beside[cell] * beside[cell] - noise[cell])
    return float(excess / (total + 1e-30))


def _presence(cells: Histogram, shares: Array, faintest: Array) -> Array:
    found = np.empty(len(shares))
    _add_up_strong(shares, cells.density, cells.share, faintest, found)
    return found / (cells.tissue + 1e-9)


@kernel
def _add_up_strong(shares: Array, density: Array, pixels: Array, faintest: Array, found: Array) -> None:
    for row in range(len(shares)):
        total, least = _ZERO, np.float32(faintest[row])
        for cell in range(len(density)):
            share = shares[row, cell]
            is_main = min(max(np.float32(5) * share - np.float32(2), _ZERO), _ONE)
            total += (
                is_main * min(max(share * density[cell] / least - _ONE, _ZERO), np.float32(3)) * pixels[cell]
            )
        found[row] = total


def _squares(off: Array, precision: Array) -> Array:
    return np.asarray(np.vecdot(off, (precision @ off[..., None])[..., 0]))
