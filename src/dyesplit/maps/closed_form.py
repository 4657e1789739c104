"""Exact non-negative amounts of up to four components, where each pixel has its own Gram matrix.

This is the recursion of descent.py, written out. Each pixel minimises a'Ga / 2 - r'a over amounts
a >= lower. `g` holds the lower triangle of G, row after row.
"""

from __future__ import annotations

from dyesplit.kernels import inlined, subroutine
from dyesplit.maps.algebra import ONE, Value, packed
from dyesplit.vocabulary import Array

MOST_IN_CLOSED_FORM = 4


@inlined
def solve_in_closed_form(g: Array, r: Array, lower: Array, amounts: Array, reduced: Array) -> None:
    """Store each pixel's minimum in `amounts`. With four, `r` and 10 rows of `reduced` are overwritten."""
    k, width = len(lower), amounts.shape[1]
    bounds, last = (lower[0], lower[min(1, k - 1)], lower[min(2, k - 1)]), lower[k - 1]
    if k == 1:
        for p in range(width):
            amounts[0, p] = max(r[0, p] / g[0, p], last)
    elif k == 2:
        for p in range(width):
            amounts[0, p], amounts[1, p] = _pair(g[0, p], g[1, p], g[2, p], r[0, p], r[1, p], bounds)
    else:
        # Of four, solve for three with the last unbounded, clip the last, and solve for the three again.
        if k == 4:
            _eliminate_fourth(g, r, reduced)
            _solve_three(reduced, reduced[6:], bounds, amounts)
            _settle_fourth(g, last, r, amounts)
        _solve_three(g, r, bounds, amounts)


@subroutine
def _solve_three(g: Array, r: Array, lower: tuple[Value, ...], amounts: Array) -> None:
    """Solve for two with the third unbounded, clip the third, and solve for the two again."""
    for p in range(amounts.shape[1]):
        g00, g01, g11, g02, g12, inverse = g[0, p], g[1, p], g[2, p], g[3, p], g[4, p], ONE / g[5, p]
        r0, r1, r2, s0, s1 = r[0, p], r[1, p], r[2, p], g02 * inverse, g12 * inverse
        a0, a1 = _pair(g00 - s0 * g02, g01 - s0 * g12, g11 - s1 * g12, r0 - s0 * r2, r1 - s1 * r2, lower)
        amounts[2, p] = a2 = max(r2 * inverse - s0 * a0 - s1 * a1, lower[2])
        amounts[0, p], amounts[1, p] = _pair(g00, g01, g11, r0 - g02 * a2, r1 - g12 * a2, lower)


@subroutine
def _eliminate_fourth(g: Array, r: Array, reduced: Array) -> None:
    """Store the 6 rows of G and 3 of r that the others have when the fourth is free, and then a spare row."""
    for i in range(3):
        for p in range(g.shape[1]):
            reduced[9, p] = g[6 + i, p] / g[9, p]
        for j in range(i + 2):
            row = packed(i, j)
            own, fourth, target = (g[row], g[6 + j], reduced[row]) if j <= i else (r[i], r[3], reduced[6 + i])
            for p in range(g.shape[1]):
                target[p] = own[p] - reduced[9, p] * fourth[p]


@subroutine
def _settle_fourth(g: Array, lower: Value, r: Array, amounts: Array) -> None:
    """Store the fourth amount, given the others' when it is free, and take its part out of r."""
    for p in range(amounts.shape[1]):
        left = r[3, p] - g[6, p] * amounts[0, p] - g[7, p] * amounts[1, p] - g[8, p] * amounts[2, p]
        amounts[3, p] = max(left / g[9, p], lower)
    for i in range(3):
        own, fourth = r[i], g[6 + i]
        for p in range(amounts.shape[1]):
            own[p] -= fourth[p] * amounts[3, p]


@subroutine
def _pair(
    g00: Value, g01: Value, g11: Value, r0: Value, r1: Value, lower: tuple[Value, ...]
) -> tuple[Value, Value]:
    inverse = ONE / g11
    share = g01 * inverse
    a0 = max((r0 - share * r1) / (g00 - share * g01), lower[0])
    a1 = max((r1 - g01 * a0) * inverse, lower[1])
    return max((r0 - g01 * a1) / g00, lower[0]), a1
