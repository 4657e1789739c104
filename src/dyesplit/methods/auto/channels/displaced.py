"""Leaks between channels that lie a pixel or more apart, which slopes taken in place would miss.

Structures that lie side by side do so in every direction, and a displaced copy lies in one.
"""

from __future__ import annotations

from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dyesplit.methods.auto.channels.slopes import Separated
from dyesplit.methods.auto.filters import projected, quantile, smoothed
from dyesplit.methods.auto.subspace import FEW_BANDS
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import Array

BLURS = 0.5, 1.0  # pixels. The finest detail of a dim dye is all noise
BLOCK, REACH = 4, 3  # pixels
MOST_BLOCKS, FEWEST_BLOCKS = 200, 12
REGION = 4  # blocks a side. Those of one region may show one structure, so their errors add up
SIGNIFICANCE = 4.0  # standard errors


def displaced_slopes(problem: Problem, separated: Separated) -> Array:
    """(source, target): how much of the source's detail the target clearly shows at one offset, or 0."""
    planes = projected(separated.unmixing, problem.signal)
    return np.asarray(
        np.max([_slopes(smoothed(planes, problem.valid, blur), problem.valid) for blur in BLURS], axis=0)
    )


def _slopes(planes: Array, valid: Array) -> Array:
    count, side = len(planes), BLOCK + 2 * REACH
    slopes = np.zeros((count, count))
    if min(valid.shape) < side + 2:
        return slopes
    around = planes[:, :-2, 1:-1] + planes[:, 2:, 1:-1] + planes[:, 1:-1, :-2] + planes[:, 1:-1, 2:]
    detail = 4 * planes[:, 1:-1, 1:-1] - around
    patches = sliding_window_view(detail, (side, side), axis=(1, 2))[:, ::BLOCK, ::BLOCK]
    is_whole = _block_sums(~valid, side + 2) == 0
    y, x = np.nonzero(is_whole)
    if (used := min(MOST_BLOCKS, len(y) // 3)) < FEWEST_BLOCKS:
        return slopes
    regions = y // REGION * is_whole.shape[1] + x // REGION
    power = detail**2 + np.float32(1e-20)
    own = _block_sums(power[:, REACH:-REACH, REACH:-REACH], BLOCK)[:, is_whole]
    nearby = _block_sums(power, side)[:, is_whole]
    for source, target in permutations(range(count), 2):
        if count <= FEW_BANDS or abs(source - target) == 1:
            # The blocks with least of the target's own detail say most.
            variance = nearby[target] / own[source]
            at = np.argpartition(variance, used)[:used]
            blocks = patches[source, y[at], x[at], REACH:-REACH, REACH:-REACH] / own[source, at, None, None]
            slopes[source, target] = _one_sided(
                blocks, patches[target, y[at], x[at]], variance[at], regions[at]
            )
    return slopes


def _block_sums(planes: Array, side: int) -> Array:
    """Over squares of that side, which begin every BLOCK pixels."""
    for _ in range(2):
        rows = sliding_window_view(planes, side, axis=-2)[..., ::BLOCK, :, :]
        planes = np.ascontiguousarray(rows.sum(axis=-1).mT)
    return planes


def _one_sided(blocks: Array, patches: Array, variance: Array, regions: Array) -> float:
    """The slope at the offset where it most exceeds the opposite one's, if it does so clearly."""
    moved = sliding_window_view(patches, blocks.shape[1:], axis=(1, 2))
    slopes = np.einsum("nyx,nabyx->abn", blocks, moved).reshape(-1, len(blocks))
    weight = 1 / np.maximum(variance, quantile(variance, 0.2))
    weight /= weight.sum()
    excess = slopes - slopes[::-1]
    offset = np.argmax(excess @ weight)
    mean = excess[offset] @ weight
    error = np.linalg.norm(np.bincount(regions, (excess[offset] - mean) * weight))
    return float(min(mean, slopes[offset] @ weight)) if mean > SIGNIFICANCE * error else 0.0
