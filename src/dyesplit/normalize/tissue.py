"""A bounded sample of a tile or slide: its white level, and the densities of its stained spots."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from dyesplit.errors import InputError
from dyesplit.inputs.padding import without_padding
from dyesplit.modality import BRIGHTFIELD
from dyesplit.sample.glass import PLATEAU, palest_of_spots, rgb_white
from dyesplit.vocabulary import Array

FULL_SCALE = 255
SPOT = 3  # pixels a side. Their mean has little noise, and depends little on a scanner's sharpness
SPOTS = 2**13  # taken from an image of up to SPOTS * PIXELS_PER_SPOT pixels
PIXELS_PER_SPOT, MOST_SPOTS = 128, 2**17
MOST_POOLED = 2**20  # spots of many tiles, past which they are thinned out
WINDOW, WINDOW_SPOTS = 96, 256  # pixels a side that are read at each place of a lazy slide, and spots taken
WINDOWS = 256, 512, 1024, 2048, 4096  # read by the end of each round: a biopsy may cover 1 % of its slide
ENOUGH_SPOTS = 50_000  # of tissue, to stop at
FAINT_DENSITY = 0.018  # mean over the bands, at which a spot is as likely glass as tissue
FAINT_COLOUR = 0.01  # the same for its departure from grey: shading, dust and black ink are no stain
# A tile that is all one stain has no glass. These run from densities that glass may have to those that it
# cannot: in its darkest band, between any two, and in green beyond the others, as lamps are not pink.
DIM_GLASS, TINTED_GLASS, PINK_GLASS = (0.25, 0.35), (0.13, 0.2), (0.02, 0.04)
USUAL_WHITE = 241
WIDE_GLASS = 0.2  # share of the spots. In narrower gaps, a pink tint is taken for a film of stain
PINK_FILM = np.array([0.3, 1, 0.3])  # that film's colour, as density
LARGEST_PLATEAU = 3 * PLATEAU  # beyond this, evenness is no further sign of glass: colloid is even too

# Steps of a sequence that covers a plane evenly wherever it is cut off: powers of 1 / the plastic number.
_EVEN_STEPS = 1.324717957244746 ** np.array([-1.0, -2.0])
_PINKNESS = np.array([-0.5, 1, -0.5])


class Tissue(NamedTuple):
    """An image's spots, without those that are plainly glass."""

    white: Array  # (3,) raw values of bare glass
    density: Array  # (3, spot)
    hue: Array  # (3, spot): the density over its sum
    weight: Array  # (spot,): from 0 for glass to 1 for stained tissue


def spots_in(planes: Any) -> Array:
    """(3, spot) raw values, evenly spread over a (3, y, x) NumPy or Dask array."""
    if isinstance(planes, np.ndarray):
        planes = without_padding(planes)
        return _grid_of_spots(planes, min(max(planes.size // 3 // PIXELS_PER_SPOT, SPOTS), MOST_SPOTS))
    if planes.size // 3 <= WINDOWS[2] * WINDOW**2:
        return spots_in(planes.compute())
    found: list[Array] = []
    for windows in _windows_of(planes):
        found += [_grid_of_spots(window, WINDOW_SPOTS) for window in windows]
        if _tissue_in(np.hstack(found)).weight.sum() > ENOUGH_SPOTS:
            break
    return np.hstack(found)


def pooled_tissue(images: Iterable[Any]) -> Tissue:
    """Of the planes of one image, or of any number of tiles that share one white level."""
    samples: list[Array] = []
    held, step = 0, 1
    for image in images:
        samples.append(spots_in(image)[:, ::step].copy())
        held += samples[-1].shape[1]
        if held > MOST_POOLED:
            samples, held, step = [np.hstack(samples)[:, ::2]], held // 2, 2 * step
    if not samples:
        raise InputError("no image was given; give at least one")
    return _tissue_in(np.hstack(samples))


def _tissue_in(spots: Array) -> Tissue:
    white = white_level(spots)
    density = BRIGHTFIELD.signal_from_raw(spots, white)
    density = density.compress(density.sum(axis=0) > 1.5 * FAINT_DENSITY, axis=1)
    mean = density.mean(axis=0)
    colour = np.sqrt(np.square(density - mean).sum(axis=0))
    return Tissue(
        white, density, density / (3 * mean), past(mean, FAINT_DENSITY) * past(colour, FAINT_COLOUR)
    )


def past(values: Array, threshold: float) -> Array:
    """A smooth step from 0 to 1 for values of 0 or more, so that like images get like weights."""
    power = np.square(np.square(values / np.float32(threshold)))
    return np.asarray(power / (1 + power))


def white_level(spots: Array) -> Array:
    """The (3,) raw values of bare glass, whether or not the spots show any."""
    full = np.full(3, float(FULL_SCALE))
    palest = palest_of_spots(BRIGHTFIELD.signal_from_raw(spots, full))
    if palest is None:
        return full
    raw, tissue = (BRIGHTFIELD.raw_from_signal(each, full) for each in (palest.signal, palest.tissue))
    white, _ = rgb_white(raw, tissue, min(palest.share, LARGEST_PLATEAU), FULL_SCALE)
    density = np.log10(FULL_SCALE / white.astype(float).clip(1))
    doubt = max(
        np.interp(density.max(), DIM_GLASS, (0, 1)),
        np.interp(np.ptp(density), TINTED_GLASS, (0, 1)),
        np.interp(_PINKNESS @ density, PINK_GLASS, (0, 1)),
    )
    film = (
        max(_PINKNESS @ density, 0) / (_PINKNESS @ PINK_FILM) * (1 - past(np.array(palest.share), WIDE_GLASS))
    )
    cleared = FULL_SCALE * 10 ** -(density - film * PINK_FILM).clip(0)
    return np.asarray((1 - doubt) * cleared + doubt * max(white.max(), USUAL_WHITE))


def _grid_of_spots(planes: Array, count: int) -> Array:
    """About so many spots. Those with pure white or black in them may be padding, and are left out."""
    side = min(SPOT, *planes.shape[1:])
    step = max(side, round(math.sqrt(planes.size / 3 / count)))
    rows, columns = (size - side + 1 for size in planes.shape[1:])
    grids = [
        planes[:, y : y + rows : step, x : x + columns : step] for y, x in product(range(side), repeat=2)
    ]
    parts = np.array(grids, order="C").reshape(side**2, 3, -1)
    is_padding = ((parts.min(axis=1) == FULL_SCALE) | (parts.max(axis=1) == 0)).any(axis=0)
    return np.asarray(parts.sum(axis=0, dtype=np.uint16).compress(~is_padding, axis=1) / np.float32(side**2))


def _windows_of(planes: Any) -> Iterator[list[Array]]:
    """Rounds of windows at full resolution, as a pyramid's levels blur nuclei into their surroundings."""
    from dyesplit.sample.reading import read_all

    room = np.maximum(np.subtract(planes.shape[1:], WINDOW), 0)
    for first, last in pairwise([0, *WINDOWS]):
        corners = ((0.5 + np.arange(first, last)[:, None] * _EVEN_STEPS) % 1 * room).astype(int).tolist()
        yield read_all(
            planes, [(slice(None), slice(y, y + WINDOW), slice(x, x + WINDOW)) for y, x in corners]
        )
