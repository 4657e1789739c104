"""Within a span, the cone of spectra that best explains the image. Both modalities share this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dyesplit.kernels import in_parallel
from dyesplit.methods.auto import starts
from dyesplit.methods.auto.descent import descend
from dyesplit.methods.auto.mixture import prior_cost
from dyesplit.methods.auto.objective import Cloud
from dyesplit.methods.auto.span import Span
from dyesplit.methods.auto.templates import ANY_DYE, DYE_OR_GLOW, TEMPER, Templates
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array

WIDE_SPIKE, WIDE_STEPS = 0.06, 30  # a descent begins with a wide peak, which has fewer false minima
STEPS, TOLERANCE = 150, 1e-4
PURITIES = (0.45, 0.7)  # over which the pixels' weight rises
THINNING = 3  # the search for the best minimum sees one sample in so many
USUAL_BANDS = 12  # at which the prior has its stated weight


class Minimum(NamedTuple):
    cost: float
    spectra: Array


class Cone:
    """The objective in one span. `known` (n, band) spectra are held, and each other one has a role."""

    def __init__(
        self, span: Span, templates: Templates, known: Array, roles: Sequence[str], prior_gain: float = 1.0
    ) -> None:
        self.span, self.templates, self.known, self.roles = span, templates, known @ span.project.T, roles
        self.prior = templates.prior(span.colours, roles)
        # Neighbouring bands repeat each other, so many bands do not make the prior that much surer.
        prior_gain *= (USUAL_BANDS / len(templates.merge)) ** 0.5 / TEMPER
        self.weights = span.constants.weights._replace(prior=span.constants.weights.prior * prior_gain)
        self.minima: list[Minimum] = []

    @property
    def may_glow(self) -> bool:
        """Whether the last role is one that autofluorescence can take."""
        return bool({AUTOFLUORESCENCE, DYE_OR_GLOW} & set(self.roles))

    def solve(self) -> Array:
        """The best of several descents, as (k, k) spectra in the span's coordinates."""
        span, known, k = self.span, self.known, len(self.span.zero)
        if not self.roles or k == 1:
            return starts.brightest(span, known)
        dyes = range(len(known), k - self.may_glow)
        wide = starts.widened(span, starts.brightest(span, known), dyes)
        beginnings = [starts.purest(span, known), wide, starts.likeliest(span, known, self.prior)]
        best = self._explore(beginnings)
        # Pixels count for more where many turn out to hold a single dye, as with scattered cells.
        most = span.constants.pure_pixels
        if most and (extra := float(np.interp(span.purity(best), PURITIES, (0, most)))):
            weights, self.minima = self.weights, []
            self.weights = weights._replace(pixels=weights.pixels + extra, volume=weights.volume + extra)
            best = self._explore([best, beginnings[-1]])
        orders = [list(range(k))]
        if self.may_glow:  # which one it is decides what the prior asks of each: try the two most widespread
            widespread = len(known) + np.argsort(-span.spread(best)[len(known) :])[:2]
            orders = [[*np.delete(np.arange(k), glow), glow] for glow in widespread]
        best = self._explore([starts.widened(span, best[order], dyes) for order in orders], self.may_glow)
        return self.descend(best).spectra

    def descend(self, spectra: Array, **changes: float) -> Minimum:
        """To the nearest minimum, with any of the weights changed."""
        if not self.minima:
            return Minimum(0.0, spectra)
        weights = self.weights._replace(**changes)
        return Minimum(*descend(spectra, self.span.evidence, self.prior, weights, STEPS, TOLERANCE))

    def recast(self, roles: Sequence[str]) -> None:
        self.roles, self.prior = roles, self.prior._replace(roles=self.templates.roles(roles))

    def glow_odds(self, spectra: Array) -> Array:
        """The log odds, by shape alone, that each spectrum is autofluorescence rather than a dye."""
        prior = self.prior._replace(roles=self.templates.roles([ANY_DYE, AUTOFLUORESCENCE] * len(spectra)))
        twice = np.repeat(spectra, 2, axis=0)
        scores = prior_cost(twice, prior, 1.0, np.zeros_like(twice))[1][::2]
        return np.asarray((scores[:, 1] - scores[:, 0]) / TEMPER)

    def likeness(self, spectra: Array, glow: int | None) -> float:
        """The log density, by shape alone, of the free spectra as dyes. A `glow` is left out."""
        dyes = spectra[[row for row in range(len(self.known), len(spectra)) if row != glow]]
        prior = self.prior._replace(roles=self.prior.roles[: len(dyes)])
        return -prior_cost(dyes, prior, 1 / TEMPER, np.zeros_like(dyes))[0]

    def _explore(self, beginnings: Sequence[Array], pinned: bool = False) -> Array:
        edges, pixels = (
            Cloud(*(part[:, ::THINNING].copy() for part in cloud)) for cloud in self.span.evidence[:2]
        )
        evidence, prior = (
            self.span.evidence._replace(edges=edges, pixels=pixels),
            self.prior._replace(pinned=pinned),
        )
        wide = self.weights._replace(spike=WIDE_SPIKE, margin=WIDE_SPIKE)

        def settle(start: Array) -> Minimum:
            near = descend(start, evidence, prior, wide, WIDE_STEPS, 20 * TOLERANCE)[1]
            return Minimum(*descend(near, evidence, self.prior, self.weights, STEPS, TOLERANCE))

        for part in in_parallel(lambda a, b: [settle(start) for start in beginnings[a:b]], len(beginnings)):
            self.minima += [found for found in part if np.isfinite(found.cost)]
        self.minima.sort(key=lambda found: found.cost)
        return self.minima[0].spectra if self.minima else beginnings[0]
