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
from dyesplit.inputs.blank_bands import Wanted, without_blank
from dyesplit.inputs.knowledge import checked_count, checked_names
from dyesplit.methods.interface import Problem
from dyesplit.model.provenance import Origin
from dyesplit.sample import Sample
from dyesplit.sample.defects import FLAT
from dyesplit.vocabulary import Array, kind_named


def learn(
    request: Request, image: xr.DataArray, sample: Sample, known: Mapping[str, Array], images: int = 1
) -> Fitted:
    """Find the spectra in a sample that has the image's bands. `known` includes those of the controls."""
    problem, blank = _problem(request, image, sample, known)
    request.progress("spectra", 0.0)
    separation = request.method.separate(problem)
    request.progress("spectra", 1.0)
    # The user's baseline stands, and so does a slide's bare glass, unless the method's own maps need another.
    shows_glass = problem.is_rgb or (sample.calibration.has_blank and request.modality.blank_is_baseline)
    if request.baseline.values is not None or (shows_glass and separation.maps is None):
        separation = replace(separation, zero=None)
    fitted = assemble(request, image, sample, problem, separation, blank)
    controls = tuple(request.controls or ())
    origin = Origin(
        images=images,
        controls=controls,
        known=tuple(name for name in known if not {name, name.rpartition(" (")[0]} & {*controls}),
        dyes=checked_names(request.dyes, known, request.modality)[0],
        n_dyes=None if request.n_dyes is None else int(request.n_dyes),
        is_baseline_given=request.baseline.values is not None,
        evens_light=request.baseline.values is None and fitted.model.is_rgb,
    )
    return fitted._replace(model=replace(fitted.model, origin=origin))


def _problem(
    request: Request, image: xr.DataArray, sample: Sample, known: Mapping[str, Array]
) -> tuple[Problem, dict[int, str]]:
    """What the method is asked, and band -> name for the dyes left out as their channel is blank."""
    modality, used, excluded = request.modality, sample.calibration.used, sample.calibration.excluded
    flat = [band for band, reason in excluded.items() if reason == FLAT and not modality.is_density]
    dyes, bands = checked_names(request.dyes, known, modality)
    told = told_bands(bands, image, {band: why for band, why in excluded.items() if band not in flat})
    n_dyes, users = checked_count(request.n_dyes, dyes, known, int(used.sum()) + len(flat)), [*dyes, *known]
    are_all = n_dyes == sum(kind_named(name) == "dye" for name in users)
    owners = band_names(image, modality, users, told, are_all=are_all)
    names = tuple(compress(owners, used))
    (dyes, left, n_dyes), blank = without_blank(
        Wanted(dyes, known, n_dyes), image, owners, flat, int(used.sum())
    )

    def in_use(name: str) -> Array | None:
        nm = band_values(image, name)
        return nm[used] if nm is not None and np.isfinite(nm[used]).all() else None

    wavelengths = in_use("wavelength")
    if wavelengths is not None and not np.ptp(wavelengths):  # as in a scan of the excitation alone
        wavelengths = None
    problem = Problem(
        modality=modality,
        signal=sample.signal,
        valid=sample.valid,
        n_dyes=n_dyes,
        wavelengths=wavelengths,
        excitation=in_use("excitation"),
        is_rgb=modality.is_rgb(len(image), band_values(image, "wavelength")) and bool(used.all()),
        known={name: rows[:, used] for name, rows in left.items()},
        dyes=dyes,
        noise=sample.calibration.noise,
        progress=request.progress,
        band_names=names if any(names) else (),
    )
    return problem, blank
