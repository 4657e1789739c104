"""Round numbers for axes and scale bars, and colour arithmetic."""

from __future__ import annotations

from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from dyesplit.vocabulary import Array


class ScaleBar(NamedTuple):
    share: float  # of the picture's width
    label: str


def round_below(value: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on, or their tenths, that is at most `value`."""
    power = 10.0 ** floor(log10(value))
    return power * max(step for step in (1, 2, 5) if step == 1 or step * power <= value)


def round_ticks(low: float, high: float) -> dict[float, str]:
    step = round_below((high - low) / 3.5 or 1)
    values = (count * step for count in range(ceil(low / step), floor(high / step) + 1))
    return {value: f"{value:,.7g}" if abs(value) >= 1e4 else f"{value:g}" for value in values}


def brief(value: float) -> str:
    """Three significant figures, without an exponent for everyday sizes."""
    return f"{float(f'{value:.3g}'):,.7g}"


def scale_bar(width: int, pixel_size_um: float | None) -> ScaleBar:
    """A bar of up to a quarter of an image `width` pixels wide."""
    if not pixel_size_um:
        pixels = round_below(max(width / 4, 1))
        return ScaleBar(pixels / width, f"{pixels:.0f} px")
    um = round_below(width * pixel_size_um / 4)
    return ScaleBar(um / (width * pixel_size_um), f"{um / 1000:g} mm" if um >= 1000 else f"{um:g} µm")


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since the names of a series differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def rgb_from_hex(colour: str) -> Array:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / 255
