"""Bands and pixels that do not measure the specimen: dead, hot or padded ones."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import grain_for, in_parallel, kernel
from dyesplit.maps.border import widened
from dyesplit.modality import Modality
from dyesplit.sample.mosaic import Mosaic, is_full_white, spaced
from dyesplit.vocabulary import Array

GLANCE, FEWEST = 499, 16  # pixels that clear most bands of being dead, and fewest that can show one to be
UNLIT = 0.98  # a slide's band is dead if this share of it has no light
SPIKE = 4.0  # a hot pixel leads its neighbours by so many large steps between ordinary pixels,
SPILL = 6.0  # and by so many times their own lead over the pixels beyond
LARGE_STEP = 0.9  # the quantile of those steps
ALONE = 0.25  # in a block, it stands out by at least this share of what a lone pixel would
SMALLEST = 16  # side of an image in which hot pixels are sought
DARK_QUANTILES = (0.001, 0.05)  # of a band, which lie about 1.5 deviations of its dark noise apart
GAP = 5.0  # times that distance by which its values stay clear of 0, if 0 is no reading
MOST_LOST, CORNERS = 0.6, 0.2  # share of a band, and corners for each pixel of straight edge
PADDED = 0.01  # least share of a slide that counts as padding
FLAT = "the same value everywhere"  # why a blank band is left out


def dead_bands(mosaic: Mosaic, modality: Modality) -> dict[int, str]:
    """Bands that are mostly missing, never vary or get no light, unless the whole image is like that."""
    pixels = mosaic.raw.reshape(len(mosaic.raw), -1)
    shown = np.ravel(np.isfinite(mosaic.peak) & ~mosaic.has_empty)
    glance = pixels.take(spaced(shown, GLANCE), axis=1)
    present = np.isfinite(glance).sum(axis=1)
    dead = dict.fromkeys(np.flatnonzero(2 * present < present.max()).tolist(), "values are missing")
    if glance.shape[1] < FEWEST:
        return dead
    unlit = modality.is_unlit(glance).mean(axis=1) >= UNLIT
    flat = dict.fromkeys(np.flatnonzero(unlit).tolist(), "no light")
    for band in np.flatnonzero(np.fmax.reduce(glance, axis=1) == np.fmin.reduce(glance, axis=1)).tolist():
        if np.fmax.reduce(values := pixels[band, shown]) == np.fmin.reduce(values):
            flat[band] = FLAT
    return flat | dead if len(flat | dead) < len(pixels) - 1 else dead


def lost_parts(mosaic: Mosaic, used: Array) -> Array | None:
    """In and beside rectangles where a band is 0 although all its other values lie far above.

    That is how a lost chunk of a file reads. None if there is no such place.
    """
    lost = None
    for band in np.flatnonzero(used & (np.fmin.reduce(mosaic.raw[:, ::4], axis=(1, 2)) == 0)):
        plane = mosaic.raw[band]
        is_zero, is_read = plane == 0, np.isfinite(plane) & ~mosaic.has_empty
        if not 0 < np.count_nonzero(is_zero & is_read) < MOST_LOST * np.count_nonzero(is_read):
            continue
        if not _has_straight_edges(is_zero, is_read):
            continue
        near = widened(is_zero)
        rest = plane[is_read & ~near]
        lowest, low = np.quantile(rest, DARK_QUANTILES) if len(rest) >= FEWEST else (0, 0)
        if lowest > GAP * (low - lowest) > 0:
            lost = near if lost is None else lost | near
    return lost


def _has_straight_edges(area: Array, shown: Array) -> bool:
    """Whether few of the squares of 2 x 2 shown pixels on an area's outline are at a corner."""
    inside, seen = (
        each[1:, 1:] + each[1:, :-1] + each[:-1, 1:] + each[:-1, :-1]
        for each in (area.astype(np.uint8), shown.astype(np.uint8))
    )
    counts = np.bincount(inside[seen == 4], minlength=4)
    return bool(counts[1] + counts[3] <= CORNERS * counts[2])


def white_padding(mosaic: Mosaic, used: Array) -> Array:
    """Where a slide is pure white in every band: padding, or glass that is overexposed."""
    top = float(np.fmax.reduce(mosaic.peak, axis=None))
    white: Array = mosaic.peak == top
    if is_full_white(top, mosaic.full_scale) and np.count_nonzero(white) >= PADDED * white.size:
        for band in np.flatnonzero(used):
            white &= mosaic.raw[band] == top
        if np.count_nonzero(white) >= PADDED * white.size:
            return white
    return np.zeros_like(white)


def hot_pixels(signal: Array, mosaic: Mosaic, used: Array, modality: Modality) -> Array:
    """Where a pixel or two tower over their neighbours, as no image of a point through a lens does.

    The rim cannot be judged, so it counts as hot.
    """
    shape = signal.shape[1:]
    steps = np.abs(np.diff(signal[:: 1 + len(signal) // 8, :: 1 + shape[0] // 8]))
    steps = np.sort(steps[steps > 0])
    if min(shape) < SMALLEST or not steps.size:
        return np.zeros(shape, bool)
    sign = np.float32(modality.light_sign)
    least, leads = np.float32(SPIKE * steps[int(LARGE_STEP * steps.size)]), np.zeros(shape, np.float32)
    in_parallel(
        lambda start, stop: _spikes(signal, sign, least, start + 2, stop + 2, leads),
        shape[0] - 4,
        grain=grain_for(signal[:, 0].size),
    )
    hot: Array = leads > 0
    if mosaic.binning > 1:  # binning makes a spike of a small spot too, but that is spread within its block
        y, x = at = np.divmod(np.flatnonzero(hot), shape[1])  # np.nonzero is slow with two axes
        above_mean = mosaic.peak[at] - mosaic.raw[:, y, x][used].max(axis=0)
        hot[at] = above_mean >= ALONE * (mosaic.binning**2 - 1) * leads[at]
    hot[:2] = hot[-2:] = hot[:, :2] = hot[:, -2:] = True
    return hot


@kernel
def _spikes(signal: Array, sign: np.float32, least: np.float32, top: int, bottom: int, leads: Array) -> None:
    """Keep in `leads` each spike's greatest lead over its second brightest neighbour."""
    bands, _, width = signal.shape
    for band in range(bands):
        for y in range(top, bottom):
            far_up, up, row = signal[band, y - 2], signal[band, y - 1], signal[band, y]
            down, far_down, best = signal[band, y + 1], signal[band, y + 2], leads[y]
            for left in range(width - 4):
                x = left + 2
                a, b, c, d = sign * up[x], sign * down[x], sign * row[left + 1], sign * row[x + 1]
                near = max(min(max(a, b), max(c, d)), max(min(a, b), min(c, d)))
                far = min(min(sign * far_up[x], sign * far_down[x]), min(sign * row[left], sign * row[x + 2]))
                lead = sign * row[x] - near
                is_spike = (lead > least) & (lead > np.float32(SPILL) * (near - far))
                best[x] = np.fmax(best[x], lead * np.float32(is_spike))
