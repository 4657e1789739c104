"""A field for each kind of option. Its `value` is text as in the command, layers, True, or None if empty."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from os.path import commonprefix
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QWidget,
)

from dyesplit.errors import InputError
from dyesplit.io import image_name
from dyesplit.napari.options import Option
from dyesplit.napari.parts import Menu, column, row
from dyesplit.napari.source import Layer, title

Layers = tuple[Layer, ...]
LAYER_PREFIX = "layer: "  # or a layer called 100 could not be told from that offset
MOST_LISTED = 5  # images in view under Fit with


class Field(QWidget):
    changed = Signal()

    def value(self) -> Any:
        raise NotImplementedError

    def offer(self, choices: list[Layers]) -> None:
        """Take note of the viewer's layers that could be the value."""


class Flag(Field):
    def __init__(self, option: Option) -> None:
        super().__init__()
        self.box = QCheckBox(option.label)
        self.box.toggled.connect(self.changed)
        row(self.box, parent=self)

    def value(self) -> bool | None:
        return self.box.isChecked() or None


class Choice(Field):
    def __init__(self, option: Option) -> None:
        super().__init__()
        self.menu = Menu()
        self.menu.addItems([option.example, *option.choices])
        self.menu.currentIndexChanged.connect(self.changed)
        row(self.menu, parent=self)

    def value(self) -> str | None:
        return self.menu.currentText() if self.menu.currentIndex() else None


class Text(Field):
    """A line to type in, with a button to find a file and a menu of layers if the option takes them."""

    def __init__(self, option: Option) -> None:
        super().__init__()
        self._label, self._choices = option.label, dict[str, Layers]()
        self.line, self.menu = QLineEdit(), Menu() if option.layers else None
        if self.menu is not None:
            self.menu.setLineEdit(self.line)
            self.menu.setInsertPolicy(Menu.InsertPolicy.NoInsert)
            self.menu.activated.connect(lambda: self.line.setCursorPosition(0))
        self.line.setPlaceholderText(option.example)
        self.line.textChanged.connect(self.changed)
        buttons = [_small_button("…", "Choose a file", self._browse)] if option.takes_file else []
        row(
            self.line if self.menu is None else self.menu,
            *buttons,
            stretches=(1, *[0] * len(buttons)),
            parent=self,
        )

    def value(self) -> str | Layers | None:
        return self._choices.get(self.line.text()) or self.line.text().strip(" ,;") or None

    def offer(self, choices: list[Layers]) -> None:
        """A chosen layer stays chosen under a new name, and is dropped with its layer."""
        assert self.menu is not None
        text, chosen = self.line.text(), self._choices.get(self.line.text())
        self._choices = {LAYER_PREFIX + title(each): each for each in choices}
        self.menu.clear()
        self.menu.addItems(["", *self._choices])
        self.line.setText(text if not chosen else LAYER_PREFIX + title(chosen) if chosen in choices else "")

    def _browse(self) -> None:
        if path := QFileDialog.getOpenFileName(self, self._label)[0]:
            self.line.setText(path)


class Controls(Field):
    """Any number of rows, each with a dye's name and an image of it alone."""

    def __init__(self, option: Option) -> None:
        super().__init__()
        self._option, self._choices = option, list[Layers]()
        self.rows: list[tuple[QLineEdit, Text]] = []
        self.add_button, self.files_button = QPushButton("Add"), QPushButton("Add files…")
        self.add_button.clicked.connect(lambda: self.add("", ""))
        self.files_button.clicked.connect(self._add_files)
        self._list = column()
        column(row(self.add_button, self.files_button), self._list, parent=self)
        self._list.hide()

    def add(self, name: str, image: str) -> None:
        dye, field = QLineEdit(name), Text(self._option)
        dye.setPlaceholderText("dye")
        dye.setToolTip("The dye's name, or autofluorescence for an unstained specimen.")
        field.offer(self._choices)
        field.line.setText(image)
        field.changed.connect(self.changed)
        remove = _small_button("\N{MULTIPLICATION SIGN}", "Remove this control", partial(self._remove, dye))
        self._list.layout().addWidget(row(dye, field, remove, stretches=(2, 3, 0)))  # type: ignore[union-attr]
        self._list.show()
        self.rows.append((dye, field))
        self.changed.emit()

    def value(self) -> list[tuple[str, str | Layers | None]] | None:
        pairs = [(dye.text().strip(), field.value()) for dye, field in self.rows]
        return [pair for pair in pairs if any(pair)] or None

    def offer(self, choices: list[Layers]) -> None:
        self._choices = choices
        for _, field in self.rows:
            field.offer(choices)

    def _add_files(self) -> None:
        """Each dye is named after its file, less a stem that they share, as in control_DAPI."""
        paths = QFileDialog.getOpenFileNames(self, "Images of one dye each")[0]
        names = [image_name(Path(path)) for path in paths]
        stem = commonprefix(names).rfind("_") + 1 if names[1:] else 0  # noqa: RUF071 (they are not paths)
        for name, path in zip(names, paths, strict=True):
            self.add(name[stem:], path)

    def _remove(self, dye: QLineEdit) -> None:
        self.rows = [each for each in self.rows if each[0] is not dye]
        dye.parent().deleteLater()  # type: ignore[union-attr]
        self._list.setVisible(bool(self.rows))
        self.changed.emit()


class Others(Field):
    """The other images, to tick."""

    def __init__(self) -> None:
        super().__init__()
        self.choices: list[Layers] = []
        self.list = QListWidget()
        self.list.itemChanged.connect(self.changed)
        row(self.list, parent=self)

    def value(self) -> list[Layers]:
        states = (self.list.item(index).checkState() for index in range(self.list.count()))
        return [
            each for each, state in zip(self.choices, states, strict=True) if state == Qt.CheckState.Checked
        ]

    def offer(self, choices: list[Layers]) -> None:
        ticked, self.choices = self.value(), choices
        self.list.clear()
        for each in choices:
            item = QListWidgetItem(title(each))
            item.setCheckState(Qt.CheckState.Checked if each in ticked else Qt.CheckState.Unchecked)
            self.list.addItem(item)
        self.list.setFixedHeight(max(self.list.sizeHintForRow(0), 0) * min(len(choices), MOST_LISTED) + 8)
        self.changed.emit()


def field_for(option: Option) -> Field:
    kind = Flag if option.is_flag else Choice if option.choices else Text
    field = Controls(option) if option.is_repeated and option.layers else kind(option)
    field.setToolTip(option.help)
    return field


def checked_controls(rows: list[tuple[str, Any]]) -> Mapping[str, list[Any]]:
    """Each name's images."""
    controls: dict[str, list[Any]] = {}
    for name, image in rows:
        if not name or not image:
            raise InputError("a control needs a dye's name and an image; fill in its row, or remove it")
        controls.setdefault(name, []).append(image)
    return controls


def _small_button(text: str, tip: str, action: Any) -> QPushButton:
    button = QPushButton(text)
    button.setFixedWidth(24)
    button.setToolTip(tip)
    button.clicked.connect(lambda: action())
    return button
