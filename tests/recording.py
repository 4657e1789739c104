"""Small images of four dyes whose truth is plain, for tests that must not depend on how spectra are found."""

import numpy as np
import xarray as xr
from scipy import ndimage

import dyesplit

OFFSET = 100
NAMES = ("a", "b", "c", "d")
SPECTRA = np.exp(-0.5 * ((np.arange(8) - np.array([[0], [2], [7], [5]])) / 0.8) ** 2)


def cells(count, size=96, seed=0):
    """(count, size, size) maps of round cells, with up to 600 photons."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((size, size))
    maps = np.zeros((count, size, size))
    for plane in maps:
        for row, column in rng.uniform(0, size, (size**2 // 700, 2)):
            plane[np.hypot(y - row, x - column) < 5] = rng.uniform(240, 600)
    return ndimage.gaussian_filter(maps, (0, 0.8, 0.8))


def recorded(maps, seed=0, spectra=SPECTRA):
    """What a camera gives for (component, y, x) or (component, t, y, x) maps."""
    rng, light = np.random.default_rng(seed), np.tensordot(np.transpose(spectra[: len(maps)]), maps, 1)
    pixels = rng.normal(rng.poisson(light) + OFFSET, 2).round().astype("u2")
    return xr.DataArray(pixels, dims=("band", *"t"[: light.ndim - 3], "y", "x"))


def fitted(image, spectra=SPECTRA[:3], names=NAMES[:3], offset=OFFSET):
    known = dict(zip(names, spectra, strict=True))
    return dyesplit.fit(image, "fluorescence", known=known, n_dyes=len(known), offset=offset)
