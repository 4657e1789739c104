"""Exact non-negative amounts of many components, by an active-set search.

Each pixel minimises a'Ga / 2 - r'a over amounts a >= lower, where a bound is 0 or minus infinity. A round
solves for the free components alone. It then binds those that came out negative, and frees those that the
gradient pulls up, until none is left (block pivoting). That can cycle, so later rounds step only as far as
the first bound, as Lawson and Hanson do, and the objective always falls.
"""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import subroutine
from dyesplit.maps.algebra import ONE, ZERO, larger, multiply, packed
from dyesplit.maps.cholesky import Layout, solve_free
from dyesplit.maps.lanes import LANES
from dyesplit.vocabulary import Array

_PIVOTING_ROUNDS = 5
_ROUNDS_PER_COMPONENT = 30
_LEAST_ITERATIONS = 6
_LEAST_EIGENVALUE = 1e-4  # free components are seldom as alike as the whole set can be


def reflection_of(gram: Array) -> Array:
    """The matrix that `warm_start` iterates with, at the step size that converges fastest."""
    eigenvalues, identity = np.linalg.eigvalsh(gram), np.eye(len(gram))
    penalty = np.sqrt(max(eigenvalues[0], _LEAST_EIGENVALUE) * eigenvalues[-1])
    return np.asarray(2 * penalty * np.linalg.inv(gram + penalty * identity) - identity)


@subroutine
def warm_start(reflection: Array, lower: Array, amounts: Array, reflected: Array, shift: Array) -> None:
    """Shift least-squares amounts until, in most pixels, those above their bounds are the free ones.

    These are Peaceman-Rachford iterations, of which several cost less than one round of the search.
    """
    k, width = len(lower), amounts.shape[1]
    for i in range(k):
        for p in range(width):
            shift[i, p] = ZERO
    for _ in range(max(_LEAST_ITERATIONS, k // 2)):
        for i in range(k):
            bound = lower[i]
            for p in range(width):
                gap = bound - amounts[i, p]
                reflected[i, p] = max(shift[i, p], gap + gap - shift[i, p])
        multiply(reflection, reflected, shift)
    for i in range(k):
        for p in range(width):
            amounts[i, p] += shift[i, p]


@subroutine
def search(
    rows: Layout,
    matrix: Array,
    same_gram: bool,
    lower: Array,
    rounding: float,
    amounts: Array,
    sums: Array,
    indices: Array,
) -> None:
    """Replace a guess in `amounts` with the minimum, for the G and r in `matrix`.

    Solved pixels leave the matrix, so that the few which need many rounds do not hold up the rest.
    """
    k, count = len(lower), amounts.shape[1]
    feasible, free, solution, pull = (
        matrix[rows.feasible :],
        matrix[rows.free :],
        matrix[rows.solution :],
        matrix[rows.pull :],
    )
    size, violation, pixel, unsolved = sums[0], sums[1], indices[0], indices[1]
    for p in range(count):
        pixel[p] = p
    for i in range(k):
        bound = lower[i]
        for p in range(count):
            feasible[i, p], free[i, p] = max(amounts[i, p], bound), np.float32(amounts[i, p] > bound)
    for rounds in range(1, _ROUNDS_PER_COMPONENT * k + 1):
        width = (count + LANES - 1) // LANES * LANES
        solve_free(rows, matrix, width)
        for p in range(width):
            size[p] = violation[p] = ZERO
        for i in range(k):
            for p in range(width):
                size[p] += abs(solution[i, p])
        for i in range(k):
            bound, diagonal, tolerance = lower[i], matrix[rows.gram + packed(i, i)], np.float32(rounding)
            for p in range(width):
                pull[i, p] = up = (pull[i, p] - tolerance * size[p] * diagonal[p]) * (ONE - free[i, p])
                violation[p] = larger(violation[p], max(up, bound - solution[i, p]))
        if rounds <= _PIVOTING_ROUNDS:
            for i in range(k):
                bound = lower[i]
                for p in range(width):
                    free[i, p] = free[i, p] * np.float32(solution[i, p] >= bound) + np.float32(
                        pull[i, p] > ZERO
                    )
                    feasible[i, p] = max(solution[i, p], bound)
        else:
            _step_to_first_bound(solution, pull, lower, width, feasible, free, matrix[rows.pivot :], size)

        left = 0
        if rounds < _ROUNDS_PER_COMPONENT * k:  # only rounding keeps a pixel going so long, at the minimum
            for p in range(count):
                left += violation[p] > ZERO
        if left > width - LANES:
            continue
        for i in range(k):
            if count == amounts.shape[1]:  # no pixel has moved, so the copy can be vectorised
                for p in range(count):
                    amounts[i, p] = feasible[i, p]
            else:
                for p in range(count):
                    amounts[i, pixel[p]] = feasible[i, p]
        if left == 0:
            return
        n = 0
        for p in range(count):
            unsolved[n] = p
            n += violation[p] > ZERO
        count = left
        for p in range(count):
            pixel[p] = pixel[unsolved[p]]
        for row in range(rows.feasible, rows.gram if same_gram else rows.solution):
            for p in range(count):
                matrix[row, p] = matrix[row, unsolved[p]]


@subroutine
def _step_to_first_bound(
    solution: Array,
    pull: Array,
    lower: Array,
    width: int,
    feasible: Array,
    free: Array,
    reach: Array,
    step: Array,
) -> None:
    """Move the feasible point towards the solution. Only a pixel that gets there frees any component."""
    for p in range(width):
        step[p] = ONE
    for i in range(len(lower)):
        bound = lower[i]
        for p in range(width):
            share = feasible[i, p] / (feasible[i, p] - solution[i, p])
            reach[i, p] = share = share if solution[i, p] < bound else ONE + ONE
            step[p] = min(share, step[p])
    for i in range(len(lower)):
        bound = lower[i]
        for p in range(width):
            freed = np.float32((pull[i, p] > ZERO) & (step[p] >= ONE))
            free[i, p] = is_free = (free[i, p] + freed) * np.float32(reach[i, p] > step[p])
            moved = (ONE - step[p]) * feasible[i, p] + step[p] * solution[i, p]
            feasible[i, p] = max(moved * is_free, bound)
