"""Where a chart's parts fall on the page, for the template that writes its SVG."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dyesplit.report.charts import Chart
from dyesplit.vocabulary import Array


@dataclass(frozen=True)
class Frame:
    chart: Chart
    width, height = 480, 290
    left, right, top, bottom = 66, 466, 10, 242

    def x(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.chart.x_range, (self.left, self.right)).round(1))

    def y(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.chart.y_range, (self.bottom, self.top)).round(1))

    def runs(self, values: Array) -> list[list[str]]:
        """Points as "x,y", in unbroken stretches."""
        points = zip(self.x(self.chart.x).tolist(), self.y(values).tolist(), strict=True)
        stretches = groupby(points, lambda point: np.isfinite(point[1]))
        return [[f"{x},{y}" for x, y in run] for finite, run in stretches if finite]

    def line(self, values: Array) -> str:
        return "".join("M" + " ".join(run) for run in self.runs(values))

    def dots(self, values: Array) -> str:
        """Strokes of no length, which round caps turn into dots: at every point, or only the lone ones."""
        return "".join(
            f"M{at}h0" for run in self.runs(values) if self.chart.marked or len(run) == 1 for at in run
        )

    def area(self, low: Array, high: Array) -> str:
        edges = zip(self.runs(low), self.runs(high), strict=True)
        return "".join(f"M{' '.join(under + over[::-1])}Z" for under, over in edges)
