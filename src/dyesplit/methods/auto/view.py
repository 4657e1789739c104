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
SHADE_DEGREES = 30.0  # part of a dye's light can stray this far from its control, or with its peak unmoved
PEAK_BANDS = 16  # it takes so many bands to tell that a peak has not moved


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
        peaks, bands = self.in_bands.argmax(axis=1), len(self.cone.span.colours)
        same_peak = (peaks[:, None] == peaks) & (bands >= PEAK_BANDS)
        return not (self._near(DISTINCT_DEGREES) | self._near(SHADE_DEGREES) & same_peak).any()

    @property
    def is_unlike_known(self) -> bool:
        return not self._near(SHADE_DEGREES)[:, : len(self.cone.known)].any()

    def _near(self, degrees: float) -> Array:
        """Which pairs of spectra are within that angle: each pair once, unless both are known."""
        spectra = unit_length(self.in_bands)
        near = np.tril(spectra @ spectra.T > np.cos(np.radians(degrees)), -1)
        near[: len(self.cone.known)] = False
        return np.asarray(near)


class View(ABC):
    """An image, with the spectra that are known of it, as one modality sees it."""

    scree: Array

    @abstractmethod
    def fit(self, roles: Sequence[str]) -> Fit | None:
        """The fit with these free components and whatever else is there; None if there is nothing."""

    @abstractmethod
    def count_and_fit(self) -> Fit | None:
        """The fit with as many dyes as the image shows."""

    @abstractmethod
    def shows_more_than(self, count: int) -> bool:
        """Whether the image plainly holds more components than that."""
