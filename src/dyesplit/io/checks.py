"""What every image must satisfy, whether it comes from a file or an array."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.io.axes import is_one_band, name_axes
from dyesplit.io.pixels import Shape
from dyesplit.vocabulary import Array


def checked_axes(
    labels: Sequence[str], shape: Shape, dtype: np.dtype[Any], band_axis: int | str | None
) -> list[str]:
    """The axes' names, among which is "band" unless the image plainly has only one."""
    if dtype.kind not in "buif":
        raise InputError(f"the values are of type {dtype}; an image needs real numbers")
    if not prod(shape):
        raise InputError(f"an image of shape {shape} is empty; give one with pixels")
    if prod(shape) > limits.MAX_VALUES:
        raise InputError(f"shape {shape} is past the limit of {limits.MAX_VALUES:,} values; split the image")
    names = name_axes(labels, shape, band_axis)
    if "band" not in names:
        if not is_one_band(labels, shape):
            raise InputError(f"cannot tell which axis of {shape} holds the bands; say which with band_axis")
    elif (count := shape[names.index("band")]) > limits.MAX_BANDS:
        raise InputError(f"{count:,} bands is past the limit of {limits.MAX_BANDS}; check band_axis")
    return names


def checked_bands(bands: Sequence[int], count: int) -> list[int]:
    kept = list(bands)
    if not kept or len(set(kept) & set(range(count))) != len(kept):
        raise InputError(
            f"cannot keep bands {reprlib.repr(kept)}; choose different bands from 0 to {count - 1}"
        )
    return [int(band) for band in kept]


def checked_wavelengths(wavelengths: ArrayLike, count: int) -> Array:
    try:
        values = np.array(wavelengths, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"wavelengths must be numbers in nm ({error})") from error
    if values.shape != (count,):
        raise InputError(f"{values.size} wavelengths for {count} bands; give one each, or check band_axis")
    if (wrong := values[(values < 100) | np.isinf(values)]).size:
        raise InputError(f"{wrong[0]:g} is not a wavelength in nm; convert it, or give NaN for none")
    return values


def wavelengths_for(image: xr.DataArray, wavelengths: ArrayLike) -> Array:
    """One for each band, from one for each or for each that is not transmitted light."""
    is_detected = ~np.asarray(image.coords.variables.get("transmitted", np.zeros(len(image))), bool)
    if np.size(wavelengths) != (count := int(is_detected.sum())):
        return checked_wavelengths(wavelengths, len(image))
    values = np.full(len(image), np.nan)
    values[is_detected] = checked_wavelengths(wavelengths, count)
    return values


def glance(image: xr.DataArray) -> Array:
    """(band, y, x) values on a grid over the middle of the first plane; cheap even for a slide."""
    middle = (range(max(size // 2 - 512, 0), min(size // 2 + 512, size)) for size in image.shape[-2:])
    grid = (slice(span.start, span.stop, 1 + len(span) // 64) for span in middle)
    return np.asarray(image.data[:, *[0] * (image.ndim - 3), *grid])


def overflows_bit_depth(image: xr.DataArray) -> bool:
    """Whether values exceed the stated bits, as after averaging or scaling. All would seem saturated."""
    bits = image.attrs.get("bit_depth", 64)
    if bits >= 8 * image.dtype.itemsize:
        return False
    return bool((glance(image) if image.chunks else image.data).max() >= 2**bits)
