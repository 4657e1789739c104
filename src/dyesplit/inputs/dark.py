"""Taking a camera's fixed pattern out of an image, given a dark frame of its size."""

from __future__ import annotations

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.modality import FLUORESCENCE
from dyesplit.sample import draw
from dyesplit.sample.clipping import clipping_level
from dyesplit.vocabulary import Array


@np.errstate(over="ignore", invalid="ignore")  # what is not finite is flagged later
def without_pattern(
    image: xr.DataArray, frame: xr.DataArray, offset: Array, known: Array | float
) -> xr.DataArray:
    """The float32 image as it would read if every pixel had its band's `offset`.

    The planes of a (band, ..., y, x) `frame` are averaged. Saturated and missing values stay what they are,
    so the image gets a `ceiling` for each band, which is no higher than any that is `known`.
    """
    planes = np.asarray(frame.data.mean(axis=tuple(range(1, frame.ndim - 2)), dtype=np.float64))
    pattern = np.asarray(planes - offset[:, None, None], np.float32)
    pattern = np.where(np.abs(pattern) < limits.MAX_MAGNITUDE, pattern, 0)[:, *[None] * (image.ndim - 3)]
    ceilings = np.minimum(known, _own_ceilings(image))
    if "ceiling" in image.coords:
        ceilings = np.fmin(ceilings, image["ceiling"].values)
    raw, top = image.data.astype(np.float32), ceilings.astype(np.float32).reshape(-1, *[1] * (image.ndim - 1))
    corrected = np.minimum(raw - pattern, np.nextafter(top, np.float32(0)))
    # Where the offset is near 0, so that 0 is a reading, it is corrected like any other.
    is_clear = np.quantile(np.nan_to_num(planes), 0.01, axis=(1, 2)) > offset / 2
    is_missing = (raw == 0) & (is_clear & (offset > 0)).reshape(top.shape)
    image = image.copy(data=np.where((raw >= top) | is_missing, raw, corrected))
    return image.assign_coords(ceiling=("band", ceilings)) if np.isfinite(ceilings).any() else image


def _own_ceilings(image: xr.DataArray) -> Array:
    """Once the pattern is out, saturated values would no longer pile up at one level."""
    mosaic = draw(image, FLUORESCENCE)
    assert mosaic.clipping
    shared = min(mosaic.full_scale, clipping_level(mosaic.peak.ravel()))
    return np.asarray(np.minimum(shared, mosaic.clipping.ceilings))
