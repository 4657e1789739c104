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
from dyesplit.kernels import inlined, kernel, subroutine
from dyesplit.methods.auto.levels import MOVES, SPACING, sum_levels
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
    mass, weight = cells.share * cells.density, np.empty((len(hues), len(white)), np.float32)
    for _ in range(STEPS):
        last, shape = hues, _Shape(cells, hues)
        _weigh(shape.inside, mass, _presence(cells, shape.shares, faintest), weight)
        if len(hues) == 2:
            hues = hues.copy()
            variation = _move_across(
                hues, usual, precision, shape.normal, shape.coordinates, weight, cells.noise, white, variation
            )
        trust = 1 / (1 + variation / settings.linear_variation**2)
        noise = cells.noise + np.float32(1 - trust) * white + np.float32(variation)
        alone, slack = trust**2 * settings.hue_pure_weight, -(trust**2) * settings.hue_tightness
        nats = [alone, slack, -trust * settings.negative_weight] @ _level_sums(shape, noise, weight)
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
        np.einsum("si,sij,sj->s", hues - usual, precision, hues - usual),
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
        self.normal, self.gains = np.zeros(2), np.empty(count, np.float32)
        self.coordinates, self.inside = np.empty((3, size), np.float32), np.empty((count, size), np.float32)
        _locate(hues, cells.hue, self.normal, self.coordinates, self.inside, self.gains)
        self.shares, self.beside = self.coordinates[:count], self.coordinates[count:]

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
                inside[row, cell] = _clipped(coordinates[row, cell])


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
    moves = np.zeros(hues.shape)
    _add_mean_moves(hues, usual, precision, _OTHERS[len(hues)], nats, moves)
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
                square = _product(held, off_x, off_y, off_x, off_y)
                own[step] += _MOVE_NATS[step] - (FREEDOM + 2) / 2 * np.log1p(square / FREEDOM)
                most = max(most, own[step])
            for step in range(len(MOVES)):
                chance = np.exp(own[step] - most) * SPACING[step]
                total, share = total + chance, share + chance * _SHARES[step]
            moves[row, 0] += x * share / total
            moves[row, 1] += y * share / total


@subroutine
def _product(precision: Array, x: float, y: float, u: float, v: float) -> float:
    """(x, y) @ precision @ (u, v)."""
    return float(
        x * (precision[0, 0] * u + precision[0, 1] * v) + y * (precision[1, 0] * u + precision[1, 1] * v)
    )


def _level_sums(shape: _Shape, noise: Array, weight: Array) -> Array:
    """(stain, other stain, 3, move): `sum_levels` over the cells that weigh much for each stain."""
    others = _OTHERS[len(weight)]
    sums, kept = np.empty((*others.shape, 3, len(MOVES)), np.float32), np.empty((3, len(noise)), np.float32)
    for row, pairs in enumerate(others.tolist()):
        for at, other in enumerate(pairs):
            n = _ratios(shape.inside[row], shape.shares[other], shape.gains[other], noise, weight[row], kept)
            sum_levels(kept[0, :n], kept[1, :n], kept[2, :n], sums[row, at])
    return sums


@kernel
def _ratios(own: Array, other: Array, gain: np.float32, noise: Array, weight: Array, kept: Array) -> int:
    """Count the cells that matter, and keep `other` over `own`, its variance, and their weight."""
    total, count = _ZERO, 0
    for cell in range(len(own)):
        total += weight[cell]
    for cell in range(len(own)):
        if weight[cell] * len(own) > 1e-3 * total:
            kept[0, count] = other[cell] / own[cell]
            kept[1, count] = gain * noise[cell] / (own[cell] * own[cell])
            kept[2, count] = weight[cell]
            count += 1
    return count


@kernel
def _move_across(
    hues: Array,
    usual: Array,
    precision: Array,
    normal: Array,
    coordinates: Array,
    weight: Array,
    noise: Array,
    white: Array,
    variation: float,
) -> float:
    """Move both hues by a robust regression of the cells' distances from their line; return the variance."""
    stiffness_0, pull_0 = _spring(hues[0], usual[0], precision[0], normal)
    stiffness_1, pull_1 = _spring(hues[1], usual[1], precision[1], normal)
    moved_0 = moved_1 = _ZERO
    for _ in range(2):
        extra, a, b, c, u, v = np.float32(variation), _ZERO, _ZERO, _ZERO, _ZERO, _ZERO
        for cell in range(len(noise)):  # the normal equations are [[a, b], [b, c]] step = [u, v]
            beside, sureness = _residual(
                coordinates, weight, cell, moved_0, moved_1, noise[cell] + white[cell] + extra
            )
            first, second = _clipped(coordinates[0, cell]), _clipped(coordinates[1, cell])
            a, b = a + sureness * first * first, b + sureness * first * second
            c += sureness * second * second
            u, v = u + sureness * first * beside, v + sureness * second * beside
        held_a, held_c = a + stiffness_0, c + stiffness_1
        held_u, held_v = u - pull_0 - stiffness_0 * moved_0, v - pull_1 - stiffness_1 * moved_1
        determinant = held_a * held_c - b * b
        moved_0 += np.float32((held_c * held_u - b * held_v) / determinant)
        moved_1 += np.float32((held_a * held_v - b * held_u) / determinant)
        total = excess = _ZERO
        for cell in range(len(noise)):
            beside, sureness = _residual(
                coordinates, weight, cell, moved_0, moved_1, noise[cell] + white[cell] + extra
            )
            total += sureness
            # 1.3 makes up for the weights.
            excess += sureness * (np.float32(1.3) * beside * beside - noise[cell])
        variation = max(float(excess / (total + 1e-30)), LEAST_VARIATION**2)
    for axis in range(2):
        hues[0, axis] += moved_0 * normal[axis]
        hues[1, axis] += moved_1 * normal[axis]
    return variation


@subroutine
def _spring(hue: Array, usual: Array, precision: Array, normal: Array) -> tuple[float, float]:
    """The stiffness and the pull, along the `normal`, with which a hue is held to its usual place."""
    x, y, across, up = hue[0] - usual[0], hue[1] - usual[1], normal[0], normal[1]
    held = (FREEDOM + 2) / (FREEDOM + _product(precision, x, y, x, y))
    return held * _product(precision, across, up, across, up), held * _product(precision, across, up, x, y)


@inlined
def _residual(
    coordinates: Array,
    weight: Array,
    cell: int,
    moved_0: np.float32,
    moved_1: np.float32,
    scatter: np.float32,
) -> tuple[np.float32, np.float32]:
    """How far a cell lies beside the line once its ends have moved, and its weight, which falls with that."""
    beside = coordinates[2, cell] - moved_0 * coordinates[0, cell] - moved_1 * coordinates[1, cell]
    pixels = np.float32(LINE_PIXELS) * (weight[0, cell] + weight[1, cell])
    return beside, pixels / (scatter + beside * beside / np.float32(8))


@subroutine
def _clipped(share: np.float32) -> np.float32:
    return min(max(share, _ZERO), _ONE)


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
            is_main = _clipped(np.float32(5) * share - np.float32(2))
            total += (
                is_main * min(max(share * density[cell] / least - _ONE, _ZERO), np.float32(3)) * pixels[cell]
            )
        found[row] = total
