"""Loops over a block of float32 values, which the compiler vectorises inside other kernels."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array

BLOCK = 512  # pixels whose bands and maps stay in the first cache


@kernel
def add_multiple(total: Array, factor: float, row: Array) -> None:
    for p in range(len(total)):
        total[p] += factor * row[p]


@kernel
def dot(a: Array, b: Array) -> float:
    total = np.float32(0)
    for p in range(len(a)):
        total += a[p] * b[p]
    return float(total)
