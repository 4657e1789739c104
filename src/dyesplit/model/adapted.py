"""A Model as the verdict on an image sees it. Model imports those modules, so they cannot name it."""

from __future__ import annotations

from typing import Protocol

from dyesplit.identify.verdict import Verdict
from dyesplit.model.components import Components
from dyesplit.model.instrument import Instrument
from dyesplit.model.reference import Reference
from dyesplit.vocabulary import Array


class AdaptedModel(Protocol):
    @property
    def components(self) -> Components: ...
    @property
    def instrument(self) -> Instrument: ...
    @property
    def method(self) -> str: ...
    @property
    def exposure_ratio(self) -> Array | None: ...
    @property
    def qupath_units(self) -> bool: ...
    @property
    def spectra_as_exposed(self) -> Array: ...
    @property
    def verdicts(self) -> tuple[Verdict, ...]: ...
    @property
    def reference(self) -> Reference | None: ...
