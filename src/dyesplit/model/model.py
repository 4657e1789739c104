"""Spectra with all that it takes to turn any pixel into amounts of dye."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from dyesplit import io
from dyesplit.errors import InputError
from dyesplit.identify.naming import identify
from dyesplit.identify.verdict import Verdict, unjudged
from dyesplit.inputs.acquisition import GivenBaseline, bad_bands, check_bands, in_model_order
from dyesplit.inputs.band_names import in_order_of
from dyesplit.inputs.masks import checked_mask
from dyesplit.inputs.padding import as_scanned
from dyesplit.inputs.spectra import checked_solver, labelled_spectra
from dyesplit.inputs.stains import RESIDUAL, fixed_stains
from dyesplit.kernels import single_threaded_blas
from dyesplit.maps import MapSolver
from dyesplit.measure.units import QUPATH_UNITS, unit_factors
from dyesplit.modality import Modality, modality_named
from dyesplit.model import file as model_file
from dyesplit.model.components import Components
from dyesplit.model.crosstalk import crosstalk_table
from dyesplit.model.instrument import Instrument
from dyesplit.model.provenance import Origin, Steps, baseline_source
from dyesplit.model.reference import Reference
from dyesplit.model.result import Result, solve, solve_denoised
from dyesplit.sample.calibration import NO_BACKGROUND, NO_GLASS, TWO_WHITES
from dyesplit.sample.exposure import exposure_note, exposure_of, exposure_ratio
from dyesplit.stream.blockwise import aligned
from dyesplit.vocabulary import Array, Kind, Progress, kind_named, silent

Value = TypeVar("Value")


@dataclass(frozen=True)
class Settled(Generic[Value]):
    """Gives a value that has been worked out. Unlike a closure, it can be pickled."""

    value: Value

    def __call__(self) -> Value:
        return self.value


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Spectra, with all that it takes to turn any pixel into amounts of dye.

    Get one from `fit`, `Model.from_spectra` or `Model.load`. It never changes, and can be pickled. The fields
    of its components and its instrument are also its own attributes.

    Parameters
    ----------
    components : Components
        What is in the specimen: the (component, band) spectra, their names and their kinds.
    instrument : Instrument
        How it was imaged: the modality, the bands, the offset or white level, and the noise.
    solver : {"nnls", "least-squares", "weighted"}
        How maps are made.
    method : str
        The name of the method that found the spectra, or "known".
    settings : mapping
        That method's settings, by name.
    scree : ndarray of shape (n,), optional
        The relative strengths of the sample's principal directions, in falling order.
    notes : tuple of str
        Sentences on bands that were left out, or on another offset or white level.
    origin : Origin, optional
        What it was fitted to and what the user said, for the report's methods text.
    judge : callable, optional
        Works out `verdicts` when they are first wanted.
    exposure_ratio : ndarray of shape (band,), optional
        How many times longer than `exposure` the image that it was adapted to was exposed.
    qupath_units : bool, default False
        Whether amounts are in QuPath's units; see `in_qupath_units`.
    summarise : callable, optional
        Works out `reference` when it is first wanted.

    Examples
    --------
    >>> from dyesplit import Model
    >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
    >>> model.names, model.spectra.shape, model.units
    (('green', 'red'), (2, 3), 'counts')
    """

    components: Components
    instrument: Instrument
    solver: str = "nnls"
    method: str = "known"
    settings: Mapping[str, Any] = field(default_factory=dict)
    scree: Array | None = None
    notes: tuple[str, ...] = ()
    judge: Callable[[], tuple[Verdict, ...]] | None = None
    exposure_ratio: Array | None = None
    qupath_units: bool = False
    summarise: Callable[[], Reference | None] | None = None
    origin: Origin = Origin()  # noqa: RUF009 (it is frozen)

    @classmethod
    def from_spectra(
        cls,
        spectra: Any,
        modality: str,
        *,
        solver: str = "nnls",
        names: Sequence[str] | None = None,
        wavelengths: Any = None,
        offset: Any = None,
        white: Any = None,
    ) -> Model:
        """A model of known spectra, which keep their order.

        Parameters
        ----------
        spectra : array_like of shape (component, band), or mapping
            Emission or optical density, of any scale; or names to (band,) spectra; or a result's `spectra`.
        modality : {"fluorescence", "brightfield"}
            Whether dyes add light, or stains absorb it.
        solver : {"nnls", "least-squares", "weighted"}, default "nnls"
            How maps are made.
        names : sequence of str, optional
            One for each component, in place of the mapping's or of those that dyesplit would give.
        wavelengths : array_like of shape (band,), optional
            The bands' centres in nm.
        offset : float, array_like of shape (band,), or image, optional
            Fluorescence only: the reading with no light, in the images' units; by default 0.
        white : float, array_like of shape (band,), or image, optional
            Brightfield only: the reading through bare glass; by default each slide's own.

        Returns
        -------
        Model
            With each spectrum scaled to peak at 1.

        Examples
        --------
        >>> from dyesplit import Model
        >>> Model.from_spectra([[4, 2, 0], [0, 1, 2]], "fluorescence", offset=100).spectra.tolist()
        [[1.0, 0.5, 0.0], [0.0, 0.5, 1.0]]
        """
        modality = modality_named(modality)
        rows, names, wavelengths = labelled_spectra(spectra, names, wavelengths)
        count, bands = rows.shape
        kinds = tuple(kind_named(name) for name in names or [""] * count)
        is_rgb = modality.is_rgb(bands, wavelengths)
        identities = identify(rows, kinds, modality, wavelengths=wavelengths, is_rgb=is_rgb, given=names)
        identities.sort(key=lambda identity: identity.index)  # the caller's order stands
        baseline = GivenBaseline.checked(modality, offset, white).per_band(bands)
        instrument = Instrument(
            modality=modality,
            weights=np.ones(bands),
            wavelengths=wavelengths,
            is_rgb=is_rgb,
            baseline=modality.default_baseline(bands) if baseline is None else baseline,
        )
        present = np.asarray(rows.any(axis=1))
        scaled = rows / np.where(present, rows.max(axis=1), 1)[:, None]
        components = Components.identified(identities, scaled, kinds, np.zeros(count, bool), present)
        return cls(components, instrument, checked_solver(solver))

    @classmethod
    def from_stains(
        cls, stains: Any, *, images: str | Sequence[str] = (), solver: str = "nnls", white: Any = None
    ) -> Model:
        """A model of exactly these stains for RGB slides, in which only the white level is left to be found.

        Parameters
        ----------
        stains : str, sequence of str, or path
            A set or up to three names, for the textbook's vectors: "H-DAB", "hematoxylin, fast red". With
            "QuPath" in front, for QuPath's defaults. Or a QuPath script, data file or project.
        images : str or sequence of str, optional
            For a project whose images have different vectors: the names of those that are meant, without
            an ending such as .svs.
        solver : {"nnls", "least-squares", "weighted"}, default "nnls"
            How maps are made.
        white : float, array_like of shape (3,), or image, optional
            The reading through bare glass; by default each slide's own.

        Returns
        -------
        Model
            With the stains in the order given.

        Examples
        --------
        >>> from dyesplit import Model
        >>> model = Model.from_stains("H-DAB")
        >>> model.names, model.spectra[1].round(2).tolist()
        (('hematoxylin', 'DAB'), [0.35, 0.73, 1.0])
        """
        vectors, note = fixed_stains(stains, [images] if isinstance(images, str) else images)
        model = cls.from_spectra(vectors, "brightfield", solver=solver, white=white)
        signed = np.array(model.names) == RESIDUAL
        kinds: tuple[Kind, ...] = tuple("artifact" if each else "dye" for each in signed)
        components = replace(model.components, kinds=kinds, signed=signed)
        return replace(model, components=components, notes=(note,), origin=Origin(source=note))

    def in_qupath_units(self, solver: str = "least-squares") -> Model:
        """This model with the amounts that QuPath gives for the same vectors and white level.

        QuPath scales each stain's vector to a length of 1, so its amounts are 1 to 1.7 times those at the
        peak band. Maps, measures and the thresholds that you give are all in the new units.

        Parameters
        ----------
        solver : {"least-squares", "nnls", "weighted"}, default "least-squares"
            How maps are made. The default is QuPath's way, which lets amounts go below zero.

        Returns
        -------
        Model
            With the same `spectra`, which still peak at 1.

        Raises
        ------
        InputError
            Unless the model is for RGB brightfield images.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_stains("H-DAB", white=255).in_qupath_units()
        >>> pixel = 255 * 10 ** -(0.5 * np.reshape([0.269, 0.568, 0.778], (3, 1, 1)))
        >>> round(model.apply(pixel, band_axis=0).maps.sel(component="DAB").item(), 2)
        0.5
        """
        if not self.is_rgb:
            raise InputError("QuPath's units are for RGB brightfield images; leave them out for others")
        return replace(self, qupath_units=True, solver=checked_solver(solver))

    @property
    def spectra(self) -> Array:
        """(component, band) floats. Each peaks at 1, and is 0 in a band that was left out."""
        return self.components.spectra

    @property
    def names(self) -> tuple[str, ...]:
        """Each component's name. No two are alike."""
        return self.components.names

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Each component's kind: "dye", "autofluorescence" or "artifact"."""
        return self.components.kinds

    @property
    def present(self) -> tuple[bool, ...]:
        """Whether each component is in the fitted images. A dye that was asked for keeps its row."""
        return self.components.present

    @property
    def colours(self) -> tuple[str, ...]:
        """The colour to show each component in, as "#rrggbb"."""
        return self.components.colours

    @property
    def candidates(self) -> tuple[tuple[str, ...], ...]:
        """For each component, the catalogued dyes that it could be, best first."""
        return self.components.candidates

    @property
    def signed(self) -> Array:
        """(component,) booleans: whether its map may go below zero."""
        return self.components.signed

    @property
    def modality(self) -> Modality:
        """A string, "fluorescence" or "brightfield"."""
        return self.instrument.modality

    @property
    def weights(self) -> Array:
        """(band,) floats: how much each band counts. 0 leaves it out."""
        return self.instrument.weights

    @property
    def used(self) -> Array:
        """(band,) booleans: which bands take part."""
        return self.instrument.used

    @property
    def excluded(self) -> Mapping[int, str]:
        """The index of each band that was left out, and the reason."""
        return self.instrument.excluded

    @property
    def wavelengths(self) -> Array | None:
        """(band,) centres in nm, with NaN for a band that has none; None if unknown."""
        return self.instrument.wavelengths

    @property
    def excitation(self) -> Array | None:
        """(band,) wavelengths of the exciting light in nm; None if unknown."""
        return self.instrument.excitation

    @property
    def exposure(self) -> Array | None:
        """(band,) exposure times in seconds that the spectra and the maps are scaled to; None if unknown."""
        return self.instrument.exposure

    @property
    def spectra_as_exposed(self) -> Array:
        """(component, band) signal of a unit of each map, in the image that the model was adapted to."""
        spectra = self.spectra / unit_factors(self.spectra, self.qupath_units)[:, None]
        return spectra if self.exposure_ratio is None else spectra * self.exposure_ratio

    @property
    def band_names(self) -> tuple[str, ...] | None:
        """What the fitted image's file calls each band; None if it does not say."""
        return self.instrument.band_names

    @property
    def is_rgb(self) -> bool:
        """Whether the bands are red, green and blue."""
        return self.instrument.is_rgb

    @property
    def baseline(self) -> Array | None:
        """(band,) offset or white level, in the image's units. None takes each image's own."""
        return self.instrument.baseline

    @property
    def is_baseline_known(self) -> bool:
        """False if the image had no empty part to show its offset or white level."""
        return self.instrument.is_baseline_known

    @property
    def modality_doubt(self) -> str | None:
        """Why the image that gave the offset or white level may be of the other modality, or None."""
        return self.instrument.modality_doubt

    @property
    def blank(self) -> Array | None:
        """(band,) level of the fitted images' emptiest part, in their units; None for known spectra."""
        return self.instrument.blank

    @property
    def has_blank(self) -> bool:
        """Whether the fitted images' emptiest part was wide and featureless."""
        return self.instrument.has_blank

    @property
    def gain(self) -> Array | None:
        """(band,) slope in variance = gain * signal + read, in the signal's units; None if unknown."""
        return self.instrument.gain

    @property
    def read(self) -> Array | None:
        """(band,) variance of a pixel with no signal, in the signal's units squared; None if unknown."""
        return self.instrument.read

    @property
    def ceiling(self) -> float:
        """The raw value from which a pixel is saturated, or infinity."""
        return self.instrument.ceiling

    @property
    def band_ceilings(self) -> Array | None:
        """(band,) lower ceilings of single bands, with NaN for the others; None if no band has one."""
        return self.instrument.band_ceilings

    @property
    def border(self) -> Array | None:
        """(n, band) values that fill the image's border, if it has one that is blended or not black."""
        return None if self.instrument.border is None else self.instrument.border.values

    @property
    def shifts(self) -> Array | None:
        """(band, 2) pixels in y and x by which each band is off, which `apply` corrects; None if none is."""
        return self.instrument.shifts

    @property
    def units(self) -> str:
        """The maps' units, at each component's peak band: "counts" or "optical density"; or QuPath's."""
        return QUPATH_UNITS if self.qupath_units else self.modality.units

    @property
    def crosstalk(self) -> pd.DataFrame:
        """Dye by band: the signal in percent of that in the dye's own band. `known` takes it back.

        Its own band is the one that has its name, or else its strongest. Autofluorescence has a row too.
        """
        return crosstalk_table(self.components, self.instrument)

    @cached_property
    @single_threaded_blas()
    def verdicts(self) -> tuple[Verdict, ...]:
        """Whether to trust each component and why, worked out on first use."""
        return self.judge() if self.judge else unjudged(self.spectra, self.method)

    @property
    def reliable(self) -> tuple[bool | None, ...]:
        """Whether to trust each component; None from a method that does not judge."""
        return tuple(verdict.reliable for verdict in self.verdicts)

    @cached_property
    @single_threaded_blas()
    def reference(self) -> Reference | None:
        """What the fitted images held, for an image's verdict; None for spectra alone, and from 0.1.0."""
        return self.summarise() if self.summarise else None

    @cached_property
    def map_solver(self) -> MapSolver:
        """The function from (band, ...) raw pixels to maps and flags. It can be sent to another process."""
        if self.baseline is None:
            raise InputError("the model has no white level; give white, or call adapted_to(image) first")
        return MapSolver(
            self.spectra_as_exposed,
            self.modality,
            self.baseline,
            solver=self.solver,
            weights=self.weights,
            signed=self.signed,
            gain=self.gain,
            read=self.read,
            ceiling=self.ceiling,
        ).with_ceilings(self.band_ceilings)

    def apply(
        self,
        image: Any,
        *,
        band_axis: int | str | None = None,
        wavelengths: Any = None,
        mask: Any = None,
        offset: Any = None,
        white: Any = None,
        denoise: bool = False,
        progress: Progress | None = None,
    ) -> Result:
        """Make the maps of an image that has the model's bands.

        Each pixel is solved from its own values, so a tile gets the values that it has in the whole image.
        The exceptions are `denoise`; a model with `shifts`, which first lines the bands up; and RGB whose
        light falls off, which is first evened out unless `white` is given, here or to the model.
        Named channels in another order are put in the model's, which `offset` and `white` follow too.
        Unless `offset` or `white` is given, the model's is used, or the image's own if that contradicts it.
        If both have exposure times, the maps are those that the model's exposure would have given.

        Parameters
        ----------
        image : path, DataArray, or NumPy or Dask array
            Of shape (band, ..., y, x), or with its bands along `band_axis`.
        band_axis : int or str, optional
            The axis of the bands, where the image does not say.
        wavelengths : array_like of shape (band,), optional
            The bands' centres in nm, with NaN for a band that has none, where the image does not say.
        mask : array_like of shape (y, x), or path, optional
            True where the image counts. Other pixels are left out, are flagged, and have maps of 0.
            A slide's may be of any scale. It may also be GeoJSON, ImageJ ROIs, or a folder with a file for
            each image.
        offset : float, array_like of shape (band,), or image, optional
            Fluorescence only: the reading with no light, in the image's units. A dark frame of the same
            size corrects each pixel.
        white : float, array_like of shape (band,), or image, optional
            Brightfield only: the reading through bare glass, in the image's units. A white image of the same
            size also evens out the light.
        denoise : bool, default False
            Whether to take noise out of the maps, using each pixel's neighbours in y, x, z and t.
            Measures are not affected.
        progress : callable, optional
            Called with a stage's name and the share of it that is done, from 0 to 1. It stops the work by
            raising `Cancelled`.

        Returns
        -------
        Result
            With (component, ..., y, x) maps in `units`, which are lazy if the image is.

        Raises
        ------
        InputError
            If the image has another number of bands, or wavelengths over 2 nm from the model's.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> pixel = np.reshape([10, 15, 20], (3, 1, 1))
        >>> model.apply(pixel, band_axis=0).maps.values.round(2).ravel().tolist()
        [10.0, 20.0]
        """
        image = io.as_image(image, band_axis=band_axis, wavelengths=wavelengths)
        image = as_scanned(in_model_order(in_order_of(self.band_names, image), self.modality), self.modality)
        given = GivenBaseline.checked(self.modality, offset, white, band_axis)
        if evens_light(self):
            image = given.evened(image)
        model = self.adapted_to(image, given.per_band(len(image)))
        image = aligned(given.flat_fielded(image, model.instrument.ceilings), model.instrument.alignment)
        result = (solve_denoised if denoise else solve)(
            model, image, checked_mask(mask, image), progress or silent
        )
        source = baseline_source(given, image, "model" if model.baseline is self.baseline else "image")
        return replace(result, steps=Steps(source))

    @single_threaded_blas()
    def adapted_to(self, image: xr.DataArray, baseline: Array | None = None) -> Model:
        """This model with the offset or white level for an image: the first step of `apply`.

        Parameters
        ----------
        image : DataArray of shape (band, ..., y, x)
            As `read` gives it.
        baseline : ndarray of shape (band,), optional
            The offset or white level to use, in the image's units. By default it is the model's, or the
            image's own if that contradicts it.

        Returns
        -------
        Model
            With the same components, and a note if the image contradicted the baseline.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> scene = simulate.rgb_slide(size=64)
        >>> model = dyesplit.Model.from_spectra(scene.spectra, "brightfield")
        >>> model.baseline is None, model.adapted_to(scene.image).baseline.shape
        (True, (3,))
        """
        check_bands(image, self.spectra.shape[1], self.wavelengths, "the model")
        if bad := {band: reason for band, reason in bad_bands(image).items() if self.used[band]}:
            narrowed = self.instrument.without_bands(bad)
            if narrowed.used.sum() < max(self.spectra.any(axis=1).sum(), 1):
                raise InputError("the file marks so many bands as bad that too few are left for the model")
            note = f"Left out, as the file marks them bad: bands {', '.join(map(str, bad))}."
            return replace(self, instrument=narrowed, notes=(*self.notes, note)).adapted_to(image, baseline)
        ratio = exposure_ratio(exposure_of(image, self.modality), self.exposure)
        if ratio is None:
            instrument, notes = self.instrument.adapted_to(image, baseline)
        else:
            instrument, notes = self.instrument.with_blank_scaled(ratio).adapted_to(image, baseline)
            instrument, notes = instrument.with_blank_scaled(1 / ratio), (*notes, exposure_note(ratio))
        if instrument is self.instrument and self.exposure_ratio is None:  # and so the solver is kept
            return self
        earlier = None if self.exposure_ratio is None else exposure_note(self.exposure_ratio)
        outdated = (earlier, *(NO_BACKGROUND, NO_GLASS, TWO_WHITES) * instrument.is_baseline_known)
        notes = tuple(dict.fromkeys((*(note for note in self.notes if note not in outdated), *notes)))
        return replace(self, instrument=instrument, notes=notes, exposure_ratio=ratio)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its verdicts, as JSON.

        Parameters
        ----------
        path : str or path
            The file to write. One that exists is replaced.

        Examples
        --------
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> model.save("model.json")
        >>> Model.load("model.json").names
        ('green', 'red')
        """
        model_file.save({key: getattr(self, key) for key in model_file.KEYS}, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Model:
        """Read what `save` wrote, in this version or an earlier one.

        Parameters
        ----------
        path : str or path
            A model.json.

        Returns
        -------
        Model
            It gives the same maps as the one that was saved.

        Raises
        ------
        InputError
            If the file is missing, damaged, or of a newer format.

        Examples
        --------
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> model.save("model.json")
        >>> Model.load("model.json").names
        ('green', 'red')
        """
        saved = model_file.load(path)
        saved["origin"] = replace(saved["origin"], file=Path(path).name)
        components = Components(**{each.name: saved.pop(each.name) for each in fields(Components)})
        instrument = Instrument(**{each.name: saved.pop(each.name) for each in fields(Instrument)})
        judge, summarise = Settled(saved.pop("verdicts")), Settled(saved.pop("reference"))
        return cls(components, instrument, judge=judge, summarise=summarise, **saved)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "judge": Settled(self.verdicts), "summarise": Settled(self.reference)}

    def __repr__(self) -> str:
        found = ", ".join(self.names) or "no dye"
        return f"<Model: {self.modality}, {self.spectra.shape[1]} bands, {self.method}: {found}>"


def evens_light(model: Model) -> bool:
    """A white level that was given, or found in uneven light, does not suit an image that is evened out."""
    return model.origin.evens_light or model.baseline is None
