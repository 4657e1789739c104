"""OME-Zarr 0.5: the maps as the image, and the flags as its label image."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from dyesplit.io.spacing import UNITS
from dyesplit.io.write.layout import FLAG_MEANINGS, SHRINK, Layout, Pyramids, Window
from dyesplit.vocabulary import Array

CHUNK = 1024
_VERSION = "0.5"
_AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


@contextmanager
def create_ome_zarr(path: Path, layout: Layout) -> Iterator[Pyramids]:
    root = zarr.open_group(path, mode="w-", zarr_format=3)
    labels = root.create_group("labels", attributes={"ome": {"version": _VERSION, "labels": ["flags"]}})
    label = labels.create_group("flags")
    depths = range(len(layout.levels))
    maps = [_ZarrLevel(root, layout, depth, len(layout.names), "float32") for depth in depths]
    yield maps, [_ZarrLevel(label, layout, depth, 1, "uint8") for depth in depths]

    channels: list[Any] = [
        {"label": name, "color": colour[1:], "window": {"min": 0, "start": 0, "max": peak, "end": peak}}
        for name, colour, peak in zip(layout.names, layout.colours, maps[0].peaks.tolist(), strict=True)
    ]
    time_step = layout.spacing.along(layout.folded).attrs  # which the axis lacks if others are folded into it
    root.attrs.update(
        ome={**_multiscales(layout, "maps"), "omero": {"channels": channels}},
        dyesplit={"units": layout.units, "t": layout.folded, "flags": FLAG_MEANINGS, **time_step},
    )
    label.attrs["ome"] = {**_multiscales(layout, "flags"), "image-label": {"source": {"image": "../../"}}}


class _ZarrLevel:
    """One array of the pyramid, without the axes of length 1 that the image never had."""

    def __init__(self, group: zarr.Group, layout: Layout, depth: int, channels: int, dtype: str) -> None:
        self.kept = _kept_axes(layout)
        # A coarser level is added to, and would gather the errors of rounding.
        self.as_stored = np.asarray if depth else layout.as_stored
        height, width = layout.levels[depth]
        # A chunk that is written in parts is compressed again for each, so chunks follow the pieces.
        rows, columns = (side if side < 2 * CHUNK else CHUNK for side in layout.piece)
        self.array: Any = group.create_array(
            str(depth),
            shape=tuple(compress((layout.size_t, channels, layout.size_z, height, width), self.kept)),
            chunks=tuple(compress((1, 1, 1, min(rows, height), min(columns, width)), self.kept)),
            dtype=dtype,
            fill_value=0,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),  # five times Zstandard's speed on maps
            config={"write_empty_chunks": True},  # none is given, and looking for them is slow
            dimension_names=tuple(compress(_AXIS_TYPES, self.kept)),
        )
        self.peaks = np.zeros(channels)  # viewers want each channel's range

    def __getitem__(self, window: Window) -> Any:
        return self.array[tuple(compress(window, self.kept))]

    def __setitem__(self, window: Window, values: Array) -> None:
        self.array[tuple(compress(window, self.kept))] = self.as_stored(values)
        self.peaks[window[1]] = max(self.peaks[window[1]], values.max())

    def settle(self, t: int, z: int, rows: slice, columns: slice) -> None:
        """Nothing waits to be written."""


def _kept_axes(layout: Layout) -> tuple[bool, ...]:
    return bool(layout.folded), True, "z" in layout.stack, True, True


def _multiscales(layout: Layout, name: str) -> dict[str, Any]:
    axes = [{"name": axis, "type": _AXIS_TYPES[axis]} for axis in compress(_AXIS_TYPES, _kept_axes(layout))]
    steps = layout.steps
    for axis in axes:
        if axis["name"] in steps:
            axis["unit"] = UNITS[axis["name"]]
    full = np.array([steps.get(axis["name"], 1.0) for axis in axes])
    datasets = []
    for depth in range(len(layout.levels)):
        scale = np.append(full[:-2], full[-2:] * SHRINK**depth)
        placing = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": ((scale - full) / 2).tolist()},
        ]
        datasets.append({"path": str(depth), "coordinateTransformations": placing})
    return {"version": _VERSION, "multiscales": [{"name": name, "axes": axes, "datasets": datasets}]}
