"""The noise of each band, measured from the image itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array

SITES, VALUES = 12_000, 250_000  # at most so many neighbourhoods, and neighbourhoods times bands
NOISY = 2.0  # a band is noisy past so many times the median deviation
PRECISION = 1e-4  # noise is never taken as less than this share of the mean signal


@dataclass(frozen=True)
class Noise:
    """Variance = gain * signal + read, in each band. `level` is the signal of a typical pixel."""

    gain: Array
    read: Array
    level: Array

    @property
    def typical(self) -> Array:
        """The variance of a typical pixel."""
        variance: Array = self.gain * self.level + self.read
        return variance

    def band_weights(self) -> Array:
        """1 for an ordinary band and less for a noisy one: on a slide, misfit outweighs ordinary noise."""
        return np.asarray(np.minimum(1, NOISY * np.sqrt(np.median(self.typical) / self.typical)))

    def shifted(self, zero: Array) -> Noise:
        """The same noise, for a signal from which `zero` has been taken."""
        read = np.maximum(self.read + self.gain * zero, 0.1 * self.read)
        return Noise(self.gain, read, (self.level - zero).clip(0))

    def __getitem__(self, bands: Array) -> Noise:
        return Noise(self.gain[bands], self.read[bands], self.level[bands])


@kernel
def _roughness(signal: Array, valid: Array, step: int, rough: Array, level: Array) -> int:
    """Second differences along both axes, which cancel smooth structure, and local means."""
    bands, height, width = signal.shape
    sites, count = np.empty(rough.shape[1], np.int64), 0
    for y in range(1, height - 1, step):
        for x in range(1, width - 1, step):
            whole = True
            for dy in range(-1, 2):
                whole &= valid[y + dy, x - 1] & valid[y + dy, x] & valid[y + dy, x + 1]
            if whole:
                sites[count] = y * width + x
                count += 1
    for band in range(bands):
        plane = signal[band].ravel()
        for site in range(count):
            at = sites[site]
            above, below = at - width, at + width
            sides = plane[above] + plane[below] + plane[at - 1] + plane[at + 1]
            corners = plane[above - 1] + plane[above + 1] + plane[below - 1] + plane[below + 1]
            rough[band, site] = (4 * plane[at] - 2 * sides + corners) / 6
            level[band, site] = max((plane[at] + sides + corners) / 9, 0)
    return count


def measure_noise(signal: Array, valid: Array) -> Noise:
    """Fit each band's noise to the roughness of a (band, y, x) signal."""
    bands, height, width = signal.shape
    step = max(1, round(np.sqrt(valid.size / max(min(SITES, VALUES / bands), 2000))))
    rough, level = np.empty((2, bands, (height // step + 1) * (width // step + 1)), np.float32)
    count = _roughness(signal, valid, step, rough, level)
    unit = float(level[:, :count].mean() + np.abs(rough[:, :count]).mean()) if count else 0.0
    if not unit:  # too small or too flat to show its noise
        size = np.abs(signal).mean(dtype=float)
        return Noise(np.zeros(bands), np.full(bands, (0.01 * size) ** 2 or 1e-30), np.full(bands, size))
    rough, level = rough[:, :count] / np.float32(unit), level[:, :count] / np.float32(unit)

    # A line through (level, roughness squared), each point weighted by about its inverse variance.
    weight = 1 / np.square(level + 1)
    power, leaning = np.square(rough), weight * level
    s0, s1, s2, t0, t1 = (
        total.astype(float)
        for total in (
            weight.sum(1),
            leaning.sum(1),
            np.vecdot(leaning, level),
            np.vecdot(weight, power),
            np.vecdot(leaning, power),
        )
    )
    gain = ((s0 * t1 - s1 * t0) / (s0 * s2 - s1**2 + 1e-30)).clip(0, t0 / (s1 + 1e-30))
    read = ((t0 - gain * s1) / s0).clip(0)
    share = _unshared(rough / (level.mean(0) + 1))
    return Noise(
        gain * share * unit, (read * share + PRECISION**2) * unit**2, level.mean(1, dtype=float) * unit
    )


def _unshared(rough: Array) -> Array:
    """The part of each band's roughness that the others do not predict: texture shows in many, noise in one."""
    bands, count = rough.shape
    if count < 4 * bands:
        return np.ones(bands)
    products = (rough @ rough.T).astype(float)
    size = np.sqrt(np.diag(products)) + 1e-30
    correlation = products / np.outer(size, size)
    np.fill_diagonal(correlation, 1 + 1e-5)
    return np.minimum(1, count / (count - bands) / np.diag(np.linalg.inv(correlation)))
