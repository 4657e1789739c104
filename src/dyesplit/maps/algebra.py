"""Linear algebra for a group of pixels, whose values are the columns of a matrix.

LLVM vectorises only innermost loops, so in this package the innermost loop always runs over the pixels.
Each such loop takes several rows at once, or its loads and stores would outweigh its arithmetic.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.vocabulary import Array

Value: TypeAlias = Any  # one float32 or float64

GROUP = 1024  # pixels that go through the kernel together: enough to dwarf the cost of starting a loop
VECTOR = 64  # pixels that an unrolled SIMD loop takes at once
# A plain number would turn float32 arithmetic into float64.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
FOUR = np.dtype([("values", np.float32, 4)])  # is copied in one instruction

_CACHE_LINE = 64
LINE = _CACHE_LINE // 4  # float32 values in a cache line


def aligned_rows(count: int, width: int, dtype: Any) -> Array:
    """Zeroed (count, width) storage that starts on a cache line."""
    size = count * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray((count, width), dtype, memory.data, -memory.ctypes.data % _CACHE_LINE)


def padded(table: Array) -> Array:
    """A matrix with zeros added up to whole blocks of 4 x 4, as `multiply` needs."""
    whole = np.zeros([length + -length % 4 for length in table.shape], table.dtype)
    whole[: table.shape[0], : table.shape[1]] = table
    return whole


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
    """Store the matrix product of a padded table and the values."""
    for i in range(0, table.shape[0], 4):
        for j in range(0, table.shape[1], 4):
            a, b = _four(table, i, j), _four(table, i + 1, j)
            c, d = _four(table, i + 2, j), _four(table, i + 3, j)
            for p in range(values.shape[1]):
                v = values[j, p], values[j + 1, p], values[j + 2, p], values[j + 3, p]
                if j == 0:
                    s0 = s1 = s2 = s3 = ZERO
                else:
                    s0, s1, s2, s3 = product[i, p], product[i + 1, p], product[i + 2, p], product[i + 3, p]
                product[i, p] = _plus_dot(s0, a, v)
                product[i + 1, p] = _plus_dot(s1, b, v)
                product[i + 2, p] = _plus_dot(s2, c, v)
                product[i + 3, p] = _plus_dot(s3, d, v)


@subroutine
def _four(table: Array, i: int, j: int) -> tuple[Value, ...]:
    return table[i, j], table[i, j + 1], table[i, j + 2], table[i, j + 3]


@subroutine
def _plus_dot(total: Value, a: tuple[Value, ...], b: tuple[Value, ...]) -> Value:
    return total + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]
