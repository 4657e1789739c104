"""Colours in an image that the spectra do not explain."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.measure.cells import Cells, highest, squared_lengths
from dyesplit.measure.mixing import Mixing
from dyesplit.vocabulary import Array, Places

MISFIT = 0.12  # share of a cell's signal that the usual variation of a dye's colour may leave
FIXED_STAIN_MISFIT = 0.25  # the same, where a stain's colour is from another laboratory
PLAIN = 1.6  # times that share, from which a colour is no shade of a known dye
NOISE_MARGIN = 6.0  # times the noise's power, over all bands, that a residual's must be
BASELINE_ERROR = 0.5  # deviations of a dark pixel
FAINTEST_STAIN = 0.04  # density in each band that a residual must have
DENSEST_STAIN = 1.3  # past this, stray light and a camera's tone curve bend colours
GREY_DEGREES = 10.0  # dust, folds and shadows are within this angle of grey
FAMILIAR = 1.5  # a residual may be so many times one that the fitted images had
MOST_FAMILIAR = 12
ALIKE = 0.9  # the cosine between residuals of one colour
RETESTED = 256  # cells of a strip that are looked at pixel by pixel
KEPT = 256  # of the cells with the largest residuals
FEWEST_CELLS = 4
MOST_PLACES, APART = 12, 24  # that are reported, and the pixels between them
FAINT = 0.04  # share of the image's typical signal, under which a residual does not matter
LEAST_SHARE, LEAST_STAIN_SHARE = 2e-5, 2e-4  # of the image's signal; every slide has specks


class ColourTest:
    """Whether a cell's colour lies outside all that the spectra can mix.

    `familiar` holds (n, band) residuals, as shares of the signal's length, which are let pass.
    """

    def __init__(self, mixing: Mixing, familiar: Array, misfit: float = MISFIT) -> None:
        self.mixing, self._familiar, self.misfit = mixing, familiar.astype(np.float32), misfit

    def __call__(self, signal: Array, pixels: float) -> tuple[Array, Array]:
        """The columns of a (band, n) signal that fail, and their residuals. Each is a mean of `pixels`."""
        mixing, weights = self.mixing, self.mixing.weights
        residuals, power = mixing.residuals(signal), squared_lengths(signal * weights[:, None])
        allowed = self.misfit**2 * power + NOISE_MARGIN * mixing.variance(weights, signal, pixels)
        allowed += BASELINE_ERROR**2 * (weights**2 @ mixing.read)
        if mixing.modality.is_density:
            allowed += FAINTEST_STAIN**2 * (weights @ weights)
        left = squared_lengths(residuals)
        odd = np.flatnonzero(left > allowed)
        signal, residuals, power, left = signal[:, odd], residuals[:, odd], power[odd], left[odd]
        if len(self._familiar):
            sizes = np.linalg.norm(self._familiar, axis=1, keepdims=True)
            along = self._familiar / sizes @ residuals
            excused = along.clip(0, FAMILIAR * sizes * np.sqrt(power))
            left = left - (excused * (2 * along - excused)).max(axis=0)
        fails = left > allowed[odd]
        if mixing.modality.is_density:
            greyness = weights**2 @ signal / np.sqrt(power * (weights @ weights))
            fails &= (greyness < np.cos(np.radians(GREY_DEGREES))) & (signal.max(axis=0) < DENSEST_STAIN)
            fails &= greyness > 0  # what is paler than glass is no stain
        return odd[fails], residuals[:, fails]


def familiar_residuals(mixing: Mixing, signal: Array, pixels: float, least_share: float) -> Array:
    """(n, band): residuals that let every cell pass, but for colours in under that share of the signal."""
    familiar = np.zeros((0, len(signal)))
    sizes = np.sqrt(squared_lengths(signal * mixing.weights[:, None]))
    least = least_share * sizes.sum()
    for _ in range(2 * MOST_FAMILIAR):
        # A stricter test here leaves room for what chance adds in the next image.
        odd, residuals = ColourTest(mixing, familiar, MISFIT / 2)(signal, 2 * pixels)
        if not len(odd) or len(familiar) == MOST_FAMILIAR:
            break
        signal, sizes = signal[:, odd], sizes[odd]
        lengths = np.sqrt(squared_lengths(residuals))
        is_alike = residuals[:, lengths.argmax()] @ residuals > ALIKE * lengths.max() * lengths
        shares = lengths[is_alike] / sizes[is_alike].clip(lengths[is_alike])
        order = np.argsort(-shares)
        common = shares[order][np.cumsum(sizes[is_alike][order]) >= least]
        if len(common):
            direction = residuals[:, is_alike].sum(axis=1)
            familiar = np.vstack([familiar, common[0] * direction / np.linalg.norm(direction)])
        else:
            signal, sizes = signal[:, ~is_alike], sizes[~is_alike]
    return familiar


class Unexplained(NamedTuple):
    """The cells of an image that have another colour."""

    share: float  # of the image's signal that is in them
    is_plain: bool  # whether it is too far off to be a shade of a known dye
    places: Places  # of those that leave most, in that order


class ColourTally:
    """Gathers the cells that fail a test, even without their oddest pixels."""

    def __init__(self, test: ColourTest, axes: int) -> None:
        self._test = test
        self._all = self._power = self._odd = 0.0
        self._kept = np.zeros((0, 2 + axes))  # the lengths of the residual and the signal, then the corner

    def add(self, cells: Cells, corner: tuple[int, ...]) -> None:
        weights, pixels = self._test.mixing.weights[:, None], cells.side**2
        power = squared_lengths(cells.signal * weights)
        self._all += pixels * np.sqrt(power).sum(dtype=float)
        self._power += pixels * power.sum(dtype=float)
        odd, residuals = self._test(cells.signal, pixels)
        if not len(odd):
            return
        step = 1 + len(odd) // RETESTED
        odd, signal = odd[::step], cells.trimmed(odd[::step], residuals[:, ::step])
        still, residuals = self._test(signal, pixels)
        sizes = np.sqrt([squared_lengths(residuals), squared_lengths(signal[:, still] * weights)])
        self._odd += pixels * step * sizes[1].sum(dtype=float)
        places = np.tile(corner, (len(still), 1))
        places[:, -2:] += cells.corners(odd[still]).T
        kept = np.vstack([self._kept, np.column_stack([sizes.T, places])])
        self._kept = kept[highest(kept[:, 0], KEPT)]

    def unexplained(self, fewest: int = FEWEST_CELLS) -> Unexplained | None:
        """None if there is too little to matter."""
        if len(self._kept) < fewest:
            return None
        kept = self._kept[self._kept[:, 0] > FAINT * self._power / self._all]
        share = self._odd / self._all * kept[:, 1].sum() / self._kept[:, 1].sum()
        least = LEAST_STAIN_SHARE if self._test.mixing.modality.is_density else LEAST_SHARE
        if len(kept) < fewest or share < least:
            return None
        is_plain = bool(kept[:, 0].sum() > PLAIN * self._test.misfit * kept[:, 1].sum())
        return Unexplained(min(share, 1), is_plain, _apart(kept[:, 2:].astype(int)))


def _apart(corners: Array) -> Places:
    """The first few of the (n, axis) corners that are not near an earlier one."""
    places: Places = []
    while len(corners) and len(places) < MOST_PLACES:
        places.append(corners[0].tolist())
        steps = np.abs(corners - corners[0])
        corners = corners[steps[:, :-2].any(axis=1) | (steps[:, -2:].max(axis=1) >= APART)]
    return places
