"""What an amount must exceed for its pixel to count as showing the dye."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dyesplit.catalogue import dye_in
from dyesplit.errors import InputError
from dyesplit.measure.amounts import AmountSolver
from dyesplit.methods.auto.filters import smoothed
from dyesplit.vocabulary import Array

STAIN_GRADES = (0.12, 0.3, 0.5)  # optical density from which a stain is weak, moderate and strong
TISSUE_DENSITY = 0.03  # mean over the bands
SHARE_OF_TYPICAL = 1 / 3  # of a fluorescent dye's mean within its area
COUNTERSTAINS = frozenset({"hematoxylin", "methyl green", "nuclear fast red"})
CHROMOGENS = frozenset({"DAB", "AEC", "fast red", "fast blue"})
SHARE_OF_NUCLEI = 0.6  # of a counterstain's mean within its area: about half of a nucleus's peak
PALEST_NUCLEI = 0.05  # optical density
NUCLEI_SAMPLE = 2**14  # pixels
DETECTED, CERTAIN = 3.0, 4.5  # standard deviations of the noise
LEAST_CERTAIN_SHARE = 0.005  # of the pixels; with fewer that are certain, a faint one is likelier noise
LOCAL_BLUR, LOCAL_SIDE = 0.85, 3  # pixels: a Gaussian, and the square whose mean has as little noise
# Of a pixel's other amounts: what an error in the spectra may pass on. Stains also scatter light.
DYE_LEAK, STAIN_LEAK = 0.05, 0.3


class Thresholds(NamedTuple):
    """Float32 tables. Of the sum of a pixel's other amounts, s, an amount must also exceed `leak * s`, and
    its square `noise + shot * s`."""

    grades: Array  # (component, 3): the area's threshold, then those of moderate and strong stain
    leak: Array  # (component,)
    noise: Array
    shot: Array
    density: Array  # (component,): a unit's mean optical density, over that of tissue. Empty for fluorescence
    is_faint: Array  # (component,) booleans: whether it is judged by its local mean
    is_noise: Array  # and whether the noise has set its threshold


class _Edge(NamedTuple):
    level: float
    is_noise: bool  # whether it would be lower with less noise


class Drawn(NamedTuple):
    """A sample of an image's amounts."""

    amounts: Array  # (component, y, x), and 0 where not counted
    counted: Array
    binning: int


def local_means(amounts: Array, counted: Array) -> Array:
    """Of (component, y, x) amounts, over the pixels that are counted."""
    return smoothed(amounts, counted, LOCAL_BLUR)


def counterstain_among(names: Sequence[str]) -> int | None:
    """Which stain marks the nuclei, if the slide has a chromogen."""
    stains = [entry and entry.name for entry in (dye_in(name, "brightfield") for name in names)]
    rows = (row for row, stain in enumerate(stains) if stain in COUNTERSTAINS)
    return next(rows, None) if CHROMOGENS.intersection(stains) else None


def thresholds_for(
    solver: AmountSolver, drawn: Drawn, given: Sequence[Array | None], counterstain: int | None
) -> Thresholds:
    """From what the user has `given`, or else from the noise and a sample.

    Of stains, only the `counterstain` needs the sample. The others' strength is a finding.
    """
    is_stain, count = solver.modality.is_density, len(given)
    deviation = np.sqrt(solver.dark + solver.one_photon)  # a photon counter's dark has no noise
    grades = np.full((count, 3), STAIN_GRADES if is_stain else np.finfo(np.float32).max)
    sample, (is_faint, is_noise) = drawn.amounts[:, drawn.counted], np.zeros((2, count), bool)
    for k, levels in enumerate(given):
        if levels is not None:
            grades[k, : len(levels)] = levels
        elif is_stain:
            level = _edge_of_nuclei(sample, k) if k == counterstain else STAIN_GRADES[0]
            grades[k, 0] = max(level, DETECTED * deviation[k])
        else:
            edge = _edge_of_dye(sample[k], deviation[k])
            if edge.is_noise and (lower := _edge_of_faint_dye(drawn, k, deviation[k])):
                edge, is_faint[k] = lower, True
            grades[k, 0], is_noise[k] = edge
    is_default = np.array([levels is None for levels in given], bool)
    shot = (solver.shot.sum(axis=1) - solver.shot.diagonal()) / max(count - 1, 1)
    tissue = max(TISSUE_DENSITY, CERTAIN * solver.mean_signal_deviation)
    deviations = is_default * DETECTED / np.where(is_faint, LOCAL_SIDE, 1)
    tables = (
        np.maximum.accumulate(grades, axis=1),
        np.where(is_default, STAIN_LEAK if is_stain else DYE_LEAK, 0),
        deviations**2 * solver.dark,
        deviations**2 * shot,
        solver.spectra.mean(axis=1) / tissue if is_stain else np.zeros(0),
    )
    return Thresholds._make(
        [*(np.ascontiguousarray(table, np.float32) for table in tables), is_faint, is_noise]
    )


def _edge_of_dye(amounts: Array, deviation: float) -> _Edge:
    """The edge of a fluorescent dye's area, clear of the noise."""
    certain = amounts[amounts > CERTAIN * deviation]
    if not len(certain):
        return _Edge(CERTAIN * deviation, True)
    least = (DETECTED if len(certain) > LEAST_CERTAIN_SHARE * len(amounts) else CERTAIN) * deviation
    level = _edge(amounts, least, SHARE_OF_TYPICAL)
    return _Edge(level, level == least)


def _edge_of_faint_dye(drawn: Drawn, row: int, deviation: float) -> _Edge | None:
    """The edge among a dye's local means, if it plainly shows in those."""
    amounts, side = drawn.amounts[[row]], LOCAL_SIDE if drawn.binning == 1 else drawn.binning
    means = (local_means(amounts, drawn.counted) if drawn.binning == 1 else amounts)[0, drawn.counted]
    # What lies below zero shows the noise that neighbours share, which a mean does not shrink.
    seen = side * np.sqrt(np.sum(means.clip(None, 0) ** 2) / max(np.count_nonzero(means < 0), 1))
    deviation = max(deviation, seen) / LOCAL_SIDE
    certain = np.count_nonzero(means > CERTAIN * deviation * max(LOCAL_SIDE / side, 1))
    return _edge_of_dye(means, deviation) if certain > LEAST_CERTAIN_SHARE * len(means) else None


def _edge_of_nuclei(sample: Array, row: int) -> float:
    """The edge of a counterstain's area, which holds the same nuclei however pale or dark it is."""
    sample = sample[:, :: sample.shape[1] // NUCLEI_SAMPLE | 1]
    others = np.delete(sample, row, axis=0).clip(0).sum(axis=0)
    # Dense chromogen and dirt are nearly black, which reads partly as counterstain.
    amounts = sample[row, others < np.maximum(STAIN_LEAK * sample[row], STAIN_GRADES[0])]
    if not (amounts > PALEST_NUCLEI).any():
        return STAIN_GRADES[0]
    # Where all nuclei are positive, what is left is the even tint of cytoplasm.
    tint = min(2 * float(np.median(amounts)), STAIN_GRADES[0])
    return max(tint, _edge(amounts, PALEST_NUCLEI, SHARE_OF_NUCLEI))


def _edge(amounts: Array, least: float, share: float) -> float:
    """The highest level, from `least` up, that is this share of the mean of the amounts above it."""
    # A few specks of dirt must not set the level for all the rest.
    rising = np.sort(amounts[amounts > least]).astype(float)
    falling = np.minimum(rising, np.quantile(rising, 0.98))[::-1]
    levels = share * np.cumsum(falling) / np.arange(1, len(falling) + 1)
    return max(least, float(levels[np.argmax(np.append(falling[1:], -np.inf) <= levels)]))


def checked_thresholds(threshold: Any, names: Sequence[str], *, is_stain: bool) -> list[Array | None]:
    """Each component's levels, from levels for all, or from a mapping of names to levels."""
    if not isinstance(threshold, Mapping):
        return [_checked_levels(threshold, is_stain)] * len(names)
    by_name = {str(name).casefold(): levels for name, levels in threshold.items()}
    for name in threshold:
        if str(name).casefold() not in map(str.casefold, names):
            raise InputError(
                f"there is no component {name!r} to set a threshold for; choose from {', '.join(names)}"
            )
    return [_checked_levels(by_name.get(name.casefold()), is_stain) for name in names]


def _checked_levels(given: Any, is_stain: bool) -> Array | None:
    if given is None:
        return None
    rule = "a number of 0 or more" + ", or three that rise, for weak, moderate and strong" * is_stain
    mistake = InputError(f"cannot use the threshold {given!r}; give {rule}")
    try:
        levels = np.array(given, float, ndmin=1)
    except (TypeError, ValueError):
        raise mistake from None
    has_shape = levels.shape == (1,) or (is_stain and levels.shape == (3,))
    if not (has_shape and np.isfinite(levels).all() and (np.diff(levels, prepend=0) >= 0).all()):
        raise mistake
    return levels
