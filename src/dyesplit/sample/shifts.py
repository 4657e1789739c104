"""Small shifts between bands, measured from the fine detail that they share."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.kernels import grain_for, in_parallel, kernel
from dyesplit.maps.alignment import Alignment
from dyesplit.maps.border import Border
from dyesplit.modality import Modality
from dyesplit.sample.drawing import spread
from dyesplit.sample.noise import unshared
from dyesplit.sample.reading import read_squares
from dyesplit.sample.screening import CLEAR_OF_ZERO
from dyesplit.vocabulary import Array

SIDE, GLANCE_STEP, GLANCE_BANDS = 32, 4, 6  # a window's side, and the grid and bands by which it is chosen
PLACES, WINDOWS, FEWEST_WINDOWS = 128, 32, 8  # windows that are glanced at, measured, and needed
ALL_PAIRS = 6  # with more bands, only neighbours are compared, in half as many windows
REACH = 4  # pixels; a peak of correlation must lie within this. `_correlate` takes its 9 lags in threes

# What makes the evidence for a pair of bands clear
CORRELATION, SIGNIFICANCE = 0.2, 5.0  # of their detail at the peak, and that in standard errors
FAINT_CORRELATION, FAINT_SIGNIFICANCE = 0.05, 2.5  # the same, for a dye that is in few of the windows
TROUGH = 0.6  # of the peak; a deeper trough shows structures that lie side by side
PRECISION = 0.2  # pixels of standard error, from the scatter between windows
BLOCK, BEST_BLOCKS = 8, 0.985  # the side of a block, and the quantile of those where one dye is alone
COPY, GAIN = 0.9, 0.75  # their correlation once lined up, and the most that is left of what it lacked
FEW_COPY = 0.7  # in place of COPY with few bands, where a weak leak may be all that two share

DRIFT = 1.0  # pixels by which many slight shifts must add up
LEAST_SHIFT, LEAST_MOVE = 0.3, 0.1  # pixels: some band is off by the first, and then the second is worth it

_TAPER = np.sin(np.pi * (np.arange(SIDE - 4) + 0.5) / (SIDE - 4)).astype(np.float32)


class Link(NamedTuple):
    """How far one band's picture lies from another's, in pixels."""

    first: int
    second: int
    shift: Array  # (y, x)
    error: float
    is_strong: bool


def measure_shifts(image: xr.DataArray, ignored: Collection[int] = ()) -> Array | None:
    """(band, 2): how far down and to the right each band lies; None unless some band is clearly off.

    A dye that shows in two bands draws the same detail in both, displaced alike all over the image.
    """
    bands = [band for band in range(len(image)) if band not in ignored]
    if len(bands) < 2 or min(image.shape[-2:]) < SIDE:
        return None
    few = len(bands) <= ALL_PAIRS
    windows = _busiest_windows(image, bands, WINDOWS if few else WINDOWS // 2)
    if windows.shape[-1] < FEWEST_WINDOWS:
        return None
    pairs = np.array(list(combinations(range(len(bands)), 2) if few else pairwise(range(len(bands)))))
    detail = _laplacian(windows)
    _tame(detail, _TAPER)
    links = _links(_correlations(detail, pairs), pairs)
    links = [link for link in links if few or link.is_strong]  # noise gives a cube's dark bands faint ones
    slight = [link for link in links if np.hypot(*link.shift) <= LEAST_SHIFT]
    if large := _copies(windows, links):  # even a faint link tells which of two bands is the one that is off
        found = _band_shifts(slight + large, len(bands), LEAST_SHIFT)
    else:
        found = _band_shifts([link for link in slight if link.is_strong], len(bands), DRIFT)
    if found is None or not _explains_more(windows, found):
        return None
    shifts = np.zeros((len(image), 2))
    shifts[bands] = found
    return shifts


def alignment_for(
    shifts: Array,
    modality: Modality,
    baseline: Array,
    read: Array | None,
    ceilings: Array,
    border: Border | None,
) -> Alignment:
    """What undoes these shifts. Zeros are a border too, unless the offset is within the `read` noise of 0."""
    deviation = 0 if read is None else np.sqrt(np.median(read))
    black = np.zeros(
        (int(modality.is_density or np.median(baseline) > CLEAR_OF_ZERO * max(deviation, 1)), len(shifts))
    )
    return Alignment(shifts, ceilings, black if border is None else np.concatenate([black, border.values]))


def shift_note(shifts: Array) -> str:
    """What was corrected, for the user."""
    moved, sizes = np.flatnonzero(shifts.any(axis=1)), np.hypot(*shifts.T)
    if len(moved) > 1:
        return (
            f"Bands {', '.join(map(str, moved))} lay up to {sizes.max():.1f} pixels off, and were lined up."
        )
    down, right = shifts[moved[0]]
    where = f"{down:+.1f} in y, {right:+.1f} in x"
    return f"Band {moved[0]} lay {sizes.max():.1f} pixels off ({where}), and was lined up."


def agreed_shifts(measured: Sequence[Array | None]) -> Array | None:
    """The shifts that at least half of several images show."""
    found = [shifts for shifts in measured if shifts is not None]
    if not found:
        return None
    median = np.median(found, axis=0)
    alike = sum(np.abs(shifts - median).max() < LEAST_SHIFT for shifts in found)
    return median if 2 * alike >= len(measured) and median.any() else None


@np.errstate(over="ignore", invalid="ignore")
def _busiest_windows(image: xr.DataArray, bands: list[int], count: int) -> Array:
    """(band, y, x, window): the raw pixels of those with the most contrast."""
    corners = spread(image.shape[1:], (SIDE, SIDE), None, PLACES)
    if len(corners) > count:
        glances = read_squares(image.data[:: 1 + len(image) // GLANCE_BANDS], corners, SIDE, GLANCE_STEP)
        contrast = np.nan_to_num(glances.astype(np.float32).std(axis=(2, 3)), posinf=0)
        worth = np.sqrt(contrast / (contrast.mean(axis=1, keepdims=True) + 1e-30)).sum(axis=0)
        corners = corners[np.sort(np.argsort(-worth)[:count])]
    squares = read_squares(image.data, corners, SIDE)
    squares = squares if len(bands) == len(image) else squares[bands]
    return np.array(np.moveaxis(squares, 1, -1), np.float32, order="C")


def _laplacian(windows: Array) -> Array:
    """The fine detail of (band, y, x, window) pixels: 4 narrower, and 0 where any is missing."""
    detail = np.empty((len(windows), SIDE - 4, SIDE - 4, windows.shape[-1]), np.float32)
    _smoothed_laplacian(_in_rows(windows), windows.shape[-1], _in_rows(detail))
    return detail


def _in_rows(windows: Array) -> Array:
    """(band, y, x and window). Reshaping within a kernel is slow to compile."""
    return windows.reshape(*windows.shape[:2], -1)


@kernel
def _smoothed_laplacian(windows: Array, count: int, detail: Array) -> None:
    bands, side, _ = detail.shape
    rows = np.empty((side + 2, (side + 4) * count), np.float32)
    smooth = np.empty((side + 2, (side + 2) * count), np.float32)
    for band in range(bands):
        raw, fine = windows[band], detail[band]
        for y in range(side + 2):
            up, middle, down, row = raw[y], raw[y + 1], raw[y + 2], rows[y]
            for at in range(len(row)):
                row[at] = up[at] + middle[at] + middle[at] + down[at]
            centre, right, target = row[count:], row[2 * count :], smooth[y]
            for at in range(len(target)):
                target[at] = row[at] + centre[at] + centre[at] + right[at]
        for y in range(side):
            up, down, target = smooth[y, count:], smooth[y + 2, count:], fine[y]
            left, centre, right = smooth[y + 1], smooth[y + 1, count:], smooth[y + 1, 2 * count :]
            for at in range(len(target)):
                value = np.float32(4) * centre[at] - up[at] - down[at] - left[at] - right[at]
                target[at] = value if abs(value) < limits.MAX_MAGNITUDE else np.float32(0)


@kernel
def _tame(detail: Array, taper: Array) -> None:
    """Keep a few strong edges from deciding, taper each window, and scale it to length 1."""
    bands, side, _, count = detail.shape
    sizes, powers = np.empty(count, np.float32), np.empty(count, np.float32)
    for band in range(bands):
        fine = detail[band]
        for n in range(count):
            sizes[n] = powers[n] = 1e-30
        for y in range(side):
            for x in range(side):
                for n in range(count):
                    sizes[n] += abs(fine[y, x, n]) / np.float32(side * side)
        for y in range(side):
            for x in range(side):
                for n in range(count):
                    value = (
                        fine[y, x, n] / (abs(fine[y, x, n]) + np.float32(2) * sizes[n]) * taper[y] * taper[x]
                    )
                    fine[y, x, n] = value
                    powers[n] += value * value
        for n in range(count):
            sizes[n] = np.float32(1) / np.sqrt(powers[n])
        for y in range(side):
            for x in range(side):
                for n in range(count):
                    fine[y, x, n] *= sizes[n]


def _correlations(detail: Array, pairs: Array) -> Array:
    """(pair, y lag, x lag, window): the sums of products of (band, y, x, window) detail."""
    bands, side, _, count = detail.shape
    framed = np.zeros((bands, side + 2 * REACH, side + 2 * REACH, count), np.float32)
    framed[:, REACH:-REACH, REACH:-REACH] = detail
    sums = np.empty((len(pairs), 2 * REACH + 1, 2 * REACH + 1, count), np.float32)
    in_parallel(
        lambda start, stop: _correlate(
            _in_rows(detail), _in_rows(framed), pairs[start:stop], sums[start:stop]
        ),
        len(pairs),
        grain=grain_for(detail[0].size * (2 * REACH + 1)),
    )
    return sums


@kernel
def _correlate(detail: Array, framed: Array, pairs: Array, sums: Array) -> None:
    """Four rows and three lags in y are taken at once, which loads a third as many values."""
    side, (_, lags, _, count) = detail.shape[1], sums.shape
    lines = np.empty((3, side * count), np.float32)
    for pair in range(len(pairs)):
        first, second = detail[pairs[pair, 0]], framed[pairs[pair, 1]]
        for dy in range(0, lags, 3):
            for dx in range(lags):
                lines[:] = 0
                for y in range(0, side, 4):
                    a, b, left = first[y:], second[y + dy :], np.uintp(dx * count)
                    for at in range(side * count):
                        a0, a1, a2, a3, to = a[0, at], a[1, at], a[2, at], a[3, at], left + np.uintp(at)
                        b0, b1, b2, b3, b4, b5 = b[0, to], b[1, to], b[2, to], b[3, to], b[4, to], b[5, to]
                        lines[0, at] += a0 * b0 + a1 * b1 + a2 * b2 + a3 * b3
                        lines[1, at] += a0 * b1 + a1 * b2 + a2 * b3 + a3 * b4
                        lines[2, at] += a0 * b2 + a1 * b3 + a2 * b4 + a3 * b5
                for lag in range(3):
                    for n in range(count):
                        total = np.float32(0)
                        for x in range(side):
                            total += lines[lag, np.uintp(x * count + n)]
                        sums[pair, dy + lag, dx, n] = total


def _links(correlations: Array, pairs: Array) -> list[Link]:
    """The pairs whose correlation has one clear peak, in the same place in every window."""
    count, width, _, windows = correlations.shape
    overlap = np.cos(np.pi * np.arange(-REACH, REACH + 1) / (SIDE - 4))  # of two tapers
    means = correlations.mean(axis=-1).reshape(count, -1)
    y, x = np.divmod(means.argmax(axis=1), width)
    heights = means.max(axis=1)
    clear = (heights > FAINT_CORRELATION) & (-means.min(axis=1) < TROUGH * heights)
    clear &= (np.minimum(y, x) > 0) & (np.maximum(y, x) < width - 1)
    if not (clear & ((heights > CORRELATION) | (y != REACH) | (x != REACH))).any():
        return []
    steps = np.arange(-1, 2)
    y, x, pairs = y[clear, None, None] + steps[:, None], x[clear, None, None] + steps, pairs[clear]
    near = correlations[np.flatnonzero(clear)[:, None, None], y, x] / (overlap[y] * overlap[x])[..., None]

    peaks = near[:, 1, 1]
    significance = peaks.mean(axis=1) * windows**0.5 / peaks.std(axis=1).clip(1e-30)
    strong = (heights[clear] > CORRELATION) & (significance > SIGNIFICANCE)
    near = near * (peaks.clip(0) / (1.1 - peaks.clip(0, 1) ** 2))[:, None, None]  # by each window's precision
    slopes = np.stack([near[:, 2, 1] - near[:, 0, 1], near[:, 1, 2] - near[:, 1, 0]], axis=1) / 2
    down, across = (
        (2 * near[:, 1, 1] - near[:, 0, 1] - near[:, 2, 1]),
        (2 * near[:, 1, 1] - near[:, 1, 0] - near[:, 1, 2]),
    )
    twist = (near[:, 0, 2] + near[:, 2, 0] - near[:, 0, 0] - near[:, 2, 2]) / 4
    curvatures = np.moveaxis(np.array([[down, twist], [twist, across]]), 2, 0)  # (pair, 2, 2, window)
    total = curvatures.sum(axis=-1)
    inverse = np.linalg.pinv(total)
    fractions = np.einsum("pij,pjw->pi", inverse, slopes)
    pulls = inverse @ (slopes - np.einsum("pijw,pj->piw", curvatures, fractions))
    errors = np.sqrt((pulls**2).sum(axis=(1, 2)))
    shifts = np.stack([y[:, 1, 0], x[:, 0, 1]], axis=1) - REACH + fractions
    sound = (significance > FAINT_SIGNIFICANCE) & (errors < PRECISION)
    sound &= (np.linalg.det(total) > 0) & (np.abs(fractions) < 1).all(axis=1)
    return [
        Link(pairs[at, 0], pairs[at, 1], shifts[at], errors[at], strong[at]) for at in np.flatnonzero(sound)
    ]


def _before_and_after(windows: Array, shifts: Array) -> list[Array]:
    """The (band, y, x, window) detail in the middle of the windows, as they are and lined up."""
    tall = np.moveaxis(windows, -1, 1).reshape(len(windows), -1, SIDE)
    aligned = Alignment(shifts, np.inf, np.empty((0, len(windows))))(tall)
    aligned = np.ascontiguousarray(np.moveaxis(aligned.reshape(len(windows), -1, SIDE, SIDE), 1, -1))
    return [_laplacian(each)[:, 2:-2, 2:-2].astype(float) for each in (windows, aligned)]


def _copies(windows: Array, links: list[Link]) -> list[Link]:
    """The large links whose detail is much the same in places once lined up, and any that agree."""
    large = [link for link in links if np.hypot(*link.shift) > LEAST_SHIFT]
    is_copy = [_likeness(windows, link) > (FEW_COPY if len(windows) <= ALL_PAIRS else COPY) for link in large]
    kept = set(np.flatnonzero(is_copy).tolist())
    for (at, one), (to, other) in combinations(enumerate(large), 2):
        ends = {one.first, one.second} ^ {other.first, other.second}
        sign = 1 if one.first == other.first or one.second == other.second else -1
        agree = len(ends) == 2 and np.hypot(*(one.shift - sign * other.shift)) < LEAST_SHIFT
        if agree and (is_copy[at] or is_copy[to]):
            kept |= {at, to}
    return [large[at] for at in sorted(kept)]


def _likeness(windows: Array, link: Link) -> float:
    """The correlation of a pair's detail in its best places once lined up; 0 if that gains little."""
    likeness = []
    for detail in _before_and_after(windows[[link.first, link.second]], np.array([[0, 0], link.shift])):
        blocks = detail.reshape(2, len(detail[0]) // BLOCK, BLOCK, -1, BLOCK, windows.shape[-1])
        first, second = blocks / np.sqrt((blocks**2).sum(axis=(2, 4), keepdims=True)).clip(1e-300)
        likeness.append(np.quantile((first * second).sum(axis=(1, 3)), BEST_BLOCKS))
    before, after = likeness
    return float(after) if 1 - after < GAIN * (1 - before) else 0.0


def _explains_more(windows: Array, shifts: Array) -> bool:
    """Whether the other bands predict more of those that moved, and not less, as for dyes side by side."""
    before, after = (unshared(each.reshape(len(each), -1)) for each in _before_and_after(windows, shifts))
    return bool(np.log(after / before)[shifts.any(axis=1)].sum() < 0)


def _band_shifts(links: list[Link], bands: int, least: float) -> Array | None:
    """Shifts that follow the most precise links. Of bands that are linked, the most central stays."""
    if sum(np.hypot(*link.shift) for link in links) <= least:
        return None
    shifts, variances, groups = np.zeros((bands, 2)), np.zeros((bands, bands)), np.arange(bands)
    for first, second, shift, error, _ in sorted(links, key=lambda link: link.error):
        misfit = shift - (shifts[second] - shifts[first])
        ours, theirs = groups == groups[first], groups == groups[second]
        if groups[first] != groups[second]:
            across = variances[ours, first, None] + error**2 + variances[second, theirs]
            block = ours[:, None] & theirs
            variances[block] = variances.T[block] = across.ravel()
            shifts[theirs] += misfit
            groups[theirs] = groups[first]
        elif np.hypot(*misfit) > LEAST_SHIFT + SIGNIFICANCE * error:  # true shifts add up round a loop
            return None
    errors = np.zeros(bands)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        apart = np.linalg.norm(shifts[members, None] - shifts[members], axis=-1)
        centre = members[apart.sum(axis=1).argmin()]
        shifts[members], errors[members] = (
            shifts[members] - shifts[centre],
            np.sqrt(variances[centre, members]),
        )
    sizes = np.hypot(*shifts.T)
    if not (sizes > np.maximum(least, SIGNIFICANCE * errors)).any() or sizes.max() > limits.MAX_SHIFT:
        return None
    return np.where((sizes > np.maximum(LEAST_MOVE, 2 * errors))[:, None], shifts.round(2), 0)
