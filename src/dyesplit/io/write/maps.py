"""A file of maps and their flags, written a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.spacing import Spacing
from dyesplit.io.write.files import atomic, refuse_existing
from dyesplit.io.write.layout import Layout, Pyramids
from dyesplit.io.write.pyramid import paint
from dyesplit.io.write.rounding import is_rounded
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    import xarray as xr


class Chunk(NamedTuple):
    corner: tuple[int, ...]  # of its first pixel, along (..., y, x)
    maps: Array  # (component, ..., y, x)
    flags: Array  # (..., y, x)
    raw: Array | None = None  # (band, ..., y, x): the pixels that were solved, if they were asked for


@contextmanager
def open_maps(
    path: str | Path,
    maps: xr.DataArray,
    flags: xr.DataArray,
    *,
    colours: Sequence[str],
    units: str,
    overwrite: bool = False,
    exact: bool = False,
) -> Iterator[Callable[[Chunk], None]]:
    """Give a function that writes one chunk of these maps and flags to an .ome.tif or .ome.zarr."""
    path = Path(path)
    create = _creator(path)
    if not overwrite:
        refuse_existing([path])
    layout = Layout(
        # Neither format has an image without channels.
        names=[str(name) for name in maps["component"].values] or ["nothing found"],
        colours=list(colours) or ["#ffffff"],
        units=units,
        stack={str(axis): flags.sizes[axis] for axis in flags.dims[:-2]},
        plane=(flags.shape[-2], flags.shape[-1]),
        piece=getattr(flags.data, "chunksize", flags.shape)[-2:],
        spacing=Spacing.of(maps),
        exact=exact or not is_rounded(units),
    )
    with atomic(path, overwrite=overwrite) as draft, create(draft, layout) as pyramids:
        yield partial(_write_chunk, pyramids, layout)


def _creator(path: Path) -> Callable[[Path, Layout], AbstractContextManager[Pyramids]]:
    if path.suffix.lower() in (".tif", ".tiff"):
        from dyesplit.io.write.ome_tiff import create_ome_tiff

        return create_ome_tiff
    if path.suffix.lower() == ".zarr":
        from dyesplit.io.write.ome_zarr import create_ome_zarr

        return create_ome_zarr
    raise InputError(f"cannot write maps to {path.name}; end the name in .ome.tif or .ome.zarr")


def _write_chunk(pyramids: Pyramids, layout: Layout, chunk: Chunk) -> None:
    *first_plane, y, x = chunk.corner
    height, width = chunk.flags.shape[-2:]
    for index in np.ndindex(chunk.flags.shape[:-2]):
        t, z = layout.t_and_z([first + step for first, step in zip(first_plane, index, strict=True)])
        for levels, channels in zip(pyramids, (chunk.maps, chunk.flags[None]), strict=True):
            for channel, planes in enumerate(channels):
                paint(levels, layout.levels, (t, channel, z, y, x), planes[index])
            for level in levels:
                level.settle(t, z, slice(y, y + height), slice(x, x + width))
