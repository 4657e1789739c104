"""A model's spectra and noise, as the tables that the kernel reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.maps.descent import MOST_COMPONENTS, plan_descent
from dyesplit.maps.pivoting import MOST_PIVOTED
from dyesplit.maps.search import reflection_of
from dyesplit.modality import Modality
from dyesplit.vocabulary import Array

# Past this condition number of the Gram matrix, float32 would lose the maps' fourth digit.
_FLOAT32_CONDITION = 1e3
_PIVOTED_CONDITION = 1e5  # the same for pivots, which start from amounts in the tables' precision
_SWEPT_CONDITION = 3.0  # past this, sweeps can be slower than a search
RIDGE = 1e-12  # makes the minimum unique where spectra are dependent
_NEGLIGIBLE = 1e-7  # float32 spectra that differ by less are one spectrum


class Tables(NamedTuple):
    """K components in the B bands that are used.

    Signal, spectra and noise are weighted, and each spectrum has length 1. The dtype of the tables is
    the precision of the solve.
    """

    bands: Array  # (B,) positions among the image's bands
    reference: Array  # (B,) float32: see Modality.reference
    weights: Array  # (B,)
    gain: Array  # (B,) variance = gain * signal + read
    read: Array  # (B,)
    spectra: Array  # (K, B)
    mixing: Array  # (B, K) its transpose
    unmixing: Array  # (K, B) the pseudo-inverse of mixing
    gram: Array  # (K, K)
    reflection: Array  # (K, K) see reflection_of
    freedom: Array  # (B,) the share of a spike in each band that no spectrum can explain
    lower: Array  # (K,) 0, or minus infinity for a signed component
    to_units: Array  # (K,) turns amounts of these spectra into amounts of the model's
    stepped: Array  # (S,) see plan_descent
    steps: Array  # (S, K)
    rounding: float
    is_density: bool
    bounded: bool  # whether any component is
    is_pivoted: bool  # whether there are too many components for a list of steps, but not for pivots
    is_swept: bool  # whether there are too many for both, and they hardly overlap
    needs_search: bool  # whether none of those will do
    reweighted: bool


def tabulate(
    spectra: Array,
    baseline: Array,
    weights: Array,
    signed: Array,
    gain: Array,
    read: Array,
    *,
    modality: Modality,
    reweighted: bool,
) -> Tables:
    """Scale a model so that neither its units nor the data's matter to the solve."""
    bands = np.flatnonzero(weights)
    weights = weights[bands] / weights.max()
    spectra = spectra[:, bands] * weights
    lengths = np.linalg.norm(spectra, axis=1)
    to_units = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    spectra *= to_units[:, None]
    spectra[abs(spectra) < RIDGE] = 0  # subnormal products are slow
    unmixing = np.linalg.pinv(spectra.T, _NEGLIGIBLE)
    gram = spectra @ spectra.T
    np.fill_diagonal(gram, 1 + RIDGE)
    eigenvalues = np.linalg.eigvalsh(gram)
    condition = eigenvalues[-1] / max(eigenvalues[0], RIDGE)
    precision = np.float32 if condition < _FLOAT32_CONDITION else np.float64
    stepped, steps = plan_descent(gram)
    has_many = len(gram) > MOST_COMPONENTS and not signed.all()
    is_pivoted = has_many and len(gram) <= MOST_PIVOTED and bool(condition < _PIVOTED_CONDITION)
    is_swept = len(gram) > MOST_PIVOTED and (has_many or reweighted) and bool(condition < _SWEPT_CONDITION)
    needs_search = has_many and not (is_pivoted or is_swept)
    tables = {
        "weights": weights,
        "gain": gain[bands] * weights,
        "read": read[bands] * weights**2,
        "spectra": spectra,
        "mixing": spectra.T,
        "unmixing": unmixing,
        "gram": gram,
        "reflection": reflection_of(gram) if needs_search else np.zeros((0, 0)),
        "freedom": 1 - (spectra * unmixing).sum(axis=0),
        "lower": np.where(signed, -np.inf, 0),
        "to_units": to_units,
        "steps": steps,
    }
    return Tables(
        bands=bands,
        reference=modality.reference(baseline[bands]),
        stepped=stepped,
        **{name: np.array(table, precision, order="C") for name, table in tables.items()},
        rounding=2 * float(np.finfo(precision).eps),
        is_density=modality.is_density,
        bounded=not signed.all(),
        is_pivoted=is_pivoted,
        is_swept=is_swept,
        needs_search=needs_search,
        reweighted=reweighted,
    )
