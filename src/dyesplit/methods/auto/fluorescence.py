"""Fluorescence: the span from pixels weighted towards rare colours, and whether one component is a glow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dyesplit.methods.auto.cone import Cone, Span
from dyesplit.methods.auto.constants import CONSTANTS
from dyesplit.methods.auto.filters import leading, lengths, projected, smoothed
from dyesplit.methods.auto.templates import ANY_DYE, DYE_OR_GLOW, Templates
from dyesplit.methods.auto.view import Fit, View
from dyesplit.methods.interface import Problem
from dyesplit.physics.binning import bin_side, binned
from dyesplit.physics.noise import Noise
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array

QUIETEST = 0.02  # no band is taken as less noisy than this share of the noisiest, in variance
DEPTH = 8  # directions in which a colour can be rare, when the number of dyes is not known
MOST_DYES = 12  # that counting will find
GAP = 2.5  # a component's power stands this far above the noise's, or the next direction's
RIVALRY = 10.0  # the last direction has rivals if the next is within this factor
STEP, LEAST_SHARE = 1.5, 0.012  # counting: lead over the next direction, least share of the light
DISTINCT_DEGREES = 8.0
GLOW_ODDS = 2.5  # log odds that it takes to call a component autofluorescence, unless the count is known
SPREAD = 6.0  # weight of being widespread, beside those odds, in choosing which one
LOCAL = 0.15  # a dye is local if its median over the glow is under this share of its peak
MOST_BLUR = 4.0


class Fluorescence(View):
    def __init__(self, problem: Problem, noise: Noise, known: Array) -> None:
        self.problem, self.known = problem, known
        self.scale = _deviation(noise.typical)
        side = bin_side(problem.valid)
        grid, whole = binned(problem.signal, problem.valid, side)
        if not whole.any():
            side, grid, whole = 1, problem.signal.copy(), problem.valid
        grid *= whole / self.scale[:, None, None].astype(np.float32)
        self.grid, self.whole, self.bins = grid, whole, grid[:, whole].astype(float)
        self.templates = Templates(problem, self.bins.mean(axis=1) * self.scale)

        # Weighting by leverage lets a dye in a few spots count as much as one that is everywhere.
        depth = DEPTH if problem.n_dyes is None else problem.n_dyes + 2
        energy = self._energy(leading(self.bins @ self.bins.T, depth, np.zeros((0, 0))))
        weight = (1 / (energy.mean(axis=1) + 1e-30)) @ energy + 1e-30
        weight /= weight.sum()
        deviation = _deviation(
            noise.gain / self.scale * (self.bins @ weight).clip(0) + noise.read / self.scale**2
        )
        # Autofluorescence drifts in colour over long distances, so those count less.
        detail = self.bins - CONSTANTS["fluorescence"].high * smoothed(grid, whole, 3.0)[:, whole]
        spread = (detail * weight) @ detail.T * side**2 / np.outer(deviation, deviation)
        axes = leading(spread, len(spread), (known / self.scale / deviation).T)
        self.scree = np.vecdot(spread @ axes, axes, axis=0).clip(0)  # near 1 for noise
        self.axes = np.linalg.qr(axes * deviation[:, None])[0]

    def fit(self, roles: Sequence[str]) -> Fit | None:
        k = len(self.known) + len(roles)
        extra, beyond = np.r_[self.scree, 0, 0][k : k + 2]
        has_glow = AUTOFLUORESCENCE in (*roles, *self.problem.known)
        if not has_glow and extra > min(GAP * max(beyond, 1.5), 30):
            fit = self._fit([*roles, AUTOFLUORESCENCE])
            if self._odds(fit) >= 0:
                return self._settled(fit)
        return self._settled(self._fit(roles)) if k else None

    def count_and_fit(self) -> Fit | None:
        has_glow = AUTOFLUORESCENCE in self.problem.known
        for k, share in self._candidates():
            dyes = [ANY_DYE] * (k - len(self.known))
            fit = self._fit(dyes if has_glow else [*dyes[1:], DYE_OR_GLOW])
            if fit.closest_degrees < DISTINCT_DEGREES or (share < 0.05 and self._is_second_glow(fit)):
                continue
            if AUTOFLUORESCENCE in self.problem.dyes or (
                not has_glow and self._odds(fit) > GLOW_ODDS * (1 + (k == len(self.axes)))
            ):
                return self._settled(self._fit([*dyes[1:], AUTOFLUORESCENCE]))
            return self._fit(dyes)
        return self._fit([]) if len(self.known) else None

    def _energy(self, axes: Array) -> Array:
        return np.square(smoothed(projected(axes.T, self.grid), self.whole, 0.8)[:, self.whole], dtype=float)

    def _candidates(self) -> list[tuple[int, float]]:
        """Counts, most first, whose last direction is above the noise and, where it peaks, above the next."""
        energy = self._energy(self.axes[:, : MOST_DYES + 2])
        share = np.sqrt(np.vecdot(energy, energy) / (energy @ energy.sum(axis=0) + 1e-30))
        power, following = self.scree[: len(share)], np.r_[self.scree[1:], 1][: len(share)]
        leads = (share > STEP * np.r_[share[1:], LEAST_SHARE]) | (power > 2 * GAP * following)
        real = (power > 3) & leads & (share > LEAST_SHARE)
        real[0] = power[0] > max(3, 1.5 * following[0])
        return [
            (k + 1, share[k])
            for k in np.flatnonzero(real[: MOST_DYES + 1])[::-1].tolist()
            if k >= len(self.known)
        ]

    def _fit(self, roles: Sequence[str]) -> Fit:
        self.problem.progress("spectra", 0.5)
        cone = Cone(self.problem, self._span(len(self.known) + len(roles)), self.templates, self.known, roles)
        spectra, glow = cone.solve(), None
        if {AUTOFLUORESCENCE, DYE_OR_GLOW} & set(roles):
            likeness = cone.glow_odds(spectra) + SPREAD * np.log(cone.spread(spectra) + 1e-9)
            glow = len(self.known) + int(likeness[len(self.known) :].argmax())
        return Fit(cone, spectra, glow)

    def _span(self, k: int) -> Span:
        c, scree = CONSTANTS["fluorescence"], self.scree
        end = k + int((scree[k : k + 3] > GAP).sum())
        basis, rivals = self.axes[:, :k].copy(), self.axes[:, :0]
        if end > k > len(self.known):
            if scree[k - 1] < RIVALRY * scree[k]:
                basis[:, -1] = self._most_one_sided(k, end)
            rest = self.axes[:, :end] @ np.linalg.svd(basis.T @ self.axes[:, :end])[2][k:].T
            power, turn = self._principal(rest)
            rivals = rest @ turn * np.sqrt(power * (1 - 1.5 / scree[k:end][::-1]))
        power = self._principal(basis)[0]
        blur = float(np.clip(c.blur_snr / np.sqrt(4 * np.pi * power[0]), c.blur, MOST_BLUR))
        project, valid = basis.T / self.scale, self.problem.valid
        planes = smoothed(projected(project, self.problem.signal), valid, blur)
        misfit = float(np.sqrt(np.sum(rivals**2) / power.sum()))
        return Span(
            planes,
            valid,
            project,
            basis * self.scale[:, None],
            rivals * self.scale[:, None],
            self.scale,
            blur,
            misfit,
        )

    def _principal(self, axes: Array) -> tuple[Array, Array]:
        along = axes.T @ self.bins
        power, turn = np.linalg.eigh(along @ along.T / along.shape[1])
        return power.clip(1e-12), turn

    def _most_one_sided(self, k: int, end: int) -> Array:
        """The blend of directions k - 1 to `end` with most skew: a dye only adds light; a drift goes both ways."""
        q, r = np.linalg.qr(self.bins.T @ self.axes[:, :end])
        z, tries = q[:, k - 1 :], np.c_[np.eye(end - k + 1), -np.eye(end - k + 1)]
        if z.shape[1] < len(tries):
            return self.axes[:, k - 1]
        moments = (z[:, :, None] * z[:, None]).reshape(len(z), -1).T @ z
        for _ in range(30):
            pull = moments.T @ (tries[:, None] * tries).reshape(len(moments), -1)
            skew = np.vecdot(pull, tries, axis=0)
            tries = pull / (lengths(pull) + 1e-30) + 0.3 * tries
            tries /= lengths(tries)
        blend = r[k - 1 :, k - 1 :].T @ tries[:, skew.argmax()]
        return np.asarray(self.axes[:, k - 1 : end] @ blend / np.linalg.norm(blend))

    def _over_glow(self, fit: Fit) -> tuple[Array, Array]:
        """The amounts where the glow is bright, and which components are local there."""
        amounts = fit.cone.amounts(fit.spectra)
        body = amounts[:, amounts[fit.glow] >= min(0.3 * (top := np.quantile(amounts[fit.glow], 0.95)), top)]
        return body, np.median(body, axis=1) < LOCAL * np.quantile(amounts, 0.999, axis=1)

    def _odds(self, fit: Fit) -> float:
        return float(fit.cone.glow_odds(fit.spectra)[fit.glow])

    def _is_second_glow(self, fit: Fit) -> bool:
        """Whether a faint last component is only the glow changing colour."""
        spread = fit.cone.spread(fit.spectra)
        return bool(np.sum((fit.cone.glow_odds(fit.spectra) > 0) & (spread > 0.6 * spread.max())) > 1)

    def _settled(self, fit: Fit) -> Fit:
        """Local dyes on a glow of varying colour: trust edges, and take the glow's usual colour, not its extreme."""
        k = len(fit.spectra)
        if (
            fit.glow is None
            or np.r_[self.scree, 0][k] <= GAP
            or not np.delete(self._over_glow(fit)[1], fit.glow).all()
        ):
            return fit
        changes = {"pixels": 0.0, "volume": 1.0}
        fit = Fit(fit.cone, fit.cone.descend(fit.spectra, **changes).spectra, fit.glow, changes=changes)
        body = self._over_glow(fit)[0]
        fit.spectra[fit.glow] = np.median(body / body[fit.glow], axis=1) @ fit.spectra
        return fit


def _deviation(variance: Array) -> Array:
    return np.asarray(np.sqrt(variance.clip(QUIETEST * variance.max())))
