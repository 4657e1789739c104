"""TIFF and its dialects."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import tifffile

from dyesplit.io.pixels import whole
from dyesplit.io.series import Series


def open_series(path: Path) -> list[Series]:
    with tifffile.TiffFile(path) as tiff:
        first = tiff.series[0]
        pixels = whole(partial(tifffile.imread, path), first.shape, first.dtype)
        return [
            Series(pixels, first.axes, is_rgb=first.axes.endswith("S") and first.keyframe.photometric != 1)
        ]
