"""Dyes and stains as a few plain figures each, and the smooth curves drawn through them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dyesplit.vocabulary import Array

GRID_NM = np.arange(300.0, 1001.0)

# Where a Gaussian is at 10 % and 50 % of its peak, in deviations, and two tail ends: the red one is longer.
_DEVIATIONS = np.array([-4.2, -2.146, -1.177, 0.0, 1.177, 2.146, 3.5])

# Nearly all measured dyes emit about 21 nm past their excitation's peak. The few that are further off also
# have a slow blue edge, so each nm by which that edge's half-width passes 16 nm adds 3.
_STOKES_NM, _SHARP_EDGE_NM, _STOKES_PER_EDGE = 21.0, 16.0, 3.0
_BLUE_EXCITATION = 0.03  # light far to the blue of the peak still excites a dye about this much


@dataclass(frozen=True)
class Fluorophore:
    """A dye, known by where its emission peaks and crosses 10 % and 50 % of that peak.

    Parameters
    ----------
    name : str
        Its usual name.
    spellings : tuple of str
        Its other names.
    common : bool
        Whether it is one of the few dozen that most people use, and so is preferred as a name.
    rise_10_nm, rise_50_nm, peak_nm, fall_50_nm, fall_10_nm : float
        Those five wavelengths, from blue to red, in nm.
    excitation_nm : tuple of float
        The same five for a measured excitation curve; or only its approximate peak; or nothing.
    rare : bool
        Whether it is considered only when someone names it, and never guessed.

    Examples
    --------
    >>> from dyesplit import catalogue
    >>> dye = catalogue.lookup("FITC", "fluorescence")
    >>> dye.rise_50_nm < dye.peak_nm < dye.fall_50_nm
    True
    """

    name: str
    spellings: tuple[str, ...]
    common: bool
    rise_10_nm: float
    rise_50_nm: float
    peak_nm: float
    fall_50_nm: float
    fall_10_nm: float
    excitation_nm: tuple[float, ...] = ()
    rare: bool = False

    def emission(self, nm: Array) -> Array:
        """The dye's emission at some wavelengths.

        Parameters
        ----------
        nm : array_like
            Wavelengths in nm, of any shape.

        Returns
        -------
        ndarray
            Of that shape, and 1 at the peak.

        Examples
        --------
        >>> from dyesplit import catalogue
        >>> dye = catalogue.lookup("FITC", "fluorescence")
        >>> round(float(dye.emission(dye.fall_50_nm)), 1)
        0.5
        """
        return np.asarray(np.interp(nm, GRID_NM, self.curve, left=0, right=0))

    @cached_property
    def curve(self) -> Array:
        """Emission on GRID_NM: a Gaussian whose axis is bent smoothly to pass through the figures."""
        return _bell(
            GRID_NM, (self.rise_10_nm, self.rise_50_nm, self.peak_nm, self.fall_50_nm, self.fall_10_nm)
        )

    @property
    def has_excitation(self) -> bool:
        """Whether `excitation` comes from a measured curve, and is not an estimate."""
        return len(self.excitation_nm) == 5

    @property
    def excitation_peak_nm(self) -> float:
        """Where excitation peaks: as catalogued, or else a usual Stokes shift before the emission's peak."""
        if self.excitation_nm:
            return self.excitation_nm[len(self.excitation_nm) // 2]
        slow_edge = max(0, self.peak_nm - self.rise_50_nm - _SHARP_EDGE_NM)
        return self.peak_nm - _STOKES_NM - _STOKES_PER_EDGE * slow_edge

    def excitation(self, nm: Array) -> Array:
        """How well light of some wavelengths excites the dye, by one photon.

        Unless `has_excitation`, this is an estimate: the mirror image of the emission, placed at
        `excitation_peak_nm`. Either curve has one peak, and stays at 0.03 or more to the blue of it.

        Parameters
        ----------
        nm : array_like
            Wavelengths in nm, of any shape.

        Returns
        -------
        ndarray
            Of that shape, and 1 at the peak.

        Examples
        --------
        >>> from dyesplit import catalogue
        >>> dye = catalogue.lookup("Alexa Fluor 555", "fluorescence")
        >>> dye.has_excitation, dye.excitation([405, 553, 640]).round(2).tolist()
        (True, [0.03, 1.0, 0.0])
        """
        nm, peak = np.asarray(nm, float), self.excitation_peak_nm
        bell = (
            _bell(nm, self.excitation_nm) if self.has_excitation else self.emission(self.peak_nm + peak - nm)
        )
        return np.asarray(np.maximum(bell, _BLUE_EXCITATION * (nm < peak)))


@dataclass(frozen=True)
class Stain:
    """A stain: its published colours, and a bell of absorbance that falls to a floor on each side.

    Parameters
    ----------
    name : str
        Its usual name.
    spellings : tuple of str
        Its other names.
    rgb_vectors : tuple of (float, float, float)
        Its optical densities in red, green and blue, the usual one first.
    rise_50_nm, peak_nm, fall_50_nm : float
        Where the bell is at half its height, peaks, and is at half again, in nm.
    blue_floor, red_floor : float
        The absorbance far to each side, as a share of the peak's.
    rare : bool
        Whether it is a special stain, which few images have.
    usual_density : float
        Roughly its optical density where it is strong, summed over red, green and blue.

    Examples
    --------
    >>> from dyesplit import catalogue
    >>> stain = catalogue.lookup("eosin", "brightfield")
    >>> int(stain.rgb.argmax())  # it absorbs green
    1
    """

    name: str
    spellings: tuple[str, ...]
    rgb_vectors: tuple[tuple[float, ...], ...]
    rise_50_nm: float
    peak_nm: float
    fall_50_nm: float
    blue_floor: float
    red_floor: float
    rare: bool = False
    usual_density: float = 0.6

    @property
    def rgb(self) -> Array:
        """Optical density in red, green and blue, of unit length."""
        return np.array(self.rgb_vectors[0])

    def absorbance(self, nm: Array) -> Array:
        """The stain's absorbance at some wavelengths.

        Parameters
        ----------
        nm : array_like
            Wavelengths in nm, of any shape.

        Returns
        -------
        ndarray
            Of that shape, and 1 at the peak.

        Examples
        --------
        >>> from dyesplit import catalogue
        >>> stain = catalogue.lookup("eosin", "brightfield")
        >>> round(float(stain.absorbance(stain.peak_nm)), 6)
        1.0
        """
        blue = np.less(nm, self.peak_nm)
        half_width = np.where(blue, self.rise_50_nm, self.fall_50_nm) - self.peak_nm
        floor = np.where(blue, self.blue_floor, self.red_floor)
        return np.asarray(floor + (1 - floor) * 0.5 ** ((np.subtract(nm, self.peak_nm) / half_width) ** 2))

    @cached_property
    def curve(self) -> Array:
        """Absorbance on GRID_NM."""
        return self.absorbance(GRID_NM)


@dataclass(frozen=True)
class StainSet:
    """Stains that are used together. `rarity` is a rough log of the odds against meeting the set."""

    name: str
    spellings: tuple[str, ...]
    stains: tuple[str, ...]
    rarity: float


def _bell(nm: Array, figures: tuple[float, ...]) -> Array:
    """A curve that is at 0.1, 0.5, 1, 0.5 and 0.1 at five wavelengths."""
    knots = np.array([3 * figures[0] - 2 * figures[1], *figures, 3 * figures[4] - 2 * figures[3]])
    return np.asarray(np.exp(-(_rising_cubic(nm, knots, _DEVIATIONS) ** 2) / 2))


def _rising_cubic(at: Array, knots: Array, values: Array) -> Array:
    """Monotone Hermite interpolation of rising values, continued straight past both ends."""
    widths = np.diff(knots)
    secants = np.diff(values) / widths
    slopes = np.concatenate([secants[:1], 2 / (1 / secants[:-1] + 1 / secants[1:]), secants[-1:]])
    piece = np.searchsorted(knots[1:-1], at)
    along = at - knots[piece]
    t = (along / widths[piece]).clip(0, 1)
    bend = (1 - t) * (slopes[piece] - secants[piece]) - t * (slopes[piece + 1] - secants[piece])
    return np.asarray(values[piece] + along * secants[piece] + widths[piece] * t * (1 - t) * bend)
