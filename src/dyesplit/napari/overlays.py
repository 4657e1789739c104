"""A Labels or Shapes layer as a mask, or as the regions to measure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Shapes

from dyesplit.errors import InputError
from dyesplit.napari.lazy import as_dask
from dyesplit.napari.regions import shapes_on
from dyesplit.napari.source import Layer, Source
from dyesplit.vocabulary import Array

ELLIPSE_POINTS = 360


@dataclass(frozen=True)
class Painted:
    """A Labels layer's pixels, which pair off with the image's. None is read until it is asked for."""

    name: str
    data: Any
    band_axis: int | None  # a new layer in napari has the image's, and the brush paints in one band

    def mask(self) -> Any:
        """(y, x): where any band or plane is painted."""
        data = self.data if self.band_axis is None else self.data.any(axis=self.band_axis)
        return data.any(axis=tuple(range(data.ndim - 2))) if data.ndim > 2 else data

    def labels(self) -> Any:
        if self.band_axis is None:
            return self.data
        highest = self.data.max(axis=self.band_axis, keepdims=True)
        if ((self.data != 0) & (self.data != highest)).any():
            raise InputError(f"{self.name} gives a pixel different labels in different bands; keep one")
        return highest.squeeze(self.band_axis)


def overlay(viewer: Any, source: Source, layer: Layer) -> Painted | list[dict[str, Any]]:
    """Labels, or shapes as GeoJSON polygons in the image's pixels, which count in every plane."""
    if isinstance(layer, Shapes):
        if not layer.nshapes or {"line", "path"} & set(layer.shape_type):
            raise InputError(f"{layer.name} must hold rectangles, ellipses or polygons, and no lines")
        rings = (_ring(corners[:, -2:], kind) for corners, kind in shapes_on(viewer, source, layer))
        return [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
    data = layer.data[0] if layer.multiscale else layer.data
    has_bands = source.axis is not None and layer.ndim == source.layers[0].ndim
    return Painted(
        layer.name,
        data if isinstance(data, np.ndarray) else as_dask(data),
        source.axis if has_bands else None,
    )


def _ring(corners: Array, kind: str) -> Array:
    """(point, 2) as x and y from the image's corner. napari counts y and x from the first pixel's centre."""
    if kind == "ellipse":  # whose corners are those of the box round it
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS, endpoint=False)
        radii = (corners[[1, 3]] - corners[0]) / 2
        corners = corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ radii
    return corners[:, ::-1] + 0.5
