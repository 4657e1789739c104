"""The options that act on a slide once its white level is known."""

from __future__ import annotations

from dataclasses import replace

from dyesplit.inputs.tissue import tissue_mask
from dyesplit.model.result import Result
from dyesplit.run.options import RunOptions


def as_asked(result: Result, options: RunOptions) -> Result:
    """The result in the units that the options ask for, and without glass if they skip it."""
    model, image, mask = options.in_units(result.model), result.image, result.mask
    if model is result.model and not options.skip_glass:
        return result
    if options.skip_glass:
        mask = tissue_mask(image, white=model.baseline, within=mask)
    steps = replace(result.steps, has_own_maps=False, skips_glass=options.skip_glass)
    return replace(model.apply(image, mask=mask, white=model.baseline, denoise=options.denoise), steps=steps)
