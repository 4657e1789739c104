"""Small operations on the rows of spectra and maps."""

from __future__ import annotations

import numpy as np

from dyesplit.maps import MapSolver
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array, Kind


def off_span(pixels: Array, spectra: Array) -> Array:
    """What is left of (band, n) pixels at right angles to some spectra."""
    basis = np.linalg.qr(spectra.T)[0]
    return np.asarray(pixels - basis @ (basis.T @ pixels))


def nnls(spectra: Array, signal: Array, less: Array | float = 0.0) -> Array:
    """The exact non-negative (component, ...) maps of a (band, ...) signal, less a constant spectrum."""
    solver = MapSolver(spectra.astype(float), "fluorescence", np.zeros(len(signal)) + less)
    return solver(signal[:, None])[0][:, 0]


def sparsity_from_sums(totals: Array, squares: Array, count: int) -> Array:
    """Hoyer's sparsity of non-negative rows of that length, from their sums and sums of squares."""
    root = np.sqrt(max(count, 2))
    return np.asarray((root - totals / np.sqrt(squares + 1e-60)) / (root - 1))


def kinds_by_spread(maps: Array, n_dyes: int) -> tuple[Kind, ...]:
    """The sparsest (component, n) maps are the dyes, and any other is autofluorescence."""
    spread = unit_length(maps).sum(axis=1)
    return tuple("dye" if rank < n_dyes else "autofluorescence" for rank in spread.argsort().argsort())
