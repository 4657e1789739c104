"""The kernel: a block of raw values to signal, flags and maps, LANES pixels at a time."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.maps import nonnegative
from dyesplit.maps.flags import Flag, Thresholds, hot_flag
from dyesplit.maps.lanes import (
    LANES,
    Lanes,
    Rows,
    aligned_rows,
    combine,
    filled,
    inlined,
    log10,
    magnitude,
    rows_of,
    where,
)
from dyesplit.maps.nonnegative import solve_nonnegative
from dyesplit.maps.problem import Problem
from dyesplit.maps.weighting import reweigh
from dyesplit.physics.signal import LEAST_TRANSMITTANCE
from dyesplit.vocabulary import Array

_LARGEST = float(np.finfo(np.float32).max)


def workspace(problem: Problem) -> Array:
    """The rows that `solve_block` works in."""
    k, n_bands = problem.spectra.shape
    count = n_bands + k + (k + 1) * k + max(n_bands, nonnegative.scratch_rows(k))
    return aligned_rows(count, LANES, problem.spectra.dtype)


@kernel
def solve_block(
    problem: Problem,
    products: Array,
    limits: Thresholds,
    block: Array,
    work: Array,
    maps: Array,
    flags: Array,
    start: int,
    count: int,
) -> None:
    """Solve the first `count` columns of a float32 block, into maps and flags from `start` on.

    The block has a row per band, at least K + 1 rows, and whole groups of LANES columns. Each group's
    results take the place of its raw values until the end.
    """
    k, n_bands = problem.spectra.shape
    signal = rows_of(work, 0)
    amounts = signal + n_bands
    system = amounts + k
    scratch = system + (k + 1) * k
    for column in range(0, count, LANES):
        values = rows_of(block, column)
        energy, flag = _read_signal(problem, limits, values, signal)
        for i in range(k):
            amounts[i] = combine(problem.unmixing, i, signal)
        unexplained = filled(signal, 0.0) + energy
        for i in range(k):
            system[k * k + i] = combine(problem.gram, i, amounts)
            unexplained -= system[k * k + i] * amounts[i]
        hot = hot_flag(problem, limits, signal, energy, unexplained, amounts)
        if column == 0 or problem.reweighted:
            for i in range(k):
                for j in range(k):
                    system[i * k + j] = problem.gram[i, j]
        for solve in range(0 if problem.bounded else 1, 2 if problem.reweighted else 1):
            if solve == 1:
                reweigh(problem, products, signal, amounts, system, scratch)
            solve_nonnegative(system, problem.lower, problem.rounding, amounts, scratch)
        largest = where(flag > Flag.SATURATED.value, 0.0, _LARGEST)
        for i in range(k):
            amount = amounts[i] * problem.to_units[i]
            values[i] = where(magnitude(amount) < largest, amount, 0.0)
        values[k] = where(flag > Flag.SATURATED.value, flag, flag + hot)
    for i in range(len(maps)):
        _copy(block[i], maps[i, start:], count)
    _copy(block[k], flags[start:], count)


@inlined
def _read_signal(problem: Problem, limits: Thresholds, raw: Rows, signal: Rows) -> tuple[Lanes, Lanes]:
    """Store the weighted signal. Return its sum of squares, and the flag that the raw values earn."""
    extreme = raw[problem.bands[0]]
    squares = energy = filled(raw, 0.0)
    if problem.brightfield:
        extreme = filled(raw, 1.0)
        for b in range(len(problem.bands)):
            light = raw[problem.bands[b]] * (1 / problem.baseline[b])
            squares += light * light
            extreme = min(light, extreme)
            signal[b] = log10(max(light, LEAST_TRANSMITTANCE)) * -problem.weights[b]
        flag = where(extreme <= LEAST_TRANSMITTANCE, Flag.SATURATED.value, 0.0)
    else:
        for b in range(len(problem.bands)):
            value = raw[problem.bands[b]]
            squares += value * value
            extreme = max(value, extreme)
            signal[b] = value = (value - problem.baseline[b]) * problem.weights[b]
            energy += value * value
        flag = where(extreme >= limits.ceiling, Flag.SATURATED.value, 0.0)
    if limits.zero_is_outside:
        flag = where(squares > 0.0, flag, Flag.OUTSIDE.value)
    return energy, where(squares <= _LARGEST, flag, Flag.NOT_FINITE.value)


@inlined
def _copy(source: Array, target: Array, count: int) -> None:
    for p in range(count):
        target[p] = source[p]
