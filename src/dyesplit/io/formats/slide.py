"""MRXS and DICOM whole-slide images, through OpenSlide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

import numpy as np
import openslide

from dyesplit.errors import InputError
from dyesplit.io.faults import damaged, decoding
from dyesplit.io.formats.slide_files import dicom_files, mrxs_folder
from dyesplit.io.pixels import Pixels, Shape, Window, blocks, share_out
from dyesplit.io.series import Series
from dyesplit.io.spacing import Spacing
from dyesplit.io.units import micrometres
from dyesplit.vocabulary import Array

BLOCK = 256  # OpenSlide interpolates between a level's pixels, so each is always read from the same corner


def open_series(path: Path) -> list[Series]:
    """The scanned rectangle of the slide, which is also what QuPath shows."""
    path, opening = dicom_files(path)[0] if path.is_dir() else path, uuid4().hex
    try:
        slide = _opened(path, opening)
    except openslide.OpenSlideUnsupportedFormatError as error:
        if path.suffix.lower() == ".mrxs":
            remedy = f"keep its folder {mrxs_folder(path).name} beside it, and its ending in lower case"
        else:
            remedy = "DICOM must be a tiled whole-slide image; convert any other to TIFF"
        raise InputError(f"OpenSlide does not take it for a slide; {remedy}") from error
    except openslide.OpenSlideError as error:
        raise InputError(f"OpenSlide cannot open it ({error}); copy all its files, or export it") from error
    facts = slide.properties
    if "FLUORESCENCE" in facts.get("mirax.GENERAL.SLIDE_TYPE", ""):
        raise InputError("OpenSlide cannot read all channels of a fluorescence MRXS; export it as OME-TIFF")
    whole = zip(("x", "y", "width", "height"), (0, 0, *slide.dimensions), strict=True)
    x, y, width, height = (int(facts.get(f"openslide.bounds-{name}", default)) for name, default in whole)
    levels = []
    for level, factor in enumerate(slide.level_downsamples):
        sizes = np.array([height, width]) * slide.level_dimensions[level][::-1] // slide.dimensions[::-1]
        if sizes.all():
            copy = _Level(path, opening, level, factor, x, y)
            levels.append(Pixels((*sizes.tolist(), 3), np.dtype(np.uint8), (BLOCK, BLOCK, 3), copy))
    spacing = Spacing(*(micrometres(facts.get(f"openslide.mpp-{axis}"), "um") for axis in "xy"))
    return [Series(levels[0], "YXS", spacing=spacing, is_rgb=True, levels=levels[1:])] if levels else []


@dataclass(frozen=True)
class _Level:
    """Copies windows from one level. What was not scanned is 0."""

    path: Path
    opening: str
    level: int
    downsample: float
    x: int  # of the scanned rectangle, at level 0
    y: int

    def __call__(self, window: Window, out: Array) -> None:
        with decoding(openslide.OpenSlideError):
            slide = _opened(self.path, self.opening)

        def copy(overlaps: Sequence[tuple[Shape, Window, Window]]) -> None:
            for (row, column), (rows, columns), in_window in overlaps:
                down, across = (round(index * BLOCK * self.downsample) for index in (row, column))
                corner, size = (self.x + across, self.y + down), (columns.stop, rows.stop)
                try:
                    rgba = np.asarray(slide.read_region(corner, self.level, size))[rows, columns]
                except openslide.OpenSlideError as error:
                    _opened.cache_clear()  # after one error, an open slide gives nothing else
                    raise damaged(str(error)) from error
                for place, band in enumerate(range(3)[window[2]]):  # several times as fast as all at once
                    out[in_window][..., place] = rgba[..., band]

        overlaps = blocks(window[:2], (BLOCK, BLOCK))
        share_out(copy, overlaps, out.nbytes)


@lru_cache(maxsize=2)
def _opened(path: Path, opening: str) -> openslide.OpenSlide:
    """A slide cannot be pickled and is slow to open, so each process keeps one for each `opening`."""
    return openslide.OpenSlide(path)
