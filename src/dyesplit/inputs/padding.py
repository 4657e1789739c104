"""Padding that JPEG or interpolation has blended with the specimen, found by its straight edges.

Its values may be flat nowhere, and as near to the glass as noise is. But a padded, shifted or turned picture
lies within straight lines at right angles, which no specimen keeps to.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np
import xarray as xr

from dyesplit.maps.border import RIM
from dyesplit.modality import Modality
from dyesplit.sample.border import ABRUPT, DRAWN, LONG
from dyesplit.sample.mosaic import is_full_white
from dyesplit.vocabulary import Array

SMALLEST, MOST_PIXELS = 32, 2**25  # a side, and an image; a thin strip is a negligible part of a larger one
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # JPEG keeps this sharp, and blurs the colour
RAYS = 48  # that run inwards from each side
# In grey levels, of which the brightest value has 255:
EVEN = 6  # a third of a side lies within so many if it may be padding,
BLACK, DARK, WHITE = 24, 150, 250  # or under the first of these. Between the other two it is glass
CLIPPED = 0.25  # least share of a white side that is at full scale in some band
RINGING, BLOCK = 0.25, 12  # a JPEG's ripples stay under this share of the contrast within so many pixels
STRAIGHT, SQUARE = 1.25, np.radians(1)  # pixels by which an edge strays from its line, and a corner's error
FEWEST_RAYS = 6  # that end on a line
ON_LINES = 0.6  # least share of the rays that start in padding and end on a line
BEYOND = 0.15  # rays that may end outside a line, for each that ends on it
HEAD_ON = 0.7  # cosine of a ray's angle to an edge's normal
FLAT, CRISP = 0.95, 0.8  # share of the padding that has one value: away from its edges, and beside crisp ones
SOFT = 1.5  # the step from a blended edge's first pixel to its second is so many times the next step

# Two rays of one side, whose ends propose a line.
_PAIRS = np.array(
    [
        (side + first, side + first + apart)
        for side in range(0, 4 * RAYS, RAYS)
        for apart in (6, 13, 30)
        for first in range(0, RAYS - apart, 2)
    ]
)


class Line(NamedTuple):
    """An edge of the picture. Places and directions are complex, as x + iy."""

    inwards: complex
    through: complex  # among the specimen's first pixels

    def depth_of(self, places: Array) -> Array:
        return np.asarray(((places - self.through) / self.inwards).real)


class Rays(NamedTuple):
    """Rows and columns of a picture, from its top, bottom, left and right in turn."""

    starts: Array  # (ray,)
    directions: Array
    grey: list[Array]  # (ray, depth) for each side


def as_scanned(image: xr.DataArray, modality: Modality) -> xr.DataArray:
    """A slide without its padding. In fluorescence, a zero may be a reading."""
    pixels = without_padding(image.data) if modality.is_density else image.data
    return image if pixels is image.data else image.copy(data=pixels)


def without_padding(pixels: Array) -> Array:
    """(band, ..., y, x) pixels with zeros, which are never a slide's, in and beside any blended padding."""
    shape = pixels.shape[1:]
    if min(shape[-2:]) < SMALLEST or prod(shape) > MOST_PIXELS:
        return pixels
    planes = [_padding_of(pixels[:, *plane]) for plane in np.ndindex(*shape[:-2])]
    if all(plane is None for plane in planes):
        return pixels
    outside = np.reshape([np.zeros(shape[-2:], bool) if each is None else each for each in planes], shape)
    return np.where(outside, pixels.dtype.type(0), pixels)


@np.errstate(over="ignore", invalid="ignore")
def _padding_of(pixels: Array) -> Array | None:
    """Where a (band, y, x) picture is padding or blended with it. None if there is none, or it is crisp."""
    height, width = pixels.shape[1:]
    ys, xs = ((2 * np.arange(RAYS) + 1) * size // (2 * RAYS) for size in (height, width))
    sides = [pixels[:, 0][:, xs], pixels[:, -1][:, xs], pixels[..., 0][:, ys], pixels[..., -1][:, ys]]
    seen = np.asarray(np.stack([*sides, pixels[:, height // 2][:, xs]], axis=1))
    top = 255.0 if pixels.dtype == np.uint8 else float(seen.max())
    if not 0 < top < np.inf:
        return None
    # Ripples are clipped in white padding, and noise is not in pale glass.
    is_white = ((seen[:, :4] == top).any(axis=0).mean(axis=1) > CLIPPED) & is_full_white(top, 65535)
    fills = _fills(_grey(seen[:, :4]) * (255 / top), is_white)
    if not fills:
        return None
    pixels = np.asarray(pixels)
    down, along = _grey(pixels[:, :, xs]).T * (255 / top), _grey(pixels[:, ys]) * (255 / top)
    rays = Rays(
        np.concatenate([xs, xs + 1j * (height - 1), 1j * ys, 1j * ys + width - 1]),
        np.repeat([1j, -1j, 1, -1], RAYS),
        [down, down[:, ::-1], along, along[:, ::-1]],
    )
    if not (lines := [line for fill in fills for line in _blended_edges(rays, fill)]):
        return None
    outside = np.zeros((height, width), bool)
    for line in lines:  # depth is linear, so it is the sum of a column's and a row's
        by_row = line.depth_of(1j * np.arange(height)) - line.depth_of(np.zeros(1))
        outside |= line.depth_of(np.arange(width)) < RIM - 0.5 - by_row[:, None]
    return outside


def _grey(pixels: Array) -> Array:
    weights = LUMA if len(pixels) == len(LUMA) else np.full(len(pixels), 1 / len(pixels), np.float32)
    return np.asarray(weights @ pixels.reshape(len(pixels), -1).astype(np.float32)).reshape(pixels.shape[1:])


def _fills(rim: Array, is_white: Array) -> list[float]:
    """The grey levels that fill a third of any side of the (side, ray) rim, and are not those of glass."""
    rim, third = np.sort(rim), RAYS // 3
    spreads = rim[:, third:] - rim[:, :-third]
    spreads[rim[:, third] < BLACK, 0] = 0
    fills: list[float] = []
    for spread, side, first in sorted(
        zip(spreads.min(axis=1), range(4), spreads.argmin(axis=1), strict=True)
    ):
        level = float(rim[side, first + third // 2])
        is_new = all(abs(level - other) > BLACK for other in fills)
        if spread <= EVEN and is_new and (level < DARK or (level > WHITE and is_white[side])):
            fills.append(level)
    return fills


def _blended_edges(rays: Rays, fill: float) -> list[Line]:
    """The lines at which padding of that grey level ends, unless it is crisp: its value shows that."""
    depths = np.concatenate([_depths(np.abs(grey - np.float32(fill))) for grey in rays.grey])
    lines, is_placed = _lines_through(rays.starts + depths.clip(0) * rays.directions, depths, rays.directions)
    height, width = rays.grey[0].shape[1], rays.grey[-1].shape[1]
    length = is_placed @ np.repeat([width, width, height, height], RAYS) / RAYS
    if length < min(LONG, 0.75 * height, 0.75 * width) or is_placed.sum() < ON_LINES * (depths > 0).sum():
        return []
    if fill > BLACK and not _are_square(lines):  # a section's edge can be straight too, against clipped glass
        return []
    return lines if _is_blended(rays, fill, lines, np.where(is_placed, depths, 0)) else []


def _is_blended(rays: Rays, fill: float, lines: list[Line], depths: Array) -> bool:
    """Whether the lines part a flat surround from a photograph, and not crisply, at the rays with a depth."""
    surround, texture, edges = [], [], []
    for grey, starts, directions, ends in zip(
        rays.grey, *(each.reshape(4, RAYS, 1) for each in (rays.starts, rays.directions, depths)), strict=True
    ):
        places = starts + np.arange(grey.shape[1]) * directions
        within = np.min([line.depth_of(places) for line in lines], axis=0)
        surround.append(grey[within < -2 * BLOCK])
        texture.append(np.diff(grey)[within[:, 1:] > RIM])
        across = (ends + np.arange(-1, 3)).clip(0, grey.shape[1] - 1)
        edges.append(np.take_along_axis(grey, across, axis=1)[ends[:, 0] > 0])
    far, steps, edge = (np.concatenate(each) for each in (surround, texture, edges))
    if np.sum(np.abs(far - fill) < 0.5) < FLAT * len(far) or np.sum(steps == 0) >= DRAWN * len(steps):
        return False
    first, second = np.abs(np.diff(edge[:, 1:])).mean(axis=0)
    return bool(np.mean(np.abs(edge[:, 0] - fill) < 0.01) < CRISP or first > SOFT * second)


def _depths(contrast: Array) -> Array:
    """How far each (ray, depth) runs before it differs from the padding by more than a ripple, or -1."""
    ahead = contrast.copy()
    for span in (1, 2, 4, BLOCK - 8):
        ahead[:, :-span] = np.maximum(ahead[:, :-span], ahead[:, span:])
    differs = contrast > np.maximum(RINGING * ahead, ABRUPT)
    return np.where(differs.any(axis=1), differs.argmax(axis=1), -1)


def _lines_through(ends: Array, depths: Array, directions: Array) -> tuple[list[Line], Array]:
    """The lines on which many rays end and outside which hardly any do, and which rays those are."""
    first, second = _PAIRS[(depths[_PAIRS] > 0).all(axis=1) & (np.diff(ends[_PAIRS])[:, 0] != 0)].T
    inwards = 1j * np.sign(ends[second] - ends[first])
    inwards *= np.sign((inwards / directions[first]).real)
    within = ((ends - ends[first, None]) * inwards.conj()[:, None]).real
    is_on = (np.abs(within) <= STRAIGHT) & (depths > 0)
    is_head_on = (directions * inwards.conj()[:, None]).real > HEAD_ON  # others graze the ripples
    is_beyond = within < np.where(depths == 0, -0.75, np.where(is_head_on, -2 * STRAIGHT, -BLOCK))
    is_beyond &= depths >= 0
    is_on[is_beyond.sum(axis=1) > BEYOND * is_on.sum(axis=1)] = False

    lines, is_placed = [], np.zeros(len(ends), bool)
    while (counts := is_on.sum(axis=1)).max(initial=0) >= FEWEST_RAYS:
        points = ends[is_on[best := counts.argmax()]]
        normal = 1j * np.exp(0.5j * np.angle(np.square(points - points.mean()).sum()))
        lines.append(Line(normal * np.sign((normal / inwards[best]).real), points.mean()))
        is_placed |= (np.abs(within[best]) <= 2 * STRAIGHT) & (depths > 0)
        is_on &= ~is_placed
    return lines, is_placed


def _are_square(lines: list[Line]) -> bool:
    """Whether they run along the image's sides, or are sides of one turned rectangle that meet."""
    inwards = np.array([line.inwards for line in lines])
    if (np.abs(np.angle(inwards**4)) / 4 < SQUARE / 2).all():
        return True
    turns = inwards / inwards[0]
    return bool((np.abs(np.angle(turns**4)) / 4 < SQUARE).all() and (np.abs(turns.imag) > 0.5).any())
