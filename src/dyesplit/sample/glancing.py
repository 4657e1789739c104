"""A glance at every few pixels of many windows, to choose those that are worth sampling."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress
from math import ceil, isqrt, prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dyesplit.io.pixels import indices
from dyesplit.modality import Modality
from dyesplit.sample.choosing import choose
from dyesplit.sample.reading import read_all
from dyesplit.vocabulary import Array

GLANCE_BANDS = 24  # that a glance looks at, at most
DENSE = 0.2  # glances that cover this share of a lazy image are cut from one read of it

Window = tuple[Any, ...]  # a plane's indices, then slices of y and x

_latest_choice: dict[int, Array] = {}  # of a lazy image's windows, by a hash of all that it follows from


class Glance(NamedTuple):
    """A look at every `step`th pixel of windows, which are square if they have several `parts` a side."""

    step: int
    parts: int

    def in_parts(self, values: Array) -> Array:
        """(..., window, pixel) as (..., part of a window, pixel)."""
        if self.parts == 1:
            return values
        *first, windows, pixels = values.shape
        side = isqrt(pixels) // self.parts
        grid = values.reshape(*first, windows, self.parts, side, self.parts, side).swapaxes(-3, -2)
        return grid.reshape(*first, -1, side**2)

    def corners(self, windows: Array, chosen: Array, side: int) -> Array:
        """Those of the `chosen` parts of that side, given the windows' own."""
        window, *part = np.unravel_index(chosen, (len(windows), self.parts, self.parts))
        corners = windows[window]
        corners[:, -2:] += side * np.transpose(part)
        return corners


def chosen_parts(
    image: xr.DataArray,
    modality: Modality,
    windows: Sequence[Window],
    count: int,
    glance: Glance,
    mask: Array | None,
    ignored: Collection[int],
    flat: Array,
) -> Array:
    """The indices of `count` parts of the windows, by a glance at each.

    That may read all of a lazy image, so the choice is remembered for those that sample it next.
    """
    step = glance.step
    grids = [(*at, _on_grid(y, step), _on_grid(x, step)) for *at, y, x in windows]
    if mask is None:
        inside = np.ones((len(grids), prod(len(indices(side)) for side in grids[0][-2:])), bool)
    else:
        inside = np.array([mask[at[-2:]] for at in grids]).reshape(len(grids), -1)
    full_scale, key = full_scale_of(image), None
    if image.chunks:
        where = str(grids), glance, inside.tobytes()
        key = hash((image.data.name, modality, where, count, (*ignored,), full_scale))
    if key is not None and (known := _latest_choice.get(key)) is not None:
        return known
    glances, seen = _glances(image, grids, step, ignored)
    glances, inside = glance.in_parts(glances), glance.in_parts(inside)
    chosen = choose(glances, inside, count, modality, full_scale, equal_to(glances, flat[:, seen]))
    if key is not None:
        _latest_choice.clear()
        _latest_choice[key] = chosen
    return chosen


def equal_to(glances: Array, values: Array) -> Array:
    """Where (band, place, pixel) glances have one of the (n, band) values, in which NaN matches anything."""
    values = values[:, :, None, None]
    return np.asarray(((glances == values) | np.isnan(values)).all(axis=1).any(axis=0))


def area_of(window: Window) -> int:
    return int(prod(side.stop - side.start for side in window[-2:]))


def full_scale_of(image: xr.DataArray) -> float:
    if image.dtype.kind not in "iu":
        return np.inf
    return float(min(np.iinfo(image.dtype).max, 2 ** image.attrs.get("bit_depth", 64) - 1))


def _glances(
    image: xr.DataArray, grids: Sequence[Window], step: int, ignored: Collection[int]
) -> tuple[Array, list[int]]:
    """The values on each window's grid as (band, window, pixel), and which bands those are."""
    bands = range(0, len(image), ceil(len(image) / GLANCE_BANDS))
    data, keys = image.data, [(slice(None, None, bands.step), *grid) for grid in grids]
    if image.chunks and len(grids) * area_of(grids[0]) >= DENSE * prod(image.shape[1:]):
        data = data[:: bands.step, ..., ::step, ::step].compute()
        keys = [(slice(None), *at, _shrunk(y), _shrunk(x)) for *at, y, x in grids]
    with np.errstate(over="ignore"):
        values = np.array(read_all(data, keys), np.float32)
    heeded = [band not in ignored for band in bands]
    values = values.reshape(len(grids), len(bands), -1).swapaxes(0, 1)
    heeded = heeded if any(heeded) else [True] * len(bands)
    return np.ascontiguousarray(values[heeded]), list(compress(bands, heeded))


def _on_grid(span: slice, step: int) -> slice:
    """Every `step`th pixel of a span that is moved back to a multiple of `step`."""
    return slice(span.start - span.start % step, span.stop - span.start % step, step)


def _shrunk(grid: slice) -> slice:
    return slice(grid.start // grid.step, ceil(grid.stop / grid.step))
