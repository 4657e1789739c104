"""Measures of spectra and maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dyesplit.errors import InputError
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def unit_length(spectra: ArrayLike) -> Array:
    """Scale along the last axis to length 1. Zeros stay zeros."""
    spectra = np.asarray(spectra, float)
    length = np.sqrt(np.vecdot(spectra, spectra))[..., None]
    return np.asarray(spectra / (length + (length == 0)))


def spectral_angle(first: ArrayLike, second: ArrayLike) -> Array:
    """The angle between spectra in degrees (not radians), whatever their brightness.

    Parameters
    ----------
    first, second : array_like of shape (..., band)
        Other axes broadcast, so `spectral_angle(a[:, None], b)` compares every pair.

    Returns
    -------
    ndarray of shape (...)
        From 0 to 180 degrees. A spectrum of zeros is 90 degrees from any other.

    Examples
    --------
    >>> from dyesplit import spectral_angle
    >>> spectral_angle([[1, 0], [2, 2]], [1, 1]).round(3).tolist()
    [45.0, 0.0]
    """
    first, second = unit_length(first), unit_length(second)
    if first.shape[-1] != second.shape[-1]:
        raise InputError(
            f"spectra of {first.shape[-1]} and {second.shape[-1]} bands cannot be compared; "
            "resample them to the same bands, along the last axis"
        )
    # Unlike the arc cosine, this keeps its precision near 0.
    apart, together = np.linalg.norm(first - second, axis=-1), np.linalg.norm(first + second, axis=-1)
    degrees: Array = np.degrees(2 * np.arctan2(apart, together)) + 90 * (apart + together == 0)
    return degrees


def rmse(first: ArrayLike, second: ArrayLike) -> float:
    """The root of the mean squared difference between two arrays.

    Parameters
    ----------
    first, second : array_like
        Of any one shape.

    Returns
    -------
    float
        In the arrays' units.

    Examples
    --------
    >>> from dyesplit import rmse
    >>> rmse([0, 0], [3, -3])
    3.0
    """
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.shape != second.shape:
        raise InputError(f"shapes {first.shape} and {second.shape} differ; compare arrays of one shape")
    return float(np.sqrt(np.mean((first - second) ** 2)))


def hoyer_sparsity(values: ArrayLike) -> float:
    """Hoyer's sparsity, (sqrt(n) - L1 / L2) / (sqrt(n) - 1) over n values.

    Parameters
    ----------
    values : array_like
        Of any shape and units, such as a map.

    Returns
    -------
    float
        From 0, if all are of one size, to 1, if at most one is not 0.

    Examples
    --------
    >>> from dyesplit import hoyer_sparsity
    >>> hoyer_sparsity([2, 2, 2, 2]), hoyer_sparsity([0, 0, 5, 0])
    (0.0, 1.0)
    """
    sizes = np.abs(unit_length(np.ravel(values)))
    if sizes.size < 2 or not sizes.any():
        return 1.0
    root = np.sqrt(sizes.size)
    return float(np.clip((root - sizes.sum()) / (root - 1), 0, 1))


def best_pairs(cost: Array) -> list[tuple[int, int]]:
    """The (row, column) pairs, each row and column at most once, as many as can be, of least total cost.

    SciPy has this, but importing it takes longer than a whole fit. Each row joins along the cheapest
    chain of swaps, found by Bellman-Ford.
    """
    if cost.shape[0] > cost.shape[1]:
        return sorted((row, column) for column, row in best_pairs(cost.T))
    costs = cost.tolist()
    if len(set(cheapest := [own.index(min(own)) for own in costs])) == len(costs):
        return list(enumerate(cheapest))
    holder: dict[int, int] = {}
    for row, own in enumerate(costs):
        price, chain = list(own), [[column] for column in range(len(own))]
        pending = list(holder)
        while pending:
            freed = pending.pop(0)
            moved = costs[holder[freed]]
            for column, step in enumerate(moved):
                if column not in chain[freed] and price[freed] + step - moved[freed] < price[column]:
                    price[column] = price[freed] + step - moved[freed]
                    chain[column] = [*chain[freed], column]
                    if column in holder and column not in pending:
                        pending.append(column)
        for column in chain[min((c for c in range(len(own)) if c not in holder), key=price.__getitem__)]:
            holder[column], row = row, holder.get(column, -1)
    return sorted((row, column) for column, row in holder.items())
