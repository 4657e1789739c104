"""What is known of the bands that a spectrum is measured in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dyesplit.modality.colour import guessed_wavelengths
from dyesplit.vocabulary import Array

EXCITED = 0.25  # of a spectrum's peak: less under some excitation may be only crosstalk


@dataclass(frozen=True)
class Bands:
    """The bands in use. Unless `measured`, `nm` is a guess that only keeps them in order."""

    nm: Array
    excitation: Array  # 0 where unknown
    measured: bool
    is_rgb: bool
    names: tuple[str | None, ...] = ()  # of the dye that each is meant for; empty if none has one
    blank: Mapping[str, tuple[int, float]] = field(default_factory=dict)  # dye -> blank band and its nm

    @classmethod
    def of(cls, wavelengths: Array | None, excitation: Array | None, is_rgb: bool, used: Array) -> Bands:
        lasers = np.zeros(len(used))
        if wavelengths is None or not np.isfinite(np.asarray(wavelengths, float)[used]).all():
            is_rgb = is_rgb and len(used) == 3
            guess = guessed_wavelengths(len(used), is_rgb)
            return cls(guess[used], lasers[used], False, is_rgb and bool(used.all()))
        lasers = lasers if excitation is None else np.nan_to_num(np.asarray(excitation, float))
        return cls(np.asarray(wavelengths, float)[used], lasers[used], True, False)

    def with_blank(self, dyes: Mapping[int, str], wavelengths: Array | None, count: int) -> Bands:
        """With the dyes of some more bands, by their index among all `count`, that show nothing."""
        nm = np.asarray(wavelengths, float) if self.measured else guessed_wavelengths(count, False)
        return replace(self, blank={name: (band, nm[band]) for band, name in sorted(dyes.items())})

    @property
    def one_excitation(self) -> bool:
        """A wavelength that repeats gives away a second excitation, even if the file does not."""
        return bool(np.ptp(self.excitation) == 0) and len(set(self.nm.tolist())) == self.nm.size

    def peaks(self, spectra: Array) -> Array:
        """Each spectrum's highest band, nudged towards its centre so that a shared peak keeps an order.

        Only the bluest light that excites the dye counts, since a redder one's bands may start past its peak.
        """
        weights = spectra.clip(0) + 1e-12
        excited = weights >= EXCITED * weights.max(axis=1, keepdims=True)
        weights *= self.excitation == np.where(excited, self.excitation, np.inf).min(axis=1, keepdims=True)
        return np.asarray(self.nm[weights.argmax(axis=1)] + 1e-6 * (weights @ self.nm) / weights.sum(axis=1))
