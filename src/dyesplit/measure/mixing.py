"""The linear model and its noise, for judging the mean signals of cells."""

from __future__ import annotations

import numpy as np

from dyesplit.maps import MapSolver
from dyesplit.measure.saturation import unmixing_matrix
from dyesplit.modality import Modality
from dyesplit.vocabulary import Array


class Mixing:
    """(component, band) spectra in the bands that are used. A pixel's variance is gain * signal + read."""

    def __init__(
        self, spectra: Array, signed: Array, modality: Modality, *, weights: Array, gain: Array, read: Array
    ) -> None:
        self.modality, self.spectra, self.signed = modality, spectra.astype(np.float32), signed
        self.weights, self.gain = (weights / weights.max()).astype(np.float32), gain.astype(np.float32)
        self.read = (read + gain**2).astype(np.float32)  # a photon counter's dark is not free of noise
        self.unmixing = unmixing_matrix(spectra, weights).astype(np.float32)
        self._bounded = MapSolver(
            spectra, "fluorescence", np.zeros(len(read)), weights=weights, signed=signed
        )

    def residuals(self, signal: Array) -> Array:
        """(band, n): what no possible amounts explain of the signal, weighted."""
        return np.asarray((signal - self.spectra.T @ self._bounded(signal)[0]) * self.weights[:, None])

    def variance(self, factors: Array, signal: Array, pixels: float) -> Array:
        """The variance of `factors @ signal`, where each column is the mean of so many pixels."""
        squares = factors**2
        shot = ((squares * self.gain) @ signal).clip(0)
        return np.asarray((shot + squares @ self.read) / np.float32(pixels))
