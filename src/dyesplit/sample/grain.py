"""The noise of single pixels, for a mosaic that is binned.

Binning shrinks the noise and sharpens the specimen's edges, until those are all that its roughness shows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dyesplit import limits
from dyesplit.sample.noise import FEWEST_SITES, MEDIAN_SQUARE, SITES, Noise, fitted_noise
from dyesplit.vocabulary import Array

VALUES = 40_000  # at most so many neighbourhoods of 3 x 3 pixels, times bands
DARKEST = 0.02  # quantile of their means from which light is measured, as the rough baseline is
HOT = 50.0  # times the variance, past which a squared roughness is a hot pixel's
LIT, FEWEST_LIT = 5.0, 30  # deviations above the dark, and neighbourhoods so bright that show a gain
TEXTURED = 2.0  # times the gain of single pixels, past which that of blocks is put down to texture
DARK_SHARE, DARK_STEP = 0.25, 5  # of every so many blocks, which show how far binning shrinks the noise

_SECOND_DIFFERENCE = np.outer([1, -2, 1], [1, -2, 1]).ravel() / 6
_MEAN_AND_ROUGHNESS = np.array([np.full(9, 1 / 9), _SECOND_DIFFERENCE], np.float32)


@np.errstate(over="ignore", invalid="ignore")
def measure_grain(patches: Sequence[Array], watched: Array, ceilings: Array) -> Array:
    """(2, band): a pixel's gain and read variance in raw (band, y, x) patches. NaN where they do not show."""
    bands, height, width = patches[0].shape
    grain = np.full((2, bands), np.nan)
    sites = np.clip(VALUES // bands, FEWEST_SITES, SITES)
    step = max(3, round((len(patches) * height * width / sites) ** 0.5))
    if min(height, width) < 3:
        return grain
    grids = (sliding_window_view(patch, (3, 3), axis=(1, 2))[:, ::step, ::step] for patch in patches)
    squares = np.concatenate(
        [grid.transpose(0, 3, 4, 1, 2).reshape(bands, 9, -1) for grid in grids], axis=2, dtype=np.float32
    )[watched]
    highest, lowest = squares.max(axis=1), squares.min(axis=1)
    is_read = (highest < ceilings[watched, None]) & (np.maximum(highest, -lowest) < limits.MAX_MAGNITUDE)
    is_sound = is_read.all(axis=0) & (highest > lowest).any(axis=0)  # a border is flat
    if np.count_nonzero(is_sound) < FEWEST_LIT:
        return grain
    level, rough = (_MEAN_AND_ROUGHNESS @ squares).compress(is_sound, axis=2).swapaxes(0, 1)
    rank = int(DARKEST * level.shape[1])
    level = (level - np.partition(level, rank)[:, rank, None]).clip(0)
    noise = fitted_noise(rough, level)
    if noise and (is_hot := (rough**2 > HOT * noise.variance(level)).any(axis=0)).any():
        noise = fitted_noise(rough.compress(~is_hot, axis=1), level.compress(~is_hot, axis=1))
    if noise:
        shows_gain = np.count_nonzero(level > LIT * np.sqrt(noise.read)[:, None], axis=1) >= FEWEST_LIT
        grain[:, watched] = np.where(shows_gain, [noise.gain, noise.read], np.nan)
    return grain


def without_texture(noise: Noise, grain: Array, signal: Array, valid: Array) -> Noise:
    """The noise of a (band, y, x) signal of blocks, given a `grain` that was divided by a block's area."""
    gain, read = grain
    is_textured = noise.gain > TEXTURED * gain
    corners = [
        np.s_[y : valid.shape[0] - 1 + y : DARK_STEP, x : valid.shape[1] - 1 + x : DARK_STEP]
        for y in (0, 1)
        for x in (0, 1)
    ]
    whole = np.all([valid[corner] for corner in corners], axis=0)
    if not is_textured.any() or not (count := int(DARK_SHARE * np.count_nonzero(whole))):
        return noise
    # Noise that neighbours share, as after resampling, shrinks less. The darkest blocks show by how much.
    a, b, c, d = (signal[:, *corner][:, whole] for corner in corners)
    level, twist = (a + b + c + d) / 4, (a - b - c + d) / 2
    darkest = np.argpartition(level, count)[:, :count]
    level, twist = (np.take_along_axis(each, darkest, axis=1).astype(float) for each in (level, twist))
    expected = gain * level.mean(axis=1).clip(0) + read
    factor = np.fmax(np.median(twist**2, axis=1) / MEDIAN_SQUARE / expected, 1)
    is_textured &= factor * gain < noise.gain
    gain, read = np.where(is_textured, factor * grain, [noise.gain, noise.read])
    return Noise.floored(gain, read, noise.level)
