"""Small-matrix algebra for compiled code, where NumPy's would compile slowly and load SciPy."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array


@kernel
def product(left: Array, right: Array) -> Array:
    result = np.zeros((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for j in range(left.shape[1]):
            for k in range(right.shape[1]):
                result[i, k] += left[i, j] * right[j, k]
    return result


@kernel
def transposed(matrix: Array) -> Array:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@kernel
def dot(left: Array, right: Array) -> float:
    total = left.dtype.type(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return float(total)


@kernel
def inverse(matrix: Array) -> tuple[Array, float]:
    """Gauss-Jordan elimination, which gives the log of the determinant's size too."""
    k = len(matrix)
    table, log_size = np.zeros((k, 2 * k)), 0.0
    for i in range(k):
        table[i, k + i] = 1
        for j in range(k):
            table[i, j] = matrix[i, j]
    for column in range(k):
        best = column
        for row in range(column, k):
            best = row if abs(table[row, column]) > abs(table[best, column]) else best
        pivot = table[best, column]
        log_size += np.log(abs(pivot))
        for j in range(2 * k):
            table[best, j], table[column, j] = table[column, j], table[best, j] / pivot
        for row in range(k):
            factor = table[row, column] if row != column else 0.0
            for j in range(2 * k):
                table[row, j] -= factor * table[column, j]
    return table[:, k:].copy(), log_size


@kernel
def sum_of_logs(values: Array) -> float:
    """One logarithm per product of 32, since multiplying is vectorised and logarithms are not."""
    total = 0.0
    for start in range(0, len(values), 32):
        block, running = values[start : start + 32], 1.0
        for i in range(len(block)):
            running *= block[i]
        total += np.log(running)
    return total


@kernel
def blend(weights: Array, rows: Array, out: Array) -> None:
    out[:] = 0
    for j in range(len(rows)):
        weight, row = np.float32(weights[j]), rows[j]
        for i in range(len(out)):
            out[i] += weight * row[i]
