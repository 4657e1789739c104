"""An explanation as a `Separation`: with a row for each dye that was asked for, and none for any other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dyesplit.methods.auto.doubts import PRESENT, absent
from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.roles import NAMED_MARGIN
from dyesplit.methods.auto.spectral.uncertainty import doubts_of
from dyesplit.methods.interface import Doubt, Separation
from dyesplit.metrics import spectral_angle, unit_length
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, Kind, kind_named

ALIKE_DEGREES = 55.0  # from a hidden dye, within which another may have taken its light or its name
_MAY_HOLD = (
    "{other} was not found, but these bands barely tell it from a blend with {name}, whose map may hold it: "
    "add a control (--control {other}=IMAGE)"
)


def from_explanation(
    fitter: Fitter, known: Array, best: Explanation, others: Sequence[Explanation]
) -> Separation:
    """The (n, band) `known` spectra, the components that were found, and the named dyes that were not."""
    problem, unmixed, casting, held = fitter.problem, best.unmixed, best.casting, len(known)
    kept = [*range(held), *(row for row, role in enumerate(casting.roles, held) if role.kind != "unasked")]
    roles = [role for role in casting.roles if role.kind != "unasked"]
    background: Kind = AUTOFLUORESCENCE if fitter.roles.emits else "artifact"
    kinds = [
        *map(kind_named, problem.known),
        *(background if role.kind == "background" else "dye" for role in roles),
    ]

    # A stain is never guessed after this, where the sets of stains have had their say.
    is_guess = not (fitter.roles.emits or problem.dyes)
    is_sure = not is_guess or casting.name_margin > NAMED_MARGIN
    names = [*problem.known, *(role.name if is_sure else None for role in roles)]
    names = [
        name or ("" if is_guess and kind == "dye" else None) for name, kind in zip(names, kinds, strict=True)
    ]

    spectra = np.vstack([known, unmixed.in_bands[kept[held:]]])
    signed = unmixed.signed[kept]
    spectra[held:] = np.where(signed[held:, None], spectra[held:], spectra[held:].clip(0))
    present = (unmixed.clear_amounts[kept] > PRESENT) | (np.array(kinds, str) != "dye")
    if problem.dyes and problem.wavelengths is None:  # noise must not take a place in the order of the names
        spectra[~present & np.array([name is None for name in names], bool)] = 0

    missing = [name for name in fitter.prior.names if problem.dyes and name not in names]
    hosts: dict[int, Array] = {}  # for a missing dye's row, the components that could be holding its light
    for name in missing:
        usual = np.vstack([spectra, fitter.prior.usual_spectrum(name)])
        # Where the others could pass for it, its map would take their light.
        has_room = np.linalg.matrix_rank(unit_length(usual), 0.1) > np.linalg.matrix_rank(
            unit_length(spectra), 0.1
        )
        if not has_room:
            hosts[len(spectra)] = np.flatnonzero(
                spectral_angle(usual[: len(kept)], usual[-1]) < ALIKE_DEGREES
            )
        spectra = np.vstack([spectra, usual[-1] * has_room])

    def doubts() -> list[Doubt]:
        found, bands = doubts_of(fitter, best, others), spectra.shape[1]
        is_settled = all(each.reliable is not False for each in found)
        found = [
            replace(each, other=kept.index(each.other)) if each.other in kept else replace(each, other=None)
            for each in (found[row] for row in kept)
        ]
        found = [
            each if there else absent(bands, bool(name) and each.reliable is not False)
            for each, there, name in zip(found, present, names, strict=True)
        ]
        for hidden, rows in hosts.items():
            for row in rows:
                found[row] = replace(found[row], reliable=False, other=hidden, reason=_MAY_HOLD)
        missing_rows = range(len(kept), len(spectra))
        return found + [absent(bands, is_settled and row not in hosts) for row in missing_rows]

    return Separation(
        spectra,
        (*kinds, *map(kind_named, missing)),
        (*names, *missing),
        signed=np.r_[signed, np.zeros(len(missing), bool)],
        scree=fitter.evidence.subspace.scree,
        doubts=doubts,
        present=np.r_[present, np.zeros(len(missing), bool)],
    )
