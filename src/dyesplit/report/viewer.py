"""What the page's script needs to paint any part of the image, and to tell a pixel's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from dyesplit.report.pictures import FLAGS, Pictures
from dyesplit.report.rendering import base64
from dyesplit.vocabulary import Array

WIDE_RANGE = 6  # times a scale's limit; a plane that reaches past that needs more than 8 bits


class Plane(NamedTuple):
    """Codes from 0 to `levels`, each of which stands for low + (high - low) * (code / levels)**2."""

    data: str  # each row less the one above, deflated, in base 64
    levels: int = 255
    low: float = 0.0
    high: float = 1.0


def planes_of(pictures: Pictures, backdrop: Array | None) -> dict[str, Plane]:
    """By name: the maps and the dyes' own channels; and as plain bytes, any flags and backdrop."""
    preview, limits = pictures.preview, pictures.limits.maps
    planes = {f"map {row}": _coded(values, limits[row]) for row, values in enumerate(preview.maps)}
    for row, (band, _, factor) in preview.channels.items():
        planes[f"band {band}"] = _coded(preview.signal.bands[band], limits[row] * factor)
    if preview.flags.any():
        planes["flags"] = Plane(_packed(preview.flags))
    if backdrop is not None:
        planes["backdrop"] = Plane(_packed(backdrop))
    return planes


def description(parts: Mapping[str, Pictures]) -> dict[str, Any]:
    """All but the planes, of the whole field and then of each close-up."""
    whole = next(iter(parts.values()))
    preview = whole.preview
    return {
        "name": str(preview.result.image.name or "dyesplit"),
        "units": preview.model.units,
        "pixelSize": float(preview.result.image.attrs.get("pixel_size_um") or 0),
        "components": [
            {
                "name": whole.name(row),
                "colour": whole.colours[row],
                "low": bar.low,
                "high": bar.high,
                "table": base64(bar.colours.tobytes()),
                "band": preview.channels[row].band if row in preview.channels else None,
            }
            for row, bar in enumerate(whole.bars)
        ],
        "flags": {flag.value: name for flag, (name, _) in FLAGS.items()},
        "parts": [
            {
                "title": title,
                **part.preview.window._asdict(),
                **dict(zip(("rows", "columns"), part.preview.flags.shape, strict=True)),
            }
            for title, part in parts.items()
        ],
    }


def _coded(values: Array, limit: float) -> Plane:
    """The steps grow as the square root of the values, as shot noise does."""
    low, high = float(values.min()), float(values.max())
    levels, dtype = (255, "u1") if high - low <= WIDE_RANGE * limit else (2**12 - 1, "<u2")
    codes = values - low
    np.sqrt(codes, out=codes)
    codes *= levels / ((high - low) ** 0.5 or 1)
    codes += 0.5
    return Plane(_packed(codes.astype(dtype)), levels, low, high)


def _packed(codes: Array) -> str:
    differences = codes.copy()
    differences[1:] -= codes[:-1]
    return base64(imagecodecs.deflate_encode(differences.tobytes(), level=1))
