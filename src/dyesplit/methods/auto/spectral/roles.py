"""Which component is which: a named dye, any dye or a background, given what the user asked for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from dyesplit.catalogue import STAIN_SETS, Entry, lookup
from dyesplit.methods.auto.filters import quantile
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral import calibration
from dyesplit.methods.auto.spectral.prior import ANY_DYE, BACKGROUND, Comparison, Prior
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.methods.interface import Problem
from dyesplit.metrics import best_pairs
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, kind_named

REQUIRED = 50.0  # the price of leaving out a dye that was counted but not named
NAMED_MARGIN = 0.5  # nats by which a set of stains must lead, for its names to be used
NAMELESS = 1.0  # the price of colours that no set of stains fits clearly best
UNSTAINED = 2.0  # where no stain is found, any likeness of an artifact to one counts this many times more
PLAUSIBLE = 2.0  # log odds over any shape from which a spectrum costs nothing


class Role(NamedTuple):
    """A background is autofluorescence, or on a slide an artifact. Unasked dyes stay out of the answer."""

    kind: Literal["dye", "background", "unasked"]
    name: str | None = None


class Panel(NamedTuple):
    """Dyes that may be in the image together: its price, and each one's if present and if absent."""

    price: float
    slots: tuple[tuple[str | None, float, float], ...]


class Casting(NamedTuple):
    """The likeliest roles, and their cost."""

    roles: list[Role]
    cost: float
    each_cost: Array
    name_margin: float  # over the best reading with other names
    kind_margins: Array  # of each component's being what it is, dye or background
    rarer_lead: float  # nats by which other names would win, if all panels were as common


def entries_in_question(problem: Problem) -> dict[str, Entry]:
    """The catalogue's entries for the user's names or, for a slide without any, for every stain of a set."""
    asked = {name: entry for name in problem.dyes if (entry := lookup(name, problem.modality))}
    if problem.modality.has_autofluorescence or problem.dyes:
        return asked
    stains = (name for each in STAIN_SETS for name in each.stains)
    return {name: entry for name in stains if (entry := lookup(name, problem.modality))}


class Roles:
    """The roles that a problem's free components can take, and the price of each."""

    def __init__(self, problem: Problem, prior: Prior, settings: Settings) -> None:
        self.problem, self.prior, self.settings = problem, prior, settings
        self.emits = problem.modality.has_autofluorescence
        # Shading and fringes go both ways.
        self.has_signed_backgrounds = not self.emits
        known = [name for name in problem.known if kind_named(name) == "dye"]
        self.wanted = None if problem.n_dyes is None else problem.n_dyes - len(known)
        self.has_dye = bool(known)
        self.wants_background = any(kind_named(name) == AUTOFLUORESCENCE for name in problem.dyes)
        self.panels = self._stain_sets(known) if not (self.emits or problem.dyes) else []
        names = prior.names if problem.dyes else []
        slots = [(name, 0.0, self._absent_price(name)) for name in names]
        # A name that the catalogue lacks may be absent too, and sooner than one whose spectrum fits.
        # Not so a lone one, as in a control: nothing says that its spectrum cannot be a broad one.
        unlisted = sum(kind_named(name) == "dye" and name not in names for name in problem.dyes)
        unlisted *= self.wanted != 1
        counted = max((self.wanted or 0) - len(names) - unlisted, 0)
        unnamed = [(None, 0.0, settings.absent_price / 2)] * unlisted + [(None, 0.0, REQUIRED)] * counted
        self.panels.append(Panel(2.0 * bool(self.panels), (*slots, *unnamed)))

    @cached_property
    def _slots(self) -> tuple[list[list[Role]], Array, Array, Array]:
        """Each panel's dyes, and (panel, slot) their rows of `Prior.roles`, and prices there and absent."""
        dyes = [[Role("dye", name) for name, _, _ in panel.slots] for panel in self.panels]
        shape = len(dyes), max(map(len, dyes))
        rows, present, absent = np.zeros(shape, int), np.full(shape, np.inf), np.zeros(shape)
        for at, panel in enumerate(self.panels):
            for slot, (_, *prices) in enumerate(panel.slots):
                rows[at, slot], (present[at, slot], absent[at, slot]) = self.row_of(dyes[at][slot]), prices
        return dyes, rows, present, absent

    def usual_readings(self) -> list[list[Role]]:
        """The commonest sets of stains, which always get a fit of their own."""
        least = min(panel.price for panel in self.panels)
        usual = (panel for panel in self.panels[:-1] if panel.price == least)
        return [[Role("dye", name) for name, _, _ in panel.slots] for panel in usual]

    def row_of(self, role: Role) -> int:
        """Its row of `Prior.roles`."""
        if role.kind == "background":
            return BACKGROUND
        return ANY_DYE if role.name is None else 2 + self.prior.names.index(role.name)

    def costs(self, unmixed: Unmixed, comparison: Comparison) -> Array:
        """(free component, row of `Prior.roles`): what its spectrum and its map cost in each role."""
        settings, log_odds, free = (
            self.settings,
            comparison.log_odds,
            slice(unmixed.count - len(comparison.nearest), None),
        )
        # People choose their light and their stains so that each dye shows.
        peaks = unmixed.peaks
        least = np.maximum(
            settings.faint_share * peaks.max(),
            10 * settings.least_signal / unmixed.in_bands.max(axis=1).clip(1e-30),
        )
        faint = np.logaddexp(0, 4 * np.log(least / peaks))[free, None]
        if not self.emits:
            costs = settings.shape_weight * np.logaddexp(0, PLAUSIBLE - log_odds)
            # Of two names that are both plausible, one may still fit far better.
            costs[:, 2:] += (log_odds[:, :1] - log_odds[:, 2:]).clip(0) / 2
            # Shading is smooth, and unlike a stain in colour.
            costs[:, BACKGROUND] += (log_odds[:, ANY_DYE] - log_odds[:, BACKGROUND]).clip(0, 12) / 3
            costs[:, BACKGROUND] += 3 * np.logaddexp(0, 3 * (_roughness(unmixed)[free] + 1.7))
            return np.asarray(costs + faint * (np.arange(costs.shape[1]) != BACKGROUND))
        odds = calibration.log_odds("background", self.background_signs(unmixed, comparison))
        if self.wanted is None and not self.has_dye:  # people take pictures of dyes
            odds[odds.argmin()] -= 3
        if self.wants_background:
            odds[odds.argmax()] += 3
        # A count must not be met by calling a background a dye, so that costs double.
        costs = (1 if self.wanted is None else 2) * np.logaddexp(0, odds)[:, None] + (
            log_odds[:, :1] - log_odds
        ).clip(-2) / 2
        costs += 2 * faint
        # A background that is slight beside another is more likely an error in the zero level.
        slight = settings.faint_share * peaks[unmixed.widespread].max(initial=1e-30) / peaks[free]
        costs[:, BACKGROUND] = np.logaddexp(0, -odds) + 2 * np.logaddexp(0, 4 * np.log(slight))
        # In few bands no shape is very plausible, which rightly counts against a dye that nobody asked for.
        enough = PLAUSIBLE if self.wanted is None else min(PLAUSIBLE, (self.prior.groups - 3) / 2)
        plausible = np.logaddexp(0, enough - log_odds.max(axis=1, keepdims=True))
        if self.problem.wavelengths is None:  # the bands may not be in order
            plausible = np.minimum(plausible, PLAUSIBLE)
        return np.asarray(costs + settings.shape_weight * plausible)

    def background_signs(self, unmixed: Unmixed, comparison: Comparison) -> dict[str, Array]:
        """What tells autofluorescence from a dye, for each free component: it is broad and even."""
        free, peaks = slice(unmixed.count - len(comparison.nearest), None), unmixed.peaks
        shapes = unmixed.in_bands[free].clip(0)
        shapes /= shapes.max(axis=1, keepdims=True) + 1e-30
        is_last = unmixed.count == len(self.problem.signal) and not self.wants_background
        return {
            "shape": np.tanh((comparison.log_odds[:, BACKGROUND] - comparison.log_odds[:, ANY_DYE]) / 15),
            "floor": quantile(shapes, 0.3),
            "evenness": _evenness(unmixed)[free] ** 3,
            "roughness": _roughness(unmixed)[free],
            "brightness": np.log(peaks / peaks.max())[free].clip(-3),
            "last_band": np.full(len(shapes), float(is_last)),
        }

    def cast(self, costs: Array) -> Casting:
        """The cheapest reading of the components under any panel."""
        settings = self.settings
        is_extra = self.wanted is not None or not self.emits
        as_dye = costs[:, ANY_DYE] + settings.component_price + settings.unasked_price * is_extra
        as_background = costs[:, BACKGROUND] + settings.component_price
        if self.emits and self.wants_background and len(costs):
            as_background[as_background.argmin()] -= settings.component_price
        spare = Role("dye" if self.wanted is None else "unasked")
        unslotted = [spare if is_dye else Role("background") for is_dye in as_dye < as_background]
        (slots, rows, present, absent), otherwise = self._slots, np.minimum(as_dye, as_background)
        # (panel, slot, component): what filling each slot saves, and each panel's cost with none filled.
        savings = np.minimum(costs.T[rows] + (present - absent)[..., None] - otherwise, 0)
        empty = absent.sum(axis=1) + otherwise.sum()
        readings = []
        for panel, dyes, saving, total in zip(self.panels, slots, savings, empty.tolist(), strict=True):
            roles = list(unslotted)
            for slot, row in best_pairs(saving[: len(dyes)]):
                if saving[slot, row] < 0:
                    roles[row], total = dyes[slot], total + saving[slot, row]
            if not (self.emits or self.has_dye) and all(role.kind == "background" for role in roles):
                total += UNSTAINED * costs[:, BACKGROUND].sum()
            readings.append((total + panel.price, roles, panel.price))
        cost, roles, price = min(readings, key=lambda reading: reading[0])
        margin = min((other - cost for other, names, _ in readings if names != roles), default=np.inf)
        fits = (other - its_price for other, names, its_price in readings if names != roles)
        return Casting(
            roles,
            float(cost + NAMELESS * (margin <= NAMED_MARGIN)),
            costs[np.arange(len(roles)), list(map(self.row_of, roles))],
            float(margin),
            self._kind_margins(roles, as_dye - as_background, costs),
            float(cost - price - min(fits, default=np.inf)),
        )

    def _kind_margins(self, roles: Sequence[Role], odds: Array, costs: Array) -> Array:
        """With the count given, only a swap between a dye and a background can change the kinds."""
        is_background = np.array([role.kind == "background" for role in roles], bool)
        if self.wanted is None and self.emits:
            return np.asarray(np.abs(odds))
        leaning = costs[
            np.arange(len(roles)),
            [0 if b else self.row_of(r) for r, b in zip(roles, is_background, strict=True)],
        ]
        leaning = leaning - costs[:, BACKGROUND]
        # It may be a dye only because one was asked for.
        looks = np.where(is_background | (not self.emits), np.inf, 2 - leaning)
        lowest, highest = (
            leaning[is_background].min(initial=np.inf),
            leaning[~is_background].max(initial=-np.inf),
        )
        return np.asarray(np.minimum(looks, np.where(is_background, leaning - highest, lowest - leaning)))

    def _absent_price(self, name: str) -> float:
        """Hematoxylin is nearly always there, as the counterstain."""
        entry = lookup(name, self.problem.modality)
        return 7.5 if entry and entry.name == "hematoxylin" else self.settings.absent_price

    def _stain_sets(self, known: Sequence[str]) -> list[Panel]:
        taken = {entry.name for name in known if (entry := lookup(name, self.problem.modality))}
        panels = []
        for each in STAIN_SETS:
            names = [name for name in each.stains if name not in taken]
            if set(names) <= set(self.prior.names) and self.wanted in (None, len(names)):
                third = 3 * (len(each.stains) > 2 and self.wanted is None)
                price = 1.3 * each.rarity + third
                absent = [max(self._absent_price(name), 3 * (name == each.stains[0])) for name in names]
                if self.wanted is None:
                    slots = zip(names, [self.settings.component_price] * len(names), absent, strict=True)
                    panels.append(Panel(price, tuple(slots)))
                else:
                    panels.append(Panel(price, tuple((name, 0.0, REQUIRED) for name in names)))
        return panels


def _evenness(unmixed: Unmixed) -> Array:
    """Each map's squared mean over its mean square, on the specimen: 1 if it is even."""
    amounts = unmixed.placed_amounts
    total = amounts.sum(axis=0)
    specimen = (total / (abs(quantile(total, 0.9)) + 1e-30)).clip(1e-9, 0.3)
    specimen /= specimen.sum()
    squared_mean = (amounts @ specimen).clip(1e-9) ** 2
    mean_square = (
        amounts**2 @ specimen - unmixed.noise_gain[: unmixed.count] @ unmixed.evidence.place_variance
    )
    return np.asarray(squared_mean / mean_square.clip(squared_mean))


def _roughness(unmixed: Unmixed) -> Array:
    """The log of each map's relative change over a few pixels, where it is strong: low for shading."""
    here, there = unmixed.unmixing[: unmixed.count] @ unmixed.evidence.places
    weight = here**2 + there**2
    weight = (weight / (quantile(weight, 0.99)[:, None] + 1e-30)).clip(0, 1) ** 2
    change = np.abs(here - there) / (np.abs(here) + np.abs(there) + 1e-30)
    return np.asarray(np.log(np.vecdot(change, weight) / (weight.sum(axis=1) + 1e-30) + 1e-3))
