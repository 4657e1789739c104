"""Raw pixels of an image, or of patches of one, laid side by side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.maps.border import Border
from dyesplit.sample.clipping import Clipping
from dyesplit.vocabulary import Array

EXTRA = 3  # planes that follow the bands
CLIPPED = -1  # stands for a block's count of empty pixels


@dataclass(frozen=True)
class Mosaic:
    """Each pixel stands for a block of `binning` x `binning` pixels of an image."""

    planes: Array  # (band + EXTRA, y, x), float32; NaN between patches
    binning: int
    full_scale: float  # the most that the file can hold
    border: Border | None = None  # it is NaN in the planes
    exposure: Array | None = None  # (band,) seconds, to which the light of several images was brought
    is_complete: bool = False  # whether it has every pixel, or at least every place with an odd colour
    clipping: Clipping | None = None  # of fluorescence, before it was binned
    grain: Array | None = None  # (2, band): the gain and read variance of its pixels before that, or NaN

    @property
    def raw(self) -> Array:
        """(band, y, x): each block's mean."""
        return self.planes[:-EXTRA]

    @property
    def peak(self) -> Array:
        """Each block's highest value in any band."""
        return self.planes[-3, ...]

    @property
    def has_empty(self) -> Array:
        """Whether a block has a pixel that is 0 in every band."""
        return np.asarray(self.planes[-2] > 0)

    @property
    def has_clipped(self) -> Array:
        """Whether a block has a pixel at its band's own ceiling, which its peak cannot show."""
        return np.asarray(self.planes[-2] == CLIPPED)

    @property
    def inside(self) -> Array:
        """Whether a block is within the user's mask, or between patches."""
        return np.asarray(self.planes[-1] != 0)


def mark_clipped(planes: Array, side: int, corner: tuple[int, int], patch: Array, ceilings: Array) -> None:
    """Mark where a (band, y, x) patch, which was pasted at that corner, reaches a ceiling."""
    rows, columns = (size // side for size in patch.shape[1:])
    for band in np.flatnonzero(np.isfinite(ceilings)):
        is_clipped = patch[band, : rows * side, : columns * side] >= ceilings[band]
        y, x = np.divmod(np.flatnonzero(is_clipped), columns * side)
        planes[-2, corner[0] + y // side, corner[1] + x // side] = CLIPPED


def spaced(where: Array, most: int) -> Array:
    """The flat indices of at most so many of the pixels that are True, at even steps among them."""
    count = np.count_nonzero(where)
    step = 1 + count // most
    return np.arange(0, count, step) if count == where.size else np.flatnonzero(where)[::step]


def is_full_white(value: float, full_scale: float) -> bool:
    """Whether a scanner could have padded a slide with this value."""
    return value in (full_scale, 255, 1)
