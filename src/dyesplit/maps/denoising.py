"""Maps with less noise, from each pixel's neighbours. docs/maps.md describes the method."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import Any

import numpy as np

from dyesplit.kernels import in_parallel
from dyesplit.maps.algebra import LINE, aligned_rows
from dyesplit.maps.planes import REACH_IN_CELLS, add_difference, load, merge
from dyesplit.maps.solver import MapSolver
from dyesplit.maps.weighting import VARIANCE_FLOOR
from dyesplit.maps.wiener import (
    CELL,
    add_filtered,
    blur,
    cell_products,
    cell_sums,
    invert,
    learn_filters,
    split,
    workspace,
)
from dyesplit.vocabulary import Array

Details = Iterator[tuple[int, Array]]

_STEPS = (1, 2, 4)  # pixels between the taps that split off each scale of detail
_STRENGTHS = {
    1: 1.0,
    2: 0.8,
    4: 0.65,
}  # the share of the noise that is assumed; coarse detail is more often real
_REACH_IN_PLANE = sum(_STEPS) + 7 * CELL // 2  # how far a pixel has an effect: by the taps, then by the cells
REACH = _REACH_IN_PLANE + REACH_IN_CELLS * CELL  # the same, where planes are merged first
_PADDING = 2 * CELL  # blank pixels round a tile, so that no filter leaves it or joins two rows
_TILE_VALUES, _TILE_SIDES = 2**19, (128, 400)
_MOST_TOGETHER = 16  # components in one filter, whose cost grows with the cube of their number
_BUFFERS = 6  # of a tile's size: the values, and five for their details
_LEAST_VARIANCE = 1e-6  # of the dark noise
_LARGEST = 1e8  # deviations of the dark noise; the squares of more could overflow


class Denoiser:
    """Takes the noise out of amounts that were solved without bounds, and then puts the bounds on.

    `spectra` are (component, band), and a band's variance is `gain` times its signal plus `read`.
    `weights` and `is_reweighted` say how the amounts were solved, and `signed` which may stay negative.
    """

    def __init__(
        self, spectra: Array, weights: Array, gain: Array, read: Array, signed: Array, *, is_reweighted: bool
    ) -> None:
        used = weights > 0
        rows, weights = np.flatnonzero(spectra[:, used].any(axis=1)), weights[used]
        unmixing = np.linalg.pinv((spectra[rows][:, used] * weights).T, 1e-7) * weights
        # Bands and amounts are counted in deviations of their dark noise, so that float32 suits any units.
        deviation = np.sqrt(np.maximum(read[used] + gain[used] ** 2, np.finfo(np.float32).tiny))
        order, self._groups = _grouped(unmixing * deviation)
        self._rows, unmixing, spectra = rows[order], unmixing[order], spectra[rows[order]][:, used]
        self._units = np.linalg.norm(unmixing * deviation, axis=1).astype(np.float32)[:, None, None]
        mixing = spectra * self._units[:, 0] / deviation
        self._slopes = np.asarray((mixing * gain[used] / deviation).T, np.float32)
        self._read = np.asarray(read[used] / deviation**2, np.float32)[:, None]
        self._is_reweighted = is_reweighted
        factors = mixing if is_reweighted else unmixing * deviation / self._units[:, 0]
        i, j = np.tril_indices(len(spectra))
        self._products = np.asarray(factors[i] * factors[j], np.float32)
        self._triangles = [(j >= group.start) & (i < group.stop) for group in self._groups]
        # The nearest amounts within the bounds are those of a solve in as few bands as span the spectra.
        root = np.linalg.qr((spectra * weights).T).R
        self._root = (root * self._units.ravel()).astype(np.float32)
        self._bounded = MapSolver(root.T, "fluorescence", np.zeros(len(root)), signed=signed[self._rows])

    def __call__(
        self,
        amounts: Array,
        sound: Array,
        linked: Sequence[int],
        core: Sequence[slice],
        corner: Sequence[int],
    ) -> Array:
        """The denoised `core` of (component, ..., y, x) amounts. Only `sound` pixels have any effect.

        Planes are neighbours along the `linked` axes of `sound`. `corner` is the first pixel's row and
        column in the whole image, whose grid of cells every part must share.
        """
        maps = np.empty((len(amounts), *sound[*core].shape), np.float32)
        maps[np.setdiff1d(range(len(maps)), self._rows)] = 0
        for row, largest in zip(self._rows, _LARGEST * self._units.ravel(), strict=True):
            if max(amounts[row].max(), -amounts[row].min()) > largest:
                sound = sound & (np.abs(amounts[row]) <= largest)
        side = int(np.clip((_TILE_VALUES / len(amounts)) ** 0.5, *_TILE_SIDES))
        side += side // 2 * bool(linked)  # margins are wider, and there are planes enough to share out
        planes = product(*(range(span.start, span.stop) for span in core[:-2]))
        tiles = [
            _Tile(spans, sound.shape[-2:], corner, REACH if linked else _REACH_IN_PLANE)
            for spans in product(*(_pieces(span, side) for span in core[-2:]))
        ]
        work, k = list(product(tiles, planes)), len(self._rows)

        def denoise(first: int, stop: int) -> None:
            # Fresh memory for each tile would cost a third of the time.
            memory = aligned_rows(_BUFFERS, k * max(prod(tile.shape) for tile in tiles), np.float32)
            for tile, plane in work[first:stop]:
                buffers = memory[:, : k * prod(tile.shape)].reshape(_BUFFERS, k, *tile.shape)
                own = [at - span.start for at, span in zip(plane, core, strict=False)]
                own += [_moved(span, -whole.start) for span, whole in zip(tile.spans, core[-2:], strict=True)]
                places: list[Any] = [plane, *_neighbours(plane, linked, sound.shape)]
                stack = [(amounts[:, *at], sound[*at]) for at in places]
                for row, values in zip(self._rows, self._denoised_tile(stack, tile, buffers), strict=True):
                    maps[row, *own] = values

        in_parallel(denoise, len(work))
        return maps

    def _denoised_tile(self, planes: Sequence[tuple[Array, Array]], tile: _Tile, buffers: Array) -> Array:
        """`planes` has the amounts and sound pixels of the tile's own plane, and then of its neighbours."""
        (own, spare), ((amounts, is_sound), *neighbours) = buffers[:2], planes
        sound, scales = (
            np.zeros(tile.shape, np.float32),
            list(zip(self._rows, 1 / self._units.ravel(), strict=True)),
        )
        sound[tile.target], own[:] = is_sound[*tile.source], 0
        for (row, scale), values in zip(scales, own, strict=True):
            load(amounts[row], is_sound, scale, tile.window, values)
        noise = self._noise(own, sound)
        if neighbours:
            spare[:] = 0
            for (other, is_usable), (n, (row, scale)) in product(neighbours, enumerate(scales)):
                add_difference(other[row], is_usable, scale, tile.window, own[n], sound, spare[n])
            merge(own, sound, spare, len(neighbours), noise)
        for group, triangle in zip(self._groups, self._triangles, strict=True):
            _filter(_details(own[group], sound, buffers[1:, group]), noise[triangle], own[group])
        if not (is_kept := is_sound[*tile.spans]).all():
            np.copyto(own[:, *tile.core], amounts[:, *tile.spans][self._rows] / self._units, where=~is_kept)
        signal = spare[: len(self._root)]
        np.matmul(self._root, own.reshape(len(own), -1), out=signal.reshape(len(signal), -1))
        return self._bounded(signal[:, *tile.core])[0]

    def _noise(self, values: Array, sound: Array) -> Array:
        """The covariance of the amounts' noise, summed over each cell's sound pixels."""
        counts = cell_sums(sound[None])
        means = cell_sums(values) / np.maximum(counts, 1)
        variance = (self._slopes @ means.reshape(len(means), -1)).clip(0) + self._read
        if self._is_reweighted:
            variance = 1 / (variance + (VARIANCE_FLOOR * variance.max(axis=0) + _LEAST_VARIANCE))
        noise: Array = (self._products @ variance).reshape(-1, *counts.shape[1:])
        if self._is_reweighted:
            invert(noise, workspace(len(values)))
        noise *= counts
        return noise


class _Tile:
    """Where some rows and columns, with their surroundings, lie in a padded buffer of whole cells."""

    def __init__(
        self, spans: Sequence[slice], sizes: Sequence[int], corner: Sequence[int], reach: int
    ) -> None:
        self.spans = spans
        self.source = [
            slice(max(span.start - reach, 0), min(span.stop + reach, size))
            for span, size in zip(spans, sizes, strict=True)
        ]
        shifts = [
            _PADDING + (at + span.start) % CELL - span.start
            for span, at in zip(self.source, corner, strict=True)
        ]
        self.target, self.core = (tuple(map(_moved, each, shifts)) for each in (self.source, spans))
        starts = (span.start for span in (*self.source, *self.target))
        self.window: Any = (*starts, *(span.stop - span.start for span in self.source))
        height, width = (span.stop + _PADDING for span in self.target)
        self.shape = [height + -height % CELL, width + -width % LINE]  # rows of whole cache lines


def _grouped(noises: Array) -> tuple[Array, list[slice]]:
    """An order of the components, and slices of it whose (component, band) noises are most alike."""
    k = len(noises)
    if k <= _MOST_TOGETHER:
        return np.arange(k), [slice(0, k)]
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    unlikeness = 1 - np.abs(1 - pdist(noises, "cosine"))
    order = leaves_list(linkage(unlikeness, "average", optimal_ordering=True))
    return order, _pieces(slice(0, k), _MOST_TOGETHER)


def _moved(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


def _pieces(span: slice, most: int) -> list[slice]:
    length = span.stop - span.start
    count = -(-length // most)
    return [_moved(slice(length * n // count, length * (n + 1) // count), span.start) for n in range(count)]


def _neighbours(plane: Sequence[int], linked: Sequence[int], shape: Sequence[int]) -> Iterator[list[int]]:
    for axis, step in product(linked, (-1, 1)):
        if 0 <= plane[axis] + step < shape[axis]:
            yield [at + step * (other == axis) for other, at in enumerate(plane)]


def _details(values: Array, sound: Array, buffers: Array) -> Details:
    """What smoothing takes from the values at each scale, with its step.

    The finest scale is split by direction, since that tells an edge or a fibre from noise.
    The next part may overwrite a part. The values may be changed once the first is given.
    """
    source, along, both, first, second, detail = (
        each.reshape(len(values), -1) for each in (values, *buffers)
    )
    for step, smoothed in zip(_STEPS, (both, first, second), strict=True):
        parts = (first, second) if step == 1 else None
        split(source, sound.ravel(), sound.shape[1], step, along, smoothed, detail, parts)
        yield from ((step, part.reshape(values.shape)) for part in (*(parts or ()), detail))
        source = smoothed


@cache
def _noise_shares() -> tuple[float, ...]:
    """The share of white noise's variance that each part of `_details` holds."""
    centre = sum(_STEPS) + _PADDING
    impulse = np.pad(np.ones((1, 1), np.float32), centre)[None]
    parts = _details(impulse, np.ones_like(impulse[0]), np.stack([impulse] * 5))
    return tuple(float(np.square(part).sum()) for _, part in parts)


def _filter(details: Details, noise: Array, values: Array) -> None:
    """Take from the values what the Wiener filter rejects of each of their details. Overwrites `noise`."""
    k, power = len(values), np.empty_like(noise)
    work, filters = workspace(k), np.empty((k, k, *noise.shape[1:]), np.float32)
    blur(noise, 1)
    for (step, part), share in zip(details, _noise_shares(), strict=True):
        is_coarsest = step == _STEPS[-1]  # It has few independent values, so it gets a wider window.
        blur(noise, int(is_coarsest))
        cell_products(part, power)
        blur(power, 1 + is_coarsest)
        learn_filters(power, noise, share * _STRENGTHS[step], work, filters)
        filters.reshape(k * k, -1)[:: k + 1] -= 1
        add_filtered(filters, part, values)
