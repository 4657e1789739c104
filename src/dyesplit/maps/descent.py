"""Non-negative amounts by a fixed list of coordinate steps: exact for few components, a guess for more.

A step minimises over one amount, within its bound, while some others follow it without theirs and the
rest stay still. Its coefficients depend only on the spectra, so it costs one dot product per pixel.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dyesplit.maps.lanes import inlined
from dyesplit.maps.rows import Rows, filled
from dyesplit.vocabulary import Array

EXACT_COMPONENTS = 6  # the exact list has 2**K - 1 steps; past this, a search is quicker


def plan_descent(gram: Array, signed: Array) -> tuple[Array, Array]:
    """Each step's component, and what multiplies each component's shift to give that one's."""
    bounded, unbounded = (tuple(np.flatnonzero(side).tolist()) for side in (~signed, signed))
    if len(bounded) <= EXACT_COMPONENTS:
        steps = list(_exact_steps(bounded, unbounded))
    else:
        steps = [(i, *unbounded) for i in bounded] * (len(bounded) // 2 + 1)
    steps += [unbounded[n:] for n in range(len(unbounded))]
    coefficients = np.zeros((len(steps), len(gram)))
    for row, moving in zip(coefficients, map(list, steps), strict=True):
        row[:] = -np.linalg.solve(gram[np.ix_(moving, moving)], gram[moving])[0]
        row[moving] = 0
    return np.array([step[0] for step in steps], np.intp), coefficients


def _exact_steps(bounded: tuple[int, ...], following: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The objective is convex, so one amount's best value is its best without its bound, clipped.

    Finding that is a problem with one bound fewer, and so is finding the rest afterwards.
    """
    if bounded:
        first, rest = bounded[0], bounded[1:]
        yield from _exact_steps(rest, (first, *following))
        yield first, *following
        yield from _exact_steps(rest, following)


@inlined
def descend(components: Array, coefficients: Array, lower: Array, amounts: Rows, shift: Rows) -> None:
    """Take the steps, from the least-squares `amounts`."""
    for i in range(len(lower)):
        shift[i] = max(lower[i] - amounts[i], 0.0)
    for step in range(len(components)):
        total = filled(shift, 0.0)
        for j in range(len(lower)):
            total += coefficients[step, j] * shift[j]
        i = components[step]
        shift[i] = max(total, lower[i] - amounts[i])
    for i in range(len(lower)):
        amounts[i] += shift[i]
