"""Where a slide has tissue, from a reduced copy of it."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import io
from dyesplit.inputs.acquisition import GivenBaseline, bad_bands, in_model_order
from dyesplit.inputs.masks import checked_mask
from dyesplit.io.placement import Placement
from dyesplit.modality import modality_named
from dyesplit.sample import draw
from dyesplit.sample.calibration import calibrate_if_possible
from dyesplit.sample.drawing import is_rgb
from dyesplit.sample.masks import Layer, LazyMask, touched_tiles
from dyesplit.vocabulary import Array

SPOT = 8  # pixels on a side that are averaged, so that noise does not pass for tissue
CELL = 4  # spots on a side of a cell, which is kept or skipped whole
LEAST_DENSITY = 0.02  # of a spot that is not glass, in its densest band
SPECK_PIXELS = 128**2  # of the full image; a smaller island is a speck
DUST_SHARE = 0.1  # of the tissue; with more in specks, they are the specimen, as in a smear
WINDOW_VALUES = 2**24  # read at a time
_BRIGHTFIELD = modality_named("brightfield")


def tissue_mask(image: Any, *, white: Any = None, within: Any = None) -> Any:
    """A brightfield slide's mask that leaves out bare glass, which is then neither read nor solved.

    It keeps each spot of 8 x 8 pixels that has an optical density of over 0.02 in any band, with a margin of
    32 to 64 pixels. Lone specks of under 128 x 128 pixels are dropped as dust, unless they make up over a
    tenth of the tissue, as in a smear. Ink is kept. A pyramid spares it from reading the full image.

    Parameters
    ----------
    image : path, DataArray, or NumPy or Dask array
        Of shape (band, ..., y, x), or (y, x, 3). A place is kept if any plane of a stack has tissue there.
    white : float, array_like of shape (band,), or image, optional
        The reading through bare glass, in the image's units; by default the slide's own.
    within : optional
        Anything that `mask` takes. Only tissue within it is kept.

    Returns
    -------
    array_like of shape (y, x)
        Booleans, to give as `mask`. For a lazy image, only the windows that are sliced from it are made.

    Examples
    --------
    >>> import numpy as np
    >>> import dyesplit
    >>> image = np.full((256, 256, 3), 240, np.uint8)
    >>> image[:20, :20] = 120, 80, 160
    >>> mask = dyesplit.tissue_mask(image, white=240)
    >>> bool(mask[10, 10]), bool(mask[200, 200])
    (True, False)
    """
    stored = io.as_image(image)
    level = io.read_reduced(stored, max(stored.shape[-2:]) // SPOT)
    level = in_model_order(stored if level is None else level, _BRIGHTFIELD)
    spot = max(1, round(SPOT * level.shape[-1] / stored.shape[-1]))
    cell_pixels = (SPOT * CELL) ** 2 * Placement.of(stored).pixel_area
    cells = _tissue_cells(level, _least_glass(level, white), spot)
    cells = _widened_without_dust(cells, SPECK_PIXELS / cell_pixels)
    shape = stored.shape[-2:]
    rows, columns = Placement.of_level(shape, shape).indices_in(level.shape[-2:])
    layers: tuple[Layer, ...] = (Layer(cells, rows // (spot * CELL), columns // (spot * CELL)),)
    if within is not None:
        layers += LazyMask.of(checked_mask(within, stored)).layers
    return checked_mask(LazyMask(layers), stored)


def _widened_without_dust(cells: Array, least: float) -> Array:
    """Real glass has a speck or two in every chunk, so that none could be skipped if these were kept."""
    from scipy import ndimage

    islands, count = ndimage.label(ndimage.binary_dilation(cells, np.ones((3, 3), bool)))
    sizes = np.bincount(islands[cells], minlength=count + 1)
    is_smear = sizes[sizes < least].sum() > DUST_SHARE * sizes.sum()
    return np.asarray((sizes >= (1 if is_smear else least))[islands])


def _least_glass(image: xr.DataArray, white: Any) -> Array:
    """Each band's raw value below which a spot is not glass. A band that says nothing has 0."""
    baseline = GivenBaseline.checked(_BRIGHTFIELD, None, white).per_band(len(image))
    excluded = bad_bands(image)
    if baseline is None:
        mosaic = draw(image, _BRIGHTFIELD, ignored=list(excluded))
        own = calibrate_if_possible(
            mosaic, _BRIGHTFIELD, excluded=excluded, is_rgb=is_rgb(image, _BRIGHTFIELD)
        )
        baseline = np.full(len(image), np.inf) if own is None else own.baseline * own.used
    least = baseline * 10**-LEAST_DENSITY
    least[list(excluded)] = 0
    return np.asarray(least)


def _tissue_cells(image: xr.DataArray, least_glass: Array, spot: int) -> Array:
    bands, *stack, height, width = image.shape
    cell = spot * CELL
    side = cell * max(1, 2 ** int(np.log2(WINDOW_VALUES / bands) / 2) // cell)
    cells = np.zeros((-(-height // cell), -(-width // cell)), bool)
    for plane, top, left in product(np.ndindex(*stack), range(0, height, side), range(0, width, side)):
        means = _means(np.asarray(image.data[:, *plane, top : top + side, left : left + side]), spot)
        is_scanned = means.any(axis=0)
        is_tissue = np.asarray((means < least_glass[:, None, None]).any(axis=0) & is_scanned)
        found = touched_tiles(is_tissue, CELL, CELL)
        cells[top // cell :, left // cell :][: found.shape[0], : found.shape[1]] |= found
    return cells


def _means(pixels: Array, side: int) -> Array:
    """Of each square of (band, y, x) pixels. Those at the edges are filled up with the last row or column."""
    padded = np.pad(pixels, [(0, 0), *((0, -size % side) for size in pixels.shape[1:])], "edge")
    rows = padded.reshape(len(padded), -1, side, padded.shape[2]).sum(axis=2, dtype=np.float32)
    return np.asarray(sum(rows[..., first::side] for first in range(side)) / side**2)
