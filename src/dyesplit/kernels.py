"""How hot loops are compiled and spread over the cores."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from dyesplit.caches import kernel_folder

Function = TypeVar("Function", bound=Callable[..., object])
Part = TypeVar("Part")

_CONFIG: Any = numba.config  # it makes its attributes at run time
CORES: int = _CONFIG.NUMBA_NUM_THREADS

SHARE_VALUES = 2**18  # a pass over fewer values is not worth waking a thread for
CACHE_VALUES = 2**17  # so many float32 values stay in a core's cache from one step to the next

# Every fast-math licence but "no NaN" and "no infinity": users' pixels hold both.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
# `_nrt=False` leaves out the counting of references to arrays.
_SUBROUTINE_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "_nrt": False}
_numba_config = Lock()


def kernel(function: Function) -> Function:
    """Compile a function on first use, keep it on disk where that is safe, and run it without the GIL."""
    return _cached(function, fastmath=_FAST_MATH)


def kernel_of_subroutines(function: Function) -> Function:
    """A `kernel` that keeps to the rules of a `subroutine`."""
    return _cached(function, **_SUBROUTINE_OPTIONS)


def _cached(function: Function, **options: Any) -> Function:
    folder = kernel_folder(Path(function.__code__.co_filename))
    options |= {"cache": bool(folder), "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    with _numba_config:  # Numba reads the folder as it wraps a function; other packages keep their own
        usual, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(folder)
        try:
            return cast("Function", numba.njit(**options)(function))
        finally:
            _CONFIG.CACHE_DIR = usual


def subroutine(function: Function) -> Function:
    """Compile a function into the kernels that call it. It may not allocate.

    Its sums keep their order, so a value comes out the same to the bit wherever it sits in a loop.
    """
    compile_ = register_jitable(error_model="numpy", **_SUBROUTINE_OPTIONS)
    return compile_(function)


def inlined(function: Function) -> Function:
    """Paste a function into its callers, whose rules it then follows.

    Numba optimises a subroutine again at each level above it, so one that calls large ones is best inlined.
    """
    return cast("Function", numba.njit(inline="always")(function))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="dyesplit")


def begun(work: Callable[[], Part]) -> Callable[[], Part]:
    """Offer work to another core, and give the function to call once for its outcome.

    Plain threads, unlike Numba's own pool, are safe under Dask's and napari's. The caller takes back
    work that no thread has begun, so calls may nest.
    """
    if CORES == 1:
        return work
    future = _pool(os.getpid()).submit(work)
    return lambda: work() if future.cancel() else future.result()


def in_parallel(work: Callable[[int, int], Part], count: int, *, grain: int = 1) -> list[Part]:
    """Call work(start, stop) on each core's share of range(count); no share is under `grain`."""
    shares = max(1, min(CORES, count // grain))
    if shares == 1:
        return [work(0, count)]
    first, *rest = pairwise(count * share // shares for share in range(shares + 1))
    others = [begun(partial(work, *bounds)) for bounds in rest]
    return [work(*first), *(finish() for finish in others)]


def grain_for(values: int) -> int:
    """The fewest items, of so many values each, that are worth a thread."""
    return 1 + SHARE_VALUES // values


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_blas_limit = Lock()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our matrices are small, and BLAS's idle threads spin on the cores that our kernels need."""
    if not _blas_limit.acquire(blocking=False):  # another call has set the limit, and will restore it
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _blas_limit.release()
