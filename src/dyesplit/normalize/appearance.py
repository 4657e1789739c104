"""How an image's stains look, and the least change of density that gives them another image's look."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.metrics import spectral_angle
from dyesplit.normalize.stains import Stains, stains_named
from dyesplit.normalize.tissue import Tissue, past
from dyesplit.vocabulary import Array

FEW_SPOTS = 16  # of a stain, which say half as much as very many
OWN_SHARE = 0.2, 0.45  # mean share of a stain in its own spots: from surely absent to surely present
FAINT_STRENGTH = 0.025, 0.05  # the same for their density
FAINT_MARKER = 0.2  # density below which a brownish spot may be unstained tissue
STRENGTH_TRUST = 0.8  # how much of a log ratio of strengths is put down to staining, and not to the tissue
MARKER_TRUST = 0.6  # the same for a marker's colour, which shifts with how dense it is
LARGEST_GAIN = 3.0
PEAK, PEAK_STEP = 0.998, 0.01  # the quantile of the darkest nuclei's density, and how finely it is found
CROWDED = 0.2, 0.3  # log ratio by which an image is darker than its peak explains: from chance to crowding
PIGMENT = stains_named("melanin").colours[0]
PIGMENT_WEIGHT = 0.5  # of keeping its colour, beside matching a stain's
APART_DEGREES = 15
GREY_DEGREES = 3, 7  # between a stain's colour and grey: from shading on glass to a stain
STIFFNESS = 0.01  # the cost of any change, which keeps two alike colours from being torn apart


@dataclass(frozen=True, eq=False)
class Appearance:
    """An image's white level and, for each stain, the mean look of the spots that belong to it."""

    white: Array  # (3,) raw values
    colours: Array  # (stain, 3) densities of length 1
    strengths: Array  # (stain,): the mean length of the density
    presence: Array  # (stain,): from 0, if the image shows nothing of it, to 1
    peak: Array  # (): the length of the density in the darkest nuclei, however many of them there are


def appearance_of(tissue: Tissue, stains: Stains) -> Appearance:
    shares, weight = stains.shares(tissue)
    lengths = np.sqrt(np.square(tissue.density).sum(axis=0))
    once = shares * weight
    once[stains.is_marker] *= past(lengths, FAINT_MARKER)
    weights = (once * shares).astype(float)  # or a common stain's tails would outweigh a rare one
    counts = weights.sum(axis=1) + 1e-30
    strengths = (weights @ lengths / counts).clip(1e-3)
    # A spot that is denser than its stain's mean counts no more for that, or ink and folds would decide.
    colours = (
        weights / np.maximum(lengths / strengths[:, None], 1) @ tissue.density.T + 1e-30 * stains.colours
    )
    presence = counts / (counts + FEW_SPOTS) * np.interp(strengths, FAINT_STRENGTH, (0, 1))
    presence *= np.interp(counts / (once.sum(axis=1) + 1e-9), OWN_SHARE, (0, 1))
    colours /= np.linalg.norm(colours, axis=1, keepdims=True)
    presence *= np.interp(spectral_angle(colours, np.ones(3)), GREY_DEGREES, (0, 1))
    peak = _peak(lengths, once[~stains.is_marker].sum(axis=0))
    return Appearance(tissue.white, colours, strengths, presence, peak)


def _peak(lengths: Array, weights: Array) -> Array:
    """The weighted quantile PEAK, read off a histogram."""
    below = np.cumsum(np.bincount((lengths / PEAK_STEP).astype(np.intp), weights, 1))
    return np.array(PEAK_STEP * (1 + np.interp(PEAK * below[-1], below, np.arange(len(below)))))


def matrix_between(source: Appearance, target: Appearance, stains: Stains) -> Array:
    """The (3, 3) matrix that takes a row of the source's densities to the target's.

    A stain that either image lacks keeps its colour, so none is invented. So does brown pigment, which
    settles what two stains leave open in three bands.
    """
    shared = np.minimum(source.presence, target.presence)
    if pair := stains.overlapping:  # nuclei under a background stain cannot be compared with bare ones
        tints = [each.presence[pair[0]] / (each.presence[pair].max() + 1e-9) for each in (source, target)]
        shared[pair[1]] *= 1 - (tints[0] - tints[1]) ** 2
    excess = _crowding(source, target, shared * ~stains.is_marker)
    is_crowded = np.interp(excess, CROWDED, (0, 1))
    log_ratios = np.log(target.strengths / source.strengths) + is_crowded * excess * ~stains.is_marker
    log_gains, common = _log_gains(log_ratios, shared, stains)
    shared[pair[:1]] *= 1 - is_crowded  # what passes for the background stain is then the paler nuclei
    before, after = (
        shared[:, None] * each.colours + (1 - shared[:, None]) * stains.colours for each in (source, target)
    )
    after[stains.is_marker] += (1 - MARKER_TRUST) * (before - after)[stains.is_marker]
    change = np.exp(log_gains)[:, None] * after - np.exp(common) * before
    if _is_apart(PIGMENT, stains.colours):
        before = np.vstack([before, PIGMENT_WEIGHT * PIGMENT])
        change = np.vstack([change, PIGMENT_WEIGHT * PIGMENT * (1 - np.exp(common))])
    ridge = np.linalg.solve(before.T @ before + STIFFNESS * np.eye(3), before.T @ change)
    return np.asarray(np.exp(common) * np.eye(3) + ridge)


def _is_apart(colour: Array, colours: Array) -> bool:
    """Whether a colour of length 1 is clearly no mixture of these."""
    amounts = np.linalg.lstsq(colours.T, colour)[0]
    return bool(np.linalg.norm(colour - amounts @ colours) > np.sin(np.radians(APART_DEGREES)))


def _crowding(source: Appearance, target: Appearance, weights: Array) -> float:
    """The log ratio by which the source's stains, so weighted, are darker than its darkest nuclei explain.

    More stain darkens those too. More nuclei darken only the mean.
    """
    mean = weights @ np.log(source.strengths / target.strengths) / (weights.sum() + 1e-9)
    return float(mean - max(np.log(source.peak / target.peak), 0))


def _log_gains(log_ratios: Array, shared: Array, stains: Stains) -> tuple[Array, float]:
    """Each stain's, and that of all other colours."""
    own = (STRENGTH_TRUST * log_ratios).clip(-np.log(LARGEST_GAIN), np.log(LARGEST_GAIN))
    weights = shared * ~stains.is_marker
    common = float(weights.max() * (weights @ own) / (weights.sum() + 1e-9))
    gains = shared * own + (1 - shared) * common
    gains[stains.overlapping] = common  # their balance already shows in the colours
    # A marker changes only as far as the counterstain asks for the same, as it does on another scanner.
    markers = (shared * own).clip(min(common, 0), max(common, 0))
    return np.where(stains.is_marker, markers, gains), common
