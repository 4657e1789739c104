"""An experiment's outcomes as table cells and figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from trials import Outcomes

from dyesplit.vocabulary import Array


class Exhibit(NamedTuple):
    table: str  # Markdown
    figure: Figure | None = None


def spread(errors: Array) -> str:
    """The mean and standard deviation over scenes of (scene, component) errors."""
    means = errors.mean(axis=1)
    return f"{means.mean():.1f} ± {means.std():.1f}"


def milliseconds(outcomes: Outcomes) -> str:
    # The median leaves out the first run's imports.
    return f"{1000 * np.median(outcomes.seconds):.0f}"


def error_bars(
    panels: Sequence[Axes], ticks: Sequence[object], label: str, series: Mapping[str, Sequence[Outcomes]]
) -> None:
    """Spectral errors on one panel and map errors on the other, with a group of bars at each tick."""
    width = 0.8 / len(series)
    for axes, measure, title in zip(
        panels, ["degrees", "percent"], ["Spectral angle, degrees", "Map error, %"], strict=True
    ):
        for place, (name, outcomes) in enumerate(series.items()):
            errors = np.array([getattr(each, measure).mean(axis=1) for each in outcomes])
            at = np.arange(len(ticks)) + (place + 0.5) * width - 0.4
            axes.bar(at, errors.mean(axis=1), width, yerr=errors.std(axis=1), label=name, capsize=2)
        axes.set(
            xticks=range(len(ticks)),
            xticklabels=[str(tick).replace(" / ", "\n") for tick in ticks],
            xlabel=label,
            ylabel=title,
            ylim=(0, None),
        )
    panels[0].legend(fontsize="small")
