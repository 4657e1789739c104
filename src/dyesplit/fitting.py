"""`fit` and `unmix`: from images and whatever the user knows to a Model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
import xarray as xr

from dyesplit import io
from dyesplit.acquisition import Reference, band_values, check_bands, checked_mask, checked_modality
from dyesplit.assembly import assemble, own_maps
from dyesplit.errors import InputError
from dyesplit.kernels import single_threaded_blas
from dyesplit.knowledge import checked_count, checked_known, checked_names
from dyesplit.methods import method_named
from dyesplit.methods.interface import Method, Problem
from dyesplit.model import Model, checked_solver, kind_named
from dyesplit.physics.calibration import calibrate
from dyesplit.pooling import pool
from dyesplit.result import Result, solve
from dyesplit.sampling import Sample, draw, whole
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, Modality, Progress, silent


class Options(TypedDict, total=False):
    """The keyword options of `fit` and `unmix`."""

    n_dyes: int | None
    dyes: str | Sequence[str] | None
    known: Mapping[str, Any] | None
    controls: Mapping[str, Any] | None
    method: str | Method | None
    solver: str | None
    mask: Any
    offset: Any
    white: Any
    band_axis: int | str | None
    wavelengths: Any
    progress: Progress | None


@single_threaded_blas()
def fit(images: Any, modality: str, **options: Unpack[Options]) -> Model:
    """Learn the spectra of one image, or of a list of images together.

    An image is a path, a DataArray, or a NumPy or Dask array with `band_axis` and, if known,
    `wavelengths` in nm. `modality` is "fluorescence" or "brightfield". No option is required:

    - `n_dyes`: how many dyes there are, not counting autofluorescence or artifacts.
    - `dyes`: their names, which guide the fit where the catalogue has them.
    - `known`: name -> spectrum (or rows of sample spectra), held fixed.
    - `controls`: name -> image of that dye alone. In both, "autofluorescence" is a name too.
    - `method`: a name from `dyesplit.methods.METHODS`, or a method object with its settings.
    - `solver`: "nnls", "least-squares" or "weighted", for the maps.
    - `mask`: (y, x) booleans or a path; only pixels where it is set count.
    - `offset` or `white`: a number, a value per band, or an image with no specimen.
    - `progress`: called with a stage and the share done; it cancels by raising `Cancelled`.
    """
    job = _Job(modality, options)
    images = list(images) if isinstance(images, Iterator) else images
    images = images if isinstance(images, Sequence) and not isinstance(images, str) else [images]
    if not images:
        raise InputError("there are no images to fit; give at least one")
    first = job.opened(images[0])
    return job.learn(first, job.sample(first) if len(images) == 1 else job.pooled(first, images))[0]


@single_threaded_blas()
def unmix(image: Any, modality: str, **options: Unpack[Options]) -> Result:
    """Learn an image's spectra and make its maps. The options are those of `fit`."""
    job = _Job(modality, options)
    image = job.opened(image)
    sample = job.sample(image)
    model, finish = job.learn(image, sample)
    result = solve(model, image, checked_mask(options.get("mask"), image), job.progress)
    is_whole = sample.binning == 1 and sample.patches[0][0].size == result.flags.size
    return finish(result) if is_whole else result


class _Job:
    """One call's checked options."""

    def __init__(self, modality: str, options: Options) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(
                f"unexpected option {name!r}; the options are {', '.join(Options.__annotations__)}"
            )
        self.options, self.progress = options, options.get("progress") or silent
        self.modality: Modality = checked_modality(modality)
        method = options.get("method") or "auto"
        self.method = method if isinstance(method, Method) else method_named(str(method))
        if self.modality not in self.method.modalities:
            raise InputError(
                f"the method {self.method.name} is not for {self.modality}; choose another, such as auto"
            )
        self.solver = checked_solver(options.get("solver") or self.method.solver)
        self.reference = Reference(
            self.modality, options.get("offset"), options.get("white"), options.get("band_axis")
        )

    def opened(self, image: Any) -> xr.DataArray:
        options = self.options
        return self.reference.evened(
            io.as_image(image, band_axis=options.get("band_axis"), wavelengths=options.get("wavelengths"))
        )

    def sample(self, image: xr.DataArray) -> Sample:
        self.progress("sampling", 0.0)
        mask = checked_mask(self.options.get("mask"), image)
        return (self.method.whole_image and whole(image, mask)) or draw(image, self.modality, mask)

    def pooled(self, first: xr.DataArray, images: Sequence[Any]) -> Sample:
        def each() -> Iterator[tuple[xr.DataArray, Array | None]]:
            for index in range(len(images)):
                self.progress("sampling", index / len(images))
                image = self.opened(images[index]) if index else first
                check_bands(image, len(first), band_values(first, "wavelength"), "the first image")
                yield image, checked_mask(self.options.get("mask"), image)

        return pool(each(), self.modality, level_out=self.reference.level is None)

    def learn(self, image: xr.DataArray, sample: Sample) -> tuple[Model, Any]:
        """The model, and a function that puts the method's own maps into a result."""
        known = checked_known(self.options.get("known"), image, self.modality)
        known |= self._controls(image, known)
        dyes = checked_names(self.options.get("dyes"), known, self.modality)
        wavelengths, excitation = band_values(image, "wavelength"), band_values(image, "excitation")
        is_rgb = self.modality == "brightfield" and len(image) == 3 and wavelengths is None
        transmitted = band_values(image, "transmitted") if self.modality == "fluorescence" else None
        excluded = dict.fromkeys(
            [] if transmitted is None else np.flatnonzero(transmitted).tolist(), "transmitted light"
        )
        baseline = self.reference.baseline(len(image))
        found = calibrate(sample.canvas(), self.modality, baseline=baseline, excluded=excluded, is_rgb=is_rgb)

        def in_use(nm: Array | None) -> Array | None:
            return nm[found.used] if nm is not None and np.isfinite(nm[found.used]).all() else None

        problem = Problem(
            modality=self.modality,
            signal=found.signal,
            valid=found.valid,
            n_dyes=checked_count(self.options.get("n_dyes"), dyes, known, int(found.used.sum())),
            wavelengths=in_use(wavelengths),
            excitation=in_use(excitation),
            is_rgb=is_rgb and bool(found.used.all()),
            known={name: rows[:, found.used] for name, rows in known.items()},
            dyes=dyes,
            noise=found.noise,
            progress=self.progress,
        )
        self.progress("spectra", 0.0)
        separation = self.method.separate(problem)
        self.progress("spectra", 1.0)
        if baseline is not None:
            separation = replace(separation, zero=None)
        model, order = assemble(image, problem, found, separation, self.method, self.solver, sample.binning)
        if self.options.get("solver"):  # a solver that was asked for by name makes the maps
            separation = replace(separation, maps=None)
        return model, lambda result: own_maps(result, separation, order, found.valid)

    def _controls(self, image: xr.DataArray, known: dict[str, Array]) -> dict[str, Array]:
        """The spectrum of each control. The unstained one goes first, to be taken out of the others."""
        controls = self.options.get("controls") or {}
        shared: Options = {
            key: self.options.get(key) for key in ("band_axis", "wavelengths", "offset", "white")
        }  # type: ignore[assignment]
        glow = {name: rows for name, rows in known.items() if name == AUTOFLUORESCENCE}
        spectra = {}
        for index, name in enumerate(sorted(controls, key=lambda name: kind_named(name) == "dye")):
            self.progress("controls", index / len(controls))
            is_dye = kind_named(name) == "dye"
            hint = [name] if is_dye else [AUTOFLUORESCENCE]
            job = _Job(self.modality, {**shared, "n_dyes": int(is_dye), "dyes": hint, "known": glow})
            control = job.opened(controls[name])
            check_bands(control, len(image), band_values(image, "wavelength"), "the image")
            model = job.learn(control, job.sample(control))[0]
            spectra[name if is_dye else AUTOFLUORESCENCE] = model.spectra[:1]
            glow = glow if is_dye else {AUTOFLUORESCENCE: model.spectra[:1]}
        return spectra
