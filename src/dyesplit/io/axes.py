"""Which axis holds the bands, and what the others are called."""

from __future__ import annotations

from collections.abc import Sequence

from dyesplit.errors import InputError
from dyesplit.io.pixels import Shape

# The first of these that an image has, with more than one entry, is its band axis.
_SPECTRAL_LABELS = ("band", "bands", "wavelength", "λ", "lambda", "l", "e", "excitation")
_BAND_LABELS = (*_SPECTRAL_LABELS, "c", "channel", "channels", "s", "rgb")
_UNLABELLED = ("?", "i", "q")
_NAMES = {"m": "tile", "r": "tile", "p": "position", "time": "t", "c": "channel", "s": "sample"}


def name_axes(labels: Sequence[str], shape: Shape, band_axis: int | str | None = None) -> list[str]:
    """Distinct names for the axes, in the order given: y, x, band if one is clear, and any others."""
    labels = ["?" if label.lower() in _UNLABELLED else label.lower() for label in labels]
    band = _likely_band(labels, shape) if band_axis is None else _chosen_band(labels, shape, band_axis)
    names = {} if band is None else {band: "band"}
    others = [axis for axis in range(len(shape)) if axis != band]
    if len(others) < 2:
        raise InputError(f"shape {shape} is not an image with bands, which needs the axes band, y and x")
    plane = [axis for label in "yx" for axis in others if labels[axis] == label]
    if len(plane) != 2:
        long = [axis for axis in others if shape[axis] > 1]
        plane = (long if band_axis is None and len(long) > 1 else others)[-2:]
    names |= zip(plane, "yx", strict=True)
    labelled = [_NAMES.get(label, label) for label in labels]
    spare = [name for name in "tz" if name not in labelled]
    for axis in sorted(set(others) - set(plane), key=lambda axis: (shape[axis] == 1, -axis)):
        name = spare.pop() if labels[axis] == "?" and spare else labelled[axis]
        names[axis] = f"axis{axis}" if name in ("?", "band", *names.values()) else name
    return [names[axis] for axis in range(len(shape))]


def is_one_band(labels: Sequence[str], shape: Shape) -> bool:
    """Whether an image has no band axis, nor an unlabelled one that could be it."""
    named = zip(labels, name_axes(labels, shape), shape, strict=True)
    return not any(
        size > 1 and (name == "band" or (label.lower() in _UNLABELLED and name not in ("y", "x")))
        for label, name, size in named
    )


def squarer_end(shape: Sequence[int]) -> float:
    """How many times nearer to a square the first two of three axes are than the last two."""
    first, middle, last = shape
    return max(middle / last, last / middle) / max(first / middle, middle / first)


def _likely_band(labels: list[str], shape: Shape) -> int | None:
    long = [axis for axis, size in enumerate(shape) if size > 1]
    for label in _BAND_LABELS:
        if label in labels and labels.index(label) in long:
            return labels.index(label)
    unlabelled = [axis for axis in long if labels[axis] == "?"]
    if "x" in labels:
        return unlabelled[0] if len(unlabelled) == 1 else None
    if len(long) < 3:
        return None
    sizes = [shape[axis] for axis in long]
    if sizes[-1] in (3, 4):
        return long[-1]
    # (512, 512, 31) is far more likely to hold 31 bands than 512: ask.
    if len(long) > 3 or (sizes[0] > min(sizes[-1], 32) and squarer_end(sizes) > 1.5):
        return None
    return long[0]


def _chosen_band(labels: list[str], shape: Shape, band_axis: int | str) -> int:
    if isinstance(band_axis, str) and not band_axis.lstrip("-").isdigit():
        for names in (labels, name_axes(labels, shape)):
            if band_axis.lower() in names:
                return names.index(band_axis.lower())
    elif -len(shape) <= int(band_axis) < len(shape):
        return int(band_axis) % len(shape)
    sizes = dict(zip(name_axes(labels, shape), shape, strict=True))
    raise InputError(f"band_axis={band_axis!r} is not an axis of {sizes}; give a name, or a position from 0")
