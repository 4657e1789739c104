"""How the light falls off across a colour camera's frame, from the frame alone.

The palest spot of each block is glass under a little stain. Stain has colour and texture, and a loss of
light has neither, so one regression tells them apart even where no glass is bare.
"""

from __future__ import annotations

from math import hypot
from typing import NamedTuple

import numpy as np

from dyesplit.sample.border import gap_values
from dyesplit.vocabulary import Array

BLOCKS, SPOTS = 12, 8  # a side: of the frame, and of a block. A spot is 2 x 2 pixels
REGION = 3  # blocks a side. Those of one region may show one tissue, so their errors add up
PALEST = 3  # spots of a block that give its colour
UNLIT = 0.1  # share of the brightest spot's light, under which a block is a border or a field stop
FLAT_SIDE = 0.6  # share of a side that has one value, from which that is a border
ROUNDS = 5

# In density:
GLASS_ERROR, STAIN_ERROR = 0.004, 0.3  # of a block: when bare, and per unit of stain
TINT_ERROR = 0.002  # of its tint, which the lens may colour too
SLIGHT, GROSS = 0.005, 0.6  # the deviation over a frame that counts in full, and more than any lens loses

# Standard errors from which a loss counts in full. Tissue is often denser on one side, and seldom on all.
SURE_ALL_ROUND, SURE = 8.0, 16.0

_TINTS = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])


class Vignetting(NamedTuple):
    """A loss of light, as a density of up to `deepest`."""

    terms: Array  # its coefficients for `_terms`
    deepest: float
    full_scale: float

    def undone(self, pixels: Array, y: Array, x: Array) -> Array:
        """(band, ..., y, x) pixels at (y, 1) and (x,) `positions` without the loss, in their own type."""
        level, down, across, *radial = (np.log(10) * self.terms).astype(np.float32)
        y, x = y.astype(np.float32), x.astype(np.float32)
        square = y * y + x * x
        loss = ((radial[0] + radial[2] * y) + radial[3] * x + radial[1] * square) * square
        loss += (level + down * y) + across * x
        evened = pixels * np.exp(loss.clip(0, np.float32(np.log(10) * self.deepest), out=loss), out=loss)
        top = np.result_type(evened).type(self.full_scale)
        np.minimum(evened, np.maximum(pixels, top), out=evened)
        return np.asarray(evened if pixels.dtype.kind == "f" else np.rint(evened, out=evened), pixels.dtype)


def spot_lines(size: int) -> Array:
    """The rows or columns of a frame of that size that `find_vignetting` takes, in pairs."""
    firsts = np.linspace(0, size - 2, BLOCKS * SPOTS).round().astype(int)
    return np.column_stack([firsts, firsts + 1]).ravel()


def positions(shape: tuple[int, ...]) -> list[Array]:
    """Of the rows and the columns from the frame's middle, where the corners are at 1."""
    return [(np.arange(size) - (size - 1) / 2) / (hypot(*shape) / 2) for size in shape]


def find_vignetting(pixels: Array, shape: tuple[int, ...]) -> Vignetting | None:
    """From a frame's (band, y, x) pixels at its `spot_lines`. None if it shows none."""
    with np.errstate(all="ignore"):
        rows = pixels[:, ::2].astype(np.float32) + pixels[:, 1::2]
        spots = np.nan_to_num((rows[..., ::2] + rows[..., 1::2]) / 4, copy=False, posinf=0)
    if not (brightest := float(spots.max())) > 0:
        return None
    full_scale = float(2 ** np.ceil(np.log2(max(brightest, 1) + 1)) - 1)
    # A border would pass for a loss, and is known only while it stays flat. Black and full white do.
    if any(fill.any() and fill.min() < full_scale for fill in (*gap_values(pixels), *_flat_sides(pixels))):
        return None
    spots = spots.reshape(3, BLOCKS, SPOTS, BLOCKS, SPOTS).swapaxes(2, 3).reshape(3, BLOCKS**2, -1)
    passed = np.maximum(spots / np.float32(brightest), np.float32(1e-3))
    grey = np.log10(passed.prod(axis=0)) / -3
    at = np.argpartition(grey, PALEST)[:, :PALEST]
    palest = -np.log10(np.take_along_axis(passed, at[None], axis=2)).mean(axis=2, dtype=float)
    is_clipped = palest.min(axis=0) < np.log10(brightest / full_scale) + GLASS_ERROR / 2
    is_lit = ~is_clipped & (palest.max(axis=0) < -np.log10(UNLIT))
    if is_lit.mean() < 1 / 3:
        return None

    y, x = (each[spot_lines(len(each))[::2]].reshape(BLOCKS, SPOTS) for each in positions(shape))
    row, column = np.indices((BLOCKS, BLOCKS)).reshape(2, -1, 1)
    lens = _terms(y[row, at // SPOTS], x[column, at % SPOTS]).mean(axis=2)
    texture = np.median(np.abs(np.diff(grey)), axis=1)
    stain = np.vstack([_TINTS @ palest, texture])
    regions = (row // REGION * BLOCKS + column // REGION).ravel()
    terms, covariance = _fitted(*(each[..., is_lit] for each in (palest.mean(axis=0), lens, stain, regions)))

    frame = _terms(y.mean(axis=1)[row], x.mean(axis=1)[column])[..., 0]
    terms[0] -= (terms @ frame[:, is_lit | is_clipped]).min()
    share = _believed(terms, covariance, frame[:, is_lit], texture[is_lit])
    corners = _terms(y[row[is_lit], [0, 0, -1, -1]], x[column[is_lit], [0, -1, 0, -1]])
    deepest = np.tensordot(terms, corners, 1).max()
    if share * deepest < GLASS_ERROR or deepest > GROSS:
        return None
    return Vignetting(share * terms, float(share * deepest), full_scale)


def _flat_sides(pixels: Array) -> list[Array]:
    """The (band,) colours that fill most of a side. Under a fall-off, glass changes along one."""
    sides = np.array([pixels[:, 0], pixels[:, -1], pixels[..., 0], pixels[..., -1]])
    usual = np.sort(sides)[..., sides.shape[-1] // 2]
    return list(usual[(sides == usual[..., None]).all(axis=1).mean(axis=1) > FLAT_SIDE])


def _terms(y: Array, x: Array) -> Array:
    """A lens loses light with the square of the distance from its axis, and a narrow tube more steeply."""
    square = y * y + x * x
    return np.array([np.ones_like(y), y, x, square, square * square, square * y, square * x])


def _fitted(grey: Array, lens: Array, stain: Array, regions: Array) -> tuple[Array, Array]:
    """The coefficients of the `lens` terms in the blocks' `grey` density, and their covariance."""
    design, count = np.vstack([lens, stain]), len(lens)
    ridge = np.diag([*[1e-9] * count, TINT_ERROR**2, TINT_ERROR**2, 1e-6])
    weight = np.full(len(grey), GLASS_ERROR**-2)
    for _ in range(ROUNDS):
        weighted = design * weight
        inverse = np.linalg.inv(weighted @ design.T + weight.sum() * ridge)
        terms = inverse @ (weighted @ grey)
        stained = grey - terms[:count] @ lens
        stained = np.maximum(stained - np.sort(stained)[len(grey) // 10], 0)
        weight = 1 / (GLASS_ERROR**2 + (STAIN_ERROR * stained) ** 2)
    by_region = inverse @ (weighted * (grey - terms @ design)) @ (regions[:, None] == np.unique(regions))
    covariance = by_region @ by_region.T + inverse / 3
    return terms[:count], covariance[:count, :count]


def _believed(terms: Array, covariance: Array, frame: Array, texture: Array) -> float:
    """The share of a loss to undo. It fades in from half of each limit, so like frames get like amounts."""
    to_bowl = np.linalg.lstsq(frame[:4].T, frame.T, rcond=None)[0][3]
    all_round = to_bowl @ terms / np.sqrt(to_bowl @ covariance @ to_bowl)
    spread = np.cov(frame)
    deviation, error = np.sqrt([terms @ spread @ terms, np.sum(spread * covariance)])
    sureness = max(all_round / SURE_ALL_ROUND, deviation / error / SURE)
    # Thicker tissue has more texture, and dimmer light has not.
    (variance, shared), _ = np.cov(terms @ frame, texture)
    sureness *= 1 - np.clip(shared / (variance + 1e-30), 0, 1)
    return float(np.clip(2 * min(sureness, deviation / SLIGHT) - 1, 0, 1))
