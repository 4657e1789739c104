"""Compiling the kernels that a run needs last, on another core, while it compiles those that it needs first.

Numba compiles in one thread at a time, so this takes a process. The run finds the kernels in the cache.
"""

from __future__ import annotations

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dyesplit.cli.stack import with_deep_stack


@contextmanager
def compiling_ahead() -> Iterator[Callable[[], object]]:
    """Run this module for no longer than the block lasts. If it fails, the run compiles them itself.

    Gives a function that waits for the solver, which is quicker than starting on it a second time.
    """
    command = [sys.executable, "-P", "-m", __name__]  # -P: nothing is imported from the working folder
    silent = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=silent, stdout=subprocess.PIPE, stderr=silent) as process:
        assert process.stdout
        try:
            yield process.stdout.readline
        finally:
            process.kill()


def _compile() -> None:
    import numpy as np

    from dyesplit.maps import MapSolver

    solver, pixels = MapSolver(np.eye(2), "fluorescence", np.zeros(2), read=np.ones(2)), np.ones((2, 4, 4))
    solver.judge_by_neighbours(pixels, *solver(pixels))
    print("The solver is compiled.", flush=True)

    from dyesplit.io.write.rounding import rounded
    from dyesplit.model.model import Model

    Model.from_spectra(np.eye(2), "brightfield", white=2).apply(pixels, band_axis=0).measure()
    rounded(np.ones(1))

    from dyesplit.api.fitting import unmix
    from dyesplit.simulate import cells

    unmix(cells(size=64).image, "fluorescence")


if __name__ == "__main__":
    gc.disable()  # the process is short-lived
    with_deep_stack(_compile)
