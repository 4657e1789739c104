"""OME-TIFF: the maps as the first image of the file, and the flags as the second.

Rounded maps are compressed with Deflate and no predictor, which every reader of TIFF can decode.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product, repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, SubElement, tostring

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION

from dyesplit import __version__
from dyesplit.io.write.layout import FLAG_MEANINGS, LARGE, Layout, Pyramids, Window
from dyesplit.io.write.tiff_tiles import TiffLevel, TileWriter
from dyesplit.kernels import CORES
from dyesplit.vocabulary import Array

TILE = 512
_FLAT_SHARE = 0.75  # of a tile's values that equal their neighbours, from which it is mostly glass
_CLASSIC_BYTES = 2**31  # past this, BigTIFF; the rest of 4 GB is room for padding and the pyramid


@contextmanager
def create_ome_tiff(path: Path, layout: Layout) -> Iterator[Pyramids]:
    images: list[tuple[int, np.dtype[Any]]] = [(len(layout.names), np.dtype("<f4")), (1, np.dtype("u1"))]
    tile = (_tile_side(layout.piece[0]), _tile_side(layout.piece[1])) if max(layout.plane) > LARGE else None
    padded = np.prod(np.add(layout.plane, TILE if tile else 0), dtype=float)
    size = padded * layout.size_t * layout.size_z * sum(count * dtype.itemsize for count, dtype in images)
    description: bytes | None = _ome_xml(layout)
    is_plain = layout.exact and not tile
    with tifffile.TiffWriter(path, bigtiff=size > _CLASSIC_BYTES, byteorder="<", ome=False) as writer:
        for (channels, dtype), (depth, shape) in product(images, enumerate(layout.levels)):
            writer.write(
                # Pixels come later. tifffile always leaves them out only if the page is compressed.
                None if is_plain else repeat(b""),
                compression=None if is_plain else "zlib",
                shape=(channels * layout.size_t * layout.size_z, *shape),
                dtype=dtype,
                photometric="minisblack",
                tile=tile,
                rowsperstrip=None if tile else shape[0],
                subifds=None if depth else len(layout.levels) - 1,
                subfiletype=1 if depth else 0,
                description=description,
                metadata=None,
                **resolution_tags(layout, shape),
            )
            description = None
    with path.open("r+b") as file, tifffile.TiffFile(file, name="maps.ome.tif") as outline:
        if is_plain:
            maps, flags = ([_PlainPages(file, each, layout)] for each in outline.series)
            yield maps, flags
        else:
            with _in_tiles(file, outline, layout, path.parent) as pyramids:
                yield pyramids


class _PlainPages:
    """Uncompressed pages of one strip, which have their room in the file from the start."""

    def __init__(self, file: BinaryIO, series: tifffile.TiffPageSeries, layout: Layout) -> None:
        self._file, self._dtype, self._width = file, series.dtype.newbyteorder("<"), layout.plane[1]
        offsets = [page.dataoffsets[0] for page in series.pages if page is not None]
        self._offsets = np.reshape(offsets, (-1, layout.size_t, layout.size_z))

    def __getitem__(self, window: Window) -> Array:
        values = np.empty((self._seek(window), self._width), self._dtype)
        self._file.readinto(values.data)  # type: ignore[attr-defined]
        return values[:, window[-1]]

    def __setitem__(self, window: Window, values: Array) -> None:
        if values.shape[1] < self._width:
            whole_rows = self[(*window[:-1], slice(None))]
            whole_rows[:, window[-1]] = values
            values = whole_rows
        self._seek(window)
        self._file.write(np.ascontiguousarray(values, self._dtype).data)

    def settle(self, t: int, z: int, rows: slice, columns: slice) -> None:
        """Nothing waits to be written."""

    def _seek(self, window: Window) -> int:
        """Go to a window's first row, and give its number of rows."""
        t, channel, z, rows, _ = window
        self._file.seek(self._offsets[channel, t, z] + rows.start * self._width * self._dtype.itemsize)
        return int(rows.stop - rows.start)


@contextmanager
def _in_tiles(file: BinaryIO, outline: tifffile.TiffFile, layout: Layout, folder: Path) -> Iterator[Pyramids]:
    with (
        TemporaryFile(dir=folder) as scratch,
        ThreadPoolExecutor(CORES, thread_name_prefix="dyesplit-tile") as threads,
    ):
        encode, tiles = partial(_encoded, layout), TileWriter(file, threads)
        maps, flags = (
            [
                TiffLevel(level, depth, layout, encode, tiles, scratch)
                for depth, level in enumerate(each.levels)
            ]
            for each in outline.series
        )
        yield maps, flags
        for level in (*maps, *flags):
            level.finish(COMPRESSION.NONE if layout.exact else COMPRESSION.ADOBE_DEFLATE)


def _tile_side(piece: int) -> int:
    """If possible, one that divides the pieces, so that no tile has to wait. TIFF's are multiples of 16."""
    return next((side for side in range(TILE, TILE // 2, -16) if not piece % side), TILE)


def _encoded(layout: Layout, tile: Array) -> bytes | memoryview:
    values = np.ascontiguousarray(layout.as_stored(tile), tile.dtype.newbyteorder("<"))
    data: Any = values.data
    if layout.exact:
        return values.data
    # Both write the same format. zlib-ng is several times as fast on glass, and libdeflate on tissue.
    is_flat = (values[::16, 1:] == values[::16, :-1]).sum() > _FLAT_SHARE * values[::16].size
    return bytes(imagecodecs.zlibng_encode(data, 2) if is_flat else imagecodecs.deflate_encode(data, 1))


def resolution_tags(layout: Layout, shape: tuple[int, int]) -> dict[str, Any]:
    """TIFF's own tags for the pixel size, for programs that do not read OME-XML."""
    x, y = layout.spacing.x, layout.spacing.y
    if not (x and y):
        return {}
    per_cm = 1e4 / x * shape[1] / layout.plane[1], 1e4 / y * shape[0] / layout.plane[0]
    return {"resolution": per_cm, "resolutionunit": "centimeter"}


def _ome_xml(layout: Layout) -> bytes:
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    root = Element("OME", xmlns=schema, Creator=f"dyesplit {__version__}")
    about = f"Units: {layout.units}."
    if set(layout.folded) - {"t"}:
        about += f" T runs over {', '.join(f'{axis} ({size})' for axis, size in layout.folded.items())}."
        if "t" in layout.folded and layout.spacing.t:
            about += f" The step of t is {layout.spacing.t} s."
    _add_image(root, layout, "maps", about, "float", layout.names, layout.colours, first_page=0)
    meanings = ", ".join(f"{bit} {meaning}" for bit, meaning in FLAG_MEANINGS.items())
    about = f"0 for a sound pixel, else the sum of: {meanings}."
    pages = len(layout.names) * layout.size_t * layout.size_z
    _add_image(root, layout, "flags", about, "uint8", ["flags"], ["#ffffff"], first_page=pages)
    # Bio-Formats cannot parse a character reference such as &#181;, so all text is plain UTF-8.
    return f'<?xml version="1.0" encoding="UTF-8"?>{tostring(root, "unicode")}'.encode()


def _plain(text: str) -> str:
    """Without the characters that XML forbids or escapes as references, or that Bio-Formats fails on."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
    # Bio-Formats cannot write out again what lies beyond U+FFFF, such as emoji, and then loses all metadata.
    return re.sub(r"[\ud800-\udfff\ufffe-\U0010ffff]", "\N{REPLACEMENT CHARACTER}", text)


def _add_image(
    root: Element,
    layout: Layout,
    title: str,
    about: str,
    pixel_type: str,
    names: Sequence[str],
    colours: Sequence[str],
    first_page: int,
) -> None:
    number = len(root)
    image = SubElement(root, "Image", ID=f"Image:{number}", Name=title)
    SubElement(image, "Description").text = _plain(about)
    sizes = zip("CTZYX", (len(names), layout.size_t, layout.size_z, *layout.plane), strict=True)
    facts = {f"Size{axis}": str(size) for axis, size in sizes}
    for axis, step in layout.steps.items():
        key, unit = ("TimeIncrement", "s") if axis == "t" else (f"PhysicalSize{axis.upper()}", "µm")
        facts |= {key: str(step), f"{key}Unit": unit}
    pixels = SubElement(
        image, "Pixels", facts, ID=f"Pixels:{number}", DimensionOrder="XYZTC", Type=pixel_type
    )
    for channel, (name, colour) in enumerate(zip(names, colours, strict=True)):
        rgba = int.from_bytes(bytes.fromhex(f"{colour[1:]}ff"), signed=True)
        SubElement(
            pixels,
            "Channel",
            ID=f"Channel:{number}:{channel}",
            Name=_plain(name),
            Color=str(rgba),
            SamplesPerPixel="1",
        )
    pages = len(names) * layout.size_t * layout.size_z
    SubElement(pixels, "TiffData", IFD=str(first_page), PlaneCount=str(pages))
