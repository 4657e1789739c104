"""QuPath's units, in which a stain's vector has a length of 1 and not a peak of 1."""

from __future__ import annotations

import numpy as np

from dyesplit.vocabulary import Array

QUPATH_UNITS = "QuPath optical density"
IN_UNITS = (
    "total",
    "total_se",
    "mean",
    "mean_se",
    "area_threshold",
    "repeated_total",
)  # measures that have them


def unit_factors(spectra: Array, qupath_units: bool) -> Array:
    """(component,): the amount that gives one of these (component, band) spectra, which peak at 1."""
    lengths = np.linalg.norm(spectra, axis=1)
    return np.where(qupath_units & (lengths > 0), lengths, 1)
