"""Sparse component analysis (Begelman, Zibulevsky, Rivlin and Kolatt 2009)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, get_args

import numpy as np

from dyesplit.errors import InputError
from dyesplit.limits import MAX_COMPONENTS
from dyesplit.methods.interface import Method, Problem, Separation
from dyesplit.methods.parts.contourlet import MOST_LEVELS, contourlet_coefficients
from dyesplit.methods.parts.images import derivatives, sampled, shrunk
from dyesplit.methods.parts.known import refuse_known
from dyesplit.methods.parts.relative_newton import relative_newton
from dyesplit.methods.parts.rows import kinds_by_spread
from dyesplit.methods.parts.settings import check_choice, check_number
from dyesplit.metrics import spectral_angle
from dyesplit.modality import Modality
from dyesplit.modality.density import average_optical_density
from dyesplit.vocabulary import Array, Kind

Transform: TypeAlias = Literal["derivatives", "contourlet"]

EDGES, CONTOURLETS = 2**13, 2**15  # coefficients to learn from; contourlets are less sparse, so say less each
SPARE = 2  # components beyond the stains. The paper asks for 3, but the constant one has no edges
NOISY = 3  # times the median band's noise, past which a band's density counts less
GREY_DEGREES = 5  # a spectrum this flat is uneven light or dust


@dataclass(frozen=True, kw_only=True)
class Sca(Method):
    """Finds the components whose edges are sparsest; the densest of them are the stains.

    Parameters
    ----------
    transform : {"derivatives", "contourlet"}
        Where the components are sparse.
    components : int, optional
        Stains and artifacts together; by default two more than the stains, and at most the bands.
    binning : int
        Pixels that are averaged along each side before derivatives are taken, since noise outweighs edges
        between single ones. The contourlet takes the pixels as they are.
    splits : int
        The contourlet has 2**splits directions at each level; from 1 to 5.
    levels : int
        How many of the contourlet's levels count, from the finest; 1 to 3. At coarser ones, stains in the
        same cells vary together, and come out mixed.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> from dyesplit.methods import Sca
    >>> image = simulate.slide(size=64, bands=8).image
    >>> dyesplit.unmix(image, "brightfield", n_dyes=2, method=Sca(components=3)).kinds
    ('dye', 'dye', 'artifact')
    """

    name = "sca"

    transform: Transform = "derivatives"
    components: int | None = None
    binning: int = 2
    splits: int = 2
    levels: int = 1

    def __post_init__(self) -> None:
        check_choice(self, "transform", get_args(Transform))
        check_number(self, "binning", 1, whole=True)
        check_number(self, "splits", 1, 5, whole=True)
        check_number(self, "levels", 1, MOST_LEVELS, whole=True)
        if self.components is not None:
            check_number(self, "components", 1, MAX_COMPONENTS, whole=True)

    def separate(self, problem: Problem) -> Separation:
        refuse_known(problem, self.name)
        n_dyes = problem.required_count(self.name)
        count = min(self.components or n_dyes + SPARE, len(problem.signal))
        if count < n_dyes:
            raise InputError(f"sca cannot hold {n_dyes} dyes in {count} components; ask for more components")
        image, valid = shrunk(problem.signal, problem.valid, self.binning)
        edges = derivatives(image, valid, EDGES).astype(float)
        if edges.shape[1] <= count or not edges.any():
            raise InputError(
                "sca found too few edges in the image; give a larger one that shows the specimen"
            )
        covariance = _covariance(edges)
        noise = _relative_noise(covariance)
        projection, back_projection, scree = _principal_subspace(covariance, noise, count)
        project = partial(np.tensordot, projection.astype(np.float32), axes=1)
        if self.transform == "derivatives":
            unmixing = _sparsest(projection @ edges)
        else:
            unbinned = project(problem.signal), problem.valid
            unmixing = _sparsest(contourlet_coefficients(*unbinned, self.splits, self.levels))
        spectra = np.linalg.inv(unmixing).T @ back_projection
        signs = np.where(spectra.sum(axis=1, keepdims=True) < 0, -1, 1)
        small, seen = shrunk(project(image), valid, 2)
        spectra, maps = signs * spectra, signs * unmixing @ small[:, seen]
        lowest = np.percentile(maps, 1, axis=1)
        kinds = _kinds(
            spectra, maps - lowest[:, None], np.minimum(1, NOISY / noise), n_dyes, problem.modality
        )
        real = np.array(kinds) != "artifact"
        zero = _zero_levels(maps[real], lowest[real]) @ spectra[real]
        return Separation(
            spectra, kinds, zero=zero if problem.modality.blank_is_baseline else None, scree=scree
        )


def _covariance(edges: Array) -> Array:
    covariance = edges @ edges.T / edges.shape[1]
    return np.asarray(covariance + 1e-9 * np.trace(covariance) * np.eye(len(edges)))


def _relative_noise(covariance: Array) -> Array:
    """What the other bands cannot predict of each, over the median band's."""
    noise = np.linalg.inv(covariance).diagonal() ** -0.5
    return np.asarray(np.maximum(noise / np.median(noise), 0.5))


def _principal_subspace(covariance: Array, noise: Array, count: int) -> tuple[Array, Array, Array]:
    """The (count, band) whitening projection, its inverse transposed, and every direction's variance.

    Each band is first divided by its noise, so that a bad one does not take a stain's place.
    """
    variances, directions = np.linalg.eigh(covariance / np.outer(noise, noise))
    variances, leading = variances[::-1], directions.T[::-1][:count]
    deviations = np.sqrt(variances[:count, None])
    return leading / deviations / noise, leading * deviations * noise, variances


def _sparsest(coefficients: Array) -> Array:
    """The unmixing matrix of (d, n) coefficients."""
    coefficients = coefficients[:, sampled(np.ones(coefficients.shape[1], bool), CONTOURLETS)].astype(float)
    # Coefficients that do not vary in some direction, as in an image without noise, would leave no minimum.
    coefficients += 1e-4 * coefficients.std() * np.random.default_rng(0).standard_normal(coefficients.shape)
    whitening = np.linalg.inv(np.linalg.cholesky(_covariance(coefficients)))
    return np.asarray(relative_newton(whitening @ coefficients) @ whitening)


def _kinds(spectra: Array, maps: Array, weights: Array, n_dyes: int, modality: Modality) -> tuple[Kind, ...]:
    """Stains are the components that take most light (eq. 8), and fluorophores those that give most."""
    kinds: list[Kind] = ["artifact"] * len(spectra)
    if modality.is_density:
        strength = average_optical_density(spectra * weights, maps)
        if spectra.shape[1] > 3:  # in colour, some stains are nearly grey
            strength -= spectral_angle(spectra, np.ones(spectra.shape[1])) < GREY_DEGREES
    else:
        strength = spectra @ weights * maps.std(axis=1)
    order = np.argsort(-strength)
    physical = spectra.min(axis=1) > -0.1 * spectra.max(axis=1)
    glows = modality.has_autofluorescence and len(order) > n_dyes and physical[order[n_dyes]]
    chosen = order[: n_dyes + glows]
    for k, kind in zip(chosen, kinds_by_spread(maps[chosen], n_dyes), strict=True):
        kinds[k] = kind
    return tuple(kinds)


def _zero_levels(maps: Array, lowest: Array) -> Array:
    """Each (stain, n) map's level on bare glass, or near its lowest where there is none."""
    span = np.percentile(maps, 99, axis=1) - lowest
    total = (maps / (span[:, None] + 1e-30)).sum(axis=0)
    clearest = maps[:, total <= np.quantile(total, 0.05)].mean(axis=1)
    return np.asarray(clearest.clip(lowest, lowest + 0.1 * span))
