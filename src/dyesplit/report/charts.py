"""What each chart shows, as plain data. The page draws it as SVG, and `plot` with Matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dyesplit.report.scales import rgb_from_hex, round_ticks, shortened
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    from dyesplit.model.model import Model
    from dyesplit.model.result import Result

INK, FAINT = "#26323e", "#8793a0"
DASHES: tuple[tuple[float, ...], ...] = ((), (4, 1.5), (4, 1.5, 1, 1.5), (8, 1.5))  # in line widths
DOTTED = (1, 1.5)
MOST_MARKED = 16  # points on a line; more would crowd it
MOST_LABELS, LONGEST_LABEL = 16, 20  # along x; and the letters of one
LEVEL_LETTERS = 40  # that fit side by side along x


@dataclass(frozen=True)
class Line:
    """Values along a chart's x, NaN where there is a gap, and perhaps the (low, high) band around them."""

    name: str
    y: Array
    colour: str
    dashes: tuple[float, ...] = ()
    band: tuple[Array, Array] | None = None

    @property
    def is_pale(self) -> bool:
        """Whether it needs a dark edge to show on white."""
        return bool(rgb_from_hex(self.colour) @ [0.3, 0.6, 0.1] > 0.72)


@dataclass(frozen=True)
class Chart:
    x: Array
    x_label: str
    x_ticks: dict[float, str]
    y_label: str
    lines: list[Line]
    fixed_y_ticks: dict[float, str] = field(default_factory=dict)
    bar_names: Sequence[str] = ()  # one for each x, if the values are to be bars

    @cached_property
    def y_ticks(self) -> dict[float, str]:
        """Round numbers, unless they are fixed."""
        return self.fixed_y_ticks or round_ticks(*self._range_with({}))

    @property
    def marked(self) -> bool:
        return int(np.isfinite([line.y for line in self.lines]).any(axis=0).sum()) <= MOST_MARKED

    @property
    def is_slanted(self) -> bool:
        """Whether the labels along x would collide if they were level."""
        longest = max(map(len, self.x_ticks.values()), default=0)
        spacing = np.diff(list(self.x_ticks)).min(initial=np.ptp(self.x_range)) / np.ptp(self.x_range)
        return bool(longest + 1 > LEVEL_LETTERS * spacing)

    @cached_property
    def x_range(self) -> tuple[float, float]:
        margin = max(0.04 * np.ptp(self.x), 0.6 * bool(self.bar_names)) or 0.5
        return self.x[0] - margin, self.x[-1] + margin

    @cached_property
    def y_range(self) -> tuple[float, float]:
        return self._range_with(self.y_ticks)

    def _range_with(self, ticks: dict[float, str]) -> tuple[float, float]:
        values = np.concatenate([list(ticks) or [0], *(line.y for line in self.lines)])
        low, high = np.nanmin(values), np.nanmax(values)
        return low, high + (0.08 * (high - low) or 1)


def named_ticks(names: Sequence[str]) -> dict[float, str]:
    """Names at 0, 1, 2 and so on, as many as there is room for."""
    places = range(0, len(names), -(-len(names) // MOST_LABELS))
    return {float(place): shortened(names[place], LONGEST_LABEL) for place in places}


def band_names(model: Model) -> list[str]:
    """Each band's wavelength, after its excitation if that varies; else its colour, label or index."""
    if model.wavelengths is None:
        labels = ["red", "green", "blue"] if model.is_rgb else model.band_names or [""] * model.used.size
        return [label or str(band) for band, label in enumerate(labels)]
    names = [f"{nm:.0f}" if nm > 0 else "-" for nm in model.wavelengths]
    if not _lasers(model).any():
        return names
    return [f"{nm:.0f}/{name}" if nm > 0 else name for nm, name in zip(_lasers(model), names, strict=True)]


def _lasers(model: Model) -> Array:
    """Each band's excitation, or 0 where that is unknown or the same for all."""
    nm = np.zeros(model.used.size) if model.excitation is None else np.nan_to_num(model.excitation)
    return np.asarray(nm * (np.unique(nm[nm > 0]).size > 1))


def _by_band(model: Model, y_label: str, lines: list[Line]) -> Chart:
    """Lines over the bands: by wavelength if that tells bands apart.

    They have gaps for bands that are left out, and between one excitation and the next.
    """
    names, nm, lasers = band_names(model), model.wavelengths, _lasers(model)
    if nm is not None and not lasers.any() and np.unique(nm[model.used]).size == model.used.sum():
        order = np.argsort(nm)[: np.isfinite(nm).sum()]
        x, label, breaks = nm[order], "Wavelength (nm)", np.zeros(0, int)
        ticks = round_ticks(x[0], x[-1])
    else:
        x, order = np.arange(len(names), dtype=float), np.argsort(lasers, kind="stable")
        label = "Band" if nm is None else "Excitation/emission (nm)" if lasers.any() else "Band (nm)"
        ticks = named_ticks([names[band] for band in order])
        # Where the lasers are not known, a wavelength that falls back marks the next.
        is_break = np.diff(lasers[order]) != 0 if nm is None or lasers.any() else np.diff(nm) <= 0
        breaks = np.flatnonzero(is_break) + 1

    def shown(values: Array) -> Array:
        return np.insert(np.where(model.used, values, np.nan)[order], breaks, np.nan)

    lines = [
        replace(each, y=shown(each.y), band=each.band and (shown(each.band[0]), shown(each.band[1])))
        for each in lines
    ]
    return Chart(np.insert(x.astype(float), breaks, breaks - 0.5), label, ticks, y_label, lines)


def spectra_chart(result: Result, colours: Sequence[str], rows: Sequence[int] | None = None) -> Chart:
    model, lines = result.model, []
    for row in range(len(model.names)) if rows is None else rows:
        verdict, is_present = result.verdicts[row], result.present[row]
        dashes = DASHES[row // 7 % len(DASHES)] if model.kinds[row] == "dye" and is_present else DOTTED
        band = None if np.isnan(verdict.degrees) or not is_present else (verdict.low, verdict.high)
        name = model.names[row] + " (absent)" * (not is_present)
        lines.append(Line(name, model.spectra[row], colours[row], dashes, band))
    return _by_band(model, f"Relative {model.modality.spectrum_word}", lines)


def residual_chart(model: Model, rms: Array, mean: Array) -> Chart:
    lines = [Line("typical size (RMS)", rms, INK), Line("mean", mean, FAINT, DASHES[1])]
    return _by_band(model, f"Residual ({model.modality.units})", lines)


def scree_chart(model: Model) -> Chart | None:
    """None unless it has a tail to compare the components with."""
    found = sum(model.present)
    if model.scree is None or not np.any(model.scree) or len(model.scree) <= found:
        return None
    strengths = np.asarray(model.scree, float)[: max(found + 6, 12)]
    decades = np.log10((strengths / strengths.max()).clip(1e-9))
    x = np.arange(1.0, decades.size + 1)
    lines = [
        Line("the rest", decades, FAINT, DOTTED),
        Line(f"as many as were found ({found})", np.where(x <= found, decades, np.nan), INK),
    ]
    y_ticks = {float(power): f"{10.0**power:g}" for power in range(0, int(np.floor(decades.min())) - 1, -1)}
    x_ticks = {float(rank): f"{rank:.0f}" for rank in x[:: -(-x.size // 14)]}
    return Chart(x, "Principal direction", x_ticks, "Relative strength", lines, y_ticks)


def time_chart(lines: Sequence[Line], seconds: float | None, units: str) -> Chart:
    """Lines over time points that are so many seconds apart, if that is known. Shorter ones are padded."""
    count = max(len(line.y) for line in lines)
    x, label = np.arange(count, dtype=float), "Time point"
    if seconds:
        span = seconds * count
        unit, length = ("h", 3600) if span > 6 * 3600 else ("min", 60) if span > 600 else ("s", 1)
        x, label = x * seconds / length, f"Time ({unit})"
    ticks = {at: text for at, text in round_ticks(0, x[-1]).items() if seconds or at % 1 == 0}
    padded = [
        replace(line, y=np.pad(line.y, (0, count - len(line.y)), constant_values=np.nan)) for line in lines
    ]
    return Chart(x, label, ticks, f"Mean ({units})", padded)


def bar_chart(names: Sequence[str], values: Array, colour: str, y_label: str) -> Chart:
    x = np.arange(len(names), dtype=float)
    return Chart(x, "Image", named_ticks(names), y_label, [Line("", values, colour)], bar_names=names)
