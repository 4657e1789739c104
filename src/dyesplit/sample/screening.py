"""From raw pixels to a rough signal, its noise, and the pixels and bands that can be used."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dyesplit import limits
from dyesplit.errors import InputError
from dyesplit.kernels import grain_for, in_parallel, kernel
from dyesplit.modality import BRIGHTFIELD, FLUORESCENCE, Modality
from dyesplit.modality.signal import signal_of
from dyesplit.sample.border import EVEN
from dyesplit.sample.clipping import clipping_level
from dyesplit.sample.defects import hot_pixels, lost_parts, white_padding
from dyesplit.sample.grain import without_texture
from dyesplit.sample.mosaic import Mosaic, spaced
from dyesplit.sample.noise import Noise, measure_noise
from dyesplit.vocabulary import Array

ROUGH_PIXELS, ROUGH_SHARE = 2000, 0.02  # of so many pixels, this share is emptier than the rough baseline
OPAQUE = 1.8  # density past which stray light breaks Beer-Lambert
OPAQUE_RGB = 2.5  # an RGB channel has some colour to tell until it reads 0 of 255
MOSTLY = 0.9  # if less of a slide than this is clear, a band that is only noise may be why
ONLY_NOISE = 10.0  # a band of a slide is left out at so many times the median noise,
LOUD = 0.05  # if that is also more than this density
CLEAR_OF_ZERO = 5.0  # deviations by which an offset stands above 0 where 0 means "not scanned"


class NothingToMeasure(InputError):
    """The image has too few usable bands, or no usable pixel."""


class Screened(NamedTuple):
    """The noise depends on the signal, and the true baseline on the noise, so a rough one comes first."""

    signal: Array  # (used band, y, x), finite, and 0 at the rough baseline; the caller may overwrite it
    rough_baseline: Array
    valid: Array
    noise: Noise
    used: Array
    ceiling: float = np.inf
    white: Array | None = None  # (y, x): valid pixels that may be padding or glass, if there are any


def screen(mosaic: Mosaic, used: Array, modality: Modality, is_rgb: bool = False) -> Screened:
    """The signal of the `used` bands, without the pixels and bands that do not measure the specimen."""
    screens: dict[Modality, Callable[[Mosaic, Array], Screened]]
    screens = {FLUORESCENCE: _screen_fluorescence, BRIGHTFIELD: partial(_screen_slide, is_rgb=is_rgb)}
    return screens[modality](mosaic, used)


def _screen_fluorescence(mosaic: Mosaic, used: Array) -> Screened:
    """Leave out missing, lost, saturated and hot pixels, and a border of zeros."""
    lit, lost = ~mosaic.has_empty, lost_parts(mosaic, used)
    likely = lit & (mosaic.peak < mosaic.full_scale)
    baseline = _rough_baseline(mosaic, used, likely if lost is None else likely & ~lost, FLUORESCENCE)
    signal, size = _signal(mosaic, used, baseline, FLUORESCENCE)
    valid = _finite(size) if lost is None else _narrowed(_finite(size), ~lost)
    ceiling = min(mosaic.full_scale, clipping_level(mosaic.peak[valid]))
    valid = _narrowed(valid, (mosaic.peak < ceiling) & ~mosaic.has_clipped)
    valid = _narrowed(valid, ~hot_pixels(signal, mosaic, used, FLUORESCENCE))
    scanned = _narrowed(valid, lit)

    def noise_in(pixels: Array) -> Noise:
        noise = measure_noise(signal, pixels)
        if mosaic.grain is None or lost is not None:  # the grain includes a lost part's zeros
            return noise
        return without_texture(noise, mosaic.grain[:, used] / mosaic.binning**2, signal, pixels)

    noise = noise_in(scanned)
    is_clear = np.median(baseline - CLEAR_OF_ZERO * mosaic.binning * np.sqrt(noise.read)) > 0
    # In a drawing, with no noise, the dimmest shape is clear of zero too, but it has a colour.
    if is_clear and (not noise.is_absent or baseline.min() > EVEN * baseline.max()):
        valid = scanned
    elif (valid != scanned).any():
        noise = noise_in(valid)
    return Screened(signal, baseline, valid, noise, used, ceiling)


def _screen_slide(mosaic: Mosaic, used: Array, is_rgb: bool) -> Screened:
    """Leave out missing, black, opaque and hot pixels, and bands that are only noise, unless they are RGB."""
    lit, white = ~mosaic.has_empty, white_padding(mosaic, used)
    baseline = _rough_baseline(mosaic, used, lit & ~white, BRIGHTFIELD)
    signal, size = _signal(mosaic, used, baseline, BRIGHTFIELD)
    valid = _narrowed(_finite(np.maximum(size, np.abs(mosaic.peak))), lit)
    valid = _narrowed(valid, ~hot_pixels(signal, mosaic, used, BRIGHTFIELD))
    clear = _narrowed(valid, size < OPAQUE)
    is_mostly_clear = is_rgb or np.count_nonzero(clear) > MOSTLY * np.count_nonzero(valid)
    noise = measure_noise(signal, _narrowed(clear if is_mostly_clear else valid, ~white))
    if is_rgb:
        clear = _narrowed(valid, size < OPAQUE_RGB)
    elif not (sound := noise.typical <= max(ONLY_NOISE**2 * np.median(noise.typical), LOUD**2)).all():
        used = used.copy()
        used[used] = sound
        return _screen_slide(mosaic, used, is_rgb)
    white &= clear
    return Screened(signal, baseline, clear, noise, used, white=white if white.any() else None)


def _narrowed(valid: Array, also: Array) -> Array:
    """Pixels that meet both conditions, unless that leaves none to work with."""
    both: Array = valid & also
    return both if both.any() else valid


def _finite(size: Array) -> Array:
    finite: Array = size < limits.MAX_MAGNITUDE
    if not finite.any():
        raise NothingToMeasure(
            f"every pixel is NaN, infinite or past {limits.MAX_MAGNITUDE:g} in some band; "
            "check the image, rescale it or leave bands out"
        )
    return finite


def _rough_baseline(mosaic: Mosaic, used: Array, likely: Array, modality: Modality) -> Array:
    """A low value of each used band, or on a slide a high one."""
    where = _narrowed(_finite(np.abs(mosaic.peak)), likely)
    values = mosaic.raw.reshape(len(used), -1).take(spaced(where, ROUGH_PIXELS), axis=1)[used]
    values = np.sort(values.compress(_finite(np.abs(values).max(axis=0)), axis=1))
    margin = int(ROUGH_SHARE * values.shape[1])
    return modality.rough_baseline(values[:, margin].astype(float), values[:, -1 - margin].astype(float))


def _signal(mosaic: Mosaic, used: Array, baseline: Array, modality: Modality) -> tuple[Array, Array]:
    """The used bands' signal, 0 where any is not finite, and each pixel's greatest size in any of them."""
    raw, shape = mosaic.raw.reshape(len(used), -1), mosaic.peak.shape
    signal, size = np.empty((len(baseline), raw.shape[1]), np.float32), np.zeros(raw.shape[1], np.float32)
    bands, references = np.flatnonzero(used), modality.reference(baseline)
    in_parallel(
        lambda start, stop: _convert(raw, bands, references, modality.is_density, start, stop, signal, size),
        len(size),
        grain=grain_for(len(baseline)),
    )
    return signal.reshape(-1, *shape), size.reshape(shape)


@kernel
def _convert(
    raw: Array,
    bands: Array,
    references: Array,
    is_density: bool,
    start: int,
    stop: int,
    signal: Array,
    size: Array,
) -> None:
    """The signal of a range of pixels, and each one's greatest size, in one pass."""
    sizes = size[start:stop]
    for row in range(len(bands)):
        values, target, reference = raw[bands[row], start:stop], signal[row, start:stop], references[row]
        for at in range(len(sizes)):
            target[at] = signal_of(values[at], reference, is_density)
            sizes[at] = np.maximum(sizes[at], abs(target[at]))
    for at in range(start, stop):
        if not size[at] < limits.MAX_MAGNITUDE:
            for row in range(len(bands)):
                signal[row, at] = 0
