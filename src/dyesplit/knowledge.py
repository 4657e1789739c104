"""Checks on what the user says of the dyes: their number, names and spectra."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any

import xarray as xr

from dyesplit import io, limits
from dyesplit.acquisition import band_values
from dyesplit.catalogue import expand_names, lookup
from dyesplit.errors import InputError
from dyesplit.model import checked_spectra, kind_named
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, Modality


def checked_known(known: Any, image: xr.DataArray, modality: Modality) -> dict[str, Array]:
    """A mapping, or the path of a table, as name -> (n, band) spectra."""
    if isinstance(known, str | PathLike):
        known = io.read_spectra(known, band_values(image, "wavelength"))
    if known is not None and not isinstance(known, Mapping):
        raise InputError(
            "known must map names to spectra, such as {'DAPI': [...]}, or be the path of a table"
        )
    spectra = {}
    for name, values in (known or {}).items():
        rows = checked_spectra(values, f"the spectrum of {name}")
        if rows.shape[1] != len(image):
            raise InputError(
                f"the spectrum of {name} has {rows.shape[1]} values for {len(image)} bands; give one for each"
            )
        spectra[str(name) if kind_named(str(name)) == "dye" else AUTOFLUORESCENCE] = rows
    return spectra


def checked_names(
    dyes: str | Sequence[str] | None, known: Mapping[str, Array], modality: Modality
) -> tuple[str, ...]:
    """The names, with sets such as H&E spelt out, less those that `known` has in any spelling."""
    if isinstance(dyes, Integral):
        raise InputError(f"dyes takes names; give a number as n_dyes={dyes}")
    typed = dyes.split(",") if isinstance(dyes, str) else [] if dyes is None else map(str, dyes)
    names = expand_names(filter(None, map(str.strip, typed)), modality)

    def meaning(name: str) -> object:
        return lookup(name, modality) or name.casefold()

    if len(set(map(meaning, names))) < len(names):
        raise InputError(f"a dye is named twice in {', '.join(names)}; name each once")
    names = tuple(name if kind_named(name) == "dye" else AUTOFLUORESCENCE for name in names)
    return tuple(name for name in names if meaning(name) not in map(meaning, known))


def checked_count(n_dyes: Any, dyes: Sequence[str], known: Mapping[str, Array], bands: int) -> int | None:
    """The number of dyes, if the user gave it or named them all."""
    named = sum(name != AUTOFLUORESCENCE for name in dyes)
    if n_dyes is None:
        if not named:
            return None
        n_dyes = named + sum(name != AUTOFLUORESCENCE for name in known)
    if (
        isinstance(n_dyes, bool)
        or not isinstance(n_dyes, Integral)
        or not 0 <= int(n_dyes) <= limits.MAX_COMPONENTS
    ):
        raise InputError(
            f"cannot look for {n_dyes!r} dyes; give a whole number up to {limits.MAX_COMPONENTS}, and no more than the bands"
        )
    if int(n_dyes) < named:
        raise InputError(f"{named} dyes are named but n_dyes is {n_dyes}; leave n_dyes out")
    if int(n_dyes) > bands:
        raise InputError(
            f"cannot separate {n_dyes} dyes with {bands} usable bands; ask for fewer, or check the band axis"
        )
    return int(n_dyes)
