"""A model whose crosstalk the user has changed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dyesplit.identify.verdict import unjudged
from dyesplit.model.model import Model, Settled
from dyesplit.model.provenance import Origin
from dyesplit.report.wording import listed
from dyesplit.vocabulary import Array


def with_crosstalk(model: Model, percents: dict[str, Array]) -> Model:
    """The model with these dyes' (band,) rows of its crosstalk table, or the same one if there are none.

    Each map depends on every spectrum, so no component stays reliable. Doubts about the other dyes stand.
    """
    if not percents:
        return model
    spectra = model.spectra.copy()
    for name, row in percents.items():
        spectra[model.names.index(name)] = row / np.max(row)
    reason = f"the crosstalk of {listed(list(percents))} was set by hand"
    verdicts = tuple(
        old if old.reliable is False and name not in percents else replace(new, reason=reason)
        for name, old, new in zip(model.names, model.verdicts, unjudged(spectra, "known"), strict=True)
    )
    start = "given" if model.method == "known" else f"fitted by the method {model.method}"
    return replace(
        model,
        components=replace(model.components, spectra=spectra),
        method="known",
        settings={},
        judge=Settled(verdicts),
        summarise=Settled(model.reference and replace(model.reference, is_judged=False)),
        origin=Origin(
            images=model.origin.images,
            is_baseline_given=model.origin.is_baseline_given,
            evens_light=model.origin.evens_light,
            source=f"The spectra were {start}, and then {reason}",
        ),
    )
