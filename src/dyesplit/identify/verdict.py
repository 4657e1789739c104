"""Whether to trust each component, and if not, why and what would help."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dyesplit.methods.interface import Doubt
from dyesplit.metrics import spectral_angle
from dyesplit.vocabulary import Array, Kind

RELIABLE_DEGREES = 4.5
LEAST_DEGREES, LEAST_BAND = 1.0, 0.01  # errors that no trial shows, such as noise in the span


@dataclass(frozen=True)
class Verdict:
    """`reliable` is None where nothing was judged. The spectrum could lie from `low` to `high`, `degrees` away."""

    reliable: bool | None
    reason: str
    degrees: float
    low: Array
    high: Array


def unjudged(spectra: Array, method: str) -> tuple[Verdict, ...]:
    reason = "its spectrum was given" if method == "known" else f"the method {method} gives no verdict"
    return tuple(Verdict(None, reason, np.nan, spectrum, spectrum) for spectrum in spectra)


def judge(
    spectra: Array, names: Sequence[str], kinds: Sequence[Kind], doubts: Sequence[Doubt], named: bool
) -> tuple[Verdict, ...]:
    """Put a method's doubts, one per spectrum and in the same bands, into figures and words."""
    verdicts, remedy = [], "add a control" if named else "name the dyes, or add a control"
    for spectrum, name, kind, doubt in zip(spectra, names, kinds, doubts, strict=True):
        rivals = np.vstack([spectrum, doubt.rivals])
        degrees = max(float(spectral_angle(spectrum, rival)) for rival in rivals)
        least = LEAST_BAND * (spectrum != 0) * bool(len(doubt.rivals))
        degrees = float(np.hypot(degrees, LEAST_DEGREES * least.any()))
        rivals = rivals * ((rivals @ spectrum) / np.vecdot(rivals, rivals).clip(1e-30))[:, None]
        reliable = degrees <= RELIABLE_DEGREES and not doubt.faint
        if kind == "artifact":
            reason = f"{name} is not a dye; it is set apart so that it stays out of the dyes' maps"
        elif not len(doubt.rivals):
            reason = "its spectrum was given"
        elif reliable:
            reason = f"the image fixes its spectrum to about {degrees:.1f} degrees"
        elif doubt.faint:
            reason = f"{name} barely stands above the noise: collect more light, or ask for fewer dyes"
        elif doubt.never_without is not None:
            reason = (
                f"{name} never appears without {names[doubt.never_without]}: name the dyes, or add a control"
            )
        else:
            reason = (
                f"spectra up to {degrees:.0f} degrees from that of {name} explain the image as well: "
                f"fit more images together, {'or ' * named}{remedy}"
            )
        verdicts.append(
            Verdict(
                reliable,
                reason,
                degrees,
                rivals.min(axis=0) - np.minimum(least, spectrum.clip(0)),
                rivals.max(axis=0) + least,
            )
        )
    return tuple(verdicts)
