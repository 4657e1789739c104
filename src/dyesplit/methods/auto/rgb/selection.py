"""Which stains an RGB image holds: each likely set is fitted, alone and with ink, and the cheapest wins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import STAIN_SETS, Stain, lookup
from dyesplit.methods.auto.rgb.fitting import (
    Expectation,
    Fit,
    distances_outside,
    expectation_of,
    fit_hues,
    roughly,
)
from dyesplit.methods.auto.rgb.histogram import Histogram, Pixels, hues_of
from dyesplit.methods.auto.rgb.ink import find_ink
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import Array, kind_named

PRESENT = 0.0015  # the least `Fit.presence` of a stain that is there
# The spread of a known hue, and of one that the catalogue lacks. A known one is let go a little, so that no
# other stain is found to make up for its error. The answer keeps it as it was given.
KNOWN, ANY = 0.08, 0.25
SECTION_SPREAD, DENSITY_SPREAD = 0.55, 0.3  # of the log of density, in all stains together and in each
PALE = 0.4  # how much of that counts when a routine stain is weak
USUAL_PURITY, IMPURITY = 0.75, 3.0  # a stain's share in its purest pixels, and nats for each unit less
CLOSE = 2.0  # nats within which another reading is worth its fit


class Slot(NamedTuple):
    """A stain to look for, by its name if it has one."""

    name: str | None
    expected: Expectation
    absent_price: float
    may_be_weak: bool = True


class Reading(NamedTuple):
    """One set of stains, fitted. `cost` is in nats."""

    slots: tuple[Slot, ...]
    fit: Fit
    present: Array
    cost: float
    ink: Array | None = None  # its hue

    @property
    def stains(self) -> frozenset[str | int]:
        """The names of those that are present, with numbers for those that have none."""
        there = (slot for slot, is_there in zip(self.slots, self.present, strict=True) if is_there)
        return frozenset(slot.name or row for row, slot in enumerate(there))


class Fits:
    """An image's histogram, to which each set of stains is fitted once, however often it is read."""

    def __init__(self, pixels: Pixels, settings: Settings) -> None:
        self.cells = cells = pixels.counted()
        self.of = cache(partial(fit_hues, cells, settings=settings))
        self.ink_beside = cache(partial(find_ink, pixels, cells, settings=settings))


def readings(problem: Problem, fits: Fits, known: Array, settings: Settings) -> list[Reading]:
    """The likeliest first. The (n, 3) `known` spectra are the first slots of each."""
    cells = fits.cells
    found: list[Reading] = []
    panels = sorted(
        (
            (price + _least_cost(cells, slots), price, slots)
            for price, slots in _panels(problem, cells, known, settings)
        ),
        key=lambda panel: panel[0],
    )
    for least, price, slots in panels:
        if least < min((each.cost for each in found), default=np.inf) + CLOSE:
            found.append(_read(fits.of(_expected(slots)), slots, price, settings))
    # Ink drags a stain's hue towards its own, so it is looked for beside the commonest sets, not the best.
    cheapest = min(price for _, price, _ in panels)
    for least, price, slots in panels:
        best = min(each.cost for each in found)
        if price == cheapest and len(slots) == 2 and least + settings.ink_price < best:
            ink = fits.ink_beside(_expected(slots))
            if ink and price + ink.least_cost < best and price + ink.cost < best:
                fit = fit_hues(ink.elsewhere, _expected(slots), settings)
                found.append(_read(fit, slots, price + ink.cost, settings)._replace(ink=ink.hue))
    return sorted(found, key=lambda each: each.cost)


def known_artifacts(problem: Problem) -> int:
    """How many of the known spectra are not counted in `n_dyes`."""
    return sum(kind_named(name) != "dye" for name in problem.known)


def _panels(
    problem: Problem, cells: Histogram, known: Array, settings: Settings
) -> Iterator[tuple[float, tuple[Slot, ...]]]:
    """Each set of two or three stains that agrees with what the user said, and its price."""

    def slot(name: str, stain: Stain, is_special: bool = False) -> Slot:
        # Hematoxylin is nearly always there, as the counterstain, and a special stain is chosen to show.
        price = settings.stain_absent_price * (3 if stain.name == "hematoxylin" or is_special else 1)
        return Slot(name, expectation_of(stain, settings.hue_spread), price, not is_special)

    hues = hues_of(known.clip(0) + 1e-9)
    told = [Slot(name, roughly(hue, KNOWN), 0) for name, hue in zip(problem.known, hues, strict=True)]
    told += [
        slot(name, stain) for name in problem.dyes if isinstance(stain := lookup(name, "brightfield"), Stain)
    ]
    taken = {stain.name for each in told if (stain := lookup(each.name or "", "brightfield"))}
    wanted = problem.n_dyes and problem.n_dyes + known_artifacts(problem)
    if len(told) >= max(wanted or 2, 2):
        yield 0, tuple(told)
        if len(told) == 3 or wanted:
            return
    # One stain alone is fitted beside a second, which may then be absent.
    sizes = (2, 3) if not wanted else (max(wanted, 2),)
    # Names that the catalogue lacks are paired with colours afterwards.
    is_open = len(told) < len(problem.known) + len(problem.dyes)
    for each in STAIN_SETS:
        rest = [
            slot(name, stain, each.rarity > 1)._replace(name=None if is_open else name)
            for name in each.stains
            if name not in taken and isinstance(stain := lookup(name, "brightfield"), Stain)
        ]
        if rest and len(told) + len(rest) in sizes and (len(each.stains) in sizes or len(told) > len(taken)):
            # Any three stains explain a colour image, so a third needs far more to speak for it.
            third = settings.third_stain_price * (len(told) + len(rest) == 3 and not wanted)
            yield settings.rarity_weight * each.rarity + third, (*told, *rest)
    if len(told) < sizes[0]:
        yield settings.unlisted_price, (*told, *_unlisted(cells, told, sizes[0], settings))


def _unlisted(cells: Histogram, told: Sequence[Slot], count: int, settings: Settings) -> list[Slot]:
    """Stains of any colour, each begun at the commonest hue far from those before it."""
    mass, hues = cells.share * cells.density, [each.expected.hue for each in told]
    for _ in range(count - len(told)):
        if len(hues) < 2:
            start = hues[0] if hues else cells.hue @ mass / (mass.sum() + 1e-30)
            far = np.sum((cells.hue - start[:, None]) ** 2, axis=0)
            along = np.linalg.eigh(((cells.hue - start[:, None]) * mass) @ (cells.hue - start[:, None]).T)[1][
                :, 1
            ]
            side = along @ (cells.hue - start[:, None])
            far = far * (side * (side**3 @ mass) >= 0)
        else:
            far = distances_outside(cells, np.array(hues))
        weight = mass * (far / (far + 4 * cells.noise + 0.01)) ** 4
        hues.append(cells.hue @ weight / (weight.sum() + 1e-30) + 1e-3 * len(hues) ** np.arange(1, 3))
    return [Slot(None, roughly(hue, ANY), settings.stain_absent_price) for hue in hues[len(told) :]]


def _least_cost(cells: Histogram, slots: Sequence[Slot]) -> float:
    """A cheap and rough lower bound: the line must at least reach the image's mean hue."""
    if len(slots) == 3:
        return 0.0
    first, second = (each.expected.hue for each in slots)
    off, along = cells.mean_hue - first, second - first
    off = off - along * np.clip(off @ along / (along @ along + 1e-9), 0, 1)
    return float(min(off @ each.expected.precision @ off for each in slots) / 4)


def _expected(slots: Sequence[Slot]) -> tuple[Expectation, ...]:
    return tuple(each.expected for each in slots)


def _read(fit: Fit, slots: tuple[Slot, ...], price: float, settings: Settings) -> Reading:
    present = fit.presence > PRESENT
    present[fit.density.argmax()] |= not present.any()
    cost = price + settings.stain_unexplained_worth * np.log2(
        1 + fit.unexplained / settings.hue_tolerated_share
    )
    cost += fit.strangeness.sum() / 2 + sum(slot.absent_price for slot in compress(slots, ~present))
    cost += IMPURITY * np.sum((USUAL_PURITY - fit.purity[present]).clip(0))

    denser = np.log(fit.density / [slot.expected.density for slot in slots] + 1e-9)
    denser = np.where([slot.may_be_weak for slot in slots], np.maximum(denser, PALE * denser), denser)[
        present
    ]
    # A thick section makes all its stains denser together.
    spread = SECTION_SPREAD**2 + DENSITY_SPREAD**2 * np.eye(len(denser))
    cost += denser @ np.linalg.solve(spread, denser) / 2
    return Reading(slots, fit, present, float(cost))
