"""Block means of a (band, y, x) array."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import grain_for, in_parallel, kernel, subroutine
from dyesplit.vocabulary import Array

BIN = 4
FEWEST_BINS = 256


def bin_side(valid: Array) -> int:
    """BIN, or less in an image too small to leave a few hundred bins."""
    return int(max(1, min(BIN, np.sqrt(np.count_nonzero(valid) / FEWEST_BINS), *valid.shape)))


def binned(signal: Array, valid: Array, side: int) -> tuple[Array, Array]:
    """The mean of each block's valid pixels, and whether at least half of them were valid."""
    shape = (valid.shape[0] // side, valid.shape[1] // side)
    means, counts = np.empty((len(signal), *shape), np.float32), np.empty(shape, np.float32)
    in_parallel(
        lambda start, stop: _block_means(signal, valid, side, start, stop, means, counts),
        shape[0],
        grain=grain_for(side * signal[:, 0].size),
    )
    return means, 2 * counts >= side**2


@kernel
def _block_means(
    signal: Array, valid: Array, side: int, start: int, stop: int, means: Array, counts: Array
) -> None:
    bands, _, columns = means.shape
    line = np.empty(columns * side, np.float32)
    for row in range(start, stop):
        line[:] = 0
        for y in range(row * side, (row + 1) * side):
            for x in range(len(line)):
                line[x] += np.float32(valid[y, x])
        sum_runs(line, side, counts[row])
        for band in range(bands):
            line[:] = 0
            for y in range(row * side, (row + 1) * side):
                for x in range(len(line)):
                    value = signal[band, y, x]
                    line[x] += value if valid[y, x] else np.float32(0)
            sum_runs(line, side, means[band, row])
            for column in range(columns):
                means[band, row, column] /= max(counts[row, column], np.float32(1))


@subroutine
def sum_runs(line: Array, side: int, sums: Array) -> None:
    """Add up each run of `side` values. The usual sides are spelt out: only a constant stride vectorises."""
    if side == 1:
        for i in range(len(sums)):
            sums[i] = line[i]
    elif side == 2:
        for i in range(len(sums)):
            sums[i] = line[2 * i] + line[2 * i + 1]
    elif side == 3:
        for i in range(len(sums)):
            sums[i] = line[3 * i] + line[3 * i + 1] + line[3 * i + 2]
    elif side == 4:
        for i in range(len(sums)):
            sums[i] = line[4 * i] + line[4 * i + 1] + line[4 * i + 2] + line[4 * i + 3]
    else:
        for i in range(len(sums)):
            total = np.float32(0)
            for x in range(i * side, (i + 1) * side):
                total += line[x]
            sums[i] = total
