"""Sharing many small images among this machine's cores. Threads gain little, as the work is mostly Python."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Thread

from threadpoolctl import threadpool_limits

from dyesplit.kernels import CORES
from dyesplit.run.jobs import Job
from dyesplit.run.journal import Record

PROCESSES = min(CORES, 8)  # each takes about 300 MB
SMALL_BYTES = 2**24  # a larger image keeps the cores busy by itself
TIMED = 3  # images that show how long the others will take
WORTH_SECONDS = 8.0  # of work; a process takes two to start


def will_pay(seconds: float) -> bool:
    """Whether to share work that would take so long."""
    return PROCESSES > 1 and seconds > WORTH_SECONDS


def on_processes(work: Callable[[Job], Record], jobs: Sequence[Job]) -> Iterator[Job]:
    """Do the jobs in new processes, and yield them in order. If one dies, the rest are left to the caller."""
    pool = ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn"), _start)
    try:
        with _interrupts_held():
            futures = [pool.submit(work, job) for job in jobs]
        for job, future in zip(jobs, futures, strict=True):
            job.record = future.result()
            yield job
    except BrokenExecutor:
        return
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """New processes inherit this, or Ctrl-C would have each print a traceback from its imports."""
    with ExitStack() as restore:
        if sys.platform != "win32":
            usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, usual)
        yield


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run, which then waits for this image
    warnings.simplefilter("ignore")  # what matters is in the image's record
    logging.disable(logging.NOTSET if os.environ.get("DYESPLIT_DEBUG") else logging.CRITICAL)
    threadpool_limits(1, "blas")
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A run that is killed cannot stop its processes."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
