"""Axes, bands and pixel size as each dialect of TIFF records them."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import lru_cache
from html import unescape
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from dyesplit.io.bands import Band
from dyesplit.io.series import Series
from dyesplit.io.units import micrometres, nanometres

_TRANSMITTED_CONTRAST = {
    "Brightfield",
    "Phase",
    "DIC",
    "HoffmanModulation",
    "ObliqueIllumination",
    "Darkfield",
}
_MICROMETRES_PER_UNIT: dict[int, float] = {RESUNIT.CENTIMETER: 1e4, RESUNIT.INCH: 25400}


def describe(tiff: TiffFile, stored: TiffPageSeries, series: Series) -> Series:
    """Add what the file's metadata says to one of its series."""
    dialects = {"ome": _ome, "mmstack": _ome, "imagej": _imagej, "lsm": _lsm, "qpi": _qpi, "svs": _svs}
    series = replace(series, pixel_size_um=_resolution(stored.keyframe))
    return replace(series, **dialects.get(stored.kind, _plain)(tiff, stored))


def _resolution(page: TiffPage, unit: str | None = None) -> float | None:
    """The pixel size in TIFF's own tags. Screen and print resolutions are not a specimen's."""
    per_unit = page.resolution[0]
    if not per_unit or "XResolution" not in page.tags:
        return None
    if unit:
        return micrometres(1 / per_unit, unit)
    size = _MICROMETRES_PER_UNIT.get(page.resolutionunit, np.inf) / per_unit
    return size if size < 20 else None


def _plain(tiff: TiffFile, stored: TiffPageSeries) -> dict[str, Any]:
    description = stored.keyframe.shaped_description or ""
    metadata = json.loads(description) if description.startswith("{") else {}
    listed = metadata.get("wavelengths_nm") or metadata.get("wavelengths") or ()
    facts: dict[str, Any] = {"bands": [Band(nanometres(value)) for value in np.ravel(listed)]}
    # tifffile guesses Y, X and S where it was given a bare array.
    if stored.kind == "shaped" and "axes" not in metadata and stored.ndim > 2 and stored.axes[-1] != "S":
        facts |= {"axes": "?" * stored.ndim, "is_rgb": False}
    return facts


@lru_cache(maxsize=1)
def _ome_pixels(xml: str) -> list[ElementTree.Element]:
    elements = ElementTree.fromstring(xml).iterfind("{*}Image/{*}Pixels")
    return [pixels for pixels in elements if pixels.find("{*}TiffData") is not None]


def _ome(tiff: TiffFile, stored: TiffPageSeries) -> dict[str, Any]:
    described = _ome_pixels(tiff.ome_metadata or "<OME/>")
    if len(described) != len(tiff.series):
        return {}
    pixels = described[tiff.series.index(stored)]
    bands = [
        Band(
            nanometres(channel.get("EmissionWavelength"), channel.get("EmissionWavelengthUnit")),
            nanometres(channel.get("ExcitationWavelength"), channel.get("ExcitationWavelengthUnit")),
            channel.get("Name"),
            channel.get("IlluminationType") == "Transmitted"
            or channel.get("ContrastMethod") in _TRANSMITTED_CONTRAST,
        )
        for channel in pixels.iterfind("{*}Channel")
    ]
    return {
        "bands": bands,
        "pixel_size_um": micrometres(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeXUnit", "um")),
        "bit_depth": int(pixels.get("SignificantBits", 0)),
    }


def _imagej(tiff: TiffFile, stored: TiffPageSeries) -> dict[str, Any]:
    metadata = tiff.imagej_metadata or {}
    # ImageJ calls the planes of any plain stack slices; a real z-stack has a spacing.
    axes = "?YX" if stored.axes == "ZYX" and "spacing" not in metadata else stored.axes
    count = metadata.get("channels", metadata.get("images", 1) if axes[0] in "?I" else 1)
    labels = np.ravel(metadata.get("Labels", ()))[:count]
    return {
        "axes": axes,
        "bands": [Band(name=re.sub(r"(?is)(\.(tiff?|txt|png))?(\n.*)?$", "", label)) for label in labels],
        "pixel_size_um": _resolution(stored.keyframe, metadata.get("unit")),
    }


def _lsm(tiff: TiffFile, stored: TiffPageSeries) -> dict[str, Any]:
    metadata = tiff.lsm_metadata or {}
    count = metadata["DimensionChannels"]
    names = dict(enumerate(metadata.get("ChannelColors", {}).get("ColorNames", ())))
    centres = {
        n: np.mean(edges) for n, edges in enumerate(metadata.get("ChannelWavelength", ())) if all(edges)
    }
    return {
        "bands": [Band(nanometres(centres.get(n), "m"), name=names.get(n)) for n in range(count)],
        "pixel_size_um": micrometres(metadata["VoxelSizeX"], "m"),
        "bit_depth": 12 if metadata["DataType"] == 2 else None,
        "is_rgb": False,
    }


def _qpi(tiff: TiffFile, stored: TiffPageSeries) -> dict[str, Any]:
    # The XML misstates its own encoding, so it is searched and not parsed. A page's name comes first.
    pages = (page.aspage() for page in stored if page is not None)
    names = (re.search("<Name>(.*?)</Name>", page.description) for page in pages)
    return {"bands": [Band(name=unescape(name[1]) if name else None) for name in names]}


def _svs(tiff: TiffFile, stored: TiffPageSeries) -> dict[str, Any]:
    size = re.search(r"MPP = ([\d.]+)", tiff.pages.first.description)
    return {"pixel_size_um": float(size[1])} if size else {}
