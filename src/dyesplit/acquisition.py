"""What the user knows of how an image was taken: its mask, and its offset or white level."""

from __future__ import annotations

from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import io
from dyesplit.errors import InputError
from dyesplit.sampling import draw
from dyesplit.vocabulary import Array, Modality

WAVELENGTH_TOLERANCE_NM = 2.0


def checked_modality(modality: str) -> Modality:
    match str(modality).strip().lower():
        case "fluorescence":
            return "fluorescence"
        case "brightfield":
            return "brightfield"
    raise InputError(f"there is no modality {modality!r}; choose fluorescence or brightfield")


def band_values(image: xr.DataArray, name: str) -> Array | None:
    """A coordinate along the bands, such as their wavelengths, if the image has it."""
    return np.asarray(image.coords[name].values) if name in image.coords else None


def check_bands(image: xr.DataArray, count: int, wavelengths: Array | None, other: str) -> None:
    """Refuse an image whose bands are not those of `other`, such as "the model"."""
    name, own = image.name or "the image", band_values(image, "wavelength")
    if len(image) != count:
        raise InputError(
            f"{name} has {len(image)} bands and {other} has {count}; they must be the same bands"
        )
    if own is not None and wavelengths is not None:
        for band in np.flatnonzero(np.abs(own - wavelengths) > WAVELENGTH_TOLERANCE_NM)[:1]:
            raise InputError(
                f"band {band} is at {own[band]:g} nm in {name} and at {wavelengths[band]:g} nm in {other}; "
                "they must be the same bands"
            )


def checked_mask(mask: Any, image: xr.DataArray) -> Array | None:
    """A path or array as (y, x) booleans, True where the image counts."""
    if mask is None:
        return None
    is_path = isinstance(mask, str | PathLike)
    plane = io.read_plane(mask) if is_path else np.asarray(mask)
    plane = plane.any(axis=-1) if is_path and plane.ndim == 3 else plane.astype(bool, copy=False)
    if plane.shape != image.shape[-2:]:
        raise InputError(
            f"the mask is {plane.shape} and the image {image.shape[-2:]}; give one of the image's size"
        )
    return np.asarray(plane)


class Reference:
    """An offset or white level that the user gave: a number, one per band, or an image with no specimen."""

    def __init__(
        self, modality: Modality, offset: Any, white: Any, band_axis: int | str | None = None
    ) -> None:
        self.modality = modality
        self.word, given, other = (
            ("offset", offset, white) if modality == "fluorescence" else ("white", white, offset)
        )
        if other is not None:
            wrong = "white" if self.word == "offset" else "offset"
            raise InputError(
                f"{wrong} does not apply to {modality}; give {self.word}, or leave it to be found"
            )
        self.frame: xr.DataArray | None = None
        self.level: Array | None = None
        if isinstance(given, str | PathLike) or np.ndim(given) > 1:
            self.frame = io.as_image(given, band_axis=band_axis)
            pixels = draw(self.frame, "brightfield").canvas().raw
            self.level = np.asarray(np.nanmedian(pixels, axis=(1, 2)), float)
        elif given is not None:
            self.level = np.asarray(given, float)

    def baseline(self, bands: int) -> Array | None:
        """The level of each band."""
        if self.level is None:
            return None
        if self.level.size not in (1, bands):
            raise InputError(
                f"{self.word} has {self.level.size} bands and the image {bands}; give 1 or {bands}"
            )
        if not np.isfinite(self.level).all() or (self.word == "white" and not self.level.max() > 0):
            raise InputError(
                f"{self.word} must be finite, and white above 0; give the level in the image's units"
            )
        return np.broadcast_to(
            np.where((self.level <= 0) & (self.word == "white"), self.level.max(), self.level).ravel(), bands
        ).copy()

    def evened(self, image: xr.DataArray) -> xr.DataArray:
        """The image with the uneven light divided out, if a white image of its size shows that."""
        level = self.baseline(len(image))
        if (
            self.word == "offset"
            or self.frame is None
            or level is None
            or self.frame.shape != (len(image), *image.shape[-2:])
        ):
            return image
        pattern = self.frame.data.astype(np.float32) / level.astype(np.float32)[:, None, None]
        pattern = np.where(pattern > 0, pattern, np.float32(1))
        return image.copy(data=image.data / pattern[(slice(None), *[None] * (image.ndim - 3))])
