"""Room on Python's stack for the deep calls of importing and compiling."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")


def with_deep_stack(work: Callable[[], Value]) -> Value:
    """Call a function, with half a megabyte of stack ready for it.

    CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever a call crosses the end of the
    last, which Numba's compiler does all the time. A frame of over 512 kB gets a chunk of 1 MB.
    """
    return work()


with_deep_stack.__code__ = with_deep_stack.__code__.replace(co_stacksize=2**16)
