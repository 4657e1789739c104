"""A photograph of the same field, to lay the dyes over."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io import read_plane
from dyesplit.report.brightness import bright_level
from dyesplit.report.preview import Preview
from dyesplit.vocabulary import Array

BRIGHTEST = 150  # of 255, so that the dyes stand out


def checked_photograph(given: str | Path | Array, shape: tuple[int, ...]) -> Array:
    """A path or array as (y, x) or (y, x, colour), if it has the proportions of a (..., y, x) image."""
    photograph = read_plane(given, use_palette=True) if isinstance(given, str | Path) else np.asarray(given)
    (height, width), own = shape[-2:], photograph.shape
    if photograph.ndim not in (2, 3) or abs(own[0] * width - own[1] * height) > 0.02 * own[0] * width:
        raise InputError(
            f"a photograph of shape {own} does not cover an image of {height} x {width} pixels; "
            "crop it to the same field"
        )
    return photograph


def dimmed(photograph: Array) -> Array:
    """In 8-bit grey."""
    grey = np.nan_to_num(
        np.atleast_3d(photograph)[..., :3].mean(axis=2, dtype=np.float32), posinf=0, neginf=0
    )
    grey -= grey.min()
    return np.asarray(BRIGHTEST * (grey / (bright_level(grey) or 1.0)).clip(0, 1), np.uint8)


def grey_backdrop(photograph: Array, preview: Preview) -> Array:
    """The pixels of a `dimmed` photograph that lie under a preview's."""
    window, whole = preview.window, preview.result.flags.shape[-2:]
    places = (
        ((start + np.arange(count) * length / count) * own / size).astype(int)
        for start, length, count, own, size in zip(
            (window.y, window.x),
            (window.height, window.width),
            preview.flags.shape,
            photograph.shape,
            whole,
            strict=True,
        )
    )
    return photograph[np.ix_(*places)]
