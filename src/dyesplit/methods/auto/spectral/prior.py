"""The templates within a subspace: how like each role a spectrum is, and how that role pulls on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import Entry
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.templates import (
    BROAD,
    ENDOGENOUS,
    FREE,
    GENERIC,
    GREY,
    make_templates,
    popularity,
)
from dyesplit.methods.auto.subspace import Subspace
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import Array

ANY_DYE, BACKGROUND = 0, 1  # the first rows of `Prior.roles`
FREEDOM = 4.0  # of the Student's t that makes each template's tails heavy
NEAREST = 14  # templates that are weighed in full for a spectrum
USUAL_BANDS = 12  # neighbouring bands repeat each other, so more than these make the prior little surer


class Comparison(NamedTuple):
    """Uncertain spectra beside their nearest templates. Each array is (spectrum, ...)."""

    nearest: Array  # (spectrum, NEAREST): the templates
    likelihood: Array  # of each of those, relative to the best
    distance: Array  # squared, in deviations
    log_odds: Array  # (spectrum, role), against a spectrum of any shape


class Prior:
    """`roles` (role, template) weighs the templates: for any dye, a background, and each of `names`."""

    def __init__(
        self, problem: Problem, subspace: Subspace, entries: Mapping[str, Entry], settings: Settings
    ) -> None:
        self.templates = found = make_templates(problem, subspace, frozenset(entries.values()), settings)
        self.groups, self.back = len(found.merge), subspace.back
        self.temper = min(1, (USUAL_BANDS / self.groups) ** 0.5)
        self.unit = np.abs(found.merge @ subspace.back).max()
        colours = found.merge @ subspace.back / self.unit
        self.precisions = colours.T @ np.linalg.solve(found.covariances, colours)
        self.covariances = np.linalg.inv(self.precisions)
        self.log_scale = -np.linalg.slogdet(found.covariances)[1] / 2
        self.log_volume = -np.linalg.slogdet(self.precisions)[1] / 2

        self.free = self._share(FREE)
        listed = ~np.isin(found.labels, [GENERIC, BROAD, ENDOGENOUS, GREY, FREE]) * 1.0
        if problem.modality.has_autofluorescence:
            background = self._share(BROAD) + self._share(ENDOGENOUS) + 3 * settings.free_odds * self.free
        else:
            listed *= [popularity(label) / np.sum(found.labels == label) for label in found.labels]
            background = (self._share(GREY) + self.free) / 2
        dye = _whole(found.odds * (_whole(listed) + 0.2 * _whole(found.labels == GENERIC)))
        self.names = [name for name, entry in entries.items() if entry.name in found.labels]
        named = [self._share(entries[name].name) for name in self.names]
        self.roles = np.array([dye + settings.free_odds * self.free, background, *named])
        self._of_roles = np.where((self.roles[BACKGROUND:] > 0) & (self.free == 0), 0, -np.inf)

    def brightness(self, spectra: Array) -> Array:
        """What brings each (n, direction) spectrum to the templates' scale."""
        return np.asarray(self.unit / np.abs(spectra @ self.back.T).max(axis=1))

    def usual_spectrum(self, name: str) -> Array:
        """(band,): the first template of one of `names`."""
        means, merge = self.templates.means, self.templates.merge
        return np.asarray(means[self.roles[2 + self.names.index(name)].argmax()] @ (merge > 0))

    def log_densities(self, spectra: Array) -> Array:
        """(spectrum, template), for exact spectra on the templates' scale."""
        size = spectra.shape[1]
        products = (spectra[:, :, None] * spectra[:, None]).reshape(-1, size * size)
        return self.log_density_at(products @ self.precisions.reshape(-1, size * size).T)

    def log_density_at(self, distance: Array) -> Array:
        """Of each template, along the last axis, at those squared distances."""
        return np.asarray(self.log_scale + self._log_student(distance))

    def compare(self, spectra: Array, covariance: Array) -> Comparison:
        """Weigh the templates for spectra on their scale, each with its own (direction, direction) error."""
        rough, rows = self.log_densities(spectra), np.arange(len(spectra))[:, None]
        if rough.shape[1] <= 3 * NEAREST:
            nearest = np.broadcast_to(np.arange(rough.shape[1]), rough.shape)
        else:
            # An uncertain spectrum can be far from the right template, so each role's best gets a start.
            rough[rows, (rough[:, None] + self._of_roles).argmax(axis=2)] += 20
            nearest = np.argpartition(-rough - 1e3 * self.free, NEAREST, axis=1)[:, :NEAREST]
        distance, log_volume = _gaussian(self.covariances[nearest] + covariance[:, None], spectra[:, None])
        scale = (self.log_scale + self.log_volume)[nearest] - log_volume
        log_likelihood = self.temper * (scale + self._log_student(distance))
        likelihood = np.exp((log_likelihood - log_likelihood.max(axis=1, keepdims=True)).clip(-300))
        by_role = np.einsum("rst,st->sr", self.roles[:, nearest], likelihood) + 1e-200
        log_odds = np.log(by_role / np.vecdot(self.free[nearest], likelihood)[:, None])
        return Comparison(nearest, likelihood, distance, log_odds)

    def pull(self, comparison: Comparison, roles: list[int]) -> Array:
        """(spectrum, direction, direction): the precision with which its role holds each spectrum."""
        nearest = comparison.nearest
        odds = self.roles[np.array(roles)[:, None], nearest] + 1e-4 * self.roles[ANY_DYE][nearest]
        chance = odds * comparison.likelihood
        chance *= (
            np.minimum(1, (self.groups + FREEDOM) / (FREEDOM + comparison.distance))
            / chance.sum(axis=1)[:, None]
        )
        return np.asarray(np.einsum("st,stij->sij", chance, self.precisions[nearest]))

    def _log_student(self, distance: Array) -> Array:
        return np.asarray(-(self.groups + FREEDOM) / 2 * np.log1p(distance / FREEDOM))

    def _share(self, label: str) -> Array:
        return _whole((self.templates.labels == label) * self.templates.odds)


def _gaussian(covariances: Array, points: Array) -> tuple[Array, Array]:
    """Each point's squared distance from zero, in deviations, and the log of its Gaussian's volume."""
    # With the point as a further row, one factorisation gives both.
    size = points.shape[-1]
    bordered = np.full((*covariances.shape[:-2], size + 1, size + 1), 1e300)
    bordered[..., :size, :size], bordered[..., size, :size] = covariances, points
    root = np.linalg.cholesky(bordered)
    whitened = root[..., size, :size]
    return np.vecdot(whitened, whitened), np.log(root.diagonal(0, -2, -1)[..., :size]).sum(axis=-1)


def _whole(weights: Array) -> Array:
    return np.asarray(weights / (np.sum(weights) or 1))
