"""Amounts that may be summed: linear in the signal, so that noise cancels where maps would clip it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dyesplit.maps import Flag, MapSolver
from dyesplit.measure.saturation import SaturationSolver, unmixing_matrix
from dyesplit.modality import Modality
from dyesplit.modality.signal import LEAST_TRANSMITTANCE
from dyesplit.vocabulary import Array

_NO_READING = np.uint8(Flag.NOT_FINITE | Flag.OUTSIDE | Flag.MASKED)
_HALF_A_COUNT = 0.5  # less light than this is rounded to 0


class Saturated(NamedTuple):
    """The n saturated pixels of a block."""

    places: Array  # (n,) rising positions in the flattened block
    extra_variance: Array  # (component, n), beyond that of a sound pixel with the same amounts
    is_bound: Array  # (component, n): whether the amount is only a lower bound
    possible: Array  # (component, n): an amount that would also explain the pixel, and is no less


class Amounts(NamedTuple):
    values: Array  # (component, pixel) float32; 0 where not counted
    counted: Array  # (pixel,) booleans
    saturated: Saturated | None


class AmountSolver:
    """Least squares without bounds, and the noise that it leaves.

    A band's variance is `gain * signal + read`. An amount's is then `shot @ amounts + dark`.
    `sample` draws (band, n) raw pixels of the image. It is called only if saturation leaves a doubt.
    """

    def __init__(
        self,
        spectra: Array,
        modality: Modality,
        baseline: Array,
        *,
        weights: Array,
        gain: Array,
        read: Array,
        ceiling: float,
        band_ceilings: Array | None = None,
        dtype: np.dtype[np.generic],
        sample: Callable[[], Array],
    ) -> None:
        used = (weights > 0) & ((baseline != 0) | (not modality.is_density))
        self._solve = MapSolver(
            spectra, modality, baseline, solver="least-squares", weights=weights, ceiling=ceiling
        ).with_ceilings(band_ceilings)
        self.modality, self.spectra = modality, spectra[:, used]
        self._used, self._baseline, self._gain, self._read = used, baseline[used], gain[used], read[used]
        squares = unmixing_matrix(self.spectra, weights[used]) ** 2
        self._squares, self.dark = squares, squares @ self._read
        self.shot = squares * self._gain @ self.spectra.T
        self.one_photon = squares @ self._gain**2  # the variance that it adds, if in every band
        self.mean_signal_deviation = float(
            np.sqrt(self._read.sum()) / used.sum()
        )  # over the bands, with no dye
        is_whole = dtype.kind in "iu"
        if modality.is_density:
            self._limit = LEAST_TRANSMITTANCE * self._baseline
            last = np.maximum(self._limit, _HALF_A_COUNT * is_whole)
        else:
            last = self._limit = np.full(
                used.sum(), min(ceiling, np.iinfo(dtype.name).max if is_whole else np.inf)
            )
            if band_ceilings is not None:
                last = self._limit = np.fmin(last, band_ceilings[used])
        limits = modality.signal_from_raw(last, self._baseline).astype(float)
        self._from_other_bands = SaturationSolver(
            self.spectra, weights[used], limits, lambda: self._signal_of(sample())
        )

    def __call__(self, raw: Array, flags: Array) -> Amounts:
        """Solve (band, row, x) pixels, given the (row, x) flags of their maps."""
        if flags[0, 0] & _NO_READING and (flags & _NO_READING).all():  # as on glass that is skipped
            return Amounts(
                np.zeros((len(self.spectra), flags.size), np.float32), np.zeros(flags.size, bool), None
            )
        values, own_flags = self._solve(raw)
        values = values.reshape(len(values), flags.size)
        own_flags &= np.uint8(Flag.SATURATED | Flag.NOT_FINITE)
        if own_flags.any():  # a pixel that is only hot may be stuck at the ceiling
            flags = flags | own_flags * (flags != Flag.HOT.value)
        flags = flags.ravel()
        if not flags.any():
            return Amounts(values, np.ones(len(flags), bool), None)
        # Clipping distorts a pixel's colour, so a saturated one may also have been called hot.
        is_saturated = (flags & (_NO_READING | np.uint8(Flag.SATURATED))) == Flag.SATURATED.value
        counted = (flags == 0) | is_saturated
        values *= counted
        if not len(places := np.flatnonzero(is_saturated)) or not len(values):
            return Amounts(values, counted, None)
        pixels = raw[:, places // raw.shape[2], places % raw.shape[2]][self._used]
        values[:, places], *rest = self._saturated(pixels)
        return Amounts(values, counted, Saturated(places, *rest))

    def _signal_of(self, raw: Array) -> Array:
        """In the used bands, of the (band, n) pixels that have a reading."""
        has_reading = self._solve(raw)[1] & _NO_READING == 0
        return self.modality.signal_from_raw(raw[self._used][:, has_reading], self._baseline)

    def _saturated(self, raw: Array) -> tuple[Array, Array, Array, Array]:
        signal = self.modality.signal_from_raw(raw, self._baseline)
        raw, limit = raw.astype(np.float32), self._limit[:, None].astype(np.float32)
        clipped = raw <= limit if self.modality.is_density else raw >= limit
        keys = np.packbits(clipped, axis=0)
        order = np.lexsort(keys)
        changes = np.flatnonzero((np.diff(keys[:, order], axis=1) != 0).any(axis=0)) + 1
        amounts, extra, possible = np.empty((3, len(self.spectra), raw.shape[1]))
        is_bound = np.empty(amounts.shape, bool)
        for group in np.split(order, changes):
            solved = self._from_other_bands(signal[:, group], clipped[:, group[0]].copy())
            variance = self._gain[:, None] * (self.spectra.T @ solved.amounts) + self._read[:, None]
            amounts[:, group], is_bound[:, group] = solved.amounts, solved.is_bound[:, None]
            extra[:, group] = (solved.unmixing**2 - self._squares) @ variance
            possible[:, group] = solved.possible
        return amounts, extra, is_bound, possible
