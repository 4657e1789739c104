"""Regions as runs of pixels along x, so that they may overlap and take little memory on a slide."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from dyesplit.errors import InputError
from dyesplit.sample.outlines import runs_within
from dyesplit.vocabulary import Array, Outline


class Regions(Protocol):
    @property
    def columns(self) -> dict[str, Array]:
        """What the table says of each region: its number as `region`, and any name and class."""

    def runs(self, plane: tuple[int, ...], rows: slice, columns: slice) -> Array:
        """(n, 4): the row, start, stop and region's index of each run in a window, from its corner."""


class LabelRegions:
    """The regions of a label image that has all the image's axes, each of the image's size or of 1."""

    def __init__(self, labels: Array) -> None:
        self._labels = labels
        values = np.unique(np.concatenate([row[_starts(row)] for row in _strips(labels)]))
        if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
            raise InputError(
                "the label image holds fractions; give each region a whole number, and 0 for none"
            )
        self._values = values[values != 0]
        self.columns = {"region": self._values.astype(np.int64)}

    def runs(self, plane: tuple[int, ...], rows: slice, columns: slice) -> Array:
        own = tuple(min(at, size - 1) for at, size in zip(plane, self._labels.shape, strict=False))
        window = self._labels[own][rows, columns]
        first = np.flatnonzero(_starts(window))
        (row, start), lengths = np.divmod(first, window.shape[1]), np.diff(first, append=window.size)
        values = window[row, start]
        runs = np.column_stack([row, start, start + lengths, np.searchsorted(self._values, values)])
        return np.asarray(runs[values != 0])


def _strips(labels: Array) -> list[Array]:
    step = max(1, 2**22 // labels.shape[-1])
    planes = (labels[plane] for plane in np.ndindex(labels.shape[:-2]))
    return [plane[top : top + step] for plane in planes for top in range(0, len(plane), step)]


def _starts(window: Array) -> Array:
    starts = np.ones(window.shape, bool)
    np.not_equal(window[:, 1:], window[:, :-1], out=starts[:, 1:])
    return starts


class OutlineRegions:
    """The pixels whose centres lie within each outline. They are numbered from 1, in the outlines' order."""

    def __init__(self, outlines: Sequence[Outline], sizes: Mapping[str, int]) -> None:
        *stack, (_, height), (_, width) = sizes.items()
        each = [runs_within(outline.rings, height, width) for outline in outlines]
        owners = np.repeat(np.arange(len(each)), list(map(len, each)))
        runs = np.column_stack([np.concatenate(each), owners])
        if not len(runs):
            raise InputError(
                f"no region lies within the {width} x {height} image; give outlines in its pixels"
            )
        self._runs = runs[np.argsort(runs[:, 0], kind="stable")]
        self._rows = self._runs[:, 0].copy()
        planes = [[_position(outline, *axis, len(stack)) for axis in stack] for outline in outlines]
        self._planes = np.array(planes, int).reshape(len(outlines), len(stack))
        self.columns = {
            "region": np.arange(1, len(outlines) + 1),
            "region_name": np.array([outline.name for outline in outlines], object),
            "region_class": np.array([outline.category for outline in outlines], object),
        }

    def runs(self, plane: tuple[int, ...], rows: slice, columns: slice) -> Array:
        first, last = np.searchsorted(self._rows, [rows.start, rows.stop])
        runs = self._runs[first:last] - [rows.start, columns.start, columns.start, 0]
        runs[:, 1:3] = runs[:, 1:3].clip(0, columns.stop - columns.start)
        planes = self._planes[runs[:, 3]]
        return np.asarray(runs[(runs[:, 1] < runs[:, 2]) & ((planes == plane) | (planes < 0)).all(axis=1)])


def _position(outline: Outline, axis: str, size: int, stack_axes: int) -> int:
    """Where the outline lies along an axis; -1 is everywhere."""
    position = outline.plane.get(axis, outline.plane.get("stack", -1) if stack_axes == 1 else -1)
    if position >= size:
        raise InputError(
            f"a region is on plane {position + 1} of {size} along {axis}; give this image's regions"
        )
    return position
