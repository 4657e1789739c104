"""Exact non-negative amounts of a few components, by a fixed list of steps with no branches.

The objective is convex, so an amount's best value is its best without its bound, clipped. Finding that
is a problem with one bound fewer, and so is finding the other amounts afterwards. Unrolled, this
recursion is a list of dot products whose coefficients depend only on the spectra. They act on shifts:
how far each amount is from its least-squares value.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dyesplit.maps.lanes import inlined
from dyesplit.maps.rows import Rows, filled
from dyesplit.vocabulary import Array

MOST_COMPONENTS = 8  # each doubles the list; past this, a search is quicker


def plan_descent(gram: Array) -> tuple[Array, Array]:
    """Each step's component and its coefficients. One component, or too many, get no steps."""
    k = len(gram)
    steps = list(_steps(gram, k - 1)) if 1 < k <= MOST_COMPONENTS else []
    return np.array([i for i, _ in steps], np.intp), np.reshape([row for _, row in steps], (-1, k))


def _steps(gram: Array, last: int) -> Iterator[tuple[int, Array]]:
    """The steps for components 0 to `last`. Later ones stay still, or have been eliminated from gram."""
    if last == 1:
        # The pair's best shifts without bounds; their own columns say how each follows the other.
        pair = -np.linalg.solve(gram[:2, :2], gram[:2])
        pair[:, :2] = -gram[:2, :2] / gram.diagonal()[:2, None]
        yield from enumerate(pair)
    else:
        row = -gram[last] / gram[last, last]
        yield from _steps(gram + np.outer(gram[:, last], row), last - 1)
        yield last, np.where(np.arange(len(gram)) == last, 0, row)
        yield from _steps(gram, last - 1)


@inlined
def descend(components: Array, steps: Array, lower: Array, amounts: Rows, scratch: Rows) -> None:
    """Take the steps from the least-squares `amounts`. With none to take, clip the amounts."""
    k = len(lower)
    least, shift = scratch, scratch + k
    for i in range(k):
        least[i] = lower[i] - amounts[i]
        shift[i] = max(least[i], 0.0)
    for n in range(0, len(steps), 3):  # the pair, then one later component
        best0 = best1 = later = filled(shift, 0.0)
        third = min(n + 2, len(steps) - 1)
        # The bits of n // 3 say which components are not eliminated. The low ones were the last to move.
        for j in range(k - 1, 1, -1):
            if ((n // 3) >> (j - 2)) & 1:
                best0 += steps[n, j] * shift[j]
                best1 += steps[n + 1, j] * shift[j]
                later += steps[third, j] * shift[j]
        shift[1] = shift1 = max(best1 + steps[n + 1, 0] * max(least[0] - best0, 0.0), least[1])
        shift[0] = shift0 = max(best0 + steps[n, 1] * (shift1 - best1), least[0])
        if n + 2 < len(steps):
            later += steps[n + 2, 1] * shift1
            later += steps[n + 2, 0] * shift0
            shift[components[n + 2]] = max(later, least[components[n + 2]])
    for i in range(k):
        amounts[i] += shift[i]
