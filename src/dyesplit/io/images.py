"""Image files as DataArrays with dims (band, ..., y, x)."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.io.axes import name_axes
from dyesplit.io.bands import Band, band_coords, with_meaning_of_names
from dyesplit.io.checks import checked_axes, checked_bands, checked_wavelengths, overflows_bit_depth
from dyesplit.io.colour import in_colour, without_alpha
from dyesplit.io.faults import naming
from dyesplit.io.formats import open_series
from dyesplit.io.pixels import Pixels, named, reshaped
from dyesplit.io.series import Series, SeriesInfo
from dyesplit.io.view import View
from dyesplit.vocabulary import Array


def read(
    path: str | os.PathLike[str],
    series: int = 0,
    *,
    band_axis: int | str | None = None,
    bands: Sequence[int] | None = None,
    wavelengths: ArrayLike | None = None,
) -> xr.DataArray:
    """Read one image of a file or band folder, lazily if it is large.

    `band_axis` is a name or a position among the file's axes. `bands` keeps only those, counted
    from 0. `wavelengths` (nm) replace the file's: one for each of its bands, or for each kept.
    Transmitted light needs none.
    """
    path = Path(path)
    with naming(path):
        held = open_series(path)
        if not 0 <= series < len(held):
            raise InputError(f"there is no series {series}; choose from 0 to {len(held) - 1}")
        chosen = in_colour(held[series])
        image = _labelled(path, chosen, band_axis, bands)
        if bands is None and np.size(wavelengths) != 4:  # type: ignore[arg-type]
            image = without_alpha(image, declared=chosen.is_rgb)
        if len(image) != 3:
            image.attrs.pop("is_rgb", None)
        if overflows_bit_depth(image):
            del image.attrs["bit_depth"]
        if wavelengths is not None:
            if bands is not None and len(bands) != np.size(wavelengths) == _band_count(chosen, band_axis):
                wavelengths = np.asarray(wavelengths)[list(bands)]
            is_detected = ~np.asarray(image.coords.get("transmitted", np.zeros(len(image), bool)))
            if np.size(wavelengths) == (count := int(is_detected.sum())):
                given, wavelengths = checked_wavelengths(wavelengths, count), np.full(len(image), np.nan)
                wavelengths[is_detected] = given
            image.coords["wavelength"] = ("band", checked_wavelengths(wavelengths, len(image)))
    image.name = image_name(path)
    image.attrs |= {"source": str(path), "series": series, "series_count": len(held)}
    return image


def image_name(path: Path) -> str:
    """A file's or folder's name without a format's ending, such as .ome.tif."""
    path = path.resolve() if path.name in ("", "..") else path
    return re.sub(r"(?i)(?<=.)(\.ome)?\.[a-z]\w*$", "", path.name)


def list_series(path: str | os.PathLike[str]) -> list[SeriesInfo]:
    """The images in a file, from its metadata alone. Thumbnails and slide labels are not among them."""
    with naming(Path(path)):
        return [
            SeriesInfo(
                name=series.name,
                sizes=_sizes(series),
                dtype=series.pixels.dtype.name,
                pixel_size_um=series.pixel_size_um,
                bands=with_meaning_of_names(series.bands),
                levels=1 + len(series.levels),
                is_rgb=series.is_rgb,
            )
            for series in map(in_colour, open_series(Path(path)))
        ]


def read_reduced(image: xr.DataArray, longest: int) -> xr.DataArray | None:
    """The smallest stored pyramid level whose longer side is at least `longest`, as a lazy image.

    None if there is no such level, or if the image is not a lazy one just as `read` gave it.
    """
    levels = [level for level in getattr(image.data, "levels", ()) if max(level.shape[-2:]) >= longest]
    if not levels:
        return None
    from dyesplit.io.lazy import lazy_array

    coords = {name: coord for name, coord in image.coords.items() if coord.dims == ("band",)}
    reduced = xr.DataArray(lazy_array(levels[-1]), coords, image.dims, attrs=dict(image.attrs))
    if "pixel_size_um" in image.attrs:
        reduced.attrs["pixel_size_um"] *= image.shape[-1] / reduced.shape[-1]
    return reduced.rename(image.name)


def read_plane(path: str | os.PathLike[str], *, use_palette: bool = False) -> Array:
    """A mask, label image or photograph: (y, x), or (y, x, 3) if in colour.

    An indexed picture gives its indices, which are a label image's labels, unless `use_palette`.
    """
    path = Path(path)
    with naming(path):
        series, *others = open_series(path)
        if others:
            raise InputError(f"it holds {1 + len(others)} images; give a file with one")
        _check_decodable(series.pixels.shape, series.pixels)
        image = _labelled(path, in_colour(series) if use_palette else series, None, None)
        if image.ndim != 3 or len(image) not in (1, 3, 4):
            raise InputError(f"its axes are {dict(image.sizes)}; give one grey or RGB plane")
        return image.values[0] if len(image) == 1 else np.moveaxis(image.values[:3], 0, -1)


def _sizes(series: Series, band_axis: int | str | None = None) -> dict[str, int]:
    shape = series.pixels.shape
    return dict(zip(name_axes(series.axes, shape, band_axis), shape, strict=True))


def _band_count(series: Series, band_axis: int | str | None) -> int:
    return _sizes(series, band_axis).get("band", 1)


def _check_decodable(shape: Sequence[int], pixels: Pixels) -> None:
    if prod(shape) * pixels.dtype.itemsize > limits.WHOLE_BYTES:
        raise InputError(
            f"{tuple(shape)} values in one piece is past the limit of {limits.WHOLE_BYTES:,} bytes; "
            "save a smaller or tiled image"
        )


def _labelled(
    path: Path, series: Series, band_axis: int | str | None, bands: Sequence[int] | None
) -> xr.DataArray:
    shape = series.pixels.shape
    names = checked_axes(series.axes, shape, series.pixels.dtype, band_axis)
    _check_decodable(series.pixels.grain, series.pixels)
    if "band" in names and name_axes(series.axes, shape)[names.index("band")] != "band":
        series = replace(series, bands=(), is_rgb=False)  # They describe another axis.
    count = _band_count(series, band_axis)
    kept = range(count) if bands is None else checked_bands(bands, count)
    others = {name: size for name, size in zip(names, shape, strict=True) if name not in ("band", "y", "x")}

    def view_of(pixels: Pixels) -> View:
        stored = [*names, "band"]
        if "band" not in names:
            pixels = reshaped(pixels, (*pixels.shape, 1))
        order = [stored.index(name) for name in ("band", *others, "y", "x")]
        view = View(named(pixels, path.absolute()), {axis: range(pixels.shape[axis]) for axis in order})
        return view.narrowed([kept, *(slice(None) if size > 1 else 0 for size in others.values())])

    view = view_of(series.pixels)
    if prod(shape) * view.dtype.itemsize > limits.EAGER_BYTES:
        from dyesplit.io.lazy import lazy_array

        plane = [names.index("y"), names.index("x")]
        levels = [
            level
            for level in series.levels
            if set(np.flatnonzero(np.subtract(shape, level.shape))) <= {*plane}
        ]
        data: object = lazy_array(view, [view_of(level) for level in levels])
    else:
        data = view.read()
    described = with_meaning_of_names(series.bands) if len(series.bands) == count else [Band()] * count
    attrs = {
        "pixel_size_um": series.pixel_size_um,
        "bit_depth": series.bit_depth,
        "is_rgb": series.is_rgb and list(kept)[:3] == [0, 1, 2],
        "notes": tuple(series.notes),
    }
    return xr.DataArray(
        data,
        band_coords([described[band] for band in kept]),
        ["band", *(name for name, size in others.items() if size > 1), "y", "x"],
        attrs={key: value for key, value in attrs.items() if value},
    )
