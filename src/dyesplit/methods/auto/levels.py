"""What spots say of moving one spectrum towards another: few amounts may be negative, and many zero."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.modality.signal import fast_log10
from dyesplit.vocabulary import Array

MOVES = (0.04 * np.sinh(np.linspace(-3.7, 3.7, 33))).astype(np.float32)  # the grid of t, finest near 0
SPACING = np.gradient(MOVES)

_ZERO, _ONE, _LN_10 = np.float32(0), np.float32(1), np.float32(np.log(10))


def level_evidence(ratio: Array, spread: Array, weight: Array, pure: Array, tightness: float) -> Array:
    """(2, target, move): nats for spots that a move leaves with no target, and minus the share left negative.

    `ratio` (target, spot) is of target to source, and `spread` its variance.
    """
    found = np.zeros((2, len(ratio), len(MOVES)), np.float32)
    _levels(
        np.ascontiguousarray(ratio), np.ascontiguousarray(spread), weight, pure, np.float32(tightness), *found
    )
    return found


@kernel
def _levels(
    ratio: Array, spread: Array, weight: Array, pure: Array, tight: np.float32, alone: Array, positive: Array
) -> None:
    """From each spot's ratio of target to source, and its variance.

    `alone` rewards a move that leaves no target in many spots, and little in the rest. `positive` is minus
    the share of spots that it leaves clearly negative.
    """
    targets, count = ratio.shape
    sharpness, reward = np.empty(count, np.float32), np.empty(count, np.float32)
    for target in range(targets):
        ratios = ratio[target]
        for at in range(count):
            sharpness[at] = _ONE / np.sqrt(spread[target, at] + np.float32(1e-5))
            reward[at] = pure[target] * _LN_10 * fast_log10(_ONE + np.float32(0.1) * sharpness[at])
        for step in range(len(MOVES)):
            move, gain, loss = MOVES[step], _ZERO, _ZERO
            for at in range(count):
                left = ratios[at] - move
                deviations = left * sharpness[at]
                near = _ONE / (_ONE + np.float32(0.25) * deviations * deviations)
                above, below = max(left, _ZERO), min(deviations + _ONE, _ZERO)
                gain += weight[at] * (reward[at] * near * near - tight * above / (_ONE + above))
                loss += weight[at] * below * below / (below * below + np.float32(9))
            alone[target, step], positive[target, step] = gain, -loss
