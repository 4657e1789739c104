"""Block means of a (band, y, x) array."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.vocabulary import Array

BIN = 4


@kernel
def _sum_blocks(signal: Array, valid: Array, side: int, sums: Array, counts: Array) -> None:
    bands, rows, columns = sums.shape
    line = np.empty(columns * side, np.float32)
    for band in range(bands + 1):
        for row in range(rows):
            line[:] = 0
            for y in range(row * side, (row + 1) * side):
                for x in range(len(line)):
                    value = signal[band, y, x] if band < bands else np.float32(1)
                    line[x] += value if valid[y, x] else np.float32(0)
            target = sums[band, row] if band < bands else counts[row]
            for column in range(columns):
                total = np.float32(0)
                for x in range(side):
                    total += line[column * side + x]
                target[column] = total


def bin_side(valid: Array) -> int:
    """BIN, or less in an image too small to leave a few hundred bins."""
    return int(max(1, min(BIN, np.sqrt(np.count_nonzero(valid) / 256), *valid.shape)))


def binned(signal: Array, valid: Array, side: int) -> tuple[Array, Array]:
    """The mean of each block's valid pixels, and whether at least half of them were valid."""
    shape = (valid.shape[0] // side, valid.shape[1] // side)
    sums = np.empty((len(signal), *shape), np.float32)

    def add(start: int, stop: int) -> Array:
        counts = np.empty(shape, np.float32)
        _sum_blocks(signal[start:stop], valid, side, sums[start:stop], counts)
        return counts

    counts = in_parallel(add, len(signal), grain=1 + 2**19 // valid.size)[0]
    sums /= np.maximum(counts, 1)
    return sums, 2 * counts >= side**2
