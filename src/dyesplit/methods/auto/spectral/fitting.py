"""The spectra and roles that best explain an image, for one number of components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dyesplit.methods.auto.doubts import PRESENT
from dyesplit.methods.auto.levels import MOVES
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.evidence import Evidence
from dyesplit.methods.auto.spectral.misfit import Misfit, misfit
from dyesplit.methods.auto.spectral.objective import Support, moments, support_for
from dyesplit.methods.auto.spectral.prior import Comparison, Prior
from dyesplit.methods.auto.spectral.roles import Casting, Role, Roles, entries_in_question
from dyesplit.methods.auto.spectral.shades import Shades, find_shades
from dyesplit.methods.auto.spectral.unmixed import Frame, Unmixed
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import Array, kind_named

WIDEST, NARROWEST = 0.3, 0.08  # the usual size of a move, in the first step and in the last
MOST_EXTRA_STEPS = 8
PLAIN_INDEPENDENCE = 0.004  # more than the weakest direction gets from a dye's variation
ZERO_ERROR = 0.003  # of its peak, by which a spectrum may seem to dip below zero
SETTLED_DEGREES, SMALL_DEGREES = 0.45, 4.0  # of a step
CLOSE_DEGREES = 1.5  # within which two fits would end alike
SUREST_SHADE = 0.98  # no chance counts as higher, so that the price of a shade has a limit
COUNTED_ODDS = 0.1  # times the usual, that two dyes are one although the user counted both
DIM = 10.0  # deviations, at which a dye gets half the discount
LONGEST_MOVE = 0.3
DAMPING = 0.8  # all spectra move at once, and two moves can mend the same fault


class Explanation(NamedTuple):
    """Spectra, the known ones first, with the roles of the free ones. The lowest `cost` wins."""

    unmixed: Unmixed
    casting: Casting
    misfit: Misfit
    shades: Shades
    cost: float
    shade_cost: float  # the part of it for pairs that may be one dye
    tension: float  # nats by which evidence and prior are short of their best, less any credit for purity
    shortfalls: Array  # (free component,): nats by which the evidence alone is short of its best
    covariance: Array  # (free component, basis, basis), of each one's move
    support: Support
    comparison: Comparison | None = None  # of the free spectra with their templates


@dataclass(frozen=True)
class Fitter:
    """Fits explanations of one image. `known` (n, direction) are held fixed."""

    problem: Problem
    evidence: Evidence
    prior: Prior
    roles: Roles
    settings: Settings
    known: Array

    @classmethod
    def of(cls, problem: Problem, evidence: Evidence, known: Array, settings: Settings) -> Fitter:
        """For a problem with those (n, band) known spectra."""
        prior = Prior(problem, evidence.subspace, entries_in_question(problem), settings)
        roles = Roles(problem, prior, settings)
        return cls(problem, evidence, prior, roles, settings, known @ evidence.subspace.into.T)

    def with_nothing_known(self) -> Fitter:
        """For the same image, as if the user had said nothing of it."""
        problem = replace(self.problem, known={}, dyes=(), n_dyes=None)
        return Fitter.of(problem, self.evidence, self.evidence.subspace.back.T[:0], self.settings)

    def full_rank_price(self, count: int) -> float:
        """Any image at all fits as many spectra as it has bands, so that fit is no evidence for the last."""
        # Whoever gives an unstained control expects a dye.
        expected = bool(len(self.known)) and not self.roles.has_dye
        is_asked = count <= len(self.known) + (expected if self.roles.wanted is None else self.roles.wanted)
        is_slight = self.evidence.subspace.independence < PLAIN_INDEPENDENCE
        return self.settings.last_band_price * (
            count == len(self.problem.signal) and is_slight and not is_asked
        )

    def unmixed(self, spectra: Array, roles: Sequence[Role] = ()) -> Unmixed:
        """The evidence under these spectra. Those without a role are taken as dyes."""
        background = np.zeros(len(spectra), bool)
        held = [kind_named(name) != "dye" for name in self.problem.known][: len(self.known)]
        background[: len(held) + len(roles)] = [*held, *(role.kind == "background" for role in roles)]
        signed = background & self.roles.has_signed_backgrounds
        return Unmixed(self.evidence, self.settings, Frame.of(spectra), background & self.roles.emits, signed)

    def spanned(self, unmixed: Unmixed) -> Unmixed:
        """The same components with only their span improved, which is quick."""
        held, count = len(self.known), unmixed.count
        for _ in range(2 if held < count < len(unmixed.basis) else 0):
            gram, pull = unmixed.span_equations()
            moves = np.linalg.solve(gram[held:, held:] + 0.01 * np.eye(count - held), pull[held:])
            unmixed = unmixed.with_spectra(
                np.vstack([self.known, unmixed.spectra[held:] + moves @ unmixed.basis[count:]])
            )
        return unmixed

    def fit(
        self,
        spectra: Array,
        roles: Sequence[Role] = (),
        *,
        is_near: bool = False,
        found: Sequence[Explanation] = (),
    ) -> Explanation:
        """Improve (component, direction) spectra and choose their roles, in turn.

        A fit that comes close to one of those already `found` would end there, so that one is returned.
        """
        self.problem.progress("spectra", 0.5)
        unmixed = self.unmixed(spectra, roles)
        if len(spectra) == len(self.known):
            return self._with_nothing_free(unmixed)
        # More components take longer to settle. Few, given as long, can drift to a worse answer.
        steps = self.settings.steps + min(len(spectra) - len(self.known), MOST_EXTRA_STEPS)
        first, casting = NARROWEST if is_near else WIDEST, None
        for number in range(steps):
            step = _Step(self, unmixed, first * (NARROWEST / first) ** (number / (steps - 1)), casting)
            moved = self.unmixed(np.vstack([self.known, step.moved()]), step.casting.roles)
            if same := next((each for each in found if _is_close(moved, each.unmixed)), None):
                return same
            degrees = np.degrees(np.arccos(min(np.vecdot(moved.spectra, unmixed.spectra).min(), 1)))
            is_same = np.array_equal([moved.widespread, moved.signed], [unmixed.widespread, unmixed.signed])
            if is_same and degrees < SETTLED_DEGREES:
                break
            # A small move changes neither the roles nor how much colours vary, and both are slow to judge.
            casting = step.casting if is_same and degrees < SMALL_DEGREES else None
            unmixed = moved.varying_as(unmixed) if casting else moved
        return self._scored(step)

    def _with_nothing_free(self, unmixed: Unmixed) -> Explanation:
        casting, left = self.roles.cast(np.zeros((0, len(self.prior.roles)))), misfit(unmixed)
        return Explanation(
            unmixed,
            casting,
            left,
            find_shades(unmixed, unmixed.count),
            cost=casting.cost + left.cost,
            shade_cost=0,
            tension=0,
            shortfalls=np.zeros(0),
            covariance=np.zeros((0, 0, 0)),
            support=Support(np.zeros((0, unmixed.count, len(MOVES))), 1),
        )

    def _scored(self, step: _Step) -> Explanation:
        unmixed, casting = step.unmixed, step.likeliest_casting
        held, settings = len(self.known), self.settings
        left, shades = misfit(unmixed), find_shades(unmixed, held)
        twins = self._shade_costs(shades, casting)
        conflict = settings.tension_worth * np.log1p(step.shortfalls.sum())
        rest = conflict - self._dim_discount(unmixed) + self.full_rank_price(unmixed.count)
        return Explanation(
            unmixed,
            casting._replace(each_cost=casting.each_cost + twins[held:]),
            left,
            shades,
            float(casting.cost + left.cost + twins.sum() + rest),
            float(twins.sum()),
            step.tension() - settings.purity_worth * np.log(step.support.purity),
            step.shortfalls,
            step.covariance(),
            step.support,
            step.comparison,
        )

    def _shade_costs(self, shades: Shades, casting: Casting) -> Array:
        """(component,): each pair that may be one dye costs its later member."""
        is_dye = np.array([True] * len(self.known) + [role.kind == "dye" for role in casting.roles])
        is_counted = is_dye[shades.pairs].all(axis=0) & (self.roles.wanted is not None)
        odds = np.where(is_counted, COUNTED_ODDS, 1) * shades.chances
        nats = -self.settings.twin_price * np.log1p(-SUREST_SHADE * odds / (odds + 1 - shades.chances))
        return np.bincount(shades.pairs[1], nats, len(is_dye))

    def _dim_discount(self, unmixed: Unmixed) -> float:
        """A dim dye leaves little unexplained when it is missed, so it could never repay the full price."""
        if self.roles.wanted is not None and not self.problem.dyes:  # a dye that was counted pays none
            return 0.0
        clear = (unmixed.clear_amounts * ~unmixed.widespread)[len(self.known) :]
        return float(self.settings.dim_discount * np.sum((clear > PRESENT) / (1 + (clear / DIM) ** 2)))


def _is_close(one: Unmixed, other: Unmixed) -> bool:
    """Whether they have the same spectra in the same kinds of role, in any order."""
    if one.count != other.count:
        return False
    cosines = one.spectra @ other.spectra.T * (one.widespread[:, None] == other.widespread)
    return bool(min(cosines.max(axis=0).min(), cosines.max(axis=1).min()) > np.cos(np.radians(CLOSE_DEGREES)))


class _Step:
    """Evidence and prior on the move of each free spectrum, in the coordinates of the basis."""

    def __init__(self, fitter: Fitter, unmixed: Unmixed, width: float, casting: Casting | None) -> None:
        self.fitter, self.unmixed, prior = fitter, unmixed, fitter.prior
        held, count, basis = len(fitter.known), unmixed.count, unmixed.basis
        self.own, self.spectra = (np.arange(count - held), np.arange(held, count)), unmixed.spectra[held:]
        self.support = support_for(unmixed, fitter.settings, range(held, count))
        curves = self.support.curves
        self.shortfalls = np.sum(curves.max(axis=-1) - curves[..., len(MOVES) // 2], axis=1)
        gram, pull = unmixed.span_equations()
        weight = fitter.settings.span_weight
        self.gram, self.span_pull = (
            weight * gram[held:, held:] + np.eye(count - held) / WIDEST**2,
            weight * pull[held:],
        )

        # What the evidence alone says, for choosing templates and roles.
        self.mean, self.variance = self._moments(width)
        inverse = np.linalg.inv(self.gram)
        mean = np.hstack([self.mean, inverse @ self.span_pull])
        self.span_variance = np.outer(inverse.diagonal(), np.ones(len(basis) - count))
        variance = np.hstack([self.variance, self.span_variance])
        self.scale = prior.brightness(self.spectra)
        error = (basis.T * variance[:, None]) @ basis * self.scale[:, None, None] ** 2
        self.comparison = prior.compare((self.spectra + mean @ basis) * self.scale[:, None], error)
        self.casting = casting or self.likeliest_casting
        self.rows = [fitter.roles.row_of(role) for role in self.casting.roles]
        self.precision = (
            basis @ prior.pull(self.comparison, self.rows) @ basis.T * self.scale[:, None, None] ** 2
        )

    @cached_property
    def likeliest_casting(self) -> Casting:
        return self.fitter.roles.cast(self.fitter.roles.costs(self.unmixed, self.comparison))

    def moved(self) -> Array:
        """The free spectra at the posterior's mode."""
        unmixed, count, size = self.unmixed, self.unmixed.count, len(self.unmixed.basis)
        mean, variance = self.mean, self.variance
        sureness = np.hstack([1 / variance, np.outer(self.gram.diagonal(), np.ones(size - count))])
        precision = self.precision + sureness[:, :, None] * np.eye(size)
        pull = np.hstack([mean / variance, self.span_pull]) - self.precision[self.own[0], :, self.own[1]]
        may_dip = np.array(
            [
                role.kind == "background" and self.fitter.roles.has_signed_backgrounds
                for role in self.casting.roles
            ]
        )
        # A band that would go below zero is held there, so the spectrum gives way where it is least sure.
        in_bands = unmixed.basis @ unmixed.evidence.subspace.back.T
        own = in_bands[self.own[1]]
        free = own + np.linalg.solve(precision, pull[:, :, None])[..., 0] @ in_bands
        stiffness = (
            (free < 0) * ~may_dip[:, None] / (ZERO_ERROR * np.abs(own).max(axis=1, keepdims=True)) ** 2
        )
        inverse = np.linalg.inv(precision + (in_bands * stiffness[:, None]) @ in_bands.T)
        moves = (inverse @ (pull - (stiffness * own) @ in_bands.T)[:, :, None])[..., 0]
        if size > count:  # outside the span, spectra that overlap in the image can make up for each other
            overlap, outside = self.gram - np.diag(self.gram.diagonal()), moves[:, count:]
            coupling = np.einsum("aij,ab->aibj", inverse[:, count:, count:], overlap).reshape(
                outside.size, -1
            )
            outside = np.linalg.solve(np.eye(outside.size) + coupling, outside.ravel()).reshape(outside.shape)
            moves -= (inverse[:, :, count:] @ (overlap @ outside)[:, :, None])[..., 0]
        spectra = self.spectra + DAMPING * moves.clip(-LONGEST_MOVE, LONGEST_MOVE) @ unmixed.basis
        subspace = unmixed.evidence.subspace
        below = np.minimum(spectra @ subspace.back.T, 0) * ~may_dip[:, None]
        return np.asarray(spectra - 0.999 * below @ subspace.into.T)

    def covariance(self) -> Array:
        variance = np.hstack([self._moments(WIDEST)[1], self.span_variance])
        return np.asarray(np.linalg.inv(self.precision + np.eye(len(self.unmixed.basis)) / variance[:, None]))

    def tension(self) -> float:
        prior = self.fitter.prior
        densities = prior.temper * prior.log_densities(self.spectra * self.scale[:, None])
        fits = np.logaddexp.reduce(densities + np.log(prior.roles[self.rows] + 1e-300), axis=1)
        return float(self.shortfalls.sum() - fits.sum())

    def _moments(self, width: float) -> tuple[Array, Array]:
        mean, variance = moments(self.support.curves, width)
        mean[self.own], variance[self.own] = 0, 1e-9  # adding a spectrum to itself changes nothing
        return mean, variance
