"""The report's main pictures and spectra as one Matplotlib figure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np

from dyesplit.caches import keep_font_cache
from dyesplit.errors import InputError
from dyesplit.io.write import atomic
from dyesplit.model.result import Result, Selection, rows_named
from dyesplit.report import charts, wording
from dyesplit.report.brightness import own_limits
from dyesplit.report.pictures import Picture, Pictures
from dyesplit.report.preview import Preview
from dyesplit.report.scales import brief, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

keep_font_cache()  # before Matplotlib is imported

COLUMNS = 4
MANY = 16  # components; more get twice the columns, and no legend, since their maps are the key
# Names are users' text, never formulas.
STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.titlesize": 10}


def plot(result: Result, components: Selection = None, *, limits: Any = None) -> Figure:
    """Before, after and the spectra in one row, and each map below, on a new pyplot figure.

    Parameters
    ----------
    result : Result
        A large image is reduced, and a stack shows one plane.
    components, limits : optional
        As in `Result.plot`.

    Returns
    -------
    matplotlib.figure.Figure
        The caller shows, saves or closes it.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import report, simulate
    >>> scene = simulate.cells(size=32)
    >>> result = dyesplit.Model.from_spectra(scene.spectra, scene.modality).apply(scene.image)
    >>> figure = report.plot(result)
    >>> from matplotlib import pyplot
    >>> pyplot.close(figure)
    """
    from matplotlib import pyplot

    rows = None if components is None else rows_named(result, components)
    ranges = _checked_limits(limits, result, range(len(result.names)) if rows is None else rows)
    return _draw(pyplot.figure(), Preview.judged(result), rows, ranges)


def write_picture(result: Result, path: str | Path) -> None:
    """Save what `plot` shows as a PNG, with no need of a display.

    Parameters
    ----------
    result : Result
        A large image is reduced, and a stack shows one plane.
    path : str or path
        The file to write.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import report, simulate
    >>> scene = simulate.cells(size=32)
    >>> result = dyesplit.Model.from_spectra(scene.spectra, scene.modality).apply(scene.image)
    >>> report.write_picture(result, "cells.png")
    """
    from matplotlib.figure import Figure

    figure = _draw(Figure(), Preview.judged(result), None, {})
    # A name's letters may not be in the font, which costs only boxes in their place.
    with atomic(path) as draft, catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(draft, format="png", dpi=110, pil_kwargs={"compress_level": 2})


def _checked_limits(limits: Any, result: Result, rows: Sequence[int]) -> dict[int, tuple[float, float]]:
    """By row, the amounts that are shown darkest and brightest."""
    if limits is None:
        return {}
    if isinstance(limits, Mapping):
        given = dict(zip(rows_named(result, list(limits)), limits.values(), strict=True))
    else:
        given = dict.fromkeys(rows, limits)
    ranges = {}
    for row, limit in given.items():
        try:
            low, high = map(float, limit if np.ndim(limit) else (0, limit))
        except (TypeError, ValueError):
            low = high = np.nan
        if not -np.inf < low < high < np.inf:
            raise InputError(
                f"cannot use the limit {limit!r}; give a level above 0, or (low, high) with low below high"
            )
        ranges[row] = low, high
    return ranges


def _draw(
    figure: Figure, preview: Preview, rows: list[int] | None, ranges: Mapping[int, tuple[float, float]]
) -> Figure:
    from matplotlib import rc_context

    result, own = preview.result, own_limits(preview)
    highs = [ranges[row][1] if row in ranges else high for row, high in enumerate(own.maps)]
    pictures = Pictures(
        preview, own._replace(maps=highs), lows={row: low for row, (low, _) in ranges.items()}
    )
    shown = range(len(preview.maps)) if rows is None else rows
    columns = COLUMNS if len(shown) <= MANY else 2 * COLUMNS
    lines = 1 + ceil(len(shown) / columns)
    figure.set_size_inches(3.0 * columns, 3.45 * lines)
    margins = {"left": 0.02, "right": 0.98, "top": 1 - 0.1 / lines, "bottom": 0.14 / lines}
    grid = figure.add_gridspec(lines, columns, hspace=0.35, wspace=0.08, **margins)
    with rc_context(STYLE):
        for column, picture in enumerate([replace(pictures.before(rows), key=()), pictures.after(rows)]):
            draw_picture(figure.add_subplot(grid[0, column]), picture)
        spectra = charts.spectra_chart(result, pictures.colours, rows)
        room = [5, 1] if spectra.is_slanted else [1, 0.001]
        wide = grid[0, 2:].subgridspec(2, 3, width_ratios=[1, 8, 5], height_ratios=room, wspace=0, hspace=0)
        draw_chart(figure.add_subplot(wide[0, 1]), spectra)
        for place, row in enumerate(shown):
            trust = wording.trust(result, row)
            is_remarked = result.kinds[row] == "dye" and trust not in ("reliable", "unjudged")
            axes = figure.add_subplot(grid[divmod(columns + place, columns)])
            draw_picture(
                axes, replace(pictures.map(row), title=result.names[row]), f" ({trust})" * is_remarked
            )
    return figure


def _short(name: str) -> str:
    return shortened(name, 24)


def draw_picture(axes: Axes, picture: Picture, remark: str = "") -> None:
    bar = picture.scale_bar
    axes.imshow(picture.pixels)
    axes.set_axis_off()
    axes.set_title(_short(picture.title) + remark, y=1)
    box = {"facecolor": "black", "linewidth": 0, "pad": 1.5}
    axes.fill_between(
        [0.96 - bar.share, 0.96], 0.03, 0.045, fc="white", ec="black", lw=0.6, transform=axes.transAxes
    )
    axes.annotate(
        bar.label, (0.96, 0.04), (-1.5, 6), "axes fraction", "offset points", c="w", ha="right", bbox=box
    )
    for place, (name, colour) in enumerate(
        picture.key if len(picture.key) <= 5 else ()
    ):  # more would hide it
        axes.annotate(
            _short(name),
            (0, 1),
            (4, -4 - 12 * place),
            "axes fraction",
            "offset points",
            color=colour,
            va="top",
            bbox=box,
        )
    if picture.bar:
        strip = axes.inset_axes((0, -0.05, 1, 0.035))
        strip.imshow(picture.bar.colours[None], aspect="auto")
        strip.set_axis_off()
        for x, side, text in [
            (0, "left", brief(picture.bar.low)),
            (1, "right", f"{brief(picture.bar.high)} {picture.bar.units}"),
        ]:
            strip.text(x, -0.4, text, ha=side, va="top", transform=strip.transAxes)


def draw_chart(axes: Axes, chart: charts.Chart) -> None:
    for line in chart.lines:
        axes.plot(chart.x, line.y, color=line.colour, linestyle=(0, line.dashes), marker="." * chart.marked)
        if line.band:
            axes.fill_between(chart.x, *line.band, color=line.colour, alpha=0.2, linewidth=0)
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if chart.is_slanted else {}
    )
    axes.set_xticks(list(chart.x_ticks), list(chart.x_ticks.values()), **slant)
    axes.set_yticks(list(chart.y_ticks), list(chart.y_ticks.values()))
    axes.set(xlim=chart.x_range, ylim=chart.y_range, xlabel=chart.x_label, ylabel=chart.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    if 0 < len(chart.lines) <= MANY:
        names = [_short(line.name) for line in chart.lines]
        size = min(9, 130 / len(names))
        axes.legend(axes.lines, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=size)
