import tracemalloc
from dataclasses import replace
from itertools import combinations

import dask
import numpy as np
import pytest
import tifffile
import xarray as xr
from coloraide import Color
from matplotlib import pyplot

import dyesplit
from dyesplit import Flag, InputError, Model, limits, simulate
from dyesplit.report import charts
from dyesplit.report.brightness import own_limits
from dyesplit.report.close_ups import close_ups
from dyesplit.report.preview import LONGEST, Preview
from dyesplit.report.svg import Frame


def test_a_stain_alone_has_the_colours_that_the_result_gives(true_model, pictures_of):
    for scene in (simulate.slide(size=64, bands=12), simulate.rgb_slide(size=64)):
        result = true_model(scene).apply(scene.image)
        for index in range(len(result.names)):
            difference = pictures_of(result).map(index).pixels.astype(int) - result.true_colour(index)
            assert np.percentile(abs(difference), 99) <= 2


def test_a_small_spot_sets_the_scale_and_an_absent_dye_stays_dark(pictures_of):
    image = np.random.default_rng(0).random((2, 300, 300))
    image[0, 50:54, 50:54] = 1000
    pictures = pictures_of(Model.from_spectra(np.eye(2), "fluorescence").apply(image, band_axis=0))
    spot, absent = pictures.map(0), pictures.map(1)
    assert 500 <= spot.bar.high <= 1000
    assert spot.pixels[51, 51].max() > 200 and spot.pixels[100:].max() < 10 and absent.pixels.max() < 15


def test_a_stack_shows_the_plane_in_focus(true_model):
    scene = simulate.cells(size=32, offset=0)
    stack = xr.concat([scene.image // 9, scene.image // 5, scene.image // 2, scene.image], "z")
    result = true_model(scene).apply(stack)
    preview = Preview.of(result)
    assert "z = 3" in preview.extent
    assert (preview.maps == result.maps.values[:, 3]).all()
    residual = result.residual.values[:, 3]
    assert preview.signal.residual == pytest.approx(np.sqrt((residual**2).mean(axis=0)), abs=1e-3)
    assert preview.signal.band_mean == pytest.approx(residual.mean(axis=(1, 2)), abs=1e-3)


@pytest.fixture
def lazy(monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 0)
    return Model.from_spectra([[1, 0], [0, 1]], "fluorescence")


def test_a_slide_is_shown_from_its_pyramid_with_its_mask(lazy, tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as tiff:
        tiff.write(np.full((2, 256, 4096), 7, "u1"), subifds=1, tile=(64, 64), metadata={"axes": "CYX"})
        tiff.write(np.full((2, 64, 1024), 9, "u1"), subfiletype=1, tile=(64, 64))
    mask = np.indices((256, 4096))[1] < 1024
    preview = Preview.of(lazy.apply(dyesplit.read(tmp_path / "slide.ome.tif"), mask=mask))
    assert preview.maps.max() == pytest.approx(9) and preview.flags.shape[1] <= LONGEST
    assert preview.flag_shares == {Flag.MASKED: pytest.approx(0.75)}
    assert preview.scale_bar == (1000 / 4096, "1000 px")


def test_a_large_image_without_a_pyramid_is_never_held_whole(lazy, tmp_path):
    pixels = np.broadcast_to(np.uint16(5), (2, 8192, 8192))
    tifffile.imwrite(
        tmp_path / "large.tif", pixels, tile=(512, 512), compression="zstd", metadata={"axes": "CYX"}
    )
    result = lazy.apply(dyesplit.read(tmp_path / "large.tif"))
    Preview.of(result.isel(y=slice(8), x=slice(8)))  # so that compiling is not measured
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        preview = Preview.of(result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert preview.maps.min() == pytest.approx(5)
    assert peak < pixels.nbytes / 3


def test_a_reduced_picture_has_the_flags_of_the_whole_image():
    y, x = np.indices((64, 4096))
    spots = 20_000 * np.exp(-((y % 20 - 10) ** 2 + (x % 20 - 10) ** 2) / 4)  # one pixel wide once reduced
    pixels = np.random.default_rng(0).normal(100, 2, (2, 64, 4096)) + spots * np.c_[[1, 0]][..., None]
    pixels[0, 20, 40] = 20_000
    model = Model.from_spectra(np.eye(2), "fluorescence", offset=100)
    model = replace(model, instrument=replace(model.instrument, gain=np.zeros(2), read=np.full(2, 4.0)))
    result = model.apply(xr.DataArray(pixels, dims=("band", "y", "x")).chunk({"x": 1024}), offset=100)
    preview = Preview.judged(result)
    assert np.argwhere(preview.flags).tolist() == [[4, 8]]
    assert (preview.maps == result.maps.values[:, ::5, ::5]).all()


def spectra_chart(model):
    image = np.random.default_rng(0).random((len(model.used), 5, 5))
    return charts.spectra_chart(model.apply(image, band_axis=0), model.colours)


def test_spectra_run_by_wavelength_with_gaps_for_bands_left_out():
    model = Model.from_spectra([0.2, 1, 0.4, 0.6], "fluorescence", wavelengths=[600, 500, 560, 520])
    instrument = replace(model.instrument, weights=np.array([1, 1, 0, 1]))
    chart = spectra_chart(replace(model, instrument=instrument))
    assert chart.x.tolist() == [500, 520, 560, 600]
    np.testing.assert_equal(chart.lines[0].y, [1, 0.6, np.nan, 0.2])
    assert [len(run) for run in Frame(chart).runs(chart.lines[0].y)] == [2, 1]


def test_spectra_are_not_joined_across_excitations():
    model = Model.from_spectra([0.2, 0.4, 1], "fluorescence", wavelengths=[540, 600, 600])
    instrument = replace(model.instrument, excitation=np.array([470.0, 560, 470]))
    chart = spectra_chart(replace(model, instrument=instrument))
    assert list(chart.x_ticks.values()) == ["470/540", "470/600", "560/600"]
    np.testing.assert_equal(chart.lines[0].y, [0.2, 1, np.nan, 0.4])


def test_a_channel_before_is_as_recorded_and_on_the_scale_of_its_map(pictures_of):
    model = Model.from_spectra({"a": [1, 0.3], "b": [0, 1]}, "fluorescence", offset=10)
    truth = np.zeros((2, 20, 20))
    truth[0, :10], truth[1, 10:] = 100, 60
    pictures = pictures_of(model.apply(10 + np.tensordot(model.spectra.T, truth, 1), band_axis=0))
    before, after = pictures.channel(1), pictures.map(1)
    assert before.bar.high == after.bar.high == 60
    assert before.pixels[0, 0] == pytest.approx(after.pixels[-1, 0] / 2, abs=1)
    assert not after.pixels[:10].any() and (before.pixels[10:] == after.pixels[10:]).all()


def test_five_dyes_differ_in_hue_and_keep_their_colours(pictures_of):
    image = np.eye(5).repeat(4, axis=1)[:, None].repeat(4, axis=1)
    result = Model.from_spectra(np.eye(5), "fluorescence").apply(100 * image, band_axis=0)
    pictures, colours = pictures_of(result), list(result.model.colours)
    hues = [Color(colour).convert("oklch")["hue"] for colour in colours]
    assert min(abs((a - b + 180) % 360 - 180) for a, b in combinations(hues, 2)) > 50
    for shown in ([pictures.after()] * 5, [pictures.before()] * 5, map(pictures.map, range(5))):
        assert ["#" + each.pixels[0, 4 * row].tobytes().hex() for row, each in enumerate(shown)] == colours


def test_close_ups_are_of_the_strongest_place_the_worst_fit_and_a_typical_one(monkeypatch, tmp_path):
    image = np.zeros((3, 1500, 4000), "u1")
    image[0, :, :3000], image[0, 200:400, 2200:2400], image[2, 1100:1200, 500:600] = 60, 250, 90
    tifffile.imwrite(
        tmp_path / "wide.tif", image, tile=(256, 256), metadata={"axes": "CYX"}, photometric="minisblack"
    )
    monkeypatch.setattr(limits, "EAGER_BYTES", 0)
    preview = Preview.of(Model.from_spectra(np.eye(3)[:2], "fluorescence").apply(tmp_path / "wide.tif"))
    near = close_ups(preview, own_limits(preview))
    for part in near.values():
        assert part.maps[0] == pytest.approx(image[0][tuple(part.window.slices.values())], abs=1e-3)
    assert np.count_nonzero(near["Strongest"].maps[0] > 200) == 200 * 200
    assert np.count_nonzero(near["Worst fit"].signal.residual > 1) == 100 * 100
    assert near["Typical"].maps[0] == pytest.approx(60)


@pytest.fixture
def plotted():
    """A plot's axes by their titles."""

    def plot(result, *args, **options):
        pyplot.switch_backend("agg")
        figure = result.plot(*args, **options)
        pyplot.close(figure)
        return {axes.get_title(): axes for axes in figure.axes}

    return plot


def test_the_plot_holds_the_pages_pictures_and_spectra(true_model, pictures_of, plotted):
    scene = simulate.animal(size=48)
    result = true_model(scene).apply(scene.image)
    shown, pictures = plotted(result), pictures_of(result)
    for picture in (pictures.before(), pictures.after(), *map(pictures.map, range(3))):
        assert (shown[picture.title].images[0].get_array() == picture.pixels).all()
    values = np.array([line.get_ydata() for line in shown[""].lines])
    assert values[:, np.isfinite(values[0])] == pytest.approx(scene.spectra)


@pytest.mark.parametrize(
    ("given", "share"), [(200, 0.25), ((40, 60), 0.5), ({"B": (0, 100)}, 0.5), ({"a": 5}, 1)]
)
def test_the_plot_takes_components_and_limits(plotted, given, share):
    model = Model.from_spectra({"a": [1, 0], "b": [0, 1]}, "fluorescence")
    shown = plotted(model.apply(np.full((2, 8, 8), 50.0), band_axis=0), "b", limits=given)
    assert set(shown) == {"Before", "After", "b", ""} and len(shown[""].lines) == 1
    for title in ("After", "b"):
        colour = np.array(list(bytes.fromhex(model.colours[1][1:])))
        assert shown[title].images[0].get_array()[0, 0].tolist() == pytest.approx(share * colour, abs=1)


@pytest.mark.parametrize("given", [0, (5, 5), (1, 2, 3), "high", np.nan, {"c": 1}])
def test_the_plot_refuses_limits_that_it_cannot_use(plotted, given):
    result = Model.from_spectra({"a": [1, 0], "b": [0, 1]}, "fluorescence").apply(
        np.ones((2, 3, 3)), band_axis=0
    )
    with pytest.raises(InputError, match=r"cannot use the limit|no component 'c'"):
        plotted(result, limits=given)


def test_five_dyes_in_one_place_are_not_white(pictures_of):
    image = np.random.default_rng(0).uniform(30, 70, (5, 20, 20))
    image[:, :2] = 100
    result = Model.from_spectra(np.eye(5), "fluorescence").apply(image, band_axis=0)
    assert pictures_of(result).after().pixels[2:].max() <= 0.7 * 255 + 1
