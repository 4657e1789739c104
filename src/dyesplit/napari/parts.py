"""Small Qt parts that several panels use."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QSizePolicy, QVBoxLayout, QWidget


class Menu(QComboBox):
    """As wide as there is room for, however long a name is."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolling the panel must not change a choice


class Fold(QWidget):
    """A heading that shows or hides its content."""

    def __init__(self, title: str, content: QWidget) -> None:
        super().__init__()
        self._title, self._remark, self._content = title, "", content
        self.heading = QPushButton()
        self.heading.setCheckable(True)
        self.heading.setStyleSheet("text-align: left; background: transparent; padding-left: 0")
        self.heading.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.heading.toggled.connect(self._refresh)
        column(self.heading, content, parent=self)
        self._refresh()

    def remark(self, text: str) -> None:
        self._remark = text
        self._refresh()

    def _refresh(self, _: object = None) -> None:
        is_open = self.heading.isChecked()
        self._content.setVisible(is_open)
        self.heading.setText(
            f"{'▼' if is_open else '►'} {self._title}{': ' * bool(self._remark)}{self._remark}"
        )


def column(*widgets: QWidget, parent: QWidget | None = None) -> QWidget:
    parent = parent or QWidget()
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return parent


def row(*widgets: QWidget, stretches: tuple[int, ...] = (), parent: QWidget | None = None) -> QWidget:
    """By default they share the width equally."""
    parent = parent or QWidget()
    layout = QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    for widget, stretch in zip(widgets, stretches or [1] * len(widgets), strict=True):
        layout.addWidget(widget, stretch)
    return parent
