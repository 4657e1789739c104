"""Pixels that do not measure the specimen: clipped ones and hot ones."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.vocabulary import Array

PILE = 4  # fewer pixels than this at the very top are no sign of clipping
SPIKE = 4.0  # a hot pixel leads its neighbours by so many large steps between ordinary pixels,
SPILL = 6.0  # and by so many times their own lead over the pixels beyond


def clipping_level(peaks: Array) -> float:
    """The value at which pixels pile up, given each one's highest band, or infinity."""
    top = float(peaks.max(initial=0))
    high = peaks[peaks > 0.9 * top]
    at_top = np.count_nonzero(high == top)
    below = len(high) - at_top
    # A few photons tie by chance, and a drawn shape has nothing just under its plateau.
    few_levels = 1 < top < 100 and top.is_integer()
    return top if at_top >= PILE and 0.02 * at_top < below < 10 * at_top and not few_levels else np.inf


@kernel
def _mark_spikes(signal: Array, sign: np.float32, least: np.float32, hot: Array) -> None:
    bands, height, width = signal.shape
    for band in range(bands):
        for y in range(2, height - 2):
            far_up, up, row = signal[band, y - 2], signal[band, y - 1], signal[band, y]
            down, far_down, marks = signal[band, y + 1], signal[band, y + 2], hot[y]
            for left in range(width - 4):
                x = left + 2
                near = max(max(sign * up[x], sign * down[x]), max(sign * row[left + 1], sign * row[x + 1]))
                far = min(min(sign * far_up[x], sign * far_down[x]), min(sign * row[left], sign * row[x + 2]))
                lead = sign * row[x] - near
                marks[x] |= (lead > least) & (lead > np.float32(SPILL) * (near - far))
    hot[:2], hot[-2:], hot[:, :2], hot[:, -2:] = True, True, True, True  # the rim cannot be judged


def hot_pixels(signal: Array, sign: int) -> Array:
    """Where one pixel towers over its neighbours, as no image of a point through a lens does.

    `sign` is 1 where more light is more signal, and -1 where it is less.
    """
    shape = signal.shape[1:]
    steps = np.abs(np.diff(signal[:: 1 + len(signal) // 8, :: 1 + shape[0] // 8]))
    steps = np.sort(steps[steps > 0])
    if min(shape) < 32 or not steps.size:
        return np.zeros(shape, bool)

    def mark(start: int, stop: int) -> Array:
        hot = np.zeros(shape, bool)
        _mark_spikes(
            signal[start:stop], np.float32(sign), np.float32(SPIKE * steps[int(0.9 * steps.size)]), hot
        )
        return hot

    found: Array = np.any(in_parallel(mark, len(signal), grain=1 + 2**19 // signal[0].size), axis=0)
    return found
