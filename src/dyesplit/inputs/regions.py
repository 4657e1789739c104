"""The regions and axes that the user wants measures for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dyesplit.errors import InputError
from dyesplit.io.images import read_labels
from dyesplit.io.placement import Placement
from dyesplit.io.regions import outlines_in
from dyesplit.vocabulary import Array, Outline

_USUAL_AXES = ("t", "z")  # an image without one of these is a single frame or plane


def checked_regions(labels: Any, image: xr.DataArray) -> Array | list[Outline]:
    """Outlines, or labels that have all the image's axes, each of the image's size or of 1.

    Those of the full image are fitted to a level or a region.
    """
    placement, sizes = Placement.of(image), {str(axis): image.sizes[axis] for axis in image.dims[1:]}
    if (outlines := outlines_in(labels)) is not None:
        return list(map(placement.in_own_pixels, outlines))
    if isinstance(labels, str | PathLike):
        labels = read_labels(Path(labels))
    if placement.shape != placement.full_shape and placement.full_shape in [*pairwise(np.shape(labels))]:
        full_sizes = sizes | dict(zip("yx", placement.full_shape, strict=True))
        return np.asarray(placement.part_of(_label_stack(labels, full_sizes)))
    return _label_stack(labels, sizes)


def _label_stack(labels: Any, sizes: Mapping[str, int]) -> Array:
    if isinstance(labels, xr.DataArray) and set(labels.dims) <= sizes.keys():
        own = dict(labels.transpose(*(axis for axis in sizes if axis in labels.dims)).sizes)
        values = labels.transpose(*own).values
    else:
        values = np.asarray(labels)
        if values.shape[-1:] == (3,) and values.shape[-3:-1] == (sizes["y"], sizes["x"]):
            values = values[..., 0] if (values == values[..., :1]).all() else values  # grey, saved as RGB
        own = dict(_axes_of(values.shape, sizes))
    if values.dtype.kind not in "biuf":
        raise InputError(
            "labels must be an array of whole numbers, GeoJSON, or the path of a file of regions"
        )
    if not own.keys() >= {"y", "x"} or any(size != sizes[str(axis)] for axis, size in own.items()):
        raise InputError(
            f"the label image has shape {values.shape} and the image {dict(sizes)}; "
            "give one grey plane of that size, or a stack of them"
        )
    return values.reshape([own.get(axis, 1) for axis in sizes])


def _axes_of(shape: tuple[int, ...], sizes: Mapping[str, int]) -> dict[Any, int]:
    """Names for the axes of a bare array, or none if it does not fit. A lone third one is z if it can be."""
    if len(shape) < 2:
        return {}
    lengths = [length for length in shape[:-2] if length > 1]
    stack = [axis for axis in list(sizes)[:-2] if sizes[axis] > 1]
    if len(lengths) == 1:
        stack = sorted((axis for axis in stack if sizes[axis] == lengths[0]), key="z".__ne__)[:1]
    if lengths and len(lengths) != len(stack):
        return {}
    return {**dict(zip(stack, lengths, strict=False)), "y": shape[-2], "x": shape[-1]}


def checked_per(per: str | Sequence[str] | None, sizes: Mapping[str, int]) -> list[str]:
    """The axes to measure apart, from a name, names with commas, or a sequence of names."""
    axes = [str(axis).strip() for axis in (per.split(",") if isinstance(per, str) else per or ())]
    allowed = dict.fromkeys([*_USUAL_AXES, *list(sizes)[:-2]])
    summed = [axis for axis in list(sizes)[:-2] if sizes[axis] > 1 and axis not in axes]
    for axis in axes:
        if axis not in allowed:
            raise InputError(f"cannot measure per {axis!r}; choose from {', '.join(allowed)}")
        # Frames are often stored as slices or with no label, and would pass for one frame if summed.
        if summed and sizes.get(axis, 1) == 1:
            raise InputError(
                f"the image does not extend along {axis}, but has {sizes[summed[0]]} planes along an axis "
                f"that was read as {summed[0]}; measure per {summed[0]}, or name its axes"
            )
    return list(dict.fromkeys(axes))
