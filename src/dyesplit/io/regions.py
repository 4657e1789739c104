"""Outlines from ImageJ's ROIs and GeoJSON."""

from __future__ import annotations

import json
import struct
import zipfile
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.faults import decoding, naming
from dyesplit.vocabulary import Array, Outline

if TYPE_CHECKING:
    from roifile import ImagejRoi

_CORNER_POINTS = 90  # on a quarter of an ellipse


def outlines_in(given: Any) -> list[Outline] | None:
    """The outlines in parsed GeoJSON, or in a file of that or of ROIs. None for anything else."""
    if isinstance(given, Mapping) or (isinstance(given, list) and given and isinstance(given[0], Mapping)):
        return geojson_outlines(given)
    path = Path(given if isinstance(given, str | PathLike) else "")
    if (suffix := path.suffix.lower()) not in (".roi", ".zip", ".geojson", ".json"):
        return None
    with naming(path):
        if suffix in (".roi", ".zip"):
            return _imagej_outlines(path)
        with decoding(json.JSONDecodeError, UnicodeDecodeError):
            content = json.loads(path.read_bytes())
        return geojson_outlines(content)


def geojson_outlines(content: Any) -> list[Outline]:
    """The features of parsed GeoJSON, in pixels, with QuPath's names, classes and planes."""
    try:
        features = content.get("features", [content]) if isinstance(content, Mapping) else content
        geometries = [feature.get("geometry", feature) or {} for feature in features]
        # QuPath leaves out the first plane's position.
        first = {"z": 0, "t": 0} if any("plane" in geometry for geometry in geometries) else {}
        outlines = []
        for feature, geometry in zip(features, geometries, strict=True):
            properties, plane = feature.get("properties") or {}, geometry.get("plane", first)
            category = properties.get("classification") or {}
            if isinstance(category, Mapping):
                category = category.get("name") or ": ".join(category.get("names", ()))
            name = properties.get("name") or feature.get("id")
            position = {axis: int(plane.get(axis, 0)) for axis in first}
            outlines.append(Outline(list(_rings(geometry)), str(name or ""), str(category), position))
    except (AttributeError, KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(
            "the regions are not GeoJSON features; export them as a FeatureCollection"
        ) from error
    return _checked(outlines)


def _rings(geometry: Mapping[str, Any]) -> Iterator[Array]:
    kind = geometry.get("type")
    for part in geometry["geometries"] if kind == "GeometryCollection" else ():
        yield from _rings(part)
    if kind in ("Polygon", "MultiPolygon"):
        for polygon in [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]:
            yield from (np.array(ring, float)[:, [0, 1]] for ring in polygon if len(ring))


def _imagej_outlines(path: Path) -> list[Outline]:
    from roifile import roiread

    with decoding(ValueError, struct.error, zipfile.BadZipFile, TypeError):
        rois = roiread(path)
        return _checked([_imagej_outline(roi) for roi in (rois if isinstance(rois, list) else [rois])])


def _imagej_outline(roi: ImagejRoi) -> Outline:
    kind, rings = roi.roitype.name, []
    if roi.composite or kind in ("POLYGON", "FREEHAND", "TRACED"):
        rings = [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    elif kind in ("RECT", "OVAL"):
        box = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
        corner, size = np.reshape(
            (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else box, (2, 2)
        )
        radii = size / 2 if kind == "OVAL" else np.minimum(size, roi.rounded_rect_arc_size) / 2
        rings = [_rounded_box(corner, size, radii)]
    numbers = {"z": roi.z_position, "t": roi.t_position}
    if not (roi.c_position or roi.z_position or roi.t_position):
        numbers = {"stack": roi.position}
    plane = {axis: number - 1 for axis, number in numbers.items() if number > 0}
    return Outline(rings, roi.name, str(roi.group or ""), plane)


def _rounded_box(corner: Array, size: Array, radii: Array) -> Array:
    angles = (np.arange(4)[:, None] + np.linspace(0, 1, _CORNER_POINTS if radii.any() else 1)) * np.pi / 2
    sides = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])[:, None]
    arcs = radii * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return np.asarray(corner + size / 2 + sides * (size / 2 - radii) + arcs).reshape(-1, 2)


def _checked(outlines: list[Outline]) -> list[Outline]:
    """Points and lines keep their place in the numbering, with no pixels."""
    rings = [ring for outline in outlines for ring in outline.rings]
    if not rings:
        raise InputError("no region has an area; give closed outlines, not points or lines")
    if not all(np.isfinite(ring).all() for ring in rings):
        raise InputError("an outline has a coordinate that is no number; export the regions again")
    return outlines
