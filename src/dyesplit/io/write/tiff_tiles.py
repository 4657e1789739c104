"""The tiles of a TIFF whose pages exist already, filled from pieces of any shape and in any order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import BinaryIO

import numpy as np
import tifffile

from dyesplit.io.pixels import Shape, blocks
from dyesplit.io.write.layout import SHRINK, Layout, Window
from dyesplit.vocabulary import Array

_QUEUED_BYTES = 2**25  # of tiles that wait to be encoded
Encoded = bytes | memoryview


class TileWriter:
    """Encodes tiles on threads, and appends them to the file in the order given."""

    def __init__(self, file: BinaryIO, threads: Executor) -> None:
        self._file, self._threads = file, threads
        self._queue: deque[tuple[Future[Encoded], Array, int]] = deque()
        self._queued = 0

    def add(self, encode: Callable[[Array], Encoded], tile: Array, entry: Array) -> None:
        """`entry` gets the tile's offset and length once it is written."""
        self._queue.append((self._threads.submit(encode, tile), entry, tile.nbytes))
        self._queued += tile.nbytes
        self.flush(_QUEUED_BYTES)

    def flush(self, left: int = 0) -> None:
        while self._queued > left:
            future, entry, size = self._queue.popleft()
            entry[:] = self._file.seek(0, os.SEEK_END), self._file.write(future.result())
            self._queued -= size


class TiffLevel:
    """One resolution of an image. A page that is one strip is one tile.

    A tile can be encoded only once, so until all the pixels under it are in, it waits in a `scratch` file.
    """

    def __init__(
        self,
        level: tifffile.TiffPageSeries,
        depth: int,
        layout: Layout,
        encode: Callable[[Array], Encoded],
        writer: TileWriter,
        scratch: BinaryIO,
    ) -> None:
        self._pages = [page for page in level.pages if page is not None]
        self._dtype, self._tile = level.dtype.newbyteorder("<"), tuple(level.keyframe.chunks)
        self._encode, self._writer, self._scratch = encode, writer, scratch
        self._is_full_size = not depth
        self._footprint = tuple(side * SHRINK**depth for side in self._tile)
        self._extent = [size * SHRINK**depth for size in layout.levels[depth]]
        sides = [
            np.diff([*range(0, n, step), n]) for n, step in zip(self._extent, self._footprint, strict=True)
        ]
        self._awaited = np.tile(np.outer(*sides), (layout.size_t, layout.size_z, 1, 1))  # full-size pixels
        channels = len(self._pages) // (layout.size_t * layout.size_z)
        self._entries = np.zeros((channels, *self._awaited.shape, 2), np.int64)
        self._waiting: dict[Shape, int] = {}  # each unfinished tile's offset in the scratch file
        self._free: list[int] = []
        self._even: dict[float, Array] = {}  # the entries of tiles with one value, which are stored once

    def __getitem__(self, window: Window) -> Array:
        t, channel, z, rows, columns = window
        values = np.empty((rows.stop - rows.start, columns.stop - columns.start), self._dtype)
        for tile, (ys, xs), within_window in blocks((rows, columns), self._tile):
            values[within_window] = self._read((channel, t, z, *tile), ys)[:, xs]
        return values

    def __setitem__(self, window: Window, values: Array) -> None:
        t, channel, z, rows, columns = window
        for tile, (ys, xs), within_window in blocks((rows, columns), self._tile):
            key, piece = (channel, t, z, *tile), values[within_window]
            if self._is_full_size and piece.shape == self._tile:
                self._store(key, piece)
                continue
            if key not in self._waiting:
                self._waiting[key] = self._free.pop() if self._free else self._scratch.seek(0, os.SEEK_END)
                self._write(key, 0, np.zeros(self._tile, self._dtype))
            whole_rows = self._read(key, ys)
            whole_rows[:, xs] = piece
            self._write(key, ys.start, whole_rows)

    def settle(self, t: int, z: int, rows: slice, columns: slice) -> None:
        """Store the tiles that are complete, now that this window of the full-size plane is painted."""
        window = [slice(s.start, min(s.stop, n)) for s, n in zip((rows, columns), self._extent, strict=True)]
        for tile, (ys, xs), _ in blocks(tuple(window), self._footprint):
            self._awaited[t, z, *tile] -= (ys.stop - ys.start) * (xs.stop - xs.start)
            for channel in range(len(self._entries)) if not self._awaited[t, z, *tile] else ():
                if (key := (channel, t, z, *tile)) in self._waiting:
                    self._release(key)

    def finish(self, compression: int) -> None:
        """Store what is left, and tell each page where its tiles are and how they are encoded."""
        for key in list(self._waiting):
            self._release(key)
        self._writer.flush()
        entries = self._entries.reshape(-1, 2)
        if (is_unpainted := entries[:, 0] == 0).any():
            entries[is_unpainted] = self._even_entry(np.zeros(self._tile, self._dtype))
        for page, own in zip(self._pages, entries.reshape(len(self._pages), -1, 2), strict=True):
            tags = page.aspage().tags
            tags["Compression"].overwrite(compression)
            names: Sequence[str] = "Offsets", "ByteCounts"
            for name, values, kind in zip(
                names, own.T, ("Q" if page.parent.is_bigtiff else "I", "I"), strict=True
            ):
                tag = tags.get(f"Tile{name}") or tags[f"Strip{name}"]
                tag.overwrite(values.tolist(), dtype=kind)

    def _release(self, key: Shape) -> None:
        self._store(key, self._read(key, slice(0, self._tile[0])))
        self._free.append(self._waiting.pop(key))

    def _store(self, key: Shape, tile: Array) -> None:
        if tile[0, 0] == tile[-1, -1] and (tile == tile[0, 0]).all():
            self._entries[key] = self._even_entry(tile)
        else:
            self._writer.add(self._encode, tile, self._entries[key])

    def _even_entry(self, tile: Array) -> Array:
        if (value := float(tile[0, 0])) not in self._even:
            self._even[value] = np.zeros(2, np.int64)
            self._writer.add(self._encode, tile, self._even[value])
            self._writer.flush()
        return self._even[value]

    def _read(self, key: Shape, rows: slice) -> Array:
        values = np.zeros((rows.stop - rows.start, self._tile[1]), self._dtype)
        if key in self._waiting:
            self._scratch.seek(self._waiting[key] + rows.start * values[0].nbytes)
            self._scratch.readinto(values.data)  # type: ignore[attr-defined]
        return values

    def _write(self, key: Shape, row: int, values: Array) -> None:
        self._scratch.seek(self._waiting[key] + row * values[0].nbytes)
        self._scratch.write(values.data)
