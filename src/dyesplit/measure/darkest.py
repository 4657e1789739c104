"""Whether an image's emptiest cells agree with the baseline."""

from __future__ import annotations

import numpy as np

from dyesplit.maps import MapSolver
from dyesplit.measure.cells import Cells, highest
from dyesplit.measure.mixing import Mixing
from dyesplit.sample.baseline import EMPTIEST
from dyesplit.vocabulary import Array

KEPT = 128  # cells
DEVIATIONS = 3.0  # of a dark pixel, by which they must be off
GLASS_ERROR = 0.06  # density by which tissue can focus the light, or a lamp be uneven
DIMMER = 0.03  # grey in the palest cells, beyond the fitted images', that may be a dimmer lamp
NOISE_SLACK = 4.0  # factor by which the noise must fall short of that of so much light


class DarkestTally:
    """Keeps the mean and the variance of each of the emptiest cells."""

    def __init__(self, mixing: Mixing) -> None:
        self._mixing, self._cells = mixing, 0
        self._kept = np.zeros((2, mixing.spectra.shape[1], 0))

    def add(self, cells: Cells) -> None:
        self._cells += cells.signal.shape[1]
        fullness = cells.signal.sum(axis=0)
        limit = self._kept[0, :, -1].sum() if self._kept.shape[2] == KEPT else np.inf
        emptier = np.flatnonzero(fullness < limit)
        if not len(emptier):
            return
        chosen = emptier[highest(-fullness[emptier], KEPT)]
        (signal, sound), means = cells.pixels(chosen), cells.signal[:, chosen]
        variance = np.mean((signal - means[:, :, None]) ** 2, axis=2, where=sound)
        kept = np.concatenate([self._kept, [means, variance]], axis=2)
        self._kept = kept[:, :, highest(-kept[0].sum(axis=0), KEPT)]

    def baseline_error(self, fitted: Array | None) -> Array:
        """(band,): the signal that is plainly not the specimen's, given that of the `fitted` images' blank.

        No dye gives a negative signal, no light comes without its shot noise, and no stain is grey.
        """
        mixing, count = self._mixing, min(int(EMPTIEST * self._cells), KEPT)
        if not count:
            return np.zeros(self._kept.shape[1])
        level, variance = np.median(self._kept[:, :, :count], axis=2)
        tolerance = DEVIATIONS * np.sqrt(mixing.read)
        if mixing.modality.is_density:
            if fitted is None or level.mean() < 0:
                return np.where(level.mean() < -max(tolerance.mean(), GLASS_ERROR), level, 0)
            grey = self._grey_in(level) - self._grey_in(fitted)
            return np.full(len(level), grey * (grey > DIMMER))
        rise = level - (0 if fitted is None else fitted.clip(0))
        is_quiet = (
            (variance > 0) & (NOISE_SLACK * variance < mixing.gain * rise + mixing.read) & (rise > tolerance)
        )
        if fitted is None and 2 * is_quiet.sum() <= len(is_quiet):  # texture may have passed for shot noise
            is_quiet[:] = False
        return np.asarray(np.where(level < -tolerance, level, rise * is_quiet))

    def _grey_in(self, density: Array) -> float:
        """The even density that goes with the stains to explain this one."""
        if density.min() < DIMMER / 2:
            return 0.0
        mixing = self._mixing
        colours = np.vstack([mixing.spectra[~mixing.signed], np.ones(len(density))])
        solver = MapSolver(colours, "fluorescence", np.zeros(len(density)), weights=mixing.weights)
        return float(solver(density[:, None])[0][-1, 0])
