"""Amounts in pixels that have saturated bands: from the other bands, or else a lower bound."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from dyesplit.vocabulary import Array

# The weight of a saturated band. It decides only what the other bands show at under a twentieth of its
# strength, where an error in the spectra would outweigh them.
CLIPPED_WEIGHT = 0.005
SENSITIVITY = 0.01  # an amount that moves by more than this per unit of clipped signal depends on it
LEAST_OVEREXPOSURE, MOST_OVEREXPOSURE = 16.0, 1e4  # times its limit that a saturated band is allowed to be
TRUSTED_SHARE = 0.03  # of its peak: a fainter part of a spectrum is not known well enough to divide by
BRIGHT = 0.5, 0.95  # shares of the amount that saturates, which mark a dye as one that may, or does, do so
_ALLOWANCE = 1.25  # for other dyes' light in the saturated bands
_RANK_TOLERANCE = 1e-7
_CACHED_PATTERNS = 1024


class Solution(NamedTuple):
    """For n pixels that have the same bands saturated."""

    amounts: Array  # (component, n)
    unmixing: Array  # (component, band): what carries the bands' noise into the amounts
    is_bound: Array  # (component,): whether the amounts are only lower bounds
    possible: Array  # (component, n): the amounts if the bands are only just saturated, or the bounds if more


class Exposure(NamedTuple):
    """What a sample shows of the pixels near saturation."""

    brightest: Array  # (component,): the highest amount where at most one band is saturated
    overexposure: Array  # (band,): how many times its limit the signal may reach


def unmixing_matrix(spectra: Array, weights: Array) -> Array:
    """(component, band): weighted least squares, as a linear map from signal to amounts."""
    lengths = np.linalg.norm(spectra * weights, axis=1, keepdims=True)
    lengths[lengths == 0] = 1
    return np.asarray(np.linalg.pinv((spectra * weights / lengths).T, _RANK_TOLERANCE) * weights / lengths)


class SaturationSolver:
    """For (component, band) spectra, and each band's weight and the signal at which it saturates.

    `sample` gives the (band, n) signal of some of the image's pixels, if that is needed.
    """

    def __init__(self, spectra: Array, weights: Array, limits: Array, sample: Callable[[], Array]) -> None:
        self.spectra, self.weights, self.limits = spectra, weights, limits
        self.peaks = spectra.argmax(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.onsets = np.where(spectra > 0, limits / spectra, np.inf)  # amounts that saturate each band
        self._unmixing = lru_cache(_CACHED_PATTERNS)(self._unmixing_without)
        self._exposure = cache(lambda: self._exposure_in(sample()))
        self._last_solved = cache(self._last_amount_solved)

    def __call__(self, signal: Array, saturated: Array) -> Solution:
        """Solve (band, n) signal whose (band,) `saturated` bands are at their limits."""
        unmixing, is_bound = self._unmixing(saturated.tobytes())
        amounts = unmixing @ np.where(saturated[:, None], self.limits[:, None], signal)
        # A saturated band hides how bright its dye is, and so how much of the other bands is its leak.
        leaks, limits = np.maximum(-unmixing[:, saturated], 0), self.limits[saturated]
        is_seen = self.spectra > TRUSTED_SHARE  # a band is open if some dye in it shows in no sound band
        is_open: Array = (~is_seen[:, ~saturated].any(axis=1)) @ is_seen[:, saturated]
        overexposure = np.full(len(limits), LEAST_OVEREXPOSURE)
        if (leaks[:, is_open] * MOST_OVEREXPOSURE > SENSITIVITY * LEAST_OVEREXPOSURE).any():
            overexposure[is_open] = self._exposure().overexposure[saturated][is_open]
            is_bound = is_bound | (leaks @ overexposure > SENSITIVITY * LEAST_OVEREXPOSURE)
        # Even their small weight would pass some of the clipped signal to a faint dye.
        clipped = (self.spectra[:, saturated].T @ amounts - limits[:, None]).clip(0)
        amounts += (unmixing[:, saturated] * ~is_bound[:, None]) @ clipped
        if not is_bound.any():
            return Solution(amounts, unmixing, is_bound, amounts)
        is_cause, most = is_bound & saturated[self.peaks], self._most(signal, saturated)
        last_solved = np.array([self._last_solved(k) if is_cause[k] else np.inf for k in range(len(amounts))])
        is_past = is_cause & (saturated | (self.onsets > last_solved[:, None])).all(axis=1)
        suspects = self._suspects(most, saturated, is_past)

        reach = self.spectra[:, saturated].T @ np.where(np.isinf(most), 0, most) / limits[:, None]
        reach = np.where(is_open[:, None], overexposure[:, None], _ALLOWANCE * reach)
        # The wider allowance keeps the noise of a faint dye, which is cut at 0, from adding up.
        narrow, wide = (leaks * limits @ (reach.clip(least) - 1) for least in (1, LEAST_OVEREXPOSURE))
        bounds = (amounts - np.where(suspects, narrow, wide)).clip(0, last_solved[:, None])

        # A sole cause reads the last amount that could be solved, so that it does not fall as it brightens.
        is_sole = suspects & (suspects.sum(axis=0) == 1)
        for k in np.flatnonzero(is_sole.any(axis=1)).tolist():
            solved = np.minimum(last_solved[k], most[k]) * (last_solved[k] > self.onsets[k].min())
            least = np.maximum(solved, self._first_to_saturate(k, amounts, saturated))
            bounds[k] = np.maximum(bounds[k], least * is_sole[k])
        bounds = np.where(is_bound[:, None], bounds, amounts)
        return Solution(bounds, unmixing, is_bound, np.maximum(amounts, bounds))

    def _most(self, signal: Array, saturated: Array) -> Array:
        """(component, n): the most of each that the other bands leave room for, or infinity."""
        most = np.zeros((len(self.spectra), signal.shape[1]))
        for k in np.flatnonzero(self.spectra[:, saturated].any(axis=1)):
            seen = ~saturated & (self.spectra[k] > TRUSTED_SHARE)
            most[k] = (signal[seen] / self.spectra[k, seen, None]).min(axis=0, initial=np.inf).clip(0)
        return most

    def _suspects(self, most: Array, saturated: Array, candidates: Array) -> Array:
        """(component, n): which of the (component,) candidates may have saturated each pixel.

        Of several, those stay that could give the pixel alone, and then those that are bright elsewhere.
        """
        needed = (self.limits / self.spectra.clip(TRUSTED_SHARE))[:, saturated].max(axis=1, keepdims=True)

        def narrowed(suspects: Array, keep: Array) -> Array:
            return np.asarray(suspects & (keep | ~(suspects & keep).any(axis=0)))

        suspects = narrowed(candidates[:, None], needed <= _ALLOWANCE * most)
        for share in BRIGHT if (suspects.sum(axis=0) > 1).any() else ():
            is_bright = self._exposure().brightest >= share * self.onsets.min(axis=1)
            suspects = narrowed(suspects, is_bright[:, None])
        return suspects

    def _first_to_saturate(self, k: int, amounts: Array, saturated: Array) -> Array:
        """(n,): the amount of this component that saturates a band, together with the others' light."""
        band = self.onsets[k].argmin()
        shares = np.where(np.arange(len(amounts)) == k, 0, self.spectra[:, band] / self.limits[band])
        others = shares @ amounts.clip(0)
        if saturated.sum() > 1 and others.max() > SENSITIVITY:  # its own leak then passes for the others
            others = shares @ amounts.clip(0, self._exposure().brightest[:, None])
        return np.asarray(self.onsets[k, band] * (1 - others * (others > SENSITIVITY)))

    def _exposure_in(self, signal: Array) -> Exposure:
        """Each doubling past a band's limit is taken to hold as many pixels as the last one under it."""
        limits = self.limits[:, None].astype(signal.dtype)
        saturated = signal >= limits
        under = np.count_nonzero(~saturated & (signal > limits / 2), axis=1)
        doublings = (saturated.sum(axis=1) / under.clip(0.1)).clip(max=np.log2(MOST_OVEREXPOSURE))
        amounts = unmixing_matrix(self.spectra, self.weights) @ signal[:, saturated.sum(axis=0) < 2]
        return Exposure(amounts.max(axis=1, initial=0), np.maximum(2**doublings, LEAST_OVEREXPOSURE))

    def _unmixing_without(self, pattern: bytes) -> tuple[Array, Array]:
        saturated = np.frombuffer(pattern, bool)
        unmixing = unmixing_matrix(self.spectra, self.weights * np.where(saturated, CLIPPED_WEIGHT, 1))
        return unmixing, (abs(unmixing[:, saturated]).sum(axis=1) > SENSITIVITY) | (
            saturated.all() & self.spectra.any(axis=1)
        )

    def _last_amount_solved(self, k: int) -> float:
        """The amount of this component alone from which too many bands are saturated to tell it."""
        onsets = np.unique(self.onsets[k][np.isfinite(self.onsets[k])])
        for amount in onsets:
            if self._unmixing((self.onsets[k] <= amount).tobytes())[1][k]:
                return float(amount)
        return float(onsets.max(initial=0))
