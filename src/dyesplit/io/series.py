"""What a reader says about each image in a file, before any pixel is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from dyesplit.io.pixels import Pixels
from dyesplit.vocabulary import Array

_MICROMETRES = {
    **dict.fromkeys(["å", "angstrom", "angstroms"], 1e-4),
    **dict.fromkeys(["nm", "nanometer", "nanometers", "nanometre", "nanometres"], 1e-3),
    **dict.fromkeys(["um", "µm", "μm", "\\u00b5m", "micron", "microns"], 1.0),  # noqa: RUF001
    **dict.fromkeys(["micrometer", "micrometers", "micrometre", "micrometres"], 1.0),
    **dict.fromkeys(["mm", "millimeter", "millimeters"], 1e3),
    **dict.fromkeys(["cm", "centimeter", "centimeters"], 1e4),
    **dict.fromkeys(["m", "meter", "meters"], 1e6),
    "pm": 1e-6,
}


def micrometres(length: float | str | None, unit: str | None) -> float | None:
    """A length in micrometres, or None if it is missing, not positive or in no known unit."""
    factor = _MICROMETRES.get((unit or "").strip().lower())
    return float(length) * factor if length and factor and float(length) > 0 else None


def nanometres(length: float | str | None, unit: str | None) -> float | None:
    """As `micrometres`, for a wavelength."""
    value = micrometres(length, unit)
    return value and round(value * 1000, 6)


@dataclass(frozen=True)
class Band:
    """What a file says about one band. Wavelengths are in nm."""

    wavelength: float | None = None
    excitation: float | None = None
    name: str | None = None
    transmitted: bool = False


@dataclass(frozen=True)
class Series:
    """One image, with its axes in stored order.

    `axes` are labels as formats write them (C, S, Z, T, Y, X, ...), or "?" for an unlabelled axis.
    `levels` are its reduced copies, largest first. `palette` (n, 3) colours an indexed picture.
    """

    pixels: Pixels
    axes: Sequence[str]
    name: str = ""
    bands: Sequence[Band] = ()
    pixel_size_um: float | None = None
    bit_depth: int | None = None
    is_rgb: bool = False
    palette: Array | None = None
    levels: Sequence[Pixels] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class SeriesInfo:
    """One image in a file. `sizes` has its axes in stored order, which `band_axis` counts in."""

    name: str
    sizes: dict[str, int]
    dtype: str
    pixel_size_um: float | None = None
    bands: Sequence[Band] = field(default=(), repr=False)
    levels: int = 1
    is_rgb: bool = False
