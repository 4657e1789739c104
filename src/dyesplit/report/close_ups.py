"""Where to show a reduced image at full resolution."""

from __future__ import annotations

import numpy as np

from dyesplit.report.brightness import Limits
from dyesplit.report.preview import Preview, Window
from dyesplit.vocabulary import Array

SIDE = 384  # pixels
MOST_VALUES = 2**20  # pixels times planes of one close-up
SPECIMEN_SHARE = 0.2  # of the strongest place's dye, from which a place counts as specimen


def close_ups(preview: Preview, limits: Limits) -> dict[str, Preview]:
    """By title: the place with the most dye, that with the largest residual, and one of median strength."""
    if not preview.is_reduced:
        return {}
    whole, (rows, columns) = preview.window, preview.flags.shape
    side = min(SIDE, int((MOST_VALUES / max(len(preview.maps) + len(preview.channels), 1)) ** 0.5))
    width, height = min(side, whole.width), min(side, whole.height)
    box = max(round(height * rows / whole.height), 1), max(round(width * columns / whole.width), 1)
    shown = preview.dyes or range(len(preview.maps))
    dye = sum((preview.maps[row] / limits.maps[row] for row in shown), np.zeros(preview.flags.shape, "f4"))
    tops, lefts = (
        np.arange(0, size - length + 1, max(length // 4, 1))
        for size, length in zip(dye.shape, box, strict=True)
    )
    strength, residual = (_sums(each, tops, lefts, box) for each in (dye, preview.signal.residual**2))
    specimen = np.flatnonzero(strength >= min(SPECIMEN_SHARE * strength.max(), strength.max()))
    places = {
        "strongest": strength.argmax(),
        "worst fit": residual.argmax(),
        "typical": specimen[np.argsort(strength[specimen])[len(specimen) // 2]],
    }
    titles: dict[Window, list[str]] = {}
    for title, place in places.items():
        top, left = tops[place // len(lefts)], lefts[place % len(lefts)]
        x = _start((left + box[1] / 2) * whole.width / columns, width, whole.width)
        y = _start((top + box[0] / 2) * whole.height / rows, height, whole.height)
        titles.setdefault(Window(x, y, width, height), []).append(title)
    return {" and ".join(names).capitalize(): preview.close_up(window) for window, names in titles.items()}


def _sums(plane: Array, tops: Array, lefts: Array, box: tuple[int, int]) -> Array:
    """The sum in the box at each top and left, row by row."""
    strips = np.array([plane[top : top + box[0]].sum(axis=0) for top in tops])
    running = np.pad(strips.cumsum(axis=1, dtype=float), [(0, 0), (1, 0)])
    return np.asarray(running[:, lefts + box[1]] - running[:, lefts]).ravel()


def _start(centre: float, length: int, size: int) -> int:
    return min(max(round(centre - length / 2), 0), size - length)
