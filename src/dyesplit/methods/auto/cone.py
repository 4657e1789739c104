"""Within a span, the cone of spectra that best explains the image. Both modalities share this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dyesplit.kernels import in_parallel
from dyesplit.methods.auto.constants import CONSTANTS
from dyesplit.methods.auto.drawing import draw
from dyesplit.methods.auto.filters import lengths, projected, some_pixels
from dyesplit.methods.auto.objective import Cloud, Evidence, Weights, descend, prior_cost
from dyesplit.methods.auto.templates import ANY_DYE, Templates
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array

EDGE_VARIANCE = 1.7  # of a difference between two smoothed pixels, which share some noise
WIDE_SPIKE = 0.06  # a descent begins with this, which has fewer false minima


@dataclass(frozen=True)
class Span:
    """The k directions that the components lie in. The first ones span the known spectra."""

    planes: Array  # (k, y, x): project @ signal, smoothed
    valid: Array
    project: Array  # (k, band)
    colours: Array  # (band, k), which leads back from those coordinates
    rivals: Array  # (band, m): other directions that the image varies in, as large as that variation
    scale: Array  # (band,): the size of each band's noise, in proportion
    blur: float
    misfit: float  # radians by which a typical edge leaves the span


class Minimum(NamedTuple):
    cost: float
    spectra: Array  # (k, k + m), in the cone's coordinates


class Cone:
    """The objective of one span, with a role for each component that is not known."""

    def __init__(
        self, problem: Problem, span: Span, templates: Templates, known: Array, roles: Sequence[str]
    ) -> None:
        c = self.constants = CONSTANTS[problem.modality]
        self.span, self.templates, self.roles = span, templates, tuple(roles)
        some = some_pixels(span.planes, span.valid, 8000)
        power, axes = np.linalg.eigh(some @ some.T / some.shape[1])
        strongest = max(power[-1], 1e-30)
        size = np.sqrt(strongest * (power / strongest).clip(1e-10) ** c.whitening)
        whiten, colours = (axes / size).T, span.colours @ (axes * size)
        self.project, self.colours = whiten @ span.project, np.hstack([colours, span.rivals])
        self.planes, self.pixels, self.known = (
            projected(whiten, span.planes),
            whiten @ some,
            known @ self.project.T,
        )
        self.zero = np.zeros(len(whiten))

        # A sample's covariance is a sum of these: shot noise by coordinate, read noise, and wandering colour.
        noise, wander = problem.noise, c.variation**2 + (c.misfit * span.misfit) ** 2
        assert noise is not None
        per_band = np.c_[noise.gain[:, None] * colours, noise.read] / (4 * np.pi * span.blur**2)
        per_band = np.c_[per_band, wander * span.scale**2]
        self.noise = np.ascontiguousarray((self.project * per_band.T[:, None]) @ self.project.T)
        self.in_noise_units = self.colours / span.scale[:, None]

        reaches = [round(reach * span.blur / c.blur) for reach in c.reaches]
        edges = self._cloud(reaches, EDGE_VARIANCE, c.edge_snr, c.edge_quarters)
        self.evidence = Evidence(
            edges, self._cloud((), 1, c.pixel_snr, c.pixel_quarters), self.noise, self.in_noise_units
        )
        self.prior = templates.prior(self.colours, roles)
        # Neighbouring bands repeat each other's evidence, so many bands do not make the prior that much surer.
        prior = c.prior / c.temper * (12 / len(templates.merge)) ** c.gamma
        prior *= 1 + (span.misfit / c.doubtful) ** 2
        self.weights = Weights(
            c.volume,
            1.0,
            c.pixels,
            c.negative_maps,
            c.negative_spectra,
            prior,
            c.stray,
            c.spike,
            c.margin,
            c.slack,
            c.give,
        )
        self.minima: list[Minimum] = []

    def solve(self) -> Array:
        """The best of several descents."""
        if len(self.known) == len(self.zero) or len(self.zero) == 1:
            return self._padded(self._extremes(self.pixels))
        vectors, level = self.evidence.pixels
        noise = self._noise_power @ level[:-1]
        clean = vectors[:, noise <= np.median(noise)]
        corners = self._extremes(clean / (vectors.mean(axis=1) @ clean).clip(0.05))
        starts = [corners, self._outward(self._extremes(self.pixels), 1), self._likeliest()]
        self._explore(starts, pinned=False)
        best = self.minima[0].spectra
        if AUTOFLUORESCENCE not in self.roles:
            self._explore([self._outward(best, 0)], pinned=False)
        else:  # Which component is the glow decides what the prior asks of each, so try the widespread ones.
            free = np.arange(len(self.known), len(best))
            widespread = free[np.argsort(-self.spread(best)[free])[:2]]
            orders = ([*np.delete(np.arange(len(best)), glow), glow] for glow in widespread)
            self._explore([self._outward(best[order], 1) for order in orders], pinned=True)
        return self.minima[0].spectra

    def descend(self, spectra: Array, **changes: Any) -> Minimum:
        """To the nearest minimum, with any of the weights changed."""
        weights = self.weights._replace(**changes)
        return Minimum(
            *descend(self._padded(spectra), self.evidence, self.prior, weights, 150, self.constants.tolerance)
        )

    def move_zero(self, spectra: Array) -> None:
        """Lower the apex until next to no pixel has a negative amount."""
        c, unmixing = self.constants, self._unmixing(spectra)
        deviation = np.sqrt(np.vecdot(unmixing @ self.noise[-2], unmixing))
        lowest = np.quantile(self.amounts(spectra), c.apex, axis=1)
        shift = np.minimum(lowest + 2 * deviation, 0) @ spectra[:, : len(spectra)]
        self.zero, self.pixels = self.zero + shift, self.pixels - shift[:, None]
        self.planes -= shift[:, None, None].astype(np.float32)
        self.evidence = self.evidence._replace(pixels=self._cloud((), 1, c.pixel_snr, c.pixel_quarters))

    def amounts(self, spectra: Array) -> Array:
        """(component, pixel), for some of the pixels."""
        return np.asarray(self._unmixing(spectra) @ self.pixels)

    def spread(self, spectra: Array) -> Array:
        """Near 1 for a component that is everywhere, near 0 for one in a few spots."""
        amounts = self.amounts(spectra)
        return np.asarray(abs(amounts.mean(axis=1)) / np.sqrt(np.mean(amounts**2, axis=1) + 1e-30))

    def signal_to_noise(self, spectra: Array) -> Array:
        """Of each component's bright parts, after smoothing."""
        unmixing, amounts = self._unmixing(spectra), self.amounts(spectra)
        bright = np.argsort(-amounts, axis=1)[:, : 1 + amounts.shape[1] // 500]
        level = np.c_[self.pixels.T[bright].mean(axis=1), np.ones(len(spectra))]
        variance = np.einsum("kj,ka,jab,kb->k", level, unmixing, self.noise[:-1], unmixing)
        return np.asarray(
            np.take_along_axis(amounts, bright, 1).mean(axis=1) / np.sqrt(abs(variance) + 1e-30)
        )

    def glow_odds(self, spectra: Array) -> Array:
        """The log odds, by shape alone, that each spectrum is autofluorescence rather than a dye."""
        prior = self.prior._replace(roles=self.templates.roles([ANY_DYE, AUTOFLUORESCENCE] * len(spectra)))
        twice = np.repeat(spectra, 2, axis=0)
        scores = prior_cost(twice, prior, 1.0, np.zeros_like(twice))[1][::2]
        return np.asarray((scores[:, 1] - scores[:, 0]) / self.constants.temper)

    def in_bands(self, spectra: Array) -> Array:
        spectra = spectra @ self.colours.T
        return np.asarray(np.where(spectra.sum(axis=1, keepdims=True) < 0, -spectra, spectra).clip(0))

    @property
    def _noise_power(self) -> Array:
        return np.asarray(np.trace(self.noise[:-1], axis1=1, axis2=2))

    def _unmixing(self, spectra: Array) -> Array:
        return np.linalg.pinv(spectra[:, : len(spectra)].T)

    def _padded(self, spectra: Array) -> Array:
        padded = np.zeros((len(spectra), self.colours.shape[1]))
        padded[:, : spectra.shape[1]] = spectra
        return padded

    def _cloud(self, reaches: Sequence[int], variance: float, snr: float, quarters: int) -> Cloud:
        floor = variance * snr**2 * self._noise_power
        vectors, level = draw(self.planes, self.span.valid, reaches, floor, quarters, self.constants.samples)
        length = lengths(vectors) + 1e-9
        vectors /= length
        in_bands = self.in_noise_units[:, : len(vectors)]
        size = np.vecdot(in_bands.T @ in_bands @ vectors, vectors, axis=0)
        level = np.vstack([level * variance / length**2, variance / length**2, size])
        return Cloud(vectors.astype(np.float32, order="C"), level.astype(np.float32, order="C"))

    def _explore(self, starts: Sequence[Array], pinned: bool) -> None:
        wide = self.weights._replace(spike=WIDE_SPIKE, margin=WIDE_SPIKE)
        prior, tolerance = self.prior._replace(pinned=pinned), 20 * self.constants.tolerance

        def run(first: int, last: int) -> list[Minimum]:
            return [
                self.descend(descend(self._padded(start), self.evidence, prior, wide, 30, tolerance)[1])
                for start in starts[first:last]
            ]

        self.minima += [found for part in in_parallel(run, len(starts)) for found in part]
        self.minima.sort(key=lambda found: np.nan_to_num(found.cost, nan=np.inf, neginf=np.inf))

    def _independent(
        self, candidates: Array, directions: Array, known: Array, worth: Array | None = None
    ) -> Array:
        """The known spectra, then for each role the candidate that stands furthest from those before it."""
        basis = np.linalg.qr(known.T)[0]
        rest, chosen = directions - directions @ basis @ basis.T, []
        for role in range(len(self.roles)):
            apart = np.log(np.vecdot(rest, rest) + 1e-18)
            chosen.append(best := (apart if worth is None else apart + worth[role]).argmax())
            rest = rest - np.outer(rest @ rest[best], rest[best]) / (rest[best] @ rest[best] + 1e-30)
        free = candidates[chosen] / (lengths(candidates[chosen].T)[:, None] + 1e-30)
        return np.vstack([self.known, free + 1e-4 * np.eye(len(self.zero))[len(self.known) :]])

    def _extremes(self, vectors: Array) -> Array:
        return self._independent(vectors.T, vectors.T.astype(float), self.known)

    def _likeliest(self) -> Array:
        """Of each template's nearest spectrum in the span, those that fit well and differ."""
        k, prior = len(self.zero), self.prior
        values, axes = np.linalg.eigh(prior.gram[:k, :k])
        root = axes * np.sqrt(values.clip(1e-12 * values[-1]))
        white = np.linalg.inv(root)
        misfit, vectors = np.linalg.eigh(white @ prior.forms[:k, :k].transpose(2, 0, 1) @ white.T)
        nearest = vectors[:, :, 0]
        nearest *= np.where(nearest @ white @ self.colours[:, :k].sum(axis=0) < 0, -1, 1)[:, None]
        worth = (np.log(prior.roles + 1e-300) + prior.log_scale) / prior.power - np.log(
            misfit[:, 0].clip(1e-12)
        )
        worth[:, -1] -= 100  # the free template has no shape to start from
        return self._independent(nearest @ white, nearest, self.known @ root, worth)

    def _outward(self, spectra: Array, spared: int) -> Array:
        """A wider cone: from each free spectrum but the last `spared`, take most of what it can give of the others."""
        spectra = self._padded(spectra)
        seen = spectra @ self.in_noise_units.T
        for row in range(len(self.known), len(spectra) - spared * (AUTOFLUORESCENCE in self.roles)):
            for other in reversed(range(len(spectra))):
                if other != row and seen[other].max() > 0:
                    room = seen[row].clip(0) + 0.02 * seen[row].max()
                    share = self.constants.hop * (room / seen[other].clip(1e-9 * seen[other].max())).min()
                    spectra[row] -= share * spectra[other]
                    seen[row] -= share * seen[other]
        return spectra
