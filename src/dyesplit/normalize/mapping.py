"""A fixed change of colour, which takes each pixel from its own value alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dyesplit.errors import InputError
from dyesplit.kernels import grain_for, in_parallel, kernel
from dyesplit.normalize.images import bands_last, changed, is_several, labelled, planes_of
from dyesplit.normalize.tissue import FULL_SCALE
from dyesplit.vocabulary import Array, Progress, silent

GLASS_DENSITY = 0.008  # up to about this, a value is the noise of glass, which is not amplified
BLACK_DENSITY = 1.5  # the change stops growing here, so that black stays black


@dataclass(frozen=True, eq=False)
class StainMapping:
    """One change of colour for every pixel of a slide, as `StainNormalizer.mapping_for` gives it.

    It is a plain callable that can be pickled. A tile comes out exactly as it does within its slide.

    Parameters
    ----------
    source_white, target_white : ndarray of shape (3,)
        The red, green and blue of bare glass, before and after, from 0 to 255.
    matrix : ndarray of shape (3, 3)
        A pixel's new optical density is its old one, as a row, times this.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit import StainMapping
    >>> darker = StainMapping(np.full(3, 240), np.full(3, 250), 2 * np.eye(3))
    >>> darker(np.array([[[240, 240, 240], [192, 96, 192]]], np.uint8)).tolist()
    [[[250, 250, 250], [160, 40, 160]]]
    """

    source_white: Array
    target_white: Array
    matrix: Array

    def transform(self, image: Any) -> Any:
        """The image in its new colours. Calling the mapping does the same.

        Parameters
        ----------
        image : ndarray of shape (y, x, 3), or any form that `StainNormalizer.transform` takes
            8-bit RGB.

        Returns
        -------
        ndarray of shape (y, x, 3), or the form that was given
            A lazy slide stays lazy.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit import StainMapping
        >>> whiter = StainMapping(np.full(3, 240), np.full(3, 250), np.eye(3))
        >>> int(whiter.transform(np.full((4, 8, 8, 3), 240, np.uint8)).min())
        250
        """
        return changed(image, partial(recoloured, self))

    def __call__(self, image: Any) -> Any:
        return self.transform(image)

    def write(
        self,
        image: Any,
        path: str | PathLike[str],
        *,
        lossless: bool = False,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> None:
        """Write one image in its new colours as a tiled, pyramidal RGB OME-TIFF, a few chunks at a time.

        Parameters
        ----------
        image : path, DataArray, or array of shape (y, x, 3)
            8-bit RGB, of any size. Its pixel size is kept.
        path : str or path-like
            The file to write, ending in .ome.tif. It appears whole or not at all.
        lossless : bool
            Compress with Deflate. By default, an image past 2048 pixels a side is compressed with JPEG.
        overwrite : bool
            Replace a file of that name.
        progress : callable, optional
            Called with a stage's name and the share of it that is done. It may raise `Cancelled`.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> target, slide = (simulate.scanned_tile(seed=seed).image for seed in (1, 2))
        >>> dyesplit.StainNormalizer("H&E").fit(target).mapping_for(slide).write(slide, "slide.ome.tif")
        >>> dyesplit.read("slide.ome.tif").shape
        (3, 256, 256)
        """
        from dyesplit.io.spacing import Spacing
        from dyesplit.normalize.slides import write_slide

        if is_several(image):
            raise InputError("a file takes one image; write each to a path of its own")
        image, path = labelled(image), Path(path)
        if path.suffix.lower() not in (".tif", ".tiff"):
            raise InputError(f"cannot write a slide to {path.name}; end the name in .ome.tif")
        spacing = Spacing.of(image) if hasattr(image, "dims") else Spacing()
        write_slide(
            path, planes_of(image), self, spacing, lossless=lossless, overwrite=overwrite, progress=progress
        )

    @cached_property
    def _factors(self) -> Array:
        """(band, value, band): what each value multiplies each band of the outcome by."""
        density = np.log10(np.reshape(self.source_white, (3, 1)) / np.arange(FULL_SCALE + 1).clip(0.1))
        stained = density.clip(0, BLACK_DENSITY)
        stained *= stained**2 / (stained**2 + GLASS_DENSITY**2)
        same = np.eye(3)[:, None]
        exponents = density[..., None] * same + stained[..., None] * (self.matrix[:, None] - same)
        exponents[0] -= np.log10(self.target_white)
        return np.asarray(10**-exponents, np.float32)


def recoloured(mapping: StainMapping, planes: Any) -> Any:
    """`mapping.transform` for (3, y, x) planes."""
    if not isinstance(planes, np.ndarray):
        meta = np.empty((0, 0, 0), np.uint8)
        return planes.rechunk({0: 3}).map_blocks(partial(recoloured, mapping), meta=meta)
    values, factors = np.ascontiguousarray(bands_last(planes)).reshape(-1), mapping._factors
    values.flags.writeable = False  # of this view alone: one compiled kernel then serves all arrays
    result = np.empty_like(values)

    def recolour(start: int, stop: int) -> None:
        _recolour(values[3 * start : 3 * stop], factors, result[3 * start : 3 * stop])

    in_parallel(recolour, len(values) // 3, grain=grain_for(1))
    return result.reshape(*planes.shape[1:], 3).transpose(2, 0, 1)


@kernel
def _recolour(values: Array, factors: Array, result: Array) -> None:
    """Densities add, so transmittances multiply, and no pixel needs a logarithm or a power."""
    for at in range(0, len(values), 3):
        red, green, blue = values[at], values[at + 1], values[at + 2]
        for band in range(3):
            level = factors[0, red, band] * factors[1, green, band] * factors[2, blue, band]
            result[at + band] = np.uint8(min(level + np.float32(0.5), np.float32(FULL_SCALE)))
