"""What spectra look like before the image is seen: a Gaussian round each of many template curves."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import (
    FLUOROPHORES,
    GRID_NM,
    STAIN_SETS,
    STAINS,
    Entry,
    Fluorophore,
    band_filters,
    lookup,
)
from dyesplit.methods.auto.bands import band_positions
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.subspace import Subspace
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import Array

# Labels of templates that are not in the catalogue.
GENERIC, BROAD, ENDOGENOUS, GREY, FREE = "<generic>", "<broad>", "<endogenous>", "<grey>", "<free>"

PEDESTAL = 0.015  # of its peak: the broad glow of what a dye is bound to, which comes with it
MOST_BANDS = 40  # more are averaged down, since the templates are smooth
BRIGHTNESS_VARIANCE = 25.0  # so wide that only a template's shape counts
STOKES_NM = 40.0  # from a laser line to its first band, where the file does not give the line
LEAST_SEEN = 0.25  # share of its peak that a template must reach within the bands
WELL_SEEN = 8  # people choose bands for their dyes, so a template's odds go as this power of that share

# Where emission crosses 10 % and 50 % and peaks, in nm: NADH, flavins, FAD, collagen, elastin and lipofuscin.
# Read off the curves of Black et al. (2024); an end that lies past their range is a guess.
_ENDOGENOUS = (
    (430, 438, 451, 489, 577),
    (458, 483, 513, 549, 565),
    (476, 492, 524, 566, 601),
    (360, 385, 418, 463, 612),
    (395, 424, 470, 515, 588),
    (548, 566, 625, 717, 770),
)


class Templates(NamedTuple):
    """Zero-mean Gaussians over spectra that peak at 1, in the bands that `merge` (group, band) averages."""

    labels: Array
    means: Array  # (template, group)
    covariances: Array
    odds: Array  # among templates of one kind
    merge: Array


def make_templates(
    problem: Problem, subspace: Subspace, named: frozenset[Entry], settings: Settings
) -> Templates:
    """The templates in a problem's bands, of which enough are kept to tell all its directions apart."""
    mean, most = subspace.mean, max(MOST_BANDS, 2 * subspace.back.shape[1])
    groups = np.arange(len(mean)) * min(len(mean), most) // len(mean)
    merge = (groups == np.arange(groups[-1] + 1)[:, None]) / np.bincount(groups)[:, None]
    found = _curves(problem, merge, mean, named, settings)
    flat, each = np.full((len(merge),) * 2, BRIGHTNESS_VARIANCE), np.eye(len(merge))
    nm, lasers = _merged_positions(problem, merge)
    smooth = (0.35**2 * _smooth(nm, 50) + 0.1**2 * _smooth(nm, 20)) * (1 + (lasers[:, None] == lasers)) / 2
    others = [
        (FREE, flat / 4 + 0.35**2 * each),
        (FREE, flat / 4 + smooth + (2 * settings.template_floor) ** 2 * each),
    ]
    if not problem.modality.has_autofluorescence:
        others.append((GREY, flat + 0.02**2 * each))
    return Templates(
        np.array([*found.labels, *(label for label, _ in others)]),
        np.vstack([found.means, np.ones((len(others), len(merge)))]),
        np.concatenate([found.covariances, [covariance for _, covariance in others]]),
        np.r_[found.odds, np.ones(len(others))],
        merge,
    )


@cache
def popularity(stain: str) -> float:
    """The rough odds of meeting a stain."""
    return float(0.01 + sum(np.exp(-each.rarity) for each in STAIN_SETS if stain in each.stains))


@cache
def _emission_curves() -> list[tuple[str, Array]]:
    """A dye's usual shape at every peak and four widths, and broad curves for autofluorescence."""
    usual = lookup("Alexa Fluor 488", "fluorescence")
    assert usual is not None
    return (
        [
            (GENERIC, np.interp(usual.peak_nm + (GRID_NM - peak) / stretch, GRID_NM, usual.curve))
            for stretch, spacing in ((0.75, 10), (1.1, 12), (1.6, 16), (2.3, 22))
            for peak in range(380, 900, spacing)
        ]
        + [
            (BROAD, 0.3 + 0.7 * np.exp(-(((GRID_NM - peak) / width) ** 2) / 2))
            for peak in range(450, 651, 50)
            for width in (60, 120)
        ]
        + [
            (BROAD, np.exp(-(((GRID_NM - peak) / np.where(peak > GRID_NM, 45, 75)) ** 2) / 2))
            for peak in range(460, 641, 30)
        ]
    )


@cache
def _endogenous_curves() -> list[tuple[str, Array]]:
    """Each alone, and as tissue blends them: all together, and all but one."""
    curves = np.array([Fluorophore("", (), False, *figures).curve for figures in _ENDOGENOUS])
    blends = np.vstack([curves.sum(axis=0), curves.sum(axis=0) - curves])
    return [*((ENDOGENOUS, curve) for curve in curves), *((BROAD, blend / blend.max()) for blend in blends)]


@cache
def _absorbance_curves() -> list[tuple[str, Array]]:
    """Each stain as catalogued, and as binding to tissue can widen it."""
    return [
        (stain.name, stain.absorbance(stain.peak_nm + (GRID_NM - stain.peak_nm) / stretch))
        for stain in STAINS
        for stretch in (1, 1.6)
    ]


def _curves(
    problem: Problem, merge: Array, mean: Array, named: frozenset[Entry], settings: Settings
) -> Templates:
    """Curves as the bands see them, each free to shift, tilt and wobble."""
    emits, measured = problem.modality.has_autofluorescence, problem.wavelengths is not None
    nm, lasers = _merged_positions(problem, merge)
    dyes = [dye for dye in FLUOROPHORES if dye.common or dye in named] if emits and measured else []
    listed = [(dye.name, dye.curve) for dye in dyes] + _emission_curves() if emits else _absorbance_curves()
    labels, curves = map(np.array, zip(*listed, *_endogenous_curves() * (emits and measured), strict=True))
    filters = band_filters(nm).T
    seen, slope = np.split(curves @ np.hstack([filters, np.gradient(filters, axis=0)]), 2, axis=1)
    reach = seen.max(axis=1)
    if dyes and problem.excitation is not None:
        excited = 0.1 + np.array([dye.excitation(lasers) for dye in dyes])
        seen[: len(dyes)] *= excited
        slope[: len(dyes)] *= excited
    if emits and np.ptp(lasers):  # autofluorescence has many sources, so its light follows the excitation
        lines = lasers if problem.excitation is not None else _first_bands(nm, lasers) - STOKES_NM
        past, fall = (nm - lines).clip(1), np.array([[35], [60], [120]])
        following = past * np.exp(-past / fall - (lines - lines.min()) / 150)
        labels, reach = np.r_[labels, [BROAD] * len(fall)], np.r_[reach, np.ones(len(fall))]
        seen, slope = np.vstack([seen, following]), np.vstack([slope, 0 * following])
    kept = reach > np.where(np.isin(labels, [entry.name for entry in named]), LEAST_SEEN / 10, LEAST_SEEN)
    if measured and not emits and not kept.any():  # no stain is known here, so only their shapes can help
        found = _curves(replace(problem, wavelengths=None), merge, mean, named, settings)
        return found._replace(labels=np.full(len(found.labels), GENERIC))
    labels, seen, slope, reach = labels[kept], seen[kept], slope[kept], reach[kept]

    same_laser = lasers[:, None] == lasers
    has_notches = problem.modality.has_laser_notches and measured and same_laser.all()
    notch = _notches(nm, merge @ mean) if has_notches else np.ones(len(nm))
    scale = notch / (seen * notch).max(axis=1, keepdims=True)
    means, is_broad = seen * scale, (labels == BROAD)[:, None, None]
    slack = np.where(is_broad | (labels == GENERIC)[:, None, None], 1.5**2, 1)

    tilt = _outer(0.3 * (nm - nm.mean()) / 200)  # of a detector's response
    wobble = slack * (tilt + settings.template_wobble**2 * _smooth(nm, 40) + 0.05**2 * _smooth(nm, 12))
    wobble += np.diag(0.01**2 + (1 - notch) ** 2 / (4 * notch)) + is_broad * 0.3**2 * _smooth(nm, 80)
    wobble += BRIGHTNESS_VARIANCE + same_laser * (not same_laser.all())  # each laser has its own power
    floor = settings.template_floor**2 * (np.eye(len(nm)) + (3 * is_broad + (not emits)) * _smooth(nm, 35))
    floor = floor + emits * PEDESTAL**2 * _smooth(nm, 80) * np.outer(notch, notch)
    covariances = (
        _outer(means) * wobble + slack * settings.template_shift_nm**2 * _outer(slope * scale) + floor
    )
    return Templates(labels, means, covariances, reach ** (WELL_SEEN * emits), merge)


def _merged_positions(problem: Problem, merge: Array) -> tuple[Array, Array]:
    nm, lasers = band_positions(problem)
    return merge @ nm, lasers[merge.argmax(axis=1)]


def _first_bands(nm: Array, lasers: Array) -> Array:
    """(band,): the shortest wavelength that is recorded with each band's laser."""
    return np.asarray(np.where(lasers[:, None] == lasers, nm, np.inf).min(axis=1))


def _smooth(nm: Array, length: float) -> Array:
    """The covariance of a wobble that is smooth over that many nm."""
    return np.asarray(np.exp(-(((nm[:, None] - nm) / length) ** 2) / 2))


def _outer(vectors: Array) -> Array:
    return np.asarray(vectors[..., :, None] * vectors[..., None, :])


def _notches(nm: Array, mean: Array) -> Array:
    """The transmission of filters that block laser lines, which show as narrow, deep dips in the mean."""
    spacing, apart = np.median(np.diff(np.sort(nm))), abs(nm[:, None] - nm)
    if spacing >= 15 or mean.max() <= 0:
        return np.ones(len(nm))
    mean, near = mean.clip(1e-6 * mean.max()), apart <= 20 + spacing / 4
    dip = mean / np.where(near, np.where(near, mean, 0).max(axis=1), np.inf).min(axis=1)
    return np.where(np.where(apart <= 1.5 * spacing, dip, 1).min(axis=1) < 0.45, dip, 1)
