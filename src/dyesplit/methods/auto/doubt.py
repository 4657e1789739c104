"""How far the image leaves each spectrum open: how far it moves when the objective's balance is changed."""

from __future__ import annotations

import numpy as np

from dyesplit.methods.auto.view import Fit
from dyesplit.methods.interface import Doubt
from dyesplit.metrics import best_pairs, unit_length
from dyesplit.vocabulary import Array

TRIALS = (("prior", 3), ("prior", 1 / 3), ("volume", 2), ("negative_maps", 1 / 4))
REACH = 4.0  # a spectrum's error is up to about so many times its move in those trials
CLOSE_COST = 0.1  # another minimum this near in cost is a rival too
FAINT_SNR = 4.0
ALONE_DEGREES = 3.0  # a dye is seen alone if its purest pixels are this near its colour


def doubts(fit: Fit) -> list[Doubt]:
    """One for each of the cone's components."""
    cone, found = fit.cone, unit_length(fit.in_bands)

    def matched(spectra: Array) -> Array:
        rival = unit_length(np.nan_to_num(cone.span.in_bands(spectra)))
        return rival[[column for _, column in sorted(best_pairs(-found @ rival.T))]]

    rest = matched(cone.descend(fit.spectra).spectra)
    trials = (cone.descend(fit.spectra, **{term: getattr(cone.weights, term) * by}) for term, by in TRIALS)
    moves = [REACH * (matched(trial.spectra) - rest) for trial in trials]
    close = (each for each in cone.minima[1:] if each.cost < cone.minima[0].cost + CLOSE_COST)
    moves += [matched(each.spectra) - matched(cone.minima[0].spectra) for each in close]
    rivals, amounts = (found + np.array(moves)).clip(0), cone.span.amounts(fit.spectra)

    brightest = np.argsort(-amounts, axis=1)[:, : 1 + amounts.shape[1] // 500]
    noise = cone.span.deviations(fit.spectra, cone.span.pixels.T[brightest].mean(axis=1))
    is_faint = np.take_along_axis(amounts, brightest, 1).mean(axis=1) < FAINT_SNR * noise
    light = amounts * np.linalg.norm(fit.in_bands, axis=1, keepdims=True)
    free = range(len(cone.known), len(found))
    given = [Doubt(found[:0])] * len(cone.known)
    return given + [Doubt(rivals[:, row], _companion(light, row), bool(is_faint[row])) for row in free]


def _companion(light: Array, row: int) -> int | None:
    """The component that tints even the purest of this one's bright pixels, if any does."""
    bright = light[:, light[row] > 0.3 * abs(np.quantile(light[row], 0.998))]
    if not bright.size:
        return None
    tint = np.quantile(bright / bright[row], 0.05, axis=1)
    tint[row] = 0
    return int(tint.argmax()) if tint.max() > np.radians(ALONE_DEGREES) else None
