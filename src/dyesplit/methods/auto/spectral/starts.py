"""Spectra to start a fit from, as (component, direction) rows."""

from __future__ import annotations

import numpy as np

from dyesplit.methods.auto.filters import energy
from dyesplit.methods.auto.spectral.evidence import drawn
from dyesplit.methods.auto.spectral.misfit import Misfit
from dyesplit.methods.auto.spectral.prior import Prior
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

SEEDS = 24


def with_unexplained_colour(unmixed: Unmixed, left: Misfit) -> Array:
    """The spectra and one more: the purest form of the commonest colour among the spots that they miss."""
    unmixed = unmixed.turned
    spots, count = unmixed.evidence.spots, unmixed.count
    outside = unmixed.amounts[count:].astype(float)
    power = np.einsum("dn,dn->n", outside, outside / unmixed.variance[count:])
    weight = spots.weight * (left.excess + 1e-3 * (power / (power + len(outside) + 9)) ** 3)
    whole, part = np.sqrt(energy(spots.colours)) + 1e-20, np.sqrt(energy(outside)) + 1e-30
    directions, purity = (outside / part).astype(np.float32), (part / whole) ** 2
    cosines = directions[:, drawn(weight, SEEDS)[0]].T @ directions
    squares = cosines * cosines
    # Spots on the far side count against a colour, as a dye only adds light.
    alike = cosines * squares * squares * squares
    alike = np.maximum(alike, alike / 2)
    weight = weight * alike[(alike @ (weight * np.sqrt(purity))).argmax()].clip(0) * purity**2
    colour = spots.colours @ (weight / whole) / (weight.sum() + 1e-300) + 1e-3 * unmixed.basis[count]
    return np.vstack(
        [unmixed.spectra, colour * np.copysign(1, np.sum(unmixed.evidence.subspace.back @ colour))]
    )


def likeliest(spanning: Array, prior: Prior, held: int, roles: list[int]) -> Array:
    """The `held` first spectra, then for each role a template that fits the span and is unlike the rest."""
    span = np.linalg.qr(spanning.T)[0]
    values, axes = np.linalg.eigh((prior.back @ span).T @ (prior.back @ span))
    root = span @ axes * np.sqrt(values)
    whitening = np.linalg.pinv(root)
    distance, vectors = np.linalg.eigh(whitening @ prior.precisions @ whitening.T)
    rest = vectors[:, :, 0] * np.copysign(1, vectors[:, :, 0] @ whitening @ prior.back.sum(axis=0))[:, None]
    candidates = rest @ whitening
    fit = prior.log_density_at(distance[:, 0].clip(0) * prior.brightness(candidates) ** 2) - 1e3 * prior.free

    spectra = list(spanning[:held])
    taken = np.linalg.qr((spanning[:held] @ root).T)[0]
    rest = rest - rest @ taken @ taken.T
    for role in roles:
        apart = np.log(np.vecdot(rest, rest) + 1e-18)
        best = np.argmax(fit + np.log(prior.roles[role] + 1e-300) + prior.groups / 4 * apart)
        spectra.append(candidates[best])
        rest = rest - np.outer(rest @ unit_length(rest[best]), unit_length(rest[best]))
    return np.array(spectra)
