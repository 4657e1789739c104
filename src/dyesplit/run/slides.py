"""The options that bear on a slide's white level, or act once it is known."""

from __future__ import annotations

from dataclasses import replace

from dyesplit.inputs.acquisition import GivenBaseline, in_model_order
from dyesplit.inputs.tissue import tissue_mask
from dyesplit.io import as_image
from dyesplit.model.model import Model
from dyesplit.model.result import Result
from dyesplit.run.jobs import Job
from dyesplit.run.options import RunOptions


def with_slides_white(model: Model, job: Job, options: RunOptions) -> Model:
    """A model with no white level takes a region's from the whole slide, as the glass may be elsewhere."""
    if options.region is None or options.white is not None or model.baseline is not None:
        return model
    whole = as_image(replace(options, region=None).read(job.path, job.record.series))
    return model.adapted_to(GivenBaseline(model.modality).evened(in_model_order(whole, model.modality)))


def as_asked(result: Result, options: RunOptions) -> Result:
    """The result in the units that the options ask for, and without glass if they skip it."""
    model, image, mask = options.in_units(result.model), result.image, result.mask
    if model is result.model and not options.skip_glass:
        return result
    if options.skip_glass:
        mask = tissue_mask(image, white=model.baseline, within=mask)
    steps = replace(result.steps, has_own_maps=False, skips_glass=options.skip_glass)
    return replace(model.apply(image, mask=mask, white=model.baseline, denoise=options.denoise), steps=steps)
