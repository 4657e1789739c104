"""Blocks too large to decode for every chunk, decoded once into temporary files instead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from uuid import uuid4

from dyesplit.io.pixels import Pixels, Shape, Window, blocks, share_out
from dyesplit.io.raw import raw
from dyesplit.vocabulary import Array


@dataclass
class _Scratch:
    folder: TemporaryDirectory[str] = field(default_factory=partial(TemporaryDirectory, prefix="dyesplit-"))
    locks: dict[Shape, Lock] = field(default_factory=dict)
    done: dict[Shape, Pixels] = field(default_factory=dict)


_creating = Lock()


@lru_cache(maxsize=4)
def _scratch(token: str) -> _Scratch:
    """This process's files for one image, which are deleted when it leaves the cache or at exit."""
    return _Scratch()


def unpacked(pixels: Pixels) -> Pixels:
    """The same values, of which any window is cheap once its blocks have been met."""
    copy = partial(_copy, pixels, uuid4().hex)
    return Pixels(pixels.shape, pixels.dtype, (1,) * len(pixels.shape), copy, pixels.column_major)


def _copy(pixels: Pixels, token: str, window: Window, out: Array) -> None:
    with _creating:
        scratch = _scratch(token)

    def copy(overlaps: Sequence[tuple[Shape, Window, Window]]) -> None:
        for index, in_block, in_window in overlaps:
            with scratch.locks.setdefault(index, Lock()):
                if index not in scratch.done:
                    scratch.done[index] = _unpack(pixels, index, Path(scratch.folder.name, str(index)))
            scratch.done[index].copy(in_block, out[in_window])

    share_out(copy, blocks(window, pixels.grain), out.nbytes)


def _unpack(pixels: Pixels, index: Shape, path: Path) -> Pixels:
    sides = zip(index, pixels.grain, pixels.shape, strict=True)
    block = pixels.read(tuple(slice(n * side, min((n + 1) * side, size), 1) for n, side, size in sides))
    path.write_bytes(block.ravel("K").data)
    return raw(path, 0, block.shape, block.dtype, block.strides)
