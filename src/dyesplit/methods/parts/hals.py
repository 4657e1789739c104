"""Hierarchical alternating least squares: one component's map, or spectrum, at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.methods.parts.blocks import BLOCK, add_multiple, dot
from dyesplit.vocabulary import Array

TINY = np.float32(1e-16)


class Moments(NamedTuple):
    """All that an update of the spectra needs to know of the pixels and maps."""

    cross: Array  # (component, band): maps @ pixels.T
    gram: Array  # (component, component): maps @ maps.T
    totals: Array  # (component,): each map's sum


def sweep_maps(
    pixels: Array,
    spectra: Array,
    maps: Array,
    *,
    l1: Array | float = 0,
    half: Array | float = 0,
    sweeps: int = 1,
) -> Moments:
    """Lower |pixels - spectra.T @ maps|² / 2 + l1 sum(maps) + 2 half sum(sqrt(maps)), changing the maps.

    pixels is (band, n) and maps (component, n), both contiguous float32. The penalties are per
    component, and the square root is linearised about the last map (Qin 2016, eq. 5).
    """
    count, bands = spectra.shape
    penalties = np.empty((2, count), np.float32)
    penalties[0], penalties[1] = l1, half
    spectra = np.ascontiguousarray(spectra, np.float32)
    gram = spectra @ spectra.T
    parts = in_parallel(
        lambda start, stop: _sweep_maps(pixels, spectra, gram, penalties, maps, start, stop, sweeps),
        pixels.shape[1],
        grain=2**17 // bands,
    )
    sums = sum(parts[1:], parts[0])
    return Moments(sums[:, :bands], sums[:, bands:-1], sums[:, -1])


@kernel
def _sweep_maps(
    pixels: Array,
    spectra: Array,
    gram: Array,
    penalties: Array,
    maps: Array,
    start: int,
    stop: int,
    sweeps: int,
) -> Array:
    count, bands = spectra.shape
    sums = np.zeros((count, bands + count + 1))
    projections = np.empty((count, BLOCK), np.float32)
    scratch, ones = np.empty(BLOCK, np.float32), np.ones(BLOCK, np.float32)
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        fit = scratch[: last - first]
        for k in range(count):
            projections[k].fill(-penalties[0, k])
            for b in range(bands):
                add_multiple(projections[k, : len(fit)], spectra[k, b], pixels[b, first:last])
        for step in range(sweeps * count):
            k = count - 1 - step % count
            for p in range(len(fit)):
                fit[p] = projections[k, p]
            for j in range(count):
                if j != k:
                    add_multiple(fit, -gram[k, j], maps[j, first:last])
            row, half, norm = maps[k, first:last], penalties[1, k], gram[k, k] + TINY
            for p in range(len(fit)):
                row[p] = max(TINY, (fit[p] - half / np.sqrt(row[p] + TINY)) / norm)
        for k in range(count):
            row = maps[k, first:last]
            for b in range(bands):
                sums[k, b] += dot(row, pixels[b, first:last])
            for j in range(count):
                sums[k, bands + j] += dot(row, maps[j, first:last])
            sums[k, -1] += dot(row, ones)
    return sums


def sweep_spectra(spectra: Array, moments: Moments) -> Array:
    """The spectra after each in turn is made the best non-negative one; one with no map stays."""
    spectra = spectra.astype(float)
    for k in reversed(range(len(spectra))):
        if moments.gram[k, k] > TINY:
            best = spectra[k] + (moments.cross[k] - moments.gram[k] @ spectra) / moments.gram[k, k]
            if best.max() > 0:
                spectra[k] = np.maximum(best, 0)
    return spectra
