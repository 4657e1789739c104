"""Each pixel's normal equations G a = r, solved for its free components by Cholesky's method."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.maps.algebra import packed
from dyesplit.maps.lanes import lanes_in, load, magnitude, maximum, root, store
from dyesplit.vocabulary import Array

_TINY = np.finfo(np.float32).tiny


class Layout(NamedTuple):
    """The first row of each quantity in a matrix that has a column per pixel."""

    feasible: int  # amounts within the bounds
    free: int  # 1 for a free component, and 0 for one held at its bound
    right: int  # r
    gram: int  # the lower triangle of G
    solution: int
    pull: int  # r - G a: minus the gradient
    pivot: int  # 1 over the factor's diagonal, or 0 to leave a component out
    factor: int  # the lower triangle of the factor, with r as its last row
    end: int


@cache
def layout(k: int) -> Layout:
    """The rows for k components."""
    triangle = packed(k, 0)
    return Layout(*np.cumsum([0, k, k, k, triangle, k, k, k, triangle + k]).tolist())


@subroutine
def solve_free(rows: Layout, matrix: Array, width: int) -> None:
    """Fill the solution and the pull of the first `width` pixels.

    Every pixel's factor is made in the first columns, which so stay in cache.
    """
    k = rows.free - rows.feasible
    for p in range(0, width, lanes_in(matrix)):
        for j in range(k):
            own, diagonal = rows.factor + packed(j, 0), load(matrix, (rows.gram + packed(j, j), p))
            for n in range(j):
                diagonal -= load(matrix, (own + n, 0)) * load(matrix, (own + n, 0))
            # Where spectra are dependent, rounding can leave the diagonal at or under 0.
            pivot = load(matrix, (rows.free + j, p)) / root(maximum(magnitude(diagonal), _TINY))
            store(matrix, (rows.pivot + j, 0), pivot)
            for i in range(j + 1, k + 1):
                other = rows.factor + packed(i, 0)
                total = load(matrix, (rows.gram + packed(i, j) if i < k else rows.right + j, p))
                for n in range(j):
                    total -= load(matrix, (other + n, 0)) * load(matrix, (own + n, 0))
                store(matrix, (other + j, 0), total * pivot)
        for i in range(k - 1, -1, -1):
            total = load(matrix, (rows.factor + packed(k, i), 0))
            for j in range(k - 1, i, -1):
                total -= load(matrix, (rows.factor + packed(j, i), 0)) * load(matrix, (rows.solution + j, p))
            store(matrix, (rows.solution + i, p), total * load(matrix, (rows.pivot + i, 0)))
        for i in range(k):
            total = load(matrix, (rows.right + i, p))
            for j in range(k):
                entry = rows.gram + packed(max(i, j), min(i, j))
                total -= load(matrix, (entry, p)) * load(matrix, (rows.solution + j, p))
            store(matrix, (rows.pull + i, p), total)
