"""The hues of two or three stains: the ends of a line, or the corners of a triangle, that holds the pixels.

Each starts at its published colour. The closer an image keeps to the linear model, the further it may move.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import Stain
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


class Expectation(NamedTuple):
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
    usual, precision, _, faintest = (np.array(each) for each in zip(*expected, strict=True))
    hues, white = usual.copy(), np.float32(settings.white_error**2) / cells.density**2
    variation = (FIRST_VARIATION if len(hues) == 2 else LEAST_VARIATION) ** 2
    mass = cells.share * cells.density
    for _ in range(STEPS):
        last, shape = hues, _Shape(cells, hues)
        presence, weight = _presence(cells, shape.shares, faintest), mass * shape.inside**3
        weight *= (presence / (presence + FEW) / (weight.sum(axis=1) + 1e-30))[:, None].astype(np.float32)
        if len(hues) == 2:
            held = precision * ((FREEDOM + 2) / (FREEDOM + _squares(hues - usual, precision)))[:, None, None]
            hues, variation = _across(cells, shape, weight.sum(axis=0), white, variation, held, hues - usual)
        trust = 1 / (1 + variation / settings.linear_variation**2)
        noise = cells.noise + np.float32(1 - trust) * white + np.float32(variation)
        moves = np.zeros_like(hues)
        for row, own in enumerate(shape.inside):
            at, others = (
                np.flatnonzero(weight[row] * weight.shape[1] > 1e-3 * weight[row].sum()),
                np.arange(len(hues)) != row,
            )
            ratio, spread = (
                shape.shares[others][:, at] / own[at],
                shape.gains[others, None] * noise[at] / own[at] ** 2,
            )
            pure = np.full(len(ratio), settings.hue_pure_weight, np.float32)
            alone, positive = level_evidence(ratio, spread, weight[row, at], pure, settings.hue_tightness)
            towards = hues[others] - hues[row]
            off = hues[row] - usual[row] + _SHARES[:, None] * towards[:, None]
            nats = trust**2 * alone + settings.negative_weight * trust * positive - (MOVES / 0.4) ** 2 / 2
            nats -= (FREEDOM + 2) / 2 * np.log1p(_squares(off, precision[row]) / FREEDOM)
            chance = np.exp(nats - nats.max(axis=1, keepdims=True)) * SPACING
            moves[row] = chance @ _SHARES / chance.sum(axis=1) @ towards
        # In a triangle two moves can mend the same fault.
        hues = hues_of(colours_of(hues + moves * (1 if len(hues) == 2 else 0.8)).clip(0))
        if np.abs(hues - last).max() < SETTLED:
            break

    shape = _Shape(cells, hues)
    amounts, purest = shape.inside * cells.density, mass * shape.inside**8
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
        self.hues, corners = hues, np.c_[hues, np.ones(len(hues))]
        if len(hues) == 2:
            along = hues[1] - hues[0] + [1e-4, 0]
            self.normal = np.array([-along[1], along[0]]) / np.hypot(*along)
            corners = np.vstack([corners, [*self.normal, 0]])
        unmixing = np.linalg.inv(corners.T + 1e-6 * np.eye(3)).astype(np.float32)
        self.shares, self.beside = np.split(unmixing[:, :2] @ cells.hue + unmixing[:, 2:], [len(hues)])
        self.inside = self.shares.clip(0, 1)
        self.gains = np.sum(unmixing[: len(hues), :2] ** 2, axis=1)  # from a hue's variance to a share's

    def outside(self) -> Array:
        return np.asarray(np.sum(self.beside**2, axis=0) + (1 / self.gains) @ np.minimum(self.shares, 0) ** 2)


def _across(
    cells: Histogram, shape: _Shape, weight: Array, white: Array, variation: float, held: Array, off: Array
) -> tuple[Array, float]:
    """A robust regression of the cells' distances from the line, and the variance that it leaves."""
    normal, beside, moved = shape.normal, shape.beside[0], np.zeros(2)
    stiffness, pull = np.diag(held @ normal @ normal), np.vecdot(held @ normal, off)
    for _ in range(2):
        sureness = weight / (cells.noise + white + np.float32(variation) + beside**2 / 8)
        weighted = np.float32(LINE_PIXELS) * shape.inside * sureness
        move = np.linalg.solve(
            weighted @ shape.inside.T + stiffness, weighted @ beside - pull - stiffness @ moved
        )
        beside, moved = beside - move.astype(np.float32) @ shape.shares, moved + move
        sureness = weight / (cells.noise + white + np.float32(variation) + beside**2 / 8)
        seen = (
            sureness @ (1.3 * beside**2 - cells.noise) / (sureness.sum() + 1e-30)
        )  # 1.3 makes up for the weights
        variation = max(float(seen), LEAST_VARIATION**2)
    return shape.hues + moved[:, None] * normal, variation


def _presence(cells: Histogram, shares: Array, faintest: Array) -> Array:
    strength = shares * cells.density / faintest[:, None].astype(np.float32)
    counted = (5 * shares - 2).clip(0, 1) * (strength - 1).clip(0, 3)
    return np.asarray(counted @ cells.share / (cells.tissue + 1e-9), float)


def _squares(off: Array, precision: Array) -> Array:
    return np.asarray(np.vecdot(off, (precision @ off[..., None])[..., 0]))
