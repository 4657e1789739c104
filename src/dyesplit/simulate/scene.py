"""A simulated image with its truth, and how close a result comes to that truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import xarray as xr

from dyesplit import catalogue
from dyesplit.errors import InputError
from dyesplit.metrics import best_pairs, spectral_angle, unit_length
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, Kind

if TYPE_CHECKING:
    from dyesplit.model.result import Result

BandChoice: TypeAlias = "int | Sequence[float] | Array"
"""A number of evenly spaced bands, or their centres in nm."""


@dataclass(frozen=True)
class Scene:
    """A simulated image with its truth. Artifacts are not among the components.

    Parameters
    ----------
    image : DataArray of shape (band, y, x)
        As `dyesplit.read` would give it.
    modality : {"fluorescence", "brightfield"}
        Whether dyes add light, or stains absorb it.
    spectra : ndarray of shape (component, band)
        Each peaks at 1.
    maps : ndarray of shape (component, y, x)
        In counts or optical density, at each component's peak band.
    names : tuple of str
        Each component's name.
    baseline : ndarray of shape (band,)
        The offset or white level, in the image's units.
    band_shifts : ndarray of shape (band, 2), or None
        Pixels by which each band is moved down and right of the maps, if any is.
    peak_shifts : ndarray of shape (dye, y, x), or None
        How far to the red of `spectra` each dye emits at each place, in nm, if any wanders.

    Examples
    --------
    >>> from dyesplit import simulate
    >>> scene = simulate.cells(bands=8, size=32)
    >>> scene.modality, scene.spectra.shape
    ('fluorescence', (3, 8))
    """

    image: xr.DataArray
    modality: str
    spectra: Array
    maps: Array
    names: tuple[str, ...]
    baseline: Array
    band_shifts: Array | None = None
    peak_shifts: Array | None = None

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Each component's kind: "dye" or "autofluorescence"."""
        return tuple(AUTOFLUORESCENCE if name.startswith(AUTOFLUORESCENCE) else "dye" for name in self.names)

    @property
    def present(self) -> tuple[bool, ...]:
        """Whether each component is anywhere in the image."""
        return tuple(bool(each.any()) for each in self.maps)


@dataclass(frozen=True)
class Score:
    """How far a result is from a scene's truth.

    Parameters
    ----------
    degrees : float
        The spectra's mean angle from the truth, over the dyes that are present.
    map_percent : float
        The maps' mean error in percent, over the true dyes.
    each_degrees, each_map_percent : tuple of float
        The same for each true component, autofluorescence included.
    matches : tuple of int or None
        The result's component for each true one, or None if it was not found.
    autofluorescence_percent : float
        The error of all autofluorescence together, over all bands. Unlike each component's errors, it does
        not depend on how several backgrounds are shared out among components. 0 if the scene has none.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> scene = simulate.cells(size=32)
    >>> truth = dyesplit.Model.from_spectra(scene.spectra, scene.modality, offset=scene.baseline)
    >>> errors = simulate.score(scene, truth.apply(scene.image))
    >>> round(errors.degrees, 3), errors.matches
    (0.0, (0, 1, 2))
    """

    degrees: float
    map_percent: float
    each_degrees: tuple[float, ...]
    each_map_percent: tuple[float, ...]
    matches: tuple[int | None, ...]
    autofluorescence_percent: float = 0.0


def score(scene: Scene, result: Result) -> Score:
    """Pair found with true components of the same kind, for the least total angle, and compare them.

    A map's error is its RMS difference from the truth, after the best scaling, as a share of the truth's
    RMS. A component that was not found counts as 90 degrees and 100 %. An absent dye is never paired, and is
    left out of the means.

    Parameters
    ----------
    scene : Scene
        The truth.
    result : Result
        Of that scene's image.

    Returns
    -------
    Score
        Spectral errors in degrees, and map errors in percent.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> scene = simulate.cells(size=32)
    >>> truth = dyesplit.Model.from_spectra(scene.spectra, scene.modality, offset=scene.baseline)
    >>> errors = simulate.score(scene, truth.apply(scene.image))
    >>> round(errors.degrees, 3), errors.matches
    (0.0, (0, 1, 2))
    """
    angles = spectral_angle(scene.spectra[:, None], np.asarray(result.spectra))
    alike = np.array(scene.kinds, str)[:, None] == np.array(result.kinds, str)
    alike &= np.array(scene.present, bool)[:, None]
    pairs = {true: found for true, found in best_pairs(np.where(alike, angles, 1e3)) if alike[true, found]}
    degrees, percent = np.full(len(scene.names), 90.0), np.full(len(scene.names), 100.0)
    maps = np.asarray(result.maps)
    for true, found in pairs.items():
        degrees[true] = angles[true, found]
        percent[true] = _percent_off(scene.maps[true], maps[found])
    dyes = (np.array(scene.kinds, str) == "dye") & np.array(scene.present, bool)
    means = (float(errors[dyes].mean()) if dyes.any() else 0.0 for errors in (degrees, percent))
    matches = tuple(pairs.get(true) for true in range(len(scene.names)))
    glow = _autofluorescence_percent(scene, (np.asarray(result.spectra), maps, result.kinds))
    return Score(next(means), next(means), tuple(degrees.tolist()), tuple(percent.tolist()), matches, glow)


def _autofluorescence_percent(scene: Scene, found: tuple[Array, Array, Sequence[Kind]]) -> float:
    def glow(spectra: Array, maps: Array, kinds: Sequence[Kind]) -> Array:
        rows = np.array(kinds, str) == AUTOFLUORESCENCE
        return np.tensordot(spectra[rows].T, maps[rows], 1)

    true = glow(scene.spectra, scene.maps, scene.kinds) if AUTOFLUORESCENCE in scene.kinds else np.zeros(1)
    return _percent_off(true, glow(*found)) if true.any() else 0.0


def _percent_off(true: Array, found: Array) -> float:
    overlap = unit_length(true.ravel()) @ unit_length(found.ravel())
    return float(100 * np.sqrt(1 - overlap.clip(0, 1) ** 2))


def one_each(option: str, values: float | Sequence[float], count: int) -> Array:
    """So many values of an option that takes one for all, or one for each."""
    given = np.asarray(values, float)
    if given.shape not in ((), (count,)) or not (np.isfinite(given) & (given >= 0)).all():
        raise InputError(f"{option} is {values}; give one number of 0 or more, or {count} of them")
    return np.full(count, given)


def entries_named(names: Sequence[str], modality: str, most: int) -> list[catalogue.Entry]:
    names = catalogue.expand_names([names] if isinstance(names, str) else names, modality)
    if len(names) > most:
        raise InputError(f"cannot simulate {len(names)} dyes in this scene; name at most {most}")
    found = {name: catalogue.lookup(name, modality) for name in names}
    if unknown := [name for name in names if not found[name]]:
        raise InputError(f"{unknown[0]!r} is not in the {modality} catalogue; simulate a dye that is")
    return [entry for name in names if (entry := found[name])]


def band_centres(bands: BandChoice, first: float, last: float) -> Array:
    return np.linspace(first, last, bands) if isinstance(bands, int | np.integer) else np.array(bands, float)


def measured_curves(curves: Sequence[Array], rng: np.random.Generator) -> Array:
    """Curves on the catalogue's grid, each shifted a few nm and seen by one tilted detector."""
    grid = catalogue.GRID_NM
    response = np.exp(rng.uniform(-0.3, 0.3) * (grid - 600) / 200)
    moved = [np.interp(grid - rng.uniform(-4, 4), grid, curve) * response for curve in curves]
    return np.reshape(moved, (-1, grid.size))


def peaking_at_one(spectra: Array) -> Array:
    return np.asarray(spectra / spectra.max(axis=1, keepdims=True).clip(1e-30))


def labelled(
    name: str, pixels: Array, nm: Array | None, pixel_size_um: float, is_rgb: bool = False
) -> xr.DataArray:
    """Pixels as `dyesplit.read` would give them."""
    coords = {} if nm is None else {"wavelength": ("band", nm)}
    attrs = {"pixel_size_um": pixel_size_um, "is_rgb": is_rgb}
    return xr.DataArray(pixels, dims=("band", "y", "x"), coords=coords, attrs=attrs, name=name)
