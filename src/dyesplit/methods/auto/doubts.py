"""What every route of `auto` shares in saying its doubts."""

from __future__ import annotations

import numpy as np

from dyesplit.methods.interface import Doubt, Problem
from dyesplit.vocabulary import Array

PRESENT, CLEAR = 4.0, 6.0  # deviations above zero of a component's clearest spots
CONTRADICTED_DEGREES = 8.0  # between a given spectrum and the one that the image would choose
CONTROL = "add a control (--control NAME=IMAGE)"
UNSTAINED = "add an unstained control (--control autofluorescence=IMAGE)"


def remedy_for(problem: Problem) -> str:
    """What the user has not yet tried."""
    return CONTROL if problem.dyes else f"name the dyes (--dyes), or {CONTROL}"


def absent(bands: int, is_sure: bool) -> Doubt:
    """For a dye that was asked for and not found."""
    if is_sure:
        return Doubt(np.zeros((0, bands)), reliable=True, reason="{name} is not in this image")
    reason = "{name} was not found, but may be hidden by the others: add a control for it"
    return Doubt(np.zeros((0, bands)), reliable=False, reason=reason)


def contradicted(seen: Array, degrees: float) -> Doubt:
    """For a given spectrum that lies so far from the (1, band) one in the image."""
    reason = (
        f"in this image the spectrum of {{name}} lies {degrees:.0f} degrees from the one given: "
        "check that it was measured with the same settings, or only name the dye (--dyes)"
    )
    return Doubt(seen, reliable=False, reason=reason)
