"""The few directions in which an image varies by more than its noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.methods.auto.filters import energy, products, quantile
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.interface import Problem
from dyesplit.sample.binning import bin_side, binned
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

MOST_BINS = 8000
QUIETEST = 0.14  # no band is taken to have less than this share of the noisiest one's deviation
ABOVE_NOISE = 1.5  # times its power
FEW_BANDS = 6  # up to so many, the bands may be ordinary channels, and all are kept


@dataclass(frozen=True)
class Subspace:
    """`into` (direction, band) takes a signal to coordinates of about equal noise, and `back` returns."""

    into: Array
    back: Array
    principal: Array  # (direction, direction): the principal directions as rows, the strongest first
    scree: Array  # the power of each principal direction, near 1 for noise
    excess_noise: float  # the variance in directions that hold no dye, over what the noise model gives
    mean: Array  # (band,)
    bright: Array  # (band,): the level of each band's bright parts
    varies: bool  # whether it is more than noise round one level, which may be an error in the baseline
    independence: float  # the least share of the bands' power that any blend of them has, past its noise

    @property
    def rank(self) -> int:
        """How many directions stand above the noise."""
        return int(np.sum(self.scree > ABOVE_NOISE * self.excess_noise))


def find_subspace(problem: Problem, noise: Noise, known: Array, settings: Settings) -> Subspace:
    """The span of the (n, band) `known` spectra and the strongest directions, with a few to spare."""
    bands, side = len(problem.signal), bin_side(problem.valid)
    grid, whole = binned(problem.signal, problem.valid, side)
    if not whole.any():
        side, grid, whole = 1, problem.signal, problem.valid
    at = np.flatnonzero(whole)
    bins = grid.reshape(bands, -1).take(at[:: 1 + len(at) // MOST_BINS], axis=1).astype(float)
    bright = np.maximum(quantile(bins, 0.998), 3 * np.sqrt(noise.typical) / side)

    if problem.modality.discounts_noisy_bands:
        scale = 1 / noise.band_weights()
    else:
        scale = _floored(np.sqrt(noise.typical))
    scale = scale * (
        np.sqrt(np.vecdot(bins, bins) @ scale**-2.0 / bins.shape[1]) or bright.max() / scale.max()
    )
    colours, per_bin = bins / scale[:, None], (side * scale) ** -2.0
    variance = np.maximum(bins, 0) * (noise.gain * per_bin)[:, None]
    variance += (noise.read * per_bin)[:, None]
    variance += settings.colour_variation**2 / 4 * energy(colours)

    # Weighting by leverage lets a dye in a few spots count as much as one that is everywhere.
    weight = 1 / variance.mean(axis=0)
    power = (_principal(products(colours, weight), known[:0])[:, :12].T @ colours) ** 2
    leverage = np.sqrt(len(weight) / (power @ weight + 1e-30) @ power * weight + 1e-30)
    weight *= leverage / leverage.sum()
    deviation = _floored(np.sqrt(variance @ weight))
    spread = products(colours, weight) / np.outer(deviation, deviation)
    axes = _principal(spread, known / scale / deviation)
    scree = np.sum(spread @ axes * axes, axis=0).clip(0)

    excess = float(np.clip(np.sort(scree)[int(0.3 * (bands - 1))], 1, settings.extra_noise))
    needed = max(int(np.sum(scree > 2 * excess)), (problem.n_dyes or 0) + 1, len(known))
    count = needed + settings.spare_directions
    is_whole = bands <= max(count, FEW_BANDS) or bool(problem.band_names)
    basis = np.eye(bands) if is_whole else np.linalg.qr(axes[:, :count] * deviation[:, None])[0]
    principal = (axes[:, : basis.shape[1]] * deviation[:, None]).T @ basis
    return Subspace(
        basis.T / scale,
        basis * scale[:, None],
        principal,
        scree,
        excess,
        bins.mean(axis=1),
        bright,
        _varies(colours, variance, int(problem.valid.sum())),
        _independence(colours, variance),
    )


def _varies(colours: Array, variance: Array, pixels: int) -> bool:
    bands, count = colours.shape
    centred = (colours - colours.mean(axis=1, keepdims=True)) / _floored(np.sqrt(variance.mean(axis=1)))[
        :, None
    ]
    # The noise itself may have been underrated, for want of pixels to measure it in.
    by_chance = ((1 + np.sqrt(bands / count)) * (1 + 50 / pixels)) ** 2
    is_wide = np.linalg.eigvalsh(centred @ centred.T / count)[-1] > 2 * by_chance
    return bool(is_wide or np.mean(centred**2, axis=0).max() > 30 * by_chance)


def _independence(colours: Array, variance: Array) -> float:
    spread = colours @ colours.T
    size = np.sqrt(spread.diagonal()) + 1e-30
    return float(np.linalg.eigvalsh((spread - 3 * np.diag(variance.sum(axis=1))) / np.outer(size, size))[0])


def _floored(deviation: Array) -> Array:
    return np.asarray(deviation.clip(QUIETEST * deviation.max()))


def _principal(spread: Array, fixed: Array) -> Array:
    """Orthonormal columns: those that span the rows of `fixed`, then the strongest directions beside them."""
    frame = np.linalg.qr(fixed.T, mode="complete")[0] if len(fixed) else np.eye(len(spread))
    held, rest = np.split(frame, [len(fixed)], axis=1)
    return np.hstack([held, rest @ np.linalg.eigh(rest.T @ spread @ rest)[1][:, ::-1]])
