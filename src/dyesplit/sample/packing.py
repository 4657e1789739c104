"""Putting patches of an image into a mosaic's planes, binned or as they are."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import ceil

import numpy as np

from dyesplit.kernels import CACHE_VALUES, grain_for, in_parallel, kernel
from dyesplit.maps.loading import as_floats
from dyesplit.sample.binning import sum_runs
from dyesplit.sample.mosaic import EXTRA
from dyesplit.vocabulary import Array

Corner = tuple[int, int]

STUCK_PATCHES, STUCK_SIDE = 8, 12  # a band is judged on so many patches, and pixels along each side


def empty_grid(count: int, depth: int, height: int, width: int) -> tuple[Array, list[Corner]]:
    """Planes with room for patches on a square grid, and each one's corner. Only the NaN between is set."""
    if count == 1:
        return np.empty((depth, height, width), np.float32), [(0, 0)]
    across, down, along = ceil(count**0.5), height + 1, width + 1
    planes = np.empty((depth, ceil(count / across) * down, across * along), np.float32)
    corners = [(index // across * down, index % across * along) for index in range(count)]
    last_y, last_x = corners[-1]
    planes[:, height::down] = planes[:, :, width::along] = planes[:, last_y:, last_x + along :] = np.nan
    return planes, corners


def squares_on_a_grid(squares: Array, inside: Array, ignored: Collection[int]) -> Array:
    """A mosaic's planes of many small (band, patch, y, x) squares, which are laid out and pasted as one."""
    bands, count, side, _ = squares.shape
    across, pitch = ceil(count**0.5), side + 1
    down, (row, place) = ceil(count / across), np.divmod(np.arange(count), across)
    laid, within = (
        np.zeros((n, down, pitch, across, pitch), each.dtype) for n, each in ((bands, squares), (1, inside))
    )
    laid[:, row, :side, place, :side], within[0, row, :side, place, :side] = squares.swapaxes(0, 1), inside
    shape, watched = (
        (down * pitch, across * pitch),
        watched_bands([squares.reshape(bands, -1, side)], ignored),
    )
    planes = np.empty((bands + EXTRA, *shape), np.float32)
    paste(planes, 1, [(0, 0)], [laid.reshape(bands, *shape)], [within.reshape(shape)], watched)
    planes[:, side::pitch] = planes[:, :, side::pitch] = planes[:, -pitch:, (place[-1] + 1) * pitch :] = (
        np.nan
    )
    return planes


def watched_bands(patches: Sequence[Array], ignored: Collection[int]) -> Array:
    """The bands that have a say in a pixel's peak and in whether it is empty."""
    watched = ~_stuck_bands(patches)
    watched[list(ignored)] = False
    return np.asarray(watched | ~watched.any())


def _stuck_bands(patches: Sequence[Array]) -> Array:
    """Bands that hold one value, apart from any black border. They would hide the others' peaks and zeros."""
    rows, columns = (slice(None, None, 1 + size // STUCK_SIDE) for size in patches[0].shape[1:])
    some = patches[:: ceil(len(patches) / STUCK_PATCHES)]
    values = np.concatenate([patch[:, rows, columns] for patch in some], axis=1).reshape(len(some[0]), -1)
    values = values[:, values.any(axis=0)]
    return np.asarray((values == values[:, :1]).all(axis=1) & values.any(axis=1))


def paste(
    planes: Array,
    side: int,
    corners: Sequence[Corner],
    patches: Sequence[Array],
    masks: Sequence[Array | None],
    watched: Array,
) -> None:
    """Put a (band, y, x) patch at each corner, in blocks of `side` x `side` pixels.

    Peaks and empty pixels are those of the `watched` bands.
    """
    bands, height, width = patches[0].shape
    rows, columns = height // side, width // side
    step = max(1, CACHE_VALUES // (bands * width * side))
    strips = [(index, row) for index in range(len(patches)) for row in range(0, rows, step)]

    def convert(start: int, stop: int) -> None:
        for index, row in strips[start:stop]:
            strip = patches[index][:, row * side : min(row + step, rows) * side, : columns * side]
            y, x = corners[index]
            values = as_floats(strip)
            _paste_means(values, side, planes, y + row, np.uint64(x))
            _paste_peaks(values, side, watched, planes, y + row, np.uint64(x))

    in_parallel(convert, len(strips), grain=grain_for(min(step, rows) * side * bands * width))
    middle = slice(side // 2, None, side)
    for (y, x), mask in zip(corners, masks, strict=True):
        inside = True if mask is None else mask[middle, middle][:rows, :columns]
        planes[-1, y : y + rows, x : x + columns] = inside


# In these kernels, unsigned indices and fmax in place of max are what lets the loops vectorise well.


@kernel
def _paste_means(strip: Array, side: int, planes: Array, top: int, left: np.uint64) -> None:
    bands, height, width = strip.shape
    line, sums = np.empty(width, np.float32), np.empty(width // side, np.float32)
    share = np.float32(1 / side**2)
    for band in range(bands):
        for row in range(height // side):
            if side == 1:
                for x in range(width):
                    planes[band, top + row, left + np.uint64(x)] = strip[band, row, x]
                continue
            for x in range(width):
                line[x] = strip[band, row * side, x] + strip[band, row * side + 1, x]
            for y in range(row * side + 2, (row + 1) * side):
                for x in range(width):
                    line[x] += strip[band, y, x]
            sum_runs(line, side, sums)
            for x in range(len(sums)):
                planes[band, top + row, left + np.uint64(x)] = sums[x] * share


@kernel
def _paste_peaks(strip: Array, side: int, watched: Array, planes: Array, top: int, left: np.uint64) -> None:
    """Write the two planes after the bands: each block's peak, and its number of empty pixels."""
    bands, height, width = strip.shape
    line, tops, zeros = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    sums, lowest = np.empty(width // side, np.float32), np.float32(-np.inf)
    for row in range(height // side):
        for x in range(width):
            tops[x], zeros[x] = lowest, 0
        for y in range(row * side, (row + 1) * side):
            for x in range(width):
                line[x] = lowest
            for band in range(bands):
                for x in range(width if watched[band] else 0):
                    line[x] = np.fmax(line[x], strip[band, y, x])
            for x in range(width):
                tops[x] = np.fmax(tops[x], line[x])
                zeros[x] += np.float32(line[x] == 0)
        sum_runs(zeros, side, sums)
        for x in range(len(sums)):
            planes[bands + 1, top + row, left + np.uint64(x)], line[x] = sums[x], lowest
        for x in range(side):
            for column in range(len(sums)):
                line[column] = np.fmax(line[column], tops[np.uint64(column * side + x)])
        for x in range(len(sums)):
            planes[bands, top + row, left + np.uint64(x)] = line[x]
