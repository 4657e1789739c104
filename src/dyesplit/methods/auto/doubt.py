"""How far the image leaves each spectrum open: how far it moves when the objective's balance is changed."""

from __future__ import annotations

import numpy as np

from dyesplit.methods.auto.view import Fit
from dyesplit.methods.interface import Doubt
from dyesplit.metrics import best_pairs, unit_length
from dyesplit.vocabulary import Array

TRIALS = (("prior", 3), ("prior", 1 / 3), ("volume", 2), ("negative_maps", 1 / 4))
REACH = 4.0  # a spectrum's error is up to about so many times its move in those trials
CLOSE_COST = 0.1  # another minimum this near in cost is a rival
FAINT_SNR = 4.0
ALONE_DEGREES = 3.0  # a dye is seen alone if its purest pixels are this near its colour


def doubts(fit: Fit) -> list[Doubt]:
    """One for each of the cone's components."""
    cone, spectra = fit.cone, fit.spectra
    found = unit_length(cone.in_bands(spectra))
    weights = cone.weights._replace(**fit.changes)
    rivals = [found]
    if cone.minima:
        rest = _matched(found, cone.in_bands(cone.descend(spectra, **fit.changes).spectra))
        for term, factor in TRIALS:
            moved = cone.descend(spectra, **fit.changes | {term: getattr(weights, term) * factor}).spectra
            rivals.append((found + REACH * (_matched(found, cone.in_bands(moved)) - rest)).clip(0))
        close = (each for each in cone.minima[1:] if each.cost < cone.minima[0].cost + CLOSE_COST)
        best = _matched(found, cone.in_bands(cone.minima[0].spectra))
        rivals += [(found + _matched(found, cone.in_bands(each.spectra)) - best).clip(0) for each in close]
    faint = cone.signal_to_noise(spectra) < FAINT_SNR
    return [
        Doubt(found[:0])
        if row < len(cone.known)
        else Doubt(np.array(rivals)[:, row], _companion(fit, row), bool(faint[row]))
        for row in range(len(spectra))
    ]


def _matched(found: Array, rival: Array) -> Array:
    rival = unit_length(np.nan_to_num(rival))
    return rival[[column for _, column in sorted(best_pairs(-found @ rival.T))]]


def _companion(fit: Fit, row: int) -> int | None:
    """The component that tints even the purest of this one's bright pixels, if any does."""
    amounts, size = fit.cone.amounts(fit.spectra), np.linalg.norm(fit.cone.in_bands(fit.spectra), axis=1)
    light = amounts * size[:, None]
    bright = light[:, light[row] > 0.3 * abs(np.quantile(light[row], 0.998))]
    if not bright.size:
        return None
    tint = np.quantile(bright / bright[row], 0.05, axis=1)
    tint[row] = 0
    return int(tint.argmax()) if tint.max() > np.radians(ALONE_DEGREES) else None
