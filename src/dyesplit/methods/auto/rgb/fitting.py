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
_MOVE_NATS = -((MOVES / 0.4) ** 2) / 2
_RIDGE = 1e-6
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
        weight = np.empty_like(shape.inside)
        _weigh(shape.inside, mass, _presence(cells, shape.shares, faintest), weight)
        if len(hues) == 2:
            hues, variation = _across(cells, shape, weight, white, variation, precision, hues - usual)
        trust = 1 / (1 + variation / settings.linear_variation**2)
        noise = cells.noise + np.float32(1 - trust) * white + np.float32(variation)
        alone, positive = _evidence(shape, noise, weight, settings)  # each is (stain, other stain, move)
        nats = trust**2 * alone + settings.negative_weight * trust * positive
        hues = _towards_others(hues, usual, precision, nats)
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
        count, size = len(hues), len(cells.density)
        self.hues, self.normal, self.gains = hues, np.zeros(2), np.empty(count, np.float32)
        coordinates, self.inside = np.empty((3, size), np.float32), np.empty((count, size), np.float32)
        _locate(hues, cells.hue, self.normal, coordinates, self.inside, self.gains)
        self.shares, self.beside = coordinates[:count], coordinates[count:]

    def outside(self) -> Array:
        return np.asarray((self.beside**2).sum(axis=0) + (1 / self.gains) @ np.minimum(self.shares, 0) ** 2)


@kernel
def _locate(
    hues: Array, cells: Array, normal: Array, coordinates: Array, inside: Array, gains: Array
) -> None:
    """Store the cells' coordinates, their clipped shares, and `gains` from a hue's variance to a share's.

    A line's third coordinate is along its `normal`, which is stored too.
    """
    if len(hues) == 2:
        x, y = hues[1, 0] - hues[0, 0] + 1e-4, hues[1, 1] - hues[0, 1]
        normal[0], normal[1] = -y / np.sqrt(x * x + y * y), x / np.sqrt(x * x + y * y)
    third = (normal[0], normal[1], _RIDGE) if len(hues) == 2 else (hues[2, 0], hues[2, 1], 1 + _RIDGE)
    corners = (hues[0, 0] + _RIDGE, hues[0, 1], 1.0), (hues[1, 0], hues[1, 1] + _RIDGE, 1.0), third
    for row in range(3):  # of the corners' inverse
        own, a, b = corners[row], corners[(row + 1) % 3], corners[(row + 2) % 3]
        x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
        volume = x * own[0] + y * own[1] + z * own[2]
        per_x, per_y, at_grey = np.float32(x / volume), np.float32(y / volume), np.float32(z / volume)
        for cell in range(cells.shape[1]):
            coordinates[row, cell] = per_x * cells[0, cell] + per_y * cells[1, cell] + at_grey
        if row < len(hues):
            gains[row] = per_x * per_x + per_y * per_y
            for cell in range(cells.shape[1]):
                inside[row, cell] = min(max(coordinates[row, cell], _ZERO), _ONE)


@kernel
def _weigh(inside: Array, mass: Array, presence: Array, weight: Array) -> None:
    """Store each cell's say in each stain's hue. They sum to 1, or to less for a stain that is scarce."""
    for row in range(len(inside)):
        total = _ZERO
        for cell in range(len(mass)):
            weight[row, cell] = own = mass[cell] * inside[row, cell] * inside[row, cell] * inside[row, cell]
            total += own
        factor = np.float32(presence[row] / (presence[row] + FEW) / (total + 1e-30))
        for cell in range(len(mass)):
            weight[row, cell] *= factor


def _towards_others(hues: Array, usual: Array, precision: Array, nats: Array) -> Array:
    """The hues after their mean moves, given the image's (stain, other stain, move) `nats`."""
    moves = np.zeros_like(hues)
    _add_mean_moves(hues, usual, precision, _OTHERS[len(hues)], nats.astype(float), moves)
    # In a triangle two moves can mend the same fault.
    return hues_of(np.maximum(colours_of(hues + moves * (1 if len(hues) == 2 else 0.8)), 0))


@kernel
def _add_mean_moves(
    hues: Array, usual: Array, precision: Array, others: Array, nats: Array, moves: Array
) -> None:
    for row in range(len(hues)):
        for n in range(others.shape[1]):
            x, y = hues[others[row, n], 0] - hues[row, 0], hues[others[row, n], 1] - hues[row, 1]
            own, held, most, total, share = nats[row, n], precision[row], -np.inf, 0.0, 0.0
            for step in range(len(MOVES)):
                off_x = hues[row, 0] - usual[row, 0] + _SHARES[step] * x
                off_y = hues[row, 1] - usual[row, 1] + _SHARES[step] * y
                square = off_x * (held[0, 0] * off_x + 2 * held[0, 1] * off_y) + held[1, 1] * off_y * off_y
                own[step] += _MOVE_NATS[step] - (FREEDOM + 2) / 2 * np.log1p(square / FREEDOM)
                most = max(most, own[step])
            for step in range(len(MOVES)):
                chance = np.exp(own[step] - most) * SPACING[step]
                total, share = total + chance, share + chance * _SHARES[step]
            moves[row, 0] += x * share / total
            moves[row, 1] += y * share / total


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
    cells: Histogram,
    shape: _Shape,
    weight: Array,
    white: Array,
    variation: float,
    precision: Array,
    off: Array,
) -> tuple[Array, float]:
    """A robust regression of the cells' distances from the line, and the variance that it leaves."""
    normal, beside, moved = shape.normal, shape.beside[0], np.zeros(2)
    held = (precision @ normal) * ((FREEDOM + 2) / (FREEDOM + _squares(off, precision)))[:, None]
    stiffness, pull = held @ normal, np.vecdot(held, off)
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
