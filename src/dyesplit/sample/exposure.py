"""Bringing fluorescence images that were exposed for different times to one scale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import xarray as xr

from dyesplit.modality import Modality
from dyesplit.sample.mosaic import Mosaic
from dyesplit.vocabulary import Array

SAME = 1e-3  # times that differ by less than this share are one setting


def exposure_of(image: xr.DataArray, modality: Modality) -> Array | None:
    """(band,) seconds, if the image has them.

    A slide's exposure is set to bring its glass to one level, and so says nothing of the stains.
    """
    if modality.is_density or "exposure_s" not in image.coords:
        return None
    times = np.broadcast_to(image["exposure_s"].values.astype(float), len(image))
    return np.where(times > 0, times, np.nan)


def exposure_ratio(own: Array | None, reference: Array | None) -> Array | None:
    """How many times longer each band was exposed, with 1 where that is unknown. None if all are 1."""
    if own is None or reference is None:
        return None
    ratio = np.nan_to_num(own / reference, nan=1.0)
    return ratio if (np.abs(ratio - 1) > SAME).any() else None


def exposure_note(ratio: Array) -> str:
    span = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (ratio.min(), ratio.max())))
    return (
        f"This image's bands were exposed {span} times as long as the model's; its maps are scaled to match."
    )


def usual_exposure(exposures: Iterable[Array | None]) -> Array | None:
    """The one that most images have, and of several such the shortest."""
    counts = Counter(tuple(np.nan_to_num(each, nan=np.inf)) for each in exposures if each is not None)
    if not counts:
        return None
    usual = np.array(min(counts, key=lambda times: (-counts[times], sum(times), times)))
    return np.where(np.isfinite(usual), usual, np.nan)


def at_reference_exposure(mosaic: Mosaic, ratio: Array, baseline: Array) -> Mosaic:
    """With the light above the offset divided by `ratio`. The peaks stay, since they show saturation."""
    planes, offset = mosaic.planes.copy(), baseline[:, None, None]
    planes[: len(ratio)] = offset + (mosaic.raw - offset) / ratio[:, None, None]
    grain = None if mosaic.grain is None else mosaic.grain / [ratio, ratio**2]
    return replace(mosaic, planes=planes, grain=grain)
