"""An image's measures: one of them at a time, with a row for each region and a column for each component."""

from __future__ import annotations

from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QTableView, QWidget

from dyesplit.model.measuring import COLUMNS
from dyesplit.napari.parts import Menu, column

SHOWN = (
    *("mean", "total", "area_pixels", "area_um2", "area_threshold", "mean_se", "total_se"),
    *("positive_share", "h_score", "pixels", "saturated_pixels"),
)
MOST_ROWS = 7  # in view


class _Cells(QAbstractTableModel):
    """Only the cells in view are ever turned into text, so there may be any number of regions."""

    def __init__(self, table: pd.DataFrame, measure: str) -> None:
        super().__init__()
        per = [name for name in table.columns if name not in COLUMNS]
        count = table["component"].nunique()  # each place has a row for each, in the same order
        self._places, self._components = table[["region", *per]].iloc[::count], table.iloc[:count]
        self._values = table[measure].to_numpy(float, na_value=float("nan")).reshape(-1, count)
        is_amount = measure in ("mean", "total")
        self._is_bound = table["lower_bound"].eq(True).to_numpy().reshape(-1, count) & is_amount

    def rowCount(self, parent: Any = None) -> int:
        return len(self._values)

    def columnCount(self, parent: Any = None) -> int:
        return len(self._components)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        cell = index.row(), index.column()
        if role != Qt.ItemDataRole.DisplayRole or pd.isna(value := self._values[cell]):
            return None
        return "≥ " * int(self._is_bound[cell]) + (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}")

    def headerData(self, section: int, orientation: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        if orientation == Qt.Orientation.Horizontal:
            name, is_present, reliable = self._components[["component", "present", "reliable"]].iloc[section]
            is_doubted = not pd.isna(reliable) and not reliable
            return name + ("\n(doubtful)" if is_doubted else "" if is_present else "\n(absent)")
        region, *planes = (self._places[name].iloc[section] for name in self._places)
        positions = (f"{axis} = {at}" for axis, at in zip(self._places.columns[1:], planes, strict=True))
        return ", ".join(["image" if pd.isna(region) else str(region), *positions])


class Measures(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._table: pd.DataFrame | None = None
        self.menu, self.view = Menu(), QTableView()
        self.menu.currentIndexChanged.connect(self._fill)
        column(self.menu, self.view, parent=self)
        self.hide()

    def present(self, table: pd.DataFrame | None) -> None:
        self._table = None if table is None or table["component"].isna().all() else table
        self.setVisible(self._table is not None)
        if self._table is None:
            return
        chosen, units = self.menu.currentData(), self._table["units"].iloc[0]
        self.menu.blockSignals(True)
        self.menu.clear()
        for name in SHOWN:
            if self._table[name].notna().any():
                is_amount = name.startswith(("mean", "total", "area_threshold"))
                self.menu.addItem(name + f" ({units})" * is_amount, name)
        self.menu.setCurrentIndex(max(self.menu.findData(chosen), 0))
        self.menu.blockSignals(False)
        self._fill()

    def _fill(self, _: object = None) -> None:
        assert self._table is not None
        self._cells = _Cells(self._table, self.menu.currentData())  # the view does not keep it alive
        self.view.setModel(self._cells)
        self.view.resizeColumnsToContents()
        rows = self.view.verticalHeader().defaultSectionSize() * min(self._cells.rowCount(), MOST_ROWS)
        bar = self.view.horizontalScrollBar().sizeHint().height()
        self.view.setFixedHeight(self.view.horizontalHeader().sizeHint().height() + rows + bar + 6)
