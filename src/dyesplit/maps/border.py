"""Which pixels belong to a border, given the values that fill it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.vocabulary import Array

RUN = 8  # pixels in a row or column; a specimen's pixel may have a border's value, but not so many in line
ROUNDING = 1e-6  # of a mean of equal values
RIM = 2  # pixels beside a border that interpolation may have blended with it
FRINGE = 16  # pixels in a JPEG's block: any that holds some of the specimen has ripples in its border too


@dataclass(frozen=True, eq=False)
class Border:
    """What fills the part of an image that was not scanned."""

    values: Array  # (n, band), raw; NaN matches anything
    ripple: float = 0.0  # how far from them its fringe may be; 0 if nothing has blended it with the specimen

    @property
    def reach(self) -> int:
        """How far away a pixel can have an effect."""
        return RUN - 1 + (FRINGE + RIM) * (self.ripple > 0)

    def area(self, pixels: Array) -> Array:
        """Where (band, ..., y, x) pixels are in it, or blended with it."""
        found = in_border(pixels, self.values)
        if not self.ripple or found.ndim < 2 or found.all() or not found.any():
            return found
        near = np.any([distance_to(value, pixels) <= self.ripple for value in self.values], axis=0)
        for _ in range(FRINGE):
            found = widened(found, 1) & near
        return widened(found)


@np.errstate(over="ignore", invalid="ignore")
def distance_to(value: Array, pixels: Array) -> Array:
    """The greatest difference of (band, ...) pixels from a value, in any band where that is not NaN."""
    distance = np.zeros(pixels.shape[1:], np.float32)
    for band in np.flatnonzero(np.isfinite(value)):
        np.maximum(distance, np.abs(pixels[band] - np.float32(value[band])), out=distance)
    return distance


def widened(area: Array, steps: int = RIM) -> Array:
    """A (..., y, x) area with so many more pixels on every side."""
    wide = area.copy()
    for view in (wide, wide.swapaxes(-1, -2)) * steps:
        view[..., 1:] |= view[..., :-1]
        view[..., :-1] |= view[..., 1:]
    return wide


@np.errstate(over="ignore", invalid="ignore")
def in_border(pixels: Array, values: Array) -> Array:
    """Where (band, ..., y, x) pixels have one of the (n, band) values, in a run. NaN matches anything."""
    found = np.zeros(pixels.shape[1:], bool)
    for value in values:
        equal = np.ones_like(found)
        for band in np.flatnonzero(np.isfinite(value)):
            level = float(value[band])
            if pixels.dtype.kind in "iu" and level.is_integer():
                equal &= pixels[band] == int(level)
            else:
                equal &= np.abs(pixels[band] - level) <= ROUNDING * abs(level)
            if not equal.any():
                break
        else:
            for axis in range(-min(2, equal.ndim), 0):
                found |= _in_runs(equal.swapaxes(0, axis)).swapaxes(0, axis)
    return found


def _in_runs(equal: Array) -> Array:
    """The values that are among RUN in a row along the first axis."""
    runs, spans = equal.copy(order="K"), [2**power for power in range(RUN.bit_length() - 1)]
    for span in spans:
        runs[:-span] &= runs[span:]
        runs[-span:] = False
    for span in spans:
        runs[span:] |= runs[:-span]
    return runs
