"""The report's main pictures and spectra as one Matplotlib figure."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING
from warnings import catch_warnings

from dyesplit.io.write import atomic
from dyesplit.report import charts, pictures
from dyesplit.report.scales import ScaleBar, brief
from dyesplit.report.view import View
from dyesplit.report.wording import trust

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dyesplit.result import Result

COLUMNS, CELL_INCHES = 4, 3.0
# Names are users' text, never formulas.
STYLE = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.titlesize": 10}


def plot(result: Result) -> Figure:
    """Before, after and the spectra in one row, and each map below. The figure is not one of pyplot's."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    view = View.of(result)
    maps = pictures.maps(view)
    rows = 1 + -(-len(maps) // COLUMNS)
    with rc_context(STYLE):
        figure = Figure((COLUMNS * CELL_INCHES, rows * CELL_INCHES * 1.15))
        edge = 0.1 / rows
        grid = figure.add_gridspec(
            rows, COLUMNS, left=0.02, right=0.98, top=1 - edge, bottom=1.4 * edge, hspace=0.35, wspace=0.08
        )
        for column, picture in enumerate([pictures.before(view), pictures.after(view)]):
            draw_picture(figure.add_subplot(grid[0, column]), picture, view.scale_bar)
        wide = grid[0, 2:].subgridspec(1, 3, width_ratios=[1, 9, 4], wspace=0)
        draw_chart(figure.add_subplot(wide[1]), charts.spectra_chart(view.model))
        for index, (picture, verdict) in enumerate(zip(maps, view.model.verdicts, strict=True)):
            axes = figure.add_subplot(grid[1 + index // COLUMNS, index % COLUMNS])
            draw_picture(
                axes, picture, view.scale_bar, " (doubtful)" * (trust(verdict.reliable) == "doubtful")
            )
    # Without this, a notebook that has not loaded pyplot would show only the figure's size.
    figure._repr_png_ = lambda: _png(figure)  # type: ignore[attr-defined]
    return figure


def write_picture(result: Result, path: str | Path) -> None:
    """Save `plot(result)` as a PNG."""
    with atomic(path) as draft:
        draft.write_bytes(_png(plot(result)))


def _png(figure: Figure) -> bytes:
    stream = BytesIO()
    with catch_warnings(action="ignore", category=UserWarning):  # a name's letters may not be in the font
        figure.savefig(stream, format="png", dpi=110, pil_kwargs={"compress_level": 2})
    return stream.getvalue()


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


def draw_picture(axes: Axes, picture: pictures.Picture, bar: ScaleBar, remark: str = "") -> None:
    axes.imshow(picture.pixels)
    axes.set_axis_off()
    axes.set_title(_short(picture.title) + remark, y=1)
    ink = "black" if picture.pixels[-len(picture.pixels) // 8 :].mean() > 110 else "white"
    axes.plot(
        [0.96 - bar.share, 0.96],
        [0.04, 0.04],
        color=ink,
        lw=3,
        solid_capstyle="butt",
        transform=axes.transAxes,
    )
    axes.text(0.96, 0.06, bar.label, color=ink, ha="right", va="bottom", transform=axes.transAxes)
    for place, (name, colour) in enumerate(picture.key[:12]):
        box = {"facecolor": "black", "linewidth": 0, "pad": 1.5}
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
    axes.set_xticks(list(chart.x_ticks), list(chart.x_ticks.values()))
    axes.set_yticks(list(chart.y_ticks), list(chart.y_ticks.values()))
    axes.set(xlim=chart.x_range, ylim=chart.y_range, xlabel=chart.x_label, ylabel=chart.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    if chart.lines:
        names = [_short(line.name) for line in chart.lines]
        size = min(9, 130 / len(names))
        axes.legend(axes.lines, names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=size)
