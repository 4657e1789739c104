"""Each component's mean at each point of a time series."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dyesplit.io.write import Chunk
from dyesplit.maps import Flag
from dyesplit.model.result import Result
from dyesplit.vocabulary import Array

_UNMAPPED = (Flag.MASKED | Flag.OUTSIDE | Flag.NOT_FINITE).value


class Curves(NamedTuple):
    means: dict[str, list[float | None]]  # by component; None where no pixel counts
    seconds: float | None  # between time points
    is_measured: bool  # they are the table's means, and not the maps'


class TimeCourse:
    """Adds up a result's chunks as they pass."""

    def __init__(self, result: Result) -> None:
        self._result, self._count = result, result.flags.sizes.get("t", 0)
        self._sums, self._pixels = np.zeros((len(result.names), self._count)), np.zeros(self._count)

    def add(self, chunk: Chunk) -> Chunk:
        """Return it, to be passed on."""
        if self._count > 1:
            axis = self._result.flags.dims.index("t")
            others = [each - chunk.flags.ndim for each in range(chunk.flags.ndim) if each != axis]
            times = slice(chunk.corner[axis], chunk.corner[axis] + chunk.flags.shape[axis])
            self._sums[:, times] += chunk.maps.sum(axis=tuple(others), dtype=float)
            self._pixels[times] += np.count_nonzero(chunk.flags & _UNMAPPED == 0, axis=tuple(others))
        return chunk

    def curves(self, rows: Sequence[Mapping[str, Any]] = ()) -> Curves | None:
        """The means of the whole image's `rows` of measures if those are by time, or else the maps'."""
        names, seconds = self._result.names, self._result.image.attrs.get("time_step_s")
        if self._count < 2 or not names:
            return None
        is_measured = bool(rows) and "t" in rows[0]
        sums, pixels = self._sums, self._pixels
        if is_measured:  # they may be by z too
            sums, pixels = np.zeros((2, *sums.shape))
            for row in rows:
                place = names.index(row["component"]), row["t"]
                sums[place] += (row["mean"] or 0) * row["pixels"]
                pixels[place] += row["pixels"]
        means = sums / np.where(pixels > 0, pixels, np.nan)
        return Curves(dict(zip(names, map(_plain, means), strict=True)), seconds, is_measured)


def curves_in_memory(result: Result) -> Curves | None:
    """None for a lazy result, which would have to be read whole."""
    if result.maps.chunks or "t" not in result.flags.dims:
        return None
    course = TimeCourse(result)
    course.add(Chunk((0,) * result.flags.ndim, result.maps.values, result.flags.values))
    return course.curves()


def _plain(means: Array) -> list[float | None]:
    return [float(f"{mean:.5g}") if np.isfinite(mean) else None for mean in means]
