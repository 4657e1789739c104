"""What was filled in round a scan, and never measured. A crisp border of zeros is left to the screening."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import product

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.maps.border import FRINGE, RUN, Border, distance_to, in_border, widened
from dyesplit.modality import Modality
from dyesplit.sample.binning import binned
from dyesplit.sample.mosaic import Mosaic, is_full_white, spaced
from dyesplit.sample.reading import read_all
from dyesplit.vocabulary import Array

STRETCH = 2 * RUN  # pixels along the image's edge that a border fills with one value
DRAWN = 0.9  # an image is a drawing if this share of its other pixels equal their neighbours too
ABRUPT = 4  # grey levels by which the pixels beside a border differ from it
WIDE = 0.02  # share of a slide past which a flat, dark area is a border even if JPEG has softened its edge
PALER, DARKER = 0.006, 0.05  # density by which a border differs from the palest part of a slide
REACH, SQUARE = 4, 0.6  # pixels that give an outline's direction; agreement of those with two at right angles
STRAIGHT = 0.9  # the agreement of one edge that has no corner
LONG = 150  # pixels of outline; a shorter edge of tissue may well be straight
NEAREST = 0.05  # share of the other pixels that are most like a flat area,
BLENDED = 0.25  # and of those beside it that are more so, if it is blended with them
RIPPLE = 0.25  # of a blended border's fringe, as a share of the typical pixel's distance from it
GLASS, LEVEL = (0.98, 0.999), 0.02  # quantiles of a slide's light, and their density apart if both are glass
NEUTRAL = 0.03  # density by which the bands of plain glass may differ
DARK = (0.005, 0.05)  # quantiles of a field, between which its background's noise shows
EVEN = 0.5  # an offset's lowest band is at least this share of its highest
UNDER_GLASS = 0.75  # share of the glass's value under which flat squares are a gap,
FEWEST_SQUARES = 4  # if there are so many
GLANCE = 4000  # pixels that show the range of the rest


def flat_edge_values(image: xr.DataArray, ignored: Collection[int] = ()) -> Array:
    """(n, band): each value that fills a stretch of the image's edge, at a corner or half way along.

    It is NaN in the bands that are `ignored` or missing there.
    """
    bands, *stack, height, width = image.shape
    if min(height, width) < 2 * STRETCH:
        return np.empty((0, bands))
    tops, lefts = ((0, (size - STRETCH) // 2, size - STRETCH) for size in (height, width))
    places = [place for place in product(range(3), repeat=2) if place != (1, 1)]
    keys = [
        (
            slice(None),
            *[0] * len(stack),
            slice(tops[i], tops[i] + STRETCH),
            slice(lefts[j], lefts[j] + STRETCH),
        )
        for i, j in places
    ]
    lines = []
    for (i, j), window in zip(places, read_all(image.data, keys), strict=True):
        lines += [window[:, -(i // 2)]] * (i != 1) + [window[:, :, -(j // 2)]] * (j != 1)
    with np.errstate(over="ignore"):
        values = np.array(lines, np.float32)
    values[:, list(ignored)] = np.nan
    values[~(np.abs(values) < limits.MAX_MAGNITUDE)] = np.inf  # unlike NaN, it equals itself
    flat = values[(values == values[..., :1]).all(axis=(1, 2)), :, 0].astype(float)
    flat = flat[np.isfinite(flat).any(axis=1)]
    flat = np.unique(flat, axis=0) if len(flat) else flat
    return np.where(np.isfinite(flat), flat, np.nan)


def gap_values(raw: Array) -> Array:
    """(0 or 1, band): the black, grey or white that fills squares anywhere in a slide, as in a missed field.

    `raw` is (band, ..., y, x).
    """
    *_, height, width = raw.shape
    step, probes = max(STRETCH, int((raw[0].size / GLANCE) ** 0.5)), (0, RUN // 2, RUN)
    if min(height, width) < 2 * STRETCH:
        return np.empty((0, len(raw)))
    grids = (
        raw[..., y : height - RUN + y : step, x : width - RUN + x : step] for y, x in product(probes, probes)
    )
    first = next(grids)
    is_flat = (first == first[0]).all(axis=0)
    for grid in grids:
        if np.count_nonzero(is_flat) < FEWEST_SQUARES:
            return np.empty((0, len(raw)))
        is_flat &= (grid == first).all(axis=0)
    top = float(np.fmax.reduce(first, axis=None))
    levels, counts = np.unique(first[0][is_flat], return_counts=True)
    others = first[0][~is_flat & (first[0] < top)]  # a white label says nothing of the glass
    glass = np.quantile(others, GLASS[0]) if len(others) else top
    counts *= (levels < UNDER_GLASS * glass) | ((levels == top) & is_full_white(top, 65535))
    is_gap = counts == max(counts.max(initial=0), FEWEST_SQUARES)
    return np.repeat(levels[is_gap][:1, None].astype(float), len(raw), axis=1)


def without_border(mosaic: Mosaic, candidates: Array, modality: Modality) -> Mosaic:
    """The mosaic with NaN, as between its patches, in and beside each flat area that is no measurement.

    Clipping and compression also make flat areas, of glass, background or saturation. Those stay.
    """
    gaps = gap_values(mosaic.raw) if modality.is_density else candidates[:0]
    if len(gaps) and not (candidates == gaps).all(axis=1).any():
        candidates = np.concatenate([candidates, gaps])
    bands = np.isfinite(candidates).all(axis=0)
    if not len(candidates) or not bands.any():
        return mosaic
    raw = mosaic.raw if bands.all() else mosaic.raw[bands]
    values = candidates[:, bands]
    areas = [in_border(raw, value[None]) for value in values]
    rest = (np.abs(raw) < limits.MAX_MAGNITUDE).all(axis=0) & ~mosaic.has_empty
    rest &= ~np.any(areas, axis=0)
    pairs = np.flatnonzero(rest.ravel()[1:] & rest.ravel()[:-1])
    pairs = pairs[:: 1 + len(pairs) // GLANCE]
    glance, beside = (raw.reshape(len(raw), -1)[:, at] for at in (pairs, pairs + 1))
    if not len(pairs) or (glance == beside).all(axis=0).mean() > DRAWN:
        return mosaic

    steps = np.abs(glance - beside)
    abrupt = ABRUPT * steps[steps > 0].min() * mosaic.binning**2
    is_border = _is_slides_border if modality.is_density else _is_fields_border
    ripple_of = _ripple_on_slide if modality.is_density else _ripple_in_field
    ripples = {}
    for index, (value, area) in enumerate(zip(values, areas, strict=True)):
        ripple = RIPPLE * float(np.median(distance_to(value, glance)))
        ripple *= _is_blended(value, area, raw, rest, abrupt)
        is_sure = value.any() and is_border(value, area, raw, rest, glance, abrupt)
        if ripple and not is_sure:
            ripple = ripple_of(value, area, raw, rest, ripple)
        if ripple or is_sure:
            ripples[index] = ripple
    if not ripples:
        return mosaic
    border, planes = Border(candidates[list(ripples)], max(ripples.values())), mosaic.planes.copy()
    area = border.area(mosaic.raw)
    if border.ripple:  # a patch may lie wholly within the fringe
        area |= np.any([distance_to(value, mosaic.raw) == 0 for value in border.values], axis=0)
    planes[:-1, widened(area)] = np.nan
    return replace(mosaic, planes=planes, border=border)


def is_all_border(mosaic: Mosaic, border: Border) -> bool:
    return bool(border.area(mosaic.raw)[np.isfinite(mosaic.peak)].all())


def _is_blended(value: Array, area: Array, raw: Array, rest: Array, abrupt: float) -> bool:
    """Whether the pixels beside a flat area have some of its value, as after JPEG or interpolation."""
    beside, others = (
        distance_to(value, _some(raw, rest & where)) for where in (widened(area, 1), ~widened(area))
    )
    if not beside.size or not others.size:
        return False
    return bool(np.median(beside) < abrupt or (beside < np.quantile(others, NEAREST)).mean() > BLENDED)


def _ripple_on_slide(value: Array, area: Array, raw: Array, rest: Array, ripple: float) -> float:
    """That of a blended area that is black, or cut square and paler than the glass beyond it; or else 0."""
    if not value.any():
        return ripple * _is_square_with_fringe(value, ripple, raw, rest)
    means, whole = binned(raw, rest & _is_past_fringe(value, area, raw), 3)
    if not whole.any():
        return 0.0
    pale, palest = np.quantile(means.mean(axis=0)[whole], GLASS)
    if palest > pale * 10**LEVEL or value.mean() < palest * 10**PALER:
        return 0.0
    ripple = min(ripple, float(value.mean() - palest) / 2)
    colour = means[:, whole & (means.mean(axis=0) >= pale)].mean(axis=1)
    has_own_glass = bool(colour.max() < colour.min() * 10**NEUTRAL)
    return ripple * _is_square_with_fringe(value, ripple, raw, rest, is_not_glass=has_own_glass)


def _ripple_in_field(value: Array, area: Array, raw: Array, rest: Array, ripple: float) -> float:
    """That of a blended area that is cut square and well below an even background beyond it; or else 0."""
    beyond = _some(raw, rest & _is_past_fringe(value, area, raw))
    if not beyond.size:
        return 0.0
    lowest, low = np.quantile(beyond, DARK, axis=1)
    if _depth(value, lowest, low) <= 0 or lowest.min() < EVEN * lowest.max():
        return 0.0
    ripple = min(ripple, float((lowest - value).max()) / 2)
    return ripple * _is_square_with_fringe(value, ripple, raw, rest)


def _is_past_fringe(value: Array, area: Array, raw: Array) -> Array:
    """A patch that lies wholly within the fringe still has the value here and there."""
    return ~widened(area, FRINGE) & ~widened(distance_to(value, raw) == 0)


def _some(raw: Array, where: Array) -> Array:
    return raw.reshape(len(raw), -1)[:, spaced(where, GLANCE)]


def _is_square_with_fringe(
    value: Array, ripple: float, raw: Array, rest: Array, is_not_glass: bool = False
) -> bool:
    area = Border(value[None], ripple).area(raw)
    outline = int(np.count_nonzero(widened(area, 1) & rest & ~area))
    return outline > LONG and is_rectangular(area, rest & ~area, is_not_glass)


def _depth(value: Array, lowest: Array, low: Array) -> float:
    """How far a value lies under the noise of the background, given that one's DARK quantiles."""
    return float(np.median(lowest - value - 2 * (low - lowest)))


def _is_slides_border(
    value: Array, area: Array, raw: Array, rest: Array, glance: Array, abrupt: float
) -> bool:
    """Whether it is paler than the glass and cut square, or as dense as tissue but without its texture."""
    means, whole = binned(raw, rest, 3)
    light = means.mean(axis=0)[whole] if whole.any() else glance.mean(axis=0)
    palest, level = np.quantile(light, 0.999), value.mean()
    if level > palest * 10**-DARKER:
        return bool(level > palest * 10**PALER) and is_rectangular(area, rest)
    return bool(area.mean() > WIDE or _step(value, area, raw, rest) > abrupt)


def _is_fields_border(
    value: Array, area: Array, raw: Array, rest: Array, glance: Array, abrupt: float
) -> bool:
    """Whether it is well below the background, or else lacks the noise of the pixels beside it."""
    lowest, low, highest = np.quantile(glance, [*DARK, 1], axis=1)
    if (value <= lowest).all():
        return _depth(value, lowest, low) > abrupt / ABRUPT
    if (value >= highest).all():  # the pixels round a saturated area are bright too
        abrupt = (value - lowest).max() * 0.75
    return _step(value, area, raw, rest) > abrupt


def _step(value: Array, area: Array, raw: Array, rest: Array) -> float:
    """The typical difference between a flat area and the pixels beside it."""
    beside = raw[:, widened(area) & rest]
    return float(np.median(distance_to(value, beside))) if beside.size else np.inf


def is_rectangular(area: Array, rest: Array, is_not_glass: bool = False) -> bool:
    """Whether an area's outline keeps to two directions, as that of overexposed glass does not."""
    y, x = np.nonzero((widened(area) & rest)[REACH:-REACH, REACH:-REACH])
    dy, dx = np.nonzero(np.hypot(*np.indices((2 * REACH + 1,) * 2) - REACH) <= REACH)
    step = 1 + len(y) // GLANCE
    discs = y[::step, None] + dy, x[::step, None] + dx
    normals = area[discs][(area[discs] | rest[discs]).all(axis=1)] @ (dx - REACH + 1j * (dy - REACH))
    if not len(normals):  # a thin strip, or all but a speck
        return bool(area.mean() < 0.5)
    along, square = (np.exp(1j * turns * np.angle(normals)).mean() for turns in (2, 4))
    is_one_slant = abs(along) > SQUARE and square.real < STRAIGHT  # as a section's own edge may be
    return bool(abs(square) > (STRAIGHT if is_one_slant and not is_not_glass else SQUARE))
