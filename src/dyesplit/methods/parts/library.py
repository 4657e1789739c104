"""Choosing from a library that may hold more spectra than the image has dyes or bands."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dyesplit.limits import MAX_COMPONENTS
from dyesplit.methods.interface import Problem, Separation
from dyesplit.methods.parts.images import shrunk
from dyesplit.methods.parts.rows import nnls
from dyesplit.vocabulary import Array

SIDE = 64  # of the overview that entries are chosen on
IDLE = 0.003  # of the dyes' squared signal: an entry that explains less is taken to be absent


def overview(problem: Problem) -> Array:
    """The signal shrunk, and scaled to peak at 1."""
    small, _ = shrunk(problem.signal, problem.valid, math.ceil(math.sqrt(problem.valid.size) / SIDE))
    return np.asarray(small / (small.max() if small.max() > 0 else 1))


def _entries(library: Separation, rows: list[int]) -> Separation:
    assert library.names is not None
    kinds, names = tuple(library.kinds[k] for k in rows), tuple(library.names[k] for k in rows)
    return Separation(library.spectra[rows], kinds, names)


def pruned(library: Separation, problem: Problem, shortlist: Sequence[int] = ()) -> Separation:
    """The library if the count and the bands allow it all, else the dyes that fit the image best.

    A shortlist of rows, if there is one, holds the only dyes that may stay.
    """
    count = library.kinds.count("dye")
    dyes, glow = list(shortlist or range(count)), list(range(count, len(library.kinds)))
    most = problem.n_dyes or min(len(problem.signal), MAX_COMPONENTS) - len(glow)
    if count <= most:
        return _entries(library, dyes + glow)
    pixels = overview(problem).reshape(len(problem.signal), -1)

    def misfit(rows: list[int]) -> float:
        spectra = library.spectra[rows + glow]
        return float(((pixels - spectra.T.astype(np.float32) @ nnls(spectra, pixels)) ** 2).sum())

    def with_best(rows: list[int]) -> list[int]:
        return min(([*rows, k] for k in dyes if k not in rows), key=misfit)

    chosen, least_gain = with_best([]), IDLE * misfit([])
    while len(chosen) < min(most, len(dyes)):
        more = with_best(chosen)
        for _ in range(2 * len(more)):  # choose each afresh: an early pick is often a blend of two dyes
            more = with_best(more[1:])
        if not problem.n_dyes and misfit(chosen) - misfit(more) <= least_gain:
            break
        chosen = more
    return _entries(library, sorted(chosen) + glow)
