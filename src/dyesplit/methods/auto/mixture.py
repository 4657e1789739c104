"""The prior's part of the objective: how unlike every template the spectra are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.auto.algebra import dot, product
from dyesplit.vocabulary import Array


class Prior(NamedTuple):
    """Template t has the density exp(log_scale[t]) * (a' forms[..., t] a / a' gram a) ** -power.

    Row r of `roles` weighs the templates for one free component; components take the roles that suit them.
    """

    forms: Array
    log_scale: Array
    gram: Array
    power: float
    roles: Array
    pinned: bool = False  # each keeps the role in its own row


@kernel
def _assign(scores: Array) -> Array:
    """A role for each component, (component, role), such that no swap raises the total score."""
    role, swapped = np.arange(len(scores)), True
    while swapped:
        swapped = False
        for i in range(len(role)):
            for j in range(i):
                if scores[i, role[j]] + scores[j, role[i]] > scores[i, role[i]] + scores[j, role[j]] + 1e-9:
                    role[i], role[j], swapped = role[j], role[i], True
    return role


@kernel
def prior_cost(spectra: Array, prior: Prior, weight: float, by_spectra: Array) -> tuple[float, Array]:
    """Minus the log density of the rows of `spectra`, and their (component, role) log densities."""
    count, k = spectra.shape
    templates = len(prior.log_scale)
    misfit, density = np.zeros((count, templates)), np.empty((count, templates))
    scores, tops, along = np.empty((count, count)), np.empty(count), product(spectra, prior.gram)
    for c in range(count):
        a, row = spectra[c], misfit[c]
        for i in range(k):
            for j in range(i + 1):
                pair, form = a[i] * a[j] * (1 if i == j else 2), prior.forms[i, j]
                for t in range(templates):
                    row[t] += pair * form[t]
        size, tops[c] = dot(along[c], a), -np.inf
        for t in range(templates):
            density[c, t] = prior.log_scale[t] - prior.power * np.log(max(row[t] / size, 1e-12))
            tops[c] = max(tops[c], density[c, t])
        for t in range(templates):
            density[c, t] = np.exp(max(density[c, t] - tops[c], -200.0))
        for r in range(count):
            scores[c, r] = tops[c] + np.log(dot(prior.roles[r], density[c]))

    role, cost = np.arange(count) if prior.pinned else _assign(scores), 0.0
    for c in range(count):
        a, share, slope = spectra[c], density[c], 2 * weight * prior.power
        cost -= weight * scores[c, role[c]]
        total = np.exp(tops[c] - scores[c, role[c]])
        for t in range(templates):
            share[t] *= total * prior.roles[role[c], t] / misfit[c, t]
        for i in range(k):
            by_spectra[c, i] -= slope * along[c, i] / dot(along[c], a)
            for j in range(i + 1):
                pull = slope * dot(share, prior.forms[i, j])
                by_spectra[c, i] += pull * a[j]
                by_spectra[c, j] += pull * a[i] if i != j else 0.0
    return cost, scores
