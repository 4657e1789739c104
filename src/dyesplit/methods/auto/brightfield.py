"""Brightfield: the span from the edges of tissue, since uneven light, fringes and ink fill the pixels."""

from __future__ import annotations

from collections.abc import Sequence

from itertools import permutations

import numpy as np

from dyesplit.catalogue import STAIN_SETS, STAINS
from dyesplit.methods.auto.artifacts import find_artifacts, hushing, roundness
from dyesplit.methods.auto.cone import Cone, Span
from dyesplit.methods.auto.constants import CONSTANTS
from dyesplit.methods.auto.drawing import draw
from dyesplit.methods.auto.filters import leading, lengths, projected, smoothed, some_pixels
from dyesplit.methods.auto.templates import ANY_DYE, Templates
from dyesplit.methods.auto.view import Artifact, Fit, View
from dyesplit.methods.interface import Problem
from dyesplit.metrics import unit_length
from dyesplit.physics.binning import bin_side, binned
from dyesplit.physics.noise import Noise
from dyesplit.vocabulary import Array

SPARE_DEPTH, MOST_STAINS = 5, 4  # directions kept beyond the stains'; the most stains that counting finds
EDGES, AUDIBLE = 1500, 5.0  # drawn to find the span; deviations at which one counts in full
STRONG = 0.043  # density per band past which an edge gets no more say
TOLERANCE = 0.01  # radians: how well Beer-Lambert holds at best
FAINT = 0.002  # density per band of the faintest edges that make a stain
UNEVEN = 0.01  # density of grey that makes it a component
DISTINCT_DEGREES = 8.0
LOUD, LEAD = 5.5, 2.5  # a stain's edges pass so many deviations, and so many times what more stains leave
WIDE_DEGREES = 4.5  # the range of colour that another stain must open in RGB
SET_DEGREES, COMMON = 17.0, 3  # how near three RGB stains must be to a set's, and how rare that set may be


class Brightfield(View):
    def __init__(self, problem: Problem, noise: Noise, known: Array) -> None:
        self.problem, self.known, self.blur = problem, known, CONSTANTS["brightfield"].blur
        bands, valid, weights = len(problem.signal), problem.valid, noise.band_weights()
        some = some_pixels(problem.signal, valid, 4000)
        self.templates = Templates(problem, some.mean(axis=1))

        # A few coordinates stand for the bands: grey, the known stains, and what else varies most.
        depth = min(max(problem.n_dyes or MOST_STAINS, len(known)) + SPARE_DEPTH, bands)
        some = (some - some.mean(axis=1, keepdims=True)) * weights[:, None]
        axes = leading(some @ some.T, depth, (np.vstack([np.ones(bands), known]) * weights).T[:, :depth])
        self.into, self.back = axes.T * weights, axes / weights[:, None]
        self.planes = smoothed(projected(self.into, problem.signal), valid, self.blur)
        if depth > 3:
            hush = hushing(self.planes, valid)
            self.planes, self.into, self.back = (
                projected(hush, self.planes),
                hush @ self.into,
                self.back @ np.linalg.inv(hush),
            )
        self.grey, self.fixed, self.per_band = self.into.sum(axis=1), self.into @ known.T, bands**0.5
        self.deviation = max(np.sqrt(np.median(noise.typical)), 4e-4) / (2 * self.blur * np.pi**0.5)
        self.edges = self._tissue_edges(self.planes, AUDIBLE)
        self.scree = np.linalg.eigvalsh(self.edges @ self.edges.T / EDGES)[::-1].clip(0) / (
            2 * self.deviation**2
        )

    def fit(self, roles: Sequence[str]) -> Fit | None:
        k = len(self.known) + len(roles)
        if not k:
            return None
        self.problem.progress("spectra", 0.5)
        basis, misfit = self._subspace(k)
        beside = np.c_[basis, self.grey] if self._is_uneven(basis) else basis
        found, valid = find_artifacts(
            self.planes, self.problem.valid, beside, self.deviation, self.per_band, self.back.sum(axis=0)
        )
        artifacts = [Artifact(np.ones(len(self.back)), True)] * (beside.shape[1] - k)
        artifacts += [Artifact(self.back @ each.colour, each.signed) for each in found]
        project = np.linalg.pinv(beside)[:k]  # blind to grey
        bands = len(self.back)
        span = Span(
            projected(project, self.planes),
            valid,
            project @ self.into,
            self.back @ basis,
            np.zeros((bands, 0)),
            np.ones(bands),
            self.blur,
            misfit,
        )
        cone = Cone(self.problem, span, self.templates, self.known, roles)
        spectra = cone.solve()
        cone.move_zero(spectra)  # with no bare glass, white lies beyond the palest pixel
        return Fit(cone, cone.descend(spectra).spectra if k > 1 else spectra, None, artifacts)

    def count_and_fit(self) -> Fit | None:
        k = max(self._count(), len(self.known))
        while True:
            fit = self.fit([ANY_DYE] * (k - len(self.known)))
            if fit is None or k == len(self.known) or self._is_credible(fit):
                return fit
            k -= 1

    def _count(self) -> int:
        """The fewest stains that leave only noise in the edges, or only what more stains would leave too."""
        depth = len(self.edges)
        left = [self._left_over(k) for k in range(min(depth, MOST_STAINS + 1))]
        if left[0] < (floor := max(LOUD * self.deviation, FAINT * self.per_band)):
            return 0
        if depth > 3 and left[-1] > floor:  # real stains vary, and never leave only noise
            floor = LEAD * left[-1]
        k = next((k for k in range(1, len(left)) if left[k] < floor), len(left))
        # JPEG tints edges, so with no band to spare a stain must also show in the colour of whole patches.
        while depth <= 3 and k > 1 and self._colour_ranges()[k - 2] < WIDE_DEGREES:
            k -= 1
        return k

    def _left_over(self, k: int) -> float:
        """The size of tissue's edges in the strongest direction that k stains and grey do not span."""
        depth = len(self.edges)
        basis = self._subspace(k)[0] if k >= max(len(self.known), 1) else self.fixed[:, :k]
        basis = np.c_[basis, self.grey] if depth >= k + 3 else basis
        rest = projected(np.linalg.svd(basis)[0][:, basis.shape[1] :].T, self.planes)
        edges = self._tissue_edges(rest, 0)
        return float(np.quantile(abs(np.linalg.eigh(edges @ edges.T)[1][:, -1] @ edges), 0.9))

    def _tissue_edges(self, planes: Array, snr: float) -> Array:
        floor = np.r_[np.zeros(len(planes)), len(planes) * (snr * self.deviation) ** 2]
        trust = self.problem.valid * (roundness(planes, self.problem.valid) ** 2 + np.float32(1e-6))
        return draw(planes, trust, (2,), floor, 8, EDGES, STRONG * self.per_band)[0]

    def _colour_ranges(self) -> Array:
        """Degrees over which the colours of well-stained patches range, in each direction, widest first."""
        bins, whole = binned(self.problem.signal, self.problem.valid, 2 * bin_side(self.problem.valid))
        if not whole.any():
            return np.zeros(len(bins))
        size = lengths(bins[:, whole]) + 1e-30
        colours = (bins[:, whole] / size)[:, size >= 0.3 * np.quantile(size, 0.98)].astype(float)
        across = np.linalg.eigh(colours @ colours.T)[1][:, -2::-1].T @ colours
        return np.asarray(np.degrees(np.ptp(np.quantile(across, [0.02, 0.98], axis=1), axis=0)))

    def _is_credible(self, fit: Fit) -> bool:
        """Three stains explain any RGB image, so they must be, by the image alone, a set that people use."""
        if not self.problem.is_rgb or len(fit.spectra) < 3:
            return fit.closest_degrees >= DISTINCT_DEGREES
        found = unit_length(fit.cone.in_bands(fit.cone.descend(fit.spectra, prior=0.0).spectra))
        near = {
            stain.name: np.max(found @ np.transpose(stain.rgb_vectors), axis=1)
            > np.cos(np.radians(SET_DEGREES))
            for stain in STAINS
        }
        trios = (each.stains for each in STAIN_SETS if len(each.stains) == 3 and each.rarity <= COMMON)
        return any(
            all(near[name][row] for row, name in enumerate(order))
            for trio in trios
            for order in permutations(trio)
        )

    def _is_uneven(self, basis: Array) -> bool:
        """Whether the image varies in grey as no blend of the stains does. It takes spare bands to tell."""
        if len(basis) < max(basis.shape[1] + 2, 4):
            return False
        grey = np.linalg.pinv(np.c_[basis, self.grey])[-1]
        amounts = np.sort(grey @ some_pixels(self.planes, self.problem.valid, 4000))
        reach = amounts[-1 - len(amounts) // 200] - amounts[len(amounts) // 200]
        return bool(reach > UNEVEN + 10 * self.deviation * np.linalg.norm(grey))

    def _subspace(self, k: int) -> tuple[Array, float]:
        """The k directions that most edges lie in, and the median angle by which an edge misses them."""
        depth, size = len(self.edges), lengths(self.edges) + 1e-12
        if k >= depth:
            return leading(np.eye(depth), k, self.fixed), 0.0
        unit, slack = self.edges / size, TOLERANCE**2 + 2 * (depth - k) * (self.deviation / size) ** 2

        def miss(bases: Array) -> Array:
            inside = bases.mT @ unit
            return np.asarray((1 - np.vecdot(inside, inside, axis=-2)).clip(0))

        def cost(bases: Array) -> Array:
            return np.asarray(np.log(miss(bases) + slack).mean(axis=-1))

        def refined(basis: Array) -> Array:
            for _ in range(10):
                basis = leading(unit / (miss(basis) + slack) @ unit.T, k, self.fixed)
            return basis

        guesses = unit.T[np.random.default_rng(0).integers(EDGES, size=(30, k))].mT
        guesses[:, :, : len(self.known)] = self.fixed
        guesses = np.linalg.qr(guesses)[0]
        starts = [leading(self.edges @ self.edges.T, k, self.fixed), *guesses[np.argsort(cost(guesses))[:2]]]
        basis = min(map(refined, starts), key=lambda basis: float(cost(basis)))
        return basis, float(np.sqrt(np.median(miss(basis)) / (depth - k)))
