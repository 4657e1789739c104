"""A method's raw answer as a Model: scaled, named, in order, and with every band."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, is_dataclass, replace
from functools import cache, partial
from itertools import compress
from math import prod
from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from dyesplit.api.request import Request
from dyesplit.identify.naming import identify, with_doubted_names
from dyesplit.identify.verdict import Verdict, doubted, judge, unjudged, with_nothing_found
from dyesplit.inputs.acquisition import band_values
from dyesplit.inputs.band_names import band_labels
from dyesplit.inputs.spectra import checked_solver
from dyesplit.methods.interface import Doubt, Problem, Separation
from dyesplit.model.components import Components
from dyesplit.model.instrument import Instrument
from dyesplit.model.model import Model
from dyesplit.model.provenance import Steps, baseline_source
from dyesplit.model.reference import Reference
from dyesplit.model.result import Result, labelled_result, solve_denoised, solved_arrays
from dyesplit.sample import Calibration, Sample
from dyesplit.stream.blockwise import aligned
from dyesplit.vocabulary import Array, Kind, kind_named


class Fitted(NamedTuple):
    """A model, with the method's answer that it was made from."""

    model: Model
    separation: Separation
    order: list[int]  # the separation's row of each component; past its last for a dye that it lacks
    sample: Sample


def assemble(
    request: Request,
    image: xr.DataArray,
    sample: Sample,
    problem: Problem,
    separation: Separation,
    blank: Mapping[int, str],
) -> Fitted:
    """Scale, name and order the answer to a problem that was posed by that sample of the image.

    `blank` has, by band, the dyes that were left out of the problem.
    """
    instrument = _instrument(image, sample.calibration, problem.is_rgb, separation.zero)
    instrument = replace(instrument, exposure=sample.exposure)
    used, method, doubts = sample.calibration.used, request.method, separation.doubts
    spectra = _in_every_band(separation.spectra / _peaks(separation.spectra)[:, None], used)
    kinds = _kinds(separation)
    identities = identify(
        spectra,
        kinds,
        instrument.modality,
        wavelengths=instrument.wavelengths,
        excitation=instrument.excitation,
        is_rgb=instrument.is_rgb,
        used=used,
        given=separation.names,
        hints=(*problem.dyes, *(name for name in problem.known if name in (separation.names or ()))),
        band_names=problem.band_names,
        blank=blank,
    )
    signed = np.array(kinds, str) == "artifact" if separation.signed is None else separation.signed
    present = np.ones(len(kinds), bool) if separation.present is None else separation.present
    components = Components.identified(identities, spectra, kinds, signed, present)
    order = [identity.index for identity in identities]
    is_given = np.array([name in problem.known for name in components.names], bool)

    def on_spectra() -> tuple[Verdict, ...]:
        if not doubts:
            return unjudged(components.spectra, method.name)
        unfound = [Doubt(separation.spectra[:0])] * (len(order) - len(kinds))
        ordered = _in_order([*doubts(), *unfound], order, used)
        if not sample.shows_signal():
            ordered = [replace(doubt, faint=bool(len(doubt.rivals))) for doubt in ordered]
        return judge(components.spectra, components.names, components.kinds, ordered, bool(problem.dyes))

    @cache  # shared by every model that is adapted from this one
    def verdicts() -> tuple[Verdict, ...]:
        named = with_doubted_names(on_spectra(), identities)
        if not any(kind != "artifact" for kind in compress(components.kinds, components.present)):
            named = with_nothing_found(named, components.names, components.kinds, sample.shows_signal())
        return tuple(doubted(verdict, [instrument.modality_doubt]) for verdict in named)

    model = Model(
        components,
        instrument,
        solver=request.solver or checked_solver(separation.solver or method.solver(request.modality)),
        method=method.name,
        settings=asdict(method) if is_dataclass(method) else {},
        scree=separation.scree,
        notes=(*_left_out(instrument.excluded), *sample.calibration.notes),
        judge=verdicts,
        summarise=cache(
            partial(Reference.of, sample, components, instrument, is_given, is_judged=bool(doubts))
        ),
    )
    return Fitted(model, separation, order, sample)


def result_of(
    fitted: Fitted, request: Request, image: xr.DataArray, mask: Array | None, *, denoise: bool
) -> Result:
    """The fitted image's result, with the method's own classification and maps if it saw every pixel."""
    model, separation, order, sample = fitted
    valid = sample.valid
    image = aligned(image, model.instrument.alignment)
    shape, classes = image.shape[1:], separation.classification
    saw_all = valid.shape == (prod(shape[:-1]), shape[-1])
    classes = classes.reshape(shape) if saw_all and classes is not None else None
    steps = Steps(baseline_source(request.baseline, image, "image"), is_fitted=True)
    if denoise:
        return replace(
            solve_denoised(model, image, mask, request.progress), classification=classes, steps=steps
        )
    maps, flags = solved_arrays(model, image, mask, request.progress)
    if (
        saw_all and separation.maps is not None and not request.solver
    ):  # a solver that is named makes the maps
        maps, flags, peaks = (
            np.asarray(maps),
            np.asarray(flags),
            _peaks(separation.spectra).astype(np.float32),
        )
        steps = replace(steps, has_own_maps=True)
        for target, row in zip(maps, order, strict=True):
            if row < len(peaks):
                own = separation.maps[row].reshape(shape)
                np.multiply(own, peaks[row], out=target, where=valid.reshape(shape))
    return replace(labelled_result(model, image, maps, flags, mask, classes), steps=steps)


def _kinds(separation: Separation) -> tuple[Kind, ...]:
    """The method's kinds, but what is named as autofluorescence is never a dye."""
    names = separation.names or [None] * len(separation.kinds)
    return tuple(
        kind_named(name or "") if kind == "dye" else cast("Kind", str(kind))
        for name, kind in zip(names, separation.kinds, strict=True)
    )


def _instrument(
    image: xr.DataArray, calibration: Calibration, is_rgb: bool, zero: Array | None
) -> Instrument:
    """The calibration for single pixels and every band, with the baseline moved to the method's `zero`."""
    modality, used, noise = calibration.modality, calibration.used, calibration.noise
    baseline, per_block = calibration.baseline.copy(), calibration.binning**2
    if zero is not None:
        baseline[used] = modality.raw_from_signal(zero, baseline[used])
    weights = noise.band_weights() if modality.discounts_noisy_bands and not is_rgb else np.ones(used.sum())
    return Instrument(
        modality=modality,
        weights=_in_every_band(weights, used),
        excluded=calibration.excluded,
        wavelengths=band_values(image, "wavelength"),
        excitation=band_values(image, "excitation"),
        band_names=band_labels(image),
        is_rgb=is_rgb,
        baseline=baseline,
        is_baseline_known=not calibration.baseline_doubt,
        modality_doubt=calibration.modality_doubt,
        blank=calibration.blank,
        has_blank=calibration.has_blank,
        gain=_in_every_band(noise.gain * per_block, used),
        read=_in_every_band(noise.read * per_block, used, fill=noise.read.mean() * per_block),
        ceiling=calibration.ceiling,
        band_ceilings=calibration.band_ceilings,
        border=calibration.border,
        shifts=calibration.shifts,
    )


def _in_order(doubts: list[Doubt], order: list[int], used: Array) -> list[Doubt]:
    """A method's doubts in the model's order and bands."""
    return [
        replace(
            doubt,
            rivals=_in_every_band(doubt.rivals, used),
            never_without=None if doubt.never_without is None else order.index(doubt.never_without),
            other=None if doubt.other is None else order.index(doubt.other),
        )
        for doubt in (doubts[row] for row in order)
    ]


def _in_every_band(values: Array, used: Array, fill: float = 0) -> Array:
    full = np.full((*values.shape[:-1], len(used)), fill, float)
    full[..., used] = values
    return full


def _peaks(spectra: Array) -> Array:
    """Each spectrum's value of greatest size, or 1 for a component that has died."""
    peaks = np.take_along_axis(spectra, np.abs(spectra).argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.where(peaks == 0, 1, peaks)


def _left_out(excluded: Mapping[int, str]) -> tuple[str, ...]:
    """A sentence for each reason."""
    notes = []
    for reason in dict.fromkeys(excluded.values()):
        bands = ", ".join(str(band) for band in excluded if excluded[band] == reason)
        notes.append(
            f"Bands {bands} were left out: {reason}."
            if "," in bands
            else f"Band {bands} was left out: {reason}."
        )
    return tuple(notes)
