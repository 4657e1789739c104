"""Telling a hot pixel from a structure whose colour the spectra lack: only the first is alone."""

from __future__ import annotations

import numpy as np

from dyesplit.maps.flags import Flag
from dyesplit.maps.tables import Tables
from dyesplit.vocabulary import Array

_COMPANY = 3  # of the 8 neighbours. Two are a pair of hot pixels beside it, or a hot column
_SPILL = 0.2  # share of a spike that they must show. A lens spreads more of any point
_BATCH_VALUES = 2**18
_DOWN, _ALONG = np.delete(np.indices((3, 3)).reshape(2, -1) - 1, 4, axis=1)[:, :, None]


@np.errstate(over="ignore", invalid="ignore")  # a neighbour may be missing
def keep_only_lone_spikes(tables: Tables, pixels: Array, flags: Array) -> None:
    """Take HOT out of (..., y, x) flags where the neighbours in (band, ..., y, x) pixels share the spike."""
    if min(flags.shape[-2:]) < 2 or not np.bitwise_or.reduce(flags, axis=None) & Flag.HOT.value:
        return
    places, bands = np.flatnonzero(flags & Flag.HOT.value != 0), len(tables.bands)
    leaves = np.eye(bands) - (tables.mixing @ tables.unmixing)[:bands, :bands]

    def signal_at(*at: Array) -> Array:
        raw = np.moveaxis(pixels, 0, -1)[at]
        return np.asarray((raw[..., tables.bands] - tables.reference) * tables.weights)

    step = 1 + _BATCH_VALUES // bands
    for start in range(0, len(places), step):
        *plane, y, x = np.unravel_index(places[start : start + step], flags.shape)
        residual = signal_at(*plane, y, x) @ leaves
        rows, columns = _mirrored(y + _DOWN, flags.shape[-2]), _mirrored(x + _ALONG, flags.shape[-1])
        shown = np.einsum("npb,pb->np", signal_at(*plane, rows, columns), residual)
        is_shared = (shown > _SPILL * np.vecdot(residual, residual)).sum(axis=0) >= _COMPANY
        flags[*plane, y, x] &= ~(is_shared * np.uint8(Flag.HOT))


def _mirrored(positions: Array, size: int) -> Array:
    return np.asarray(size - 1 - np.abs(size - 1 - np.abs(positions)))
