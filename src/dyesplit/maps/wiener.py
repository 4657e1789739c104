"""Kernels of a Wiener filter whose covariance across the components is learnt in each cell of pixels.

Planes are float32 (row, y, x), in whole cells. A symmetric matrix for each cell is stored as the rows of
its lower triangle. Loops over pixels run along x, so that they vectorise. The cells' algebra is in lanes.
"""

from __future__ import annotations

from collections.abc import Sized
from typing import TypeAlias

import numpy as np

from dyesplit.kernels import inlined, kernel, kernel_of_subroutines, subroutine
from dyesplit.maps.algebra import HALF, ONE, ZERO, aligned_rows, packed
from dyesplit.maps.lanes import LANES, load, maximum, store
from dyesplit.vocabulary import Array

Parts: TypeAlias = "tuple[Array, Array] | None"

CELL = 4  # pixels along a cell's side. The loops over one are written out.
_FEW = 4  # components, up to which each count gets a kernel of its own
_ROUNDS = 4  # of estimating the signal's covariance
_CORRELATION = HALF  # the share of the components' correlation that is believed: they are mostly unrelated
_RIDGE = np.float32(1e-4)  # of the diagonal; keeps float32 sound where spectra are nearly dependent
_STRETCH = 4096  # values that go through all the steps of a split together, so that they stay in cache
_TINY = np.float32(1e-12)
_QUARTER = np.float32(0.25)
_EIGHTHS = tuple(np.float32(n / 8) for n in (1, 3, 5, 7))  # a pixel's way from one cell's centre to the next


@kernel_of_subroutines
def split(
    planes: Array,
    sound: Array,
    width: int,
    step: int,
    along: Array,
    smoothed: Array,
    detail: Array,
    parts: Parts,
) -> None:
    """Smooth flat planes `along` x and then y, with taps `step` pixels apart, and store the `detail` lost.

    With `parts`, it keeps only what is fine in both x and y, and they get what is fine in y or x alone.
    The first and last `step` rows must be padding.
    """
    rows = step * width
    end = len(sound) - rows
    for row in range(len(planes)):
        values = planes[row]
        _clear_ends(along[row], rows)
        _clear_ends(smoothed[row], rows)
        _clear_ends(detail[row], rows)
        if parts is not None:
            _clear_ends(parts[0][row], rows)
            _clear_ends(parts[1][row], rows)
        for start in range(rows, end, _STRETCH):
            stop = min(start + _STRETCH, end)
            _smooth(values, sound, step, start + rows * (start > rows), min(stop + rows, end), along[row])
            _smooth(along[row], sound, rows, start, stop, smoothed[row])
            own, in_x, in_both = values[start:stop], along[row, start:], smoothed[row, start:]
            lost = detail[row, start:]
            if parts is None:
                for p in range(len(own)):
                    lost[p] = own[p] - in_both[p]
            else:
                _smooth(values, sound, rows, start, stop, parts[1][row])
                fine_in_y, fine_in_x = parts[0][row, start:], parts[1][row, start:]
                for p in range(len(own)):
                    fine_in_x[p] -= in_both[p]
                for p in range(len(own)):
                    fine_in_y[p], lost[p] = in_x[p] - in_both[p], own[p] - in_x[p] - fine_in_x[p]


@subroutine
def _smooth(values: Array, weights: Array, step: int, start: int, stop: int, smoothed: Array) -> None:
    """Filter a range by [1, 2, 1] / 4, with taps `step` values apart, within the pixels that are sound.

    Each pair of pixels only trades a share of its difference, so a sum is kept, even beside a gap.
    """
    before, here, after = weights[start - step :], weights[start:], weights[start + step :]
    low, middle, high = values[start - step :], values[start:], values[start + step :]
    target = smoothed[start:stop]
    for p in range(len(target)):
        change = before[p] * (low[p] - middle[p]) + after[p] * (high[p] - middle[p])
        target[p] = middle[p] + _QUARTER * here[p] * change


@subroutine
def _clear_ends(values: Array, count: int) -> None:
    for p in range(count):
        values[p] = values[len(values) - 1 - p] = ZERO


@kernel
def blur(cells: Array, times: int) -> None:
    """Filter by [1, 2, 1] / 4 along y and x, so many times in place. The outermost rows stay as they are."""
    width = cells.shape[2]
    down = np.empty(cells[0].size - 2 * width, np.float32)
    for row in range(len(cells)):
        values = cells[row].reshape(-1)
        for _ in range(times):
            _binomial(values, width, down)
            _binomial(down, 1, values[width + 1 :])


@subroutine
def _binomial(values: Array, step: int, target: Array) -> None:
    middle, high = values[step:], values[2 * step :]
    for p in range(len(high)):
        target[p] = _QUARTER * (values[p] + high[p]) + HALF * middle[p]


@kernel
def cell_sums(planes: Array) -> Array:
    """Each plane's sum over each cell."""
    count, height, width = planes.shape
    sums, line = np.empty((count, height // CELL, width // CELL), np.float32), np.empty(width, np.float32)
    for row in range(count):
        for y in range(0, height, CELL):
            a = planes[row, y:]
            for x in range(width):
                line[x] = a[0, x] + a[1, x] + a[2, x] + a[3, x]
            _sum_fours(line, sums[row, y // CELL])
    return sums


@kernel
def cell_products(planes: Array, sums: Array) -> None:
    """Store the sum over each cell of the product of each pair of planes."""
    count, height, width = planes.shape
    line = np.empty(width, np.float32)
    for y in range(0, height, CELL):
        for i in range(count):
            for j in range(i + 1):
                a, b = planes[i, y:], planes[j, y:]
                for x in range(width):
                    line[x] = a[0, x] * b[0, x] + a[1, x] * b[1, x] + a[2, x] * b[2, x] + a[3, x] * b[3, x]
                _sum_fours(line, sums[packed(i, j), y // CELL])


@subroutine
def _sum_fours(line: Array, sums: Array) -> None:
    for c in range(len(sums)):
        sums[c] = line[4 * c] + line[4 * c + 1] + line[4 * c + 2] + line[4 * c + 3]


def workspace(k: int) -> Array:
    """Six k x k matrices for each of as many cells as there are lanes."""
    return aligned_rows(6 * k * k, LANES, np.float32).reshape(6, k, k, LANES)


@kernel_of_subroutines
def invert(triangles: Array, work: Array) -> None:
    """Replace each cell's positive definite matrix by its inverse."""
    system, inverse = work[0], work[1]
    k, flat = len(system), triangles.reshape(len(triangles), -1)
    for first in range(0, flat.shape[1], LANES):
        _unpack(flat, first, ONE, system)
        for i in range(k):
            for j in range(k):
                for c in range(LANES):
                    inverse[i, j, c] = i == j
        _solve(system, system, inverse)
        for i in range(k):
            for j in range(i + 1):
                _copy(inverse[i, j], flat[packed(i, j), first:])


def learn_filters(power: Array, noise: Array, share: float, work: Array, filters: Array) -> None:
    """Store each cell's (k, k) filter, from the detail's local covariance and `share` times `noise`."""
    k = len(filters)
    # A tuple's length is known as the kernel is compiled, so that short loops are written out.
    _learn_filters((0,) * k if k <= _FEW else np.empty(k), power, noise, share, work, filters)


@kernel_of_subroutines
def _learn_filters(
    rows: Sized, power: Array, noise: Array, share: float, work: Array, filters: Array
) -> None:
    k = len(rows)
    powers, noises = power.reshape(len(power), -1), noise.reshape(len(noise), -1)
    flat = filters.reshape(k, k, -1)
    for first in range(0, flat.shape[2], LANES):
        _unpack(powers, first, ONE, work[0])
        _unpack(noises, first, np.float32(share), work[1])
        _learn_filter(rows, work[0], work[1], work[2], work[3], work[4], work[5])
        for i in range(k):
            for j in range(k):
                _copy(work[5, j, i], flat[i, j, first:])


def add_filtered(filters: Array, detail: Array, total: Array) -> None:
    """Add the filtered detail to `total`, except within half a cell of the edge.

    Each cell's filter holds at its centre, and is interpolated in between.
    """
    k, _, width = detail.shape
    _add_filtered(filters, detail, total, aligned_rows(2 * k * k, width, np.float32).reshape(2, k, k, width))


@kernel_of_subroutines
def _add_filtered(filters: Array, detail: Array, total: Array, lines: Array) -> None:
    k = len(detail)
    for row in range(filters.shape[2]):
        above, below, top = lines[row % 2], lines[1 - row % 2], CELL * row - CELL // 2
        for i in range(k):
            for j in range(k):
                _interpolate(filters[i, j, row], below[i, j, CELL // 2 :])
                if row:
                    _add_between(above[i, j], below[i, j], detail[j, top:], total[i, top:])


@inlined
def _learn_filter(
    rows: Sized, power: Array, noise: Array, signal: Array, system: Array, product: Array, transposed: Array
) -> None:
    """Store the transpose of W = S (S + N)^-1, where S is the covariance of what W itself keeps.

    S starts as all the power C, and each round replaces it by W C W'. Power that stands well above the
    noise survives the rounds, and the rest dies away.
    """
    k = len(rows)
    for round_ in range(_ROUNDS):
        source = signal if round_ else power
        for i in range(k):
            for j in range(i + 1):
                value = (ONE if i == j else _CORRELATION) * load(source, (i, j, 0))
                store(transposed, (i, j, 0), value)
                store(transposed, (j, i, 0), value)
                store(system, (i, j, 0), value + load(noise, (i, j, 0)))
        _solve(rows, system, transposed)
        if round_ < _ROUNDS - 1:
            _multiply_transposed(rows, power, transposed, product, False)
            _multiply_transposed(rows, transposed, product, signal, True)


@subroutine
def _copy(source: Array, target: Array) -> None:
    """As many of a lane's values as both have."""
    if min(len(source), len(target)) >= LANES:
        store(target, (0,), load(source, (0,)))
        return
    for c in range(min(len(source), len(target))):
        target[c] = source[c]


@subroutine
def _unpack(triangles: Array, first: int, factor: np.float32, matrices: Array) -> None:
    for i in range(len(matrices)):
        for j in range(i + 1):
            _copy(triangles[packed(i, j), first:], matrices[i, j])
            value = factor * load(matrices, (i, j, 0))
            store(matrices, (i, j, 0), value)
            store(matrices, (j, i, 0), value)


@subroutine
def _multiply_transposed(rows: Sized, a: Array, b: Array, product: Array, only_lower: bool) -> None:
    """Store a' b, two rows at a time."""
    k = len(rows)
    for i in range(0, k, 2):
        below = min(i + 1, k - 1)
        for j in range(below + 1 if only_lower else k):
            value = load(b, (0, j, 0))
            first, second = load(a, (0, i, 0)) * value, load(a, (0, below, 0)) * value
            for n in range(1, k):
                value = load(b, (n, j, 0))
                first += load(a, (n, i, 0)) * value
                second += load(a, (n, below, 0)) * value
            store(product, (i, j, 0), first)
            store(product, (below, j, 0), second)


@subroutine
def _solve(rows: Sized, system: Array, right: Array) -> None:
    """Replace `right` by system^-1 right, by way of L D L'.

    The system's lower triangle becomes L, its diagonal 1 / D, and its upper triangle D L'.
    """
    k = len(rows)
    for j in range(k):
        for i in range(j, k):
            total = load(system, (i, j, 0))
            if i == j:
                total += _RIDGE * total + _TINY
            for n in range(j):
                total -= load(system, (i, n, 0)) * load(system, (n, j, 0))
            if i == j:
                store(system, (j, j, 0), ONE / maximum(total, _TINY))
            else:
                store(system, (j, i, 0), total)
                store(system, (i, j, 0), total * load(system, (j, j, 0)))
    for i in range(1, k):
        for j in range(k):
            total = load(right, (i, j, 0))
            for n in range(i):
                total -= load(system, (i, n, 0)) * load(right, (n, j, 0))
            store(right, (i, j, 0), total)
    for i in range(k - 1, -1, -1):
        for j in range(k):
            total = load(right, (i, j, 0)) * load(system, (i, i, 0))
            for n in range(i + 1, k):
                total -= load(system, (n, i, 0)) * load(right, (n, j, 0))
            store(right, (i, j, 0), total)


@subroutine
def _interpolate(cells: Array, line: Array) -> None:
    following = cells[1:]
    for c in range(len(following)):
        start, rise = cells[c], following[c] - cells[c]
        line[4 * c], line[4 * c + 1] = start + _EIGHTHS[0] * rise, start + _EIGHTHS[1] * rise
        line[4 * c + 2], line[4 * c + 3] = start + _EIGHTHS[2] * rise, start + _EIGHTHS[3] * rise


@subroutine
def _add_between(above: Array, below: Array, values: Array, total: Array) -> None:
    for x in range(len(above)):
        start, rise = above[x], below[x] - above[x]
        total[0, x] += (start + _EIGHTHS[0] * rise) * values[0, x]
        total[1, x] += (start + _EIGHTHS[1] * rise) * values[1, x]
        total[2, x] += (start + _EIGHTHS[2] * rise) * values[2, x]
        total[3, x] += (start + _EIGHTHS[3] * rise) * values[3, x]
