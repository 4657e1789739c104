"""Ordinary channels as a `Separation`, with what is in doubt about their leaks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from dyesplit.methods.auto.channels.background_bands import predict_background
from dyesplit.methods.auto.channels.displaced import displaced_slopes
from dyesplit.methods.auto.channels.leaks import Leaks, fit_leaks
from dyesplit.methods.auto.doubts import CLEAR, PRESENT, UNSTAINED, absent, contradicted
from dyesplit.methods.auto.filters import near_top
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.interface import Doubt, Problem, Separation
from dyesplit.metrics import spectral_angle
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array, kind_named

_UNDER_GLOW = (
    "{name} is fainter than the autofluorescence, and any of it that lies evenly in the specimen may have "
    f"been taken out too: {UNSTAINED}"
)
_HOLDS_COPY = (
    "this map follows {other} a pixel or more to one side, which may be a leak: "
    "register the channels, or add a control (--control {other}=IMAGE)"
)
_IS_COPIED = (
    "{name} may leak into the channel of {other}, a pixel or more to one side: "
    "register the channels, or add a control (--control {name}=IMAGE)"
)


def from_channels(
    problem: Problem, noise: Noise, scree: Array, settings: Settings, names: Sequence[str | None]
) -> Separation:
    """A component for each channel, of the kind that its name says."""
    kinds = tuple(kind_named(name or "") for name in names)
    is_dye = np.array(kinds) == "dye"
    rows, spectra, zero = np.flatnonzero(is_dye), np.eye(len(names)), np.zeros(len(names))
    if not len(rows):
        return Separation(spectra, kinds, tuple(names), scree=scree)
    glow = np.zeros(len(rows))
    if not is_dye.all():
        prediction = predict_background(problem, noise, ~is_dye)
        spectra[~is_dye], zero[is_dye] = prediction.spectra(), prediction.zero
        glow = near_top(prediction.weights @ problem.signal[~is_dye][:, problem.valid])
        problem, noise = prediction.remainder(problem, noise)
    leaks, present = fit_leaks(problem, noise, list(compress(names, is_dye)), settings), ~is_dye
    is_known = np.array([name in problem.known for name in compress(names, is_dye)])
    present[rows] = is_there = leaks.separated.clear_amounts() > PRESENT
    spectra[np.ix_(rows, rows)] = np.where((is_there | is_known)[:, None], leaks.table, np.eye(len(rows)))

    def doubts() -> list[Doubt]:
        found = [Doubt(spectrum[None], reliable=True) for spectrum in spectra]
        of_dyes = _leak_doubts(leaks._replace(risk=leaks.risk * is_there[:, None]), is_known, settings)
        is_free = (is_there & ~is_known)[:, None]
        # Noise, and a fraction of a pixel, can each take a part off a displaced leak's slope.
        is_displaced = is_free & (displaced_slopes(problem, leaks.separated) > leaks.harmful / 2)
        of_dyes = _with_displaced(of_dyes, is_displaced)
        for row, each, is_faint in zip(rows, of_dyes, leaks.separated.peaks < glow, strict=True):
            other = None if each.other is None else int(rows[each.other])
            each = replace(each, rivals=each.rivals @ np.eye(len(names))[rows], other=other)
            if is_faint:
                each = replace(each, reliable=False, reason=_UNDER_GLOW, other=None)
            found[row] = each if present[row] else absent(len(names), bool(each.reliable))
        return found

    # Together the backgrounds predict the glow. Their maps are its coordinates, and may be negative.
    signed = ~is_dye & (np.sum(~is_dye) > 1)
    return Separation(
        spectra,
        kinds,
        tuple(names),
        zero=zero if zero.any() else None,
        signed=signed,
        scree=scree,
        doubts=doubts,
        present=present,
    )


def _with_displaced(doubts: Sequence[Doubt], is_displaced: Array) -> list[Doubt]:
    """Both ends of each such (source, target) leak are doubted, unless they are already."""
    doubts = list(doubts)
    for source, target in np.argwhere(is_displaced).tolist():
        for row, other, reason in ((target, source, _HOLDS_COPY), (source, target, _IS_COPIED)):
            if doubts[row].reliable:
                doubts[row] = replace(doubts[row], reliable=False, other=other, reason=reason)
    return doubts


def _leak_doubts(leaks: Leaks, is_known: Array, settings: Settings) -> list[Doubt]:
    """One for each channel. A leak that is open puts its target's map and its source's spectrum in doubt."""
    levels = leaks.separated.amounts.clip(0).mean(axis=1) + 1e-30
    share = (np.abs(leaks.rival - leaks.table) * levels[:, None] / levels).clip(0, 1)
    is_open, clear, doubts = leaks.risk > settings.reliable_risk, leaks.separated.clear_amounts(), []
    for row, spectrum in enumerate(leaks.table):
        rivals = np.array([spectrum, np.where(is_open[row], leaks.rival[row], spectrum)])
        doubt = Doubt(rivals, faint=bool(clear[row] < CLEAR), reliable=True)
        if is_open[:, row].any():
            source = int(np.argmax(share[:, row] * is_open[:, row]))
            part = f"{max(share[source, row], 0.01):.0%}"
            reason = f"up to {part} of this map may be {{other}}, unless the two only lie together: "
            if leaks.rival[source, row] < leaks.table[source, row]:
                reason = f"up to {part} too much may have been taken out of this map for {{other}}: "
            elif leaks.ruled_out[source, row]:
                reason = (
                    "{name} follows {other} closely, though {other} should have no light in its channel: "
                )
            remedy = "a control would settle it (--control {other}=IMAGE)"
            remedy = (
                "check that the spectrum given for {other} has these settings" if is_known[source] else remedy
            )
            doubt = replace(doubt, reliable=False, other=source, reason=reason + remedy)
        elif is_known[row]:
            degrees = float(spectral_angle(*rivals))
            doubt = contradicted(rivals[1:], degrees) if is_open[row].any() else Doubt(rivals[:0])
        elif is_open[row].any():
            reason = (
                "how much {name} leaks into the channel of {other} is open: "
                "a control would settle it (--control {name}=IMAGE)"
            )
            doubt = replace(doubt, reliable=False, other=int(leaks.risk[row].argmax()), reason=reason)
        doubts.append(doubt)
    return doubts
