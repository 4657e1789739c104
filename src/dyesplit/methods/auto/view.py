"""What each modality supplies to the shared fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dyesplit.methods.auto.cone import Cone
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

DISTINCT_DEGREES = 8.0  # two spectra nearer than this are one dye whose colour varies
UNLIKE_KNOWN_DEGREES = 30.0  # a dye can stray this far from its control, in a faint part of its light


@dataclass(frozen=True)
class Artifact:
    colour: Array
    signed: bool  # it goes both ways, as a ripple does


@dataclass(frozen=True)
class Fit:
    """A cone and its spectra, in its span's coordinates, the known ones first."""

    cone: Cone
    spectra: Array
    glow: int | None = None  # the row that is autofluorescence
    artifacts: Sequence[Artifact] = ()
    is_glow_measured: bool = False  # where it is alone, so that the cone has no say in its colour

    @property
    def in_bands(self) -> Array:
        return self.cone.span.in_bands(self.spectra)

    @property
    def is_distinct(self) -> bool:
        """Whether each spectrum that was found differs from all the others."""
        return self._is_apart(len(self.spectra), DISTINCT_DEGREES)

    @property
    def is_unlike_known(self) -> bool:
        return self._is_apart(len(self.cone.known), UNLIKE_KNOWN_DEGREES)

    def _is_apart(self, first: int, degrees: float) -> bool:
        """Whether the spectra that were found are so far from the first rows, other than their own."""
        spectra = unit_length(self.in_bands)
        cosines = np.tril(spectra @ spectra.T, -1)[len(self.cone.known) :, :first]
        return bool(cosines.max(initial=0) < np.cos(np.radians(degrees)))


class View(ABC):
    """An image, with the spectra that are known of it, as one modality sees it."""

    scree: Array

    @abstractmethod
    def fit(self, roles: Sequence[str]) -> Fit | None:
        """The fit with these free components and whatever else is there; None if there is nothing."""

    @abstractmethod
    def count_and_fit(self) -> Fit | None:
        """The fit with as many dyes as the image shows."""
