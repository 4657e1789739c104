"""What `auto` looks at: the colours of spots, and the covariance of fine detail in small windows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import begun
from dyesplit.methods.auto.bands import band_positions
from dyesplit.methods.auto.detail import AREA, Squares, scales
from dyesplit.methods.auto.filters import energy, gaussian, products, projected, smoothed
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.subspace import Subspace
from dyesplit.methods.interface import Problem
from dyesplit.metrics import unit_length
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

SPOT_BLUR, DETAIL_BLUR = 1.1, 0.55  # in pixels of a scale
PLACES = 1200
SPOT_SNR = 5.0  # at which a spot counts in full
RARE_RIDGE = 0.003  # a direction with less than this share of the colours' power gets no more say


class Spots(NamedTuple):
    """Smoothed pixels. The clear, the bright and those of a rare colour are the likelier to be drawn."""

    colours: Array  # (direction, spot)
    variance: Array  # (band, spot), of the noise
    weight: Array  # (spot,), summing to 1
    plain_weight: Array  # the same with no favour for rare colours


class Windows(NamedTuple):
    """Second differences down or along a small square, drawn as spots are."""

    moments: Array  # (direction, direction, window), less those of the noise
    variance: Array  # (band, window), of the noise
    weight: Array


@dataclass(frozen=True)
class Evidence:
    """An image in a subspace."""

    subspace: Subspace
    spots: Spots
    drawn_windows: Callable[[], Windows]  # on another core, while the search begins with the spots
    places: Array  # (2, direction, n): evenly spread spots, and one a few pixels from each
    place_variance: Array  # (band,), of their noise
    derivative: Array  # (band, band): takes a spectrum to its change for a shift of 1 nm
    zero_errors: Array  # (direction, n): independent errors of the zero level, each of one deviation

    @cached_property
    def windows(self) -> Windows:
        return self.drawn_windows()

    @cached_property
    def usual_deviation(self) -> Array:
        """(band,): of a spot's noise."""
        return np.asarray(np.sqrt(self.spots.variance @ self.spots.weight))


def gather_evidence(problem: Problem, noise: Noise, subspace: Subspace, settings: Settings) -> Evidence:
    """Draw the spots and windows of a problem, in that subspace."""
    pyramid = list(scales(projected(subspace.into, problem.signal), problem.valid))
    count = int(settings.samples * max(1, 6 / len(subspace.into)))
    drawing = _Drawing(subspace, noise, settings, count)
    blurred = [(smoothed(planes, valid, SPOT_BLUR), valid) for planes, valid in pyramid]
    spots, rare = drawing.spots(blurred)
    level = min(1, len(blurred) - 1)
    place_variance = noise.typical * _noise_gain(gaussian(SPOT_BLUR)) ** 2 / 4**level
    windows = begun(partial(drawing.windows, pyramid, rare))
    # An error in the baseline moves every spot alike: partly in all bands together, partly in each.
    error = settings.baseline_error * subspace.bright + settings.offset_error * np.sqrt(place_variance)
    zero_errors = subspace.into @ np.c_[np.full(len(error), error.mean()), np.diag(2**0.5 * error)]
    places = _places(*blurred[level])
    return Evidence(subspace, spots, windows, places, place_variance, _derivative(problem), zero_errors)


def drawn(worth: Array, count: int) -> tuple[Array, Array]:
    """Indices in proportion to `worth`, evenly spaced along its running total, and each one's share."""
    total = np.cumsum(worth + 1e-30, dtype=float)
    picks = np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count)
    indices, times = np.unique(picks, return_counts=True)
    return indices, (times / count).astype(np.float32)


class _Drawing:
    def __init__(self, subspace: Subspace, noise: Noise, settings: Settings, count: int) -> None:
        self.subspace, self.noise, self.settings, self.count = subspace, noise, settings, count

    def spots(self, blurred: list[tuple[Array, Array]]) -> tuple[Spots, Array]:
        """The spots, and orthogonal rows that make every colour among them equally strong."""
        settings, step = self.settings, 2 if blurred[0][1].size > 4096 else 1
        parts = [_on_grid(planes, valid, step) for planes, valid in blurred]
        if not parts[0].size:
            parts[0] = _on_grid(*blurred[0], 1)
        colours, scale = np.hstack(parts), _scale_of([part.shape[1] for part in parts])
        gain = np.float32(_noise_gain(gaussian(SPOT_BLUR)) ** 2 * self.subspace.excess_noise) / 4**scale
        power = energy(colours) + np.float32(1e-20)
        padded = power + np.float32(SPOT_SNR**2) * gain * self._noise_energy(np.eye(len(colours)), colours)
        worth = (power / padded) ** 2 * (power / power.max()) ** (settings.brightness_power / 2) * 2**scale

        spread = products(colours, worth / power) / (worth.sum() + 1e-30)
        strengths, axes = np.linalg.eigh(spread.astype(float))
        rare = (axes / np.sqrt(strengths + RARE_RIDGE)).T.astype(np.float32)
        favour = (energy(rare @ colours) / padded) ** settings.rarity_power
        picks, weight = drawn(worth * favour, self.count)
        plain = weight / (favour[picks] + np.float32(1e-6))
        colours = np.ascontiguousarray(colours[:, picks])
        return Spots(colours, self._variance(colours) * gain[picks], weight, plain / plain.sum()), rare

    def windows(self, pyramid: list[tuple[Array, Array]], rare: Array) -> Windows:
        # Along the rows of `rare`, the detail's power and its rare part are both sums over the planes.
        settings, size, axes, gains = self.settings, len(rare), unit_length(rare), np.vecdot(rare, rare)
        parts = [
            Squares(projected(axes, planes), valid, DETAIL_BLUR, scale)
            for scale, (planes, valid) in enumerate(pyramid)
        ]
        counts = [2 * len(part.starts) for part in parts]
        if not sum(counts):
            empty = np.zeros((size, size, 1), np.float32)
            return Windows(empty, self._variance(empty[0]), np.ones(1, np.float32))
        powers, means = np.concatenate([part.powers_and_means() for part in parts], axis=-1)
        means, scale = projected(axes.T, means), _scale_of(counts)
        gain = np.repeat(np.array([part.noise_gain for part in parts], np.float32), counts)
        total = powers.sum(axis=0) + np.float32(1e-20)
        signal = (total - gain * self._noise_energy(np.eye(size), means)).clip(0)
        leverage = (gains @ powers - gain * self._noise_energy(rare, means)).clip(0) / total
        clear = signal / (signal + (total - signal) * min(2, 6 / size))
        worth = clear**2 * (2 * settings.coarse_share) ** scale * (leverage + 0.1) ** settings.rarity_power
        picks, weight = drawn(worth, self.count)
        starts = np.cumsum(counts) - counts
        own = zip(parts, np.split(picks, np.searchsorted(picks, starts[1:])), starts, strict=True)
        chosen = projected(axes.T, np.hstack([part.values(at - start) for part, at, start in own]))
        variance = self._variance(means[:, picks]) * gain[picks]
        into = self.subspace.into.astype(np.float32)
        moments = ((into[:, None] * -into).reshape(size * size, -1) @ variance).reshape(size, size, -1)
        chosen = np.multiply(chosen.mT, np.float32(AREA**-0.5), order="C")
        moments += np.einsum("apw,bpw->abw", chosen, chosen)
        return Windows(moments, variance, weight)

    def _variance(self, colours: Array) -> Array:
        """(band, n): the variance of one pixel of each colour."""
        return self.noise.variance(self.subspace.back @ colours)

    def _noise_energy(self, matrix: Array, colours: Array) -> Array:
        """The expected sum of squares of matrix @ noise, in one pixel of each colour."""
        per_band = np.sum((matrix @ self.subspace.into) ** 2, axis=0)
        slope = ((per_band * self.noise.gain) @ self.subspace.back).astype(np.float32)
        return np.asarray((slope @ colours).clip(0) + np.float32(per_band @ self.noise.read))


def _on_grid(planes: Array, valid: Array, step: int) -> Array:
    """(plane, n): the valid pixels of every so many rows and columns."""
    y, x = np.nonzero(valid[::step, ::step])
    return np.asarray(planes.reshape(len(planes), -1).take(step * (y * valid.shape[1] + x), axis=1))


def _places(planes: Array, valid: Array) -> Array:
    apart, (height, width) = 3, valid.shape
    y, x = np.nonzero(valid[apart:, apart:] & valid[: max(height - apart, 0), : max(width - apart, 0)])
    if not len(y):
        apart, (y, x) = 0, np.nonzero(valid)
    y, x = (each[np.linspace(0, len(y) - 1, min(len(y), PLACES)).astype(int)] for each in (y, x))
    return np.array([planes[:, y, x], planes[:, y + apart, x + apart]])


def _derivative(problem: Problem) -> Array:
    nm, lasers = band_positions(problem)
    steps = np.where((np.diff(nm) > 0) & (np.diff(lasers) == 0), np.diff(nm), np.inf)
    slopes = np.diff(np.eye(len(nm)), axis=0) / steps[:, None]
    return np.asarray(np.pad(slopes, [(1, 0), (0, 0)]) + np.pad(slopes, [(0, 1), (0, 0)])) / 2


def _scale_of(counts: list[int]) -> Array:
    return np.repeat(np.arange(len(counts), dtype=np.float32), counts)


def _noise_gain(taps: Array) -> float:
    return float(taps @ taps)
