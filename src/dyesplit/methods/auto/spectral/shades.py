"""Whether two components are two dyes, or shades of one whose colour varies.

A dye's colour wanders to both sides of its usual one, mostly as a shift along the spectrum. So the share of
one shade in the pair's spots has a bell's shape, and the two maps have the same fine detail. With two dyes
the share is lopsided, or has a peak at each end, and each map has places of its own.
A fit can also cut a real dye's spectrum into slices, whose maps are then all but the same.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.methods.auto.spectral.calibration import chance, shade_log_odds
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.metrics import spectral_angle, unit_length
from dyesplit.vocabulary import Array

FARTHEST_DEGREES, LEAST_OVERLAP = 55.0, 0.7  # a pair is asked about if it meets either
TINY = np.float32(1e-20)


class Shades(NamedTuple):
    """The pairs that are alike enough to be asked."""

    pairs: Array  # (2, pair): rows of the spectra, the earlier first
    signs: dict[str, Array]
    chances: Array  # (pair,): that each is one dye


def find_shades(unmixed: Unmixed, held: int) -> Shades:
    """Two of the `held` first spectra are never a pair."""
    degrees = spectral_angle(unmixed.in_bands[:, None], unmixed.in_bands)
    amounts, spots = unmixed.amounts[: unmixed.count], unmixed.evidence.spots
    # A fit can cut one dye's spectrum into slices, which are unlike in colour and alike in their maps.
    maps = unit_length(amounts * np.sqrt(spots.plain_weight))
    is_pair = np.triu((degrees < FARTHEST_DEGREES) | (maps @ maps.T > LEAST_OVERLAP), 1) & (
        np.arange(unmixed.count) >= held
    )
    is_pair &= ~(unmixed.signed | unmixed.signed[:, None])
    pairs = np.array(np.nonzero(is_pair))
    if not pairs.size:
        return Shades(pairs, {}, np.zeros(0))
    overlap, deviation, skew, kurtosis = _shape_of_shares(unmixed, pairs)
    deviations = amounts / np.sqrt(unmixed.noise[: unmixed.count] + amounts**2 / 100)  # at most 10
    negative = np.sqrt((np.minimum(amounts, 0) ** 2 @ spots.weight) / (amounts**2 @ spots.weight + TINY))
    evenly = np.full(unmixed.placed_amounts.shape[1], 1 / unmixed.placed_amounts.shape[1])
    signs = {
        "angle": (degrees[is_pair] / 30).clip(0, 2) ** 2,
        "shift": _likeness_to_shift(unmixed, pairs) ** 4,
        "range": (deviation * degrees[is_pair] / 10).clip(0, 3),
        "skew": np.abs(skew).clip(0, 2),
        "kurtosis": np.abs(np.log((kurtosis - skew**2).clip(1, 8) / 3)),
        "overlap": 2 * overlap.clip(0, 1),
        "same_detail": 2 * _shared_detail(unmixed, pairs),
        "smooth_share": 2 * _smoothness_of_share(unmixed, pairs),
        "clarity": np.log(unmixed.clear_amounts[pairs].min(axis=0) + 1e-9).clip(1, 4) - 3,
        "one_sided": _skew(deviations, spots.plain_weight)[pairs].min(axis=0).clip(-1, 2),
        "patchy": np.arcsinh(_skew(unmixed.placed_amounts, evenly)[pairs].min(axis=0)).clip(-1, 3) - 1,
        "negative": 4 * negative[pairs].max(axis=0),
        "background": np.asarray(unmixed.widespread[pairs].any(axis=0), float),
    }
    return Shades(pairs, signs, chance(shade_log_odds(signs)))


def _skew(rows: Array, weight: Array) -> Array:
    off = rows - (rows @ weight)[:, None]
    squares = off * off
    return np.asarray((squares * off) @ weight / (squares @ weight + 1e-12) ** 1.5)


def _shared_detail(unmixed: Unmixed, pairs: Array) -> Array:
    """The correlation of each pair's fine detail within a window, where the pair's is clear."""
    covariance, signal, noise = unmixed.detail
    first, second = signal[pairs]
    total = first + second
    clear = total / (total + 4 * noise[pairs].sum(axis=0))
    weight = unmixed.evidence.windows.weight * clear**2 / (total + signal.sum(axis=0) / 10)
    most = np.vecdot(weight, np.sqrt(first * second)) + TINY
    return np.asarray((np.vecdot(weight, covariance[*pairs]) / most).clip(-1, 1))


def _smoothness_of_share(unmixed: Unmixed, pairs: Array) -> Array:
    """The correlation of one's share in each pair, between places a few pixels apart."""
    evidence, count = unmixed.evidence, unmixed.count
    amounts = (unmixed.unmixing[:count] @ evidence.places).astype(np.float32)
    first = amounts[:, pairs[0]]
    total = (first + amounts[:, pairs[1]]).clip(0)
    power = total.min(axis=0) ** 2
    noise = (unmixed.noise_gain[:count] @ evidence.place_variance)[pairs].sum(axis=0)
    floor = (9 * noise + power.max(axis=1) / 100).astype(np.float32)[:, None] + TINY
    weight = (power / (power + floor)) ** 2 * power / (
        power + np.sum(amounts[0] ** 2, axis=0) / 10 + TINY
    ) + TINY
    weight /= weight.sum(axis=1, keepdims=True)
    share = (first / (total + TINY)).clip(-0.5, 1.5)
    here, there = unit_length((share - np.vecdot(weight, share)[..., None]) * np.sqrt(weight))
    return np.asarray(np.vecdot(here, there))


def _shape_of_shares(unmixed: Unmixed, pairs: Array) -> tuple[Array, Array, Array, Array]:
    """The cosine between each pair's amounts, and the deviation, skew and kurtosis of one's share."""
    spots, amounts = unmixed.evidence.spots, unmixed.amounts[: unmixed.count]
    (first, second), noise = amounts[pairs], unmixed.noise[pairs].sum(axis=0)
    total = (first + second).clip(0)
    power = total**2
    weight = (
        spots.plain_weight
        * power
        / (power + np.sum(amounts**2, axis=0) / 10 + TINY)
        * power
        / (power + 9 * noise)
    )

    scaled, (one, other) = weight / (power + noise), unmixed.from_bands[pairs]
    band_noise = scaled @ spots.variance.T
    cross, *sizes = (
        np.vecdot(scaled * a, b) - np.sum(band_noise * left * right, axis=1)
        for a, b, left, right in (
            (first, second, one, other),
            (first, first, one, one),
            (second, second, other, other),
        )
    )

    weight /= weight.sum(axis=1, keepdims=True) + TINY
    off = (first / (total + TINY)).clip(-0.5, 1.5)
    off -= np.vecdot(weight, off)[:, None]
    squares = off * off
    weight *= squares
    variance = weight.sum(axis=1) + 1e-9
    overlap = cross / np.sqrt(np.prod(np.clip(sizes, 1e-12, None), axis=0))
    return (
        overlap,
        np.sqrt(variance),
        np.vecdot(weight, off) / variance**1.5,
        np.vecdot(weight, squares) / variance**2,
    )


def _likeness_to_shift(unmixed: Unmixed, pairs: Array) -> Array:
    """The cosine between the step from one spectrum to the other and a shift of it, for the likelier way."""
    evidence, spectra = unmixed.evidence, unmixed.spectra[pairs]
    shifts = (unmixed.in_bands @ evidence.derivative.T @ evidence.subspace.into.T)[pairs]
    shift, step = (each - spectra * np.vecdot(each, spectra)[..., None] for each in (shifts, spectra[::-1]))
    return np.asarray(np.abs(np.vecdot(unit_length(shift), unit_length(step))).max(axis=0))
