"""Colour pictures as red, green and blue: palettes applied and alpha recognised."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dyesplit.io.pixels import Pixels, Window
from dyesplit.io.series import Series
from dyesplit.vocabulary import Array


def in_colour(series: Series) -> Series:
    """An indexed picture as RGB. A palette that only tints one band's intensities is not applied."""
    pixels, palette = series.pixels, series.palette
    if palette is None or len(pixels.shape) != 2:
        return series
    steps = np.diff(palette.astype(int), axis=0)
    if (steps >= 0).all() or (steps <= 0).all() or not np.ptp(palette, axis=1).any():
        return series
    coloured = Pixels((*pixels.shape, 3), palette.dtype, (*pixels.grain, 3), partial(_copy, pixels, palette))
    return replace(series, pixels=coloured, axes="YXS", is_rgb=True, levels=())


def _copy(indices: Pixels, palette: Array, window: Window, out: Array) -> None:
    out[...] = palette[:, window[2]][indices.read(window[:2])]


def is_alpha(image: Any, band: int, *, declared: bool = False) -> bool:
    """Whether a band of a (band, ..., y, x) array holds opacity, judged at the image's centre.

    A TIFF's word for it (`declared`) is not enough: libraries label any fourth band as alpha.
    """
    centre = (slice(max(size // 2 - 64, 0), size // 2 + 64) for size in image.shape[-2:])
    values = np.asarray(image[(band, *[0] * (image.ndim - 3), *centre)])
    peak = values.max()
    if peak not in ((1, 255, 65535) if values.dtype.kind == "f" else (255, 65535)):
        return bool(declared and peak == values.min())
    opaque = values == peak
    return bool(opaque.mean() > 0.9 or (opaque | (values == 0)).all())
