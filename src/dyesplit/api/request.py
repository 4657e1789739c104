"""What a call of `fit` or `unmix` asks for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import xarray as xr

from dyesplit import io
from dyesplit.errors import InputError
from dyesplit.inputs.acquisition import GivenBaseline, in_model_order
from dyesplit.inputs.knowledge import DyeNames
from dyesplit.inputs.padding import as_scanned
from dyesplit.inputs.spectra import checked_solver
from dyesplit.methods import method_named
from dyesplit.methods.interface import Method
from dyesplit.modality import Modality, modality_named
from dyesplit.vocabulary import Progress, silent


@dataclass(frozen=True)
class Request:
    """One call's keywords. Those that need no image are checked; the rest are as the user gave them."""

    modality: Modality
    method: Method
    solver: str | None  # None leaves the choice to the method
    baseline: GivenBaseline
    progress: Progress
    n_dyes: int | None
    dyes: DyeNames | None
    known: Any
    controls: Mapping[str, Any] | None
    mask: Any
    band_axis: int | str | None
    wavelengths: Any

    @classmethod
    def checked(
        cls,
        modality: str,
        n_dyes: int | None,
        dyes: DyeNames | None,
        known: Any,
        controls: Mapping[str, Any] | None,
        method: str | Method | None,
        solver: str | None,
        mask: Any,
        offset: Any,
        white: Any,
        band_axis: int | str | None,
        wavelengths: Any,
        progress: Progress | None,
    ) -> Request:
        modality = modality_named(modality)
        return cls(
            modality=modality,
            method=_checked_method(method or "auto", modality),
            solver=checked_solver(solver) if solver else None,
            baseline=GivenBaseline.checked(modality, offset, white, band_axis),
            progress=progress or silent,
            n_dyes=n_dyes,
            dyes=dyes,
            known=known,
            controls=controls,
            mask=mask,
            band_axis=band_axis,
            wavelengths=wavelengths,
        )

    @classmethod
    def of_keywords(cls, modality: str, progress: Progress, keywords: Mapping[str, Any]) -> Request:
        """From those keywords of `fit` that were given."""
        arguments: dict[str, Any] = dict.fromkeys(signature(cls.checked).parameters)
        arguments.update(keywords, modality=modality, progress=progress)
        return cls.checked(**arguments)

    def opened(self, image: Any) -> xr.DataArray:
        """A path or array as a (band, ..., y, x) image, with its light or offset evened out."""
        image = io.as_image(image, band_axis=self.band_axis, wavelengths=self.wavelengths)
        image = as_scanned(in_model_order(image, self.modality), self.modality)
        return self.baseline.flat_fielded(self.baseline.evened(image))


def _checked_method(given: str | Method | type[Method], modality: Modality) -> Method:
    name = getattr(given, "name", given)
    method = given if isinstance(given, Method) else method_named(str(name))
    if modality not in method.modalities:
        raise InputError(f"the method {method.name} is not for {modality}; choose another, such as auto")
    return method
