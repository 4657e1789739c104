"""Drawing the pixels and edges that the fit sees: the clearer and the larger, the likelier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array

BLOCK = 512


@kernel
def _weigh(
    flat: Array,
    levels: Array,
    trust: Array,
    step: int,
    noise: Array,
    quarters: int,
    longest: np.float32,
    weights: Array,
) -> None:
    """Weights of flat[:, i + step] - flat[:, i], or of the pixels themselves if `step` is 0."""
    k, count = len(flat), flat.shape[1] - step
    square, variance = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    back, one = np.float32(step > 0), np.float32(1)
    for start in range(0, count, BLOCK):
        stop = min(start + BLOCK, count)
        square[:], variance[:] = 0, noise[k]
        for j in range(k):
            here, there = flat[j, start:stop], flat[j, start + step : stop + step]
            level, slope = levels[j, start:stop], noise[j]
            for i in range(len(here)):
                square[i] += (there[i] - back * here[i]) * (there[i] - back * here[i])
                variance[i] += slope * level[i]
        here, there, out = trust[start:stop], trust[start + step : stop + step], weights[start:stop]
        for i in range(len(out)):
            clear = min(square[i] / max(variance[i], np.float32(1e-20)), one)
            weight, power = min(here[i], there[i]) * clear * clear, min(np.sqrt(square[i]), longest)
            weight *= power * power if quarters & 8 else one
            weight *= power if quarters & 4 else one
            power = np.sqrt(power)
            weight *= power if quarters & 2 else one
            out[i] = weight * (np.sqrt(power) if quarters & 1 else one)


@kernel
def _pick(weights: Array, count: int) -> Array:
    """Indices in proportion to their weights, evenly spaced along the running total, so without chance."""
    sums = np.zeros(len(weights) // 32 + 1)
    for block in range(len(sums)):
        part, total = weights[32 * block : 32 * block + 32], np.float32(0)
        for i in range(len(part)):
            total += part[i]
        sums[block] = total
    picks, spacing, block, before = np.empty(count, np.int64), sums.sum() / count, 0, 0.0
    for n in range(count):
        target = (n + 0.5) * spacing
        while block < len(sums) - 1 and before + sums[block] < target:
            before, block = before + sums[block], block + 1
        at, reached = min(32 * block, len(weights) - 1), before
        while at < len(weights) - 1 and reached + weights[at] < target:
            reached, at = reached + weights[at], at + 1
        picks[n] = at
    return picks


class Drawn(NamedTuple):
    """Flat indices of the two ends of some edges. For pixels the ends are the same."""

    first: Array
    second: Array

    def differences(self, planes: Array) -> Array:
        return np.asarray(_at(planes, self.second) - _at(planes, self.first))

    def means(self, planes: Array) -> Array:
        return np.asarray((_at(planes, self.second) + _at(planes, self.first)) / 2)


def draw(
    planes: Array,
    trust: Array,
    reaches: Sequence[int],
    count: int,
    quarters: int,
    *,
    floor: Array | float = 0.0,
    levels: Array | None = None,
    longest: float = np.inf,
) -> Drawn:
    """Edges across these reaches, down and along, or with no reaches pixels, of (k, y, x) planes.

    They are drawn in proportion to `trust` and to min(length, longest) ** (quarters / 4), and count
    in full once their squared length passes `floor`, or floor @ (levels, 1) where noise grows with light.
    """
    flat, width = planes.reshape(len(planes), -1), planes.shape[2]
    size, trust = flat.shape[1], np.ascontiguousarray(trust, np.float32).ravel()
    noise = np.clip(np.r_[np.zeros(len(flat)), floor] if levels is None else floor, -1e30, 1e30).astype(
        np.float32
    )
    levels = flat if levels is None else levels.reshape(flat.shape)
    steps = np.minimum([reach * along for reach in reaches for along in (1, width)] or [0], size - 1)
    weights = np.zeros((len(steps), size), np.float32)
    for step, row in zip(steps, weights, strict=True):
        _weigh(flat, levels, trust, step, noise, quarters, np.float32(longest), row)
    which, first = np.divmod(_pick(weights.ravel(), count), size)
    return Drawn(first, np.minimum(first + steps[which], size - 1))


def _at(planes: Array, where: Array) -> Array:
    return planes.reshape(len(planes), -1).take(where, axis=1).astype(float)
