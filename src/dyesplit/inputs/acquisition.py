"""What the user knows of how an image was taken: its bands, and its offset or white level."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import io
from dyesplit.errors import InputError
from dyesplit.inputs.dark import without_pattern
from dyesplit.inputs.evening import evened
from dyesplit.io.checks import glance
from dyesplit.io.colour import in_rgb_order
from dyesplit.io.placement import Placement
from dyesplit.modality import Modality
from dyesplit.vocabulary import Array

WAVELENGTH_TOLERANCE_NM = 2.0
OUTLIERS = 0.05  # share of a frame's pixels that is set aside at either end


def band_values(image: xr.DataArray, name: str) -> Array | None:
    """A coordinate along the bands, such as their wavelengths, if the image has it."""
    variables = image.coords.variables
    return np.asarray(variables[name].values) if name in variables else None


def _marked(image: xr.DataArray, coordinate: str, reason: str) -> dict[int, str]:
    marks = band_values(image, coordinate)
    return {} if marks is None else dict.fromkeys(np.flatnonzero(marks).tolist(), reason)


def bad_bands(image: xr.DataArray) -> dict[int, str]:
    return _marked(image, "bad", "marked as bad in the file")


def unusable_bands(image: xr.DataArray, modality: Modality) -> dict[int, str]:
    """The bands that the file marks as bad, or in fluorescence as transmitted light, with that reason."""
    lamps = {} if modality.uses_transmitted_light else _marked(image, "transmitted", "transmitted light")
    return bad_bands(image) | lamps


def in_model_order(image: xr.DataArray, modality: Modality) -> xr.DataArray:
    """A colour picture as red, green and blue, in whatever order it was stored. Other images as they are."""
    return in_rgb_order(image) if modality.is_rgb(len(image), band_values(image, "wavelength")) else image


def check_bands(image: xr.DataArray, count: int, wavelengths: Array | None, other: str) -> None:
    """Refuse an image whose bands are not those of `other`, such as "the model"."""
    name, own = image.name or "the image", band_values(image, "wavelength")
    if len(image) != count:
        raise InputError(
            f"{name} has {len(image)} bands and {other} has {count}; they must be the same bands"
        )
    if own is None or wavelengths is None:
        return
    if (differ := np.abs(own - wavelengths) > WAVELENGTH_TOLERANCE_NM).any():
        band = differ.argmax()
        raise InputError(
            f"band {band} is at {own[band]:g} nm in {name} and at {wavelengths[band]:g} nm in {other}; "
            "they must be the same bands"
        )


@dataclass(frozen=True)
class GivenBaseline:
    """The offset or white level that the user gave, if any, and the image that it is from, if any."""

    modality: Modality
    values: Array | None = None  # one, or one per band
    frame: xr.DataArray | None = None

    @classmethod
    def checked(
        cls, modality: Modality, offset: Any, white: Any, band_axis: int | str | None = None
    ) -> GivenBaseline:
        options, word = {"offset": offset, "white": white}, modality.baseline_option
        given = options.pop(word)
        wrong, other = options.popitem()
        if other is not None:
            raise InputError(f"{wrong} does not apply to {modality}; give {word}, or leave it to be found")
        if given is None:
            return cls(modality)
        frame = _frame(given, band_axis)
        frame = None if frame is None else in_model_order(frame, modality)
        try:
            values = np.array(given, float).ravel() if frame is None else _typical(frame)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot use {word}; give a number, one per band, or an image") from error
        if not np.isfinite(values).all() or (usable := modality.usable_baseline(values)) is None:
            raise InputError(f"{word} must be finite, and white above 0; give the level in the image's units")
        return cls(modality, usable, frame)

    def per_band(self, bands: int) -> Array | None:
        """The baseline of each band, if one was given."""
        if self.values is None:
            return None
        if len(self.values) not in (1, bands):
            word = self.modality.baseline_option
            raise InputError(f"{word} has {len(self.values)} bands and the image {bands}; give 1 or {bands}")
        return np.full(bands, self.values)

    def evened(self, image: xr.DataArray) -> xr.DataArray:
        """A colour picture without the uneven light that it shows by itself, unless a white was given."""
        is_rgb = self.modality.is_rgb(len(image), band_values(image, "wavelength"))
        return evened(image) if is_rgb and self.values is None else image

    @np.errstate(over="ignore", invalid="ignore")  # what is not finite is flagged later
    def flat_fielded(self, image: xr.DataArray, ceilings: Array | float = np.inf) -> xr.DataArray:
        """The image without the uneven light or offset that a white image or dark frame of its size shows.

        Fluorescence is saturated from its bands' `ceilings` up, if those are known.
        """
        frame, baseline = self.frame, self.per_band(len(image))
        if frame is None or baseline is None:
            return image
        placement = Placement.of(image)
        if frame.shape[-2:] == placement.full_shape != placement.shape:
            frame = placement.part_of(frame)
        if not self.modality.is_density and frame.shape[-2:] == image.shape[-2:]:
            return without_pattern(image, frame, baseline, ceilings)
        if frame.shape[1:] != image.shape[-2:]:
            return image
        pattern = frame.data.astype(np.float32) / baseline.astype(np.float32)[:, None, None]
        pattern = np.where(pattern > 0, pattern, np.float32(1))
        return image.copy(data=image.data / pattern[:, *[None] * (image.ndim - 3)])


def _frame(given: Any, band_axis: int | str | None) -> xr.DataArray | None:
    """A path or an array of pixels as a (band, ..., y, x) image, which may have one band for all."""
    if isinstance(given, str | PathLike):
        frame = io.read(given, band_axis=band_axis)
        return frame if len(frame) == 1 else io.as_image(frame)
    shape = getattr(given, "shape", ())
    if sum(size > 1 for size in shape) < 2:
        return None
    if len(shape) == 2:
        return xr.DataArray(np.asarray(given)[None], dims=("band", "y", "x"))
    return io.as_image(given, band_axis=band_axis)


def _typical(frame: xr.DataArray) -> Array:
    """Each band's trimmed mean at the middle of a frame. A median of counts would be a whole number."""
    levels = np.zeros(len(frame))
    for band, plane in enumerate(glance(frame)):
        if (values := np.sort(plane[np.isfinite(plane)])).size:
            trim = int(OUTLIERS * values.size)
            levels[band] = values[trim : values.size - trim].mean(dtype=float)
    return levels
