"""Image files as DataArrays with dims (band, ..., y, x)."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.io.axes import name_axes
from dyesplit.io.bands import Band, band_coords, with_meaning_of_names
from dyesplit.io.checks import checked_axes, checked_bands, overflows_bit_depth, wavelengths_for
from dyesplit.io.colour import in_colour, without_alpha
from dyesplit.io.faults import naming
from dyesplit.io.formats import open_series
from dyesplit.io.pixels import Pixels, named, reshaped
from dyesplit.io.placement import Placement, checked_box, window_of
from dyesplit.io.selection import Selection
from dyesplit.io.series import Series, SeriesInfo
from dyesplit.io.spacing import Spacing
from dyesplit.io.unpack import unpacked
from dyesplit.vocabulary import Array

_NAME_BYTES = 220  # of the 255 that a file's name may have


def read(
    path: str | os.PathLike[str],
    series: int = 0,
    *,
    band_axis: int | str | None = None,
    bands: Sequence[int] | None = None,
    wavelengths: ArrayLike | None = None,
    level: int = 0,
    region: Sequence[float] | None = None,
) -> xr.DataArray:
    """Read one image of a file or band folder, lazily if it is large.

    Parameters
    ----------
    path : str or path-like
        An image file, a Zarr store, or a folder with one file for each band.
    series : int, default 0
        Which image to read from a file that holds several, counted from 0.
    band_axis : int or str, optional
        The axis that holds the bands: a name such as "t", or a position among the axes as they are
        stored. By default, the one that the file labels as wavelength, channel or colour.
    bands : sequence of int, optional
        The bands to keep, in this order, counted from 0. By default, all but an alpha channel.
    wavelengths : array_like of shape (n_bands,), optional
        Emission wavelengths in nm, in place of the file's: one for each of its bands, or for each that
        is kept. Transmitted light needs none.
    level : int, default 0
        Which level of a pyramid to read. 0 is the full image.
    region : sequence of 4 numbers, optional
        The x, y, width and height of the only part to read, in pixels of the full image at any level.

    Returns
    -------
    xarray.DataArray of shape (band, ..., y, x)
        The stored values, unscaled. Past 128 MiB they are a Dask array; assigning to it changes the
        image and never the file. As far as the file gives them, `band` has the coordinates `wavelength`
        and `excitation` (nm), `band_name` and `transmitted`, and the attributes include `pixel_size_um`
        (along x), `pixel_size_y_um` (if it differs), `z_step_um`, `time_step_s` and `bit_depth`.
        Each of those steps has a coordinate (`x_um`, `y_um`, `z_um`, `t_s`), by which it follows any slicing.
        A level or a region has the coordinates `full_y` and `full_x`, by which masks and outlines of the full
        image are fitted to it.

    Raises
    ------
    InputError
        If the file is missing, damaged, past a limit or in an unknown format, or an argument does not
        fit it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> import dyesplit
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "cube.npy")
    ...     np.save(path, np.ones((48, 64, 5), np.uint16))
    ...     image = dyesplit.read(path, band_axis=-1, bands=[0, 4], wavelengths=[500, 580])
    >>> dict(image.sizes)
    {'band': 2, 'y': 48, 'x': 64}
    >>> image["wavelength"].values.tolist()
    [500.0, 580.0]
    """
    path = Path(path)
    with naming(path):
        held = open_series(path)
        if not 0 <= series < len(held):
            raise InputError(f"there is no series {series}; choose from 0 to {len(held) - 1}")
        chosen = in_colour(held[series])
        image = _labelled(path, chosen, band_axis, bands, level, region)
        if bands is None and np.size(wavelengths) != 4:  # type: ignore[arg-type]
            image = without_alpha(image, declared=chosen.is_rgb)
        if len(image) != 3:
            image.attrs.pop("is_rgb", None)
        if overflows_bit_depth(image):
            del image.attrs["bit_depth"]
        if wavelengths is not None:
            if bands is not None and len(bands) != np.size(wavelengths) == _band_count(chosen, band_axis):
                wavelengths = np.asarray(wavelengths)[list(bands)]
            image.coords["wavelength"] = ("band", wavelengths_for(image, wavelengths))
    image.name = image_name(path)
    image.attrs |= {"source": str(path), "series": series, "series_count": len(held)}
    if bands is not None:
        image.attrs["bands_read"] = tuple(map(int, bands))
    return image


def image_name(path: Path) -> str:
    """A file's or folder's name without a format's ending, such as .ome.tif.

    It is valid text, and short enough to name results after.
    """
    path = path.resolve() if path.name in ("", "..") else path
    stem = re.sub(r"(?i)(?<=.)(\.ome)?\.[a-z]\w*$", "", path.name)
    return (
        stem.encode(errors="backslashreplace").replace(b"\\udc", b"%")[:_NAME_BYTES].decode(errors="ignore")
    )


def list_series(path: str | os.PathLike[str]) -> list[SeriesInfo]:
    """The images in a file, from its metadata alone. Thumbnails and slide labels are not among them."""
    with naming(Path(path)):
        return [
            SeriesInfo(
                name=series.name,
                sizes=_sizes(series),
                dtype=series.pixels.dtype.name,
                pixel_size_um=series.spacing.x,
                bands=with_meaning_of_names(series.bands),
                levels=1 + len(series.levels),
                is_rgb=series.is_rgb,
            )
            for series in map(in_colour, open_series(Path(path)))
        ]


def read_reduced(image: xr.DataArray, longest: int) -> xr.DataArray | None:
    """The smallest stored pyramid level whose longer side is at least `longest`, as a lazy image.

    None if there is no such level, or if the image is not a lazy one, whole and unedited.
    """
    if not image.chunks:
        return None
    from dyesplit.io.lazy import lazy_array, stored_levels

    levels = [level for level in stored_levels(image.data) if max(level.shape[-2:]) >= longest]
    if not levels:
        return None
    coords = {name: coord for name, coord in image.coords.items() if coord.dims == ("band",)}
    reduced = xr.DataArray(lazy_array(levels[-1]), coords, image.dims, attrs=dict(image.attrs))
    factors = {axis: image.sizes[axis] / reduced.sizes[axis] for axis in "yx"}
    return Spacing.of(image).scaled(factors).put_on(reduced).rename(image.name)


def read_plane(path: str | os.PathLike[str], *, use_palette: bool = False) -> Array:
    """A mask, label image or photograph: (y, x), or (y, x, 3) if in colour.

    An indexed picture gives its indices, which are a label image's labels, unless `use_palette`.
    """
    path = Path(path)
    with naming(path):
        series = _only_series(path)
        _check_decodable(series.pixels.shape, series.pixels)
        values = np.asarray(_plane(path, in_colour(series) if use_palette else series).data)
        return np.asarray(values[0]) if len(values) == 1 else np.moveaxis(values, 0, -1)


def open_plane(path: Path) -> Any:
    """The same with its 1 or 3 bands first: an array, or if it is large, a `Selection` to slice."""
    with naming(path):
        image = _plane(path, _only_series(path), limits.EAGER_MASK_PIXELS)
    if not image.chunks:
        return image.data
    from dyesplit.io.lazy import selection_of

    selection = selection_of(image.data)
    assert selection is not None
    pixels, x_axis = selection.pixels, selection.axes[-1]
    is_in_strips = pixels.grain[x_axis] >= pixels.shape[x_axis]  # each would be decoded for many windows
    return replace(selection, pixels=unpacked(pixels)) if is_in_strips else selection


def _plane(path: Path, series: Series, eager_bytes: int | None = None) -> xr.DataArray:
    image = _labelled(path, series, None, None, eager_bytes=eager_bytes)
    if image.ndim != 3 or len(image) not in (1, 3, 4):
        raise InputError(f"its axes are {dict(image.sizes)}; give one grey or RGB plane")
    return image[:3]


def read_labels(path: Path) -> Array:
    """A label image: one plane as `read_plane` gives it, or a stack with its axes as stored."""
    with naming(path):
        series = _only_series(path)
        if series.is_rgb or sum(size > 1 for size in series.pixels.shape) <= 2:
            return read_plane(path)
        _check_decodable(series.pixels.shape, series.pixels)
        return series.pixels.read()


def _only_series(path: Path) -> Series:
    series, *others = open_series(path)
    if others:
        raise InputError(f"it holds {1 + len(others)} images; give a file with one")
    return series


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


def _spacing(series: Series, names: Sequence[str]) -> Spacing:
    """The steps along the axes as they are named here. The rows of an xz or xt scan are not along y."""
    stated = series.spacing
    rows = series.axes[names.index("y")].lower()
    return replace(stated, y={"z": stated.z, "t": None}.get(rows, stated.y or stated.x))


def _labelled(
    path: Path,
    series: Series,
    band_axis: int | str | None,
    bands: Sequence[int] | None,
    level: int = 0,
    region: Sequence[float] | None = None,
    *,
    eager_bytes: int | None = None,
) -> xr.DataArray:
    shape = series.pixels.shape
    names = checked_axes(series.axes, shape, series.pixels.dtype, band_axis)
    plane = [names.index("y"), names.index("x")]
    pyramid = [
        each
        for each in (series.pixels, *series.levels)
        if set(np.flatnonzero(np.subtract(shape, each.shape))) <= {*plane}
    ]
    if not isinstance(level, Integral) or level not in range(len(pyramid)):
        choice = f"choose from 0 to {len(pyramid) - 1}" if pyramid[1:] else "it has no pyramid"
        raise InputError(f"there is no level {level}; {choice}")
    full_shape, level_shape = ([pyramid[each].shape[axis] for axis in plane] for each in (0, level))
    box = checked_box(region, full_shape)
    _check_decodable(pyramid[level].grain, series.pixels)
    if "band" in names and name_axes(series.axes, shape)[names.index("band")] != "band":
        series = replace(series, bands=(), is_rgb=False)  # They describe another axis.
    count = _band_count(series, band_axis)
    kept = range(count) if bands is None else checked_bands(bands, count)
    others = {name: size for name, size in zip(names, shape, strict=True) if name not in ("band", "y", "x")}

    def selection_from(pixels: Pixels) -> Selection:
        stored = [*names, "band"]
        if "band" not in names:
            pixels = reshaped(pixels, (*pixels.shape, 1))
        order = [stored.index(name) for name in ("band", *others, "y", "x")]
        whole = Selection(named(pixels, path.absolute()), {axis: range(pixels.shape[axis]) for axis in order})
        stack = (slice(None) if size > 1 else 0 for size in others.values())
        return whole.narrowed([kept, *stack, *window_of(box, whole.shape[-2:], full_shape)])

    selection = selection_from(pyramid[level])
    if count * prod(selection.shape[1:]) * selection.dtype.itemsize > (eager_bytes or limits.EAGER_BYTES):
        from dyesplit.io.lazy import lazy_array

        data: object = lazy_array(selection, [selection_from(each) for each in pyramid[level + 1 :]])
    else:
        data = selection.read()
    described = with_meaning_of_names(series.bands) if len(series.bands) == count else [Band()] * count
    dims = ["band", *(name for name, size in others.items() if size > 1), "y", "x"]
    factors = dict(zip("yx", np.divide(full_shape, level_shape).tolist(), strict=True))
    spacing = _spacing(series, names).scaled(factors).along(dims)
    attrs = {
        **spacing.attrs,
        "level_count": len(pyramid) if pyramid[1:] else None,
        "bit_depth": series.bit_depth,
        "is_rgb": series.is_rgb and list(kept)[:3] == [0, 1, 2],
        "notes": tuple(series.notes),
    }
    image = xr.DataArray(
        data,
        {
            **band_coords([described[band] for band in kept]),
            **spacing.coords(dict(zip(dims, selection.shape, strict=True))),
        },
        dims,
        attrs={key: value for key, value in attrs.items() if value},
    )
    if not level and region is None:
        return image
    parts = [f"level {level}, whose pixels are {factors['x']:.3g} times as wide"] * bool(level)
    parts += ["the region {:.0f},{:.0f},{:.0f},{:.0f} (x, y, width, height)".format(*box)] * (
        region is not None
    )
    image.attrs["notes"] = (*series.notes, f"This is {', in '.join(parts)}.")
    return (
        Placement.of_level(level_shape, full_shape)
        .narrowed(*window_of(box, level_shape, full_shape))
        .put_on(image)
    )
