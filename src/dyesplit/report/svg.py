"""Where a chart's parts fall on the page, for the template that writes its SVG."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import isfinite
from unicodedata import east_asian_width

import numpy as np

from dyesplit.report.charts import Chart, Line
from dyesplit.report.scales import shortened
from dyesplit.vocabulary import Array

FONT = 13  # pixels
SLANT = 0.71  # the sine and cosine of a slanted label's 45 degrees
LONGEST_NAME = 32  # letters in the key
SAMPLE, ROW = 34, 20  # the width of a line's sample in the key, and the height of a row there


def text_width(text: str) -> float:
    """Enough for the widest of the common sans-serif fonts."""

    def ems(letter: str) -> float:
        if letter in "MWmw@%…" or east_asian_width(letter) in "WF":
            return 1.0
        return 0.4 if letter in "iljtf .,:/()-" else 0.76 if letter.isupper() else 0.64

    return FONT * sum(map(ems, text))


@dataclass(frozen=True)
class Frame:
    """The margins grow with the labels, and the key lies under the axes."""

    chart: Chart
    width, right, top, bottom = 500, 480, 10, 242

    @cached_property
    def left(self) -> int:
        room = 30 + max(map(text_width, self.chart.y_ticks.values()), default=0)
        return round(max(room, self._slanted_reach))

    @cached_property
    def _slanted_reach(self) -> float:
        return SLANT * max(map(text_width, self.chart.x_ticks.values())) if self.chart.is_slanted else 0

    @cached_property
    def label_y(self) -> int:
        return self.bottom + round(max(self._slanted_reach + 37, 42))

    @cached_property
    def key(self) -> list[tuple[Line, str, int, int]]:
        """Each line, with its name as shown and its place."""
        places, x, y = [], 8, self.label_y + ROW + 4
        for line in (line for line in self.chart.lines if line.name):
            name = shortened(line.name, LONGEST_NAME)
            length = round(SAMPLE + text_width(name))
            if x > 8 and x + length > self.width:
                x, y = 8, y + ROW
            places.append((line, name, x, y))
            x += length + 14
        return places

    @property
    def height(self) -> int:
        return (self.key[-1][3] if self.key else self.label_y) + 10

    def x(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.chart.x_range, (self.left, self.right)).round(1))

    def y(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.chart.y_range, (self.bottom, self.top)).round(1))

    def runs(self, values: Array) -> list[list[str]]:
        """Points as "x,y", in unbroken stretches."""
        points = zip(self.x(self.chart.x).tolist(), self.y(values).tolist(), strict=True)
        stretches = groupby(points, lambda point: isfinite(point[1]))
        return [[f"{x},{y}" for x, y in run] for finite, run in stretches if finite]

    def line(self, values: Array) -> str:
        return "".join("M" + " ".join(run) for run in self.runs(values))

    def dots(self, values: Array) -> str:
        """Strokes of no length, which round caps turn into dots: at every point, or only the lone ones."""
        is_marked = self.chart.marked
        return "".join(f"M{at}h0" for run in self.runs(values) if is_marked or len(run) == 1 for at in run)

    def area(self, low: Array, high: Array) -> str:
        edges = zip(self.runs(low), self.runs(high), strict=True)
        return "".join(f"M{' '.join(under + over[::-1])}Z" for under, over in edges)

    def bars(self, values: Array) -> list[tuple[str, str, float]]:
        """Each bar's outline, name and value."""
        width = round(min(0.75 * (self.right - self.left) / np.ptp(self.chart.x_range), 48), 2)
        zero, lefts = self.y(np.zeros(())), (self.x(self.chart.x) - width / 2).round(2)
        return [
            (f"M{left},{zero}V{top}h{width}V{zero}Z", name, value)
            for left, top, name, value in zip(
                lefts, self.y(values), self.chart.bar_names, values, strict=True
            )
            if isfinite(value)
        ]
