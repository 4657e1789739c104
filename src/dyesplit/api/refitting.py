"""Fitting again where the whole image shows a colour that the sample missed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from dyesplit.api.assembly import Fitted, result_of
from dyesplit.api.controls import known_spectra
from dyesplit.api.learning import learn
from dyesplit.api.request import Request
from dyesplit.api.sampling import sample_all
from dyesplit.inputs.masks import checked_mask
from dyesplit.kernels import single_threaded_blas
from dyesplit.measure.colours import MISFIT
from dyesplit.model.model import Model
from dyesplit.model.result import Result, findings_in
from dyesplit.model.review import may_have_unexplained
from dyesplit.vocabulary import Places

SEARCHED_BYTES = 2**30  # of a lazy image; `unmix` does not read a larger one whole


@single_threaded_blas()
def fit_images(
    request: Request, first: xr.DataArray, images: Sequence[Any], missed: Mapping[int, Places] | None = None
) -> Fitted:
    """Fit images of which the first is already open. `missed` has places to add, by image."""
    sample = sample_all(request, first, images, missed)
    return learn(request, first, sample, known_spectra(request, first, sample), len(images))


def finds_more(refitted: Model, model: Model) -> bool:
    """Whether the added places gave another component, or are now explained. Dirt must not move spectra."""
    assert refitted.reference
    is_explained = (np.linalg.norm(refitted.reference.residuals, axis=1) < MISFIT).all()
    return sum(refitted.present) > sum(model.present) or bool(is_explained)


@single_threaded_blas()
def unmix_once(request: Request, image: xr.DataArray, *, denoise: bool) -> tuple[Result, bool]:
    """An open image's result, and whether more of the image could change the model."""
    fitted = fit_images(request, image, [image])
    may_gain = not (fitted.sample.is_complete or _has_all_stains(request, fitted.model))
    return _result(fitted, request, image, denoise), may_gain


def _has_all_stains(request: Request, model: Model) -> bool:
    """An RGB sample is spread evenly, so only a further stain could be missing from it."""
    return model.is_rgb and bool(request.n_dyes or request.dyes) and all(model.present)


@single_threaded_blas()
def unmix_again(request: Request, image: xr.DataArray, result: Result, missed: Places) -> Result:
    """The result of a fit that has these places too, if that finds more. Or else the same one."""
    if _has_all_stains(request, result.model):
        return result
    fitted = fit_images(request, image, [image], {0: missed})
    return (
        _result(fitted, request, image, result.denoised) if finds_more(fitted.model, result.model) else result
    )


def missed_places(result: Result) -> Places:
    """Places whose colour the model lacks. Every pixel is looked at only if a glance gives cause."""
    if result.image.chunks:
        is_worth_a_pass = result.image.nbytes <= SEARCHED_BYTES
    else:
        is_worth_a_pass = may_have_unexplained(result.model, result.image.values, result.flags.values)
    return findings_in(result).unexplained if is_worth_a_pass else []


def _result(fitted: Fitted, request: Request, image: xr.DataArray, denoise: bool) -> Result:
    return result_of(fitted, request, image, checked_mask(request.mask, image), denoise=denoise)
