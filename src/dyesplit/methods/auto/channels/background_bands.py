"""Bands that show only autofluorescence, and what they predict of it in the others.

This is the regression of Rodrigues et al. (2022), made robust so that it needs no unstained control: dye
counts as an outlier. Fine detail fixes the colour of the specimen's own light, and levels that of the medium.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dyesplit.methods.auto.detail import AREA, detail_of, scales
from dyesplit.methods.interface import Problem
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

BLUR, STEPS = 0.65, 25
DETAIL_ERROR, LEVEL_ERROR = 0.03, 0.015  # of the prediction, as shares of the background
LEVEL_WEIGHT = 1.0
BELOW = 0.3  # of a squared residual that counts towards making an outlier, where dye cannot be its cause
MOST = 4000  # windows, and spots


class Prediction(NamedTuple):
    """A dye band's autofluorescence is `weights` (dye band, background band) @ those bands + `zero`."""

    is_background: Array  # (band,)
    weights: Array
    zero: Array
    mean: Array  # (background band,)

    def remainder(self, problem: Problem, noise: Noise) -> tuple[Problem, Noise]:
        """The dye bands alone, with the autofluorescence taken out, and their noise."""
        dyes, signal = ~self.is_background, problem.signal
        glow = np.tensordot(self.weights, signal[~dyes], 1) + self.zero[:, None, None]
        usual = (self.weights @ self.mean + self.zero).clip(0)
        read = noise.read[dyes] + noise.gain[dyes] * usual + self.weights**2 @ noise.typical[~dyes]
        rest = Problem(
            problem.modality, ((signal[dyes] - glow) * problem.valid).astype(np.float32), problem.valid
        )
        nm = None if problem.wavelengths is None else problem.wavelengths[dyes]
        return replace(rest, wavelengths=nm), Noise(noise.gain[dyes], read, noise.level[dyes])

    def spectra(self) -> Array:
        """(background band, band): each band's own light, with enough of the usual colour to be >= 0."""
        own = np.zeros((len(self.mean), len(self.is_background)))
        own[:, self.is_background], own[:, ~self.is_background] = np.eye(len(own)), self.weights.T
        usual = self.mean @ own
        needed = np.max(-own / np.where(usual > 0, usual, np.inf), axis=1).clip(0)
        return np.asarray((own + needed[:, None] * usual).clip(0))


def predict_background(problem: Problem, noise: Noise, is_background: Array) -> Prediction:
    """Regress each of the other bands on those that `is_background`."""
    parts = [
        detail_of(*each, BLUR, scale) for scale, each in enumerate(scales(problem.signal, problem.valid))
    ]
    detail = np.concatenate([part.values for part in parts], axis=1)
    detail_noise = np.hstack([part.noise_gain * noise.variance(part.means) for part in parts])
    power = np.sum(detail[is_background] ** 2, axis=(0, 2)) / AREA
    clear = np.flatnonzero(power > 5 * detail_noise[is_background].sum(axis=0))
    clear = clear[:: 1 + len(clear) // MOST]
    detail, detail_noise, power = detail[:, clear].astype(float), detail_noise[:, clear], power[clear]

    scale = int(len(parts) > 1 and parts[1].means.size > 0)
    spots = parts[scale].means if parts[scale].means.size else problem.signal[:, problem.valid]
    spots = spots[:, :: 1 + spots.shape[1] // MOST].astype(float)
    spot_noise = noise.variance(spots) / (AREA * 4**scale)
    slack = (LEVEL_ERROR * spots[is_background].sum(axis=0)) ** 2

    found = []
    for band in np.flatnonzero(~is_background):
        rows = np.r_[band, np.flatnonzero(is_background)]
        moments = np.einsum("iwp,jwp->ijw", detail[rows], detail[rows]) / AREA
        moments -= np.eye(len(rows))[..., None] * detail_noise[rows]
        levels, blend = np.vstack([spots[rows], np.ones(spots.shape[1])]), np.eye(len(rows) + 1)[0]
        for _ in range(STEPS):
            left = np.einsum("i,ijw,j->w", blend[:-1], moments, blend[:-1]).clip(0)
            weight = 1 / (left + blend[:-1] ** 2 @ detail_noise[rows] + DETAIL_ERROR**2 * power)
            gram = np.pad(moments @ weight / max(len(weight), 1), (0, 1))
            left = blend @ levels
            weight = 1 / (left**2 * np.where(left > 0, 1, BELOW) + blend[:-1] ** 2 @ spot_noise[rows] + slack)
            gram += LEVEL_WEIGHT * (levels * weight) @ levels.T / len(weight)
            blend[1:] = -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-14)[0]
        found.append(-blend[1:])
    fitted = np.reshape(found, (-1, int(is_background.sum()) + 1))
    return Prediction(
        is_background, fitted[:, :-1], fitted[:, -1], spots[is_background].mean(axis=1).clip(1e-20)
    )
