"""The kernel: a block of raw values to signal, flags and maps, one cache-sized group of pixels at a time."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel_of_subroutines, subroutine
from dyesplit.maps.algebra import (
    GROUP,
    HALF_GROUP,
    QUARTER_GROUP,
    ZERO,
    aligned_rows,
    larger,
    multiply,
    packed,
)
from dyesplit.maps.cholesky import Layout, layout
from dyesplit.maps.closed_form import MOST_IN_CLOSED_FORM, solve_in_closed_form
from dyesplit.maps.descent import descend
from dyesplit.maps.flags import Flag, Thresholds, flag_hot
from dyesplit.maps.pivoting import Pivots, pivot, pivots_for
from dyesplit.maps.search import search, warm_start
from dyesplit.maps.sweeping import Sweeps, sweep, sweeps_for
from dyesplit.maps.tables import Tables
from dyesplit.maps.weighting import normal_equations, weigh
from dyesplit.modality.signal import LEAST_TRANSMITTANCE, signal_of
from dyesplit.vocabulary import Array

_LARGEST = np.finfo(np.float32).max
_NO_MAPS = (Flag.NOT_FINITE | Flag.OUTSIDE).value


class Workspace(NamedTuple):
    """One thread's buffers, with a column for each pixel of a group."""

    signal: Array
    fitted: Array
    amounts: Array
    gaps: Array
    shifts: Array
    sums: Array
    system: Array
    rows: Layout  # of `system`
    indices: Array
    flags: Array


def _width(tables: Tables) -> int:
    """The pixels in a group. Pivots and searches take fewer, or their values would crowd the cache."""
    if tables.needs_search or tables.is_pivoted:
        return QUARTER_GROUP
    return GROUP if search_layout(tables) is None and not tables.is_swept else HALF_GROUP


def workspace(tables: Tables) -> Workspace:
    """The buffers that `solve_block` needs for these tables."""
    (k, n_bands), rows = tables.spectra.shape, layout(len(tables.lower))
    width = _width(tables)
    system = rows.end if (tables.reweighted and not tables.is_swept) or tables.needs_search else rows.gram
    edges = list(accumulate([0, n_bands, n_bands, k, k, k, 3, system]))
    floats, integers = aligned_rows(edges[-1], width, tables.spectra.dtype), aligned_rows(3, width, np.uint32)
    return Workspace._make([*(floats[a:b] for a, b in pairwise(edges)), rows, integers[:2], integers[2]])


def pivot_table(tables: Tables) -> Pivots | None:
    """One thread's pivots, if these tables are solved by them."""
    return pivots_for(tables.gram, tables.lower, _width(tables)) if tables.is_pivoted else None


def search_layout(tables: Tables) -> Layout | None:
    """The rows that a search works in. Without them it is not compiled, which saves seconds."""
    k = len(tables.lower)
    is_searched_second = tables.reweighted and k > MOST_IN_CLOSED_FORM and not tables.is_swept
    return layout(k) if tables.needs_search or is_searched_second else None


def sweep_table(tables: Tables) -> Sweeps | None:
    """One thread's sweeps, if these tables are solved by them."""
    return sweeps_for(tables.spectra) if tables.is_swept else None


@kernel_of_subroutines
def solve_block(
    tables: Tables,
    products: Array,
    searched: Layout | None,
    pivots: Pivots | None,
    sweeps: Sweeps | None,
    limits: Thresholds,
    block: Array,
    work: Workspace,
    maps: Array,
    flags: Array,
    start: int,
    count: int,
) -> None:
    """Solve the first `count` columns of a float32 block, into maps and flags from `start` on.

    The block has a row per band, and whole groups of columns.
    """
    signal, fitted, amounts, gaps, shifts, sums, system, rows, indices, flag = work
    right, gram, lower, width = system[rows.right :], system[rows.gram :], tables.lower, len(flag)
    projections = right[: len(lower)]
    for first in range(0, count, width):
        _read_signal(
            tables.bands,
            tables.reference,
            tables.weights,
            tables.is_density,
            limits,
            block,
            first,
            signal,
            sums,
            flag,
        )
        multiply(tables.unmixing, signal, amounts)
        if tables.needs_search or limits.read < np.inf:
            multiply(tables.gram, amounts, right)
        if limits.read < np.inf:
            flag_hot(tables.mixing, tables.freedom, limits, signal, amounts, projections, sums, fitted, flag)
        if pivots is not None:
            pivot(pivots, amounts)
        elif sweeps is not None and tables.bounded:
            sweep(sweeps, signal, fitted, False, lower, amounts)
        elif tables.bounded and not tables.needs_search:
            descend(tables.stepped, tables.steps, lower, amounts, gaps, shifts)
        if searched is not None and tables.needs_search:
            if first == 0 or tables.reweighted:
                _give_each_pixel(tables.gram, len(lower), gram)
            warm_start(tables.reflection, lower, amounts, gaps, shifts)
            search(searched, system, True, lower, tables.rounding, amounts, sums, indices)
        if tables.reweighted:
            weigh(tables, amounts, fitted, sums)
            if sweeps is not None:
                sweep(sweeps, signal, fitted, True, lower, amounts)
            else:
                normal_equations(tables, products, signal, fitted, gram, right)
                if searched is None:
                    solve_in_closed_form(gram, right, lower, amounts)
                else:
                    search(searched, system, False, lower, tables.rounding, amounts, sums, indices)
        _store(amounts, tables.to_units, flag, maps, flags, start + first, min(width, count - first))


@subroutine
def _read_signal(
    bands: Array,
    references: Array,
    weights: Array,
    is_density: bool,
    limits: Thresholds,
    block: Array,
    first: int,
    signal: Array,
    sums: Array,
    flags: Array,
) -> None:
    """Store the weighted signal, the flags, and in sums[0] the sum of squares of the signal or the light."""
    energy, highest, width = sums[0], sums[1], len(flags)
    for p in range(width):
        energy[p], highest[p] = ZERO, -_LARGEST
    for b in range(len(bands)):
        raw, reference, weight, lost = block[bands[b], first:], references[b], weights[b], limits.lost[b]
        for p in range(width):
            signal[b, p] = value = signal_of(raw[p], reference, is_density) * weight
            light = raw[p] * reference if is_density else value
            energy[p] += light * light
            reading = _LARGEST if raw[p] == lost else raw[p]
            highest[p] = larger(-light if is_density else reading, highest[p])
    # Density saturates in the dark, so its `highest` is minus the lowest transmittance.
    ceiling = np.float32(-LEAST_TRANSMITTANCE if is_density else limits.ceiling)
    outside, zero_if_blank = limits.zero_is_outside, energy if is_density else highest
    for p in range(width):
        flag = Flag.SATURATED.value if highest[p] >= ceiling else 0
        is_filled = (outside & (zero_if_blank[p] == ZERO)) | (highest[p] == _LARGEST)
        flag = Flag.OUTSIDE.value if is_filled else flag
        flags[p] = flag if energy[p] <= _LARGEST else Flag.NOT_FINITE.value


@subroutine
def _give_each_pixel(table: Array, k: int, triangle: Array) -> None:
    for i in range(k):
        for j in range(i + 1):
            value, row = table[i, j], triangle[packed(i, j)]
            for p in range(len(row)):
                row[p] = value


@subroutine
def _store(
    amounts: Array, to_units: Array, flag: Array, maps: Array, flags: Array, start: int, count: int
) -> None:
    for i in range(len(maps)):
        row, scale = maps[i, start:], to_units[i]
        for p in range(count):
            amount = amounts[i, p] * scale
            row[p] = amount if (abs(amount) < _LARGEST) & (flag[p] & _NO_MAPS == 0) else ZERO
    stored = flags[start:]
    for p in range(count):
        stored[p] = flag[p]
