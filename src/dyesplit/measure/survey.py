"""What all of an image's pixels say of a model, gathered a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dyesplit.maps import Flag, loading
from dyesplit.measure.amounts import AmountSolver
from dyesplit.measure.cells import Cells
from dyesplit.measure.colours import ColourTally, ColourTest, Unexplained
from dyesplit.measure.darkest import DarkestTally
from dyesplit.measure.presence import PresenceTally, Showing
from dyesplit.sample.binning import BIN
from dyesplit.vocabulary import Array

STRIP_VALUES = 2**20  # pixels times bands that are converted at once
SOLVED = 512  # of a strip's saturated pixels stand for them all
_MISSING = np.uint8(Flag.NOT_FINITE | Flag.OUTSIDE)


class Observed(NamedTuple):
    """Of a whole image."""

    sound: int  # pixels
    saturated: int
    incomplete: int  # pixels that have a reading in only some bands
    showings: list[Showing]
    unexplained: Unexplained | None
    baseline_error: Array  # (band,) signal
    in_saturated: Array  # (component,): the total in saturated pixels,
    in_unsolved: Array  # and in those of them that give only a lower bound
    unsolved: Array  # (component,): how many those are,
    maybe_unsolved: Array  # and how much they may well hold


class Survey:
    """Takes each block of an image once.

    `used` picks the bands of `test`, `to_signal` converts those, and `watched` is as in `PresenceTally`.
    """

    def __init__(
        self,
        test: ColourTest,
        solver: AmountSolver,
        used: Array,
        to_signal: Callable[[Array], Array],
        *,
        watched: Array,
        axes: int,
        ceilings: Array | None,
    ) -> None:
        self._solver, self._used, self._to_signal, self._ceilings = solver, used, to_signal, ceilings
        self._colours, self._darkest = ColourTally(test, axes), DarkestTally(test.mixing)
        self._presence = PresenceTally(test.mixing, watched)
        self._is_density = test.mixing.modality.is_density
        self._sound = self._saturated = self._incomplete = 0
        self._clipped = np.zeros((4, len(watched)))

    def add(self, raw: Array, flags: Array, corner: tuple[int, ...]) -> None:
        """Look at (band, ..., y, x) pixels, given the flags of their maps and the position of the first."""
        for window, at in strips(raw.shape, corner):
            pixels, own = raw[:, *window], flags[window]
            if own.min() >= Flag.MASKED:
                continue
            values = as_floats(pixels, self._used)
            if self._ceilings is not None:  # the maps of a model of spectra alone do not know them
                own = own | (values >= self._ceilings[:, None, None]).any(axis=0) * np.uint8(Flag.SATURATED)
            sound = own == 0
            self._sound += int(np.count_nonzero(sound))
            if not sound.all():
                self._add_flagged(pixels, values, own)
            cells = Cells(values, sound, self._to_signal)
            if cells.signal.size:
                self._colours.add(cells, at)
                self._presence.add(cells)
                self._darkest.add(cells)
            if strays := cells.strays():
                self._colours.add(strays, at)
                self._presence.add(strays)

    def _add_flagged(self, raw: Array, values: Array, flags: Array) -> None:
        places = np.flatnonzero((flags != 0) & (flags < Flag.MASKED.value))
        bits = flags.ravel()[places]
        missing = values.reshape(len(values), -1).take(places[bits & _MISSING != 0], axis=1)
        is_read = np.isfinite(missing) & ((missing != 0) | self._is_density)  # a slide's 0 is a reading
        self._incomplete += int((is_read.any(axis=0) & ~is_read.all(axis=0)).sum())
        y, x = np.divmod(places[bits & ~np.uint8(Flag.HOT) == Flag.SATURATED.value], flags.shape[1])
        if len(y):
            self._saturated += len(y)
            some = np.linspace(0, len(y) - 1, min(len(y), SOLVED)).astype(int)
            amounts = self._solver(raw[:, None, y[some], x[some]], flags[None, y[some], x[some]])
            if amounts.saturated:
                found, is_bound = amounts.values[:, amounts.saturated.places], amounts.saturated.is_bound
                parts = [found, found * is_bound, is_bound, amounts.saturated.possible * is_bound]
                self._clipped += len(y) / len(some) * np.sum(parts, axis=2)

    def observed(self, fitted_blank: Array | None) -> Observed:
        """`fitted_blank` is the (band,) signal of the fitted images' emptiest part."""
        return Observed(
            self._sound,
            self._saturated,
            self._incomplete,
            self._presence.showings(),
            self._colours.unexplained(),
            self._darkest.baseline_error(fitted_blank),
            *self._clipped,
        )


def strips(
    shape: tuple[int, ...], corner: tuple[int, ...]
) -> Iterator[tuple[tuple[int | slice, ...], tuple[int, ...]]]:
    """Whole rows of cells of each plane of a (band, ..., y, x) block: their index, and their own corner."""
    bands, *stack, height, width = shape
    step = BIN * max(1, STRIP_VALUES // (BIN * bands * width))
    for plane in np.ndindex(*stack):
        for top in range(0, max(height - BIN + 1, 1), step):
            rows = slice(top, top + step if top + step + BIN <= height else height)
            yield (*plane, rows), tuple(np.add(corner, (*plane, top, 0)).tolist())


def as_floats(raw: Array, used: Array) -> Array:
    return loading.as_floats(raw if used.all() else raw[used])
