"""Spectra to start descents from, as (k, k) rows in a span's coordinates, the known ones first."""

from __future__ import annotations

import numpy as np

from dyesplit.methods.auto.mixture import Prior
from dyesplit.methods.auto.span import Span
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

WIDENING = 0.7  # the share that a widened spectrum loses of what it could give of each other one


def brightest(span: Span, known: Array) -> Array:
    """The pixels that stand furthest from each other."""
    return _independent(span.pixels.T, span.pixels.T, known, known)


def purest(span: Span, known: Array) -> Array:
    """Of the clearer pixels, the colours that stand furthest from each other."""
    vectors, level = span.evidence.pixels
    noise = span.noise_power @ level[:-1]
    clean = vectors[:, noise <= np.median(noise)].astype(float)
    colours = (clean / (vectors.mean(axis=1) @ clean).clip(0.05)).T
    return _independent(colours, colours, known, known)


def likeliest(span: Span, known: Array, prior: Prior) -> Array:
    """Of each template's nearest spectrum in the span, those that fit well and differ."""
    values, axes = np.linalg.eigh(prior.gram)
    root = axes * np.sqrt(values.clip(1e-12 * values[-1]))
    white = np.linalg.inv(root)
    misfit, vectors = np.linalg.eigh(white @ prior.forms.transpose(2, 0, 1) @ white.T)
    nearest = vectors[:, :, 0]
    nearest *= np.where(nearest @ white @ span.colours.sum(axis=0) < 0, -1, 1)[:, None]
    worth = (np.log(prior.roles + 1e-300) + prior.log_scale) / prior.power - np.log(misfit[:, 0].clip(1e-12))
    worth[:, -1] -= 100  # the free template has no shape to start from
    return _independent(nearest @ white, nearest, known, known @ root, worth)


def widened(span: Span, spectra: Array, rows: range) -> Array:
    """A wider cone: these rows lose as much of the others as leaves them about positive."""
    spectra, seen = spectra.copy(), spectra @ span.scaled.T
    for row in rows:
        for other in reversed(range(len(spectra))):
            if other != row and seen[other].max() > 0:
                room = seen[row].clip(0) + 0.02 * seen[row].max()
                share = WIDENING * (room / seen[other].clip(1e-9 * seen[other].max())).min()
                spectra[row] -= share * spectra[other]
                seen[row] -= share * seen[other]
    return spectra


def _independent(
    candidates: Array, directions: Array, known: Array, known_directions: Array, worth: Array | None = None
) -> Array:
    """The known spectra, then one by one the candidate whose direction is furthest from those so far."""
    k, basis = candidates.shape[1], np.linalg.qr(known_directions.T)[0]
    rest, chosen = directions - directions @ basis @ basis.T, []
    for role in range(k - len(known)):
        apart = np.log(np.vecdot(rest, rest) + 1e-18)
        chosen.append(best := (apart if worth is None else apart + worth[role]).argmax())
        rest = rest - np.outer(rest @ rest[best], rest[best]) / (rest[best] @ rest[best] + 1e-30)
    free = unit_length(candidates[chosen]) + 1e-4 * np.eye(k)[len(known) :]  # never singular
    return np.vstack([known, free])
