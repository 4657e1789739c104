"""Moving bands by fractions of a pixel, so that they line up."""

from __future__ import annotations

from dataclasses import dataclass
from math import comb, prod

import numpy as np

from dyesplit import limits
from dyesplit.kernels import in_parallel, kernel
from dyesplit.maps.border import RUN, in_border
from dyesplit.vocabulary import Array

ORDER, TAPS = 4, 16  # of the all-pass filter, and the length at which its response is cut
SPIKE = 8.0  # a hot pixel leads its eight neighbours by so many times their range


@dataclass(frozen=True, eq=False)
class Alignment:
    """A function from (band, ..., y, x) raw pixels to the same, lined up, in float32.

    Missing, saturated and hot values move by whole pixels and do not spread, and a border stays in place.
    Where a band has no pixel to give, at the image's edge, its nearest stands in.
    """

    shifts: Array  # (band, 2): how far down and to the right each band's picture lies, in pixels
    ceilings: Array | float  # (band,), or one for all
    border: Array  # (n, band)

    @property
    def reach(self) -> int:
        """How far away a pixel can have an effect."""
        return int(np.abs(self.shifts).max() + 0.5) + TAPS - ORDER + RUN

    @np.errstate(over="ignore")
    def __call__(self, pixels: Array) -> Array:
        aligned = np.array(pixels, np.float32, order="C")
        planes = aligned.reshape(len(aligned), -1, *aligned.shape[-2:])
        outside = in_border(pixels, self.border).reshape(planes.shape[1:])
        work = [
            (band, at)
            for band in np.flatnonzero(self.shifts.any(axis=1)).tolist()
            for at in range(len(outside))
        ]

        def move(start: int, stop: int) -> None:
            for band, at in work[start:stop]:
                planes[band, at] = self._moved(planes[band, at], outside[at], band)

        in_parallel(move, len(work))
        return aligned

    def _moved(self, plane: Array, outside: Array, band: int) -> Array:
        ceiling = np.broadcast_to(self.ceilings, len(self.shifts))[band]
        sound = ~outside & (np.abs(plane) < limits.MAX_MAGNITUDE) & (plane < ceiling)
        _clear_spikes(plane, sound)
        moved, was_outside = plane, outside
        for distance in self.shifts[band]:  # down the rows, and then down those of the transpose
            whole = round(distance)
            nearest = (np.arange(len(moved)) + whole).clip(0, len(moved) - 1)
            steps, weights = all_pass(distance - whole)
            filtered = np.empty_like(moved)
            _filter_rows(moved, sound, steps, weights, filtered)
            moved, sound, was_outside = (
                np.ascontiguousarray(each[nearest].T) for each in (filtered, sound, was_outside)
            )
        return np.where(outside | was_outside, plane, moved)


def all_pass(fraction: float) -> tuple[Array, Array]:
    """The steps and weights that give a row's value up to half a pixel further on, by Thiran's filter.

    Interpolation would blur the band and smooth its noise. This passes every frequency at full strength.
    """
    delay = ORDER - abs(fraction)
    poles = [
        (-1) ** k * comb(ORDER, k) * prod((delay - ORDER + n) / (delay + 1 + n) for n in range(k))
        for k in range(ORDER + 1)
    ]
    weights = np.zeros(TAPS)
    weights[: ORDER + 1] = poles[::-1]
    for tap in range(TAPS):
        weights[tap] -= sum(poles[k] * weights[tap - k] for k in range(1, min(tap, ORDER) + 1))
    return (ORDER - np.arange(TAPS)) * (1 if fraction > 0 else -1), weights.astype(np.float32)


@kernel
def _filter_rows(plane: Array, sound: Array, steps: Array, weights: Array, filtered: Array) -> None:
    """Add to each sound pixel the weighted differences from the sound ones so many rows away."""
    height, width = plane.shape
    for y in range(height):
        row, target = plane[y], filtered[y]
        target[:] = row
        for tap in range(len(steps)):
            other = y + steps[tap]
            if 0 <= other < height:
                for x in range(width):
                    change = weights[tap] * (plane[other, x] - row[x])
                    target[x] += change if sound[y, x] & sound[other, x] else np.float32(0)


@kernel
def _clear_spikes(plane: Array, sound: Array) -> None:
    for y in range(1, plane.shape[0] - 1):
        up, row, down = plane[y - 1], plane[y], plane[y + 1]
        for x in range(1, len(row) - 1):
            around = up[x - 1], up[x], up[x + 1], row[x - 1], row[x + 1], down[x - 1], down[x], down[x + 1]
            high, low = max(around), min(around)
            if high > low and row[x] - high > SPIKE * (high - low):
                sound[y, x] = False
