"""One sample of many images, so that an experiment gets one set of spectra."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from hashlib import blake2b
from math import ceil
from statistics import median_high, median_low

import numpy as np
import xarray as xr

from dyesplit.modality import Modality
from dyesplit.sample.calibration import Calibration, calibrate_if_possible
from dyesplit.sample.choosing import choose
from dyesplit.sample.drawing import (
    GLANCE_BINS,
    GOLDEN_RATIO,
    RGB_PIXELS,
    RGB_SIDE,
    SIDE,
    draw,
    draw_places,
    is_rgb,
    patch_count,
)
from dyesplit.sample.exposure import at_reference_exposure, exposure_of, exposure_ratio, usual_exposure
from dyesplit.sample.glancing import GLANCE_BANDS
from dyesplit.sample.mosaic import EXTRA, Mosaic
from dyesplit.sample.packing import empty_grid
from dyesplit.vocabulary import Array, Places, Progress, silent

ROOM = 2  # a joint sample is so many times one image's
WAITING = 4  # patches are thinned to half once they fill so many joint samples
MOST_ADDED = 32  # patches that an earlier sample missed
HELD_BYTES = 2**28  # of the images' own samples are held; the other images are read a second time
RGB_ROOM = RGB_PIXELS // RGB_SIDE**2
VARIED_SHARE, FEWEST_VARIED = 0.04, 4  # of an RGB image's patches are for its glass and rare colours


@dataclass(frozen=True)
class _Drawn:
    """What one of the images gave."""

    mosaic: Mosaic | None  # None once there is no room to hold it
    binning: int
    is_rgb: bool
    calibration: Calibration | None
    digest: bytes  # of its pixels
    exposure: Array | None


def pool(
    image_at: Callable[[int], tuple[xr.DataArray, Array | None]],
    count: int,
    modality: Modality,
    *,
    one_baseline: bool,
    baseline: Array | None = None,
    ignored: Collection[int] = (),
    missed: Mapping[int, Places] | None = None,
    progress: Progress = silent,
) -> Mosaic:
    """Sample `count` (image, mask) pairs, one at a time, in bounded memory. Their order has no effect.

    With `one_baseline`, an image with its own offset or lamp is brought to the typical image's baseline.
    Light is brought to the usual exposure, measured from the `baseline` if that is given.
    `missed` has, by an image's index, places that get room of their own.
    """

    excluded = dict.fromkeys(ignored, "ignored")

    def rescaled(mosaic: Mosaic, drawn: _Drawn, exposure: Array | None) -> tuple[Mosaic, Calibration | None]:
        own, ratio = drawn.calibration, exposure_ratio(drawn.exposure, exposure)
        if ratio is None or (offset := own.baseline if own else baseline) is None:
            return mosaic, own
        mosaic = at_reference_exposure(mosaic, ratio, offset)
        return mosaic, own and calibrate_if_possible(mosaic, modality, excluded=excluded)

    def drawn_from(index: int, binning: int | None = None) -> _Drawn:
        image, mask = image_at(index)
        mosaic, rgb = draw(image, modality, mask, ignored=ignored, binning=binning), is_rgb(image, modality)
        own = calibrate_if_possible(mosaic, modality, excluded=excluded, is_rgb=rgb) if one_baseline else None
        if rgb:
            mosaic = _share_of(mosaic, ceil(RGB_ROOM / count), modality)
        digest = blake2b(mosaic.raw.tobytes()).digest()
        return _Drawn(mosaic, mosaic.binning, rgb, own, digest, exposure_of(image, modality))

    images, held = [], 0
    for index in range(count):
        progress("sampling", index / count)
        drawn = drawn_from(index)
        held += drawn.mosaic.planes.nbytes if drawn.mosaic else 0
        images.append(drawn if held <= HELD_BYTES else replace(drawn, mosaic=None))

    patches: list[Array] = []
    added: list[Array] = []
    grains: list[Array] = []
    binning, rgb = median_low(each.binning for each in images), all(each.is_rgb for each in images)
    full_scale, shared, borders, is_complete, clipping = 0.0, None, [], True, None
    exposure = usual_exposure(each.exposure for each in images)
    for index in _most_typical_first(images):
        progress("sampling", (count - 1) / count)
        drawn = images[index]
        if drawn.mosaic is None or drawn.binning != binning:
            drawn = drawn_from(index, binning)
        assert drawn.mosaic
        mosaic, own = rescaled(drawn.mosaic, drawn, exposure)
        if places := (missed or {}).get(index):
            image, mask = image_at(index)
            more = draw_places(image, modality, mask, places, ignored=ignored, binning=binning)
            more = _on_shared_baseline(rescaled(more, drawn, exposure)[0], own, shared)[0]
            added += _cut(more, RGB_SIDE if rgb else SIDE)
            added = _thinned(added, RGB_ROOM // 4 if rgb else MOST_ADDED, modality, mosaic.full_scale)
        mosaic, shared = _on_shared_baseline(mosaic, own, shared)
        is_complete &= mosaic.is_complete
        full_scale = max(full_scale, mosaic.full_scale)
        clipping = mosaic.clipping and mosaic.clipping.joined(clipping or mosaic.clipping)
        grains += [] if mosaic.grain is None else [mosaic.grain]
        borders += [] if mosaic.border is None else [mosaic.border]
        patches += _cut(mosaic, RGB_SIDE if rgb else SIDE)
        if rgb:  # each image gave only its share
            room = len(patches)
            continue
        room = ROOM * patch_count(len(mosaic.raw), modality, max(patch[0].size for patch in patches))
        if len(patches) > WAITING * room:
            patches = _thinned(patches, WAITING * room // 2, modality, full_scale)
    planes = _packed(_thinned(patches, room, modality, full_scale) + added)
    is_complete = bool(added) or (is_complete and len(patches) <= room)
    grain = np.fmax.reduce(grains) if grains else None
    border = borders[0] if borders else None
    return Mosaic(planes, binning, full_scale, border, exposure, is_complete, clipping, grain)


def joined(mosaic: Mosaic, added: Mosaic, *, is_rgb: bool) -> Mosaic:
    """One image's sample, with patches of it that were missed."""
    side = RGB_SIDE if is_rgb else SIDE
    return replace(mosaic, planes=_packed(_cut(mosaic, side) + _cut(added, side)), is_complete=True)


def _most_typical_first(images: list[_Drawn]) -> list[int]:
    """An order that follows from the pixels alone, and starts with an image that has the usual baseline."""
    levels = [each.calibration.baseline.mean() if each.calibration else np.inf for each in images]
    usual = median_high([level for level in levels if level < np.inf] or [0.0])
    return sorted(range(len(images)), key=lambda index: (abs(levels[index] - usual), images[index].digest))


def _share_of(mosaic: Mosaic, count: int, modality: Modality) -> Mosaic:
    """About `count` small patches of an RGB mosaic, spread evenly but for a few."""
    patches = _cut(mosaic, RGB_SIDE)
    if len(patches) > count:
        varied = int(VARIED_SHARE * count)
        # Steps of the golden ratio cannot fall in with the mosaic's rows.
        even = np.argsort((np.arange(len(patches)) + 0.5) * GOLDEN_RATIO % 1)[: count - varied]
        extra = _thinned(patches, varied, modality, mosaic.full_scale) if varied >= FEWEST_VARIED else []
        patches, mosaic = [patches[index] for index in even] + extra, replace(mosaic, is_complete=False)
    return replace(mosaic, planes=_packed(patches))


def _on_shared_baseline(
    mosaic: Mosaic, own: Calibration | None, shared: Calibration | None
) -> tuple[Mosaic, Calibration | None]:
    """The mosaic as it would read with the earlier images' baseline, and the calibration to share next."""
    if own is None or shared is None:
        return mosaic, own or shared
    if not own.contradicts(shared.baseline, shared.blank, shared.has_blank):
        return mosaic, own if own.has_blank and not shared.has_blank else shared
    if not shared.has_blank and not shared.contradicts(own.baseline, own.blank, own.has_blank):
        return mosaic, own  # the earlier images had no empty part, and this one shows their baseline
    raw = own.modality.raw_from_signal(
        own.modality.signal_from_raw(mosaic.raw, own.baseline), shared.baseline
    )
    return replace(mosaic, planes=np.concatenate([raw, mosaic.planes[-EXTRA:]])), shared


def _cut(mosaic: Mosaic, side: int) -> list[Array]:
    """The same pixels in patches of at most `side`, so that they pack well with another image's."""
    is_gutter = np.isnan(mosaic.planes[-1])
    rows, columns = _runs(~is_gutter.all(axis=1), side), _runs(~is_gutter.all(axis=0), side)
    return [mosaic.planes[:, y, x].copy() for y in rows for x in columns if not is_gutter[y.start, x.start]]


def _runs(filled: Array, side: int) -> list[slice]:
    """Each stretch of True, in pieces of at most `side`."""
    edges = np.flatnonzero(np.diff(filled, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [slice(at, min(at + side, stop)) for start, stop in edges for at in range(start, stop, side)]


def _thinned(patches: list[Array], count: int, modality: Modality, full_scale: float) -> list[Array]:
    """At most `count` of the patches."""
    if len(patches) <= count:
        return patches
    bands = len(patches[0]) - EXTRA
    planes = [*range(0, bands, 1 + bands // GLANCE_BANDS), -1]
    grids = [patch[planes, ::GLANCE_BINS, ::GLANCE_BINS].reshape(len(planes), -1) for patch in patches]
    glances = np.full((len(planes), len(grids), max(grid.shape[1] for grid in grids)), np.nan, np.float32)
    for index, grid in enumerate(grids):
        glances[:, index, : grid.shape[1]] = grid
    return [patches[i] for i in choose(glances[:-1], glances[-1] == 1, count, modality, full_scale)]


def _packed(patches: list[Array]) -> Array:
    planes, corners = empty_grid(len(patches), *np.max([patch.shape for patch in patches], axis=0).tolist())
    planes[:] = np.nan
    for (y, x), patch in zip(corners, patches, strict=True):
        planes[:, y : y + patch.shape[1], x : x + patch.shape[2]] = patch
    return planes
