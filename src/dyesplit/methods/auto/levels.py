"""What spots say of moving one spectrum towards another: few amounts may be negative, and many zero."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.modality.signal import fast_log10
from dyesplit.vocabulary import Array

MOVES = (0.04 * np.sinh(np.linspace(-3.7, 3.7, 33))).astype(np.float32)  # the grid of t, finest near 0
SPACING = np.gradient(MOVES)

_ZERO, _ONE, _LN_10 = np.float32(0), np.float32(1), np.float32(np.log(10))


@kernel
def sum_levels(ratio: Array, spread: Array, weight: Array, sums: Array) -> float:
    """From each spot's ratio of a target to a source, and its variance.

    `sums` (3, move) gets a reward for the spots that each move leaves with no target, how much it leaves
    in the rest, and the share that it leaves clearly negative. Returns the reward if all had none.
    """
    count, most = len(ratio), _ZERO
    sharpness, reward = np.empty(count, np.float32), np.empty(count, np.float32)
    for at in range(count):
        sharpness[at] = _ONE / np.sqrt(spread[at] + np.float32(1e-5))
        reward[at] = weight[at] * _LN_10 * fast_log10(_ONE + np.float32(0.1) * sharpness[at])
        most += reward[at]
    for step in range(len(MOVES)):
        move, alone, slack, negative = MOVES[step], _ZERO, _ZERO, _ZERO
        for at in range(count):
            left = ratio[at] - move
            deviations = left * sharpness[at]
            near = _ONE / (_ONE + np.float32(0.25) * deviations * deviations)
            above, below = max(left, _ZERO), min(deviations + _ONE, _ZERO)
            alone += reward[at] * near * near
            slack += weight[at] * above / (_ONE + above)
            negative += weight[at] * below * below / (below * below + np.float32(9))
        sums[0, step], sums[1, step], sums[2, step] = alone, slack, negative
    return float(most)
