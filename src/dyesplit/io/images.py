"""Files and arrays as one kind of image: a DataArray with dims (band, ..., y, x)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.io.axes import name_axes, no_band_axis
from dyesplit.io.colour import in_colour, is_alpha
from dyesplit.io.faults import naming
from dyesplit.io.formats import open_series
from dyesplit.io.lazy import BandsFirst
from dyesplit.io.pixels import Shape, named
from dyesplit.io.series import Band, Series, SeriesInfo
from dyesplit.vocabulary import Array

PathArg: TypeAlias = str | PathLike[str]


def read(
    path: PathArg,
    series: int = 0,
    *,
    band_axis: int | str | None = None,
    bands: Sequence[int] | None = None,
    wavelengths: ArrayLike | None = None,
) -> xr.DataArray:
    """Read one image of a file or band folder, lazily if it is large.

    `band_axis` is a name or a position among the file's axes. `bands` keeps only those, counted
    from 0. `wavelengths` (nm) replace the file's: one for each of its bands, or for each kept.
    """
    path = Path(path)
    with naming(path):
        held = open_series(path)
        if not 0 <= series < len(held):
            raise InputError(f"there is no series {series}; choose from 0 to {len(held) - 1}")
        image = _from_series(path, in_colour(held[series]), band_axis, bands, wavelengths)
    image.name = re.sub(
        r"(?i)(\.ome)?\.[a-z]\w*$", "", path.resolve().name if not path.stem.strip(".") else path.name
    )
    image.attrs |= {"source": str(path), "series": series, "series_count": len(held)}
    return image


def as_image(
    image: Any, *, band_axis: int | str | None = None, wavelengths: ArrayLike | None = None
) -> xr.DataArray:
    """A path, DataArray, NumPy array or Dask array as a checked image, sharing its values if it can."""
    if isinstance(image, str | PathLike):
        return read(image, band_axis=band_axis, wavelengths=wavelengths)
    is_labelled = isinstance(image, xr.DataArray)
    if not is_labelled:
        if isinstance(image, np.ma.MaskedArray):
            image = image.astype(np.result_type(image, np.float32)).filled(np.nan)
        image = xr.DataArray(image if hasattr(image, "dask") else np.asarray(image)).rename(None)
    if "band" in image.dims:
        band_axis = None if image.sizes["band"] > 1 else "band"
    labels = [re.sub(r"^dim_\d+$", "?", str(dim)) for dim in image.dims]
    names = _checked_axes(labels, image.shape, image.dtype, band_axis)
    if tuple(names) != image.dims:
        image = _renamed(image, names)
    image = image.transpose("band", ..., "y", "x")
    if image.dtype != (usable := _usable(image.dtype)):
        image = image.astype(usable)
    if wavelengths is not None:
        image = image.assign_coords(wavelength=("band", _checked_wavelengths(wavelengths, len(image))))
    may_have_alpha = len(image) == 4 and "source" not in image.attrs and "wavelength" not in image.coords
    if may_have_alpha and not (is_labelled and image.chunks) and is_alpha(image.data, 3):
        image = image[:3]
    checked: xr.DataArray = image
    return checked


def list_series(path: PathArg) -> list[SeriesInfo]:
    """The images in a file, from its metadata alone. Thumbnails and slide labels are not among them."""
    with naming(Path(path)):
        return [
            SeriesInfo(
                name=series.name,
                sizes=dict(
                    zip(name_axes(series.axes, series.pixels.shape), series.pixels.shape, strict=True)
                ),
                dtype=series.pixels.dtype.name,
                pixel_size_um=series.pixel_size_um,
                bands=series.bands,
                levels=1 + len(series.levels),
                is_rgb=series.is_rgb,
            )
            for series in map(in_colour, open_series(Path(path)))
        ]


def read_reduced(image: xr.DataArray, longest: int) -> xr.DataArray | None:
    """The smallest stored pyramid level whose longer side is at least `longest`, as a lazy image.

    None if there is no such level, or if the image is not a lazy one just as `read` gave it.
    """
    name, levels = image.encoding.get("levels", ("", ()))
    large_enough = [level for level in levels if max(level.shape[-2:]) >= longest]
    if getattr(image.data, "name", None) != name or not large_enough:
        return None
    level = large_enough[-1]
    coords = {name: coord for name, coord in image.coords.items() if coord.dims == ("band",)}
    reduced = xr.DataArray(level.to_dask(), coords, image.dims, image.name, image.attrs)
    if "pixel_size_um" in image.attrs:
        reduced.attrs["pixel_size_um"] *= image.shape[-1] / level.shape[-1]
    return reduced.rename(image.name)


def read_plane(path: PathArg, *, use_palette: bool = False) -> Array:
    """A mask, label image or photograph: (y, x), or (y, x, 3) if in colour.

    An indexed picture gives its indices, which are a label image's labels, unless `use_palette`.
    """
    with naming(Path(path)):
        series, *others = open_series(Path(path))
        series = in_colour(series) if use_palette else series
        shape = series.pixels.shape
        names = name_axes(series.axes, shape)
        sizes = {
            name: size for name, size in zip(names, shape, strict=True) if size > 1 or name in ("y", "x")
        }
        if others or set(sizes) - {"band", "y", "x"} or sizes.get("band", 3) not in (3, 4):
            raise InputError(f"it holds {1 + len(others)} image(s) of {sizes}; give one grey or RGB plane")
        if prod(shape) * series.pixels.dtype.itemsize > limits.WHOLE_BYTES:
            raise InputError(
                f"a plane of {sizes} is past the limit of {limits.WHOLE_BYTES:,} bytes; shrink it"
            )
        plane = series.pixels.read().reshape(list(sizes.values()))
    return np.moveaxis(plane, list(sizes).index("band"), -1)[..., :3] if "band" in sizes else plane


def _from_series(
    path: Path,
    series: Series,
    band_axis: int | str | None,
    bands: Sequence[int] | None,
    wavelengths: ArrayLike | None,
) -> xr.DataArray:
    shape = series.pixels.shape
    names = _checked_axes(series.axes, shape, series.pixels.dtype, band_axis)
    if band_axis is not None and name_axes(series.axes, shape)[names.index("band")] != "band":
        series = replace(series, bands=(), is_rgb=False)
    others = [
        name for name, size in zip(names, shape, strict=True) if size > 1 and name not in ("band", "y", "x")
    ]
    dims = ["band", *others, "y", "x"]
    order = [names.index(dim) for dim in dims]
    view = BandsFirst(named(series.pixels, path.absolute()), order, range(shape[order[0]]))
    count = len(view.bands)
    described = series.bands if len(series.bands) == count else [Band()] * count
    if (
        count == 4
        and bands is None
        and np.size(wavelengths) != 4
        and not any(b.name or b.wavelength for b in described)
    ):
        bands = range(3) if is_alpha(view, 3, declared=series.is_rgb) else None
    view = replace(view, bands=_checked_bands(bands, count))
    coords = _band_coords([described[band] for band in view.bands])
    if wavelengths is not None:
        if np.size(wavelengths) == count != len(view.bands):
            wavelengths = np.asarray(wavelengths)[view.bands]
        coords["wavelength"] = ("band", _checked_wavelengths(wavelengths, len(view.bands)))
    is_large = prod(shape) * view.dtype.itemsize > limits.EAGER_BYTES
    data = view.to_dask() if is_large else view[()]
    attrs = {
        "pixel_size_um": series.pixel_size_um,
        "bit_depth": series.bit_depth,
        "is_rgb": series.is_rgb and view.bands == [0, 1, 2],
        "notes": tuple(series.notes),
    }
    data = data.astype(_usable(view.dtype), copy=False)
    image = xr.DataArray(data, coords, dims, attrs={key: value for key, value in attrs.items() if value})
    if is_large:
        levels = [replace(view, pixels=named(level, path.absolute())) for level in series.levels]
        image.encoding["levels"] = (image.data.name, levels)
    return image


def _band_coords(bands: Sequence[Band]) -> dict[str, tuple[str, Array]]:
    columns = {
        "wavelength": np.array([band.wavelength or np.nan for band in bands], float),
        "excitation": np.array([band.excitation or np.nan for band in bands], float),
        "band_name": np.array([band.name or "" for band in bands]),
        "transmitted": np.array([band.transmitted for band in bands]),
    }
    return {name: ("band", values) for name, values in columns.items() if any(np.nan_to_num(values))}


def _renamed(image: xr.DataArray, names: Sequence[str]) -> xr.DataArray:
    """Rename the dims, keeping wavelengths that were a dim's own coordinate."""
    new = dict(zip(image.dims, names, strict=True))
    coords = {
        name if name in ("wavelength", "excitation") else new.get(name, name): (
            [new[d] for d in coord.dims],
            coord.data,
        )
        for name, coord in image.coords.items()
    }
    return xr.DataArray(image.data, coords, names, attrs=image.attrs).rename(image.name)


def _usable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The nearest type that compiled code takes."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def _checked_axes(
    labels: Sequence[str], shape: Shape, dtype: np.dtype[Any], band_axis: int | str | None
) -> list[str]:
    if dtype.kind not in "buif":
        raise InputError(f"the values are of type {dtype}; an image needs real numbers")
    if not 0 < prod(shape) <= limits.MAX_VALUES:
        raise InputError(
            f"shape {shape} is empty or past the limit of {limits.MAX_VALUES:,} values; check it"
        )
    names = name_axes(labels, shape, band_axis)
    if "band" not in names:
        raise no_band_axis(labels, shape)
    if not 2 <= (count := shape[names.index("band")]) <= limits.MAX_BANDS:
        raise InputError(
            f"the image has {'one band' if count == 1 else f'{count} bands'}, and separating dyes takes "
            f"2 to {limits.MAX_BANDS}; check band_axis"
        )
    return names


def _checked_bands(bands: Sequence[int] | None, count: int) -> list[int]:
    kept = list(range(count) if bands is None else bands)
    if len(set(kept) & set(range(count))) != len(kept) or len(kept) < 2:
        raise InputError(f"cannot keep bands {kept}; choose 2 or more different bands from 0 to {count - 1}")
    return [int(band) for band in kept]


def _checked_wavelengths(wavelengths: ArrayLike, count: int) -> Array:
    try:
        values = np.array(wavelengths, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"wavelengths must be numbers in nm ({error})") from error
    if values.shape != (count,):
        raise InputError(
            f"{values.size} wavelengths for {count} bands; give one for each, or check band_axis"
        )
    if (wrong := values[(values < 100) | np.isinf(values)]).size:
        raise InputError(
            f"{wrong[0]:g} is not a wavelength in nm; convert it, or give NaN for a band without"
        )
    return values
