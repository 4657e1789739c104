"""The crosstalk table, in which each leak can be typed or stepped."""

from __future__ import annotations

from typing import Any

import numpy as np
from qtpy.QtCore import Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import (
    QDoubleSpinBox,
    QHeaderView,
    QLabel,
    QPushButton,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from dyesplit.model.model import Model
from dyesplit.napari.parts import column, row
from dyesplit.vocabulary import Array

DECIMALS, STEP, MOST_PERCENT = 1, 0.5, 10_000
MOST_ROWS, MOST_STRETCHED = 8, 4  # that are in view; and columns that are fitted to the panel


class _PercentBox(QStyledItemDelegate):
    """Each step counts at once, and a typed number when it is entered."""

    def createEditor(self, parent: QWidget, option: Any, index: Any) -> QWidget:
        box = QDoubleSpinBox(parent)
        box.setRange(0, MOST_PERCENT)
        box.setDecimals(DECIMALS)
        box.setSingleStep(STEP)
        box.setKeyboardTracking(False)
        box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)  # a cell has no room for napari's
        box.setStyleSheet("min-width: 0; padding: 0")
        box.setValue(index.data())
        box.valueChanged.connect(lambda: self.commitData.emit(box))
        return box

    def displayText(self, value: Any, locale: Any) -> str:
        return str(locale.toString(float(value), "f", DECIMALS))


class Crosstalk(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []
        self._fitted = np.zeros((0, 0))
        self.table, self.reset_button = QTableWidget(), QPushButton("Reset")
        self.table.setItemDelegate(_PercentBox(self.table))
        self.table.setEditTriggers(QTableWidget.EditTrigger.AllEditTriggers)
        self.table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.table.verticalHeader().setMaximumWidth(130)
        self.table.itemChanged.connect(self._mark_and_tell)
        self.reset_button.clicked.connect(self._reset)
        hint = QLabel("Rows are dyes, and columns bands. Click a number to change it; the maps follow.")
        hint.setWordWrap(True)
        column(self.table, row(hint, self.reset_button, stretches=(1, 0)), parent=self)

    def present(self, model: Model) -> None:
        """A dye's own band cannot be edited, nor one that was left out, nor a dye of unknown colour."""
        frame, table = model.crosstalk, self.table
        self._names, self._fitted = list(frame.index), frame.to_numpy()
        table.blockSignals(True)
        table.clear()
        table.setRowCount(len(frame))
        table.setColumnCount(len(frame.columns))
        table.setVerticalHeaderLabels(self._names)
        table.setHorizontalHeaderLabels(list(frame.columns))
        for (dye, band), percent in np.ndenumerate(self._fitted):
            item = QTableWidgetItem()
            item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            is_own = band == np.abs(self._fitted[dye] - 100).argmin()
            if is_own or np.isnan(percent) or not model.used[band]:
                item.setFlags(Qt.ItemFlag.NoItemFlags)
            table.setItem(dye, band, item)
        self.set_percents({})
        modes, header = QHeaderView.ResizeMode, table.horizontalHeader()
        is_narrow = len(frame.columns) <= MOST_STRETCHED
        header.setSectionResizeMode(modes.Stretch if is_narrow else modes.ResizeToContents)
        bar = 0 if is_narrow else table.horizontalScrollBar().sizeHint().height()
        rows = table.verticalHeader().defaultSectionSize() * min(len(frame), MOST_ROWS)
        table.setFixedHeight(header.sizeHint().height() + rows + bar + 6)

    def percents(self) -> dict[str, Array]:
        """The rows that were changed. Their other cells keep all the digits that were fitted."""
        rows = self._fitted.copy()
        for (dye, band), fitted in np.ndenumerate(self._fitted):
            if self._is_changed(dye, band, fitted):
                rows[dye, band] = self.table.item(dye, band).data(Qt.ItemDataRole.EditRole)  # type: ignore[union-attr]
        return {
            name: new
            for name, new, old in zip(self._names, rows, self._fitted, strict=True)
            if not np.array_equal(new, old, equal_nan=True)
        }

    def set_percents(self, percents: dict[str, Array]) -> None:
        """Show these rows, and the fitted ones elsewhere. That is not an edit."""
        self.table.blockSignals(True)
        for (dye, band), fitted in np.ndenumerate(self._fitted):
            item, percent = (
                self.table.item(dye, band),
                percents.get(self._names[dye], self._fitted[dye])[band],
            )
            if item and not np.isnan(fitted):
                item.setData(Qt.ItemDataRole.EditRole, round(float(percent), DECIMALS))
                font = item.font()
                font.setBold(self._is_changed(dye, band, fitted))
                item.setFont(font)
        self.table.blockSignals(False)
        self.reset_button.setEnabled(bool(percents))

    def _is_changed(self, dye: int, band: int, fitted: float) -> bool:
        shown = self.table.item(dye, band).data(Qt.ItemDataRole.EditRole)  # type: ignore[union-attr]
        return shown is not None and bool(shown != round(float(fitted), DECIMALS))

    def _mark_and_tell(self, _: object) -> None:
        self.set_percents(self.percents())
        self.edited.emit()

    def _reset(self) -> None:
        self.set_percents({})
        self.edited.emit()
