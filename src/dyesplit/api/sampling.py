"""The sample that a fit is made from, of one image or of several."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from dyesplit.api.request import Request
from dyesplit.errors import InputError
from dyesplit.inputs.acquisition import bad_bands, band_values, check_bands, unusable_bands
from dyesplit.inputs.band_names import band_labels, in_order_of
from dyesplit.inputs.masks import checked_mask
from dyesplit.kernels import begun
from dyesplit.maps.alignment import Alignment
from dyesplit.sample import Mosaic, Sample, draw, pool, whole
from dyesplit.sample.clipping import each_ceiling
from dyesplit.sample.drawing import draw_places, is_rgb
from dyesplit.sample.exposure import exposure_of
from dyesplit.sample.pooling import joined
from dyesplit.sample.shifts import agreed_shifts, alignment_for, measure_shifts
from dyesplit.stream.blockwise import aligned
from dyesplit.vocabulary import Array, Places


def sample_all(
    request: Request, first: xr.DataArray, images: Sequence[Any], missed: Mapping[int, Places] | None = None
) -> Sample:
    """A sample of one image or more, of which the first is already open.

    `missed` has, by an image's index, places that it must hold.
    """
    if len(images) == 1:
        return _sample_one(request, first, checked_mask(request.mask, first), (missed or {}).get(0, []))
    return _sample_jointly(request, first, images, missed or {})


def _sample_one(request: Request, image: xr.DataArray, mask: Array | None, missed: Places) -> Sample:
    """A sample of an image, or all of it for a method that makes its own maps."""
    request.progress("sampling", 0.0)
    ignored = list(unusable_bands(image, request.modality))

    def mosaic_with(alignment: Alignment | None) -> Mosaic:
        pixels, modality = aligned(image, alignment), request.modality
        mosaic = whole(pixels, modality, mask, ignored=ignored) if request.method.whole_image else None
        mosaic = mosaic or draw(pixels, modality, mask, ignored=ignored)
        if missed and not mosaic.is_complete:
            added = draw_places(pixels, modality, mask, missed, ignored=ignored, binning=mosaic.binning)
            mosaic = joined(mosaic, added, is_rgb=is_rgb(image, modality))
        return replace(mosaic, exposure=exposure_of(image, modality))

    shifts = partial(_shifts, request, image)
    return _lined_up(
        request, image, mosaic_with, shifts if is_rgb(image, request.modality) else begun(shifts)
    )


def _sample_jointly(
    request: Request, first: xr.DataArray, images: Sequence[Any], missed: Mapping[int, Places]
) -> Sample:
    shifts: dict[int, Array | None] = {}

    def image_at(alignment: Alignment | None, index: int) -> tuple[xr.DataArray, Array | None]:
        image = in_order_of(band_labels(first), request.opened(images[index])) if index else first
        check_bands(image, len(first), band_values(first, "wavelength"), "the first image")
        if extra := bad_bands(image).keys() - bad_bands(first).keys():
            raise InputError(
                f"{image.name or 'an image'} marks band {min(extra)} as bad and the first image does not; "
                "leave that band out of them all (bands, --bands)"
            )
        if index not in shifts:
            shifts[index] = _shifts(request, image)
        return aligned(image, alignment), checked_mask(request.mask, image)

    def mosaic_with(alignment: Alignment | None) -> Mosaic:
        return pool(
            partial(image_at, alignment),
            len(images),
            request.modality,
            one_baseline=request.baseline.values is None,
            baseline=request.baseline.per_band(len(first)),
            ignored=list(unusable_bands(first, request.modality)),
            missed=missed,
            progress=request.progress,
        )

    return _lined_up(request, first, mosaic_with, lambda: agreed_shifts(list(shifts.values())))


def _shifts(request: Request, image: xr.DataArray) -> Array | None:
    """An RGB camera's channels are left alone: they are interpolated already."""
    if is_rgb(image, request.modality) or image.attrs.get("aligned"):
        return None
    return measure_shifts(image, list(unusable_bands(image, request.modality)))


def _lined_up(
    request: Request,
    image: xr.DataArray,
    mosaic_with: Callable[[Alignment | None], Mosaic],
    measured_shifts: Callable[[], Array | None],
) -> Sample:
    """The sample, drawn again if the bands are shifted. The first shows which pixels must not be blended."""
    mosaic = mosaic_with(None)
    sample = _calibrated(request, image, mosaic)
    if (shifts := measured_shifts()) is None:
        return sample
    first = sample.calibration
    read = first.noise.read * first.binning**2
    ceilings = each_ceiling(first.ceiling, first.band_ceilings, len(shifts))
    alignment = alignment_for(shifts, request.modality, first.baseline, read, ceilings, first.border)
    sample = _calibrated(
        request, image, replace(mosaic_with(alignment), full_scale=min(mosaic.full_scale, first.ceiling))
    )
    return replace(sample, calibration=replace(sample.calibration, shifts=shifts))


def _calibrated(request: Request, image: xr.DataArray, mosaic: Mosaic) -> Sample:
    return Sample.of(
        mosaic,
        request.modality,
        baseline=request.baseline.per_band(len(image)),
        excluded=unusable_bands(image, request.modality),
        is_rgb=is_rgb(image, request.modality),
    )
