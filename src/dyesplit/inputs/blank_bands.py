"""Whose channel each band is, so that the dye of a blank one can be called absent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from dyesplit.catalogue import dye_in
from dyesplit.metrics import best_pairs
from dyesplit.modality import Modality
from dyesplit.vocabulary import Array, kind_named


def owners_of_bands(
    band_names: Sequence[str | None],
    dyes: Sequence[str],
    known: Mapping[str, Array],
    wavelengths: Array | None,
    modality: Modality,
) -> list[str | None]:
    """The bands' names, with the user's other dyes put in the nameless bands, where each has a channel.

    A known dye goes where it peaks. Others go by wavelength, or else in order if they fill those bands.
    """
    owners = list(band_names)
    for name, rows in known.items():
        band = int(rows.sum(axis=0).argmax())
        if name not in owners and kind_named(name) == "dye" and owners[band] is None:
            owners[band] = name
    free = [band for band, name in enumerate(owners) if name is None]
    loose = [name for name in dyes if name not in owners and kind_named(name) == "dye"]
    peaks = np.array([entry.peak_nm if (entry := dye_in(name, modality)) else np.nan for name in loose])
    pairs = []
    if loose and free and wavelengths is not None and np.isfinite([*peaks, *wavelengths]).all():
        pairs = list(best_pairs((peaks[:, None] - wavelengths[free]) ** 2))
    elif len(loose) == len(free):
        order = np.argsort(peaks) if np.isfinite(peaks).all() else range(len(loose))
        pairs = [(int(dye), place) for place, dye in enumerate(order)]
    for dye, place in pairs:
        owners[free[place]] = loose[dye]
    return owners
