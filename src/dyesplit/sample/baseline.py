"""The signal where there is no dye: a camera's offset, or a slide's bare glass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.modality import Modality
from dyesplit.sample.binning import bin_side, binned
from dyesplit.sample.noise import MEDIAN_SQUARE, Noise, unshared
from dyesplit.sample.offset import Darkest, find_offset
from dyesplit.vocabulary import Array

EMPTIEST = 0.01  # share of the image that is taken as its emptiest part
BLANK_SHARE = 0.03  # least share of the image that a true blank covers, to within its noise and ripple
FEWEST_DIAGONALS = 50  # that measure a variance
DARK_SHARE, DARK_BINS = 0.1, 100  # the part whose noise is the dark level's, and the most bins used of it
LOW_PIXELS = 2  # of that part's may be dead
MOST_UNSHARED = 0.5  # share of its variance that other bands do not predict, if it is texture
WIDE_BLANK = 400  # pixels of a blank that could not be a smooth spot of the specimen


@dataclass(frozen=True)
class Emptiest:
    """An image's emptiest part."""

    signal: Array
    baseline_signal: Array  # the signal of no dye that it implies
    pixels: int  # that `signal` is the mean of
    blank_pixels: int  # that are like it, if it is a true blank, or else 0
    may_hide_light: bool = False  # its noise is that of more light than the baseline leaves in it

    @property
    def is_blank(self) -> bool:
        return self.blank_pixels > 0

    @property
    def is_wide_blank(self) -> bool:
        return self.blank_pixels >= WIDE_BLANK

    def contradicts(
        self, candidates: Array, tolerance: float, modality: Modality, *, fuller_too: bool
    ) -> bool:
        """Whether this part shows that no row of `candidates` is within `tolerance` of its baseline's signal.

        Dyes only add signal, so a part that is emptier is proof. A fuller one may be the specimen,
        unless it is featureless and fuller by the same amount in every band.
        """
        shifts = self.signal - candidates
        if (np.mean(np.minimum(shifts, 0) ** 2, axis=1) > tolerance**2 / 2).all():
            return True
        if shifts.min() > modality.rescaled_signal:
            return True
        degrees = np.degrees(np.arctan2(shifts.std(axis=1), shifts.mean(axis=1))).min()
        is_blank = self.is_wide_blank and degrees < modality.neutral_degrees
        is_offset = len(self.signal) > 2 and degrees < modality.flat_degrees
        return bool(fuller_too and shifts.mean(axis=1).min() > tolerance and (is_blank or is_offset))


def find_emptiest(
    signal: Array, valid: Array, noise: Noise, modality: Modality, rough_baseline: Array, binning: int
) -> Emptiest:
    """The emptiest part of a (band, y, x) signal that is measured from `rough_baseline`."""
    side = bin_side(valid)
    grid, whole = binned(signal, valid, side)
    if not whole.any():
        side, grid, whole = 1, signal, valid
    bins = grid.reshape(len(grid), -1).compress(whole.ravel(), axis=1)
    last = int(EMPTIEST * bins.shape[1])
    # Bins are ranked by their neighbours, so that their own noise cannot bias the level.
    fullness = _mean_of_neighbours(grid.sum(axis=0), whole)
    chosen = np.argpartition(fullness, last)[: last + 1]
    level = bins[:, chosen].mean(axis=1, dtype=float)

    unit = np.sqrt(noise.typical.mean()) / side  # of the noise in a bin
    bins -= level[:, None].astype(np.float32)
    bins /= np.float32(unit)
    reach = (2 * noise.shifted(level).read / side**2 + modality.blank_ripple**2).sum() / unit**2
    alike = int(np.count_nonzero(np.einsum("bp,bp->p", bins, bins) <= reach))
    baseline_signal, may_hide_light = level, False
    if not modality.blank_is_baseline and bins.shape[1] > 1:
        count = min(int(DARK_SHARE * len(fullness)), DARK_BINS)
        darkest = np.flatnonzero(whole)[np.argpartition(fullness, count)[:count]]
        at = np.divmod(darkest, whole.shape[1])
        dark = _darkest(signal, valid, at, side, level, rough_baseline)
        offset, may_hide_light = find_offset(dark, bins, unit, noise, binning)
        baseline_signal = offset - rough_baseline
    return Emptiest(
        level,
        baseline_signal,
        len(chosen) * side**2,
        alike * side**2 * (alike >= BLANK_SHARE * bins.shape[1]),
        may_hide_light,
    )


def _mean_of_neighbours(values: Array, whole: Array) -> Array:
    """At each whole bin, the mean of the whole ones around it, or its own value if there are none."""
    padded = np.zeros((2, whole.shape[0] + 2, whole.shape[1] + 2), np.float32)
    padded[:, 1:-1, 1:-1] = np.where(whole, values, 0), whole
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    total, count = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] - padded[:, 1:-1, 1:-1]
    return np.asarray(np.where(count > 0, total / np.maximum(count, 1), values)[whole])


def _darkest(
    signal: Array, valid: Array, bins: tuple[Array, Array], side: int, level: Array, rough_baseline: Array
) -> Darkest:
    """The bins at these rows and columns. Their noise is taken from the diagonals of 2 x 2 pixels."""
    y, x = (
        side * at[:, None] + steps.ravel()
        for at, steps in zip(bins, np.indices((side - 1,) * 2), strict=True)
    )
    whole = valid[y, x] & valid[y + 1, x] & valid[y, x + 1] & valid[y + 1, x + 1]
    y, x = y[whole], x[whole]
    if len(y) < FEWEST_DIAGONALS:
        unknown = np.full(len(signal), np.inf)
        return Darkest(level + rough_baseline, unknown, unknown, level + rough_baseline, False)
    twist = (signal[:, y, x] - signal[:, y + 1, x] - signal[:, y, x + 1] + signal[:, y + 1, x + 1]).astype(
        float
    ) / 2
    squares, middle = twist**2, len(y) // 2
    return Darkest(
        raw=level + rough_baseline,
        variance=squares.mean(axis=1),
        usual_variance=np.partition(squares, middle)[:, middle] / MEDIAN_SQUARE,
        lowest=np.partition(signal[:, y, x], LOW_PIXELS)[:, LOW_PIXELS] + rough_baseline,
        is_coloured=bool(np.median(unshared(twist)) < MOST_UNSHARED),
    )
