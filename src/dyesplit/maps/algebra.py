"""Linear algebra for a group of pixels, whose values are the columns of a matrix.

LLVM vectorises only innermost loops, so in this package the innermost loop runs over the pixels, unless a
long sum is kept in lanes.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.maps.lanes import LANES, LINE_BYTES, lanes_in, load, store
from dyesplit.vocabulary import Array

Value: TypeAlias = Any  # one float32 or float64

# Pixels that go through the kernel together: enough to dwarf the cost of starting a loop. With an odd number
# of lanes in a row, a column's values do not compete for the same cache sets.
GROUP, HALF_GROUP, QUARTER_GROUP = 31 * LANES, 15 * LANES, 7 * LANES
# A plain number would turn float32 arithmetic into float64.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)

LINE = LINE_BYTES // 4  # float32 values in a cache line


def aligned_rows(count: int, width: int, dtype: Any) -> Array:
    """Zeroed (count, width) storage that starts on a cache line."""
    size = count * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    return np.ndarray((count, width), dtype, memory.data, -memory.ctypes.data % LINE_BYTES)


@subroutine
def packed(i: int, j: int) -> int:
    """The position of entry (i, j) in a lower triangle that is stored row after row."""
    return i * (i + 1) // 2 + j


@subroutine
def larger(a: Value, b: Value) -> Value:
    """`max`, for updating an array. Without the sum, LLVM would use a masked store, which is slow on AMD."""
    return max(a, b) + ZERO


@subroutine
def multiply(table: Array, values: Array, product: Array) -> None:
    """Store the matrix product of a table and the first rows of the values."""
    last = len(table) - 1
    for p in range(0, values.shape[1], lanes_in(values)):
        for i in range(0, len(table), 2):  # the sums of three rows would not fit in AVX2's registers
            a, b, v = np.uintp(i), np.uintp(min(i + 1, last)), load(values, (0, p))
            first, second = table[a, 0] * v, table[b, 0] * v
            for j in range(1, table.shape[1]):
                v = load(values, (j, p))
                first += table[a, np.uintp(j)] * v
                second += table[b, np.uintp(j)] * v
            store(product, (a, p), first)
            store(product, (b, p), second)
