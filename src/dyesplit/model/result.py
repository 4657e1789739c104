"""An image's maps, with the model that made them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.identify.verdict import Verdict
from dyesplit.io.spacing import Spacing, isel_with_spacing
from dyesplit.io.write import Chunk, ModelFiles, saving_together, write_crosstalk, write_spectra
from dyesplit.maps import MapSolver
from dyesplit.maps.denoising import Denoiser
from dyesplit.modality.colour import guessed_wavelengths, lamp_spectrum, true_colour
from dyesplit.modality.density import average_optical_density
from dyesplit.model.findings import Findings
from dyesplit.model.measuring import Measurement, with_own_noise
from dyesplit.model.provenance import Steps
from dyesplit.model.review import Review
from dyesplit.model.thumbnail import Thumbnail
from dyesplit.sample.masks import narrowed_mask
from dyesplit.stream.blockwise import maps_and_flags, per_band
from dyesplit.stream.chunks import computed_chunks
from dyesplit.stream.denoising import DenoisingPass
from dyesplit.stream.writing import write_maps
from dyesplit.vocabulary import Array, Kind, Progress, silent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dyesplit.model.model import Model

Selection = int | str | Iterable[int | str] | None
_ORDERED_AXES = ("z", "t")  # along which planes are neighbours, as tiles and positions are not
GLANCE_PIXELS = 2**18  # that an average over the image is taken from
RENDERED_VALUES = 4 * limits.OWN_MAPS_VALUES  # pixels times bands that true colour is made of, at most


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An image's maps, with the model that made them.

    Get one from `unmix` or `Model.apply`. With a lazy image, `maps`, `flags`, `residual` and `cube` are lazy
    too.

    Parameters
    ----------
    model : Model
        What made the maps, with this image's offset or white level.
    image : DataArray of shape (band, ..., y, x)
        The raw values.
    maps : DataArray of shape (component, ..., y, x)
        Float32 and always finite, in counts or optical density at each component's peak band.
    flags : DataArray of shape (..., y, x)
        Uint8: 0 for a sound pixel, or else a sum of `Flag` values.
    mask : ndarray of shape (y, x), optional
        The user's mask, as booleans. That of a lazy image may give its values only when it is sliced.
    classification : ndarray of shape (..., y, x), optional
        From `tbcr`: 0 outside the body, 1 background, 2 target.
    denoised : bool, default False
        Whether noise was taken out of the maps.
    steps : Steps, optional
        What else was done to the image, for the report's methods text.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit import Model
    >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
    >>> result = model.apply(np.ones((3, 4, 5)) * np.reshape([10, 15, 20], (3, 1, 1)), band_axis=0)
    >>> result
    <Result: 4 x 5 pixels in counts: green, red>
    >>> round(float(result.maps.sel(component="red").mean()), 2)
    20.0
    """

    model: Model
    image: xr.DataArray
    maps: xr.DataArray
    flags: xr.DataArray
    mask: Array | None = None  # (y, x), as the user gave it
    classification: Array | None = None  # from tbcr: 0 outside the body, 1 background, 2 target
    denoised: bool = False
    steps: Steps = Steps()  # noqa: RUF009 (it is frozen)

    @property
    def spectra(self) -> xr.DataArray:
        """(component, band), each peaking at 1, and 0 in any band that was left out."""
        model = self.model
        along = {"wavelength": model.wavelengths, "excitation": model.excitation}
        coords: dict[str, Any] = {name: ("band", nm) for name, nm in along.items() if nm is not None}
        return xr.DataArray(
            model.spectra.copy(),
            {"component": np.array(self.names, str), **coords},
            ("component", "band"),
            "spectra",
        )

    @property
    def names(self) -> tuple[str, ...]:
        """Each component's name. Dyes come first, unless known spectra were given in another order."""
        return self.model.names

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Each component's kind: "dye", "autofluorescence" or "artifact"."""
        return self.model.kinds

    @property
    def present(self) -> tuple[bool, ...]:
        """Whether each component is in this image. A dye that was asked for keeps its row and its map."""
        return self._review.findings.present

    @property
    def reliable(self) -> tuple[bool | None, ...]:
        """Whether to trust each component's amounts in this image, or its absence from it.

        None where the spectrum was not judged, and the image gives no reason for doubt.
        """
        return tuple(verdict.reliable for verdict in self.verdicts)

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """Whether to trust each component in this image, and why.

        Like `present` and `reliable`, it rests on every pixel. A lazy image is read for it on first use,
        unless `measure`, or `save` with a fitted model, has already done so.
        """
        return self._review.findings.verdicts

    @property
    def units(self) -> str:
        """The maps' units, at each component's peak band: "counts" or "optical density"."""
        return self.model.units

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should be told of the file and the fit."""
        denoising = ("The maps are denoised. Measures are of the plain amounts.",) * self.denoised
        return (*self.image.attrs.get("notes", ()), *self.model.notes, *denoising)

    @property
    def residual(self) -> xr.DataArray:
        """(band, ..., y, x): the signal that is unexplained; 0 in left-out bands and flagged pixels."""
        model = self.model
        to_signal = partial(model.modality.signal_from_raw, baseline=self._baseline)
        left = partial(_residual, model.spectra_as_exposed, model.used, to_signal)
        return self._per_band("residual", left, self.image, self.maps, self.flags)

    def cube(self, components: Selection = None, *, light: Any = None) -> xr.DataArray:
        """The image that some components would give alone.

        Parameters
        ----------
        components : int, str, or a sequence of them, optional
            Indices or names, in any letter case; by default the dyes.
        light : str or array_like of shape (band,), optional
            Brightfield only: "measured" (the white level, and the default), "halogen", "xenon" or "D65",
            which peak at 1, or the power in each band.

        Returns
        -------
        DataArray of shape (band, ..., y, x)
            Float32: counts with no offset, or the light that passes, in the units of `light`.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> result = model.apply(np.ones((3, 4, 5)) * np.reshape([10, 15, 20], (3, 1, 1)), band_axis=0)
        >>> result.cube("red").values[:, 0, 0].round(2).tolist()
        [0.0, 10.0, 20.0]
        """
        rows, modality = self._rows(components), self.model.modality
        baseline = self._light(light) if modality.is_density else np.zeros(len(self.image))
        alone = partial(
            _alone, self.model.spectra_as_exposed, rows, partial(modality.raw_from_signal, baseline=baseline)
        )
        return self._per_band("cube", alone, self.maps)

    def true_colour(self, components: Selection = None, *, light: Any = "D65") -> Array:
        """Some stains alone, as the eye would see them.

        Parameters
        ----------
        components : int, str, or a sequence of them, optional
            Indices or names, in any letter case; by default the dyes.
        light : str or array_like of shape (band,), default "D65"
            "D65", "halogen", "xenon", "measured", or the power in each band.

        Returns
        -------
        ndarray of shape (..., y, x, 3)
            8-bit sRGB.

        Raises
        ------
        InputError
            For fluorescence, or an image of over 2**28 pixels times bands.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> scene = simulate.rgb_slide(size=64)
        >>> model = dyesplit.Model.from_spectra(scene.spectra, "brightfield", names=scene.names)
        >>> result = model.apply(scene.image)
        >>> result.true_colour("eosin").shape
        (64, 64, 3)
        """
        model = self.model
        if not model.modality.has_true_colour:
            raise InputError("true colour is for brightfield; use plot() to see fluorescence")
        if self.image.size > RENDERED_VALUES:
            raise InputError("the image is too large to render whole; take a part with isel(y=..., x=...)")
        bands, wavelengths = np.ones_like(model.used), None
        if model.wavelengths is not None and np.isfinite(model.wavelengths[model.used]).any():
            bands, wavelengths = model.used, model.wavelengths[model.used]
        transmittance = self.cube(components, light=np.ones(len(bands))).values[bands]
        is_named = isinstance(light, str) and not _is_measured(light)
        return true_colour(transmittance, wavelengths, light if is_named else self._light(light)[bands])

    def optical_density(self) -> Array:
        """The share of the light that each component of a slide takes (Begelman 2009, eq. 8).

        Returns
        -------
        ndarray of shape (component,)
            From 0 to 1, over all used bands and pixels. A large image is sampled.

        Raises
        ------
        InputError
            For fluorescence.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> scene = simulate.rgb_slide(size=64)
        >>> model = dyesplit.Model.from_spectra(scene.spectra, "brightfield", names=scene.names)
        >>> result = model.apply(scene.image)
        >>> [bool(0 < share < 1) for share in result.optical_density()]
        [True, True]
        """
        if not self.model.modality.is_density:
            raise InputError("average optical density is for brightfield; use the maps' means instead")
        step = slice(None, None, 1 + int((self.flags.size / GLANCE_PIXELS) ** 0.5))
        return average_optical_density(
            self.model.spectra_as_exposed[:, self.model.used], self.maps[..., step, step].values
        )

    def measure(
        self, labels: Any = None, per: str | Sequence[str] | None = None, *, threshold: Any = None
    ) -> pd.DataFrame:
        """Each component's total, mean and area, in the whole image and in regions.

        The amounts are solved from the image without the maps' bound at 0, so noise does not add up to dye.
        A saturated pixel is solved from its other bands. docs/measures.md defines the columns.

        Parameters
        ----------
        labels : array_like, path or mapping, optional
            A label image, in which 0 is no region: (y, x), (z, y, x), or with all the image's axes. Or the
            path of one, of ImageJ's .roi or .zip, or of GeoJSON; or parsed GeoJSON.
        per : str or sequence of str, optional
            Axes to measure apart, such as "t". Each adds a column of positions, from 0.
        threshold : float, sequence of 3 floats, or mapping of names to these, optional
            The amount, in `units`, above which a pixel is part of the area. Three are the limits of weak,
            moderate and strong stain.

        Returns
        -------
        pandas.DataFrame
            With the columns of summary.csv. The whole image's rows come first, and have no `region`.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> result = model.apply(np.ones((3, 4, 5)) * np.reshape([10, 15, 20], (3, 1, 1)), band_axis=0)
        >>> result.measure(np.eye(4, 5))["total"].round().tolist()
        [200.0, 400.0, 40.0, 80.0]
        """
        measurement = start_measuring(self, labels=labels, per=per, threshold=threshold)
        chunks = computed_chunks(self.maps, self.flags, self.image, self.mask)
        with self._review.alongside() as review, closing(chunks):
            for chunk in chunks:
                review(chunk)
                measurement.add(chunk)
        return measurement.table(self.present, self.verdicts, self.notes)

    def isel(self, **indexers: Any) -> Result:
        """A plane or window of the result.

        Parameters
        ----------
        **indexers : int, slice or sequence of int
            Positions along named axes, as `DataArray.isel` takes them. A single row or column keeps both y
            and x.

        Returns
        -------
        Result
            With the same model.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> result = model.apply(np.ones((3, 4, 5)) * np.reshape([10, 15, 20], (3, 1, 1)), band_axis=0)
        >>> result.isel(y=0, x=slice(1, 4)).maps.shape
        (2, 1, 3)
        """
        if wrong := indexers.keys() - set(self.flags.dims):
            axes = ", ".join(map(str, self.flags.dims))
            raise InputError(f"cannot select along {min(wrong)}; choose from {axes}")
        plane: dict[str, Any] = {axis: indexers[axis] for axis in ("y", "x") if axis in indexers}
        plane = {axis: [at] if isinstance(at, int | np.integer) else at for axis, at in plane.items()}
        indexers |= plane
        image, maps, flags = (
            isel_with_spacing(each, indexers) for each in (self.image, self.maps, self.flags)
        )
        mask, classes = self.mask, self.classification
        if mask is not None:
            mask = narrowed_mask(mask, plane.get("y", slice(None)), plane.get("x", slice(None)))
        if classes is not None:
            classes = xr.Variable(self.flags.dims, classes).isel(indexers).values
        return Result(self.model, image, maps, flags, mask, classes, self.denoised, self.steps)

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        exact: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Write <name>.ome.tif (maps and flags), spectra.csv and model.json into a folder.

        Fluorescence also gets crosstalk.csv.

        Parameters
        ----------
        folder : str or path
            It is made if need be.
        overwrite : bool, default False
            Whether dyesplit's own files of those names may be replaced. Other files never are.
        exact : bool, default False
            Whether to store brightfield maps to the last bit, uncompressed, as fluorescence always is. By
            default they are rounded to within 0.0005, or 0.05 % if that is more, and compressed.
        progress : callable, optional
            Called with a stage's name and the share of it that is done, from 0 to 1. It stops the work by
            raising `Cancelled`.

        Raises
        ------
        InputError
            If a file that may not be replaced is in the way, or the maps would replace the input image.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> result = model.apply(np.ones((3, 4, 5)) * np.reshape([10, 15, 20], (3, 1, 1)), band_axis=0)
        >>> result.save("results")
        >>> Model.load("results/model.json").names
        ('green', 'red')
        """
        files = ModelFiles.at(Path(folder))
        maps = Path(folder, Path(f"{self.image.name or 'maps'}.ome.tif").name)
        if "source" in self.image.attrs and maps.resolve() == Path(self.image.attrs["source"]).resolve():
            raise InputError(f"{maps} is the input image; save into another folder")
        written = 0

        def count(chunk: Chunk) -> None:
            nonlocal written
            written += chunk.flags.size
            (progress or silent)("writing maps", written / self.flags.size)

        # To judge an image, a model with no noise figures would first have to sample it.
        is_judged = self.maps.chunks is not None and self.model.read is not None
        crosstalk = [] if self.model.modality.is_density else [files.crosstalk]
        with saving_together([maps, files.model, files.spectra, *crosstalk], overwrite=overwrite) as drafts:
            write_result(self, drafts / maps.name, count, exact=exact, is_judged=is_judged)
            self.model.save(drafts / files.model.name)
            write_spectra(drafts / files.spectra.name, self.spectra)
            for path in crosstalk:
                write_crosstalk(drafts / path.name, self.model.crosstalk)

    def plot(self, components: Selection = None, *, limits: Any = None) -> Figure:
        """The image before and after, the spectra and the maps in one figure.

        Parameters
        ----------
        components : int, str, or a sequence of them, optional
            Indices or names of those to show, in any letter case. By default all have a map, and the dyes
            that are present make up the picture after.
        limits : float, (low, high), or mapping of names to these, optional
            The amounts, in `units`, that are shown darkest and brightest. One number is from 0. Give the same
            for images that are to be compared.

        Returns
        -------
        matplotlib.figure.Figure
            A new pyplot figure.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import Model
        >>> model = Model.from_spectra({"green": [1, 0.5, 0], "red": [0, 0.5, 1]}, "fluorescence")
        >>> result = model.apply(np.ones((3, 4, 5)) * np.reshape([10, 15, 20], (3, 1, 1)), band_axis=0)
        >>> figure = result.plot("red", limits=50)
        >>> from matplotlib import pyplot
        >>> pyplot.close(figure)
        """
        from dyesplit import report

        return report.plot(self, components, limits=limits)

    def _repr_html_(self) -> str:
        from dyesplit import report

        return report.notebook_html(self)

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.flags.shape))
        return f"<Result: {size} pixels in {self.units}: {', '.join(self.names) or 'no dye'}>"

    @cached_property
    def _review(self) -> Review:
        is_slow = self.denoised and self.maps.chunks is not None  # and plain maps have the same flags
        plain = solve(self.model, self.image, self.mask, silent) if is_slow else self
        return Review(self.model, self.image, plain.maps, plain.flags, self.mask)

    @property
    def _baseline(self) -> Array:
        assert self.model.baseline is not None  # a model is adapted before it is applied
        return self.model.baseline

    def _rows(self, components: Selection) -> list[int]:
        if components is None:
            return [row for row, kind in enumerate(self.kinds) if kind == "dye"]
        chosen = [components] if isinstance(components, int | np.integer | str) else list(components)
        rows: dict[int | str, int] = {name.casefold(): row for row, name in enumerate(self.names)}
        rows |= {row: row for row in range(len(self.names))}
        try:
            return [rows[each.casefold() if isinstance(each, str) else each] for each in chosen]
        except KeyError as error:
            raise InputError(f"there is no component {error}; choose from {', '.join(self.names)}") from None

    def _light(self, light: Any) -> Array:
        """The power in each band."""
        if _is_measured(light):
            return self._baseline
        if isinstance(light, str):
            nm, guess = self.model.wavelengths, guessed_wavelengths(len(self.image), self.model.is_rgb)
            lamp = lamp_spectrum(light, guess if nm is None else np.where(np.isnan(nm), guess, nm))
            return np.asarray(lamp / lamp.max())
        if np.shape(light) != self._baseline.shape:
            raise InputError(f"a light's spectrum needs {len(self.image)} values, one per band")
        return np.asarray(light, float)

    def _per_band(self, name: str, function: Callable[..., Array], *sources: xr.DataArray) -> xr.DataArray:
        """An image like ours, from a function of arrays that share its pixels."""
        values = per_band(function, len(self.image), *(source.data for source in sources))
        return xr.DataArray(values, self.image.coords, self.image.dims, name, dict(self.flags.attrs))


def findings_in(result: Result) -> Findings:
    """All that the result's pixels say of its model."""
    return result._review.findings


def has_been_judged(result: Result) -> bool:
    """Whether its verdicts can be had without a pass over the image."""
    return result._review.is_done


def thumbnail_of(result: Result) -> Thumbnail | None:
    """A lazy image's reduced middle plane, if the pass that judged it kept one."""
    return result._review.thumbnail


def with_verdicts_of_model(result: Result) -> Result:
    """A copy that reads nothing for its verdicts. It has the model's doubts, and calls nothing reliable."""
    copy, model = replace(result), result.model
    verdicts = (replace(each, reliable=None) if each.reliable else each for each in model.verdicts)
    copy._review.assume(Findings(model.present, tuple(verdicts), None, []))
    return copy


def write_result(
    result: Result, path: Path | None, on_chunk: Callable[[Chunk], object], *, exact: bool, is_judged: bool
) -> None:
    """Write the maps to any `path`. If the same pass `is_judged`, `on_chunk` gets the raw pixels too."""
    with result._review.alongside() if is_judged else nullcontext(lambda chunk: None) as review:
        write_maps(
            path,
            result.maps,
            result.flags,
            colours=result.model.colours,
            units=result.units,
            overwrite=True,  # a worker that died may have left one
            exact=exact,
            mask=result.mask,
            image=result.image if is_judged else None,
            on_chunk=lambda chunk: (review(chunk), on_chunk(chunk)),
        )


def rows_named(result: Result, components: Selection) -> list[int]:
    """The rows of components that are given by index or name."""
    return result._rows(components)


def start_measuring(result: Result, **options: Any) -> Measurement:
    """A measurement with the options of `Result.measure`, which awaits the result's chunks."""
    model = result.model
    return Measurement(
        model.components,
        model.instrument,
        model.spectra_as_exposed,
        result.image,
        result.mask,
        **options,
        qupath_units=model.qupath_units,
    )


def solve(model: Model, image: xr.DataArray, mask: Array | None, progress: Progress) -> Result:
    """Apply a model that is already adapted to the image."""
    return labelled_result(model, image, *solved_arrays(model, image, mask, progress), mask)


def solve_denoised(model: Model, image: xr.DataArray, mask: Array | None, progress: Progress) -> Result:
    """Apply a model that is already adapted to the image. One with no noise figures takes the image's."""
    instrument = with_own_noise(model.instrument, image, mask)
    spectra, gain, read = model.spectra_as_exposed, instrument.gain, instrument.read
    if gain is None or read is None or not spectra[:, model.used].any():
        return solve(model, image, mask, progress)
    every = np.ones_like(model.signed)
    is_reweighted = model.solver == "weighted" and model.read is not None  # or its weights are too rough
    unbounded = replace(model.components, signed=every)
    denoising = DenoisingPass(
        plain=model.map_solver,
        unbounded=_solver_for(
            replace(model, components=unbounded, solver="weighted" if is_reweighted else "nnls"), image
        ),
        denoiser=Denoiser(
            spectra,
            model.weights,
            gain,
            read,
            every if model.solver == "least-squares" else model.signed,
            is_reweighted=is_reweighted,
        ),
        components=len(spectra),
        border=model.instrument.border,
        linked=[axis for axis, name in enumerate(image.dims[1:]) if name in _ORDERED_AXES],
    )
    progress("maps", 0.0)
    maps, flags = denoising(image.data, mask)
    progress("maps", 1.0)
    return replace(labelled_result(model, image, maps, flags, mask), denoised=True)


def _solver_for(model: Model, image: xr.DataArray) -> MapSolver:
    return model.map_solver.with_ceilings(model.instrument.band_ceilings_in(image))


def solved_arrays(
    model: Model, image: xr.DataArray, mask: Array | None, progress: Progress
) -> tuple[Any, Any]:
    """New arrays of maps and flags, which are lazy if the image is."""
    progress("maps", 0.0)
    solver, border = _solver_for(model, image), model.instrument.border
    arrays = maps_and_flags(solver, len(model.names), image.data, mask, border)
    progress("maps", 1.0)
    return arrays


def labelled_result(
    model: Model,
    image: xr.DataArray,
    maps: Any,
    flags: Any,
    mask: Array | None,
    classification: Array | None = None,
) -> Result:
    """A result of these arrays, with the image's axes and pixel size and the model's names."""
    coords = {name: coord for name, coord in image.coords.variables.items() if "band" not in coord.dims}
    attrs = Spacing.of(image).attrs
    named, dims = _component_axis(model.names), image.dims[1:]
    return Result(
        model,
        image,
        xr.DataArray(
            maps,
            named.assign(coords) if coords else named,
            ("component", *dims),
            "maps",
            attrs | {"units": model.units},
        ),
        xr.DataArray(flags, coords, dims, "flags", attrs),
        mask,
        classification,
    )


@lru_cache(maxsize=16)  # making an index takes longer than solving a small tile
def _component_axis(names: tuple[str, ...]) -> xr.Coordinates:
    return xr.Coordinates({"component": np.array(names, str)})


def _is_measured(light: Any) -> bool:
    return light is None or (isinstance(light, str) and light.lower() == "measured")


def _mixed(spectra: Array, maps: Array) -> Array:
    return np.tensordot(spectra.T.astype(np.float32), maps, 1)


def _alone(spectra: Array, rows: list[int], to_raw: Callable[[Array], Array], maps: Array) -> Array:
    return to_raw(_mixed(spectra[rows], maps[rows]))


def _residual(
    spectra: Array, used: Array, to_signal: Callable[[Array], Array], raw: Array, maps: Array, flags: Array
) -> Array:
    left: Array = to_signal(raw) - _mixed(spectra, maps)
    left[~used], left[:, flags != 0] = 0, 0
    return left
