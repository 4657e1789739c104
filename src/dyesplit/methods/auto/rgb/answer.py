"""The likeliest reading of an RGB image as a `Separation`, with what is in doubt about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dyesplit.catalogue import lookup, nearest_spelling
from dyesplit.methods.auto.doubts import CONTRADICTED_DEGREES, CONTROL, absent, contradicted, remedy_for
from dyesplit.methods.auto.rgb.histogram import Histogram, Pixels, colours_of
from dyesplit.methods.auto.rgb.selection import PRESENT, Fits, Reading, known_artifacts, readings
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.interface import Doubt, Problem, Separation
from dyesplit.metrics import spectral_angle
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array, Kind, kind_named

NAMED_MARGIN, SURE_MARGIN = 0.5, 1.8  # nats by which a set must lead, to be named and to be relied on
UNSURE = 4.0  # times above or below PRESENT, within which a stain may or may not be there
STRANGE, UNEXPLAINED, IMPURE = 12.0, 0.1, 0.45  # the limits of what `Fit` has in a reliable answer
MISNAMED = 1.5  # nats by which other stains must beat the named ones, although they pay for their rarity
LEAST_ERROR, GREY = 0.02, 0.01  # of a hue
DARK, DARK_SHARE = 1.3, 0.003  # a band's density, and a share of the tissue


def from_colours(problem: Problem, noise: Noise, known: Array, settings: Settings) -> Separation:
    """The (n, 3) `known` spectra, the stains that were asked for or found, and any ink."""
    fits = Fits(Pixels(problem, noise), settings)
    cells, held = fits.cells, len(known)
    best, *others = readings(problem, fits, known, settings)
    present, told = best.present & (cells.tissue > 0), {*problem.known, *problem.dyes}
    # The user's stains and count come first. Any other stain gets a row only if it is there.
    asked = [row for row, slot in enumerate(best.slots) if slot.name in told]
    found = [row for row in np.argsort(-best.fit.presence).tolist() if row not in asked]
    room = (
        int(np.sum(present[found]))
        if problem.n_dyes is None
        else problem.n_dyes + known_artifacts(problem) - len(asked)
    )
    rows, is_crowded = sorted(asked + found[:room]), present[found[room:]].any()

    hues = best.fit.hues.copy()
    if len(rows) == 1 and present[rows[0]] and best.ink is None:
        # With no second stain to take the rest, its usual hue is best.
        weight = cells.share * (cells.density * best.fit.shares[rows[0]].clip(0, 1)) ** 2
        hues[rows[0]] = cells.hue @ weight / weight.sum()
    spectra = np.vstack([known, colours_of(hues[held:]).clip(0)])[rows]

    neutral = None if problem.dyes else ""  # the user's other names may still be paired with it
    agreed = best.stains.intersection(
        *(each.stains for each in others if each.cost < best.cost + NAMED_MARGIN)
    )
    names = [name if (name := best.slots[row].name) in told | agreed else None for row in rows]
    kinds = [kind_named(name or "") for name in names]
    inks = np.zeros((0, 3)) if best.ink is None else colours_of(best.ink[None]).clip(0)

    def doubts() -> list[Doubt]:
        # A name that wins only because it is the commoner is no sure one.
        fairer = replace(settings, rarity_weight=settings.rarity_weight / 2)
        blind = replace(problem, dyes=(), n_dyes=None) if problem.dyes else problem
        rivals = readings(blind, fits, known, fairer)
        shared = _shared_reason(problem, cells, best, rivals)
        of_stains = [_doubt(best, rows, row, present[row], shared) for row in rows]
        for row in np.flatnonzero(present[:held]):
            of_stains[row] = _known_doubt(known[row], best.fit.hues[row], shared)
        if is_crowded:
            slip = _misspelling(problem)
            of_stains = [Doubt(each.rivals, crowded=True, reliable=False, reason=slip) for each in of_stains]
        return of_stains + [Doubt(inks, reliable=True)] * len(inks)

    ink_kinds: list[Kind] = ["artifact"] * len(inks)
    return Separation(
        np.vstack([spectra, inks]),
        (*kinds, *ink_kinds),
        (*(name or neutral for name in names), *[None] * len(inks)),
        signed=np.zeros(len(rows) + len(inks), bool),
        scree=_scree(cells),
        doubts=doubts,
        present=np.r_[present[rows], np.ones(len(inks), bool)],
        solver="weighted" if _has_dark_bands(cells) else None,
    )


def _has_dark_bands(cells: Histogram) -> bool:
    """The density of a nearly black band is mostly noise, which speckles the maps unless it counts less."""
    is_dark = colours_of(cells.hue.T).max(axis=1) * cells.density > DARK
    return bool(cells.share @ is_dark > DARK_SHARE * cells.tissue)


def _shared_reason(
    problem: Problem, cells: Histogram, best: Reading, rivals: Sequence[Reading]
) -> str | None:
    """`rivals` are the readings of the image with no names given."""
    remedy = remedy_for(problem)
    if best.fit.unexplained > UNEXPLAINED:
        return f"part of the image fits none of these stains, so one may be missing: {remedy}"
    if cells.tissue and np.hypot(*cells.hue) @ cells.share < GREY * cells.share.sum():
        return "the image is grey, so no stain can be told from another: give the colour original"
    own = min((each.cost for each in rivals if each.stains == best.stains), default=np.inf)
    rival = next((each for each in rivals if each.stains != best.stains), None)
    if rival and problem.dyes and rival.cost < min(own, best.cost) - MISNAMED:
        names = " and ".join(sorted(name for name in rival.stains if isinstance(name, str))) or "other stains"
        return f"these colours look more like {names}: check the names (--dyes), or {CONTROL}"
    if rival and not problem.dyes and len(problem.known) < 2 and rival.cost < own + SURE_MARGIN:
        return f"other stains explain these colours about as well: {remedy}"
    return None


def _misspelling(problem: Problem) -> str | None:
    """A misspelt set of stains counts as one stain, which leaves too few."""
    unlisted = (name for name in problem.dyes if not lookup(name, "brightfield"))
    meant = next(filter(None, (nearest_spelling(name, "brightfield") for name in unlisted)), None)
    return meant and f"the image holds more stains than were named: did you mean {meant}?"


def _known_doubt(given: Array, hue: Array, shared: str | None) -> Doubt:
    seen = colours_of(hue[None]).clip(0)
    if (degrees := float(spectral_angle(given, seen[0]))) > CONTRADICTED_DEGREES:
        return contradicted(seen, degrees)
    return Doubt(seen[:0], reliable=False, reason=shared) if shared else Doubt(seen[:0])


def _doubt(best: Reading, rows: Sequence[int], row: int, is_there: bool, shared: str | None) -> Doubt:
    fit = best.fit
    other = max((at for at in range(len(fit.hues)) if at != row), key=lambda at: fit.presence[at])
    towards = fit.hues[other] - fit.hues[row]
    # Where it is never alone, its colour is partly the catalogue's.
    reach = towards * (abs(1 - fit.purity[row]) / 4 + LEAST_ERROR / (np.hypot(*towards) + 1e-9))
    rivals = colours_of(fit.hues[row] + np.array([reach, -reach])).clip(0)
    if PRESENT / UNSURE < fit.presence[row] < PRESENT * UNSURE:
        reason = "{name} is in so few places that it may or may not be there: fit more images together"
        return Doubt(rivals, reliable=False, reason=shared or reason)
    if not is_there:
        return absent(3, shared is None and fit.presence[other] > PRESENT)
    if shared:
        return Doubt(rivals, reliable=False, reason=shared)
    if fit.strangeness[row] > STRANGE:
        return Doubt(
            rivals,
            reliable=False,
            reason=f"this colour is far from that of {{name}}: check the name, or {CONTROL}",
        )
    if fit.purity[row] < IMPURE:
        reason = (
            "{name} is never seen without {other}, so its colour is the catalogue's: fit more images together"
        )
        return Doubt(
            rivals, reliable=False, reason=reason, other=rows.index(other) if other in rows else None
        )
    return Doubt(rivals, reliable=True)


def _scree(cells: Histogram) -> Array:
    """The power of the principal colours, over the noise's."""
    colours, weight = colours_of(cells.hue.T), cells.share / (cells.noise + 1e-12)
    return np.asarray(
        np.linalg.eigvalsh((colours.T * weight) @ colours / (cells.share.sum() + 1e-30))[::-1].clip(0)
    )
