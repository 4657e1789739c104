"""What each modality supplies to the shared fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dyesplit.methods.auto.cone import Cone
from dyesplit.vocabulary import Array


@dataclass(frozen=True)
class Artifact:
    colour: Array
    signed: bool  # a ripple, which goes both ways


@dataclass(frozen=True)
class Fit:
    """A cone and its spectra, in its coordinates; the known ones come first."""

    cone: Cone
    spectra: Array
    glow: int | None = None  # the row that is autofluorescence, if one of the free ones is
    artifacts: Sequence[Artifact] = ()
    changes: dict[str, float] = field(default_factory=dict)  # to the weights, in the last descent

    @property
    def closest_degrees(self) -> float:
        """The least angle between a free spectrum and any other."""
        spectra = self.cone.in_bands(self.spectra)
        spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-30
        cosines = np.tril(spectra @ spectra.T, -1)[len(self.cone.known) :]
        return float(np.degrees(np.arccos(min(cosines.max(initial=0), 1))))


class View(ABC):
    """An image, with the spectra that are known of it, as one modality sees it."""

    scree: Array

    @abstractmethod
    def fit(self, roles: Sequence[str]) -> Fit | None:
        """The fit with these free components, and whatever else is there; None if there is nothing."""

    @abstractmethod
    def count_and_fit(self) -> Fit | None:
        """The fit with as many dyes as the image shows."""
