"""The colours that components are shown in."""

from __future__ import annotations

from collections.abc import Sequence
from colorsys import hsv_to_rgb, rgb_to_hsv
from itertools import permutations

import numpy as np

from dyesplit.identify.bands import Bands
from dyesplit.modality.colour import RGB_NM
from dyesplit.vocabulary import Array

GREYS = ("#9a9a9a", "#b8a98f", "#7f8fa0")  # for what is not a dye
GREEN_FROM_NM, RED_FROM_NM = 490, 560  # of emission peaks

# From blue to red, such that colour-blind readers can tell them apart. Up to six differ plainly in hue,
# since a map's brightness varies and a pale blue would pass for a bright dark one.
_BLUE, _CYAN, _GREEN, _YELLOW = "#3373ff", "#78f5ff", "#00c08a", "#f5d800"
_ORANGE, _RED, _MAGENTA = "#e67800", "#e83c14", "#ff82f0"
_LIGHT_GREEN, _DARK_RED = "#40ff60", "#e8202a"  # which differ in lightness too
_BY_COUNT = (
    (),
    ("#2ee66b",),
    ("#2ee66b", "#e040d0"),
    (_BLUE, _LIGHT_GREEN, _DARK_RED),
    (_BLUE, _GREEN, _YELLOW, _RED),
    (_BLUE, _GREEN, _YELLOW, _RED, _MAGENTA),
    (_BLUE, _CYAN, _GREEN, _YELLOW, _RED, _MAGENTA),
    (_BLUE, _CYAN, _GREEN, _YELLOW, _ORANGE, "#c81e32", "#d296ff"),
)
_FOR_STAINS = (_BLUE, "#ff5aa0", _ORANGE, _GREEN, _CYAN, _YELLOW)
_MORE = ("#aa3377", "#7755dd", "#99ddcc", "#999933", "#ffccbb")


def fluorophore_colours(count: int) -> list[str]:
    """Colours for that many dyes, no two alike."""
    colours = _BY_COUNT[count] if count < len(_BY_COUNT) else _BY_COUNT[-1] + _MORE
    return [*colours[:count], *map(_further_colour, range(count - len(colours)))]


def customary_colours(peaks_nm: Sequence[float]) -> list[str]:
    """For dyes from blue to red, whose peaks may be NaN. Of two or three, only a blue dye is made blue."""
    if len(peaks_nm) == 2 and peaks_nm[0] < GREEN_FROM_NM:
        return [_BLUE, _DARK_RED if peaks_nm[1] >= RED_FROM_NM else _LIGHT_GREEN]
    if len(peaks_nm) == 3 and peaks_nm[0] >= GREEN_FROM_NM:
        return [_LIGHT_GREEN, _DARK_RED, _MAGENTA]
    return fluorophore_colours(len(peaks_nm))


def _further_colour(index: int) -> str:
    """Each hue is the golden angle from the last, so that neighbours in a list differ plainly."""
    rgb = hsv_to_rgb(index * 0.382 % 1, (0.85, 0.5)[index % 2], (1, 0.8, 0.9)[index % 3])
    return "#" + bytes(round(255 * share) for share in rgb).hex()


def stain_colour(spectrum: Array, bands: Bands) -> str:
    """Roughly how a strong deposit of this stain looks in white light."""
    order = np.argsort(bands.nm)
    around = RGB_NM[:, None] + ([0] if bands.is_rgb else [-25, 0, 25])
    density = np.interp(around, bands.nm[order], spectrum[order].clip(0)).mean(axis=1)
    return "#" + bytes((255 * 10 ** (-0.6 * density / (density.max() or 1))).astype(np.uint8)).hex()


def distinct_stain_colours(colours: Sequence[str]) -> list[str]:
    """For each stain's own colour a vivid one of similar hue, no two alike, to show its amount on black."""
    if len(colours) > len(_FOR_STAINS):
        return fluorophore_colours(len(colours))
    own = list(map(_hue, colours))
    hues = {colour: _hue(colour) for colour in _FOR_STAINS}

    def distance(chosen: tuple[str, ...]) -> float:
        return sum(((hues[each] - hue + 0.5) % 1 - 0.5) ** 2 for each, hue in zip(chosen, own, strict=True))

    return list(min(permutations(_FOR_STAINS, len(colours)), key=distance))


def _hue(colour: str) -> float:
    return rgb_to_hsv(*bytes.fromhex(colour[1:]))[0]
