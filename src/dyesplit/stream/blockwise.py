"""Work on each pixel of a NumPy array at once, or on a Dask array when it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from dyesplit.maps import Flag, MapSolver
from dyesplit.maps.alignment import Alignment
from dyesplit.maps.border import Border
from dyesplit.vocabulary import Array


def maps_and_flags(
    solver: MapSolver, components: int, pixels: Any, mask: Array | None, border: Border | None = None
) -> tuple[Any, Any]:
    """Solve (band, ..., y, x) pixels. Lazy maps and flags share one task for each chunk."""
    if isinstance(pixels, np.ndarray):
        return _solved(pixels, None if mask is None else np.asarray(mask), solver, border)
    import dask.array as da

    from dyesplit.stream.margins import with_margins

    margin = 0 if border is None else border.reach
    pixels, sizes = (
        with_margins(pixels, margin) if margin else (whole := pixels.rechunk({0: -1}), whole.chunks)
    )
    inside = None if mask is None else da.from_array(mask, sizes[-2:], name=False)
    return unpaired(
        partial(_solved_chunk, solver, border, sizes, margin), components, sizes[1:], pixels, inside
    )


def unpaired(
    solve: Callable[..., tuple[Array, Array]],
    components: int,
    chunks: tuple[tuple[int, ...], ...],
    pixels: Any,
    inside: Any,
) -> tuple[Any, Any]:
    """Lazy maps and flags with these chunks, from a function of a chunk's pixels and mask that gives both."""
    import dask.array as da

    meta = np.empty((0,) * pixels.ndim, np.float32)
    pairs = da.map_blocks(solve, pixels, inside, chunks=((components,), *chunks), meta=meta)
    flags = pairs.map_blocks(_flags_of, chunks=((1,), *chunks), meta=meta.astype(np.uint8))
    return pairs.map_blocks(itemgetter(0), meta=meta), flags[0]


def aligned(image: xr.DataArray, alignment: Alignment | None) -> xr.DataArray:
    """The image with its bands lined up, lazily if it is lazy. No image is lined up twice."""
    if alignment is None or image.attrs.get("aligned"):
        return image
    if image.chunks:
        from dyesplit.stream.margins import with_margins

        wide, sizes = with_margins(image.data, alignment.reach)
        meta = np.empty((0,) * image.ndim, np.float32)
        pixels = wide.map_blocks(partial(_aligned_chunk, alignment, sizes), chunks=sizes, meta=meta)
    else:
        pixels = alignment(image.data)
    if len(np.unique(alignment.ceilings)) > 1:  # the filter rings past them, so no sample would show them
        image = image.assign_coords(ceiling=("band", alignment.ceilings))
    return image.copy(data=pixels).assign_attrs(aligned=True)


def per_band(function: Callable[..., Array], bands: int, *sources: Any) -> Any:
    """A float32 (band, ..., y, x) function of arrays that share their pixels.

    The first has an axis of its own before those of the pixels, and the others may have.
    """
    if all(isinstance(source, np.ndarray) for source in sources):
        return function(*sources)
    import dask.array as da

    ndim = sources[0].ndim
    pixels = [f"pixel axis {axis}" for axis in range(ndim - 1)]
    arguments: list[Any] = []
    for index, source in enumerate(sources):
        arguments += da.asarray(source), (f"own axis {index}", *pixels)[-source.ndim :]
    meta = np.empty((0,) * ndim, np.float32)
    return da.blockwise(
        function, ("band", *pixels), *arguments, new_axes={"band": bands}, concatenate=True, meta=meta
    )


def _aligned_chunk(
    alignment: Alignment, sizes: tuple[tuple[int, ...], ...], pixels: Array, block_id: tuple[int, ...]
) -> Array:
    from dyesplit.stream.margins import core_of

    rows, columns = core_of(sizes, alignment.reach, block_id)
    return alignment(pixels)[..., rows, columns]


def _solved_chunk(
    solver: MapSolver,
    border: Border | None,
    sizes: tuple[tuple[int, ...], ...],
    margin: int,
    pixels: Array,
    mask: Array | None,
    block_id: tuple[int, ...],
) -> tuple[Array, Array]:
    from dyesplit.stream.margins import core_of

    return _solved(pixels, mask, solver, border, core_of(sizes, margin, block_id))


def _solved(
    pixels: Array,
    mask: Array | None,
    solver: MapSolver,
    border: Border | None,
    core: tuple[slice, ...] = (),
) -> tuple[Array, Array]:
    """The maps and flags of the `core` rows and columns."""
    window: Any = (..., *core)
    maps, flags = solver(pixels[window])
    solver.judge_by_neighbours(pixels[window], maps, flags)
    if border is not None:
        outside = border.area(pixels)[window]
        np.copyto(maps, 0, where=outside)
        np.copyto(flags, np.uint8(Flag.OUTSIDE), where=outside)
    if mask is not None:
        np.copyto(maps, 0, where=~mask)
        np.bitwise_or(flags, np.uint8(Flag.MASKED), out=flags, where=~mask)
    return maps, flags


def _flags_of(pair: tuple[Array, Array]) -> Array:
    return pair[1][None]
