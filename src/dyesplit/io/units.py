"""Lengths in the units that files state."""

from __future__ import annotations

import re

_MICROMETRES = {"å": 1e-4, "angstrom": 1e-4, "pm": 1e-6, "picom": 1e-6, "nm": 1e-3, "nanom": 1e-3}
_MICROMETRES |= dict.fromkeys(["um", "\u00b5m", "\u03bcm", "\\u00b5m", "microm", "micron"], 1.0)
_MICROMETRES |= {"mm": 1e3, "millim": 1e3, "cm": 1e4, "centim": 1e4, "m": 1e6}


def micrometres(length: float | str | None, unit: str | None) -> float | None:
    """A length in micrometres, or None if it is missing, not positive or in no known unit."""
    factor = _MICROMETRES.get(re.sub(r"(eter|etre)?s?$", "", (unit or "").strip().lower()))
    return float(length) * factor if length and factor and float(length) > 0 else None


def nanometres(length: float | str | None, unit: str | None = None) -> float | None:
    """As `micrometres`, for a wavelength. With no unit, its size tells nm from micrometres and metres."""
    if length and not unit:
        unit = "nm" if float(length) >= 100 else "um" if float(length) > 0.1 else "m"
    value = micrometres(length, unit)
    return round(value * 1000, 6) if value and 0.1 <= value <= 100 else None
