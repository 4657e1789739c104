"""Telling a hot pixel from a structure by its neighbours: only the first is alone."""

from __future__ import annotations

from functools import partial

import numpy as np

from dyesplit.kernels import grain_for, in_parallel, kernel
from dyesplit.maps.flags import Flag
from dyesplit.maps.tables import Tables
from dyesplit.vocabulary import Array

_COMPANY = 3  # of the 8 neighbours. Two are a pair of hot pixels beside it, or a hot column
_SPILL = 0.2  # share of a spike that they must show. A lens spreads more of any point
_BATCH_VALUES = 2**18
_DOWN, _ALONG = np.delete(np.indices((3, 3)).reshape(2, -1) - 1, 4, axis=1)[:, :, None]

# A pixel that is hot whatever its colour:
_TOWERING = 60.0  # deviations by which it stands out, so that a twentieth of it would show beside it
_NEAR_SPILL, _FAR_SPILL = 0.05, 0.2  # shares of it that the pixels one and two steps away stay under
_DYE_MISFIT, _DYE_DEVIATIONS = 0.05, 3.0  # by which a point of one dye may differ from its spectrum
_DYE_LEAK = 0.1  # the least that such a spectrum has outside its peak band, for a length of 1
_SQUARE = np.indices((5, 5)).reshape(2, -1) - 2
_RINGS = np.abs(_SQUARE).max(axis=0)
_PEAK = np.uint8(128)  # marks a pixel in the flags until it has been judged


@np.errstate(over="ignore", invalid="ignore")  # a neighbour may be missing
def keep_only_lone_spikes(tables: Tables, pixels: Array, flags: Array) -> None:
    """Take HOT out of (..., y, x) flags where the neighbours in (band, ..., y, x) pixels share the spike."""
    if min(flags.shape[-2:]) < 2 or not np.bitwise_or.reduce(flags, axis=None) & Flag.HOT.value:
        return
    places, bands = np.flatnonzero(flags & Flag.HOT.value != 0), len(tables.bands)
    leaves = np.eye(bands) - (tables.mixing @ tables.unmixing)[:bands, :bands]

    signal_at, step = partial(_signal_at, tables, pixels), 1 + _BATCH_VALUES // bands
    for start in range(0, len(places), step):
        *plane, y, x = np.unravel_index(places[start : start + step], flags.shape)
        residual = signal_at(*plane, y, x) @ leaves
        rows, columns = _mirrored(y + _DOWN, flags.shape[-2]), _mirrored(x + _ALONG, flags.shape[-1])
        shown = np.einsum("npb,pb->np", signal_at(*plane, rows, columns), residual)
        is_shared = (shown > _SPILL * np.vecdot(residual, residual)).sum(axis=0) >= _COMPANY
        flags[*plane, y, x] &= ~(is_shared * np.uint8(Flag.HOT))


@np.errstate(over="ignore", invalid="ignore")
def flag_unspread_peaks(tables: Tables, pixels: Array, maps: Array, flags: Array) -> None:
    """Make HOT the only flag of each pixel that towers over its neighbours, as no point through a lens does.

    Its colour cannot show such a spike if a dye has the band to itself, or if it is in every band.
    """
    if min(flags.shape[-2:]) < 3 or not maps.size:
        return
    spectra = tables.spectra[: len(maps), : len(tables.bands)]
    dark = tables.read + tables.gain**2  # one photon counts as noise too
    least = _TOWERING / 2 * np.sqrt(spectra**2 @ dark) * tables.to_units[: len(maps)]
    planes, marks = maps.reshape(len(maps), -1, maps.shape[-1]), flags.reshape(-1, maps.shape[-1])
    mark = partial(_mark_peaks, planes, least.astype(np.float32), flags.shape[-2], marks)
    in_parallel(mark, len(marks), grain=grain_for(planes[:, 0].size))
    if flags.max() < _PEAK:
        return
    places, step = np.flatnonzero(flags >= _PEAK), 1 + _BATCH_VALUES // (len(_RINGS) * len(dark))
    flags.flat[places] &= ~_PEAK
    batches = np.array_split(places, 1 + len(places) * len(dark) // _BATCH_VALUES)
    places = np.concatenate([batch[_may_tower(tables, pixels, dark, batch)] for batch in batches])
    for start in range(0, len(places), step):
        *plane, y, x = np.unravel_index(places[start : start + step], flags.shape)
        rows, columns = y + _SQUARE[0, :, None], x + _SQUARE[1, :, None]
        ys, xs = _mirrored(rows, flags.shape[-2]), _mirrored(columns, flags.shape[-1])
        squares, is_within = _signal_at(tables, pixels, *plane, ys, xs), (ys == rows) & (xs == columns)
        is_hot = _is_unspread(squares, is_within, spectra, tables.gain, dark)
        flags.flat[places[start : start + step][is_hot]] = Flag.HOT.value


def _may_tower(tables: Tables, pixels: Array, dark: Array, places: Array) -> Array:
    """What `_is_unspread` implies of any two neighbours. That clears the noise of unbounded maps quickly."""
    *plane, y, x = np.unravel_index(places, pixels.shape[1:])
    middle, above, left = (
        _signal_at(tables, pixels, *plane, *at) for at in ((y, x), (abs(y - 1), x), (y, abs(x - 1)))
    )
    return np.asarray((middle - np.fmin(above, left) > (1 - _NEAR_SPILL) * _TOWERING * dark**0.5).any(axis=1))


def _is_unspread(squares: Array, is_within: Array, spectra: Array, gain: Array, dark: Array) -> Array:
    """Judge the middle of each square of (pixel, square, band) signal. One neighbour may be hot too."""
    around, within = np.median(squares[_RINGS == 2], axis=0), np.where(is_within[..., None], squares, -np.inf)
    (middle,), near, far = (np.sort(within[ring == _RINGS], axis=0) for ring in range(3))
    rise = middle - around
    is_alone = (near[-2] - around < _NEAR_SPILL * rise) & (far[-2] - around < _FAR_SPILL * rise)
    is_spike = is_alone & (rise**2 > _TOWERING**2 * (dark + gain * around.clip(0)))
    leaking = spectra[spectra.max(axis=1) ** 2 < 1 - _DYE_LEAK**2]
    power = np.vecdot(rise, rise)
    misfit = power - (rise @ leaking.T).max(axis=1, initial=0) ** 2
    is_dye = misfit < _DYE_MISFIT**2 * power + _DYE_DEVIATIONS**2 * (middle.clip(0) @ gain + dark.sum())
    return np.asarray(np.take_along_axis(is_spike, rise.argmax(axis=1)[:, None], axis=1)[:, 0] & ~is_dye)


@kernel
def _mark_peaks(maps: Array, least: Array, height: int, flags: Array, start: int, stop: int) -> None:
    """Mark the pixels with an amount far above that of three of their four neighbours."""
    width, three = flags.shape[1], np.float32(3)
    for y in range(start, stop):
        above = y - 1 if y % height else y + 1
        below = y + 1 if (y + 1) % height else y - 1
        marks = flags[y]
        for k in range(len(maps)):
            up, row, down, floor = maps[k, above], maps[k, y], maps[k, below], least[k]
            is_hit = False  # A quick test clears most rows. It is lopsided, so no two peaks hide each other.
            for left in range(width - 5):
                is_hit |= row[left + 2] > floor + row[left] + row[left + 5]
            for x in (0, 1, width - 3, width - 2, width - 1):
                if row[x] > floor + three * max(up[x], down[x]):
                    marks[x] |= _PEAK
                    is_hit = True
            for left in range(width - 2 if is_hit else 0):
                a, b, c, d = up[left + 1], down[left + 1], row[left], row[left + 2]
                second = max(min(max(a, b), max(c, d)), max(min(a, b), min(c, d)))
                marks[left + 1] |= _PEAK * np.uint8(row[left + 1] > floor + three * second)


def _signal_at(tables: Tables, pixels: Array, *at: Array) -> Array:
    raw = np.moveaxis(pixels, 0, -1)[at]
    return np.asarray((raw[..., tables.bands] - tables.reference) * tables.weights)


def _mirrored(positions: Array, size: int) -> Array:
    return np.asarray(size - 1 - np.abs(size - 1 - np.abs(positions)))
