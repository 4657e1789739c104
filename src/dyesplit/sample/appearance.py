"""Whether an image looks like the modality that it was said to have.

Stains only take light, so a slide's palest spot is the brightest in every band, and its values crowd
towards that. Dyes only add light, each in its own places, and their values crowd towards the dark.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit import limits
from dyesplit.modality import Modality
from dyesplit.sample.binning import bin_side, binned
from dyesplit.sample.mosaic import Mosaic, spaced
from dyesplit.vocabulary import Array

MOST_BLOCKS, FEWEST_BLOCKS = 2000, 50
QUANTILES = np.array([0.002, 0.03, 0.5, 0.97, 0.998])
NOISY_BANDS = 0.2  # share of a cube's bands that have no say in its clearest spot
FLAT = 0.85  # `Looks.darkest` of an image with next to no picture
CLOUDED, CLEAR = 0.75, 0.95  # `Looks.clearest` under which it is no slide, and over which it may be glass
SPARSE, DIM, EVEN = 0.1, 0.35, 0.5  # `Looks.middle` of a few bright spots, of a dim field, and of no leaning
DENSEST = 0.4  # `Looks.typical` of the most heavily stained tissue
NO_FLOOR = 0.03  # `Looks.dark_tail` that is longer than a dark background's
NEUTRAL = 0.85  # the lowest band of white, over the highest

NOT_A_SLIDE = (
    "this image has no clear, bright background, as in fluorescence or a dark field: choose fluorescence, "
    "or if it is a slide, give the reading through bare glass as white (--white)"
)
NOT_FLUORESCENCE = (
    "this image is dark on a bright background, as a stained slide is: choose brightfield, "
    "or if it is fluorescence, give the reading with no light as offset (--offset)"
)


class Looks(NamedTuple):
    """How an image's light is spread, as shares."""

    middle: float  # of the range, that lies under the median,
    dark_tail: float  # within the darkest 3 %,
    bright_tail: float  # and within the brightest
    darkest: float  # of the brightest light
    typical: float  # of its band's brightest light, that the median spot has in its best band,
    clearest: float  # and that the clearest spot has in its worst
    is_white: bool  # whether the bands are red, green and blue, and their brightest light is neutral


def modality_doubt(mosaic: Mosaic, used: Array, modality: Modality) -> str | None:
    """Why the image may be of the other modality, if it may."""
    if (looks := _looks(mosaic, used)) is None or looks.darkest > FLAT:
        return None
    is_like_slide = looks.clearest > CLEAR and looks.typical > DENSEST
    if modality.is_density:
        is_dark = looks.middle < (SPARSE if is_like_slide else DIM)
        return NOT_A_SLIDE if is_dark or looks.clearest < CLOUDED else None
    is_bright = looks.middle > EVEN and looks.dark_tail > 2 * looks.bright_tail
    has_glass = is_like_slide and looks.dark_tail > NO_FLOOR and (is_bright or looks.is_white)
    return NOT_FLUORESCENCE if has_glass else None


def _looks(mosaic: Mosaic, used: Array) -> Looks | None:
    """From blocks, which gather photons. Those of only zeros may be a border, and are left out."""
    shown = np.isfinite(mosaic.peak)
    blocks, whole = binned(mosaic.raw, shown, bin_side(shown))
    spots = blocks.reshape(len(blocks), -1).take(spaced(whole, MOST_BLOCKS), axis=1)[used]
    sizes = np.abs(spots).max(axis=0)
    spots = spots.compress((sizes > 0) & (sizes < limits.MAX_MAGNITUDE), axis=1)
    if spots.shape[1] < FEWEST_BLOCKS:
        return None
    ranks = (QUANTILES * (spots.shape[1] - 1)).round().astype(int)
    lowest, low, median, high, highest = np.sort(spots.sum(axis=0))[ranks].tolist()
    if highest <= max(lowest, 0):
        return None
    tops = np.sort(spots)[:, ranks[-1]]
    shares = spots[tops > 0] / tops[tops > 0, None]
    spared = int(NOISY_BANDS * len(shares))
    worst = np.sort(shares, axis=0)[spared] if spared else shares.min(axis=0)
    middle, dark_tail, bright_tail = np.array([median - lowest, low - lowest, highest - high]) / (
        highest - lowest
    )
    return Looks(
        middle,
        dark_tail,
        bright_tail,
        darkest=lowest / highest,
        typical=np.sort(shares.max(axis=0))[ranks[2]],
        clearest=np.sort(worst)[ranks[-1]],
        is_white=len(tops) == 3 and tops.min() > NEUTRAL * tops.max(),
    )
