"""Drawing the pixels and edges that the fit sees: the clearer and the larger, the likelier."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array

BLOCK = 512


@kernel
def _weigh(
    flat: Array, trust: Array, step: int, noise: Array, quarters: int, longest: np.float32, weights: Array
) -> None:
    """Weights of flat[:, i + step] - flat[:, i], or of the pixels themselves if `step` is 0."""
    k, count = len(flat), flat.shape[1] - step
    square, variance = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    back, one = np.float32(step > 0), np.float32(1)
    for start in range(0, count, BLOCK):
        stop = min(start + BLOCK, count)
        square[:], variance[:] = 0, noise[k]
        for j in range(k):
            here, there, slope = (
                flat[j, start:stop],
                flat[j, start + step : stop + step],
                noise[j] / np.float32(2),
            )
            for i in range(len(here)):
                square[i] += (there[i] - back * here[i]) * (there[i] - back * here[i])
                variance[i] += slope * (there[i] + here[i])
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


def draw(
    planes: Array,
    trust: Array,
    reaches: Sequence[int],
    noise: Array,
    quarters: int,
    count: int,
    longest: float = np.inf,
) -> tuple[Array, Array]:
    """(k, count) differences across the reaches, down and along, with the mean of each one's two ends.

    With no reaches, the pixels themselves. A vector counts in full once its squared length
    passes noise @ (pixel, 1), and in proportion to `trust` and min(length, longest) ** (quarters / 4).
    """
    flat, width = planes.reshape(len(planes), -1), planes.shape[2]
    size, trust = flat.shape[1], np.ascontiguousarray(trust, np.float32).ravel()
    steps = np.minimum([reach * along for reach in reaches for along in (1, width)] or [0], size - 1)
    weights = np.zeros((len(steps), size), np.float32)
    for step, row in zip(steps, weights, strict=True):
        _weigh(flat, trust, step, noise.astype(np.float32), quarters, np.float32(longest), row)
    which, first = np.divmod(_pick(weights.ravel(), count), size)
    here, there = (flat.take(at, axis=1, mode="clip").astype(float) for at in (first, first + steps[which]))
    return there - here if reaches else here, (there + here) / 2
