"""One image's sample: all of it if it is small, or else patches, chosen for variety or spread evenly."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.modality import Modality
from dyesplit.sample.border import flat_edge_values, without_border
from dyesplit.sample.choosing import extremes
from dyesplit.sample.clipping import find_clipping
from dyesplit.sample.glancing import Glance, Window, area_of, chosen_parts, equal_to, full_scale_of
from dyesplit.sample.grain import measure_grain
from dyesplit.sample.masks import mask_squares, touched_tiles
from dyesplit.sample.mosaic import EXTRA, Mosaic, mark_clipped
from dyesplit.sample.noise import FEW_BANDS
from dyesplit.sample.packing import Corner, empty_grid, paste, squares_on_a_grid, watched_bands
from dyesplit.sample.reading import read_all, read_squares
from dyesplit.sample.sharpness import SQUARE_SIDE, SQUARES, safe_binning
from dyesplit.vocabulary import Array, Places

PIXELS, VALUES = 110_000, 2**24  # a sample's size in pixels, and at most in pixels times bands
SLACK = 1.5  # an image up to so many times that size is taken whole
SIDE = 48  # of a patch, in binned pixels
FEWEST_PATCHES = 4
MOST_BINNING = 4
CHANNEL_BINNING = 2  # up to which the leaks between a few channels show as well, however sharp they are
GLANCE_STEP, GLANCE_BINS = 6, 3  # a glance's pixels are at least so many pixels, and bins, apart
UNMASKED_SHARE = 1 / 8  # of the places may lie outside a mask, where the blank often is
LAZY_BYTES = 2**26  # read from a lazy image at a time

RGB_PIXELS = 600_000  # an RGB image up to this size is taken whole
RGB_SIDE, RGB_PATCHES = 16, 1600  # a larger one gives so many small patches, spread evenly,
RGB_ODD_PATCHES = 24  # and these for rare colours
GOLDEN_RATIO = (5**0.5 - 1) / 2


def patch_count(bands: int, modality: Modality, area: int = SIDE**2) -> int:
    """How many patches make a sample."""
    return max(FEWEST_PATCHES, min(int(modality.sample_share(bands) * PIXELS), VALUES // bands) // area)


def draw(
    image: xr.DataArray,
    modality: Modality,
    mask: Array | None = None,
    *,
    ignored: Collection[int] = (),
    binning: int | None = None,
    representative: bool = True,
) -> Mosaic:
    """Sample a (band, ..., y, x) image. Fluorescence is binned a little, to gather photons.

    The `ignored` bands are copied too, but have no say in anything. An RGB image's sample has the colours of
    all its pixels in proportion, unless a smaller one will do that is not `representative`.
    """
    flat = flat_edge_values(image, ignored)
    if representative and is_rgb(image, modality) and min(image.shape[-2:]) >= SIDE:
        mosaic = _in_proportion(image, modality, mask, ignored, flat)
    else:
        mosaic = _for_variety(image, modality, mask, ignored, flat, binning)
    return without_border(mosaic, flat, modality)


def draw_places(
    image: xr.DataArray,
    modality: Modality,
    mask: Array | None,
    places: Places,
    *,
    ignored: Collection[int],
    binning: int,
) -> Mosaic:
    """A patch round each place."""
    sides = np.minimum(image.shape[-2:], SIDE * binning)
    corners = np.array(places)
    corners[:, -2:] = (corners[:, -2:] - sides // 2).clip(0, image.shape[-2:] - sides)
    windows = _windows(np.unique(corners, axis=0), *sides.tolist())
    mosaic = _on_a_grid(image, modality, windows, binning, mask, ignored)
    return without_border(mosaic, flat_edge_values(image, ignored), modality)


def is_rgb(image: xr.DataArray, modality: Modality) -> bool:
    """Whether the image's bands are taken as red, green and blue."""
    wavelengths = image.coords.variables.get("wavelength")
    return modality.is_rgb(len(image), None if wavelengths is None else wavelengths.values)


def _for_variety(
    image: xr.DataArray,
    modality: Modality,
    mask: Array | None,
    ignored: Collection[int],
    flat: Array,
    binning: int | None,
) -> Mosaic:
    bands, *stack, height, width = image.shape
    pixels, places = patch_count(bands, modality) * SIDE**2, modality.glanced_places
    binning = max(1, min(binning or _binning_for(image, modality, mask, ignored), height, width))
    if prod(image.shape[1:]) <= SLACK * pixels * binning**2 and prod(stack) <= places:
        windows = _planes(image)
    else:
        height, width = min(height, SIDE * binning), min(width, SIDE * binning)
        count = patch_count(bands, modality, (height // binning) * (width // binning))
        # Small patches are glanced at in groups, or a rare dye would be looked for in less of the image.
        parts = MOST_BINNING // binning if modality.gains_from_binning else 1
        if prod(image.shape[1:]) <= places * height * width or min(image.shape[-2:]) < parts * SIDE * binning:
            parts = 1
        groups = spread(image.shape[1:], (parts * height, parts * width), mask, places)
        glance = Glance(max(GLANCE_STEP, GLANCE_BINS * binning * parts), parts)
        windows = _windows(groups, parts * height, parts * width)
        chosen = chosen_parts(image, modality, windows, count, glance, mask, ignored, flat)
        windows = _windows(glance.corners(groups, chosen, height), height, width)
    return _on_a_grid(image, modality, windows, binning, mask, ignored)


def full_binning(image: xr.DataArray, modality: Modality) -> int:
    """Enough to bring a plane to the size of a sample."""
    side = (prod(image.shape[-2:]) / (patch_count(len(image), modality) * SIDE**2)) ** 0.5
    return min(max(round(side), 1), MOST_BINNING) if modality.gains_from_binning else 1


def _binning_for(
    image: xr.DataArray, modality: Modality, mask: Array | None, ignored: Collection[int]
) -> int:
    """The full binning, unless the image is too sharp for that."""
    shape, binning = image.shape[1:], full_binning(image, modality)
    if binning <= (CHANNEL_BINNING if len(image) <= FEW_BANDS else 1) or min(shape[-2:]) < SQUARE_SIDE:
        return binning
    corners = spread(shape, (SQUARE_SIDE, SQUARE_SIDE), mask, SQUARES)
    squares = np.delete(read_squares(image.data, corners, SQUARE_SIDE), list(ignored), axis=0)
    return safe_binning(squares, binning) if len(squares) else binning


def _in_proportion(
    image: xr.DataArray, modality: Modality, mask: Array | None, ignored: Collection[int], flat: Array
) -> Mosaic:
    """Many small patches, spread evenly, with a few more for the glass and for rare colours."""
    shape = image.shape[1:]
    if prod(shape) <= RGB_PIXELS:
        return _on_a_grid(image, modality, _planes(image), 1, mask, ignored)
    pixels = image.data
    if image.chunks and image.nbytes <= LAZY_BYTES:
        pixels = pixels.compute()

    def within_mask(corners: Array, side: int, step: int = 1) -> Array:
        if mask is None:
            return np.ones((len(corners), side // step, side // step), bool)
        return mask_squares(mask, corners[:, -2:], side, step)

    places = spread(shape, (SIDE, SIDE), mask, modality.glanced_places)
    inside = within_mask(places, SIDE, GLANCE_STEP).reshape(len(places), -1)
    glances = read_squares(pixels, places, SIDE, GLANCE_STEP).reshape(len(image), len(places), -1)
    with np.errstate(over="ignore"):
        glances = np.array(glances, np.float32, order="C")
    place, pixel = extremes(
        glances, inside, RGB_ODD_PATCHES, modality, full_scale_of(image), equal_to(glances, flat)
    )
    spots = places[place]
    spots[:, -2:] += GLANCE_STEP * np.transpose(np.divmod(pixel, SIDE // GLANCE_STEP))
    spots[:, -2:] = np.minimum(spots[:, -2:] // RGB_SIDE * RGB_SIDE, np.subtract(shape[-2:], RGB_SIDE))

    even = spread(shape, (RGB_SIDE, RGB_SIDE), mask, RGB_PATCHES, lattice=True)
    numbers = np.unique(np.ravel_multi_index(tuple(np.concatenate([even, spots]).T), shape))
    corners = np.transpose(np.unravel_index(numbers, shape))
    planes = squares_on_a_grid(
        read_squares(pixels, corners, RGB_SIDE), within_mask(corners, RGB_SIDE), ignored
    )
    return Mosaic(planes, 1, full_scale_of(image))


def _on_a_grid(
    image: xr.DataArray,
    modality: Modality,
    windows: Sequence[Window],
    binning: int,
    mask: Array | None,
    ignored: Collection[int],
) -> Mosaic:
    height, width = ((side.stop - side.start) // binning for side in windows[0][-2:])
    planes, corners = empty_grid(len(windows), len(image) + EXTRA, height, width)
    return _filled(planes, binning, corners, image, modality, windows, mask, ignored)


def whole(
    image: xr.DataArray, modality: Modality, mask: Array | None = None, *, ignored: Collection[int] = ()
) -> Mosaic | None:
    """Every pixel, with the planes of a stack one below the other; None past the limit."""
    if image.size > limits.OWN_MAPS_VALUES:
        return None
    windows, (height, width) = _planes(image), image.shape[-2:]
    planes = np.empty((len(image) + EXTRA, len(windows) * height, width), np.float32)
    corners = [(index * height, 0) for index in range(len(windows))]
    mosaic = _filled(planes, 1, corners, image, modality, windows, mask, ignored)
    return without_border(mosaic, flat_edge_values(image, ignored), modality)


def _planes(image: xr.DataArray) -> list[Window]:
    *stack, height, width = image.shape[1:]
    return [(*plane, slice(0, height), slice(0, width)) for plane in np.ndindex(*stack)]


def spread(
    shape: Sequence[int], tile: tuple[int, int], mask: Array | None, count: int, *, lattice: bool = False
) -> Array:
    """(tile, axis): the corners of about `count` tiles from all over the image, mostly within the mask."""
    stack, (height, width) = shape[:-2], tile
    tops, lefts = (np.arange(0, size, side) for size, side in zip(shape[-2:], tile, strict=True))
    per_plane = len(tops) * len(lefts)
    picks = _one_per_stretch(prod(stack) * per_plane, count)
    if lattice and len(picks) == count:  # evenly across the rows as well as down them
        rows = np.arange(count) * prod(stack) * len(tops) // count
        picks = np.unique(rows * len(lefts) + (np.arange(count) * GOLDEN_RATIO % 1 * len(lefts)).astype(int))
    if mask is not None and prod(stack) * per_plane >= count:
        touched = np.flatnonzero(touched_tiles(mask, height, width))
        plane, which = np.divmod(_one_per_stretch(prod(stack) * len(touched), count), max(len(touched), 1))
        picks = np.union1d(picks[:: round(1 / UNMASKED_SHARE)], plane * per_plane + touched[which])
    *planes, row, column = np.unravel_index(picks, (*stack, len(tops), len(lefts)))
    y, x = np.minimum(tops[row], shape[-2] - height), np.minimum(lefts[column], shape[-1] - width)
    return np.transpose([*planes, y, x])


def _windows(corners: Array, height: int, width: int) -> list[Window]:
    return [(*plane, slice(y, y + height), slice(x, x + width)) for *plane, y, x in corners.tolist()]


def _one_per_stretch(total: int, count: int) -> Array:
    """Up to `count` of range(total), one from each equal stretch, so that no period can hide anything."""
    if total <= count:
        return np.arange(total)
    bounds = np.arange(count + 1) * total // count
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def _filled(
    planes: Array,
    binning: int,
    corners: Sequence[Corner],
    image: xr.DataArray,
    modality: Modality,
    windows: Sequence[Window],
    mask: Array | None,
    ignored: Collection[int],
) -> Mosaic:
    """A mosaic of these empty planes, with each window pasted at its corner."""
    step, full_scale, clipping, grain = len(windows), full_scale_of(image), None, None
    stated = image["ceiling"].values if "ceiling" in image.coords else np.full(len(image), np.nan)
    if image.chunks:
        step = max(1, LAZY_BYTES // (len(image) * area_of(windows[0]) * image.dtype.itemsize))
    for start in range(0, len(windows), step):
        group = windows[start : start + step]
        patches = read_all(image.data, [(slice(None), *window) for window in group])
        watched = watched_bands(patches, ignored)
        masks = [None if mask is None else mask[window[-2:]] for window in group]
        paste(planes, binning, corners[start : start + step], patches, masks, watched)
        if not modality.is_density:
            found = find_clipping(patches, watched, full_scale, stated)
            clipping = found.joined(clipping or found)
            for corner, patch in zip(corners[start : start + step], patches, strict=True):
                mark_clipped(planes, binning, corner, patch, found.ceilings)
            if binning > 1 and grain is None:
                grain = measure_grain(patches, watched, np.minimum(found.ceilings, full_scale))
    is_complete = windows == _planes(image) if len(windows) == prod(image.shape[1:-2]) else False
    return Mosaic(planes, binning, full_scale, is_complete=is_complete, clipping=clipping, grain=grain)
