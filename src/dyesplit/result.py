"""An image's maps, with the model that made them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.identify.verdict import Verdict
from dyesplit.io.write import refuse_existing, write_maps, write_spectra
from dyesplit.maps import Flag, MapSolver
from dyesplit.model import Model
from dyesplit.physics.colour import true_colour
from dyesplit.physics.density import average_optical_density
from dyesplit.physics.signal import raw_from_signal, signal_from_raw
from dyesplit.vocabulary import Array, Kind, Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Components = int | str | Iterable[int | str] | None
GLANCE_PIXELS = 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`maps` is (component, ..., y, x). `flags` is (..., y, x): 0 for a sound pixel, else a sum of `Flag`."""

    model: Model
    image: xr.DataArray
    maps: xr.DataArray
    flags: xr.DataArray
    mask: Array | None = None  # (y, x), as the user gave it
    classification: Array | None = None  # from tbcr: 0 outside the body, 1 background, 2 target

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
        return self.model.names

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return self.model.kinds

    @property
    def reliable(self) -> tuple[bool | None, ...]:
        """Whether to trust each component; None from a method that does not judge."""
        return self.model.reliable

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return self.model.verdicts

    @property
    def units(self) -> str:
        return self.model.units

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should be told of the file and the fit."""
        return (*self.image.attrs.get("notes", ()), *self.model.notes)

    @property
    def residual(self) -> xr.DataArray:
        """(band, ..., y, x): the signal that the components leave. It is 0 in left-out bands and flagged pixels."""
        model = self.model
        left = partial(
            _residual,
            model.spectra,
            model.used,
            partial(signal_from_raw, modality=model.modality, baseline=self._baseline),
        )
        return self._per_band(left, self.image, self.maps, self.flags).rename("residual")

    def cube(self, components: Components = None, *, light: Any = None) -> xr.DataArray:
        """The (band, ..., y, x) image that these components, by default the dyes, would give alone.

        Fluorescence has no offset. A slide is lit by the measured white or by `light`: "halogen",
        "xenon", "D65", or a value per band.
        """
        rows, modality = self._rows(components), self.model.modality
        level = np.zeros(len(self.image)) if modality == "fluorescence" else self._light(light)

        def alone(maps: Array) -> Array:
            return raw_from_signal(_mixed(self.model.spectra[rows], maps[rows]), modality, level)

        return self._per_band(alone, self.maps).rename("cube")

    def true_colour(self, components: Components = None, *, light: Any = "D65") -> Array:
        """Those stains alone as (..., y, x, 3) 8-bit sRGB. `light` is as for `cube`, or "measured"."""
        model = self.model
        if model.modality != "brightfield":
            raise InputError("true colour is for brightfield; use plot() to see fluorescence")
        if self.image.size > 4 * limits.OWN_MAPS_VALUES:
            raise InputError("the image is too large to render whole; take a part with isel(y=..., x=...)")
        if light is None or (isinstance(light, str) and light.lower() == "measured"):
            light = self._baseline
        bands = model.used if model.wavelengths is not None else np.ones_like(model.used)
        transmittance = self.cube(components, light=np.ones(len(bands))).values[bands]
        wavelengths = None if model.wavelengths is None else model.wavelengths[bands]
        return true_colour(
            transmittance, wavelengths, light if isinstance(light, str) else self._light(light)[bands]
        )

    def optical_density(self) -> Array:
        """The share of the light that each component takes, from 0 to 1 (Begelman 2009, eq. 8)."""
        if self.model.modality != "brightfield":
            raise InputError("average optical density is for brightfield; use the maps' means instead")
        step = slice(None, None, 1 + int((self.flags.size / GLANCE_PIXELS) ** 0.5))
        return average_optical_density(
            self.model.spectra[:, self.model.used], self.maps[..., step, step].values
        )

    def isel(self, **indexers: Any) -> Result:
        """A plane or window, as `DataArray.isel` takes it."""
        classes = None
        if self.classification is not None:
            classes = self.flags.copy(data=self.classification).isel(indexers).values
        image, maps, flags = (each.isel(indexers) for each in (self.image, self.maps, self.flags))
        return replace(self, image=image, maps=maps, flags=flags, mask=None, classification=classes)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write <name>.ome.tif (maps and flags), spectra.csv and model.json into a folder."""
        maps, spectra, model = (
            Path(folder, name)
            for name in (f"{self.image.name or 'maps'}.ome.tif", "spectra.csv", "model.json")
        )
        if "source" in self.image.attrs and maps.resolve() == Path(self.image.attrs["source"]).resolve():
            raise InputError(f"{maps} is the input image; save into another folder")
        if not overwrite:
            refuse_existing([maps, spectra, model])
        write_maps(
            maps, self.maps, self.flags, colours=self.model.colours, units=self.units, overwrite=overwrite
        )
        write_spectra(spectra, self.spectra)
        self.model.save(model)

    def plot(self) -> Figure:
        """The spectra and maps in one figure."""
        from dyesplit import report

        return report.plot(self)

    def _repr_html_(self) -> str:
        from dyesplit import report

        return report.notebook_html(self)

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.flags.shape))
        return f"<Result: {size} pixels in {self.units}: {', '.join(self.names) or 'no dye'}>"

    @property
    def _baseline(self) -> Array:
        assert self.model.baseline is not None  # a model is adapted before it is applied
        return self.model.baseline

    def _rows(self, components: Components) -> list[int]:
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
        from dyesplit.physics.colour import guessed_wavelengths, lamp_spectrum

        if light is None or (isinstance(light, str) and light.lower() == "measured"):
            return self._baseline
        if not isinstance(light, str):
            if np.shape(light) != self._baseline.shape:
                raise InputError(f"a light's spectrum needs {len(self.image)} values, one per band")
            return np.asarray(light, float)
        nm = self.model.wavelengths
        lamp = lamp_spectrum(
            light, guessed_wavelengths(len(self.image), self.model.is_rgb) if nm is None else nm
        )
        return np.asarray(lamp / lamp.max())

    def _per_band(self, function: Any, *sources: xr.DataArray) -> xr.DataArray:
        """A float32 image like ours, from a function of arrays that share our pixels, lazily if they are."""
        if not self.maps.chunks:
            return self.image.copy(data=function(*(source.values for source in sources)))
        import dask.array as da

        pixels = tuple(range(self.flags.ndim))
        arguments = [
            item for i, s in enumerate(sources) for item in (s.data, (f"own{i}", *pixels)[-s.ndim :])
        ]
        meta = np.empty((0,) * self.image.ndim, np.float32)
        lazy = da.blockwise(
            function,
            ("band", *pixels),
            *arguments,
            new_axes={"band": len(self.image)},
            concatenate=True,
            meta=meta,
        )
        return self.image.copy(data=lazy)


def _mixed(spectra: Array, maps: Array) -> Array:
    return np.tensordot(spectra.T.astype(np.float32), maps, 1)


def _residual(spectra: Array, used: Array, to_signal: Any, raw: Array, maps: Array, flags: Array) -> Array:
    left: Array = to_signal(raw) - _mixed(spectra, maps)
    left[~used], left[:, flags != 0] = 0, 0
    return left


def solve(model: Model, image: xr.DataArray, mask: Array | None, progress: Progress) -> Result:
    """Apply a model that is already adapted to the image."""
    solver, count = model.map_solver, len(model.names)
    progress("maps", 0.0)
    if image.chunks:
        import dask.array as da

        data = image.data.rechunk({0: -1})
        inside = None if mask is None else da.from_array(mask, data.chunks[-2:], name=False)
        meta = np.empty((0,) * data.ndim, np.float32)
        both = da.map_blocks(_masked, data, inside, solver, chunks=((count,), *data.chunks[1:]), meta=meta)
        maps = both.map_blocks(itemgetter(0), meta=meta)
        flags = both.map_blocks(_flags_of, chunks=((1,), *data.chunks[1:]), meta=meta.astype(np.uint8))[0]
    else:
        maps, flags = _masked(image.data, mask, solver)
    progress("maps", 1.0)
    coords = {name: coord.variable for name, coord in image.coords.items() if "band" not in coord.dims}
    attrs = {key: image.attrs[key] for key in ("pixel_size_um",) if key in image.attrs}
    return Result(
        model,
        image,
        xr.DataArray(
            maps,
            {"component": np.array(model.names, str), **coords},
            ("component", *image.dims[1:]),
            "maps",
            attrs | {"units": model.units},
        ),
        xr.DataArray(flags, coords, image.dims[1:], "flags", attrs),
        mask,
    )


def _masked(pixels: Array, mask: Array | None, solver: MapSolver) -> tuple[Array, Array]:
    maps, flags = solver(pixels)
    if mask is not None:
        np.copyto(maps, 0, where=~mask)
        np.bitwise_or(flags, np.uint8(Flag.MASKED), out=flags, where=~mask)
    return maps, flags


def _flags_of(both: tuple[Array, Array]) -> Array:
    return both[1][None]
