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

    @property
    def overlapping(self) -> Array:
        """The indices of the regions that may repeat pixels of others of their class."""

    def runs(self, plane: tuple[int, ...], rows: slice, columns: slice) -> Array:
        """(n, 4): the row, start, stop and region's index of each run in a window, from its corner.

        The indices past the last region's are for the repeated part of each that is `overlapping`.
        """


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
        self.columns, self.overlapping = {"region": self._values.astype(np.int64)}, np.zeros(0, np.int64)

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
        # `cases` ignores a class's letter case. A region with no class is in one of its own.
        names = [each.category.casefold() if each.category else index for index, each in enumerate(outlines)]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self._classes = np.array([numbers[name] for name in names])
        self._runs = runs[np.lexsort([runs[:, 1], self._classes[runs[:, 3]], runs[:, 0]])]
        self._rows = self._runs[:, 0].copy()
        self.overlapping = np.unique(self._repeated(self._runs)[:, 3])
        planes = [[_position(outline, *axis, len(stack)) for axis in stack] for outline in outlines]
        self._planes = np.array(planes, int).reshape(len(outlines), len(stack))
        self.columns = {
            "region": np.arange(1, len(outlines) + 1),
            "region_name": np.array([outline.name for outline in outlines], object),
            "region_class": np.array([outline.category for outline in outlines], object),
        }

    def runs(self, plane: tuple[int, ...], rows: slice, columns: slice) -> Array:
        first, last = np.searchsorted(self._rows, [rows.start, rows.stop])
        planes = self._planes[self._runs[first:last, 3]]
        runs = self._runs[first:last][((planes == plane) | (planes < 0)).all(axis=1)]
        if len(self.overlapping):
            repeated = self._repeated(runs)
            repeated[:, 3] = len(self._classes) + np.searchsorted(self.overlapping, repeated[:, 3])
            runs = np.concatenate([runs, repeated])
        runs -= [rows.start, columns.start, columns.start, 0]
        runs[:, 1:3] = runs[:, 1:3].clip(0, columns.stop - columns.start)
        return np.asarray(runs[runs[:, 1] < runs[:, 2]])

    def _repeated(self, runs: Array) -> Array:
        """The parts that earlier runs of their class cover, of runs in the order of row, class and start."""
        line = runs[:, 0] * len(self._classes) + self._classes[runs[:, 3]]
        shift = np.cumsum(np.diff(line, prepend=-1) > 0) * runs[:, 2].max(initial=0)  # lays them end to end
        covered = np.maximum.accumulate(runs[:, 2] + shift)[:-1] - shift[1:]
        parts = runs[1:].copy()
        parts[:, 2] = np.minimum(parts[:, 2], covered)
        return np.asarray(parts[parts[:, 1] < parts[:, 2]])


def _position(outline: Outline, axis: str, size: int, stack_axes: int) -> int:
    """Where the outline lies along an axis; -1 is everywhere."""
    position = outline.plane.get(axis, outline.plane.get("stack", -1) if stack_axes == 1 else -1)
    if position >= size:
        raise InputError(
            f"a region is on plane {position + 1} of {size} along {axis}; give this image's regions"
        )
    return position
