"""A slide's white level from its palest spots, however little bare glass there is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.sample.binning import binned
from dyesplit.vocabulary import Array

# A histogram of mean density over 3 x 3 pixels, which does not change when a tile is turned.
STEP = 0.001
DENSITIES = np.arange(-1, 2, STEP) + STEP / 2
PALEST, FEWEST = 0.001, 9  # share of the pixels, and least number, that count as the palest
RIPPLE, CLIMBS = 0.005, 3  # density by which glass varies, and steps from the palest towards its mode
PALE_TISSUE = (0.05, 0.5)  # the quantiles between which pixels give the colour of pale tissue

# What is expected of an RGB image's glass, in density below the file's full scale: share, mean, deviation.
# The rows are a scanner (241 of 255), a camera (205), and values on an unknown scale.
WHITES = np.array([[0.75, 0.025, 0.014], [0.23, 0.095, 0.06], [0.02, 0.5, 1.0]])
CASTS = np.array([[0.95, 0.006], [0.05, 0.04]])  # share and deviation of its tint: white-balanced, or not
STAINS = np.linspace(0, 0.9, 50) ** 2  # the densities of stain that the palest spots might hold
THIN_STAIN = 0.05  # the mean of those, before the spots are seen
STAIN_PRIOR = np.gradient(STAINS) / THIN_STAIN / (1 + STAINS / THIN_STAIN) ** 2
COLOUR_ERROR = 0.15  # by which that stain's colour may differ from the pale tissue's, per unit of density
PLATEAU = 0.015  # where this share of the pixels is as pale as the palest, they are as likely glass as not

# A plateau is a featureless part of one colour. In density, between the means of blocks:
SMOOTH, ONE_COLOUR = 0.01, 0.03  # from a block to its neighbours, and to the plateau's median
WIDE, FEWEST_BLOCKS = 0.12, 50  # the least share of the blocks that it covers, and their least number
UNTEXTURED = 0.6  # of its blocks that are within twice SMOOTH, the share within it. Even tissue has fewer
SURROUNDS = 0.7  # share of the image's edge

# In a cube, whose lamp is unknown:
TAIL = (0.004, 0.03)  # quantiles of the spots' density, between which glass is level and tissue rises
CHANCE = 2.0  # standard errors by which noise alone sets those apart
LEAST_RISE = 0.003  # mean density by which they may differ on glass
RISES = 3.0  # the glass may lie so many such rises past them
BARE = 0.015  # a slide whose typical spot has less mean density than this is nearly all glass


class Palest(NamedTuple):
    """A slide's palest spots."""

    signal: Array  # (band,)
    share: float  # of the pixels that are as pale
    tissue: Array  # (band,): the mean signal of pale tissue


class Plateau(NamedTuple):
    """A slide's wide and featureless part."""

    signal: Array  # (band,)
    surrounds: bool  # whether it lies all round the rest, as the field does round a cell


def find_plateau(blocks: Array, whole: Array) -> Plateau | None:
    """From the (band, y, x) density of blocks. None if there is none, or if a paler part is smooth too."""
    grey = np.where(whole, blocks.mean(axis=0), np.nan)
    middle, inner = grey[1:-1, 1:-1], whole[1:-1, 1:-1]
    neighbours = np.array([grey[:-2, 1:-1], grey[2:, 1:-1], grey[1:-1, :-2], grey[1:-1, 2:]])
    steps = np.abs(neighbours - middle).max(axis=0)
    smooth = steps < SMOOTH
    fewest = max(WIDE * np.count_nonzero(inner), FEWEST_BLOCKS)
    if np.count_nonzero(smooth) < fewest:
        return None
    colours = blocks[:, 1:-1, 1:-1]
    signal = np.median(colours[:, smooth], axis=1)
    alike = inner & (np.abs(colours - signal[:, None, None]).max(axis=0) < ONE_COLOUR)
    has_paler = np.count_nonzero(smooth & (middle < signal.mean() - ONE_COLOUR)) > PLATEAU * smooth.size
    nearly = np.count_nonzero(alike & (steps < 2 * SMOOTH))
    if has_paler or np.count_nonzero(smooth & alike) < max(fewest, UNTEXTURED * nearly):
        return None
    edge = inner.copy()
    edge[1:-1, 1:-1] = False
    return Plateau(signal, bool(np.count_nonzero(alike & edge) > SURROUNDS * np.count_nonzero(edge)))


def find_palest(signal: Array, valid: Array) -> Palest | None:
    """The palest spots of a (band, y, x) density; None if no 3 x 3 pixels are all valid."""
    sums = np.zeros((len(DENSITIES) + 1, len(signal) + 1))  # the last bin takes invalid pixels
    _histogram(signal, valid, sums)
    return _palest(sums[:-1, -1], sums[:-1, :-1])


def palest_of_spots(signal: Array) -> Palest | None:
    """The palest of (band, spot) densities that are each a mean of 3 x 3 pixels; None if there are none."""
    bins = ((signal.mean(axis=0) - DENSITIES[0]) / STEP + 0.5).clip(0, len(DENSITIES) - 1).astype(np.intp)
    counts, *sums = (np.bincount(bins, weights, len(DENSITIES)) for weights in (None, *signal))
    return _palest(counts, np.transpose(sums))


def _palest(counts: Array, sums: Array) -> Palest | None:
    """From the number of spots in each bin of DENSITIES, and their (bin, band) summed signal."""
    filled = np.flatnonzero(counts)
    if not len(filled):
        return None
    densities, counts, sums = DENSITIES[filled], counts[filled], sums[filled]
    ranks = np.cumsum(counts)
    total = ranks[-1]

    def between(low: float, high: float) -> Array:
        """The share of each bin that lies between two ranks."""
        return np.asarray((ranks.clip(low, high) - (ranks - counts).clip(low, high)) / counts)

    weights = between(0, max(PALEST * total, FEWEST))
    for _ in range(CLIMBS):  # noise and sharpening make the very palest pixels paler than the glass
        distance = (densities - (densities * weights) @ counts / (weights @ counts)) / RIPPLE
        weights = np.exp(-(distance**2) / 2) + 1e-9 * weights
    pale = between(PALE_TISSUE[0] * total, PALE_TISSUE[1] * total)
    return Palest(
        weights @ sums / (weights @ counts), weights @ counts / total, pale @ sums / (pale @ counts)
    )


def stain_in_palest(signal: Array, valid: Array, variance: Array) -> float:
    """The stain that a cube's palest spots may hold, as a share of what the typical spot has beyond them.

    Glass has one colour, while stain varies from spot to spot. `signal` is the (band, y, x) density, and
    `variance` a pixel's in each band.
    """
    side = min(3, *valid.shape)
    grid, whole = binned(signal, valid, side)
    spots = grid.reshape(len(grid), -1).compress(whole.ravel(), axis=1)
    if spots.shape[1] < FEWEST / TAIL[1]:
        return 0.0
    first, last = (max(FEWEST, int(share * spots.shape[1])) for share in TAIL)
    order = np.argsort(spots.sum(axis=0))
    palest, paler = (spots[:, ranks].mean(axis=1) for ranks in (order[:first], order[last : last + first]))
    colour = spots.mean(axis=1) - palest
    if colour.mean() < BARE:
        return 0.0
    tint = colour - colour.mean()  # uneven light is grey, and has no say
    measure = tint / (tint @ tint + 1e-30)
    rise = abs(measure @ (paler - palest)) - CHANCE * np.sqrt(2 * measure**2 @ variance / first) / side
    return float(RISES * rise * (rise * colour.mean() > LEAST_RISE))


def rgb_white(palest: Array, tissue: Array, share: float, full_scale: float) -> tuple[Array, float]:
    """The expected white level, and its deviation in density, given the raw colours of a `Palest`.

    The palest spots are glass under some stain of the tissue's colour. Each amount of stain implies a
    white, and is weighted by how usual that white's brightness and tint are.
    """
    density, colour = np.log10(full_scale / palest), np.log10(palest / tissue).clip(0) + 1e-4
    implied = density - np.outer(STAINS, colour / colour.mean())
    level = implied.mean(axis=1)
    tint, blur = implied - level[:, None], (COLOUR_ERROR * STAINS) ** 2

    prior = STAIN_PRIOR.copy()
    prior[0] += (share / PLATEAU) ** 4
    white_share, white_mean, white_deviation = WHITES.T[:, :, None, None]  # axes: white, cast, stain
    cast_share, cast_deviation = CASTS.T[:, :, None]
    level_variance, tint_variance = white_deviation**2 + blur / 3, cast_deviation**2 + blur
    misfit = (level - white_mean) ** 2 / level_variance + (tint**2).sum(axis=1) / tint_variance
    chance = prior * white_share * cast_share / np.sqrt(level_variance) / tint_variance
    chance *= np.exp((misfit.min() - misfit) / 2)
    chance /= chance.sum()

    levels = white_mean + (level - white_mean) * white_deviation**2 / level_variance
    mean = (chance * levels).sum()
    kept_tint = (chance * cast_deviation**2 / tint_variance).sum(axis=(0, 1)) @ tint
    white = np.maximum(palest, np.minimum(full_scale * 10 ** -(mean + kept_tint), full_scale))
    return white, float(np.sqrt((chance * (levels - mean) ** 2).sum()))


@kernel
def _histogram(signal: Array, valid: Array, sums: Array) -> None:
    """Add each pixel's signal, and 1, to the bin of its neighbourhood's mean density."""
    bands, height, width = signal.shape
    rows, columns, bins = (
        np.empty((3, width), np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.uint32),
    )
    scale, first = np.float32(1 / (9 * bands * STEP)), np.float32(DENSITIES[0] / STEP - 0.5)
    for y in range(height):
        row = rows[y % 3]
        for x in range(width):
            row[x] = np.float32(0) if valid[y, x] else np.float32(1e30)
        for band in range(bands):
            for x in range(width):
                row[x] += signal[band, y, x]
        if y < 2:
            continue
        for x in range(width):
            columns[x] = rows[0, x] + rows[1, x] + rows[2, x]
        for x in range(width - 2):
            place = (columns[x] + columns[x + 1] + columns[x + 2]) * scale - first
            bins[x] = np.uint32(min(max(place, np.float32(0)), np.float32(len(sums) - 1)))
        for x in range(width - 2):
            sums[bins[x], bands] += 1
        for band in range(bands):
            values = signal[band, y - 1, 1:]
            for x in range(width - 2):
                sums[bins[x], band] += values[x]
