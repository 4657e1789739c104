"""What is in doubt about an answer: the count, each role and each spectrum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from dyesplit.catalogue import Fluorophore, lookup
from dyesplit.methods.auto.bands import light_through_filters
from dyesplit.methods.auto.doubts import CLEAR, CONTRADICTED_DEGREES, UNSTAINED, contradicted, remedy_for
from dyesplit.methods.auto.spectral import calibration
from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.prior import ANY_DYE, BACKGROUND
from dyesplit.methods.auto.spectral.roles import NAMED_MARGIN
from dyesplit.methods.auto.spectral.signs import signs_of_error, spread_of
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.methods.auto.subspace import FEW_BANDS
from dyesplit.methods.interface import Doubt, Problem
from dyesplit.metrics import spectral_angle, unit_length
from dyesplit.vocabulary import Array

MISPLACED = 0.15  # share of its most light, under which a dye cannot peak in a band
NAMES_MARGIN = 1.0  # nats by which a set of stains must lead, and by which no rarer one may fit better
PLAIN_DYE = 2.0  # nats by which a component is plainly a dye, or plainly a background
SLIGHT, GROSS = 0.01, 0.15  # shares of unexplained spots: of no account, and past which nothing is reliable

# Why each sign of error matters, in the user's terms. A remedy follows.
_REASONS = {
    "rival": "the image is explained about as well by other dyes, or by another number of them",
    "disagreement": "the image is explained about as well with another spectrum for {name}",
    "hidden": "a dye that was named and not found may be hidden in these maps",
    "likeness": "{name} is much like another component, and their maps may be mixed",
    "unexplained": "part of the image fits none of these components, so a dye may be missing",
    "remaining": "the image has one more colour, which may be a faint dye or one much like these",
    "kind": "one component may be a dye or a background",
    "shade": "two components may be shades of one dye",
    "own_shade": "{name} and another component may be shades of one dye",
    "own_kind": "{name} may be a dye or a background",
}
_LIKE_A_DYE = (
    "{name} has the spectrum and the patchy map of a dye: name the dyes (--dyes), "
    "and check that an unstained control holds none"
)
_MIXED_IN = "up to {share:.0%} of the map of {{other}} may be {{name}}, which is seldom seen without it: "


def doubts_of(fitter: Fitter, best: Explanation, others: Sequence[Explanation]) -> list[Doubt]:
    """One for each component of the best explanation, the known ones first."""
    unmixed, held, remedy = best.unmixed, len(fitter.known), remedy_for(fitter.problem)
    # The same spectra as if the user had said nothing. Two checks may need that fit, and most images neither.
    untold = cache(lambda: fitter.with_nothing_known().fit(unmixed.spectra, is_near=True))
    doubts, signs = _known_doubts(fitter, best, untold), signs_of_error(fitter, best, others)
    chances = calibration.chance(calibration.log_odds("wrong", signs))
    # The sign that adds most to the odds gives the reason. One that every dye shares puts all in doubt.
    parts = {name: calibration.WEIGHTS["wrong"][name] * values for name, values in signs.items()}
    del parts["uncounted"]  # it only makes the others matter more
    shared = _plain_reason(fitter, best)
    for at, covariance in enumerate(best.covariance):
        cause = max(parts, key=lambda name: parts[name][at])
        is_reliable = bool(chances[at] < fitter.settings.reliable_chance)
        doubt = _spectrum_doubt(unmixed, held + at, covariance, is_reliable)
        if not is_reliable and cause in _REASONS:
            doubt = replace(doubt, other=None, reason=f"{_REASONS[cause]}: {remedy}")
        doubts.append(replace(doubt, faint=bool(unmixed.clear_amounts[held + at] < CLEAR)))
    for row in _dyes_taken_for_background(fitter, best, untold):
        doubts[row] = replace(doubts[row], reliable=False, other=None, reason=_LIKE_A_DYE)
    if any(role.kind == "unasked" for role in best.casting.roles):
        return [replace(each, crowded=True, reliable=False, reason=None) for each in doubts]
    if shared:
        return [
            each if each.reliable is False else replace(each, reliable=False, reason=shared)
            for each in doubts
        ]
    return doubts


def _dyes_taken_for_background(
    fitter: Fitter, best: Explanation, untold: Callable[[], Explanation]
) -> list[int]:
    """The backgrounds that the user gave or asked for, which would plainly be dyes without their word."""
    unmixed = best.unmixed
    is_told = (np.arange(unmixed.count) < len(fitter.known)) | fitter.roles.wants_background
    rows = np.flatnonzero(is_told & unmixed.widespread & (unmixed.clear_amounts > CLEAR))
    if not len(rows) or len(fitter.problem.signal) <= FEW_BANDS:  # few bands show no shape
        return []
    blind = untold()
    assert blind.comparison
    odds = calibration.log_odds("background", fitter.roles.background_signs(blind.unmixed, blind.comparison))
    return [int(row) for row in rows if odds[row] < -PLAIN_DYE]


def _may_have_lost_a_dye(fitter: Fitter, best: Explanation) -> bool:
    """Whether, with no count, a component with a dye's spectrum was only just taken for autofluorescence."""
    if fitter.roles.wanted is not None or not best.comparison:
        return False
    is_like_dye = best.comparison.log_odds[:, ANY_DYE] > best.comparison.log_odds[:, BACKGROUND]
    is_background = best.unmixed.widespread[len(fitter.known) :]
    return bool(np.any(is_background & is_like_dye & (best.casting.kind_margins < PLAIN_DYE)))


def _plain_reason(fitter: Fitter, best: Explanation) -> str | None:
    """What puts every component in doubt, the known ones too."""
    unmixed, remedy = best.unmixed, remedy_for(fitter.problem)
    if best.misfit.outside + best.misfit.negative > GROSS:
        return f"{_REASONS['unexplained']}: {remedy}"
    if unmixed.count + 1 >= len(fitter.problem.signal) and unmixed.widespread[len(fitter.known) :].any():
        return f"too few bands are left to check what was taken for autofluorescence: {UNSTAINED}"
    if _may_have_lost_a_dye(fitter, best):
        return f"{_REASONS['kind']}: {remedy}"
    if NAMED_MARGIN < best.casting.name_margin < NAMES_MARGIN:
        return f"other dyes explain these colours about as well: {remedy}"
    if best.casting.rarer_lead > NAMES_MARGIN:
        return f"these are the commonest stains of such colours, but rarer ones fit better: {remedy}"
    return None


def _spectrum_doubt(unmixed: Unmixed, row: int, covariance: Array, is_reliable: bool) -> Doubt:
    """Two deviations of a free spectrum's posterior, and the map that would take the difference."""
    radians, widest, parts = spread_of(unmixed, row, covariance)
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
    """If a known spectrum or the dye of that name peaks where the other has next to no light."""
    dye, spectrum, nm = lookup(name, problem.modality), problem.known[name].mean(axis=0), problem.wavelengths
    if nm is None or not isinstance(dye, Fluorophore):
        return None
    light, peak = light_through_filters(dye, nm), spectrum.argmax()
    emission = dye.emission(nm)
    own = spectrum[emission >= 0.7 * emission.max()].max()
    if light[peak] >= MISPLACED * light.max() and own >= MISPLACED * spectrum[peak]:
        return None
    reason = (
        f"the spectrum given for {{name}} peaks at {nm[peak]:.0f} nm, and that dye at {dye.peak_nm:.0f} nm: "
        "check its name, and that its control holds no other dye"
    )
    return Doubt(spectrum[None], reliable=False, reason=reason)


def _known_doubts(fitter: Fitter, best: Explanation, untold: Callable[[], Explanation]) -> list[Doubt]:
    """Let the known spectra go, and doubt those that the image then moves far, to a much better fit."""
    held, unmixed = len(fitter.known), best.unmixed
    doubts = [_misnamed(fitter.problem, name) or Doubt(unmixed.in_bands[:0]) for name in fitter.problem.known]
    if not held or best.misfit.outside + best.misfit.negative < SLIGHT:
        return doubts
    is_there = unmixed.clear_amounts[:held] > CLEAR
    freed = untold()
    if freed.misfit.cost < best.misfit.cost - fitter.settings.component_price:
        degrees = spectral_angle(unmixed.in_bands[:held], freed.unmixed.in_bands[:held])
        for row in np.flatnonzero(is_there & (degrees > CONTRADICTED_DEGREES) & ~unmixed.widespread[:held]):
            doubts[row] = contradicted(freed.unmixed.in_bands[row : row + 1], degrees[row])
    return doubts
