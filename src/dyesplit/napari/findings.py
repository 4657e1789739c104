"""The spectra with their uncertainty, and the report's verdicts."""

from __future__ import annotations

from html import escape

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from dyesplit.napari.jobs import Outcome
from dyesplit.report import charts, wording
from dyesplit.report.figure import draw_chart


class Findings(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.summary, self.verdicts = QLabel(), QLabel()
        self.canvas = FigureCanvasQTAgg(Figure())  # type: ignore[no-untyped-call]
        self.canvas.setFixedHeight(190)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        for widget in (self.summary, self.canvas, self.verdicts):
            column.addWidget(widget)
        for label in (self.summary, self.verdicts):
            label.setTextFormat(Qt.TextFormat.RichText)
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            label.setWordWrap(True)
        self.hide()

    def present(self, outcome: Outcome) -> None:
        model, judgement = outcome.result.model, outcome.judgement
        chart = charts.spectra_chart(outcome.judged, model.colours)
        self.canvas.figure.clear()
        axes = self.canvas.figure.add_axes((0.16, 0.22, 0.78, 0.75))
        draw_chart(axes, chart)
        if legend := axes.get_legend():  # the verdicts are the key
            legend.remove()
        axes.tick_params(labelsize=7)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_fontsize(8)
        self.canvas.draw_idle()  # type: ignore[no-untyped-call]

        opinion = " ".join([*(concern.text for concern in judgement.concerns), judgement.conclusion])
        self.summary.setText(f"<b>{escape(judgement.found)}</b> {escape(opinion)}")
        rows = [
            f'<span style="color: {line.colour}">■</span> <b>{escape(model.names[index])}</b>'
            + f" ({wording.trust(outcome.judged, index)})" * (model.kinds[index] != "artifact")
            + f": {escape(wording.about_component(outcome.judged, index))}"
            for index, line in enumerate(chart.lines)
        ]
        rows += map(escape, outcome.result.notes)
        self.verdicts.setText("".join(f'<p style="margin: 3px 0">{row}</p>' for row in rows))
        self.show()
