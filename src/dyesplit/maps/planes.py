"""Bringing a tile of amounts into a buffer, and moving its detail towards that of the adjacent planes."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel_of_subroutines
from dyesplit.maps.algebra import ZERO, packed
from dyesplit.maps.wiener import add_filtered, blur, cell_products, cell_sums
from dyesplit.vocabulary import Array

Window = tuple[int, int, int, int, int, int]  # top and left in a plane, the same in a buffer, height, width

REACH_IN_CELLS = 4  # how far a pixel has an effect on another's merging
# Of the noise in cells' means, 0.64 is finer than their blur. The rest is slack, as few cells are averaged.
_COARSE_SHARE = 1.0
_TINY = np.float32(1e-6)


@kernel_of_subroutines
def load(plane: Array, sound: Array, scale: np.float32, window: Window, values: Array) -> None:
    """Store a window of a (y, x) plane times `scale`, and 0 where it is not sound."""
    top, left, down, along, height, width = window
    for y in range(height):
        source, is_sound, target = plane[top + y, left:], sound[top + y, left:], values[down + y, along:]
        for x in range(width):
            value = scale * source[x]
            target[x] = value if is_sound[x] else ZERO


@kernel_of_subroutines
def add_difference(
    plane: Array, sound: Array, scale: np.float32, window: Window, own: Array, weights: Array, total: Array
) -> None:
    """Add `own` less what `load` would store, times the weights, where the plane is sound."""
    top, left, down, along, height, width = window
    for y in range(height):
        source, is_sound = plane[top + y, left:], sound[top + y, left:]
        values, weight, target = own[down + y, along:], weights[down + y, along:], total[down + y, along:]
        for x in range(width):
            change = weight[x] * (values[x] - scale * source[x])
            target[x] += change if is_sound[x] else ZERO


def merge(values: Array, sound: Array, differences: Array, neighbours: int, noise: Array) -> None:
    """Move (component, y, x) values towards their neighbours' mean, and lower each cell's `noise` to match.

    `differences` are summed over the neighbours. Their smooth part is left, so each plane keeps its means.
    The least error comes of going the share of the way that is the noise over the difference's power.
    The component and the scale that differ most decide, so nothing is taken from a plane that is unlike.
    """
    k, counts, sums = len(values), cell_sums(sound[None]), cell_sums(differences)
    blurred = np.concatenate([sums, counts])
    blur(blurred, 1)
    smooth = blurred[:k] / (blurred[k] + _TINY)
    powers = np.empty((3, *sums.shape), np.float32)
    fine, coarse, expected = powers
    for row in range(k):
        cell_products(differences[row : row + 1], fine[row : row + 1])
        np.multiply(noise[packed(row, row)], neighbours**2, out=expected[row])
    fine -= smooth * (2 * sums - counts * smooth)
    np.square(sums - counts * smooth, out=coarse)
    blur(powers.reshape(3 * k, *sums.shape[1:]), 1)
    way = (expected / (np.maximum(fine, coarse / _COARSE_SHARE) + _TINY)).min(axis=0)
    way = way.clip(max=neighbours / (neighbours + 1))
    step = (way / neighbours)[None, None]
    for row in range(k):
        add_filtered(-step, differences[row : row + 1], values[row : row + 1])
        add_filtered(step * smooth[row], sound[None], values[row : row + 1])
    noise *= (1 - way) ** 2 + way**2 / neighbours
