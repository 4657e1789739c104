"""Where a problem's bands lie."""

from __future__ import annotations

import numpy as np

from dyesplit.catalogue import Fluorophore
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import Array

FILTER_REACH_NM = (-20, 0, 20)  # from its centre
GUESSED_NM = (450.0, 700.0)  # for bands whose order is all that is known


def band_positions(problem: Problem) -> tuple[Array, Array]:
    """Each band's wavelength and excitation, or stand-ins that keep their order and grouping."""
    bands = len(problem.signal)
    nm = np.linspace(*GUESSED_NM, bands) if problem.wavelengths is None else problem.wavelengths
    if problem.excitation is not None:
        return nm, problem.excitation
    # Wavelengths that come round again were excited another way.
    return nm, np.cumsum(np.diff(nm, prepend=nm[0]) <= 0) * (len(set(nm.tolist())) < bands)


def light_through_filters(dye: Fluorophore, nm: Array) -> Array:
    """(band,): the dye's mean emission round each centre."""
    return np.asarray(dye.emission(nm[:, None] + FILTER_REACH_NM).mean(axis=1))
