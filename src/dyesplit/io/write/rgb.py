"""A colour picture of any size as a compressed, tiled, pyramidal OME-TIFF, written a piece at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from uuid import UUID
from zlib import crc32

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from dyesplit import __version__
from dyesplit.io.pixels import blocks
from dyesplit.io.spacing import Spacing
from dyesplit.io.write.files import atomic, refuse_existing
from dyesplit.io.write.layout import LARGE, SHRINK, Layout
from dyesplit.io.write.ome_tiff import TILE, resolution_tags
from dyesplit.kernels import in_parallel
from dyesplit.vocabulary import Array

JPEG_QUALITY = 90
_CLASSIC_BYTES = 2**31  # past this, BigTIFF
# Colour is halved along x: Bio-Formats converts YCbCr that is not subsampled to RGB twice.
_JPEG_TAGS = {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 1)}
_DEFLATE_TAGS = {"compression": "zlib", "photometric": "rgb", "predictor": "horizontal"}

Place = tuple[int, ...]  # a tile's level, row and column


@contextmanager
def open_rgb(
    path: Path, shape: tuple[int, int], spacing: Spacing, *, lossless: bool, overwrite: bool
) -> Iterator[Callable[[int, int, Array], None]]:
    """Give a function that takes the top, the left and the (y, x, 3) uint8 values of a piece.

    Each pixel is to be given once. Only tiles that are begun and not finished are held in memory.
    """
    if not overwrite:
        refuse_existing([path])
    is_jpeg = not lossless and max(shape) > LARGE
    layout = Layout(names=(), colours=(), units="", stack={}, plane=shape, piece=shape, spacing=spacing)
    with atomic(path, overwrite=overwrite) as draft, TemporaryFile(dir=path.parent) as spool:
        pyramid = _Pyramid(layout.levels, _jpeg if is_jpeg else _deflated, spool)
        yield partial(pyramid.add, 0)
        _assemble(draft, pyramid, layout, _JPEG_TAGS if is_jpeg else _DEFLATE_TAGS)


class _Pyramid:
    """Gathers pieces into tiles. A finished tile is compressed to a spool, and shrunk for the next level."""

    def __init__(self, shapes: Sequence[tuple[int, int]], encode: Callable[[Array], bytes], spool: IO[bytes]):
        self.shapes, self.encode, self.spool = shapes, encode, spool
        self.begun: dict[Place, Array] = {}
        self.lacking: dict[Place, int] = {}  # values, of each begun tile
        self.stored: dict[Place, tuple[int, int]] = {}  # offset and length in the spool
        self.checksum = 0

    def add(self, level: int, top: int, left: int, piece: Array) -> None:
        height, width = self.shapes[level]
        piece = piece[: height - top, : width - left]
        window = slice(top, top + piece.shape[0]), slice(left, left + piece.shape[1])
        finished = []
        for (row, column), within_tile, within_piece in blocks(window, (TILE, TILE)):
            place = level, row, column
            if place not in self.begun:
                shape = min(TILE, height - row * TILE), min(TILE, width - column * TILE), 3
                self.begun[place] = np.empty(shape, np.uint8)
                self.lacking[place] = self.begun[place].size
            self.begun[place][within_tile] = piece[within_piece]
            self.lacking[place] -= piece[within_piece].size
            if not self.lacking[place]:
                del self.lacking[place]
                finished.append((place, self.begun.pop(place)))
        self._store(finished)

    def tiles(self, level: int) -> Iterator[bytes]:
        """A level's compressed tiles, in TIFF's order."""
        for row, column in np.ndindex(*(-(-size // TILE) for size in self.shapes[level])):
            offset, length = self.stored[level, row, column]
            self.spool.seek(offset)
            yield self.spool.read(length)

    def _store(self, finished: Sequence[tuple[Place, Array]]) -> None:
        shares = in_parallel(lambda a, b: [self._packed(tile) for _, tile in finished[a:b]], len(finished))
        for ((level, row, column), _), (encoded, shrunk) in zip(finished, chain(*shares), strict=True):
            self.stored[level, row, column] = self.spool.tell(), self.spool.write(encoded)
            self.checksum = crc32(encoded, self.checksum)
            if level + 1 < len(self.shapes):
                self.add(level + 1, row * TILE // SHRINK, column * TILE // SHRINK, shrunk)

    def _packed(self, tile: Array) -> tuple[bytes, Array]:
        if tile.shape[:2] != (TILE, TILE):  # any other filling would ring into the picture under JPEG
            tile = np.pad(tile, [(0, TILE - tile.shape[0]), (0, TILE - tile.shape[1]), (0, 0)], "edge")
        return self.encode(tile), np.asarray(Image.fromarray(tile).reduce(SHRINK))


def _jpeg(tile: Array) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(tile, level=JPEG_QUALITY, subsampling="422"))


def _deflated(tile: Array) -> bytes:
    return bytes(imagecodecs.deflate_encode(imagecodecs.delta_encode(tile, axis=1).tobytes(), level=1))


def _assemble(path: Path, pyramid: _Pyramid, layout: Layout, tags: dict[str, Any]) -> None:
    # The sizes' unit is left to its default, micrometres: Bio-Formats cannot parse tifffile's "&#181;m".
    metadata = {f"PhysicalSize{axis.upper()}": step for axis, step in layout.steps.items()}
    # A random identifier would make two files of the same pixels differ.
    about = {"axes": "YXS", "Creator": f"dyesplit {__version__}", "UUID": str(UUID(int=pyramid.checksum))}
    with tifffile.TiffWriter(path, bigtiff=pyramid.spool.tell() > _CLASSIC_BYTES, ome=True) as writer:
        for level, shape in enumerate(pyramid.shapes):
            writer.write(
                pyramid.tiles(level),
                shape=(*shape, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                subifds=None if level else len(pyramid.shapes) - 1,
                subfiletype=1 if level else 0,
                metadata=None if level else metadata | about,
                **resolution_tags(layout, shape),
                **tags,
            )
