"""Weights for each pixel's bands, from the shot noise of its fitted signal."""

from __future__ import annotations

import numpy as np

from dyesplit.maps.lanes import Lanes, inlined
from dyesplit.maps.problem import RIDGE, Problem
from dyesplit.maps.rows import Rows, filled, multiply
from dyesplit.vocabulary import Array

# Of the pixel's largest variance. No spectrum is known well enough to trust a dark band further.
_VARIANCE_FLOOR = 0.01
_TINY = 1e-30


def spectrum_products(problem: Problem) -> Array:
    """Spectrum i times spectrum j, band by band, for each j <= i: the terms of a Gram matrix."""
    i, j = np.tril_indices(len(problem.spectra) if problem.reweighted else 0)
    return np.asarray(problem.spectra[i] * problem.spectra[j])


@inlined
def reweigh(
    problem: Problem, products: Array, signal: Rows, amounts: Rows, system: Rows, weights: Rows
) -> None:
    """Fill `system` with each pixel's normal equations, weighted by 1 / variance.

    The variance comes from the fit. Taken from the counts, it would favour bands that happened to
    read low, and so bias the maps down.
    """
    k, n_bands = problem.spectra.shape
    multiply(problem.mixing, amounts, weights)
    largest = filled(weights, _TINY)
    for b in range(n_bands):
        fitted = max(weights[b], 0.0)
        if problem.brightfield:
            weights[b] = _attenuation(fitted * (1 / problem.weights[b]))
        else:
            weights[b] = problem.gain[b] * fitted + problem.read[b]
        largest = max(weights[b], largest)
    floor = _VARIANCE_FLOOR * largest
    for b in range(n_bands):
        weights[b] = floor / (weights[b] + floor)
    terms = weights + n_bands
    multiply(products, weights, terms)
    for i in range(k):
        for j in range(i):
            system[i * k + j] = system[j * k + i] = terms[j]
        system[i * k + i] = terms[i] * (1 + RIDGE) + _TINY
        terms = terms + (i + 1)
    for b in range(n_bands):
        weights[b] *= signal[b]
    multiply(problem.spectra, weights, system + k * k)


@inlined
def _attenuation(density: Lanes) -> Lanes:
    """10**density, as near as a weight needs: within 1 % up to density 1, and 6 % up to 2."""
    x = min(density, 4.0) * (np.log(10) / 16)
    value = 1.0 + x * (1.0 + 0.5 * x)
    for _ in range(4):
        value *= value
    return value
