"""Writing maps as their chunks are computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from dyesplit.io.write import Chunk, open_maps
from dyesplit.stream.chunks import computed_chunks
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    import xarray as xr


def write_maps(
    path: str | Path | None,
    maps: xr.DataArray,
    flags: xr.DataArray,
    *,
    colours: Sequence[str],
    units: str,
    overwrite: bool = False,
    exact: bool = False,
    mask: Array | None = None,
    image: xr.DataArray | None = None,
    on_chunk: Callable[[Chunk], object] | None = None,
) -> None:
    """Write (component, ..., y, x) maps and (..., y, x) flags as .ome.tif or .ome.zarr.

    `colours` are "#rrggbb". Lazy maps are computed a few chunks at a time, on the current
    dask.distributed Client if there is one, and `on_chunk` sees each once it is written,
    with its pixels of any `image`. With no `path`, that is all. Chunks outside the `mask` are not read.
    Densities are rounded and compressed unless `exact`.
    """
    with (
        open_maps(path, maps, flags, colours=colours, units=units, overwrite=overwrite, exact=exact)
        if path
        else nullcontext(lambda chunk: None) as write,
        closing(computed_chunks(maps, flags, image, mask)) as chunks,
    ):
        for chunk in chunks:
            write(chunk)
            if on_chunk:
                on_chunk(chunk)
            del chunk  # or it would stay in memory while the next is awaited
