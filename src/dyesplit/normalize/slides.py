"""Recolouring a slide a few chunks at a time, on its way to a file."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from dyesplit.io.spacing import Spacing
from dyesplit.io.write.rgb import open_rgb
from dyesplit.normalize.images import bands_last
from dyesplit.sample.reading import read_all
from dyesplit.stream.chunks import in_order
from dyesplit.vocabulary import Array, Progress

CHUNK = 2048  # pixels a side, of an array that has no chunks of its own
AHEAD = 2  # chunks that are read and recoloured while one is compressed


def write_slide(
    path: Path,
    planes: Any,
    recolour: Callable[[Array], Array],
    spacing: Spacing,
    *,
    lossless: bool,
    overwrite: bool,
    progress: Progress,
    on_chunk: Callable[[int, int, Array], object] | None = None,
) -> None:
    """`on_chunk` sees each chunk of the planes as it was: its top, its left and its (y, x, 3) pixels."""
    windows = list(product(_spans(planes, 1), _spans(planes, 2)))

    def read(window: tuple[slice, slice]) -> tuple[Array, Array]:
        chunk = bands_last(read_all(planes, [(slice(None), *window)])[0])
        return chunk, recolour(chunk)

    with (
        open_rgb(path, planes.shape[1:], spacing, lossless=lossless, overwrite=overwrite) as write,
        ThreadPoolExecutor(AHEAD, thread_name_prefix="dyesplit-chunk") as pool,
    ):
        chunks = in_order((pool.submit(read, window) for window in windows), AHEAD)
        for done, ((rows, columns), (before, after)) in enumerate(zip(windows, chunks, strict=True)):
            progress("normalising", done / len(windows))
            write(rows.start, columns.start, after)
            if on_chunk:
                on_chunk(rows.start, columns.start, before)


def _spans(planes: Any, axis: int) -> list[slice]:
    size = planes.shape[axis]
    starts = [0, *accumulate(planes.chunks[axis][:-1])] if hasattr(planes, "dask") else range(0, size, CHUNK)
    return list(map(slice, starts, [*starts[1:], size]))
