"""What goes with a wrong count, name or spectrum. The verdict weighs these signs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.prior import ANY_DYE
from dyesplit.methods.auto.spectral.selection import TENSION_SHARE
from dyesplit.methods.auto.spectral.unmixed import STEADIEST, Unmixed
from dyesplit.metrics import spectral_angle, unit_length
from dyesplit.vocabulary import Array


def signs_of_error(fitter: Fitter, best: Explanation, others: Sequence[Explanation]) -> dict[str, Array]:
    """For each free component. Each sign is 0 when all is well."""
    unmixed, casting, held, left = best.unmixed, best.casting, len(fitter.known), best.misfit
    is_dye = np.array([role.kind != "background" for role in casting.roles], bool)
    is_open = fitter.roles.wanted is None
    rivals = [each.cost - best.cost for each in others if _dyes(each) != _dyes(best)]
    spreads = np.array([spread_of(unmixed, held + at, each)[0] for at, each in enumerate(best.covariance)])
    spread = np.log1p(np.degrees(spreads) ** 2)
    is_in_pair = (best.shades.pairs == np.arange(held, unmixed.count)[:, None, None]).any(axis=1)
    degrees = spectral_angle(unmixed.in_bands[:, None], unmixed.in_bands) + 180 * np.eye(unmixed.count)
    varying = np.log(unmixed.variation_seen / STEADIEST)
    outside = left.outside / (1 + 4 * unmixed.variation_seen)  # a peak that wanders far leaves some too
    of_all = {
        "uncounted": is_open,
        "rival": np.exp(-max(min(rivals, default=np.inf), 0) / 8),
        "hidden": _likeness_to_missing(fitter, best),
        "remaining": fitter.roles.emits * max(left.remaining - 0.4 * (1 + varying), 0),
        "kind": np.exp(-np.min(casting.kind_margins, initial=np.inf).clip(0) / 3),
        "shade": is_open * best.shades.chances.max(initial=0),
        "unexplained": is_open * np.log2(1 + (outside + left.negative) / 0.007),
        "widest_spread": spread[is_dye].max(initial=0),
    }
    return {name: np.full(len(is_dye), float(value)) for name, value in of_all.items()} | {
        "spread": spread,
        "disagreement": _disagreement(best, others)[held:],
        "likeness": np.exp(-degrees[held:].min(axis=1, initial=180) / 20),
        "own_kind": np.exp(-casting.kind_margins.clip(0) / 3),
        "own_shade": np.max(best.shades.chances * is_in_pair, axis=1, initial=0),
        "strange": np.exp(-best.comparison.log_odds[:, ANY_DYE].clip(0) / 10) if best.comparison else spread,
        "shortfall": np.log1p(best.shortfalls),
    }


def spread_of(unmixed: Unmixed, row: int, covariance: Array) -> tuple[float, Array, Array]:
    """A spectrum's deviation in radians, its widest direction, and each basis row's part in it."""
    spectrum, directions = unmixed.in_bands[row], unmixed.basis @ unmixed.evidence.subspace.back.T
    unit = unit_length(spectrum)
    across = (directions - np.outer(directions @ unit, unit)) / np.linalg.norm(spectrum)
    values, axes = np.linalg.eigh(covariance)
    _, sizes, widest = np.linalg.svd((axes * np.sqrt(values.clip(0))).T @ across, full_matrices=False)
    return (
        float(np.linalg.norm(sizes)),
        widest[0],
        np.sqrt(covariance.diagonal()) * np.linalg.norm(across, axis=1),
    )


def _dyes(explanation: Explanation) -> list[str]:
    return sorted(role.name or role.kind for role in explanation.casting.roles if role.kind != "background")


def _disagreement(best: Explanation, others: Sequence[Explanation]) -> Array:
    """(component,): how far other fits of the same dyes put each spectrum, as far as they are as good."""
    most, count = np.zeros(best.unmixed.count), best.unmixed.count
    for each in others:
        if each.unmixed.count >= count > 0 and _dyes(each) == _dyes(best):
            worse = each.cost - best.cost
            worse += TENSION_SHARE * (each.tension - best.tension) * (each.unmixed.count == count)
            degrees = spectral_angle(best.unmixed.in_bands[:, None], each.unmixed.in_bands).min(axis=1)
            most = np.maximum(most, np.log1p((degrees / 4) ** 2).clip(0, 3) * np.exp(-max(worse, 0) / 10))
    return most


def _likeness_to_missing(fitter: Fitter, best: Explanation) -> float:
    """From 0 to 1: how well a blend of the spectra could pass for a dye that was named and not found."""
    found = {role.name for role in best.casting.roles}
    missing = [name for name in fitter.prior.names if fitter.problem.dyes and name not in found]
    if not missing:
        return 0.0
    span = np.linalg.qr(best.unmixed.in_bands.T)[0]
    usual = unit_length(np.array([fitter.prior.usual_spectrum(name) for name in missing]))
    return float(np.exp(-4 * np.linalg.norm(usual - usual @ span @ span.T, axis=1).min()))
