"""The search over whole explanations: two starts, and then components added, dropped or merged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.misfit import misfit
from dyesplit.methods.auto.spectral.moves import from_templates, larger, room_in, smaller, tightened
from dyesplit.methods.auto.spectral.roles import PLAUSIBLE
from dyesplit.methods.auto.spectral.starts import with_unexplained_colour
from dyesplit.methods.auto.spectral.unmixed import Unmixed

MOST_ROUNDS = 8
MOST_LEAPS = 3
LOCAL = 0.1  # over most of the background, a dye in spots is under this share of its peak
CLEAR = 2.0  # nats by which the first fit's names must lead, and the most that a role may cost in it
SHADE_SLACK = 6.0  # nats for shades that go uncounted between fits of one size, as the closer may be right
TENSION_SHARE = 0.7  # of its weight, in choosing between fits of one size


def search(fitter: Fitter) -> list[Explanation]:
    """The best explanation, and then every other that was tried."""
    if not (fitter.evidence.subspace.varies or fitter.roles.wanted):
        return [fitter.fit(fitter.known)]
    tried = [first := fitter.fit(_first_span(fitter).spectra)]
    is_clear = first.casting.name_margin > CLEAR > first.casting.each_cost.max(initial=0)
    backgrounds = [role for role in first.casting.roles if role.kind == "background"]
    usual = [] if is_clear else [stains + backgrounds for stains in fitter.roles.usual_readings()]
    # A stain past the count is no part of the answer, so the usual sets are the better second starts.
    is_crowded = any(role.kind == "unasked" for role in first.casting.roles)
    starts = usual if usual and is_crowded else [first.casting.roles, *usual]
    for roles in starts if _suits_templates(fitter, first) else ():
        principal = fitter.evidence.subspace.principal[len(fitter.known) :][: len(roles)]
        if len(principal) == len(roles):
            tried += from_templates(fitter, roles, np.vstack([fitter.known, principal]), tried)
    best = begun = _likeliest(fitter, tried)

    change = 0
    for _ in range(MOST_ROUNDS):
        rivals = [] if change > 0 else smaller(fitter, best)
        # One more component is not tried twice. After several shades were merged at once, a dye may show.
        has_beaten_larger = change == -1 or (best is begun and first.unmixed.count == best.unmixed.count + 1)
        if not (has_beaten_larger or any(each.cost < best.cost for each in rivals)):
            rivals += larger(fitter, best)
        tried += rivals
        better = min([best, *rivals], key=lambda each: each.cost + (each is not best) / 10)
        if better is best:
            break
        best, change = better, better.unmixed.count - best.unmixed.count
    if best is not begun and _suits_templates(fitter, best):
        again = from_templates(
            fitter, best.casting.roles, best.unmixed.spectra, [best], keeps_backgrounds=True
        )
        best, tried = _likeliest(fitter, [best, *again]), tried + again
    for _ in range(MOST_LEAPS if fitter.settings.leap_worth else 0):
        far = tightened(fitter, best)
        last, best, tried = best, _likeliest(fitter, [best, *far]), tried + far
        if best is last:
            break
    return [_with_usual_background(best, len(fitter.known)), *(each for each in tried if each is not best)]


def _suits_templates(fitter: Fitter, explanation: Explanation) -> bool:
    """Bands without wavelengths may be in any order. If no spectrum is like a template, they probably are."""
    if fitter.problem.wavelengths is not None or not explanation.comparison:
        return True
    return bool(explanation.comparison.log_odds.max() > PLAUSIBLE)


def _likeliest(fitter: Fitter, explanations: Sequence[Explanation]) -> Explanation:
    """The cost chooses how many dyes and backgrounds there are, and the evidence then their spectra."""

    def kinds(explanation: Explanation) -> list[str]:
        return sorted(role.kind for role in explanation.casting.roles)

    cheapest = min(explanations, key=lambda each: each.cost)
    alike = (
        each
        for each in explanations
        if kinds(each) == kinds(cheapest)
        or (each.unmixed.count == cheapest.unmixed.count and each.cost < cheapest.cost + CLEAR)
    )
    return min(
        alike, key=lambda each: each.cost - min(each.shade_cost, SHADE_SLACK) + TENSION_SHARE * each.tension
    )


def _with_usual_background(explanation: Explanation, held: int) -> Explanation:
    """Under spots of dye, the main autofluorescence takes its median colour, which leaves no holes or bumps.

    The fit leans towards rare colours, such as an animal's gut.
    """
    unmixed = explanation.unmixed
    if not unmixed.widespread[held:].any():
        return explanation
    amounts = unmixed.unmixing @ unmixed.evidence.places[0]
    row = held + int(np.argmax(amounts[held : unmixed.count].mean(axis=1) * unmixed.widespread[held:]))
    body = amounts[:, amounts[row] > max(0.3 * np.quantile(amounts[row], 0.95), 0)]
    if not body.size:
        return explanation
    blend = np.median(body / body[row], axis=1)
    scatter = np.quantile(np.abs(body - np.outer(blend, body[row])), 0.75, axis=1)[: unmixed.count]
    if not np.all((scatter < LOCAL * unmixed.peaks) | unmixed.widespread):
        return explanation
    spectra = unmixed.spectra.copy()
    spectra[row] = blend @ unmixed.basis
    return explanation._replace(unmixed=unmixed.with_spectra(spectra))


def _first_span(fitter: Fitter) -> Unmixed:
    """Add the most unexplained colour again and again, and keep the span that best repays its components."""
    least, price = len(fitter.known) + (fitter.roles.wanted or 0), fitter.settings.component_price
    unmixed, path = fitter.unmixed(fitter.known), []
    while True:
        left = misfit(unmixed)
        if unmixed.count >= least or not room_in(unmixed):
            # Past a dozen components their price would outweigh any misfit, so a gross one is ruled out.
            path.append(
                (
                    left.span_cost
                    + price * unmixed.count
                    + fitter.full_rank_price(unmixed.count)
                    + 100 * max(left.outside - 0.3, 0),
                    unmixed,
                )
            )
            is_noise = unmixed.count > fitter.evidence.subspace.rank and left.outside < 0.1
            if left.span_cost < price or is_noise or not room_in(unmixed):
                return min(path, key=lambda each: each[0])[1]
        unmixed = fitter.spanned(fitter.unmixed(with_unexplained_colour(unmixed, left)))
