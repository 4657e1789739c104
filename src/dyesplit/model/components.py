"""What is in the specimen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dyesplit.identify.naming import Identity
from dyesplit.vocabulary import Array, Kind


@dataclass(frozen=True, eq=False)
class Components:
    """The dyes, autofluorescence and artifacts. Each field has one item for each, in the same order."""

    spectra: Array  # (component, band), each peaking at 1, or zeros for an absent dye of unknown colour
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    colours: tuple[str, ...]  # "#rrggbb"
    candidates: tuple[tuple[str, ...], ...]  # catalogued dyes that it could be, best first
    signed: Array  # whether its map may go below zero
    present: tuple[bool, ...]  # whether it is in the images that were fitted

    @classmethod
    def identified(
        cls,
        identities: Sequence[Identity],
        spectra: Array,
        kinds: Sequence[Kind],
        signed: Array,
        present: Array,
    ) -> Components:
        """The rows that the identities point to, under their names and in their order.

        One that points past the last row is an absent dye, with a spectrum of zeros.
        """
        rows = [min(identity.index, len(kinds)) for identity in identities]
        spectra, kinds = np.vstack([spectra, np.zeros(spectra.shape[1])]), (*kinds, "dye")
        signed, present = np.append(signed, False).astype(bool), np.append(present, False)
        return cls(
            spectra=spectra[rows],
            names=tuple(identity.name for identity in identities),
            kinds=tuple(kinds[row] for row in rows),
            colours=tuple(identity.colour for identity in identities),
            candidates=tuple(identity.candidates for identity in identities),
            signed=signed[rows],
            present=tuple(bool(present[row]) for row in rows),
        )
