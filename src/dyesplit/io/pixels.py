"""Stored pixels that can be read a window at a time, and the layouts that formats share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.faults import naming
from dyesplit.vocabulary import Array

Shape: TypeAlias = tuple[int, ...]
Window: TypeAlias = tuple[slice, ...]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Pixels:
    """An array in a file. It holds no open handle, so it can be sent to another process.

    `copy(window, out)` fills `out` from one slice per axis, each with a start and a stop but no step.
    `grain` is the shape of the blocks that the file stores together: tiles, strips, rows or planes.
    """

    shape: Shape
    dtype: np.dtype[Any]
    grain: Shape
    copy: Callable[[Window, Array], None]

    def read(self, window: Window | None = None) -> Array:
        """A window, or everything, in native byte order."""
        window = window or tuple(slice(0, size) for size in self.shape)
        out = np.empty([part.stop - part.start for part in window], self.dtype.newbyteorder("="))
        if out.size:
            self.copy(window, out)
        return out


def share_out(work: Callable[[Item], None], items: Sequence[Item], out: Array) -> None:
    """Do the work on every item, on all cores if `out`, which it fills, is large enough to gain."""

    def run(start: int, stop: int) -> None:
        for item in items[start:stop]:
            work(item)

    if out.nbytes < 2**20:
        return run(0, len(items))
    from dyesplit.kernels import in_parallel

    in_parallel(run, len(items))
    return None


def blocks(window: Window, grain: Shape) -> Iterator[tuple[Shape, Window, Window]]:
    """Each block that a window touches: its index, and their overlap in the block and in the window."""

    def along(part: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
        for index in range(part.start // size, -(-part.stop // size)):
            origin = index * size
            start, stop = max(part.start, origin), min(part.stop, origin + size)
            yield index, slice(start - origin, stop - origin), slice(start - part.start, stop - part.start)

    for overlaps in product(*map(along, window, grain)):
        index, in_block, in_window = zip(*overlaps, strict=True)
        yield index, in_block, in_window


def raw(path: Path, offset: int, shape: Shape, dtype: np.dtype[Any], strides: Shape | None = None) -> Pixels:
    """Uncompressed values, in C order unless `strides` says otherwise."""
    strides = strides or tuple(dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
    length = dtype.itemsize + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if (held := path.stat().st_size) < offset + length:
        raise InputError(f"truncated: it has {held:,} bytes of {offset + length:,}; copy or export it again")
    # Whole runs of a row or so keep a chunk's bytes together in the file.
    slowest_long = max((stride for size, stride in zip(shape, strides, strict=True) if size > 1), default=0)
    grain = tuple(
        size if stride < min(slowest_long, 1024) else 1 for size, stride in zip(shape, strides, strict=True)
    )
    return Pixels(shape, dtype, grain, partial(_copy_raw, path, offset, length, shape, dtype, strides))


def _copy_raw(
    path: Path,
    offset: int,
    length: int,
    shape: Shape,
    dtype: np.dtype[Any],
    strides: Shape,
    window: Window,
    out: Array,
) -> None:
    # Mapped afresh for each window, so that the pages it touched do not stay resident.
    mapped = np.memmap(path, np.uint8, "r", offset, length)
    out[...] = np.ndarray(shape, dtype, mapped, strides=strides)[window]


def whole(decode: Callable[[], Array], shape: Shape, dtype: np.dtype[Any]) -> Pixels:
    """Values that can only be decoded all at once."""
    return Pixels(shape, dtype, shape, partial(_copy_whole, decode, shape))


def _copy_whole(decode: Callable[[], Array], shape: Shape, window: Window, out: Array) -> None:
    out[...] = decode().reshape(shape)[window]


def stacked(parts: Sequence[Pixels], counts: Shape) -> Pixels:
    """Parts of one shape, such as pages or files, in C order along leading axes of these sizes."""
    dtype = np.result_type(*{part.dtype for part in parts})
    grain = (1,) * len(counts) + max((part.grain for part in parts), key=prod)
    return Pixels(counts + parts[0].shape, dtype, grain, partial(_copy_stacked, parts, counts))


def _copy_stacked(parts: Sequence[Pixels], counts: Shape, window: Window, out: Array) -> None:
    outer, inner = window[: len(counts)], window[len(counts) :]
    numbers = np.arange(len(parts)).reshape(counts)[outer]
    share_out(
        lambda index: parts[numbers[index]].copy(inner, out[index]), list(np.ndindex(numbers.shape)), out
    )


def rearranged(pixels: Pixels, axes: Sequence[int | None]) -> Pixels:
    """The same values with only these axes, in order. None is a new axis; any left out has size 1."""
    shape, grain = (
        tuple(1 if axis is None else sizes[axis] for axis in axes) for sizes in (pixels.shape, pixels.grain)
    )
    return Pixels(shape, pixels.dtype, grain, partial(_copy_rearranged, pixels, axes))


def _copy_rearranged(pixels: Pixels, axes: Sequence[int | None], window: Window, out: Array) -> None:
    parts = dict(zip(axes, window, strict=True))
    stored = tuple(parts.get(axis, slice(0, 1)) for axis in range(len(pixels.shape)))
    pixels.copy(stored, out.reshape([part.stop - part.start for part in stored], copy=False))


def named(pixels: Pixels, path: Path) -> Pixels:
    """The same values, whose faults name this file whenever they are met."""
    return Pixels(pixels.shape, pixels.dtype, pixels.grain, partial(_copy_named, pixels, path))


def _copy_named(pixels: Pixels, path: Path, window: Window, out: Array) -> None:
    with naming(path):
        pixels.copy(window, out)
