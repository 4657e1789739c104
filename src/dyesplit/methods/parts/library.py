"""Choosing from a library that may hold more spectra than the image has dyes or bands."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dyesplit.limits import MAX_COMPONENTS
from dyesplit.methods.interface import Problem, Separation
from dyesplit.methods.parts.images import shrunk
from dyesplit.methods.parts.rows import nnls
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

SIDE = 96  # of the overview that entries are chosen on


def overview(problem: Problem) -> Array:
    """The signal shrunk, and scaled to peak at 1."""
    small, _ = shrunk(problem.signal, problem.valid, math.ceil(math.sqrt(problem.valid.size) / SIDE))
    return np.asarray(small / (small.max() if small.max() > 0 else 1))


def entries(library: Separation, rows: Sequence[int]) -> Separation:
    assert library.names is not None
    kinds, names = tuple(library.kinds[k] for k in rows), tuple(library.names[k] for k in rows)
    return Separation(library.spectra[list(rows)], kinds, names)


def pruned(library: Separation, problem: Problem) -> Separation:
    """The library less its least used dyes, down to the number asked for or that the bands allow."""
    room = min(len(problem.signal), MAX_COMPONENTS) - library.kinds.count("autofluorescence")
    wanted = problem.n_dyes or room
    if library.kinds.count("dye") <= wanted:
        return library
    pixels = overview(problem).reshape(len(problem.signal), -1)
    while (count := library.kinds.count("dye")) > wanted:
        use = (nnls(unit_length(library.spectra), pixels)[:count] ** 2).sum(axis=1)
        # Each refit hands the dropped entries' light to their neighbours, so drop few at a time.
        dropped = use.argsort()[: 1 + (count - wanted) // 4]
        library = entries(library, [k for k in range(len(library.kinds)) if k not in dropped])
    return library
