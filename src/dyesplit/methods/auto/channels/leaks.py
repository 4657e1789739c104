"""Ordinary channels: each has a dye of its own, which either leaks into another or does not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import Fluorophore, dye_in
from dyesplit.methods.auto.bands import light_through_filters
from dyesplit.methods.auto.channels.slopes import LEAKS, SPACING, Channels, Separated
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.interface import Problem
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array

STEPS = 4
LEAST_ODDS = 1.6  # of a leak over none, at which it is taken out
NO_LEAK = 0.015  # the spread of what counts as none
HARMFUL = 0.08  # an error in a leak that a user would mind
CONTRADICTED = 0.99  # the chance of being off from which a known leak is doubted
MOST_GAIN = 8.0  # by which one channel may be more sensitive than another


class Leaks(NamedTuple):
    """(source, target) arrays. `table` is the spectra: the share of each channel's dye in every channel."""

    separated: Separated
    table: Array
    risk: Array  # the chance that a leak is off by more than HARMFUL
    rival: Array  # its mean if it is
    ruled_out: Array  # whether that is more than the source's emission allows
    harmful: Array  # the least error that matters


def fit_leaks(problem: Problem, noise: Noise, names: Sequence[str | None], settings: Settings) -> Leaks:
    """Start from no leaks, and take each one that is likelier than none. `names` are the channels' dyes."""
    count, channels = len(names), Channels(problem, noise)
    separated, is_own = Separated(channels, np.eye(count)), np.eye(count, dtype=bool)
    # A dim channel's gain tends to be higher, so leaks are judged partly against each channel's own level.
    unit = np.sqrt(separated.peaks / separated.peaks[:, None]).clip(0.3, 3)
    is_known = np.array([name in problem.known for name in names])[:, None]
    known = np.array(
        [problem.known.get(name or "", is_own[[row]]).mean(axis=0) for row, name in enumerate(names)]
    )
    known /= known.diagonal()[:, None]
    nm = _channel_wavelengths(problem, names)
    (to_red, to_blue), most = _leak_chances(nm, count, settings), _most_leaks(names, nm)
    mean = settings.mean_leak * min(1, (3 / count) ** 0.5)
    if_none = SPACING * np.exp(-((LEAKS / NO_LEAK) ** 2) / 2) / (2.5 * NO_LEAK)
    if_some = SPACING * np.exp(-LEAKS.clip(0) / mean) / mean * (LEAKS > 0)
    is_allowed = LEAKS * unit[..., None] <= most[..., None]

    for _ in range(STEPS):
        likelihood, slopes = _likelihoods(separated, unit, settings)
        none, some = likelihood * if_none + 1e-300, likelihood * if_some
        if nm is None:
            chance = _in_likely_order(to_red, to_blue, none.sum(axis=-1), some.sum(axis=-1))
        else:
            chance = np.where(nm > nm[:, None], to_red, to_blue)
        none, some = none * (1 - chance[..., None]), some * chance[..., None]
        # With no evidence either way a channel is left alone, however likely a leak may be.
        least_odds = np.maximum(LEAST_ODDS, 1.5 * chance / (1 - chance) * if_some.sum() / if_none.sum())
        is_leak = np.vecdot(some, is_allowed) > least_odds * none.sum(axis=-1)
        # Once there is a leak, the prior's taste for small ones should not bias its size.
        weight = np.where(is_leak[..., None], some * is_allowed * np.exp(LEAKS.clip(0, 1) / mean / 2), none)
        weight = (weight / weight.max(axis=-1, keepdims=True)) ** 2 / SPACING
        size = (weight @ LEAKS / weight.sum(axis=-1)).clip(0)
        size = np.where(is_known, known / unit, size)
        table, last = (
            np.where(is_known, known, _invertible(np.where(is_own, 1, size * unit))),
            separated.table,
        )
        separated = Separated(channels, table)
        if np.abs((table - last) / unit).max() < NO_LEAK:
            break

    posterior = none + some
    wrong = posterior / posterior.sum(axis=-1, keepdims=True) * (np.abs(LEAKS - size[..., None]) > HARMFUL)
    risk = wrong.sum(axis=-1) * ~is_own
    rival = np.where(is_own, 1, unit * (wrong @ LEAKS.clip(0)) / (risk + 1e-30))
    # A clear slope that was put down to the dyes' lying together leaves a leak as likely as it ever was.
    is_left = ~is_leak & (slopes > size + HARMFUL) & (slopes * unit <= most) & ~is_own & (risk < chance)
    risk, rival = np.where(is_left, chance, risk), np.where(is_left, slopes * unit, rival)
    risk *= ~is_known | (risk > CONTRADICTED)
    return Leaks(separated, table, risk, rival, rival > most, HARMFUL * unit)


def _likelihoods(separated: Separated, unit: Array, settings: Settings) -> tuple[Array, Array]:
    """(source, target, leak), with 1 for the likeliest leak of each pair, and the (source, target) slopes."""
    found = (separated.evidence(source, each, settings) for source, each in enumerate(unit))
    nats, slopes = map(np.array, zip(*found, strict=True))
    return np.exp(nats - nats.max(axis=-1, keepdims=True), dtype=float), slopes


def _invertible(table: Array) -> Array:
    """Two channels that show one dye each pass for the other's leak. The leaks are then made smaller."""
    while np.linalg.eigvals(table).real.min() < 0.15:
        table = 0.8 * table + 0.2 * np.eye(len(table))
    return table


def _channel_wavelengths(problem: Problem, names: Sequence[str | None]) -> Array | None:
    """The file's, or else the peaks of the channels' dyes, if all are catalogued."""
    if problem.wavelengths is not None:
        return problem.wavelengths
    dyes = [dye for name in names if name and (dye := dye_in(name, problem.modality))]
    return np.array([dye.peak_nm for dye in dyes]) if len(dyes) == len(names) else None


def _leak_chances(nm: Array | None, count: int, settings: Settings) -> tuple[Array, Array]:
    """(source, target), if the target is the redder and if not. Emission has its long tail to the red."""
    rank = np.arange(count) if nm is None else nm.argsort().argsort()
    is_neighbour = np.abs(rank - rank[:, None]) <= 1
    chance = np.where(
        is_neighbour, settings.neighbour_leak_chance, settings.distant_leak_chance * min(1, 3 / count)
    )
    return (chance * settings.redward_odds).clip(0, 0.9), chance * settings.redward_odds**-1.7


def _in_likely_order(to_red: Array, to_blue: Array, none: Array, some: Array) -> Array:
    """The chance of each leak, given the likelihoods of `none` and of `some` in the other direction.

    A leak one way suggests that its target is the redder, which makes one back less likely.
    """
    if_red = (1 - to_red) * (to_blue * some + (1 - to_blue) * none).T
    if_blue = (1 - to_blue) * (to_red * some + (1 - to_red) * none).T
    odds = if_red * to_red / (1 - to_red) + if_blue * to_blue / (1 - to_blue)
    return np.asarray(odds / (odds + if_red + if_blue))


def _most_leaks(names: Sequence[str | None], nm: Array | None) -> Array:
    """A dye cannot leak to where it has no light."""
    most = np.full((len(names), len(names)), np.inf)
    for row, name in enumerate(names):
        dye = dye_in(name, "fluorescence") if name else None
        if isinstance(dye, Fluorophore) and nm is not None:
            light = light_through_filters(dye, nm)
            if light[row] > 0.1:
                most[row] = 2 * NO_LEAK + MOST_GAIN * light / light[row]
    return most
