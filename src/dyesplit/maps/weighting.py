"""Weights for each pixel's bands, from the shot noise of its fitted signal."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import inlined
from dyesplit.maps.algebra import ONE, ZERO, larger, multiply, packed
from dyesplit.maps.tables import RIDGE, Tables
from dyesplit.modality.variance import relative_variance
from dyesplit.vocabulary import Array

# Of the pixel's largest variance. No spectrum is known well enough to trust a dark band further.
VARIANCE_FLOOR = np.float32(0.01)
_TINY = np.float32(1e-30)
_RIDGE = np.float32(RIDGE)


def spectrum_products(tables: Tables) -> Array:
    """Spectrum i times spectrum j, band by band, for each j <= i: the terms of a Gram matrix."""
    if not tables.reweighted or tables.is_swept:
        return tables.spectra[:0]
    i, j = np.tri(len(tables.lower)).nonzero()
    return np.asarray(tables.spectra[i] * tables.spectra[j])


@inlined
def weigh(tables: Tables, amounts: Array, weights: Array, sums: Array) -> None:
    """Store 1 / variance for each pixel's bands, up to a factor.

    The variance comes from the fit. Taken from the counts, it would favour bands that happened to
    read low, and so bias the maps down.
    """
    n_bands, width, largest = len(tables.bands), sums.shape[1], sums[0]
    multiply(tables.mixing, amounts, weights)
    for p in range(width):
        largest[p] = _TINY
    for b in range(n_bands):
        gain, read, to_density = tables.gain[b], tables.read[b], ONE / tables.weights[b]
        for p in range(width):
            fitted = max(weights[b, p], ZERO)
            variance = relative_variance(fitted, gain, read, to_density, tables.is_density)
            weights[b, p], largest[p] = variance, larger(variance, largest[p])
    for b in range(n_bands):
        for p in range(width):
            floor = VARIANCE_FLOOR * largest[p]
            weights[b, p] = floor / (weights[b, p] + floor)


@inlined
def normal_equations(
    tables: Tables, products: Array, signal: Array, weights: Array, gram: Array, right: Array
) -> None:
    """Fill `gram` and `right` with each pixel's weighted equations. `signal` is overwritten."""
    width = signal.shape[1]
    for b in range(len(tables.bands)):
        for p in range(width):
            signal[b, p] *= weights[b, p]
    multiply(products, weights, gram)
    multiply(tables.spectra, signal, right)
    for i in range(len(tables.lower)):
        diagonal = packed(i, i)
        for p in range(width):
            gram[diagonal, p] += gram[diagonal, p] * _RIDGE + _TINY
