"""Adding a piece of a plane to every level of a pyramid, wherever its edges fall."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit.io.write.layout import SHRINK, Level
from dyesplit.vocabulary import Array


def paint(
    levels: Sequence[Level], shapes: Sequence[tuple[int, int]], corner: tuple[int, ...], piece: Array
) -> None:
    """Write a (y, x) piece whose first pixel is at `corner` (t, channel, z, y, x).

    A coarse pixel is the mean of the maps under it, or the union of the flags. Several pieces may
    lie under one, so each adds its share to what the file holds.
    """
    if not (piece[0].any() or piece.any()):  # the file starts as zeros, which take no room on disk
        return
    t, channel, z, y, x = corner
    merge = np.bitwise_or if piece.dtype == np.uint8 else np.add
    for depth, (level, (height, width)) in enumerate(zip(levels, shapes, strict=True)):
        if depth:
            piece = _pool_rows(_pool_rows(piece, y, merge).T, x, merge).T
            y, x = y // SHRINK, x // SHRINK
            piece = piece[: height - y, : width - x]
            if not piece.size:
                return
            if merge is np.add:
                piece /= SHRINK**2
        window = t, channel, z, slice(y, y + piece.shape[0]), slice(x, x + piece.shape[1])
        level[window] = merge(level[window], piece) if depth else piece


def _pool_rows(piece: Array, start: int, merge: np.ufunc) -> Array:
    """Merge each group of SHRINK rows; the piece's first row is row `start` of its plane."""
    lead = start % SHRINK
    pooled = np.zeros_like(piece, shape=(-(-(lead + len(piece)) // SHRINK), piece.shape[1]))
    for first in range(SHRINK):
        rows = piece[first::SHRINK]
        into = pooled[(lead + first) // SHRINK :][: len(rows)]
        merge(into, rows, out=into)
    return pooled
