"""normalizer.json: the stains, and how they look in the target."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from dyesplit.io.versioned import VersionedFormat
from dyesplit.normalize.appearance import Appearance
from dyesplit.normalize.stains import MOST_STAINS, Stains
from dyesplit.normalize.tissue import FULL_SCALE
from dyesplit.vocabulary import Array

FORMAT, FORMAT_VERSION = "dyesplit normalizer", 1
_FILE = VersionedFormat(FORMAT_VERSION, "normaliser", "no normaliser", "normalizer.json", FORMAT)
_FAINTEST = 1e-6
_DENSEST = 10  # past the length of any 8-bit pixel's density


def to_json(stains: Stains, target: Appearance) -> str:
    arrays = {"usual_colours": stains.colours, "other_colours": stains.other_colours, **vars(target)}
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, "names": stains.names}
    content |= {key: values.tolist() for key, values in arrays.items()}
    return json.dumps(content, indent=1) + "\n"


def load(path: Path) -> tuple[Stains, Appearance]:
    return _FILE.load(path, _checked)


def _checked(content: dict[str, Any]) -> tuple[Stains, Appearance]:
    content = {"peak": _FAINTEST} | content  # without one, no image counts as crowded
    names = tuple(map(str, content["names"]))
    if not 1 <= (count := len(names)) <= MOST_STAINS:
        raise ValueError(f"it has {count} stains")

    def values(key: str, shape: tuple[int, ...], low: float, high: float) -> Array:
        array = np.array(content[key], float)
        if array.shape != shape or not (low <= array.min() and array.max() <= high):
            raise ValueError(f"{key} is out of range")
        if array.ndim == 2 and not np.allclose(np.linalg.norm(array, axis=1), 1, atol=0.01):
            raise ValueError(f"{key} are not of length 1")
        return array

    others = len(content["other_colours"])
    other_colours = values("other_colours", (others, 3), 0, 1) if others else np.empty((0, 3))
    return Stains(names, values("usual_colours", (count, 3), 0, 1), other_colours), Appearance(
        values("white", (3,), 1, FULL_SCALE + 1),
        values("colours", (count, 3), -1, 1),
        values("strengths", (count,), _FAINTEST, _DENSEST),
        values("presence", (count,), 0, 1),
        values("peak", (), _FAINTEST, _DENSEST),
    )
