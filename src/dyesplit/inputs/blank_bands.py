"""The dyes whose channels are blank. No method is asked for them, and they are listed as not found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from dyesplit.catalogue import dye_in
from dyesplit.inputs.acquisition import band_values
from dyesplit.inputs.knowledge import checked_count
from dyesplit.methods.auto.channels.recognition import light_in_bands, with_users_dyes
from dyesplit.modality import FLUORESCENCE
from dyesplit.vocabulary import Array, kind_named


class Wanted(NamedTuple):
    """What the user asks for."""

    dyes: tuple[str, ...]
    known: Mapping[str, Array]
    n_dyes: int | None


def without_blank(
    wanted: Wanted, image: xr.DataArray, band_names: Sequence[str | None], blank: Sequence[int], lit: int
) -> tuple[Wanted, dict[int, str]]:
    """What is left to find in the `lit` other bands, and band -> name for the dyes of the `blank` ones."""
    (dyes, known, n_dyes), owners = wanted, band_names
    if not blank:
        return wanted, {}
    if needs_all := max(n_dyes or 0, len(known)) > lit:  # so each dye has a channel
        owners = _owners(wanted, image, band_names)
    asked = owners if needs_all or n_dyes is None else [*dyes, *known]
    absent = {
        band: name for band in blank if (name := owners[band]) and name in asked and kind_named(name) == "dye"
    }
    dyes = tuple(name for name in dyes if name not in {owners[band] for band in blank})
    known = {name: rows for name, rows in known.items() if name not in absent.values()}
    if n_dyes is not None:
        nameless = [band for band in blank if band not in absent][: max(n_dyes - len(absent) - lit, 0)]
        absent |= {band: f"dye of band {band}" for band in nameless}
        n_dyes = checked_count(n_dyes - len(absent), dyes, known, lit)
    return Wanted(dyes, known, n_dyes), absent


def _owners(wanted: Wanted, image: xr.DataArray, band_names: Sequence[str | None]) -> list[str | None]:
    """Each band's dye. Those that no spectrum or wavelength places go in order, if they fill what is left."""
    peaks = {name: int(rows.sum(axis=0).argmax()) for name, rows in wanted.known.items()}
    known = {
        name: band
        for name, band in peaks.items()
        if kind_named(name) == "dye" and name not in band_names and band_names[band] is None
    }
    nm, lasers = (band_values(image, name) for name in ("wavelength", "excitation"))
    nm, lasers = (each if each is not None and np.isfinite(each).all() else None for each in (nm, lasers))
    owners = with_users_dyes(band_names, known, light_in_bands(wanted.dyes, FLUORESCENCE, nm, lasers))
    free = [band for band, name in enumerate(owners) if name is None]
    loose = [name for name in wanted.dyes if name not in owners and kind_named(name) == "dye"]
    colours = {name: entry.peak_nm for name in loose if (entry := dye_in(name, FLUORESCENCE))}
    if len(colours) == len(loose):
        loose.sort(key=colours.__getitem__)
    for band, name in zip(free, loose, strict=True) if len(free) == len(loose) else ():
        owners[band] = name
    return owners
