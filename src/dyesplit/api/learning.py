"""The steps of a fit once there is a sample: pose the problem, and have the method solve it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np
import xarray as xr

from dyesplit.api.assembly import Fitted, assemble
from dyesplit.api.request import Request
from dyesplit.inputs.acquisition import band_values
from dyesplit.inputs.band_names import band_names, told_bands
from dyesplit.inputs.knowledge import checked_count, checked_names
from dyesplit.methods.interface import Problem
from dyesplit.model.provenance import Origin
from dyesplit.sample import Sample
from dyesplit.vocabulary import Array, kind_named


def learn(
    request: Request, image: xr.DataArray, sample: Sample, known: Mapping[str, Array], images: int = 1
) -> Fitted:
    """Find the spectra in a sample that has the image's bands. `known` includes those of the controls."""
    problem = _problem(request, image, sample, known)
    request.progress("spectra", 0.0)
    separation = request.method.separate(problem)
    request.progress("spectra", 1.0)
    # The user's baseline stands, and so does a slide's bare glass, unless the method's own maps need another.
    shows_glass = problem.is_rgb or (sample.calibration.has_blank and request.modality.blank_is_baseline)
    if request.baseline.values is not None or (shows_glass and separation.maps is None):
        separation = replace(separation, zero=None)
    fitted, controls = assemble(request, image, sample, problem, separation), tuple(request.controls or ())
    origin = Origin(
        images=images,
        controls=controls,
        known=tuple(name for name in known if not {name, name.rpartition(" (")[0]} & {*controls}),
        dyes=tuple(name for name in problem.dyes if name not in known),
        n_dyes=None if request.n_dyes is None else int(request.n_dyes),
        is_baseline_given=request.baseline.values is not None,
    )
    return fitted._replace(model=replace(fitted.model, origin=origin))


def _problem(request: Request, image: xr.DataArray, sample: Sample, known: Mapping[str, Array]) -> Problem:
    modality, used = request.modality, sample.calibration.used
    dyes, bands = checked_names(request.dyes, known, modality)
    told = told_bands(bands, image, sample.calibration.excluded)
    n_dyes, users = checked_count(request.n_dyes, dyes, known, int(used.sum())), [*dyes, *known]
    are_all = n_dyes == sum(kind_named(name) == "dye" for name in users)
    names = tuple(compress(band_names(image, modality, users, told, are_all=are_all), used))

    def in_use(name: str) -> Array | None:
        nm = band_values(image, name)
        return nm[used] if nm is not None and np.isfinite(nm[used]).all() else None

    wavelengths = in_use("wavelength")
    if wavelengths is not None and not np.ptp(wavelengths):  # as in a scan of the excitation alone
        wavelengths = None
    return Problem(
        modality=modality,
        signal=sample.signal,
        valid=sample.valid,
        n_dyes=n_dyes,
        wavelengths=wavelengths,
        excitation=in_use("excitation"),
        is_rgb=modality.is_rgb(len(image), band_values(image, "wavelength")) and bool(used.all()),
        known={name: rows[:, used] for name, rows in known.items()},
        dyes=dyes,
        noise=sample.calibration.noise,
        progress=request.progress,
        band_names=names if any(names) else (),
    )
