"""What was found in one image: the crosstalk, the spectra with their uncertainty, and the verdicts."""

from __future__ import annotations

from html import escape

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from dyesplit.model.model import Model
from dyesplit.napari.crosstalk import Crosstalk
from dyesplit.napari.options import without_flags
from dyesplit.napari.outcome import Outcome
from dyesplit.napari.parts import Fold, column
from dyesplit.report import charts, wording
from dyesplit.report.channels import has_channels
from dyesplit.report.figure import draw_chart

DOUBT_COLOUR = "#e8590c"
OF_THE_OVERVIEW = "These verdicts are of the overview. Measure reads every pixel, and judges them all."


class Findings(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.summary, self.verdicts, self.crosstalk = QLabel(), QLabel(), Crosstalk()
        self.canvas = FigureCanvasQTAgg(Figure())  # type: ignore[no-untyped-call]
        self.canvas.setFixedHeight(190)
        self.table_fold, self.chart_fold = Fold("Crosstalk (%)", self.crosstalk), Fold("Spectra", self.canvas)
        self.chart_fold.heading.toggled.connect(self._draw)
        self._chart: charts.Chart | None = None
        self._has_channels: bool | None = None
        # The verdicts are last, so that the table does not move when an edit changes them.
        column(self.summary, self.table_fold, self.chart_fold, self.verdicts, parent=self)
        for label in (self.summary, self.verdicts):
            label.setTextFormat(Qt.TextFormat.RichText)
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            label.setWordWrap(True)

    def begin(self, model: Model) -> None:
        """A few channels open with their table, and more bands with their curves."""
        self._chart = None
        self.crosstalk.present(model)
        self.table_fold.setVisible(not model.modality.is_density and bool(len(model.crosstalk)))
        if self._has_channels != has_channels(model):
            self._has_channels = has_channels(model)
            self.table_fold.heading.setChecked(self._has_channels)
            self.chart_fold.heading.setChecked(not self._has_channels)

    def present(self, outcome: Outcome) -> None:
        judged, judgement = outcome.judged, outcome.judgement
        self._chart = charts.spectra_chart(judged, judged.model.colours)
        self._draw()
        self.summary.setText(f"<b>{escape(judgement.found)}</b>")
        shared = [concern for concern in judgement.concerns if concern.names[1:]]
        rows = [_about(outcome, index, shared) for index in range(len(judged.names))]
        remarks = [*(concern.text for concern in shared), judgement.conclusion, *outcome.result.notes]
        rows += map(escape, filter(None, [*remarks, OF_THE_OVERVIEW * (not outcome.is_judged_whole)]))
        self.verdicts.setText("".join(f'<p style="margin: 3px 0">{without_flags(row)}</p>' for row in rows))

    def _draw(self, _: object = None) -> None:
        if self._chart is None or not self.chart_fold.heading.isChecked():
            return
        self.canvas.figure.clear()
        axes = self.canvas.figure.add_axes((0.16, 0.22, 0.78, 0.75))
        draw_chart(axes, self._chart)
        if legend := axes.get_legend():  # the verdicts are the key
            legend.remove()
        axes.tick_params(labelsize=7)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_fontsize(8)
        self.canvas.draw_idle()  # type: ignore[no-untyped-call]


def _about(outcome: Outcome, index: int, shared: list[wording.Concern]) -> str:
    """A component's line. A doubt that it shares with others is said once, after them all."""
    judged, name = outcome.judged, outcome.judged.names[index]
    about = wording.about_component(judged, index)
    said = {concern.reason for concern in shared if name in concern.names}
    if said:
        reason = judged.verdicts[index].reason
        own = [wording.sentence(part) for part in reason.split(". Also, ") if part not in said]
        about = " ".join([*own, without_flags(about).removeprefix(wording.sentence(without_flags(reason)))])
    colour = f' style="color: {DOUBT_COLOUR}"' * (judged.reliable[index] is False)
    trust = f" <span{colour}>({wording.trust(judged, index)})</span>" * (judged.kinds[index] != "artifact")
    swatch = f'<span style="color: {judged.model.colours[index]}">■</span>'
    return f"{swatch} <b>{escape(name)}</b>{trust} {escape(about)}"
