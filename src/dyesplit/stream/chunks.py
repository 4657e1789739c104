"""Computing lazy maps a few chunks ahead of the writer, on threads or on a cluster."""

from __future__ import annotations

import math
import os
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from dyesplit.io.write import Chunk
from dyesplit.maps import Flag
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

AHEAD_BYTES = 2**28  # of maps that are computed, or under way, and not yet written
_MOST_THREADS = 8  # each also holds a chunk of the input


def current_client() -> Client | None:
    """The dask.distributed Client that the caller has opened, if any."""
    if "distributed" not in sys.modules:
        return None
    from distributed import default_client

    try:
        client: Client = default_client()
    except ValueError:
        return None
    return client


def in_order(futures: Iterable[Future[Any]], ahead: int) -> Generator[Any]:
    """The results of lazily submitted futures, of which at most `ahead` wait their turn."""
    futures = iter(futures)
    waiting = deque(islice(futures, ahead))
    try:
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            yield result
            del result
    finally:
        for future in waiting:
            future.cancel()


def computed_chunks(
    maps: xr.DataArray, flags: xr.DataArray, image: xr.DataArray | None = None, mask: Array | None = None
) -> Generator[Chunk]:
    """Every chunk of the maps with its flags, each computed once, and with its pixels of any `image`.

    One that lies wholly outside the maps' `mask` is not read, and its pixels are given as 0.
    """
    if maps.chunks is None or flags.chunks is None:
        yield Chunk((0,) * flags.ndim, maps.values, flags.values, None if image is None else image.values)
        return
    import dask.array as da
    from dask.local import get_sync
    from dask.optimization import cull

    lazy_flags = flags.data
    lazy_maps, *raw = (
        da.asarray(each.data).rechunk((-1, *lazy_flags.chunks)) for each in (maps, image) if each is not None
    )
    graph = {
        key: task for each in (lazy_maps, lazy_flags, *raw) for key, task in each.__dask_graph__().items()
    }
    pixel_bytes = 4 * len(maps) + 1 + sum(len(each) * each.itemsize for each in raw)
    starts = [[0, *accumulate(sizes)] for sizes in lazy_flags.chunks]
    places = list(np.ndindex(lazy_flags.numblocks))
    ahead = max(1, AHEAD_BYTES // (math.prod(lazy_flags.chunksize) * pixel_bytes))
    threads = min(os.cpu_count() or 1, _MOST_THREADS, ahead)
    client = current_client()
    with ThreadPoolExecutor(threads, thread_name_prefix="dyesplit-chunk") as pool:
        executor: Any = client or pool

        def start(place: tuple[int, ...]) -> Any:
            window = tuple(slice(at[i], at[i + 1]) for at, i in zip(starts, place, strict=True))
            if mask is not None and not mask[window[-2:]].any():
                return _masked_out([side.stop - side.start for side in window], lazy_maps, *raw)
            keys = [(lazy_maps.name, 0, *place), (lazy_flags.name, *place)]
            keys += [(each.name, 0, *place) for each in raw]
            return executor.submit(partial(get_sync, cull(graph, keys)[0], keys))

        results = in_order(map(start, places), ahead if client else threads)
        for place in places:
            yield Chunk(tuple(at[i] for at, i in zip(starts, place, strict=True)), *next(results))


def _masked_out(shape: list[int], maps: Any, *raw: Any) -> Future[Any]:
    """The maps, flags and pixels of a chunk of this (..., y, x) shape, in arrays that take no memory."""
    zeros = [np.broadcast_to(each.dtype.type(0), (len(each), *shape)) for each in (maps, *raw)]
    done: Future[Any] = Future()
    done.set_result((zeros[0], np.broadcast_to(np.uint8(Flag.MASKED), shape), *zeros[1:]))
    return done
