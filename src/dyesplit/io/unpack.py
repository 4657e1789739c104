"""Blocks too large to decode for every chunk, decoded once into temporary files instead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from uuid import uuid4

import numpy as np

from dyesplit.io.pixels import Pixels, Shape, Window, blocks, share_out
from dyesplit.vocabulary import Array


@dataclass
class _Scratch:
    folder: TemporaryDirectory[str] = field(default_factory=partial(TemporaryDirectory, prefix="dyesplit-"))
    locks: dict[Shape, Lock] = field(default_factory=dict)
    done: set[Shape] = field(default_factory=set)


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
            path = Path(scratch.folder.name, f"{index}.npy")
            with scratch.locks.setdefault(index, Lock()):
                if index not in scratch.done:
                    sides = zip(index, pixels.grain, pixels.shape, strict=True)
                    block = tuple(slice(n * side, min((n + 1) * side, size), 1) for n, side, size in sides)
                    np.save(path, pixels.read(block))
                    scratch.done.add(index)
            out[in_window] = np.load(path, mmap_mode="r")[in_block]

    share_out(copy, blocks(window, pixels.grain), out.nbytes)
