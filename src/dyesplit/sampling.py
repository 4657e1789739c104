"""A bounded sample of an image of any size: all of it if small, else patches chosen for variety."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.io.lazy import read_windows
from dyesplit.kernels import in_parallel, kernel
from dyesplit.physics.calibration import Canvas
from dyesplit.vocabulary import Array, Modality

PIXELS, VALUES = 110_000, 2**24  # a sample's size in pixels, and at most in pixels times bands
SIDE = 48  # of a patch, in binned pixels
MOST_BINNING = 4  # more would blend neighbouring structures
CANDIDATES = 400  # places that are glanced at, to choose the patches from
GLANCE = 6  # pixels between those that a glance looks at
EMPTY_PATCHES = 2  # always kept, for the offset or white level
LAZY_BYTES = 2**26  # read from a lazy image at a time
# Colours weaker than this share of the strongest get no extra say. On a slide they are mostly ink or blood.
RIDGE = {"fluorescence": 1e-3, "brightfield": 0.1}
EXTRA = 3  # planes that follow the bands in a patch: Canvas's peak, has_empty and inside

Window = tuple[Any, ...]


@dataclass(frozen=True)
class Sample:
    """Patches of (band + EXTRA, y, x) float32, with the binning and full scale of a Canvas."""

    patches: tuple[Array, ...]
    binning: int
    full_scale: float

    def canvas(self) -> Canvas:
        """The patches on a square grid, a pixel apart."""
        planes = self.patches[0]
        if len(self.patches) > 1:
            height, width = (1 + max(patch.shape[axis] for patch in self.patches) for axis in (1, 2))
            across = ceil(len(self.patches) ** 0.5)
            shape = (len(planes), ceil(len(self.patches) / across) * height, across * width)
            planes = np.full(shape, np.nan, np.float32)
            for index, patch in enumerate(self.patches):
                y, x = index // across * height, index % across * width
                planes[:, y : y + patch.shape[1], x : x + patch.shape[2]] = patch
        return Canvas(
            planes[:-EXTRA], planes[-3], planes[-2] == 1, planes[-1] != 0, self.binning, self.full_scale
        )

    def cut(self) -> Sample:
        """The same pixels in patches of at most SIDE, so that they pack well with another image's."""
        pieces = (
            patch[:, y : y + SIDE, x : x + SIDE].copy()
            for patch in self.patches
            for y in range(0, patch.shape[1], SIDE)
            for x in range(0, patch.shape[2], SIDE)
        )
        return replace(self, patches=tuple(pieces))

    def thinned(self, count: int, modality: Modality) -> Sample:
        """At most `count` of the patches."""
        if len(self.patches) <= count:
            return self
        glances = [patch[:-EXTRA, ::3, ::3] for patch in self.patches]
        inside = np.array([patch[-1].any() for patch in self.patches])
        return replace(
            self, patches=tuple(self.patches[i] for i in _choose(glances, inside, count, modality))
        )


def patch_count(bands: int) -> int:
    """How many patches make a sample."""
    return max(4, min(PIXELS, VALUES // bands) // SIDE**2)


def draw(
    image: xr.DataArray, modality: Modality, mask: Array | None = None, binning: int | None = None
) -> Sample:
    """Sample a (band, ..., y, x) image. Fluorescence is binned a little, to gather photons."""
    bands, *stack, height, width = image.shape
    count = patch_count(bands)
    if binning is None:
        binning = round((height * width / (count * SIDE**2)) ** 0.5) if modality == "fluorescence" else 1
    binning = max(1, min(binning, MOST_BINNING, height, width))
    if prod(image.shape[1:]) <= 1.5 * count * (SIDE * binning) ** 2 and prod(stack) <= CANDIDATES:
        windows = [(*plane, slice(None), slice(None)) for plane in np.ndindex(*stack)]
    else:
        windows = _spread(stack, height, width, SIDE * binning)
        glances = _fetch(image.data, windows, max(GLANCE, 3 * binning))
        inside = np.array([mask is None or mask[window[-2:]].any() for window in windows])
        windows = [windows[i] for i in _choose(glances, inside, count, modality)]
    return Sample(_patches(image, windows, binning, mask), binning, _full_scale(image))


def whole(image: xr.DataArray, mask: Array | None = None) -> Sample | None:
    """Every pixel, with the planes of a stack one below the other; None past the limit."""
    if image.size > limits.OWN_MAPS_VALUES:
        return None
    planes = _patches(
        image, [(*at, slice(None), slice(None)) for at in np.ndindex(image.shape[1:-2])], 1, mask
    )
    return Sample((planes[0] if len(planes) == 1 else np.concatenate(planes, axis=1),), 1, _full_scale(image))


def _full_scale(image: xr.DataArray) -> float:
    if image.dtype.kind not in "iu":
        return np.inf
    return float(min(np.iinfo(image.dtype).max, 2 ** image.attrs.get("bit_depth", 64) - 1))


def _spread(stack: Sequence[int], height: int, width: int, side: int) -> list[Window]:
    """Up to CANDIDATES tiles, one from each equal stretch of the image."""
    grid = (*stack, ceil(height / side), ceil(width / side))
    count = min(prod(grid), CANDIDATES)
    bounds = np.arange(count + 1) * prod(grid) // count
    picks = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    windows = []
    for *plane, row, column in np.transpose(np.unravel_index(picks, grid)).tolist():
        y, x = max(0, min(row * side, height - side)), max(0, min(column * side, width - side))
        windows.append((*plane, slice(y, y + side), slice(x, x + side)))
    return windows


def _fetch(data: Any, windows: Sequence[Window], step: int = 1) -> list[Array]:
    keys = [
        (slice(None), *plane, slice(y.start, y.stop, step), slice(x.start, x.stop, step))
        for *plane, y, x in windows
    ]
    return [data[key] for key in keys] if isinstance(data, np.ndarray) else read_windows(data, keys)


def _choose(glances: Sequence[Array], inside: Array, count: int, modality: Modality) -> Array:
    """Indices of the emptiest places, and of others in proportion to how much of a colour they alone hold."""
    if len(glances) <= count:
        return np.arange(len(glances))
    bands, size = len(glances[0]), max(glance[0].size for glance in glances)
    step = 1 + bands // 24
    pixels = np.full((len(range(0, bands, step)), len(glances), size), np.nan, np.float32)
    for index, glance in enumerate(glances):
        pixels[:, index, : glance[0].size] = glance[::step].reshape(len(pixels), -1)
    pixels = pixels[np.isfinite(pixels).any(axis=(1, 2))] if np.isfinite(pixels).any() else pixels
    sound = np.isfinite(pixels).all(axis=0) & pixels.any(axis=0)
    if not sound.any():
        return np.arange(count)
    pixels = np.where(sound, pixels, pixels[:, sound][:, :1, None])
    if modality == "brightfield":
        pixels = -np.log(np.maximum(pixels, 0.02 * pixels.max(axis=(1, 2), keepdims=True) + 1e-30))
    pixels /= np.abs(pixels).max() or 1

    fullness = np.sort(np.where(sound, pixels.sum(axis=0), np.inf), axis=1)[:, size // 5]
    emptiest = np.argsort(fullness, kind="stable")[:EMPTY_PATCHES]
    pixels -= np.median(pixels[:, emptiest[0]][:, sound[emptiest[0]] | ~sound[emptiest[0]].any()], axis=1)[
        :, None, None
    ]
    flat = (pixels * (sound & inside[:, None])).reshape(len(pixels), -1)
    power, axes = np.linalg.eigh((flat @ flat.T).astype(float))
    # The ridge keeps directions that hold only noise from counting as colours.
    whitened = (
        axes
        / np.sqrt(power.clip(0) + RIDGE[modality] * power[-1] + 10 * abs(power[0]) * (len(power) > 6) + 1e-30)
    ).T.astype(np.float32) @ flat
    worth = np.vecdot(whitened, whitened, axis=0).reshape(len(glances), -1).sum(axis=1, dtype=float)
    worth = np.sqrt(worth) if modality == "brightfield" else worth
    worth = worth + 1e-6 * worth.mean() + 1e-30
    worth[emptiest] = 1e6 * worth.sum()
    chance = worth / worth.sum() * count
    for _ in range(8):  # no place can be drawn twice, so the excess goes to the others
        sure = chance >= 1
        chance = np.where(sure, 1, worth / (worth[~sure].sum() or 1) * (count - sure.sum()))
    return np.unique(
        np.searchsorted(np.cumsum(chance.clip(0, 1)), np.arange(count) + 0.5).clip(0, len(glances) - 1)
    )


def _patches(
    image: xr.DataArray, windows: Sequence[Window], binning: int, mask: Array | None
) -> tuple[Array, ...]:
    step = max(1, LAZY_BYTES // (len(image) * image.dtype.itemsize * (SIDE * binning) ** 2))
    patches = []
    for start in range(0, len(windows), step):
        for window, pixels in zip(
            windows[start:], _fetch(image.data, windows[start : start + step]), strict=False
        ):
            patch = _shrunk(pixels, binning)
            rows, columns = patch.shape[1:]
            patch[-1] = (
                1
                if mask is None
                else mask[window[-2:]][binning // 2 :: binning, binning // 2 :: binning][:rows, :columns]
            )
            patches.append(patch)
    return tuple(patches)


def _shrunk(pixels: Array, binning: int) -> Array:
    bands, height, width = pixels.shape
    patch = np.empty((bands + EXTRA, height // binning, width // binning), np.float32)
    # A band stuck at one value would hide every other band's peaks and zeros.
    glance = pixels[:, :: 1 + height // 6, :: 1 + width // 6].reshape(bands, -1)
    stuck = (glance == glance[:, :1]).all(axis=1) & (glance[:, 0] != 0)
    watched = ~stuck | stuck.all()

    def shrink(start: int, stop: int) -> None:
        rows = max(1, 2**17 // (bands * width * binning))  # converted a cacheful at a time
        for row in range(start, stop, rows):
            strip = pixels[:, row * binning : min(row + rows, stop) * binning]
            _shrink(np.array(strip, np.float32, order="C"), binning, watched, row, patch)

    in_parallel(shrink, patch.shape[1], grain=1 + 2**19 // (bands * width * binning))
    return patch


@kernel
def _shrink(strip: Array, binning: int, watched: Array, first: int, patch: Array) -> None:
    bands, columns = len(strip), patch.shape[2]
    width, share = columns * binning, np.float32(1 / binning**2)
    line, tops = np.empty(width, np.float32), np.empty((binning, width), np.float32)
    for row in range(strip.shape[1] // binning):
        tops[:] = -np.inf
        for band in range(bands):
            line[:] = 0
            for y in range(binning):
                values, top = strip[band, row * binning + y], tops[y]
                for x in range(width):
                    line[x] += values[x]
                if watched[band]:
                    for x in range(width):
                        top[x] = values[x] if values[x] > top[x] else top[x]
            means = patch[band, first + row]
            if binning == 1:
                for x in range(columns):
                    means[x] = line[x]
                continue
            means[:] = 0
            for x in range(binning):
                for column in range(columns):
                    means[column] += share * line[np.uint64(column * binning + x)]
        peak, has_empty = patch[bands, first + row], patch[bands + 1, first + row]
        peak[:], has_empty[:] = -np.inf, 0
        for y in range(binning):
            for x in range(binning):
                for column in range(columns):
                    value = tops[y, np.uint64(column * binning + x)]
                    peak[column] = max(peak[column], value)
                    has_empty[column] = 1 if value == 0 else has_empty[column]
