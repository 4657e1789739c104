"""Ordinary channels: few bands, of which each dye has its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dyesplit.model.model import Model

MOST_CHANNELS = 8  # more bands are better seen as curves


class Channel(NamedTuple):
    band: int
    label: str
    factor: float  # the signal in this band of one unit of the dye's map


def has_channels(model: Model) -> bool:
    return not model.modality.is_density and len(model.weights) <= MOST_CHANNELS


def own_channels(model: Model) -> dict[int, Channel]:
    """By row, each dye's own band: the one that has its name, or else its strongest."""
    if not has_channels(model):
        return {}
    labels, channels = list(model.crosstalk.columns), {}
    for row, (name, spectrum) in enumerate(zip(model.names, model.spectra_as_exposed, strict=True)):
        band = labels.index(name) if name in labels else int(model.spectra[row].argmax())
        if model.kinds[row] == "dye" and model.used[band] and (name in labels or spectrum.any()):
            channels[row] = Channel(band, labels[band], float(spectrum[band]) if spectrum[band] > 0 else 1.0)
    return channels


def are_distinct(channels: dict[int, Channel]) -> bool:
    """Whether there are any, and no two dyes share one."""
    return len({channel.band for channel in channels.values()}) == len(channels) > 0
