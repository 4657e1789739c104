"""A method's raw answer as a Model: scaled, named, in order, and with every band."""

from __future__ import annotations

from dataclasses import asdict, is_dataclass, replace
from functools import cache

import numpy as np
import xarray as xr

from dyesplit.acquisition import band_values
from dyesplit.identify.naming import identify
from dyesplit.identify.verdict import Verdict, judge
from dyesplit.methods.interface import Method, Problem, Separation
from dyesplit.model import Model
from dyesplit.physics.calibration import Calibration
from dyesplit.physics.signal import raw_from_signal
from dyesplit.result import Result
from dyesplit.vocabulary import Array


def assemble(
    image: xr.DataArray,
    problem: Problem,
    found: Calibration,
    answer: Separation,
    method: Method,
    solver: str,
    binning: int,
) -> tuple[Model, list[int]]:
    """The model, and for each of its components the row of `answer` that it came from."""
    modality, used = problem.modality, found.used

    def every_band(values: Array, fill: float = 0) -> Array:
        full = np.full((*values.shape[:-1], len(used)), fill, float)
        full[..., used] = values
        return full

    wavelengths, excitation = band_values(image, "wavelength"), band_values(image, "excitation")
    spectra = every_band(answer.spectra / _peaks(answer.spectra)[:, None])
    identities = identify(
        spectra,
        answer.kinds,
        modality,
        wavelengths=wavelengths,
        excitation=excitation,
        is_rgb=problem.is_rgb,
        used=used,
        given=answer.names,
        hints=problem.dyes,
    )
    order = [identity.index for identity in identities]
    spectra, names = spectra[order], tuple(identity.name for identity in identities)
    kinds = tuple(answer.kinds[row] for row in order)
    doubts = answer.doubts

    @cache
    def verdicts() -> tuple[Verdict, ...]:
        assert doubts is not None
        place, raw = {row: index for index, row in enumerate(order)}, doubts()
        ordered = [
            replace(
                doubt,
                rivals=every_band(doubt.rivals),
                never_without=None if doubt.never_without is None else place[doubt.never_without],
            )
            for doubt in (raw[row] for row in order)
        ]
        return judge(spectra, names, kinds, ordered, named=bool(problem.dyes))

    baseline, noise, weights = found.baseline.copy(), found.noise, np.ones(used.sum())
    if answer.zero is not None:
        baseline[used] = raw_from_signal(answer.zero, modality, baseline[used])
    if modality == "brightfield":
        weights = noise.band_weights()
    signed = np.array(answer.kinds, str) == "artifact" if answer.signed is None else answer.signed
    model = Model(
        modality=modality,
        spectra=spectra,
        names=names,
        kinds=kinds,
        colours=tuple(identity.colour for identity in identities),
        candidates=tuple(identity.candidates for identity in identities),
        signed=signed[order],
        weights=every_band(weights),
        baseline=baseline,
        blank=found.blank,
        gain=every_band(noise.gain * binning**2),
        read=every_band(noise.read * binning**2, float(noise.read.mean())),
        ceiling=found.ceiling,
        excluded=dict(sorted(found.excluded.items())),
        wavelengths=wavelengths,
        excitation=excitation,
        is_rgb=problem.is_rgb,
        solver=solver,
        method=method.name,
        settings=asdict(method) if is_dataclass(method) else {},
        scree=answer.scree,
        notes=tuple(
            f"Band {band} was left out: {reason}." for band, reason in sorted(found.excluded.items())
        ),
        judge=verdicts if doubts else None,
    )
    return model, order


def own_maps(result: Result, answer: Separation, order: list[int], valid: Array) -> Result:
    """A result with the maps and classification that a method made of every pixel."""
    shape = result.flags.shape
    if answer.maps is not None:
        maps = np.asarray(result.maps)
        for target, row, peak in zip(maps, order, _peaks(answer.spectra)[order], strict=True):
            np.copyto(target, answer.maps[row].reshape(shape) * np.float32(peak), where=valid.reshape(shape))
        result = replace(result, maps=result.maps.copy(data=maps), flags=result.flags.compute())
    if answer.classification is not None:
        result = replace(result, classification=answer.classification.reshape(shape))
    return result


def _peaks(spectra: Array) -> Array:
    """Each spectrum's value of greatest size, or 1 for a component that has died."""
    peaks = np.take_along_axis(spectra, np.abs(spectra).argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.where(peaks == 0, 1, peaks)
