"""Shapes that hold one dye alone, as controls. A Shapes layer called "only DAPI" is the control for DAPI."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from napari.layers import Shapes

from dyesplit.errors import InputError
from dyesplit.napari.source import OWNER, Layer, Source
from dyesplit.vocabulary import Array

SIDE = 512  # a wider shape gives every so many of its pixels
_NAME = re.compile(r"only\s+(.+?)(?: \[\d+\])?", re.IGNORECASE)  # napari numbers a name that is taken


class Patch(NamedTuple):
    window: tuple[Any, ...]  # along (..., y, x)
    inside: Array


def region_layers(layers: Iterable[Layer], source: Source) -> list[tuple[str, Layer]]:
    """Each dye's name and Shapes layer, other than those that were made for another image."""
    return [
        (named[1], layer)
        for layer in layers
        if isinstance(layer, Shapes)
        and (named := _NAME.fullmatch(layer.name.strip()))
        and layer.metadata.get(OWNER, source.key) == source.key
    ]


def start_drawing(viewer: Any, source: Source, name: str) -> None:
    """Select that dye's layer, a new one if need be, with the rectangle tool in hand."""
    if not (name := name.strip()):
        raise InputError("a region needs a name; type that of the dye which it holds")
    layer = dict(region_layers(viewer.layers, source)).get(name)
    if layer is None:
        place = source.placement()
        look = {"face_color": "transparent", "edge_color": "orange", "opacity": 1}
        width = max(1, source.layers[0].data.shape[source.kept[-1]] / 400)
        layer = viewer.add_shapes(
            name=f"only {name}", ndim=len(place["scale"]), edge_width=width, **look, **place
        )
    viewer.layers.selection.active = layer
    layer.visible, layer.mode = True, "add_rectangle"


def drawn(viewer: Any, source: Source) -> dict[str, list[Patch]]:
    """The pixels under each dye's shapes. None is read yet."""
    regions: dict[str, list[Patch]] = {}
    for name, layer in region_layers(viewer.layers, source):
        for corners, kind in shapes_on(viewer, source, layer):
            patch = _patch(corners, kind, [source.layers[0].data.shape[axis] for axis in source.kept])
            if patch is None:
                raise InputError(
                    f"a shape in {layer.name} holds no pixel of {source.name}; move or delete it"
                )
            regions.setdefault(name, []).append(patch)
    return regions


def shapes_on(viewer: Any, source: Source, layer: Layer) -> Iterator[tuple[Array, str]]:
    """Each shape's (corner, axis) positions among the image's (..., y, x) pixels, and its kind."""
    point = tuple(viewer.dims.point)  # along the axes that a shape lacks, it is where the sliders are
    for vertices, kind in zip(layer.data, layer.shape_type, strict=True):
        world = [(*point[: -layer.ndim], *layer.data_to_world(vertex)) for vertex in vertices]
        yield np.array([source.layers[0].world_to_data(each) for each in world])[:, source.kept], kind


def _patch(corners: Array, kind: str, shape: Sequence[int]) -> Patch | None:
    low = np.ceil(corners[:, -2:].min(axis=0)).clip(0).astype(int)
    high = np.minimum(np.floor(corners[:, -2:].max(axis=0)) + 1, shape[-2:]).astype(int)
    plane = corners[0, :-2].round().astype(int)
    if (high <= low).any() or (plane < 0).any() or (plane >= shape[:-2]).any():
        return None
    step = -(-int((high - low).max()) // SIDE)
    outline = Shapes([(corners[:, -2:] - low) / step], shape_type=kind)
    inside = outline.to_masks(-(-(high - low) // step))[0]
    window = (
        *plane.tolist(),
        *(slice(*ends, step) for ends in zip(low.tolist(), high.tolist(), strict=True)),
    )
    return Patch(window, inside) if inside.any() else None


def control(image: xr.DataArray, patches: Sequence[Patch]) -> xr.DataArray:
    """The patches side by side as one image, which is NaN outside the shapes."""
    height, parts = max(len(patch.inside) for patch in patches), []
    for window, inside in patches:
        pixels = np.where(inside, np.asarray(image.data[:, *window], np.float32), np.nan)
        parts.append(np.pad(pixels, [(0, 0), (0, height - len(inside)), (0, 1)], constant_values=np.nan))
    return xr.DataArray(np.concatenate(parts, axis=2), image["band"].coords, ("band", "y", "x"))
