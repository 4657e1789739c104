"""The noise of each band, measured from the image itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.vocabulary import Array

SITES, VALUES = 12_000, 250_000  # at most so many neighbourhoods, and neighbourhoods times bands
FEWEST_SITES = 2000  # but at least so many, where the image has them
FEW_BANDS = 6
NOISY = 2.0  # a band is noisy past so many times the median deviation
PRECISION = 1e-4  # noise is never taken as less than this share of the mean signal
ABSENT = 1e-3  # under this share of the mean signal, noise is not a detector's
GUESS = 0.01  # the share that is assumed in an image too small or flat to show its noise
LEAST_VARIANCE = 1e-36  # dividing by less would overflow float32
MEDIAN_SQUARE = 0.455  # of a Gaussian of variance 1
LEAST_READ = 0.1  # share of the read noise that is kept when the baseline moves


@dataclass(frozen=True)
class Noise:
    """Variance = gain * signal + read, in each band. `level` is the signal of a typical pixel."""

    gain: Array
    read: Array
    level: Array

    @classmethod
    def floored(cls, gain: Array, read: Array, level: Array) -> Noise:
        """Such noise, but with no gain below 0 and no variance too small to divide by."""
        return cls(np.fmax(gain, 0), np.fmax(read, LEAST_VARIANCE), level)

    @property
    def typical(self) -> Array:
        """The variance of a typical pixel."""
        variance: Array = self.gain * self.level + self.read
        return variance

    @property
    def is_absent(self) -> bool:
        """Whether the image is drawn or computed, and not measured."""
        return bool(np.sqrt(np.median(self.typical)) < ABSENT * self.level.mean())

    def variance(self, levels: Array) -> Array:
        """Of one pixel at each of those (band, n) levels."""
        return np.asarray(self.gain[:, None] * levels.clip(0) + self.read[:, None], np.float32)

    def band_weights(self) -> Array:
        """1 for an ordinary band and less for a noisy one: on a slide, misfit outweighs ordinary noise."""
        return np.asarray(np.minimum(1, NOISY * np.sqrt(np.median(self.typical) / self.typical)))

    def shifted(self, shift: Array) -> Noise:
        """The same noise, for a signal from which `shift` has been taken."""
        read = np.maximum(self.read + self.gain * shift, LEAST_READ * self.read)
        return Noise.floored(self.gain, read, (self.level - shift).clip(0))


@kernel
def _roughness(signal: Array, valid: Array, step: int, rough: Array, level: Array) -> int:
    """Second differences along both axes, which cancel smooth structure, and local means.

    `signal` is (band, pixel), and `valid` (y, x).
    """
    bands, (height, width) = len(signal), valid.shape
    sites, columns, count = np.empty(rough.shape[1], np.uint64), np.empty(width, np.bool_), 0
    one, down = np.uint64(1), np.uint64(width)  # unsigned indices need no check for wrapping round
    for y in range(1, height - 1, step):
        above_row, row, below_row = valid[y - 1], valid[y], valid[y + 1]
        for x in range(width):
            columns[x] = above_row[x] & row[x] & below_row[x]
        for left in range(0, width - 2, step):
            at = np.uint64(left)
            sites[count] = y * width + left + 1
            count += columns[at] & columns[at + one] & columns[at + one + one]
    for band in range(bands):
        plane = signal[band]
        for site in range(count):
            at = sites[site]
            above, below = at - down, at + down
            sides = plane[above] + plane[below] + plane[at - one] + plane[at + one]
            corners = plane[above - one] + plane[above + one] + plane[below - one] + plane[below + one]
            rough[band, site] = (np.float32(4) * plane[at] - sides - sides + corners) / np.float32(6)
            level[band, site] = max((plane[at] + sides + corners) / np.float32(9), np.float32(0))
    return count


def measure_noise(signal: Array, valid: Array) -> Noise:
    """Fit each band's noise to the roughness of a (band, y, x) signal."""
    bands, height, width = signal.shape
    step = max(1, round(np.sqrt(valid.size / max(min(SITES, VALUES / bands), FEWEST_SITES))))
    rough, level = np.empty((2, bands, (height // step + 1) * (width // step + 1)), np.float32)
    count = _roughness(signal.reshape(bands, -1), valid, step, rough, level)
    if noise := fitted_noise(rough[:, :count], level[:, :count]):
        return noise
    size = np.abs(signal).mean(dtype=float)
    return Noise.floored(
        np.zeros(bands), np.full(bands, (GUESS * (size or GUESS)) ** 2), np.full(bands, size)
    )


def fitted_noise(rough: Array, level: Array) -> Noise | None:
    """From (band, site) second differences and local means. None if all are 0."""
    levels = level.sum(axis=1).astype(float) / max(level.shape[1], 1)
    unit = float(levels.mean() + np.abs(rough).mean()) if level.size else 0.0
    if not unit:
        return None
    rough, level = rough / np.float32(unit), level / np.float32(unit)
    gain, read = _line(level, rough)
    rough /= level.mean(axis=0) + 1
    share = unshared(rough)
    return Noise.floored(gain * share * unit, (read * share + PRECISION**2) * unit**2, levels)


def _line(level: Array, rough: Array) -> tuple[Array, Array]:
    """Each band's slope and intercept, neither below 0, of roughness squared against level."""
    sums = np.empty((5, len(level)))
    _weighted_sums(level, rough, sums)
    weight, x, xx, y, xy = sums
    slope = ((weight * xy - x * y) / (weight * xx - x**2 + 1e-30)).clip(0, y / (x + 1e-30))
    return slope, ((y - slope * x) / weight).clip(0)


@kernel
def _weighted_sums(level: Array, rough: Array, sums: Array) -> None:
    """The sums that fit a line, with each point weighted by about its inverse variance."""
    for band in range(len(level)):
        total = x = xx = y = xy = 0.0
        for site in range(level.shape[1]):
            light, power = level[band, site], rough[band, site] * rough[band, site]
            weight = np.float32(1) / (light + np.float32(1)) ** 2
            total += weight
            x += weight * light
            xx += weight * light * light
            y += weight * power
            xy += weight * light * power
        sums[0, band], sums[1, band], sums[2, band], sums[3, band], sums[4, band] = total, x, xx, y, xy


def unshared(rough: Array) -> Array:
    """The part of each band's roughness that no others predict: texture shows in many, noise in one."""
    bands, count = rough.shape
    if count < 4 * bands:
        return np.ones(bands)
    # For a few long rows, BLAS's dot products are several times as quick as its matrix product.
    products = (np.vecdot(rough[:, None], rough) if bands <= FEW_BANDS else rough @ rough.T).astype(float)
    size = np.sqrt(np.diag(products)) + 1e-30
    correlation = products / np.outer(size, size)
    np.fill_diagonal(correlation, 1 + 1e-5)
    return np.asarray(np.minimum(1, count / (count - bands) / np.diag(np.linalg.inv(correlation))))
