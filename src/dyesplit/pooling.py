"""One sample of many images, so that an experiment gets one set of spectra."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import xarray as xr

from dyesplit.errors import InputError
from dyesplit.model import differs
from dyesplit.physics.calibration import Calibration, calibrate
from dyesplit.physics.signal import raw_from_signal, signal_from_raw
from dyesplit.sampling import EXTRA, Sample, draw, patch_count
from dyesplit.vocabulary import Array, Modality

ROOM = 2  # a joint sample is so many times one image's


def pool(images: Iterable[tuple[xr.DataArray, Array | None]], modality: Modality, level_out: bool) -> Sample:
    """Sample (image, mask) pairs one at a time, in bounded memory.

    With `level_out`, an image with its own offset or lamp is brought to the level of the first.
    """
    pooled: Sample | None = None
    reference: Calibration | None = None
    for image, mask in images:
        sample, room = (
            draw(image, modality, mask, pooled and pooled.binning).cut(),
            ROOM * patch_count(len(image)),
        )
        try:
            own = calibrate(sample.canvas(), modality) if level_out else None
        except InputError:  # nothing to measure in this image, which the others make up for
            own = None
        if own and not reference:
            reference = own
        elif (
            own
            and reference
            and all(differs(own, level, modality) for level in (reference.baseline, reference.blank))
        ):
            for patch in sample.patches:
                signal = signal_from_raw(patch[:-EXTRA], modality, own.baseline)
                patch[:-EXTRA] = raw_from_signal(signal, modality, reference.baseline)
        if pooled:
            full_scale = max(pooled.full_scale, sample.full_scale)
            sample = replace(pooled, patches=pooled.patches + sample.patches, full_scale=full_scale)
        pooled = sample.thinned(2 * room, modality) if len(sample.patches) > 4 * room else sample
    assert pooled is not None
    return pooled.thinned(room, modality)
