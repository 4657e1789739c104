"""The dock widget: its controls, and what each of them starts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from napari.layers import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QPushButton, QScrollArea, QVBoxLayout, QWidget

from dyesplit.errors import InputError
from dyesplit.modality import MODALITIES, modality_named
from dyesplit.model.model import Model
from dyesplit.napari import jobs, regions
from dyesplit.napari.activity import Activity
from dyesplit.napari.fields import Others, Text
from dyesplit.napari.findings import Findings
from dyesplit.napari.form import Form
from dyesplit.napari.measures import Measures
from dyesplit.napari.outcome import Outcome, Separated
from dyesplit.napari.outputs import show_maps, show_only, update_maps
from dyesplit.napari.parts import Fold, Menu, column, row
from dyesplit.napari.source import MODALITY, OWNER, Layer, Source, band_axes, choices, title
from dyesplit.report.wording import counted, listed
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array

MODEL_FILES = "Models (*.json)"


class SeparateDyes(QWidget):
    """`outcome.result` is the Result on show, and `model` the Model last fitted, edited or loaded."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.model: Model | None = None
        self.separated: Separated | None = None
        self._unedited: Separated | None = None
        self._percents: dict[str, Array] = {}  # the edited rows of crosstalk that the maps show
        self._is_editing = False
        self._choices: list[tuple[Layer, ...]] = []
        self._picked: tuple[Layer, ...] = ()
        self._usual_modality = "fluorescence"
        self.buttons: dict[str, QPushButton] = {}
        self.form, self.others = Form(self.viewer), Others()
        self.fields = self.form.fields
        self.activity, self.findings, self.measures = Activity(), Findings(), Measures()
        self.image, self.bands, self.modality, self.region, self.showing = (Menu() for _ in range(5))
        self.modality.addItems(list(MODALITIES))
        self.region.setEditable(True)
        self.region.setToolTip("Name a dye, draw where it is alone, and press Separate again.")
        self.others.setToolTip("Images with the same bands. They get one set of spectra, and one scale.")
        self._lay_out()

        self.image.currentIndexChanged.connect(self._describe_image)
        self.modality.textActivated.connect(partial(setattr, self, "_usual_modality"))
        self.modality.currentTextChanged.connect(self._suit_modality)
        self.showing.currentIndexChanged.connect(self._show_another)
        for field in (*self.fields.values(), self.others):
            field.changed.connect(self._name_hidden_options)
        self.findings.crosstalk.edited.connect(self._follow_crosstalk)
        self.activity.changed.connect(self._enable)
        self.activity.ended.connect(self._end_editing)
        events = self.viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered):
            event.connect(self._list_images)
        self.viewer.layers.selection.events.changed.connect(self._describe_image)
        self._suit_modality(self._usual_modality)
        self._list_images()
        self._enable()

    @property
    def outcome(self) -> Outcome | None:
        return self.separated.outcomes[self.showing.currentIndex()] if self.separated else None

    def source(self) -> Source:
        return Source(self._picked, self.bands.currentData())

    def separate(self) -> None:
        source, modality = self.source(), self.modality.currentText()
        keywords = self.form.keywords(source, modality, lambda option: option.section != "measures")
        drawn = regions.drawn(self.viewer, source)
        self.activity.start(partial(jobs.separate, self._sources(), modality, keywords, drawn), self._present)

    def apply_model(self) -> None:
        assert self.model
        self.modality.setCurrentText(self.model.modality)  # so that the options in view are those in force
        keywords = self.form.keywords(
            self.source(), self.model.modality, lambda each: each.is_for_apply and each.section != "measures"
        )
        self.activity.start(partial(jobs.separate, self._sources(), self.model, keywords, {}), self._present)

    def draw_region(self) -> None:
        name = self.region.currentText()
        regions.start_drawing(self.viewer, self.source(), name)
        self.activity.say(f"Draw where there is only {name}, then press Separate.")

    def measure(self) -> None:
        """A layer of regions belongs to the image on show. Without one, every image is measured."""
        assert self.separated and self.outcome
        keywords = self.form.keywords(
            self.outcome.source, self.separated.model.modality, lambda option: option.section == "measures"
        )
        is_layer = isinstance(self.fields["labels"].value(), tuple)
        chosen = [self.outcome] if is_layer else self.separated.outcomes

        def show(measured: Separated) -> None:
            self._update(measured)
            QTimer.singleShot(50, self._scroll_to_end)  # once the table has been laid out
            self.activity.say(f"Measured {listed([each.source.name for each in chosen])}.")

        self.activity.start(partial(jobs.measure, self.separated, chosen, keywords), show)

    def load_model(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load a model", "", MODEL_FILES)[0]:
            self.model = Model.load(path)
            self.activity.say(
                f"Loaded a model of {', '.join(self.model.names) or 'no dye'}. Press Apply model."
            )
            self._enable()

    def save_model(self) -> None:
        assert self.model
        if path := QFileDialog.getSaveFileName(self, "Save the model", "model.json", MODEL_FILES)[0]:
            self.model.save(path)
            self._saved([Path(path)])

    def save_results(self) -> None:
        assert self.separated
        if folder := QFileDialog.getExistingDirectory(self, "Save the maps and report in"):
            is_exact = bool(self.fields["exact_maps"].value())
            job = partial(jobs.save_all, self.separated.outcomes, Path(folder), is_exact)
            self.activity.start(job, self._saved)

    def save_measures(self) -> None:
        assert self.separated
        if path := QFileDialog.getSaveFileName(self, "Save the measures", "summary.csv", "Tables (*.csv)")[0]:
            self.activity.start(partial(jobs.save_measures, self.separated.outcomes, Path(path)), self._saved)

    def _scroll_to_end(self) -> None:
        bar = self.scroller.verticalScrollBar()
        bar.setValue(bar.maximum())

    def _saved(self, paths: list[Path]) -> None:
        self.activity.say(f"Saved {paths[0]}" + f", and {len(paths) - 1} more beside it" * bool(paths[1:]))

    def _sources(self) -> list[Source]:
        sources = [self.source(), *map(self.source().alike, self.others.value())]
        layers = [layer for source in sources for layer in source.layers]
        if len(set(layers)) < len(layers):
            raise InputError("a layer is in two of the images under Fit with; untick one of them")
        return sources

    def _present(self, separated: Separated) -> None:
        self.separated = self._unedited = separated
        self.model, self._percents, (first, *others) = separated.model, {}, separated.outcomes
        self.showing.blockSignals(True)
        self.showing.clear()
        self.showing.addItems([outcome.source.name for outcome in separated.outcomes])
        self.showing.blockSignals(False)
        self.showing.setVisible(bool(others))
        for outcome in reversed(separated.outcomes):  # so that those on show are on top
            show_maps(self.viewer, outcome)
        show_only(self.viewer, others, first)
        self.findings.begin(separated.model)
        self._describe_outcome()
        self._results.show()
        names = counted(len(separated.outcomes), "image") if others else first.source.name
        self._conclude(f"{names}: {counted(len(first.result.image), 'band')}, {self.model.modality}.")

    def _conclude(self, status: str) -> None:
        """With the maps on show, judge every pixel of the lazy images that are not too large for that."""
        assert self.separated

        def show(judged: Separated) -> None:
            self._update(judged)
            self.activity.say(status)

        self.activity.say(status)
        if any(outcome.awaits_judging for outcome in self.separated.outcomes):
            self.activity.start(partial(jobs.judge, self.separated), show, gives_way=True)

    def _update(self, separated: Separated) -> None:
        """Show the same images and components again, once they are edited or measured."""
        assert self.separated
        for outcome, earlier in zip(separated.outcomes, self.separated.outcomes, strict=True):
            update_maps(self.viewer, outcome, earlier)
        self.separated = separated
        self._describe_outcome()

    def _show_another(self, _: object) -> None:
        assert self.separated and self.outcome
        show_only(self.viewer, self.separated.outcomes, self.outcome)
        self._describe_outcome()

    def _describe_outcome(self) -> None:
        assert self.separated and self.outcome
        for index, outcome in enumerate(self.separated.outcomes):
            self.showing.setItemText(index, f"{outcome.source.name} ({outcome.judgement.status})")
        self.findings.present(self.outcome)
        self.measures.present(self.outcome.measures)
        self._enable()

    def _follow_crosstalk(self) -> None:
        """An edit stops the work on the one before it."""
        assert self._unedited
        percents, self._is_editing = self.findings.crosstalk.percents(), True

        def show(edited: Separated) -> None:
            self.model, self._percents = edited.model, percents
            self._update(edited)
            self._conclude(f"The maps are of the {'edited' if percents else 'original'} crosstalk.")

        self.activity.start(partial(jobs.edit, self._unedited, percents), show)

    def _end_editing(self) -> None:
        """After an edit that failed or was cancelled, the table goes back to what the maps show."""
        if self._is_editing:
            self._is_editing = False
            self.findings.crosstalk.set_percents(self._percents)

    def _lay_out(self) -> None:
        first, more, measures = (self.form.sections[name] for name in ("first", "more", "measures"))
        first.add("Image", self.image)
        first.add("Bands", self.bands)
        first.add("Modality", self.modality)
        more.add("Fit with", self.others)
        more.add("Region of", row(self.region, self._button("Draw", self.draw_region), stretches=(1, 0)))
        self.form.lay_out()
        more.add("", self._buttons({"Load model…": self.load_model, "Apply model": self.apply_model}))
        measures.add("", self._buttons({"Measure": self.measure, "Save measures…": self.save_measures}))
        self.more, self.measuring = Fold("More", more), Fold("Measures", column(measures, self.measures))
        saving = self._buttons({"Save model…": self.save_model, "Save results…": self.save_results})
        self._results = column(self.showing, self.findings, self.measuring, saving)
        self._results.hide()
        page = column(first, self.more, self._button("Separate", self.separate), self._results)
        cast("QVBoxLayout", page.layout()).addStretch()
        self.scroller = QScrollArea()
        self.scroller.setWidget(page)
        self.scroller.setWidgetResizable(True)
        whole = QVBoxLayout(self)
        whole.addWidget(self.scroller, 1)
        whole.addWidget(self.activity)  # in view however far the rest is scrolled
        self.setMinimumWidth(380)

    def _button(self, text: str, action: Callable[[], None]) -> QPushButton:
        def pressed() -> None:
            with self.activity.errors_shown():
                action()

        button = self.buttons[text] = QPushButton(text)
        button.clicked.connect(pressed)
        return button

    def _buttons(self, actions: dict[str, Callable[[], None]]) -> QWidget:
        return row(*(self._button(text, action) for text, action in actions.items()))

    def _suit_modality(self, modality: str) -> None:
        self.region.clear()
        self.region.addItems([AUTOFLUORESCENCE] * modality_named(modality).has_autofluorescence)
        self.form.show_for(modality)
        self._name_hidden_options()

    def _name_hidden_options(self) -> None:
        """The fold's heading lists what is set under it, so that nothing acts unseen."""
        filled = self.form.filled(self.modality.currentText())
        labels = ["Fit with"] * bool(self.others.value())
        self.more.remark(", ".join(labels + [each.label for each in filled if each.section == "more"]))

    def _enable(self) -> None:
        outcomes = self.separated.outcomes if self.separated else []
        needs = {
            **dict.fromkeys(["Apply model", "Save model…"], bool(self.model)),
            **dict.fromkeys(["Measure", "Save results…"], bool(outcomes)),
            "Save measures…": any(outcome.measures is not None for outcome in outcomes),
        }
        for text, button in self.buttons.items():
            button.setEnabled(not self.activity.is_blocking and needs.get(text, True))
        self.findings.crosstalk.setEnabled(self._is_editing or not self.activity.is_blocking)

    def _list_images(self, _: object = None) -> None:
        """Offer the viewer's images. One that is new is picked; otherwise the user's pick stands."""
        images = [layer for layer in self.viewer.layers if isinstance(layer, Image)]
        for layer in self.viewer.layers:
            layer.events.name.connect(self._list_images)
        earlier, index, self._choices = self._choices, self.image.currentIndex(), [*choices(images), ()]
        fresh = [each for each in self._choices[:-1] if each not in earlier and each[0].visible]
        kept = [each for each in earlier[index:][:1] if each in self._choices]
        self.image.blockSignals(True)
        self.image.clear()
        self.image.addItems([title(each) for each in self._choices])
        self.image.setCurrentIndex(self._choices.index((fresh or kept or self._choices[:1])[-1]))
        self.image.blockSignals(False)
        self.form.offer(self._choices[:-1])
        self._describe_image()
        self._list_others()

    def _list_others(self) -> None:
        others = [each for each in self._choices[:-1] if not set(each) & set(self._picked)]
        self.others.offer(others)
        self.form.sections["more"].set_shown(self.others, bool(others))

    def _describe_image(self, _: object = None) -> None:
        """Fill in the band axis and modality that suit the image, if another has been picked."""
        picked = self._choices[self.image.currentIndex()] or tuple(
            layer
            for layer in self.viewer.layers
            if layer in self.viewer.layers.selection
            and isinstance(layer, Image)
            and OWNER not in layer.metadata
        )
        is_gone = any(layer not in self.viewer.layers for layer in self._picked)
        if picked == self._picked or not (picked or is_gone):  # selecting a map or a region changes nothing
            return
        self._picked, axes = picked, band_axes(picked)
        cast("Text", self.fields["wavelengths"]).line.clear()  # they were the last image's
        self._list_others()
        self.bands.clear()
        for axis, text in axes.items():
            self.bands.addItem(text, axis)
        self.bands.setEnabled(bool(axes))
        if picked:
            if not axes:
                self.bands.addItem("red, green, blue" if picked[0].rgb else counted(len(picked), "layer"))
            likely = "brightfield" if picked[0].rgb else self._usual_modality
            self.modality.setCurrentText(picked[0].metadata.get(MODALITY, likely))
