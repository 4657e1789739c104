"""Lee and Seung's multiplicative updates, which lower the squared error and keep every zero."""

from __future__ import annotations

import numpy as np

from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

FLOOR = 1e-9  # for pixels that peak at 1


def update_maps(pixels: Array, spectra: Array, maps: Array, times: int = 1) -> None:
    """Change (component, n) maps in place."""
    spectra = spectra.astype(np.float32)
    wanted, gram = np.maximum(spectra @ pixels, FLOOR), spectra @ spectra.T
    for _ in range(times):
        maps *= wanted / (gram @ maps + FLOOR)
        maps *= maps > FLOOR**2  # smaller numbers soon become denormal, and slow


def updated_spectra(pixels: Array, spectra: Array, maps: Array) -> Array:
    """The next spectra, of unit length; the maps are rescaled in place to match."""
    # The floor lets a band that starts at 0 grow.
    spectra = np.maximum(spectra, FLOOR)
    spectra *= (maps @ pixels.T + FLOOR) / (maps @ maps.T @ spectra + FLOOR)
    maps *= np.linalg.norm(spectra, axis=1, keepdims=True).astype(np.float32)
    return unit_length(spectra)
