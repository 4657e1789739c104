"""Whether to trust each component, and if not, why and what would help."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dyesplit.methods.interface import Doubt
from dyesplit.metrics import spectral_angle
from dyesplit.vocabulary import Array, Kind

RELIABLE_DEGREES = 4.5
LEAST_DEGREES, LEAST_BAND = 1.0, 0.01  # errors that no trial shows, such as noise in the span
ALSO = ". Also, "
GIVEN = "its spectrum was given"


@dataclass(frozen=True)
class Verdict:
    """Whether to trust one component, and why.

    Parameters
    ----------
    reliable : bool or None
        None if nothing was judged.
    reason : str
        Why, and what would help.
    degrees : float
        The angle by which the spectrum may be off, or NaN if nothing was judged.
    low, high : ndarray of shape (band,)
        The range in which the spectrum may lie, on its own scale.

    Examples
    --------
    >>> from dyesplit import Model
    >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
    >>> model.verdicts[0].reliable, model.verdicts[0].reason
    (None, 'its spectrum was given')
    """

    reliable: bool | None
    reason: str
    degrees: float
    low: Array
    high: Array


def unjudged(spectra: Array, method: str) -> tuple[Verdict, ...]:
    reason = GIVEN if method == "known" else f"the method {method} gives no verdict"
    return tuple(Verdict(None, reason, np.nan, spectrum, spectrum) for spectrum in spectra)


def judge(
    spectra: Array, names: Sequence[str], kinds: Sequence[Kind], doubts: Sequence[Doubt], named: bool
) -> tuple[Verdict, ...]:
    """Put a method's doubts, one per spectrum and in the same bands, into figures and words."""
    ranges = [_uncertainty(spectrum, doubt.rivals) for spectrum, doubt in zip(spectra, doubts, strict=True)]

    def is_worse(other: int, row: int) -> bool:
        """Of two that are each in doubt for the other's sake, only the worse is said never to be alone."""
        return doubts[other].never_without == row and ranges[other][0] > ranges[row][0]

    verdicts = []
    for row, (name, kind, doubt) in enumerate(zip(names, kinds, doubts, strict=True)):
        degrees, low, high = ranges[row]
        is_fixed = degrees <= RELIABLE_DEGREES if doubt.reliable is None else doubt.reliable
        reliable = is_fixed and not doubt.faint and not doubt.crowded
        remedy = "add a control" if named else "name the dyes, or add a control"
        if kind == "artifact":
            reason = f"{name} is not a dye; it is set apart so that it stays out of the dyes' maps"
        elif doubt.reason and not doubt.faint:
            partner = "another component" if doubt.other is None else names[doubt.other]
            reason = doubt.reason.format(name=name, other=partner)
            for option in {f"{name}=IMAGE", f"{partner}=IMAGE"}:
                reason = reason.replace(f"--control {option}", f"--control {as_typed(option)}")
        elif doubt.crowded:
            reason = "the image holds more dyes than were asked for, which get mixed in: ask for them all"
        elif not len(doubt.rivals):
            reason = GIVEN
        elif reliable:
            reason = f"the image fixes its spectrum to about {degrees:.1f} degrees"
        elif doubt.faint:
            reason = f"{name} barely stands above the noise: collect more light, or ask for fewer dyes"
        elif (other := doubt.never_without) is not None and not is_worse(other, row):
            reason = f"{name} never appears without {names[other]}: {remedy}"
        else:
            reason = (
                f"spectra up to {degrees:.0f} degrees from that of {name} explain the image as well: "
                f"fit more images together, {'or ' if named else ''}{remedy}"
            )
        verdicts.append(Verdict(reliable, reason, degrees, low, high))
    return tuple(verdicts)


def with_nothing_found(
    verdicts: Sequence[Verdict], names: Sequence[str], kinds: Sequence[Kind], shows_signal: bool
) -> tuple[Verdict, ...]:
    """Where no dye was found, none can hide another or have taken its name."""
    why = "nor was anything else" if shows_signal else "as the image is blank"
    advice = "If it should be there, check the exposure and the place"
    return tuple(
        verdict
        if kind == "artifact" or verdict.reliable is not False
        else replace(verdict, reason=f"{name} was not found, {why}. {advice}")
        for verdict, name, kind in zip(verdicts, names, kinds, strict=True)
    )


def doubted(verdict: Verdict, doubts: Sequence[str | None]) -> Verdict:
    """The verdict with these reasons for doubt before any of its own. None is given twice."""
    if not any(doubts):
        return verdict
    own = verdict.reason.split(ALSO) if verdict.reliable is False else []
    return replace(verdict, reliable=False, reason=ALSO.join(dict.fromkeys(filter(None, [*doubts, *own]))))


def as_typed(argument: str) -> str:
    """With the quotes that a name such as "dye 2" needs. Double ones suit Windows too."""
    return argument if shlex.quote(argument) == argument else f'"{argument}"'


def _uncertainty(spectrum: Array, rivals: Array) -> tuple[float, Array, Array]:
    """The angle to the farthest rival, and the band that holds them all once scaled to match."""
    if not len(rivals):
        return 0.0, spectrum, spectrum
    rivals = np.vstack([spectrum, rivals])
    farthest = max(float(spectral_angle(spectrum, rival)) for rival in rivals)
    rivals *= (rivals @ spectrum / np.vecdot(rivals, rivals).clip(1e-30))[:, None]
    least = LEAST_BAND * (spectrum != 0)
    low, high = rivals.min(axis=0) - np.minimum(least, spectrum.clip(0)), rivals.max(axis=0) + least
    return float(np.hypot(farthest, LEAST_DEGREES)), low, high
