"""Exact non-negative amounts of a few components, by a fixed list of steps with no branches.

The objective is convex, so an amount's best value is its best without its bound, clipped. Finding that
is a problem with one bound fewer, and so is finding the other amounts afterwards. Unrolled, this
recursion is a list of dot products whose coefficients depend only on the spectra. They act on shifts:
how far each amount is from its least-squares value.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.maps.algebra import ZERO
from dyesplit.maps.lanes import lanes_in, load, maximum, store, zeros_like
from dyesplit.vocabulary import Array

MOST_COMPONENTS = 8  # each doubles the list; past this, a search is quicker


def plan_descent(gram: Array) -> tuple[Array, Array]:
    """Each step's component, and its coefficient for each. One component, or too many, get none."""
    k = len(gram)
    steps = list(_steps(gram, k - 1)) if 1 < k <= MOST_COMPONENTS else []
    return np.array([i for i, _ in steps], np.intp), np.reshape([row for _, row in steps], (len(steps), k))


def _steps(gram: Array, last: int) -> Iterator[tuple[int, Array]]:
    """The steps for components 0 to `last`. Later ones stay still, or have been eliminated from gram."""
    if last == 1:
        # The pair's best shifts without bounds; their own columns say how each follows the other.
        pair = -np.linalg.solve(gram[:2, :2], gram[:2])
        pair[:, :2] = -gram[:2, :2] / gram.diagonal()[:2, None]
        yield from enumerate(pair)
    else:
        row = -gram[last] / gram[last, last]
        reduced = gram + np.outer(gram[:, last], row)
        reduced[:, last] = 0  # rounding would leave a trace of the eliminated component
        yield from _steps(reduced, last - 1)
        yield last, np.where(np.arange(len(gram)) == last, 0, row)
        yield from _steps(gram, last - 1)


@subroutine
def descend(
    components: Array, steps: Array, lower: Array, amounts: Array, least: Array, shift: Array
) -> None:
    """Take the steps from the least-squares `amounts`. With none to take, clip the amounts."""
    k, width, lanes = len(lower), amounts.shape[1], lanes_in(amounts)
    for i in range(k):
        for p in range(0, width, lanes):
            gap = lower[i] - load(amounts, (i, p))
            store(least, (i, p), gap)
            store(shift, (i, p), maximum(gap, ZERO))
    for n in range(0, len(steps), 3):  # the pair, then any one later component
        is_last = n + 2 == len(steps)
        a, b, c = steps[n], steps[n + 1], steps[n if is_last else n + 2]
        moved = components[n if is_last else n + 2]
        for p in range(0, width, lanes):
            best0 = best1 = zeros_like(load(least, (0, p)))
            for j in range(2, k):
                best0 += a[np.uintp(j)] * load(shift, (j, p))
                best1 += b[np.uintp(j)] * load(shift, (j, p))
            least0 = load(least, (0, p))
            shift1 = maximum(best1 + b[0] * maximum(least0 - best0, ZERO), load(least, (1, p)))
            shift0 = maximum(best0 + a[1] * (shift1 - best1), least0)
            if is_last:
                store(shift, (0, p), shift0)
                store(shift, (1, p), shift1)
                continue
            best = c[0] * shift0 + c[1] * shift1
            for j in range(2, k):
                best += c[np.uintp(j)] * load(shift, (j, p))
            store(shift, (moved, p), maximum(best, load(least, (moved, p))))
    for i in range(k):
        for p in range(0, width, lanes):
            store(amounts, (i, p), load(amounts, (i, p)) + load(shift, (i, p)))
