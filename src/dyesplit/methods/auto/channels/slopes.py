"""The evidence on a leak: the slope of one channel's finest detail on another's, window by window.

A leak copies its source's detail with one slope, so the less detail of its own a window's target has, the
nearer its slope lies to that one. Two dyes that lie together give slopes that differ even there.
"""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.auto.detail import AREA, SCALES, WINDOW, detail_of, scales
from dyesplit.methods.auto.filters import near_top, projected, quantile
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.subspace import FEW_BANDS
from dyesplit.methods.interface import Problem
from dyesplit.modality.signal import fast_log10
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

LEAKS = (0.06 * np.sinh(np.linspace(-2.6, 4.2, 56))).astype(np.float32)  # the grid, finest near 0
SPACING = np.gradient(LEAKS)
SCATTERS = np.array([0, 0.05, 0.1, 0.2], np.float32)  # of the slopes that dyes give by lying together

BLUR = 0.45  # pixels. Coarser detail is what two dyes on one structure share
CLEAR, ENOUGH = 10.0, 100  # a window's power over its noise, and how many such a scale needs
MOST_WINDOWS, DRAWN, MOST_SPOTS = 6000, 128, 400
BEST_SLOPE = 0.012  # no window is taken to fix a slope more closely
SLOPE_ERROR = 0.4  # of a window, as a share of the target's own detail over the source's
GROWN = 0.7  # the usual share of a slope's growth to the next scale that it already has
ZERO_ERROR = 0.0045  # of a channel's zero level, as a share of its peak
DIPS = 3.0  # the favour for windows in which the source has a dip
FEW = 4.0  # windows that have half the say of many


class Channels:
    """An image's windows, from the finest scale up. A coarser scale is worked out when it is first needed."""

    def __init__(self, problem: Problem, noise: Noise) -> None:
        self.noise, self._planes = noise, scales(problem.signal, problem.valid)
        self._scales: list[tuple[Array, Array]] = []
        # Windows that overlap make the answer depend less on where their grid falls, at four times the work.
        self.step = WINDOW // 2 if len(problem.signal) <= FEW_BANDS else WINDOW
        self.overlap = (WINDOW // self.step) ** 2
        self.spots = problem.signal[:, :0, 0]
        self.at(0)
        self.pixels_per_spot = AREA if self.spots.size else 1
        if not self.spots.size:
            self.spots = problem.signal[:, problem.valid]

    def at(self, scale: int) -> tuple[Array, Array] | None:
        """The (band, window, pixel) detail and its noise's (band, window) variance, if there is any."""
        if scale == len(self._scales) and (planes := next(self._planes, None)):
            found = detail_of(*planes, BLUR, scale, self.step)
            self._scales.append((found.values, found.noise_gain * self.noise.variance(found.means)))
            if not scale:
                self.spots = found.means[:, : found.means.shape[1] // 2]
        return self._scales[scale] if scale < len(self._scales) else None


class Separated:
    """The channels with a table of leaks taken out. `table` (source, target) has ones on its diagonal."""

    def __init__(self, channels: Channels, table: Array) -> None:
        self.channels, self.table = channels, table.astype(np.float32)
        self.unmixing = np.linalg.inv(table.T).astype(np.float32)
        self.amounts = self.unmixing @ channels.spots
        self.variance = self.unmixing**2 @ channels.noise.variance(channels.spots) / channels.pixels_per_spot
        self._scales: dict[int, tuple[Array, Array, Array]] = {}

    @cached_property
    def peaks(self) -> Array:
        """(channel,): each dye's amount in its brightest spots."""
        return near_top(self.amounts).clip(1e-20)

    def clear_amounts(self) -> Array:
        """(channel,): the deviations by which each dye's clearest spots stand above zero."""
        return near_top(self.amounts / np.sqrt(self.variance + np.float32(1e-30)))

    def evidence(self, source: int, unit: Array, settings: Settings) -> tuple[Array, Array]:
        """The (target, leak) log likelihood of each of LEAKS, and the slope that each target surely has.

        Both are in each target's `unit`.
        """
        unit = unit[:, None]
        of_levels, (scale, at) = self._of_levels(source, unit, settings), self._clear_windows(source)
        if not len(at):
            return of_levels, np.zeros(len(unit))
        slope, variance, weight = self._slopes(source, scale, at, unit)
        worth = weight.sum(axis=1) ** 2 / np.vecdot(weight, weight) / self.channels.overlap
        # A dye that pushes another out hides its leak under a negative slope, though less so in its dips.
        values, power, _ = self._scales[scale]
        in_dips = weight * np.exp(DIPS * values[source, at].mean(axis=1) / np.sqrt(power[source, at]))
        usual = np.maximum(_usual(slope, weight), _usual(slope, in_dips))
        error = 2 * SLOPE_ERROR * np.sqrt(np.vecdot(weight, variance) / weight.sum(axis=1) / worth)
        of_detail = self._of_detail(source, scale, unit, (slope, variance, weight), worth, settings)
        return of_levels + of_detail, usual - error

    def _of_detail(
        self,
        source: int,
        scale: int,
        unit: Array,
        slopes: tuple[Array, Array, Array],
        worth: Array,
        settings: Settings,
    ) -> Array:
        slope, variance, weight = slopes
        fits = np.empty((len(unit), len(SCATTERS), len(LEAKS)), np.float32)
        _fits(slope, variance, weight, fits)
        say = settings.slope_weight * worth / (worth + FEW)
        nats = fits.reshape(len(unit), -1) * say[:, None].astype(float)
        likelihood = np.exp(nats - nats.max(axis=1, keepdims=True))
        of_leak = likelihood @ _together(settings.together_odds)

        # A leak's slope is the same at every scale. What grows towards the next has begun to at this one.
        if len(coarser := self._clear_at(source, scale + 1)):
            there, _, weights = self._slopes(source, scale + 1, coarser[:: 1 + len(coarser) // 1000], unit)
            growth = (_usual(there, weights) - _usual(slope, weight)).clip(0)[:, None, None]
            width = GROWN * growth / 2 + SPACING[:, None] / 2
            added = np.exp(-(((LEAKS[:, None] - LEAKS - GROWN * growth) / width) ** 2) / 2) / (2.5 * width)
            of_leak += (
                3 * settings.together_odds * ((likelihood[:, None, : len(LEAKS)] * SPACING) @ added)[:, 0]
            )
        return np.asarray(np.log(of_leak + 1e-200))

    def _slopes(self, source: int, scale: int, at: Array, unit: Array) -> tuple[Array, Array, Array]:
        """(target, window): the slope, the target's own detail over the source's, and a weight."""
        (values, power, _), windows = self._scales[scale], self.channels.at(scale)
        assert windows is not None
        noise, own, leaks = windows[1].take(at, axis=1), self.unmixing[source], self.table[source, :, None]
        products, unit = np.empty((len(unit), len(at)), np.float32), unit.astype(np.float32)
        _products(values, source, at, products)
        total, signal = power[source, at], power[source, at] - own**2 @ noise
        slope = leaks + (products - (self.unmixing * own) @ noise) / signal
        floor = (self.unmixing + leaks * own) ** 2 @ noise / 2
        rest = np.maximum(power.take(at, axis=1) - products**2 / total, floor) / (signal * unit**2)
        variance = rest + np.float32(BEST_SLOPE**2)
        # The windows with least of the target's own detail say most, but no few of them decide.
        least = quantile(variance, 0.05)[:, None]
        weight = least / np.maximum(variance, least)
        return slope / unit, variance, weight * np.sqrt(np.sqrt(weight))

    def _of_levels(self, source: int, unit: Array, settings: Settings) -> Array:
        """A leak cannot be more than the target holds where the source is bright."""
        own = self.amounts[source]
        at = np.flatnonzero((own > self.peaks[source] / 4) & (own**2 > 36 * self.variance[source]))
        at = at[:: 1 + len(at) // MOST_SPOTS]
        offset = self.unmixing**2 @ (ZERO_ERROR * self.peaks) ** 2
        ratio = (self.amounts.take(at, axis=1) / own[at] + self.table[source, :, None]) / unit
        variance = (self.variance.take(at, axis=1) + offset[:, None]) / (own[at] * unit) ** 2 + 0.02**2
        negative = np.empty((len(unit), len(LEAKS)), np.float32)
        _negative_shares(ratio.astype(np.float32), (variance**-0.5).astype(np.float32), negative)
        return -settings.overdraft_weight * negative

    def _clear_windows(self, source: int) -> tuple[int, Array]:
        """The finest scale at which the source is clear in enough windows, or else in most, and those."""
        best = 0, np.zeros(0, np.intp)
        for scale in range(SCALES):
            best = max(best, (scale, self._clear_at(source, scale)), key=lambda each: len(each[1]))
            if len(best[1]) >= ENOUGH * self.channels.overlap:
                break
        return best[0], best[1][:: 1 + len(best[1]) // MOST_WINDOWS]

    def _clear_at(self, source: int, scale: int) -> Array:
        if not (windows := self.channels.at(scale)):
            return np.zeros(0, np.intp)
        if scale not in self._scales:
            values = projected(self.unmixing, windows[0])
            power = np.einsum("dwp,dwp->dw", values, values) / np.float32(AREA)
            self._scales[scale] = values, power, power > CLEAR * (self.unmixing**2 @ windows[1])
        return np.flatnonzero(self._scales[scale][2][source])


def _usual(slope: Array, weight: Array) -> Array:
    """(target,): a mean of its slopes that a few wild ones cannot move."""
    return np.asarray(np.vecdot(weight, slope.clip(-0.3, 1.5)) / weight.sum(axis=1))


@cache
def _together(odds: float) -> Array:
    """(scatter and usual slope, leak): the prior on what dyes that lie together add to a leak's slope.

    They add the more, the more it varies. A dye that pushes another out takes some away, which is rarer.
    """
    added = (LEAKS[:, None] - LEAKS) / SCATTERS[1:, None, None]
    density = np.exp(-(((added - 3) / 2) ** 2) / 2) + 0.1 * np.exp(-(((added + 3) / 2) ** 2) / 2)
    share = density * SPACING[:, None] / (5 * SCATTERS[1:, None, None]) * odds / len(added)
    return np.vstack([np.eye(len(LEAKS)), *share])


@kernel
def _products(values: Array, source: int, at: Array, products: Array) -> None:
    for target in range(len(values)):
        for index in range(len(at)):
            total, window = np.float32(0), at[index]
            for pixel in range(AREA):
                total += values[source, window, pixel] * values[target, window, pixel]
            products[target, index] = total / np.float32(AREA)


@kernel
def _fits(slope: Array, variance: Array, weight: Array, fits: Array) -> None:
    """(target, scatter, usual slope): the mean log density of Student's t, over windows drawn by weight."""
    slopes, variances, sharpness = np.empty((3, DRAWN), np.float32)
    for target in range(len(slope)):
        step, running, at = weight[target].sum() / DRAWN, weight[target, 0], 0
        for draw in range(DRAWN):
            while running < (draw + 0.5) * step and at + 1 < weight.shape[1]:
                at += 1
                running += weight[target, at]
            slopes[draw], variances[draw] = slope[target, at], SLOPE_ERROR**2 * variance[target, at]
        for row in range(len(SCATTERS)):
            scale = np.float32(0)
            for draw in range(DRAWN):
                sharpness[draw] = np.float32(0.5) / (variances[draw] + SCATTERS[row] * SCATTERS[row])
                scale += fast_log10(sharpness[draw])
            for column in range(len(LEAKS)):
                total = np.float32(0)
                for draw in range(DRAWN):
                    off = slopes[draw] - LEAKS[column]
                    total += fast_log10(np.float32(1) + off * off * sharpness[draw])
                fits[target, row, column] = np.log(10) / DRAWN * (0.5 * scale - 1.5 * total)


@kernel
def _negative_shares(ratio: Array, sharpness: Array, shares: Array) -> None:
    """(target, leak): the share of spots that taking out each leak leaves clearly negative."""
    targets, count = ratio.shape
    for target in range(targets):
        for column in range(len(LEAKS)):
            total = np.float32(0)
            for at in range(count):
                below = min(
                    (ratio[target, at] - LEAKS[column]) * sharpness[target, at] + np.float32(1), np.float32(0)
                )
                total += below * below / (below * below + np.float32(9))
            shares[target, column] = total / max(count, 1)
