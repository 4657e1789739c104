"""The pixels whose centres lie within an outline, as runs along x."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit.vocabulary import Array


def runs_within(rings: Sequence[Array], height: int, width: int) -> Array:
    """(n, 3) rows, starts and stops within (x, y) rings, by the even-odd rule, so that one can be a hole."""
    if not rings:
        return np.zeros((0, 3), np.int64)
    (x0, y0), (x1, y1) = (
        np.concatenate(rings).T,
        np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]).T,
    )
    top, bottom = np.ceil(np.sort([y0, y1], axis=0) - 0.5).clip(0, height).astype(np.int64)
    counts = bottom - top
    edge = np.repeat(np.arange(len(counts)), counts)
    row = top[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    crossing = x0[edge] + (row + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    column = np.ceil(crossing - 0.5).clip(0, width).astype(np.int64)
    order = np.lexsort([column, row])
    runs = np.column_stack([row[order][::2], column[order].reshape(-1, 2)])
    return np.asarray(runs[runs[:, 1] < runs[:, 2]])
