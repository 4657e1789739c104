"""`fit` and `unmix`: from images and whatever the user knows to a Model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np

from dyesplit.api.refitting import fit_images, missed_places, unmix_again, unmix_once
from dyesplit.api.request import Request
from dyesplit.docstrings import documented_with
from dyesplit.errors import InputError
from dyesplit.inputs.knowledge import DyeNames
from dyesplit.kernels import single_threaded_blas
from dyesplit.methods.interface import Method
from dyesplit.model.model import Model
from dyesplit.model.result import Result
from dyesplit.vocabulary import Progress

_KEYWORDS = """
modality : {"fluorescence", "brightfield"}
    Whether dyes add light, or stains absorb it.
n_dyes : int, optional
    How many dyes there are, with any known ones, and without autofluorescence or artifacts. By default
    they are counted.
dyes : str, sequence of str, or mapping, optional
    Their names, as a list or with commas, which guide the fit where the catalogue has them. Without
    `n_dyes`, these and the known ones are all there are, except that every separate channel keeps a dye of
    its own. A mapping also says which band is each dye's own, by its index or its label in the file:
    ``{"DAPI": 0, "GFP": "Ch2", "autofluorescence": 2}``, or as text, "DAPI=0, GFP=Ch2". The band of
    "autofluorescence" shows only that.
known : mapping, DataArray or path, optional
    Name to a (band,) spectrum or to (n, band) sample spectra, of any scale; or a result's `spectra`; or a
    table's path. The name "autofluorescence" gives a component of that kind.
controls : mapping, optional
    Name to an image of that dye alone, or "autofluorescence" to an unstained one; or to a list of such
    images. Each spectrum is learnt first, and then treated as known.
method : str or Method, default "auto"
    A name from `dyesplit.methods.METHODS`, or an object with settings, such as `Tbcr(sparsity=0.7)`.
solver : {"nnls", "least-squares", "weighted"}, optional
    How maps are made from the spectra; by default the method chooses. Naming one replaces a method's own
    maps.
mask : array_like of shape (y, x), or path, optional
    True where the image counts. Other pixels are left out, are flagged, and have maps of 0.
    A slide's may be of any scale. It may also be GeoJSON, ImageJ ROIs, or a folder with a file for
    each image.
offset : float, array_like of shape (band,), or image, optional
    Fluorescence only: the reading with no light, in the image's units. A dark frame of the same size
    corrects each pixel.
white : float, array_like of shape (band,), or image, optional
    Brightfield only: the reading through bare glass, in the image's units. A white image of the same size
    also evens out the light.
band_axis : int or str, optional
    The axis of the bands, where the image does not say.
wavelengths : array_like of shape (band,), optional
    The bands' centres in nm, with NaN for a band that has none, where the image does not say.
progress : callable, optional
    Called with a stage's name and the share of it that is done, from 0 to 1. It stops the work by raising
    `Cancelled`.
"""


@documented_with(keywords=_KEYWORDS)
@single_threaded_blas()
def fit(
    images: Any,
    modality: str,
    *,
    n_dyes: int | None = None,
    dyes: DyeNames | None = None,
    known: Any = None,
    controls: Mapping[str, Any] | None = None,
    method: str | Method | None = "auto",
    solver: str | None = None,
    mask: Any = None,
    offset: Any = None,
    white: Any = None,
    band_axis: int | str | None = None,
    wavelengths: Any = None,
    progress: Progress | None = None,
) -> Model:
    """Learn the spectra of one image, or of several together.

    Only a bounded sample of the pixels is used, so the images may be of any size and number.

    Parameters
    ----------
    images : path, DataArray, or NumPy or Dask array, or a list of them
        Each is (band, ..., y, x), or has its bands along `band_axis`. All must have the same bands.
    {keywords}

    Returns
    -------
    Model
        The spectra, with all that it takes to make the maps of any image with these bands.

    Raises
    ------
    InputError
        If an image or a keyword cannot be used. The message names the cause and the remedy.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> image = simulate.rgb_slide(size=96).image
    >>> model = dyesplit.fit([image[:, :48], image[:, 48:]], "brightfield", dyes="H&E")
    >>> model.names
    ('hematoxylin', 'eosin')
    >>> model.apply(image).maps.shape
    (2, 96, 96)
    """
    request = Request.checked(
        modality,
        n_dyes,
        dyes,
        known,
        controls,
        method,
        solver,
        mask,
        offset,
        white,
        band_axis,
        wavelengths,
        progress,
    )
    if isinstance(images, Iterator | ValuesView):
        images = list(images)
    elif isinstance(images, str) or not isinstance(images, Sequence):
        images = [images]
    if not images:
        raise InputError("there are no images to fit; give at least one")
    return fit_images(request, request.opened(images[0]), images).model


@documented_with(keywords=_KEYWORDS)
@single_threaded_blas()
def unmix(
    image: Any,
    modality: str,
    *,
    n_dyes: int | None = None,
    dyes: DyeNames | None = None,
    known: Any = None,
    controls: Mapping[str, Any] | None = None,
    method: str | Method | None = "auto",
    solver: str | None = None,
    mask: Any = None,
    offset: Any = None,
    white: Any = None,
    band_axis: int | str | None = None,
    wavelengths: Any = None,
    progress: Progress | None = None,
    denoise: bool = False,
) -> Result:
    """Learn an image's spectra and make its maps.

    If the whole image shows a colour that the sample missed, those places are added and it is fitted again.
    To see that, a lazy image of up to 1 GiB is read through once.

    Parameters
    ----------
    image : path, DataArray, or NumPy or Dask array
        Of shape (band, ..., y, x), or with its bands along `band_axis`. It is never modified.
    {keywords}
    denoise : bool, default False
        Whether to take noise out of the maps, using each pixel's neighbours in y, x, z and t.
        Measures are not affected.

    Returns
    -------
    Result
        With (component, band) `spectra`, and (component, ..., y, x) `maps` in counts or optical density. The
        maps are lazy if the image is.

    Raises
    ------
    InputError
        If an image or a keyword cannot be used. The message names the cause and the remedy.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> image = simulate.cells(dyes=["DAPI", "AF488"], bands=8, size=64).image
    >>> result = dyesplit.unmix(image, "fluorescence", dyes="DAPI, AF488")
    >>> result.names
    ('DAPI', 'AF488')
    >>> result.spectra.shape, result.maps.shape
    ((2, 8), (2, 64, 64))
    """
    request = Request.checked(
        modality,
        n_dyes,
        dyes,
        known,
        controls,
        method,
        solver,
        mask,
        offset,
        white,
        band_axis,
        wavelengths,
        progress,
    )
    if isinstance(image, list | tuple) and not all(np.ndim(band) == 2 for band in image):
        raise InputError("unmix takes one image; give a list to fit, then apply its model to each")
    image = request.opened(image)
    result, may_have_missed = unmix_once(request, image, denoise=denoise)
    missed = missed_places(result) if may_have_missed else []
    return unmix_again(request, image, result, missed) if missed else result
