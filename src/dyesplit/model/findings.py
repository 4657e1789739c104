"""An image's verdict: the model's, with all that the image itself says against it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from dyesplit.identify.verdict import GIVEN, Verdict, doubted
from dyesplit.io.placement import Placement
from dyesplit.measure.colours import Unexplained
from dyesplit.measure.mixing import Mixing
from dyesplit.measure.presence import Showing
from dyesplit.measure.survey import Observed
from dyesplit.measure.units import unit_factors
from dyesplit.model.adapted import AdaptedModel
from dyesplit.model.mismatch import mismatches
from dyesplit.vocabulary import Places

# Shares of a component's amount in the fitted images:
NEGLIGIBLE, AS_FITTED = 0.05, 0.25
NEWLY_THERE = 3.0  # times the amount that a dye read in fitted images that lacked it
# Shares of the image's signal from which a colour that the model lacks is a reason for doubt:
SHADE, FIXED_STAIN_SHADE = 0.02, 0.1  # one that may be a known dye's
RGB_COLOUR = 0.003  # any in RGB, where ink and blood look like stains

MATERIAL = 0.1  # share of a total
INCOMPLETE = 0.02  # share of the pixels


class Findings(NamedTuple):
    """What a whole image shows."""

    present: tuple[bool, ...]
    verdicts: tuple[Verdict, ...]
    new_dye: str | None  # how it plainly shows a dye that the fitted images did not, if it does
    unexplained: Places  # whose colour the model lacks, the plainest first


def findings_of(model: AdaptedModel, image: xr.DataArray, observed: Observed, mixing: Mixing) -> Findings:
    """Weigh what was `observed` of an image that the model is adapted to."""
    rows = range(len(model.components.names))
    totals = np.array([each.mean for each in observed.showings]) * observed.sound + observed.in_saturated
    is_clipped = observed.in_unsolved > MATERIAL * np.abs(totals)
    may_be_clipped = observed.maybe_unsolved > MATERIAL * np.abs(totals)
    present, verdicts = [], []
    for row in rows:
        is_there, verdict = _presence(model, row, observed, is_clipped[row])
        present.append(is_there)
        verdicts.append(verdict)

    settings = [*mismatches(model.instrument, image), *_baseline_doubts(model, observed, mixing, present)]
    doubts, new_dye = [*settings, *_missing_data(observed)], None
    if unfitted := [
        model.components.names[row] for row in rows if present[row] and not _was_fitted(model, row)
    ]:
        new_dye = f"holds {' and '.join(unfitted)}, which the fitted images lacked"
        doubts.append(f"this image {new_dye}: fit again with it")
    # Another offset or other channels would explain any misfit, and have another remedy.
    unexplained = None if settings else observed.unexplained
    if unexplained and _matters(unexplained, model):
        sign, reference = _describe(unexplained, image), model.reference
        doubts.append(f"this image {sign}: {_remedy_for_colour(model)}")
        if unexplained.is_plain and reference and (reference.is_judged or not len(reference.residuals)):
            new_dye = new_dye or sign

    for row in rows:
        if model.components.kinds[row] != "artifact":
            own = _saturation_doubts(model, row, observed, present[row], may_be_clipped[row])
            verdicts[row] = doubted(verdicts[row], [*doubts, *own])
    places = unexplained.places if unexplained else []
    return Findings(tuple(present), tuple(verdicts), new_dye, places)


def _matters(unexplained: Unexplained, model: AdaptedModel) -> bool:
    if unexplained.is_plain:
        return unexplained.share > RGB_COLOUR * model.instrument.is_rgb
    is_fixed_stain = model.instrument.modality.is_density and not model.reference
    return unexplained.share > (FIXED_STAIN_SHADE if is_fixed_stain else SHADE)


def _remedy_for_colour(model: AdaptedModel) -> str:
    word = model.instrument.modality.dye_word
    if model.method == "known":  # nothing was fitted
        return f"it may hold another {word}, or not suit the fixed spectra; estimate them, naming them all"
    return f"it may hold another {word}, or have other settings; fit again with it, naming them all"


def _was_fitted(model: AdaptedModel, row: int) -> bool:
    return model.components.present[row] or bool(model.reference and model.reference.is_given[row])


def _presence(model: AdaptedModel, row: int, observed: Observed, is_clipped: bool) -> tuple[bool, Verdict]:
    """Whether a component is there, and its verdict as far as that goes."""
    name, verdict, showing = model.components.names[row], model.verdicts[row], observed.showings[row]
    unit = unit_factors(model.components.spectra, model.qupath_units)[row]
    fitted = None if model.reference is None else float(unit * model.reference.amounts[row])
    if model.components.kinds[row] == "artifact" or not observed.sound:
        return model.components.present[row], verdict
    if not model.components.present[row]:
        if showing.is_plain and showing.highest > NEWLY_THERE * (fitted or 0):
            return True, replace(verdict, reliable=True, reason=GIVEN)
        return False, verdict
    trace = max(showing.trace, showing.mean * showing.is_mean_raised)
    if showing.is_plain or is_clipped or trace > AS_FITTED * (fitted or 0):
        return True, verdict
    if fitted is not None and showing.highest >= AS_FITTED * fitted > 0:
        return True, doubted(verdict, [f"{name} hardly stands out from the noise and the other signals here"])
    return False, _absence(name, verdict, showing, fitted)


def _absence(name: str, verdict: Verdict, showing: Showing, fitted: float | None) -> Verdict:
    if showing.is_mean_raised or showing.trace > NEGLIGIBLE * (fitted or 0):
        reason = (
            f"{name} is faint or absent here, as its trace could be the others' leak: compare with a control"
        )
        return replace(verdict, reliable=False, reason=reason)
    if verdict.reliable is False:
        return replace(verdict, reason=f"{name} was not found in this image, but {verdict.reason}")
    return replace(verdict, reliable=True, reason=f"{name} is not in this image")


def _baseline_doubts(
    model: AdaptedModel, observed: Observed, mixing: Mixing, present: list[bool]
) -> Iterator[str]:
    means = np.array([each.mean for each in observed.showings])
    is_moved = np.abs(mixing.unmixing @ observed.baseline_error) > MATERIAL * np.abs(means)
    if model.instrument.modality_doubt:
        yield model.instrument.modality_doubt
        return
    word, option = model.instrument.modality.baseline_word, model.instrument.modality.baseline_option
    if (is_moved & np.array(present, bool) & ~model.components.signed).any():
        yield (
            f"this image's emptiest part contradicts the {word} that was used, which shifts every amount: "
            f"give its own as {option} (--{option})"
        )
    elif not model.instrument.is_baseline_known:
        yield (
            f"no part of the image is empty, so the {word} is a guess, which shifts every amount: "
            f"give it as {option} (--{option})"
        )


def _missing_data(observed: Observed) -> Iterator[str]:
    measured = observed.sound + observed.saturated
    if not measured:
        yield "no pixel of this image could be measured: check the image and the mask"
    elif (share := observed.incomplete / (measured + observed.incomplete)) > INCOMPLETE:
        yield f"{share:.0%} of the pixels lack a band and are left out: check the file, or mask them"


def _saturation_doubts(
    model: AdaptedModel, row: int, observed: Observed, is_present: bool, is_clipped: bool
) -> Iterator[str]:
    name, remedy = (
        model.components.names[row],
        "stain more lightly" if model.instrument.modality.is_density else "lower the exposure",
    )
    if is_present and is_clipped:
        yield f"much of {name} may be in saturated pixels, so its amounts are lower bounds: {remedy}"
    elif not is_present and observed.unsolved[row] > MATERIAL * (observed.sound + observed.saturated):
        yield f"{name} could be hidden in the saturated pixels: {remedy}"


def _describe(unexplained: Unexplained, image: xr.DataArray) -> str:
    *plane, row, column = unexplained.places[0]
    placement = Placement.of(image)
    position = *plane, int(placement.rows[row]), int(placement.columns[column])  # in the full image
    place = ", ".join(f"{axis} = {at}" for axis, at in zip(image.dims[1:], position, strict=True))
    share = f"{unexplained.share:.0%}" if unexplained.share >= 0.01 else "under 1%"
    return f"has a colour that the model lacks, in {share} of its signal, as at {place}"
