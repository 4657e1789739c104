"""What an image's file says that the fitted images' files did not."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import xarray as xr

from dyesplit.catalogue import lookup
from dyesplit.inputs.acquisition import band_values
from dyesplit.inputs.band_names import band_names
from dyesplit.modality import Modality
from dyesplit.model.instrument import Instrument

LASER_TOLERANCE_NM = 6.0  # files round a line such as 632.8 nm, or call it 635 or 638


def mismatches(instrument: Instrument, image: xr.DataArray) -> Iterator[str]:
    """A reason for doubt, with its remedy, for other lasers and for other names of the channels."""
    remedy = "fit such images apart"
    ours, its = instrument.excitation, band_values(image, "excitation")
    if ours is not None and its is not None:
        for band in np.flatnonzero((np.abs(its - ours) > LASER_TOLERANCE_NM) & instrument.used)[:1]:
            yield (
                f"band {band} is excited at {its[band]:g} nm here and at {ours[band]:g} nm in the model: "
                f"{remedy}"
            )
    if instrument.band_names is not None:
        fitted = xr.DataArray(instrument.used, {"band_name": ("band", list(instrument.band_names))}, "band")
        names = (band_names(each, instrument.modality, (), {}, are_all=False) for each in (fitted, image))
        for band, (old, new) in enumerate(zip(*names, strict=True)):
            if instrument.used[band] and old and new and not _are_alike(old, new, instrument.modality):
                yield f"band {band} is {new} here and {old} in the model: {remedy}"
                return


def _are_alike(first: str, second: str, modality: Modality) -> bool:
    """Whether two labels spell one dye, or one adds to the other, as "CD3 (Opal 570)" does to either part."""
    words = [set(re.findall(r"[^\W\d_]+|\d+", label.casefold())) for label in (first, second)]
    dye = lookup(first, modality)
    return (
        words[0] <= words[1] or words[1] <= words[0] or (dye is not None and dye == lookup(second, modality))
    )
