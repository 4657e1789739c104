"""Exact non-negative least squares, for a group of pixels in step.

Each pixel minimises a'Ga / 2 - r'a over amounts a >= lower, where a bound is 0 or minus infinity.
`system` holds G's K rows and then r, K values each.
"""

from __future__ import annotations

from dyesplit.maps.lanes import Lanes, anywhere, inlined, magnitude, where
from dyesplit.maps.rows import Rows, filled, minus_dot
from dyesplit.vocabulary import Array

_BOLD_ROUNDS = 5
_ROUNDS_PER_COMPONENT = 30


def scratch_rows(k: int) -> int:
    return (k + 6) * k


@inlined
def solve_nonnegative(system: Rows, lower: Array, rounding: float, amounts: Rows, scratch: Rows) -> None:
    """Replace a guess in `amounts`, within the bounds, with the minimum."""
    if len(lower) == 2:
        amounts[0], amounts[1] = _solve_two(system[0], system[1], system[3], system[4], system[5], lower)
    elif len(lower) == 3:
        _solve_three(system, lower, amounts)
    else:
        _search(system, lower, rounding, amounts, scratch)


@inlined
def _solve_two(g00: Lanes, g01: Lanes, g11: Lanes, r0: Lanes, r1: Lanes, lower: Array) -> tuple[Lanes, Lanes]:
    """The recursion of descent.py, written out for a G that differs between pixels."""
    inverse = 1.0 / g11
    share = g01 * inverse
    a0 = max((r0 - share * r1) / (g00 - share * g01), lower[0])
    a1 = max((r1 - g01 * a0) * inverse, lower[1])
    return max((r0 - g01 * a1) / g00, lower[0]), a1


@inlined
def _solve_three(system: Rows, lower: Array, amounts: Rows) -> None:
    """Solve for two with the third unbounded, clip the third, and solve for the two again."""
    g0, g1, g2, r = system, system + 3, system + 6, system + 9
    inverse = 1.0 / g2[2]
    s0, s1 = g2[0] * inverse, g2[1] * inverse
    a0, a1 = _solve_two(
        g0[0] - s0 * g2[0], g0[1] - s0 * g2[1], g1[1] - s1 * g2[1], r[0] - s0 * r[2], r[1] - s1 * r[2], lower
    )
    amounts[2] = a2 = max(r[2] * inverse - s0 * a0 - s1 * a1, lower[2])
    amounts[0], amounts[1] = _solve_two(g0[0], g0[1], g1[1], r[0] - g2[0] * a2, r[1] - g2[1] * a2, lower)


@inlined
def _search(system: Rows, lower: Array, rounding: float, amounts: Rows, scratch: Rows) -> None:
    """An active-set search from the guess.

    A round solves for the free components alone. It then binds those that came out negative, and frees
    those that the gradient pulls up, until none is left. That can cycle, so later rounds step only as
    far as the first bound, as Lawson and Hanson do, and the objective always falls.
    """
    k = len(lower)
    feasible, free, pull, spare = scratch, scratch + k, scratch + 2 * k, scratch + 3 * k
    for i in range(k):
        feasible[i] = amounts[i]
        free[i] = where(feasible[i] > lower[i], 1.0, 0.0)
    for done in range(_ROUNDS_PER_COMPONENT * k):
        _solve_free(system, free, k, amounts, spare)
        size = wrong = filled(amounts, 0.0)
        for i in range(k):
            size += magnitude(amounts[i])
        for i in range(k):
            gradient = minus_dot(system[k * k + i], system + i * k, amounts, k)
            pull[i] = (gradient - rounding * size * system[i * k + i]) * (1.0 - free[i])
            wrong = max(max(pull[i], lower[i] - amounts[i]), wrong)
        if not anywhere(wrong > 0.0):
            return
        _exchange(feasible, amounts, pull, lower, done >= _BOLD_ROUNDS, free, spare)
    for i in range(k):  # only rounding can keep a pixel going this long, and it is at the minimum
        amounts[i] = feasible[i]


@inlined
def _solve_free(system: Rows, free: Rows, k: int, solution: Rows, scratch: Rows) -> None:
    """Solve G a = r by L D L', where a zero in 1 / D leaves a bound component out."""
    inverse, undivided, factor = scratch, scratch + k, scratch + 2 * k
    for i in range(k + 1):
        row = factor + i * k
        for j in range(i):
            undivided[j] = minus_dot(system[i * k + j], undivided, factor + j * k, j)
            row[j] = undivided[j] * inverse[j]
        if i < k:
            inverse[i] = where(free[i] > 0.0, 1.0 / minus_dot(system[i * k + i], undivided, row, i), 0.0)
    for i in range(k - 1, -1, -1):
        value = factor[k * k + i]
        for j in range(k - 1, i, -1):
            value -= factor[j * k + i] * solution[j]
        solution[i] = value


@inlined
def _exchange(
    feasible: Rows, goal: Rows, pull: Rows, lower: Array, cautious: bool, free: Rows, reach: Rows
) -> None:
    """Move the feasible point towards the goal, and choose the next round's free components."""
    k = len(lower)
    step = filled(free, 1.0)
    for i in range(k):
        reach[i] = where(goal[i] < lower[i], feasible[i] / (feasible[i] - goal[i]), 2.0)
        if cautious:
            step = min(reach[i], step)
    for i in range(k):
        freed = where((pull[i] > 0.0) & (step >= 1.0), 1.0, 0.0)
        free[i] = where(reach[i] <= step, 0.0, free[i] + freed)
        moved = (1.0 - step) * feasible[i] + step * goal[i]
        feasible[i] = max(moved * free[i], lower[i])
