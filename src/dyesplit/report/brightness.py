"""The amounts that are shown brightest, in one image or throughout a batch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dyesplit.report.preview import Preview
from dyesplit.vocabulary import Array

ABSENT_LEVEL = 0.04  # of its scale: the most that an absent dye's noise reaches
DENSEST = 1.2  # optical density, past which a stain's scale would follow folds and dirt
FAINTEST = 0.04  # of the brightest component's limit: the least that another's is


class Limits(NamedTuple):
    maps: list[float]  # one for each component
    recorded: float  # of the bands' mixed colour


def limits_of(previews: Iterable[Preview]) -> Limits | None:
    """One scale for all these images of one model, or None if there are none.

    A dye's limit comes from the images that have it. One that all lack stays dark, and is not stretched into
    noise.
    """
    tops, present, recorded = [], [], []
    for preview in previews:
        levels = np.array([bright_level(each) for each in preview.maps])
        if preview.model.modality.is_density:
            levels = np.minimum(
                levels, DENSEST / np.abs(preview.model.spectra_as_exposed).max(axis=1).clip(1e-9)
            )
        tops.append(levels)
        present.append(preview.result.present)
        is_signal = not preview.model.modality.has_true_colour and preview.signal.colour.size
        recorded.append(bright_level(preview.signal.colour) if is_signal else 0.0)
    if not tops:
        return None
    is_there, anywhere = np.array(present, bool), np.max(tops, axis=0)
    brightest = anywhere.max(initial=0)
    limits = np.where(
        is_there.any(axis=0),
        np.maximum(np.max(tops, axis=0, where=is_there, initial=0), FAINTEST * brightest),
        np.maximum(anywhere / ABSENT_LEVEL, brightest),
    )
    return Limits([_rounded(limit) for limit in limits], _rounded(max(recorded)))


def own_limits(preview: Preview) -> Limits:
    limits = limits_of([preview])
    assert limits
    return limits


def bright_level(values: Array) -> float:
    """A level above nearly all values, and near enough to a small bright spot's."""
    sample = values.ravel()[:: values.size // 20000 | 1]
    rank = sample.size - 1 - sample.size // 500
    spots = np.minimum(values[1:], values[:-1]).max(initial=0)  # a lone hot pixel is no spot
    return float(max(np.partition(sample, rank)[rank], spots / 2))


def _rounded(limit: float) -> float:
    """To the three figures that a colour bar states, so that it states them exactly."""
    return float(f"{limit:.3g}") or 1.0
