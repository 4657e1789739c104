"""The steps of the search. Each gives the explanations that it fitted, or none if it has nothing to gain."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit import limits
from dyesplit.methods.auto.levels import MOVES
from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.misfit import misfit
from dyesplit.methods.auto.spectral.roles import Role
from dyesplit.methods.auto.spectral.starts import likeliest, with_unexplained_colour
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.vocabulary import Array

LIKELY_SHADE = 0.4  # the chance from which a pair is tried as one dye
FAR = 0.15  # a move that the steps of a fit seldom make
LEAST_GAIN = 1.0  # nats, for such a move to be tried
UNSEEN = 2.0  # deviations, under which a component is only noise
PLAIN = 6.0  # times the noise's power, from which a direction is sure to be missed
HOPELESS = 4.0  # nats past its price by which dropping a component must hurt, to go untried


def room_in(unmixed: Unmixed) -> int:
    """How many more components there can be."""
    return min(len(unmixed.basis), limits.MAX_COMPONENTS) - unmixed.count


def from_templates(
    fitter: Fitter,
    roles: Sequence[Role],
    span: Array,
    found: Sequence[Explanation],
    *,
    keeps_backgrounds: bool = False,
) -> list[Explanation]:
    """With these roles, each begun as a clean template in the span, free of whatever it lies on."""
    held = len(fitter.known)
    is_kept = [keeps_backgrounds and role.kind == "background" for role in roles]
    order = sorted(
        range(len(roles)),
        key=lambda at: (not is_kept[at], roles[at].kind == "background", not roles[at].name),
    )
    if len(span) < 2 or all(is_kept):
        return []
    roles, span = [roles[at] for at in order], np.vstack([span[:held], span[held:][order]])
    rows = [fitter.roles.row_of(role) for role in roles[sum(is_kept) :]]
    return [
        fitter.fit(likeliest(span, fitter.prior, held + sum(is_kept), rows), roles, is_near=True, found=found)
    ]


def tightened(fitter: Fitter, explanation: Explanation) -> list[Explanation]:
    """With one spectrum moved far towards another, if the image would let it.

    A dim dye beside a like one has little pull, so small steps leave it too far from that one. The purer
    the image, the surer it is that the dye is somewhere alone, and so as close as its spots allow.
    """
    (curves, purity), unmixed, held = explanation.support, explanation.unmixed, len(fitter.known)
    worth = fitter.settings.leap_worth * purity**2
    is_dye = ~unmixed.widespread
    is_pair = (np.outer(is_dye, is_dye) & ~np.eye(unmixed.count, dtype=bool))[held:, :, None]
    gains = (curves - curves[..., len(MOVES) // 2, None] + worth / 2 * MOVES) * (is_pair & (MOVES > FAR))
    if gains.max(initial=0) < LEAST_GAIN:
        return []
    row, target, move = np.unravel_index(gains.argmax(), gains.shape)
    spectra = unmixed.spectra.copy()
    spectra[held + row] += MOVES[move] * spectra[target]
    found = fitter.fit(spectra, explanation.casting.roles, is_near=True, found=[explanation])
    return [] if found is explanation else [found._replace(tension=found.tension - worth)]


def larger(fitter: Fitter, explanation: Explanation) -> list[Explanation]:
    """With one more component, if there is anything for it to gain."""
    unmixed, roles = explanation.unmixed, explanation.casting.roles
    lacks_dye = sum(role.kind == "dye" for role in roles) < (fitter.roles.wanted or 0)
    lacks_background = fitter.roles.wants_background and not unmixed.widespread.any()
    # An odd shape is no reason to split a colour that the image always shows whole.
    oddest = explanation.casting.each_cost.max(initial=0) * (unmixed.count < fitter.evidence.subspace.rank)
    gain = explanation.misfit.cost + oddest + 1 - fitter.settings.component_price
    if not (room_in(unmixed) and (lacks_dye or lacks_background or gain > 0)):
        return []
    grown = fitter.fit(with_unexplained_colour(unmixed, explanation.misfit), roles)
    if not lacks_dye and grown.unmixed.clear_amounts[-1] < UNSEEN:  # any gain came from the further steps
        return [fitter.fit(grown.unmixed.spectra[:-1], grown.casting.roles[:-1], is_near=True)]
    # A dye's variation can fill the place of a fainter dye that was counted, and only then be seen as such.
    swapped = _merged(fitter, grown) if fitter.roles.wanted else None
    return [grown, swapped] if swapped else [grown]


def smaller(fitter: Fitter, explanation: Explanation) -> list[Explanation]:
    """With likely shades merged until none are left, or else without the component that is missed least."""
    merged = [explanation]
    while each := _merged(fitter, merged[-1]):
        merged.append(each)
    return merged[1:] or _without_one(fitter, explanation)


def _without_one(fitter: Fitter, explanation: Explanation) -> list[Explanation]:
    unmixed, roles, held = explanation.unmixed, explanation.casting.roles, len(fitter.known)
    subspace, settings = fitter.evidence.subspace, fitter.settings
    prices = explanation.casting.each_cost + settings.component_price + 2 * unmixed.widespread[held:]
    is_plain = subspace.scree[unmixed.count - 1] > PLAIN * subspace.excess_noise
    if not roles or (is_plain and prices.max() < 1.3 * settings.remaining_worth):
        return []
    # Dropping a component leaves its amounts unexplained, as far as they stand above their noise.
    shown = (
        np.log1p(unmixed.amounts**2 / unmixed.variance / 4)[held : unmixed.count]
        @ fitter.evidence.spots.weight
    )
    options = []
    for row in np.argsort(2 * settings.unexplained_worth * np.log(shown + 1e-3) - prices)[:2]:
        others = roles[:row] + roles[row + 1 :]
        rest = fitter.spanned(fitter.unmixed(np.delete(unmixed.spectra, held + row, axis=0), others))
        options.append((misfit(rest).span_cost - prices[row], rest, others))
    cost, rest, others = min(options, key=lambda option: option[0])
    if cost > explanation.misfit.cost + HOPELESS:
        return []
    return [fitter.fit(rest.spectra, others, is_near=True)]


def _merged(fitter: Fitter, explanation: Explanation) -> Explanation | None:
    """Each likely pair of shades as one spectrum, their mean by amount. One alone seldom mends the fit."""
    unmixed, shades, held = explanation.unmixed, explanation.shades, len(fitter.known)
    chances, group = shades.chances, np.arange(unmixed.count)
    least = (
        max(len(fitter.known), 1) if fitter.roles.wanted is None else len(fitter.known) + fitter.roles.wanted
    )
    for at in np.argsort(-chances)[: np.sum(chances > LIKELY_SHADE)][: max(unmixed.count - least, 0)]:
        first, second = np.sort(group[shades.pairs[:, at]])
        if second >= held:
            group[group == second] = first
    kept = np.unique(group)
    if len(kept) == unmixed.count:
        return None
    amounts = unmixed.amounts[: unmixed.count].clip(0) @ fitter.evidence.spots.plain_weight
    spectra = ((group == kept[:, None]) * (amounts + 1e-20)) @ unmixed.spectra
    roles = [explanation.casting.roles[row - held] for row in kept[held:]]
    return fitter.fit(np.vstack([fitter.known, spectra[held:]]), roles, is_near=True)
