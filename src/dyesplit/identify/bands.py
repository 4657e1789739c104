"""What is known of the bands that a spectrum is measured in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.physics.colour import guessed_wavelengths
from dyesplit.vocabulary import Array


@dataclass(frozen=True)
class Bands:
    """The bands in use. Unless `measured`, `nm` is a guess that only keeps them in order."""

    nm: Array
    measured: bool
    is_rgb: bool
    one_excitation: bool

    @classmethod
    def of(cls, wavelengths: Array | None, excitation: Array | None, is_rgb: bool, used: Array) -> Bands:
        if wavelengths is None or not np.isfinite(np.asarray(wavelengths, float)[used]).all():
            is_rgb = is_rgb and len(used) == 3
            return cls(guessed_wavelengths(len(used), is_rgb)[used], False, is_rgb and bool(used.all()), True)
        nm = np.asarray(wavelengths, float)[used]
        lasers = set() if excitation is None else {x for x in np.asarray(excitation)[used].tolist() if x > 0}
        return cls(nm, True, False, len(lasers) < 2 and len(set(nm.tolist())) == nm.size)

    def peaks(self, spectra: Array) -> Array:
        """Each spectrum's highest band, nudged towards its centre so that a shared peak keeps an order."""
        weights = spectra.clip(0) + 1e-12
        centres = weights @ self.nm / weights.sum(axis=1)
        return np.asarray(self.nm[spectra.argmax(axis=1)] + 1e-4 * centres)
