"""The fields of the command's options, and the keywords that they come to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from napari.layers import Labels, Shapes
from qtpy.QtWidgets import QFormLayout, QLabel, QWidget

from dyesplit.cli.parsing import parse_options
from dyesplit.napari.fields import Controls, Layers, checked_controls, field_for
from dyesplit.napari.options import OFFERED, Option, Section
from dyesplit.napari.overlays import overlay
from dyesplit.napari.source import Source


class Rows(QWidget):
    """Labelled rows, which can be hidden."""

    def __init__(self) -> None:
        super().__init__()
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, label: str, widget: QWidget, *, is_wide: bool = False) -> None:
        if label and not is_wide:
            self._layout.addRow(label, widget)
            return
        if label:
            self._layout.addRow(QLabel(label))
        self._layout.addRow(widget)

    def set_shown(self, widget: QWidget, is_shown: bool) -> None:
        self._layout.setRowVisible(widget, is_shown)


class Form:
    """An option that is not for the modality is hidden, and has no effect."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.fields = {option.name: field_for(option) for option in OFFERED}
        self.sections: dict[Section, Rows] = {option.section: Rows() for option in OFFERED}

    def lay_out(self) -> None:
        """Add the fields below whatever their sections hold."""
        for option in OFFERED:
            field = self.fields[option.name]
            label = "" if option.is_flag else option.label
            self.sections[option.section].add(label, field, is_wide=isinstance(field, Controls))

    def show_for(self, modality: str) -> None:
        for option in OFFERED:
            self.sections[option.section].set_shown(self.fields[option.name], option.suits(modality))

    def offer(self, images: list[Layers]) -> None:
        regions = [(layer,) for layer in self._viewer.layers if isinstance(layer, Labels | Shapes)]
        for option in OFFERED:
            if option.layers:
                self.fields[option.name].offer(images if option.layers == "image" else regions)

    def filled(self, modality: str) -> dict[Option, Any]:
        values = {option: self.fields[option.name].value() for option in OFFERED if option.suits(modality)}
        return {option: value for option, value in values.items() if value is not None}

    def keywords(self, source: Source, modality: str, is_wanted: Callable[[Option], bool]) -> dict[str, Any]:
        """Those of `run_batch`. Text is parsed as the command parses it."""

        def image(value: str | Layers) -> str | Source:
            return value if isinstance(value, str) else source.alike(value)

        typed: dict[str, Any] = {}
        picked: dict[str, Any] = {}
        for option, value in self.filled(modality).items():
            if not is_wanted(option):
                continue
            if isinstance(value, list):
                controls = checked_controls(value)
                picked[option.name] = {name: list(map(image, each)) for name, each in controls.items()}
            elif not isinstance(value, tuple):
                typed[option.name] = [value] if option.is_repeated else value
            elif option.layers == "image":
                picked[option.name] = image(value)
            else:
                picked[option.name] = overlay(self._viewer, source, value[0])
        return parse_options(typed, modality) | picked
