"""What is in doubt about an answer: the count, each role and each spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dyesplit.catalogue import Fluorophore, lookup
from dyesplit.methods.auto.bands import light_through_filters
from dyesplit.methods.auto.doubts import CLEAR, CONTRADICTED_DEGREES, UNSTAINED, contradicted, remedy_for
from dyesplit.methods.auto.spectral import calibration
from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.prior import ANY_DYE, BACKGROUND
from dyesplit.methods.auto.spectral.roles import NAMED_MARGIN
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.methods.interface import Doubt, Problem
from dyesplit.metrics import spectral_angle, unit_length
from dyesplit.vocabulary import Array

MISPLACED = 0.15  # share of its most light, under which a dye cannot peak in a band
NAMES_MARGIN = 1.0  # nats by which a set of stains must lead, and by which no rarer one may fit better
KIND_MARGIN = 3.0  # nats by which a shape must be likelier for a dye than for autofluorescence
SLIGHT, GROSS = 0.01, 0.15  # shares of unexplained spots: of no account, and past which nothing is reliable

# Why each sign of error matters, in the user's terms. A remedy follows.
_REASONS = {
    "rival": "the image is explained about as well by other dyes, or by another number of them",
    "unexplained": "part of the image fits none of these components, so a dye may be missing",
    "remaining": "the image has one more colour, which may be a faint dye or one much like these",
    "kind": "one component may be a dye or a background",
    "shade": "two components may be shades of one dye",
    "own_shade": "{name} and another component may be shades of one dye",
    "negative": "some places would need less than none of a dye, so the spectra are not quite right",
}
_EITHER_KIND = "{name} has a spectrum that both a dye and autofluorescence can have"
_MIXED_IN = "up to {share:.0%} of the map of {{other}} may be {{name}}, which is seldom seen without it: "


def doubts_of(fitter: Fitter, best: Explanation, others: Sequence[Explanation]) -> list[Doubt]:
    """One for each component of the best explanation, the known ones first."""
    unmixed, held, remedy = best.unmixed, len(fitter.known), remedy_for(fitter.problem)
    doubts, signs = _known_doubts(fitter, best), signs_of_error(fitter, best, others)
    chances = calibration.chance(calibration.log_odds("wrong", signs))
    # The sign that adds most to the odds gives the reason. One that every dye shares puts all in doubt.
    parts = {name: calibration.WEIGHTS["wrong"][name] * values for name, values in signs.items()}
    shared = _plain_reason(fitter, best)
    is_either = _may_be_either_kind(fitter, best)
    for at, covariance in enumerate(best.covariance):
        cause = max(parts, key=lambda name: parts[name][at])
        is_reliable = bool(chances[at] < fitter.settings.reliable_chance)
        doubt = _spectrum_doubt(unmixed, held + at, covariance, is_reliable)
        if not is_reliable and cause in _REASONS:
            doubt = replace(doubt, other=None, reason=f"{_REASONS[cause]}: {remedy}")
        if is_reliable and is_either[at]:
            doubt = replace(doubt, reliable=False, reason=f"{_EITHER_KIND}: {remedy}")
        doubts.append(replace(doubt, faint=bool(unmixed.clear_amounts[held + at] < CLEAR)))
    if any(role.kind == "unasked" for role in best.casting.roles):
        return [replace(each, crowded=True, reliable=False, reason=None) for each in doubts]
    if shared:
        return [
            each if each.reliable is False else replace(each, reliable=False, reason=shared)
            for each in doubts
        ]
    return doubts


def signs_of_error(fitter: Fitter, best: Explanation, others: Sequence[Explanation]) -> dict[str, Array]:
    """For each free component, what goes with a wrong count, name or spectrum. Each is 0 when all is well."""
    unmixed, casting, held, left = best.unmixed, best.casting, len(fitter.known), best.misfit
    is_dye = np.array([role.kind != "background" for role in casting.roles], bool)
    is_open = fitter.roles.wanted is None
    rivals = [each.cost - best.cost for each in others if _dyes(each) != _dyes(best)]
    spreads = np.array([_spread(unmixed, held + at, each)[0] for at, each in enumerate(best.covariance)])
    spread = np.log1p(np.degrees(spreads) ** 2)
    is_in_pair = (best.shades.pairs == np.arange(held, unmixed.count)[:, None, None]).any(axis=1)
    of_all = {
        "rival": np.exp(-max(min(rivals, default=np.inf), 0) / 4),
        "remaining": is_open * fitter.roles.emits * max(left.remaining - 0.4, 0),
        "kind": np.exp(-np.min(casting.kind_margins, initial=np.inf).clip(0) / 3),
        "shade": is_open * best.shades.chances.max(initial=0),
        "unexplained": is_open * np.log2(1 + (left.outside + left.negative) / 0.01),
        "negative": np.log2(1 + left.negative / 0.005),
        "widest_spread": spread[is_dye].max(initial=0),
    }
    return {name: np.full(len(is_dye), float(value)) for name, value in of_all.items()} | {
        "spread": spread,
        "own_shade": np.max(best.shades.chances * is_in_pair, axis=1, initial=0),
        "strange": np.exp(-best.comparison.log_odds[:, ANY_DYE].clip(0) / 10) if best.comparison else spread,
        "shortfall": np.log1p(best.shortfalls),
    }


def _may_be_either_kind(fitter: Fitter, best: Explanation) -> Array:
    """For each free component. In autofluorescent tissue, elastin is as narrow and patchy as a blue dye."""
    roles, problem = best.casting.roles, fitter.problem
    is_background = np.array([role.kind == "background" for role in roles], bool)
    is_blind = fitter.roles.emits and fitter.roles.wanted is None and problem.wavelengths is not None
    if not (is_blind and best.comparison and is_background.any()):
        return np.zeros(len(roles), bool)
    lead = best.comparison.log_odds[:, ANY_DYE] - best.comparison.log_odds[:, BACKGROUND]
    return np.where(is_background, lead > 0, lead < KIND_MARGIN)


def _dyes(explanation: Explanation) -> list[str]:
    return sorted(role.name or role.kind for role in explanation.casting.roles if role.kind != "background")


def _plain_reason(fitter: Fitter, best: Explanation) -> str | None:
    """What puts every component in doubt, the known ones too."""
    unmixed, remedy = best.unmixed, remedy_for(fitter.problem)
    if best.misfit.outside + best.misfit.negative > GROSS:
        return f"{_REASONS['unexplained']}: {remedy}"
    if unmixed.count + 1 >= len(fitter.problem.signal) and unmixed.widespread[len(fitter.known) :].any():
        return f"too few bands are left to check what was taken for autofluorescence: {UNSTAINED}"
    if NAMED_MARGIN < best.casting.name_margin < NAMES_MARGIN:
        return f"other dyes explain these colours about as well: {remedy}"
    if best.casting.rarer_lead > NAMES_MARGIN:
        return f"these are the commonest stains of such colours, but rarer ones fit better: {remedy}"
    return None


def _spread(unmixed: Unmixed, row: int, covariance: Array) -> tuple[float, Array, Array]:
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


def _spectrum_doubt(unmixed: Unmixed, row: int, covariance: Array, is_reliable: bool) -> Doubt:
    """Two deviations of a free spectrum's posterior, and the map that would take the difference."""
    radians, widest, parts = _spread(unmixed, row, covariance)
    # Where the answer is in doubt, the posterior is known to be too narrow.
    wider = 2 * (1 if is_reliable else max(1, np.radians(2.5) / (radians + 1e-9)))
    rivals = unit_length(unmixed.in_bands[row]) + wider * radians * np.array([widest, -widest])
    if is_reliable or (other := int(parts.argmax())) >= unmixed.count or other == row:
        return Doubt(rivals, reliable=is_reliable)
    if unmixed.widespread[[row, other]].any():
        reason = f"{{name}} cannot be fully told from {{other}}: {UNSTAINED}"
        return Doubt(rivals, reliable=False, other=other, reason=reason)
    levels = unmixed.placed_amounts.clip(0).mean(axis=1) + 1e-30
    share = min(1, wider * np.sqrt(covariance[other, other]) * levels[row] / levels[other])
    reason = _MIXED_IN.format(share=max(share, 0.01)) + "add a control (--control {name}=IMAGE)"
    return Doubt(rivals, reliable=False, other=other, reason=reason)


def _misnamed(problem: Problem, name: str) -> Doubt | None:
    """If a known spectrum peaks where the dye of that name has next to no light."""
    dye, spectrum, nm = lookup(name, problem.modality), problem.known[name].mean(axis=0), problem.wavelengths
    if nm is None or not isinstance(dye, Fluorophore):
        return None
    light, peak = light_through_filters(dye, nm), spectrum.argmax()
    if light[peak] >= MISPLACED * light.max():
        return None
    reason = (
        f"the spectrum given for {{name}} peaks at {nm[peak]:.0f} nm, and that dye at {dye.peak_nm:.0f} nm: "
        "check its name, and that its control holds no other dye"
    )
    return Doubt(spectrum[None], reliable=False, reason=reason)


def _known_doubts(fitter: Fitter, best: Explanation) -> list[Doubt]:
    """Let the known spectra go, and doubt those that the image then moves far, to a much better fit."""
    held, unmixed = len(fitter.known), best.unmixed
    doubts = [_misnamed(fitter.problem, name) or Doubt(unmixed.in_bands[:0]) for name in fitter.problem.known]
    if not held or best.misfit.outside + best.misfit.negative < SLIGHT:
        return doubts
    is_there = unmixed.clear_amounts[:held] > CLEAR
    freed = fitter.with_nothing_known().fit(unmixed.spectra, is_near=True)
    if freed.misfit.cost < best.misfit.cost - fitter.settings.component_price:
        degrees = spectral_angle(unmixed.in_bands[:held], freed.unmixed.in_bands[:held])
        for row in np.flatnonzero(is_there & (degrees > CONTRADICTED_DEGREES) & ~unmixed.widespread[:held]):
            doubts[row] = contradicted(freed.unmixed.in_bands[row : row + 1], degrees[row])
    return doubts
