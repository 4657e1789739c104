"""A result's pictures as 8-bit colour, for the page and for `plot` alike. Brightness is linear in amount."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from dyesplit.identify.palette import distinct_stain_colours
from dyesplit.maps import Flag
from dyesplit.model.thumbnail import LONGEST
from dyesplit.report.bands import seen_through
from dyesplit.report.brightness import Limits, bright_level
from dyesplit.report.channels import are_distinct
from dyesplit.report.photograph import grey_backdrop
from dyesplit.report.preview import Preview
from dyesplit.report.scales import ScaleBar, rgb_from_hex
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    from dyesplit.model.model import Model

LEVELS = np.linspace(0, 1, 256)
HEAT = ("#000004", "#3b0f70", "#a02f7f", "#f7705c", "#fcfdbf")  # evenly lighter, after Matplotlib's magma
MOST_ADDED, MOST_MIXED = 3, 7  # dyes whose colours are added, or mixed at all; more would give white
CLASSES = {"outside": "#000000", "background": "#55606b", "target": "#f0e442"}
FLAGS = {
    Flag.SATURATED: ("saturated", "#d55e00"),
    Flag.NOT_FINITE: ("not a number", "#cc79a7"),
    Flag.OUTSIDE: ("outside the scan", "#0072b2"),
    Flag.HOT: ("hot", "#f0e442"),
    Flag.MASKED: ("masked", "#56b4e9"),
}
_GREYS = ("#000000", "#202020", "#404040", "#606060")

# One layer by its colour bar, or over a backdrop; the sum of the layers' colours; the highest red, green and
# blue of any; or the brightest layer alone.
Blend = Literal["bar", "over", "add", "lighten", "brightest"]


@dataclass(frozen=True)
class ColourBar:
    colours: Array  # (256, 3) uint8
    low: float
    high: float
    units: str

    @property
    def stops(self) -> list[str]:
        return ["#" + colour.tobytes().hex() for colour in self.colours[::17]]

    def times(self, factor: float) -> ColourBar:
        return ColourBar(self.colours, self.low * factor, self.high * factor, self.units)

    def shares(self, values: Array) -> Array:
        return np.asarray(((values - self.low) * (1 / (self.high - self.low))).clip(0, 1))

    def paint(self, values: Array) -> Array:
        return self.colours.take(_levels(values, self.low, self.high), axis=0)


class Layer(NamedTuple):
    """A component's map, or a band's signal, in that component's colour and on its scale times `factor`."""

    row: int
    band: int | None = None
    factor: float = 1.0


@dataclass(frozen=True)
class Picture:
    """(y, x, 3) pixels, explained by a colour bar or by a key of (name, colour)."""

    title: str
    pixels: Array
    scale_bar: ScaleBar
    bar: ColourBar | None = None
    key: tuple[tuple[str, str], ...] = ()
    layers: tuple[Layer, ...] = ()  # what it was painted from, if the page's script can paint it again
    blend: Blend = "bar"
    palette: tuple[str, ...] = ()  # if given, the pixels are (y, x) indices into these colours


def blend_for(model: Model) -> Blend:
    """It does not depend on which dyes an image has, so it is the same throughout a batch."""
    dyes = model.kinds.count("dye")
    return "add" if dyes <= MOST_ADDED else "lighten" if dyes <= MOST_MIXED else "brightest"


def colours_of(model: Model) -> list[str]:
    """Each component's colour wherever it is shown. Stains' own are too alike, so they get vivid ones."""
    colours = list(model.colours)
    if model.modality.has_true_colour:
        stains = [row for row, kind in enumerate(model.kinds) if kind == "dye"]
        for row, colour in zip(stains, distinct_stain_colours([colours[row] for row in stains]), strict=True):
            colours[row] = colour
    return colours


@dataclass(frozen=True)
class Pictures:
    """Paints a preview. Pictures that have layers are reduced to at most `longest` pixels."""

    preview: Preview
    limits: Limits
    longest: int = LONGEST
    lows: Mapping[int, float] = field(default_factory=dict)  # by row, where a scale is not to start at 0

    @cached_property
    def colours(self) -> list[str]:
        return colours_of(self.preview.model)

    @cached_property
    def bars(self) -> list[ColourBar]:
        """For each component alone: a fluorophore in its colour, a stain as it would look with no other."""
        model, bars = self.preview.model, []
        for row, (spectrum, high) in enumerate(zip(model.spectra_as_exposed, self.limits.maps, strict=True)):
            low, values = self.lows.get(row, 0.0), self.preview.maps[row]
            if model.kinds[row] == "artifact" and min(values.min() / high, spectrum.min()) < -0.1:
                low = self.lows.get(row, -high if values.min() < 0 else 0.0)
                colours = _bytes(LEVELS[::-1, None] * np.ones(3))
            elif model.modality.has_true_colour:
                colours = seen_through(spectrum[:, None, None] * (low + (high - low) * LEVELS), model)[0]
            else:
                rgb = rgb_from_hex(self.colours[row])
                colours = _bytes(
                    LEVELS[:, None] * (rgb if model.kinds[row] == "dye" else rgb / (rgb.max() or 1))
                )
            bars.append(ColourBar(colours, low, high, model.units))
        return bars

    def name(self, row: int) -> str:
        return self.preview.model.names[row] + " (absent)" * (row in self.preview.absent)

    def before(self, rows: Sequence[int] | None = None) -> Picture:
        """Each dye's channel in that dye's colour; a slide in true colour; else bands from blue to red."""
        preview = self.preview
        if are_distinct(preview.channels):
            chosen = [row for row in preview.channels if rows is None or row in rows] or preview.channels
            return self._merged("Before", list(map(self._channel, chosen)))
        pixels = preview.signal.colour
        if not preview.model.modality.has_true_colour:
            pixels = _levels(pixels, 0, self.limits.recorded)
        return Picture("Before", pixels, preview.scale_bar)

    def after(self, rows: Sequence[int] | None = None) -> Picture:
        """These components together; by default the dyes that are present, or failing those the others."""
        preview = self.preview
        if rows is None:
            rows = preview.dyes or [row for row in range(len(preview.maps)) if row not in preview.absent]
        return self._merged("After", [Layer(row) for row in rows])

    def map(self, row: int) -> Picture:
        return self._alone(self.name(row), Layer(row))

    def channel(self, row: int) -> Picture:
        """A dye's own channel as recorded, on the scale of its map."""
        label = self.preview.channels[row].label
        return self._alone(f"{label}, before", self._channel(row))

    def overlay(self, row: int, photograph: Array) -> Picture:
        """A dye over a (y, x) grey picture of the whole field."""
        backdrop = self._reduced(grey_backdrop(photograph, self.preview))[..., None] / np.float32(255)
        cover = self.bars[row].shares(self._values(Layer(row)))[..., None]
        pixels = _bytes(backdrop + cover * (rgb_from_hex(self.colours[row]).astype(np.float32) - backdrop))
        key = ((self.name(row), self.colours[row]),)
        return Picture(self.name(row), pixels, self.preview.scale_bar, None, key, (Layer(row),), "over")

    @cached_property
    def residual_bar(self) -> ColourBar:
        """It reaches at least a tenth of the signal, so that a good fit looks dark."""
        signal, stops = self.preview.signal, np.array([rgb_from_hex(colour) for colour in HEAT])
        colours = np.transpose([np.interp(LEVELS, np.linspace(0, 1, len(HEAT)), each) for each in stops.T])
        high = max(bright_level(signal.residual), bright_level(signal.size) / 10) or 1.0
        return ColourBar(_bytes(colours), 0, high, self.preview.model.modality.units)

    def residual(self, bar: ColourBar) -> Picture:
        pixels = bar.paint(self.preview.signal.residual)
        return Picture("Residual, RMS over the bands", pixels, self.preview.scale_bar, bar)

    def classification(self) -> Picture | None:
        if self.preview.classification is None:
            return None
        pixels, key = np.asarray(self.preview.classification, np.uint8), tuple(CLASSES.items())
        palette = tuple(CLASSES.values())
        return Picture("Target and background", pixels, self.preview.scale_bar, key=key, palette=palette)

    def flagged(self) -> Picture:
        """The flags in colour, over the signal in dark grey."""
        flags, size = self.preview.flags, self.preview.signal.size
        pixels = _levels(size, 0, bright_level(size) or 1.0) // (256 // len(_GREYS))
        key: list[tuple[str, str]] = []
        for flag, (name, colour) in FLAGS.items():
            if (where := flags & flag.value > 0).any():
                pixels[where] = len(_GREYS) + len(key)
                key.append((name, colour))
        palette = (*_GREYS, *(colour for _, colour in key))
        return Picture("Flagged pixels", pixels, self.preview.scale_bar, key=tuple(key), palette=palette)

    def _channel(self, row: int) -> Layer:
        channel = self.preview.channels[row]
        return Layer(row, channel.band, channel.factor)

    def _reduced(self, plane: Array) -> Array:
        step = ceil(max(plane.shape) / self.longest)
        return plane[::step, ::step]

    def _values(self, layer: Layer) -> Array:
        preview = self.preview
        return self._reduced(
            preview.maps[layer.row] if layer.band is None else preview.signal.bands[layer.band]
        )

    def _alone(self, title: str, layer: Layer) -> Picture:
        bar = self.bars[layer.row].times(layer.factor)
        return Picture(title, bar.paint(self._values(layer)), self.preview.scale_bar, bar, layers=(layer,))

    def _merged(self, title: str, layers: Sequence[Layer]) -> Picture:
        shape = self._reduced(self.preview.flags).shape
        shares = np.empty((len(layers), *shape), np.float32)
        for share, layer in zip(shares, layers, strict=True):
            share[...] = self.bars[layer.row].times(layer.factor).shares(self._values(layer))
        blend = blend_for(self.preview.model)
        if blend == "brightest" and layers:
            shares *= shares.argmax(axis=0) == np.arange(len(layers))[:, None, None]
        colours = np.array([rgb_from_hex(self.colours[layer.row]) for layer in layers], np.float32).reshape(
            -1, 3
        )
        if blend == "lighten":
            mixed = np.dstack([(shares * each[:, None, None]).max(axis=0, initial=0) for each in colours.T])
        else:
            mixed = np.tensordot(shares, colours, (0, 0))
        pixels = _bytes(mixed)
        key = tuple((self.name(layer.row), self.colours[layer.row]) for layer in layers)
        return Picture(title, pixels, self.preview.scale_bar, None, key, tuple(layers), blend)


def _levels(values: Array, low: float, high: float) -> Array:
    factor = 255 / (high - low)
    levels = values * factor
    levels += 0.5 - low * factor
    return np.asarray(levels.clip(0, 255, out=levels), np.uint8)


def _bytes(shares: Array) -> Array:
    return _levels(shares, 0, 1)
