"""Whether two components are two dyes, or shades of one whose colour varies.

A dye's colour wanders to both sides of its usual one, mostly as a shift along the spectrum. So the share of
one shade in the pair's spots has a bell's shape. With two dyes it is lopsided, or has a peak at each end.
A fit can also cut a real dye's spectrum into slices, whose maps are then all but the same.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.methods.auto.spectral.calibration import chance, log_odds
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.metrics import spectral_angle, unit_length
from dyesplit.vocabulary import Array

FARTHEST_DEGREES, LEAST_OVERLAP = 55.0, 0.7  # a pair is asked about if it meets either


class Shades(NamedTuple):
    """The pairs that are alike enough to be asked."""

    pairs: Array  # (2, pair): rows of the spectra, the earlier first
    signs: dict[str, Array]

    @property
    def chances(self) -> Array:
        """(pair,): that each is one dye."""
        return np.asarray(
            1 - chance(-log_odds("shifts", self.signs)) * chance(-log_odds("slices", self.signs))
        )


def find_shades(unmixed: Unmixed, held: int) -> Shades:
    """Two of the `held` first spectra are never a pair."""
    degrees = spectral_angle(unmixed.in_bands[:, None], unmixed.in_bands)
    # A fit can cut one dye's spectrum into slices, which are unlike in colour and alike in their maps.
    maps = unit_length(unmixed.amounts[: unmixed.count] * np.sqrt(unmixed.evidence.spots.plain_weight))
    is_pair = np.triu((degrees < FARTHEST_DEGREES) | (maps @ maps.T > LEAST_OVERLAP), 1) & (
        np.arange(unmixed.count) >= held
    )
    is_pair &= ~(unmixed.signed | unmixed.signed[:, None])
    pairs = np.array(np.nonzero(is_pair))
    peaks, clear = unmixed.peaks[pairs], unmixed.clear_amounts[pairs].min(axis=0)
    overlap, deviation, skew, kurtosis = _shape_of_shares(unmixed, pairs)
    return Shades(
        pairs,
        {
            "angle": (degrees[is_pair] / 30).clip(0, 2) ** 2,
            "range": (deviation * degrees[is_pair] / 10).clip(0, 3),
            "same_map": (overlap - 0.75).clip(0, 0.25) * 4,
            "skew": np.abs(skew).clip(0, 2),
            "kurtosis": np.abs(np.log((kurtosis - skew**2).clip(1, 8) / 3)),
            "overlap": overlap.clip(0, 1),
            "shift": _likeness_to_shift(unmixed, pairs) ** 4,
            "clarity": np.log(clear + 1e-9).clip(1, 4) - 3,
            "imbalance": np.abs(np.log(peaks[0] / peaks[1])).clip(0, 3),
            "background": np.asarray(unmixed.widespread[pairs].any(axis=0), float),
        },
    )


def _shape_of_shares(unmixed: Unmixed, pairs: Array) -> tuple[Array, Array, Array, Array]:
    """The cosine between each pair's amounts, and the deviation, skew and kurtosis of one's share."""
    spots, amounts, tiny = unmixed.evidence.spots, unmixed.amounts[: unmixed.count], np.float32(1e-20)
    (first, second), noise = amounts[pairs], unmixed.noise[pairs].sum(axis=0)
    total = (first + second).clip(0)
    power = total**2
    weight = (
        spots.plain_weight
        * power
        / (power + np.sum(amounts**2, axis=0) / 10 + tiny)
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

    weight /= weight.sum(axis=1, keepdims=True) + tiny
    off = (first / (total + tiny)).clip(-0.5, 1.5)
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
