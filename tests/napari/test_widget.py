import threading
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr

import dyesplit
from dyesplit import limits, simulate
from dyesplit.napari import lazy

pytest.importorskip("napari.viewer")  # this folder alone would pass for a bare "napari"
from qtpy.QtWidgets import QApplication, QFileDialog

from dyesplit.napari import jobs

SCENE = simulate.cells(dyes=("DAPI", "AF555"), bands=8, size=64)
CUBE = SCENE.image.values
MODEL = dyesplit.Model.from_spectra(SCENE.spectra, "fluorescence", names=SCENE.names, offset=SCENE.baseline)
MAPS = MODEL.apply(CUBE, band_axis=0).maps.values


def map_layers(viewer):
    return [layer for layer in viewer.layers if layer.name.endswith(")")]


def answer(monkeypatch, dialog, value):
    monkeypatch.setattr(QFileDialog, dialog, lambda *_: value)


@pytest.fixture
def apply(widget, press, tmp_path, monkeypatch):
    """Load the true model and apply it: quicker than a fit, and the right maps are known."""
    MODEL.save(tmp_path / "true.json")
    answer(monkeypatch, "getOpenFileName", (str(tmp_path / "true.json"), ""))
    press("Load model…")
    return lambda: press("Apply model")


@pytest.mark.parametrize(("sample", "scene"), [("phantom", simulate.phantom), ("slide", simulate.slide)])
def test_one_button_separates_a_sample(window, viewer, widget, press, sample, scene):
    [image], scene = viewer.open_sample("dyesplit", sample), scene()
    press("Separate")
    result, layers = widget.outcome.result, map_layers(viewer)
    assert simulate.score(scene, result).degrees < 5
    assert [layer.name for layer in layers] == [f"{name} ({sample})" for name in result.names]
    for layer, expected in zip(layers, result.maps.values, strict=True):
        np.testing.assert_array_equal(layer.data, expected)
        np.testing.assert_array_equal(layer.extent.world, image.extent.world[:, 1:])
    assert layers[0].scale[0] == scene.image.attrs["pixel_size_um"]

    [axes] = widget.findings.canvas.figure.axes
    np.testing.assert_array_equal(axes.lines[0].get_xydata().T, [scene.image.wavelength, result.spectra[0]])
    assert len(axes.collections) == sum(verdict is not None for verdict in result.reliable)
    assert result.verdicts[0].reason[1:] in widget.findings.verdicts.text()
    on_screen = window.screenshot(flash=False)[..., :3].astype(int)
    assert (np.ptp(on_screen, axis=-1) > 60).mean() > 0.005  # the image alone is grey


def test_a_refit_replaces_the_layers_and_names_stay_text(viewer, widget, press):
    viewer.add_image(CUBE, name="cells")
    widget.fields["wavelengths"].line.setText(" ".join(map(str, SCENE.image.wavelength.values)))
    widget.fields["dyes"].line.setText("1")
    press("Separate")
    assert widget.outcome.result.kinds.count("dye") == 1
    widget.fields["dyes"].line.setText(r"DAPI, <i>$\x$</i>,")
    press("Separate")
    widget.findings.canvas.draw()
    assert [layer.name for layer in viewer.layers][:3] == ["cells", "DAPI (cells)", r"<i>$\x$</i> (cells)"]
    assert len(viewer.layers) == 1 + len(widget.model.names)
    assert all("&lt;i&gt;" in label.text() for label in (widget.findings.summary, widget.findings.verdicts))


def test_a_copied_or_locked_map_outlasts_a_refit(viewer, apply):
    viewer.add_image(CUBE)
    apply()
    replaced, locked = map_layers(viewer)
    pixels, options, _ = replaced.as_layer_data_tuple()
    copy, locked.locked = viewer.add_image(pixels, **options), True
    apply()
    assert [layer in viewer.layers for layer in (replaced, locked, copy)] == [False, True, True]


def test_an_rgb_layer_is_taken_for_a_slide(viewer, widget, press):
    scene = simulate.rgb_slide(size=96)
    viewer.add_image(np.dstack([*scene.image.values, np.full((96, 96), 255, np.uint8)]))
    press("Separate")
    assert widget.outcome.result.names[:2] == ("hematoxylin", "eosin")
    assert map_layers(viewer)[0].data.shape == (96, 96)


STACK = np.stack([CUBE, CUBE[:, ::-1]])
MOVED = {"scale": (1, 2, 3), "translate": (0, 40, -7), "rotate": 30, "shear": (0, 0, 0.2)}


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (CUBE, MOVED | {"affine": [[0, 1, 5], [1, 0, 9], [0, 0, 1]]}, MAPS[0]),
        (CUBE, {"channel_axis": 0, "scale": (2, 3)}, MAPS[0]),
        (np.moveaxis(CUBE, 0, -1), {}, MAPS[0][..., None].repeat(8, -1)),
        (STACK, {"scale": (5, 1, 2, 2)}, np.stack([MAPS[0], MAPS[0, ::-1]])[:, None].repeat(8, 1)),
        (STACK, {"channel_axis": 1}, [MAPS[0], MAPS[0, ::-1]]),
        (SCENE.image, {}, MAPS[0]),
        ([zarr.array(CUBE), zarr.array(CUBE[:, ::2, ::2])], {}, MAPS[0]),
    ],
    ids=["moved", "split", "bands last", "stack", "split stack", "xarray", "multiscale"],
)
@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
def test_maps_lie_on_any_kind_of_layer(viewer, apply, monkeypatch, data, options, expected, is_large):
    if is_large:
        monkeypatch.setattr(limits, "EAGER_BYTES", 20_000)
        monkeypatch.setattr(lazy, "OVERVIEW", 32)
    viewer.add_image(data, **options)
    assert apply().endswith("8 bands, fluorescence.")
    image, layer = viewer.layers[0], map_layers(viewer)[0]
    assert layer.multiscale == is_large
    np.testing.assert_allclose(layer.data[0] if is_large else layer.data, expected, atol=0.01)
    place = (1, 2, 11, 23)
    np.testing.assert_allclose(
        layer.data_to_world(place[-layer.ndim :]), image.data_to_world(place[-image.ndim :])[-layer.ndim :]
    )
    assert [viewer.dims.nsteps[axis] > 8 for axis in viewer.dims.displayed] == [True, True]


def test_the_band_axis_and_the_layers_can_be_chosen(viewer, widget, apply):
    viewer.add_image(STACK.swapaxes(0, 1))
    assert "2 bands" in apply()
    widget.bands.setCurrentIndex(widget.bands.findData(0))
    apply()
    np.testing.assert_allclose(map_layers(viewer)[1].data[0], MAPS[1], atol=0.01)

    viewer.layers.clear()
    planes = viewer.add_image(np.concatenate([CUBE, CUBE[:1]]), channel_axis=0)
    widget.image.setCurrentText("the selected layers")
    viewer.layers.selection = planes[:8]
    apply()
    np.testing.assert_allclose(map_layers(viewer)[1].data, MAPS[1], atol=0.01)


def test_the_overview_comes_from_the_layers_own_levels(viewer, widget, apply, monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 20_000)
    monkeypatch.setattr(lazy, "OVERVIEW", 32)
    full, half = da.from_array(CUBE, (8, 16, 16)), CUBE[:, ::2, ::2] + 50
    viewer.add_image([full, half], contrast_limits=(0, 1), visible=False, cache=False)
    monkeypatch.setattr("dyesplit.napari.widget.show_maps", lambda *_: None)
    apply()
    first, overview = widget.outcome.levels
    np.testing.assert_array_equal(overview.image, half)
    assert first.maps.chunks and not overview.maps.chunks


def test_a_lazy_file_keeps_its_wavelengths_and_scale(window, viewer, widget, apply, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 20_000)
    monkeypatch.setattr(lazy, "OVERVIEW", 32)
    nm = SCENE.image.wavelength.values.tolist()
    metadata = {
        "axes": "CYX",
        "Channel": {"EmissionWavelength": nm},
        "PhysicalSizeX": 0.5,
        "PhysicalSizeY": 0.75,
    }
    tifffile.imwrite(tmp_path / "cells.ome.tif", CUBE, metadata=metadata)
    window.open(tmp_path / "cells.ome.tif", plugin="dyesplit")
    apply()
    result, layer = widget.outcome.result, map_layers(viewer)[1]
    assert result.maps.chunks
    assert result.image.wavelength.values.tolist() == pytest.approx(nm)
    assert result.maps.attrs["pixel_size_um"] == layer.scale[1] == 0.5
    assert result.maps.attrs["pixel_size_y_um"] == layer.scale[0] == 0.75
    np.testing.assert_allclose(layer.data[0][5:30, 40:], MAPS[1, 5:30, 40:], atol=0.01)
    np.testing.assert_allclose(layer.data[1], MAPS[1, ::2, ::2], atol=0.01)


def test_drawn_regions_give_their_dyes_spectra(viewer, widget, press):
    spectra = SCENE.spectra[0], SCENE.spectra.mean(axis=0)  # the second could not be told from a mixture
    amounts = np.random.default_rng(0).uniform(200, 900, (2, 64, 64)) * (np.arange(64) >= 16)
    amounts[0, :32], amounts[1, 32:] = 0, 0
    cube = np.random.default_rng(1).poisson(np.tensordot(np.transpose(spectra), amounts, 1)) + 300
    cube += np.random.default_rng(2).integers(-2, 3, cube.shape)  # a margin with no noise would be a border
    viewer.add_image(np.stack([0 * cube + 300, cube], axis=1), scale=(1, 3, 2, 2), translate=(0, 0, 100, 0))
    widget.bands.setCurrentIndex(widget.bands.findData(0))
    shapes = {
        "mine": [[(1, 2, 20), (1, 30, 20), (1, 30, 60), (1, 2, 60)]],
        "DAPI": [[(1, 35, 20), (1, 60, 20), (1, 60, 60)]],
    }
    for name, polygons in shapes.items():
        widget.region.setCurrentText(name)
        press("Draw")
        viewer.layers.selection.active.add_polygons(np.array(polygons))
    status = press("Separate")
    model = widget.model
    assert model, status
    for name, spectrum in zip(("DAPI", "mine"), spectra, strict=True):
        assert dyesplit.spectral_angle(model.spectra[model.names.index(name)], spectrum) < 1
    assert [layer.name for layer in viewer.layers[-2:]] == ["only mine", "only DAPI"]

    viewer.layers["only mine"].translate = (0, 900, 0)
    assert "only mine holds no pixel" in press("Separate")


def test_a_control_holds_just_the_pixels_inside_its_shapes(viewer, widget):
    from dyesplit.napari import regions

    viewer.add_image(CUBE, scale=(1, 2, 2))
    corners = (
        np.array([[-9, -9], [-9, 9], [5, 9], [5, -9]]),
        np.array([[20, 20], [20, 100], [100, 100], [100, 20]]),
    )
    viewer.add_shapes(list(corners), shape_type=["rectangle", "ellipse"], name="Only DAPI")
    control = regions.control(SCENE.image, regions.drawn(viewer, widget.source())["DAPI"]).values
    np.testing.assert_array_equal(control[:, :3, :5], CUBE[:, :3, :5])
    assert np.isfinite(control[0]).sum() == pytest.approx(15 + np.pi * 20**2, rel=0.03)


def test_saving_never_replaces_earlier_results(viewer, apply, press, tmp_path, monkeypatch):
    viewer.add_image(CUBE, name="a/b")
    apply()
    answer(monkeypatch, "getSaveFileName", (str(tmp_path / "kept.json"), ""))
    answer(monkeypatch, "getExistingDirectory", str(tmp_path))
    for button in ("Save model…", "Save results…", "Save results…"):
        press(button)
    assert dyesplit.Model.load(tmp_path / "kept.json").names == SCENE.names
    for folder in (tmp_path / "a_b results", tmp_path / "a_b results 2"):
        assert {"a_b.html", "a_b.ome.tif", "model.json", "spectra.csv"} <= {
            path.name for path in folder.iterdir()
        }
        np.testing.assert_allclose(dyesplit.read(folder / "a_b.ome.tif"), MAPS, atol=0.01)


def test_a_cancelled_save_leaves_nothing(tmp_path):
    def cancel(stage, done):
        if stage == "saving" and done > 0.3:
            raise dyesplit.Cancelled

    with pytest.raises(dyesplit.Cancelled):
        jobs.save(MODEL.apply(SCENE.image.chunk(y=8)), tmp_path, cancel)
    assert list(tmp_path.iterdir()) == []


def test_work_is_off_the_ui_thread_and_can_be_cancelled(viewer, widget, press, monkeypatch):
    started, resume, stopped, judged_on = threading.Event(), threading.Event(), [], []

    def slow(image, modality, denoise, progress):
        progress("spectra", 0.5)
        started.set()
        resume.wait(30)
        try:
            progress("spectra", 0.6)
        except dyesplit.Cancelled:
            stopped.append(True)
            raise

    viewer.add_image(CUBE)
    monkeypatch.setattr(jobs, "unmix", slow)
    widget.buttons["Separate"].click()
    assert started.wait(30)
    while widget.activity.bar.value() != 50:
        QApplication.processEvents()
    assert not widget.buttons["Separate"].isEnabled()
    widget.activity.cancel_button.click()
    assert (widget.activity.status.text(), len(viewer.layers)) == ("Cancelled.", 1)
    resume.set()

    widget.model = replace(
        MODEL, judge=lambda: judged_on.append(threading.current_thread()) or MODEL.verdicts
    )
    widget.activity.changed.emit()
    press("Apply model")
    assert stopped
    assert len(judged_on) == 1
    assert judged_on[0] is not threading.current_thread()


def test_a_mistake_is_one_line_and_loses_nothing(viewer, widget, press, apply):
    assert "open an image" in press("Separate")
    viewer.add_image(CUBE)
    apply()
    before = list(viewer.layers)
    for field, text, cause in [
        (widget.fields["dyes"].line, "9", "9 dyes with 8"),
        (widget.fields["wavelengths"].line, "500, 600", "2 wavelengths for 8 bands"),
        (widget.fields["wavelengths"].line, "blue", "Error: wavelengths: cannot read 'blue'"),
    ]:
        field.setText(text)
        status = press("Separate")
        assert cause in status
        assert status.startswith("Error")
        assert list(viewer.layers) == before
        field.clear()


@pytest.mark.parametrize(("typed", "names"), [("", ("Cy5", "nuclei")), ("b=nuclei, a=0", ("a", "b"))])
def test_dyes_are_named_by_their_layers_or_by_the_bands_typed(viewer, widget, press, typed, names):
    pixels = np.random.default_rng(0).poisson(np.tensordot([[1, 0], [0.2, 1]], SCENE.maps[:2], 1)) + 100
    viewer.add_image(pixels, channel_axis=0, name=["Cy5", "nuclei"])
    widget.fields["dyes"].line.setText(typed)
    press("Separate")
    assert widget.model.names == names and widget.model.spectra.argmax(axis=1).tolist() == [0, 1]


def test_an_absent_dyes_layer_says_so_and_is_hidden(viewer, widget, press):
    alone = np.random.default_rng(0).poisson(np.multiply.outer(SCENE.spectra[0], SCENE.maps[0]))
    viewer.add_image(alone + SCENE.baseline[:, None, None], name="cells")
    widget.model = replace(MODEL, components=replace(MODEL.components, present=(True, False)))
    widget.buttons["Apply model"].setEnabled(True)
    press("Apply model")
    shown = [(layer.name, layer.visible) for layer in map_layers(viewer)]
    assert shown == [("DAPI (cells)", True), (f"{MODEL.names[1]}, absent (cells)", False)]
    assert "(absent)" in widget.findings.verdicts.text()


def test_of_48_maps_the_first_12_are_shown(viewer, widget, press):
    viewer.add_image(np.random.default_rng(0).uniform(0, 9, (48, 64, 64)), name="panel")
    widget.model = dyesplit.Model.from_spectra(np.eye(48), "fluorescence")
    widget.buttons["Apply model"].setEnabled(True)
    press("Apply model")
    assert [layer.visible for layer in map_layers(viewer)] == [True] * 12 + [False] * 36


@pytest.mark.parametrize("is_lazy", [False, True])
def test_denoised_maps_are_shown_without_seams(is_lazy, viewer, widget, apply, press, monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 0 if is_lazy else limits.EAGER_BYTES)
    viewer.add_image(da.from_array(CUBE, (8, 32, 32)) if is_lazy else CUBE)
    widget.fields["denoise"].box.setChecked(True)
    apply()
    expected = MODEL.apply(CUBE, band_axis=0, denoise=True).maps.values
    assert abs(expected - MAPS).max() > 1
    np.testing.assert_allclose(map_layers(viewer)[0].data[20:40, 5:50], expected[0, 20:40, 5:50], atol=0.01)
    press("Separate")
    assert widget.outcome.result.denoised
