"""From a sample of raw pixels to a clean signal, and what that shows of the instrument."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.errors import InputError
from dyesplit.physics.baseline import find_emptiest
from dyesplit.physics.defects import clipping_level, hot_pixels
from dyesplit.physics.noise import Noise, measure_noise
from dyesplit.physics.signal import raw_from_signal, signal_from_raw
from dyesplit.vocabulary import Array, Modality

OPAQUE = 1.8  # density past which stray light breaks Beer-Lambert
ONLY_NOISE = 10.0  # a band of a slide is left out at so many times the median noise,
LOUD = 0.05  # if that is also more than this density
CLEAR_OF_ZERO = 5.0  # deviations by which an offset stands above 0 where 0 means "not scanned"
TINTED = 0.06  # density between red, green and blue past which the palest part is tissue, not glass


@dataclass(frozen=True)
class Canvas:
    """Raw pixels side by side. Each is the mean of `binning` x `binning` pixels of an image."""

    raw: Array  # (band, y, x), float32; NaN between patches
    peak: Array  # (y, x): the highest value in any band of those pixels
    has_empty: Array  # (y, x): one of them is 0 in every band
    inside: Array  # (y, x): within the user's mask
    binning: int
    full_scale: float  # the most that the file can hold


@dataclass(frozen=True)
class Calibration:
    """`signal` and `noise` hold the used bands only; `baseline` and `blank`, raw levels, hold all."""

    signal: Array
    valid: Array
    noise: Noise
    used: Array
    excluded: dict[int, str]
    baseline: Array
    blank: Array
    has_blank: bool
    ceiling: float


def calibrate(
    canvas: Canvas,
    modality: Modality,
    *,
    baseline: Array | None = None,
    excluded: dict[int, str] | None = None,
    is_rgb: bool = False,
) -> Calibration:
    """Find bad bands and pixels, the noise and, unless given, the offset or white level."""
    excluded = _dead_bands(canvas) | (excluded or {})
    used = np.array([band not in excluded for band in range(len(canvas.raw))])
    if used.sum() < 2:
        raise InputError("fewer than two bands hold a measurement; check the image and its bands")
    raw = canvas.raw if used.all() else canvas.raw[used]
    valid = np.isfinite(raw.sum(axis=0))
    ceiling = np.inf
    if modality == "fluorescence":
        ceiling = min(canvas.full_scale, clipping_level(canvas.peak[valid]))
        valid = _narrowed(valid, canvas.peak < ceiling)
    scanned = _narrowed(valid, ~canvas.has_empty)

    # A rough level first, since the noise depends on the signal and the true level on the noise.
    level = _rough_level(raw, scanned, modality)
    signal = signal_from_raw(raw, modality, level)
    if not valid.all():
        np.copyto(signal, 0, where=~valid)
    valid = _narrowed(valid, ~hot_pixels(signal, 1 if modality == "fluorescence" else -1))
    scanned = _narrowed(valid, scanned)
    noise = measure_noise(signal, scanned)
    if modality == "brightfield":
        sound = noise.typical <= max(ONLY_NOISE**2 * np.median(noise.typical), LOUD**2)
        if not sound.all():
            excluded |= dict.fromkeys(np.flatnonzero(used)[~sound].tolist(), "only noise")
            used[used], signal, level, noise = sound, signal[sound], level[sound], noise[sound]
        valid = _narrowed(scanned, signal.max(axis=0) < OPAQUE)
    elif np.median(level - CLEAR_OF_ZERO * canvas.binning * np.sqrt(noise.read)) > 0:
        valid = scanned
    elif (valid != scanned).any():
        noise = measure_noise(signal, valid)

    if not (inside := valid & canvas.inside).any():
        raise InputError(
            "no pixel can be used: all are missing or outside the mask; check the image and mask"
        )
    emptiest = find_emptiest(signal, inside, noise, modality, level)
    if not emptiest.is_blank and not canvas.inside.all():  # masks are often drawn round the specimen
        emptiest = find_emptiest(signal, valid, noise, modality, level)
    blank, found = (raw_from_signal(s, modality, level) for s in (emptiest.signal, emptiest.zero))
    if is_rgb and not emptiest.is_blank and np.ptp(np.log10(found)) > TINTED:
        found[:] = found.max()  # scanners are white-balanced, and white is at least this bright
    found = found if baseline is None else baseline[used]

    shift = signal_from_raw(found, modality, level)
    signal -= shift[:, None, None]
    np.copyto(signal, 0, where=~inside)
    levels = np.full((2, len(used)), float(np.median(found)))
    levels[:, used] = found, blank
    baseline = levels[0] if baseline is None else baseline
    return Calibration(
        signal, inside, noise.shifted(shift), used, excluded, baseline, levels[1], emptiest.is_blank, ceiling
    )


def _narrowed(valid: Array, also: Array) -> Array:
    """Pixels that meet both conditions, unless that leaves none to work with."""
    both: Array = valid & also
    return both if both.any() else valid


def _dead_bands(canvas: Canvas) -> dict[int, str]:
    """Bands that never vary, unless the whole image is like that."""
    pixels = canvas.raw.reshape(len(canvas.raw), -1)
    glance = pixels[:, :: 1 + pixels.shape[1] // 499][
        :, ~canvas.has_empty.ravel()[:: 1 + pixels.shape[1] // 499]
    ]
    dead = {}
    for band in np.flatnonzero(
        ~(np.fmax.reduce(glance, 1, initial=-np.inf) > np.fmin.reduce(glance, 1, initial=np.inf))
    ):
        values = pixels[band][np.isfinite(pixels[band]) & ~canvas.has_empty.ravel()]
        if not values.size or values.min() == values.max():
            dead[int(band)] = "the same value everywhere" if values.size else "no values"
    return dead if len(dead) < len(pixels) - 1 else {}


def _rough_level(raw: Array, valid: Array, modality: Modality) -> Array:
    where = np.flatnonzero(valid)
    if not where.size:
        raise InputError("every pixel is NaN or infinite in some band; check the image, or leave bands out")
    values = np.sort(raw.reshape(len(raw), -1)[:, where[:: 1 + len(where) // 2000]], axis=1)
    margin = values.shape[1] // 50
    if modality == "fluorescence":
        return np.asarray(values[:, margin], float)
    white = values[:, -1 - margin].astype(float)
    return np.where(white > 0, white, max(white.max(), 1))
