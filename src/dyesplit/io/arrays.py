"""Whatever a caller gives as an image, made fit for separating."""

from __future__ import annotations

import re
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from dyesplit.errors import InputError
from dyesplit.io.checks import checked_axes, wavelengths_for
from dyesplit.io.colour import without_alpha
from dyesplit.io.images import read
from dyesplit.io.labels import is_transmitted
from dyesplit.io.selection import usable
from dyesplit.io.spacing import with_current_spacing


def as_image(
    image: Any, *, band_axis: int | str | None = None, wavelengths: ArrayLike | None = None
) -> xr.DataArray:
    """A path, DataArray, NumPy array or Dask array as a checked (band, ..., y, x) image.

    The values are shared where their type allows. A dim called "band" overrules `band_axis`.
    """
    if isinstance(image, str | PathLike):
        first = read(image, band_axis=band_axis, wavelengths=wavelengths)
        if (count := first.attrs["series_count"]) > 1:
            note = (
                f"This is the first of {count} images in {first.name}; read(path, series) gives the others."
            )
            first.attrs["notes"] = (*first.attrs.get("notes", ()), note)
        return _arranged(first, None)
    is_labelled = isinstance(image, xr.DataArray)
    if isinstance(image, np.ma.MaskedArray):
        image = np.where(image.mask, np.float32(np.nan), image.data)
    if not is_labelled:
        image = xr.DataArray(image if hasattr(image, "dask") else np.asarray(image)).rename(None)
    if image.chunks:
        from dyesplit.io.lazy import with_slices_merged

        image = image.copy(deep=False, data=with_slices_merged(image.data))
    checked = _arranged(image, "band" if "band" in image.dims else band_axis)
    if checked.dtype != usable(checked.dtype):
        checked = checked.astype(usable(checked.dtype))
    if np.size(wavelengths) != 4 and "source" not in checked.attrs and not (is_labelled and checked.chunks):  # type: ignore[arg-type]
        checked = without_alpha(checked)
    if is_labelled:
        checked = _with_names_understood(with_current_spacing(checked))
    if wavelengths is not None:
        checked = checked.assign_coords(wavelength=("band", wavelengths_for(checked, wavelengths)))
    return checked


def _with_names_understood(image: xr.DataArray) -> xr.DataArray:
    """With text along the band axis as the bands' names, and transmitted light marked, as a file's is."""
    known = image.coords.variables
    names = known.get("band_name", known.get("band"))
    if names is None or names.ndim != 1 or not all(isinstance(name, str) for name in names.values):
        return image
    found = {"band_name": names.values.astype(str)}
    if any(is_lamp := list(map(is_transmitted, names.values))):
        found["transmitted"] = np.array(is_lamp)
    added = {name: ("band", values) for name, values in found.items() if name not in known}
    return image.assign_coords(added) if added else image


def _arranged(image: xr.DataArray, band_axis: int | str | None) -> xr.DataArray:
    labels = [re.sub(r"^dim_\d+$", "?", str(dim)) for dim in image.dims]
    names = checked_axes(labels, image.shape, image.dtype, band_axis)
    if "band" not in names or image.shape[names.index("band")] < 2:
        sizes = zip(names, image.shape, strict=True)
        others = [name for name, size in sizes if size > 1 and name not in ("y", "x")]
        remedy = "give them all in one image, or a folder with a file for each"
        if others:
            remedy = f"if {' or '.join(others)} holds them, say so (band_axis, --band-axis)"
        subject = image.attrs.get("source", "the image")
        raise InputError(f"{subject} has one band, and separating dyes takes at least 2 bands; {remedy}")
    if tuple(names) != image.dims:
        new = dict(zip(image.dims, names, strict=True))
        new_coords = new | {"wavelength": "wavelength", "excitation": "excitation"}
        coords = {
            new_coords.get(name, name): ([new[dim] for dim in coord.dims], coord.data)
            for name, coord in image.coords.items()
        }
        image = xr.DataArray(image.data, coords, names, attrs=image.attrs).rename(image.name)
    dims = ("band", *(name for name in names if name not in ("band", "y", "x")), "y", "x")
    return image if dims == image.dims else image.transpose(*dims)
