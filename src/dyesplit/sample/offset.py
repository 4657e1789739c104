"""A camera's offset, from an image's darkest part, which may still hold light."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

LIKE_SIGNAL = 6.0  # deviations of the image within which a colour could be its dyes'
NOISE_SLACK = 3.0  # factor by which a measured ratio of variance to light may be off
NOISIER = 1.5  # ratio of variances that chance does not explain
MOST_READ = 25.0  # photons whose shot noise is put down to a camera's read noise; more may be light
ALL_LIGHT = 0.5  # share of an offset that must have shot noise; edges make the gain seem higher than it is
SOME_GAIN = 0.25  # share by which the bright parts are noisier than the dark, if shot noise shows at all
FAR_ABOVE = 4.0  # times the bright signal; a noisy dark level so high may be light that drowns that rise
MATERIAL = 0.1  # share of a band's bright signal from which an error in the offset matters
BRIGHT = 0.99  # the quantile of that signal
FEWEST_BANDS, IN_LINE = 4, 0.9  # and the correlation with which their variances must follow their levels
ROUGH = 0.08  # share of the bright signal from which the darkest part's roughness is looked into
MOST_NOISE, MOST_NOISE_COUNTS = 0.12, 10.0  # dark noise is under this share of the offset, or these counts
NEAR_LOWEST = 0.2  # deviations; an offset so near the lowest pixels was not raised by texture
SHORT_TAIL = 2.2  # deviations; the lowest pixels of Gaussian noise lie further down


class Darkest(NamedTuple):
    """An image's darkest part. Each array has a value for every band."""

    raw: Array
    variance: Array  # of its pixels, with any texture; infinite if unknown
    usual_variance: Array  # the same from the median, which a few edges do not raise
    lowest: Array  # the raw value that all but a few of its pixels exceed
    is_coloured: bool  # whether the bands vary together from pixel to pixel, as light does and noise does not


def find_offset(dark: Darkest, centred: Array, unit: float, noise: Noise, binning: int) -> tuple[Array, bool]:
    """Each band's offset, and whether light that matters may be hidden in it.

    `centred` is the (band, bin) image less the dark level, in units of `unit`. The noise is that of
    blocks of `binning` x `binning` pixels.

    One camera has one offset, so what a band reads above the others is light. But light brings shot noise:
    where that is missing, the bands have offsets of their own.
    """
    bright = unit * np.quantile(centred[:, :: 1 + centred.shape[1] // 2000], BRIGHT, axis=1)
    offset, may_hide_light = _under_even_light(dark, centred, unit, noise, bright, binning)
    size, deviation = np.linalg.norm(bright), binning * np.sqrt(dark.variance.sum())
    below = binning * np.linalg.norm((offset - dark.lowest).clip(0))
    if not ROUGH * size < deviation < np.inf or below < NEAR_LOWEST * deviation:
        return offset, may_hide_light
    # What passed for noise may be texture. Its own lowest values are then nearer to the offset.
    has_short_tail = np.median(dark.raw - dark.lowest - SHORT_TAIL * np.sqrt(dark.variance)) < 0
    is_large = deviation > MOST_NOISE_COUNTS * len(offset) ** 0.5
    if dark.is_coloured or (has_short_tail and (is_large or dark.lowest.min() > 0)):  # noise may be cut at 0
        offset = np.minimum(offset, dark.lowest.min())
    elif not is_large or deviation < MOST_NOISE * np.linalg.norm(offset):
        return offset, may_hide_light
    return offset, bool(np.linalg.norm(offset.clip(0)) > MATERIAL * size)


def _under_even_light(
    dark: Darkest, centred: Array, unit: float, noise: Noise, bright: Array, binning: int
) -> tuple[Array, bool]:
    """As `find_offset`, where the darkest part varies only by its noise."""
    clearest = np.argmax(bright**2 / noise.typical)  # the band whose range of light best shows the gain
    gains, across_bands = noise.gain.clip(1e-30), _gain_across_bands(dark, unit)
    rise = gains[clearest] * bright[clearest]  # of the variance, from the dark to the bright
    shows_gain = not noise.is_absent and rise > dark.variance[clearest]
    if across_bands:  # sharp edges pass for shot noise, and a narrow range of light shows none
        gains, shows_gain = np.full_like(gains, across_bands), True
    most_light = dark.variance / np.minimum(gains, gains[clearest]) if shows_gain else np.inf
    lowest = dark.raw.min()
    least = max(min(0, lowest), np.max(dark.raw - NOISE_SLACK * most_light))

    offset = dark.raw
    if least <= lowest + unit:
        shared = _offset_under_own_light(dark.raw / unit, centred, min(least, lowest) / unit)
        if shared is not None:
            offset = np.full_like(offset, unit * shared)
        elif across_bands or (shows_gain and _excess_is_light(dark, gains[clearest])):
            offset = np.full_like(offset, lowest)
    if noise.is_absent and not shows_gain:
        return offset, False
    is_noisy = MOST_NOISE_COUNTS**2 < binning**2 * dark.variance.min() < np.inf
    if is_noisy and (offset > FAR_ABOVE * bright).all() and bright.max() > LIKE_SIGNAL * unit:
        return offset, True
    if not shows_gain and rise < SOME_GAIN * dark.variance[clearest]:
        return offset, False
    gains = np.maximum(gains, gains[clearest])
    hidden = np.minimum(dark.usual_variance / gains - (dark.raw - offset), offset)
    photon, mean = gains * binning**2, unit * centred.mean(axis=1) + dark.raw - offset
    # A photon counter or a confocal's detector has no offset, and then its whole level has shot noise.
    is_all_light = (hidden > ALL_LIGHT * offset) & (hidden > np.maximum(photon, MATERIAL * mean))
    is_all_light &= dark.usual_variance < NOISIER * gains * dark.raw
    return offset, bool(is_all_light.all() or (hidden - MOST_READ * photon > MATERIAL * bright).all())


def _gain_across_bands(dark: Darkest, unit: float) -> float | None:
    """The slope of the bands' variances against their levels, if they rise with them as shot noise does."""
    variance = dark.usual_variance
    if dark.is_coloured or len(variance) < FEWEST_BANDS or np.ptp(dark.raw) < LIKE_SIGNAL * unit:
        return None
    if not 0 < NOISIER * variance.min() < variance.max() < np.inf:
        return None
    (levels, both), (_, variances) = np.cov(dark.raw, variance)
    return float(both / levels) if both > IN_LINE * np.sqrt(levels * variances) else None


def _offset_under_own_light(dark: Array, centred: Array, least: float) -> float | None:
    """One offset for all bands, if what it leaves of the dark level has the colours of the image's light.

    Autofluorescence can reach every pixel. All is in units of the noise.
    """
    centred = centred.astype(float)
    spread = centred @ centred.T / centred.shape[1]
    ridge = 1e-6 * spread.trace() / len(dark) + 1e-3  # for images with no noise, or few pixels
    inverse = np.linalg.inv(spread + ridge * np.eye(len(dark)))
    # The lowest of several noisy means lies below the truth. Each is over about a hundredth of the bins.
    most = dark.min() + min(1, 2 / np.sqrt(centred.shape[1] / 100))
    offset = np.clip(inverse.sum(axis=0) @ dark / inverse.sum(), least, most)
    light = dark - offset
    return float(offset) if light @ inverse @ light < LIKE_SIGNAL**2 else None


def _excess_is_light(dark: Darkest, gain: float) -> bool:
    """Whether the highest band is noisier than the lowest by the shot noise of their difference."""
    low, high = dark.raw.argmin(), dark.raw.argmax()
    shot, extra = gain * np.ptp(dark.raw), dark.variance[high] - dark.variance[low]
    is_noisier = dark.variance[high] > NOISIER * dark.variance[low]
    return bool(is_noisier and shot / NOISE_SLACK < extra < shot * NOISE_SLACK)
