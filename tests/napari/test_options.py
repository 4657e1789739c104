"""The widget beside the command and the library, option by option."""

import json
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import dyesplit
from dyesplit import limits, simulate
from dyesplit.cli import commands, main
from dyesplit.napari import lazy
from dyesplit.napari.options import LEFT_OUT, OFFERED, without_flags

NAMES, LEAK = ["DAPI", "GFP"], np.array([[1, 0.2, 0.05], [0.1, 1, 0.3]])
AMOUNTS = simulate.cells(dyes=("DAPI", "AF555"), bands=8, size=64).maps[:2]
MODEL = dyesplit.Model.from_spectra(LEAK, "fluorescence", names=NAMES, offset=100)


def imaged(brightness=(1, 1), leak=LEAK, seed=0):
    signal = np.tensordot(leak.T * brightness, AMOUNTS, 1)
    return (np.random.default_rng(seed).poisson(signal) + 100).astype(np.uint16)


CUBE = imaged()


def test_the_widget_offers_or_leaves_out_each_of_the_commands_options():
    parameters = {*signature(commands.separate).parameters, *signature(commands.apply).parameters}
    decided = [*(option.name for option in OFFERED), *LEFT_OUT]
    assert sorted(decided) == sorted(parameters - {"context", "model"}), "see dyesplit/napari/options.py"


def test_the_manual_names_each_option():
    manual = (Path(__file__).parents[2] / "docs/napari.md").read_text("utf-8")
    assert [option.label for option in OFFERED if f"**{option.label}**" not in manual] == []


def test_what_an_option_is_for_comes_from_the_command():
    def names(test):
        return {option.name for option in OFFERED if test(option)}

    assert names(lambda each: not each.suits("brightfield")) == {"offset"}
    assert names(lambda each: not each.suits("fluorescence")) >= {"white", "stains", "qupath_units"}
    assert names(lambda each: not each.is_for_apply) >= {"dyes", "known", "controls", "method", "stains"}
    assert names(lambda each: each.takes_file) >= {"known", "mask", "offset", "labels"}


def test_messages_lose_the_commands_flags():
    message = "name it (dyes, --dyes) (DAPI (2)), or give a control (--control CD3 (Opal 570)=IMAGE)"
    assert without_flags(message) == "name it (DAPI (2)), or give a control"


def fill(widget, **values):
    for name, value in values.items():
        field = widget.fields[name]
        if value is True:
            field.box.setChecked(True)
        elif hasattr(field, "line"):
            field.line.setText(str(value))
        else:
            field.menu.setCurrentText(value)


def maps_of(viewer, image="cells"):
    return [layer for layer in viewer.layers if layer.name.endswith(f"({image})")]


@pytest.fixture
def apply(widget, press):
    def apply(model=MODEL):
        widget.model = model
        widget.activity.changed.emit()
        return press("Apply model")

    return apply


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 10_000)
    monkeypatch.setattr(lazy, "OVERVIEW", 32)


@pytest.mark.parametrize(
    ("modality", "options"),
    [
        ("fluorescence", {"known": "known.csv", "offset": "99", "mask": "mask.tif", "solver": "weighted"}),
        ("fluorescence", {"method": "l1-hals", "dyes": "2", "bands": "1,0", "wavelengths": "450,520,600"}),
        ("brightfield", {"stains": "H-DAB", "white": "250", "qupath_units": True, "skip_glass": True}),
    ],
)
def test_the_same_words_give_the_commands_maps_and_measures(
    viewer, widget, press, tmp_path, monkeypatch, modality, options
):
    monkeypatch.chdir(tmp_path)
    if modality == "fluorescence":
        tifffile.imwrite("cells.tif", CUBE, metadata={"axes": "CYX"}, photometric="minisblack")
    else:
        tifffile.imwrite("cells.tif", np.dstack(simulate.rgb_slide(size=64).image.values))
        options = {**options, "exact_maps": True}
    tifffile.imwrite("mask.tif", np.tri(64, dtype=np.uint8))
    tifffile.imwrite("labels.tif", np.uint8(np.indices((64, 64))[0] // 16))
    Path("known.csv").write_text("dye,band 0,band 1,band 2\nDAPI,100,20,5\nGFP,10,100,30\n")
    options = {**options, "labels": "labels.tif", "threshold": "0.3"}
    words = [
        f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in options.items()
    ]
    assert main([modality, "cells.tif", "-o", "command", "--no-report", *words]) == 0

    viewer.open("cells.tif", plugin="dyesplit")
    fill(widget, **options)
    assert press("Separate").endswith(f"{modality}.")
    assert press("Measure") == "Measured cells."
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: ".")
    monkeypatch.setattr("dyesplit.napari.jobs.write_report", lambda *_: None)
    press("Save results…")
    folders = "cells results", "command"
    np.testing.assert_array_equal(*(tifffile.imread(f"{each}/cells.ome.tif") for each in folders))
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"{each}/summary.csv").drop(columns="source") for each in folders)
    )


def test_controls_come_from_layers_and_files_with_the_same_bands(viewer, widget, press, tmp_path):
    leak = np.array([[1, 0.5, 0.6, 0.4], [0.5, 1, 0.7, 0.9]])  # band 2 is left out
    tifffile.imwrite(
        tmp_path / "gfp.tif", imaged((0, 1), leak, 1), metadata={"axes": "CYX"}, photometric="minisblack"
    )
    control = viewer.add_image(imaged((1, 0), leak, 2), name="alone")
    viewer.add_image(imaged(leak=leak), name="cells")
    controls = widget.fields["controls"]
    controls.add("DAPI", "layer: alone")
    controls.add("", str(tmp_path / "gfp.tif"))
    control.name = "renamed"
    fill(widget, bands="0,1,3", offset="100")
    assert widget.more.heading.text().endswith("More: Controls, Offset, Keep bands")
    assert "a control needs a dye's name" in press("Separate")
    controls.rows[1][0].setText("GFP")
    press("Separate")
    assert widget.model.origin.controls == ("DAPI", "GFP")
    np.testing.assert_allclose(widget.model.crosstalk.loc[NAMES], 100 * leak[:, [0, 1, 3]], atol=1.5)
    viewer.layers.remove(control)
    assert "a control needs" in press("Separate")


def test_control_files_name_their_dyes_and_can_be_removed(widget, monkeypatch):
    from qtpy.QtWidgets import QPushButton

    paths = ["a/only_Cy3.ome.tif", "a/only_Cy5.czi"]
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileNames", lambda *_: (paths, ""))
    controls = widget.fields["controls"]
    controls.files_button.click()
    assert controls.value() == [("Cy3", paths[0]), ("Cy5", paths[1])]
    next(each for each in controls.findChildren(QPushButton) if "Remove" in each.toolTip()).click()
    assert controls.value() == [("Cy5", paths[1])]


def test_a_dark_frame_may_be_a_layer_and_a_hidden_white_does_nothing(viewer, widget, apply):
    viewer.add_image(np.full((3, 64, 64), 80, np.uint16), name="dark")
    viewer.add_image(CUBE, name="cells")
    fill(widget, offset="layer: dark", white="255", dyes="7")
    apply()
    np.testing.assert_allclose(widget.outcome.result.model.baseline, 80)


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("kind", ["labels", "painted in one band", "shapes"])
def test_a_mask_holds_at_every_level(viewer, widget, apply, request, kind, is_large):
    if is_large:
        request.getfixturevalue("large")
    viewer.add_image(CUBE, name="cells", scale=(1, 2, 2), translate=(0, 10, 0))
    inside = np.zeros((64, 64), np.uint8)
    inside[8:40, 16:60] = 1
    if kind == "shapes":
        viewer.add_shapes([[(25, 31), (89, 119)]], shape_type="rectangle", name="part")
    else:
        viewer.add_labels(inside if kind == "labels" else np.multiply.outer([0, 1, 0], inside), name="part")
    fill(widget, mask="layer: part")
    apply()
    expected, data = MODEL.apply(CUBE, band_axis=0).maps.values[0] * inside, maps_of(viewer)[0].data
    assert viewer.layers[-1].name == "part"  # or the maps would hide it
    if is_large:
        np.testing.assert_allclose(data[1], expected[::2, ::2], atol=0.01)
    np.testing.assert_allclose((data[0] if is_large else data)[4:50, 10:], expected[4:50, 10:], atol=0.01)


def test_kept_bands_hold_at_every_level_of_a_stack(viewer, widget, apply, large):
    stack = np.concatenate([CUBE[:1], CUBE[::-1]])[None].repeat(2, 0)
    viewer.add_image([stack, stack[..., ::2, ::2]], name="cells", multiscale=True)
    fill(widget, bands="3,2,1")
    apply()
    expected, levels = MODEL.apply(CUBE, band_axis=0).maps.values[0], maps_of(viewer)[0].data
    np.testing.assert_allclose(levels[0][1, 3], expected, atol=0.01)
    np.testing.assert_allclose(levels[1][1, 3], expected[::2, ::2], atol=0.01)


def tick_all(widget):
    from qtpy.QtCore import Qt

    for index in range(widget.others.list.count()):
        widget.others.list.item(index).setCheckState(Qt.CheckState.Checked)


def test_images_fitted_together_share_spectra_and_scales_but_not_verdicts(viewer, widget, press):
    other = imaged((0.5, 0), seed=1)
    viewer.add_image(np.moveaxis(other, 0, -1), name="untreated", rgb=False)
    viewer.add_image(CUBE, name="cells")
    tick_all(widget)
    fill(widget, dyes="DAPI=0, GFP=1", offset="100")
    assert press("Separate") == "2 images: 3 bands, fluorescence."
    model = dyesplit.fit([CUBE, other], "fluorescence", dyes="DAPI=0, GFP=1", offset=100, band_axis=0)
    np.testing.assert_allclose(widget.model.spectra, model.spectra, atol=1e-6)
    ours, theirs = maps_of(viewer), maps_of(viewer, "untreated")
    assert [each.contrast_limits for each in ours] == [each.contrast_limits for each in theirs]
    assert ours[1].visible and not any(layer.visible for layer in theirs)
    assert "absent" not in widget.findings.verdicts.text()

    widget.showing.setCurrentIndex(1)
    assert theirs[1].name == "GFP, absent (untreated)"
    assert theirs[0].visible and not any(layer.visible for layer in ours)
    assert "Absent: GFP" in widget.findings.summary.text()
    assert widget.outcome.result.reliable == model.apply(other, band_axis=0, offset=100).reliable


def set_leak(widget, dye, band, percent):
    from qtpy.QtCore import Qt

    widget.findings.crosstalk.table.item(dye, band).setData(Qt.ItemDataRole.EditRole, percent)


@pytest.mark.parametrize(("is_large", "denoise"), [(False, False), (False, True), (True, False)])
def test_the_maps_follow_the_crosstalk(viewer, widget, press, apply, request, is_large, denoise):
    if is_large:
        request.getfixturevalue("large")
    viewer.add_image(CUBE, name="cells")
    widget.fields["denoise"].box.setChecked(denoise)
    apply()
    layers = maps_of(viewer)
    layers[1].contrast_limits = 0, 7

    def assert_maps_are_of(leak):
        model = dyesplit.Model.from_spectra(leak, "fluorescence", offset=100)
        expected = model.apply(CUBE, band_axis=0, denoise=denoise).maps.values[1]
        data = layers[1].data
        np.testing.assert_allclose(data[0] if is_large else data, expected, atol=0.01)
        if is_large:
            np.testing.assert_allclose(data[1], expected[::2, ::2], atol=0.01)
        np.testing.assert_allclose(widget.model.spectra, model.spectra)

    set_leak(widget, 0, 1, 60.0)
    set_leak(widget, 0, 1, 35.0)  # before the first is shown
    set_leak(widget, 1, 2, 120.0)
    press()
    assert_maps_are_of([[1, 0.35, 0.05], [0.1, 1, 1.2]])
    assert maps_of(viewer) == layers and layers[1].contrast_limits == [0, 7]
    widget.findings.crosstalk.reset_button.click()
    press()
    assert_maps_are_of(LEAK)


def test_an_edit_is_on_record_and_is_not_called_reliable(viewer, widget, press, tmp_path):
    from dyesplit.report.methods_text import methods_text

    viewer.add_image(CUBE, name="cells")
    fill(widget, dyes="DAPI=0, GFP=1", offset="100")
    press("Separate")
    fitted = widget.model.spectra
    press("Measure")
    set_leak(widget, 0, 2, 6.0)
    press()
    assert widget.outcome.measures is None  # they were of the earlier maps
    assert True not in widget.outcome.result.reliable
    assert "by the method auto, and then the crosstalk of DAPI was set" in methods_text(widget.outcome.result)
    widget.model.save(tmp_path / "model.json")
    saved = dyesplit.Model.load(tmp_path / "model.json")
    np.testing.assert_allclose(saved.spectra[:2], [[*fitted[0, :2], 0.06], fitted[1]])
    assert "set by hand" in json.dumps([verdict.reason for verdict in saved.verdicts])


def test_a_cancelled_edit_leaves_the_table_as_the_maps_are(viewer, widget, press, apply, monkeypatch):
    from threading import Event

    viewer.add_image(CUBE, name="cells")
    apply()
    resume = Event()
    monkeypatch.setattr("dyesplit.napari.jobs.edit", lambda *_: resume.wait(30))
    set_leak(widget, 0, 1, 60.0)
    widget.activity.cancel_button.click()
    resume.set()
    assert widget.findings.crosstalk.table.item(0, 1).text() == "20"
    assert widget.findings.crosstalk.percents() == {}


def test_a_locked_map_keeps_its_values_through_edits(viewer, widget, press, apply):
    viewer.add_image(CUBE, name="cells")
    apply()
    locked = maps_of(viewer)[1]
    locked.locked, before = True, locked.data.copy()
    for percent in (40.0, 50.0):
        set_leak(widget, 0, 1, percent)
        press()
    np.testing.assert_array_equal(locked.data, before)
    assert len(viewer.layers) == 4


def test_labels_and_shapes_are_measured(viewer, widget, press, apply, tmp_path, monkeypatch):
    viewer.add_image(CUBE, name="cells")
    apply()
    painted = np.zeros(CUBE.shape, np.uint8)
    painted[0, :20], painted[2, 40:, 30:] = 3, 9
    viewer.add_labels(painted, name="mine")
    fill(widget, labels="layer: mine")
    press("Measure")
    expected, cells = (
        MODEL.apply(CUBE, band_axis=0).measure(painted.max(axis=0)),
        widget.measures.view.model(),
    )
    np.testing.assert_allclose(widget.outcome.measures["total"], expected["total"])
    from qtpy.QtCore import Qt

    assert [cells.headerData(row, Qt.Orientation.Vertical) for row in range(3)] == ["image", "3", "9"]
    assert float(cells.data(cells.index(2, 1))) == pytest.approx(expected["mean"].iloc[5], rel=1e-3)
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (tmp_path / "a.csv", ""))
    press("Save measures…")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["total"], expected["total"], rtol=1e-6)

    painted[1, 5, 5] = 4
    assert "different labels in different bands" in press("Measure")
    viewer.add_shapes([[(10, 4), (10, 44), (30, 44), (30, 4)]], shape_type="ellipse", name="oval")
    fill(widget, labels="layer: oval")
    press("Measure")
    pixels, x, y = widget.outcome.measures[["pixels", "centroid_x", "centroid_y"]].iloc[-1]
    assert pixels == pytest.approx(np.pi * 10 * 20, rel=0.02)
    assert (x, y) == pytest.approx((24, 20), abs=0.05)


def test_a_layers_time_axis_is_measured_frame_by_frame(viewer, widget, press, apply):
    frames = np.stack([CUBE, imaged((2, 1))])
    viewer.add_image(frames, name="cells", axis_labels=("t", "c", "y", "x"))
    apply()
    fill(widget, per="t")
    press("Measure")
    totals = widget.outcome.measures.query("component == 'DAPI'")["total"]
    np.testing.assert_allclose(totals, AMOUNTS[0].sum() * np.array([1, 2]), rtol=0.01)


def test_the_whole_image_outranks_its_overview(viewer, widget, press, apply, large, monkeypatch):
    cube = imaged((1, 0))
    cube[:, 21:50:2, 11:50] += np.uint16(900 * LEAK[1])[:, None, None]  # in rows that the overview skips
    viewer.add_image(cube, name="cells")
    assert apply() == "cells: 3 bands, fluorescence."
    assert maps_of(viewer)[1].name == "GFP (cells)"

    monkeypatch.setattr("dyesplit.napari.outcome.SEARCHED_BYTES", 0)
    apply()
    assert "of the overview" in widget.findings.verdicts.text()
    assert maps_of(viewer)[1].name == "GFP, absent (cells)"
    press("Measure")
    assert "of the overview" not in widget.findings.verdicts.text()
    assert maps_of(viewer)[1].name == "GFP (cells)" and maps_of(viewer)[1].visible
