"""Exact non-negative amounts of up to four components, where each pixel has its own Gram matrix.

This is the recursion of descent.py, written out. Each pixel minimises a'Ga / 2 - r'a over amounts
a >= lower. `g` holds the lower triangle of G, row after row.
"""

from __future__ import annotations

from dyesplit.kernels import inlined, subroutine
from dyesplit.maps.algebra import ONE, Value
from dyesplit.maps.lanes import Lanes, lanes_in, load, maximum, store
from dyesplit.vocabulary import Array

MOST_IN_CLOSED_FORM = 4


@inlined
def solve_in_closed_form(g: Array, r: Array, lower: Array, amounts: Array) -> None:
    """Store each pixel's minimum in `amounts`."""
    k = len(lower)
    bounds, last = (lower[0], lower[min(1, k - 1)], lower[min(2, k - 1)]), lower[k - 1]
    for p in range(0, amounts.shape[1], lanes_in(amounts)):
        g00, r0 = load(g, (0, p)), load(r, (0, p))
        if k == 1:
            store(amounts, (0, p), maximum(r0 / g00, last))
            continue
        g01, g11, r1 = load(g, (1, p)), load(g, (2, p)), load(r, (1, p))
        if k == 2:
            a0, a1 = _pair(g00, g01, g11, r0, r1, bounds)
        else:
            g02, g12, g22, r2 = load(g, (3, p)), load(g, (4, p)), load(g, (5, p)), load(r, (2, p))
            if k == 4:  # solve for three with the fourth unbounded, clip it, and take its part out of r
                g03, g13, g23, r3 = load(g, (6, p)), load(g, (7, p)), load(g, (8, p)), load(r, (3, p))
                inverse = ONE / load(g, (9, p))
                s0, s1, s2 = g03 * inverse, g13 * inverse, g23 * inverse
                upper = g00 - s0 * g03, g01 - s1 * g03, g11 - s1 * g13
                third = g02 - s2 * g03, g12 - s2 * g13, g22 - s2 * g23
                a0, a1, a2 = _three(upper, third, (r0 - s0 * r3, r1 - s1 * r3, r2 - s2 * r3), bounds)
                a3 = maximum(r3 * inverse - s0 * a0 - s1 * a1 - s2 * a2, last)
                r0, r1, r2 = r0 - g03 * a3, r1 - g13 * a3, r2 - g23 * a3
                store(amounts, (3, p), a3)
            a0, a1, a2 = _three((g00, g01, g11), (g02, g12, g22), (r0, r1, r2), bounds)
            store(amounts, (2, p), a2)
        store(amounts, (0, p), a0)
        store(amounts, (1, p), a1)


@subroutine
def _three(
    upper: tuple[Lanes, ...], third: tuple[Lanes, ...], r: tuple[Lanes, ...], lower: tuple[Value, ...]
) -> tuple[Lanes, ...]:
    """Solve for two with the third unbounded, clip the third, and solve for the two again."""
    (g00, g01, g11), (g02, g12, g22), (r0, r1, r2) = upper, third, r
    inverse = ONE / g22
    s0, s1 = g02 * inverse, g12 * inverse
    a0, a1 = _pair(g00 - s0 * g02, g01 - s0 * g12, g11 - s1 * g12, r0 - s0 * r2, r1 - s1 * r2, lower)
    a2 = maximum(r2 * inverse - s0 * a0 - s1 * a1, lower[2])
    a0, a1 = _pair(g00, g01, g11, r0 - g02 * a2, r1 - g12 * a2, lower)
    return a0, a1, a2


@subroutine
def _pair(
    g00: Lanes, g01: Lanes, g11: Lanes, r0: Lanes, r1: Lanes, lower: tuple[Value, ...]
) -> tuple[Lanes, Lanes]:
    inverse = ONE / g11
    share = g01 * inverse
    a0 = maximum((r0 - share * r1) / (g00 - share * g01), lower[0])
    a1 = maximum((r1 - g01 * a0) * inverse, lower[1])
    return maximum((r0 - g01 * a1) / g00, lower[0]), a1
