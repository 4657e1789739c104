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
MOSTLY = 0.6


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
    if fit.is_glow_measured:
        rivals[:, fit.glow] = found[fit.glow]

    brightest = np.argsort(-amounts, axis=1)[:, : 1 + amounts.shape[1] // 500]
    noise = cone.span.deviations(fit.spectra, cone.span.pixels.T[brightest].mean(axis=1))
    is_faint = np.take_along_axis(amounts, brightest, 1).mean(axis=1) < FAINT_SNR * noise
    doubted = [
        Doubt(rivals[:, row], _companion(found, rivals[:, row], row), bool(is_faint[row]))
        for row in range(len(cone.known), len(found))
    ]
    return [Doubt(found[:0])] * len(cone.known) + doubted


def _companion(found: Array, rivals: Array, row: int) -> int | None:
    """The component that this one's rivals mostly differ by: no clear pixel shows how much of it belongs."""
    blends = abs(np.linalg.lstsq(found.T, rivals.T)[0]).max(axis=1)
    blends[row] = 0
    return int(blends.argmax()) if blends.max() > MOSTLY * blends.sum() else None
