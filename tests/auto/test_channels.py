"""auto on ordinary channels: leaks, dyes that lie together, and bands that show only autofluorescence."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

import dyesplit
from dyesplit import simulate
from dyesplit.methods.auto.channels import slopes
from dyesplit.methods.auto.detail import WINDOW, detail_of
from dyesplit.methods.auto.filters import gaussian

F = "fluorescence"


def leaks_of(model):
    return model.spectra[np.argsort(model.spectra.argmax(axis=1))]


@settings(max_examples=12)
@given(st.integers(2, 4), st.floats(0.1, 0.45), st.sampled_from([0, 0.3]), st.integers(0, 99))
def test_a_leak_is_found_or_else_doubted(dyes, leak, together, seed):
    scene = simulate.channels(dyes=dyes, leak=leak, colocalisation=together, size=160, seed=seed)
    model = dyesplit.fit(scene.image, F)
    is_trusted = all(verdict.reliable for verdict in model.verdicts)
    assert np.abs(leaks_of(model) - scene.spectra).max() < (0.1 if is_trusted or not together else 0.5)


@pytest.mark.parametrize(("together", "most_harmed"), [(0, 0), (0.4, 1)])
def test_channels_with_no_leak_are_left_alone_or_at_worst_doubted(together, most_harmed):
    scenes = (simulate.channels(dyes=2, leak=0, colocalisation=together, size=160, seed=n) for n in range(6))
    models = [dyesplit.fit(scene.image, F) for scene in scenes]
    harmed = [model for model in models if np.abs(leaks_of(model) - np.eye(2)).max() > 0.04]
    assert len(harmed) <= most_harmed
    assert not any(verdict.reliable for model in harmed for verdict in model.verdicts)


def test_a_leak_between_channels_a_pixel_and_a_half_apart_is_found(data):
    pair = dyesplit.read(data / "formats/tiff/mouse_spinalcord_small.tiff")[:2]
    assert 0.6 < leaks_of(dyesplit.fit(pair, F))[0, 1] < 0.85  # the lower edge of the channels' scatter


@pytest.mark.parametrize("photons", [100, 500])
@pytest.mark.parametrize("shift", [(0, 1.5), (-2, 1)])
def test_a_weak_leak_between_shifted_channels_is_found_or_else_doubted(shift, photons):
    for seed in range(3):
        scene = simulate.channels(
            dyes=2, leak=0.12, band_shift=np.array([shift, (0, 0)]), photons=photons, size=192, seed=seed
        )
        model = dyesplit.fit(scene.image, F)
        assert np.abs(leaks_of(model) - scene.spectra).max() < 0.05 or not any(model.reliable)


def test_shifted_channels_with_no_leak_are_not_doubted_for_it():
    for seed in range(4):
        scene = simulate.channels(dyes=2, leak=0, band_shift=1.5, size=192, seed=seed)
        assert all(dyesplit.fit(scene.image, F).reliable)


def glowing(dye, seed=0):
    """A dye's channel, and two that see only a grainy specimen and a smooth medium."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((192, 192)) / 96 - 1
    grain = ndimage.gaussian_filter(rng.normal(size=y.shape), 1.5)
    specimen, medium = 900 * (np.hypot(y, x) < 0.5) * (1 + grain).clip(0), 400 * np.exp(-(y**2) - x**2)
    spots = dye * (np.hypot(y - 0.2, x) < 0.08) + dye * (np.hypot(y + 0.2, x - 0.1) < 0.06)
    spectra = np.array([[1, 0, 0], [0.9, 1, 0.05], [0.3, 1, 0.6]])
    light = np.tensordot(spectra.T, np.array([spots, specimen, medium]), 1)
    return (rng.poisson(light) + 100).astype("u2"), spots > 0, (specimen > 0) & (spots == 0)


@pytest.mark.parametrize("dye", [150, 2000])
def test_bands_of_autofluorescence_take_it_out_of_a_dye(dye):
    image, spots, specimen = glowing(dye)
    bands = {"GFP": 0, "autofluorescence": 1, "autofluorescence (2)": 2}
    result = dyesplit.unmix(image, F, band_axis=0, dyes=bands, solver="least-squares")
    gfp = result.maps.values[0]
    assert gfp[spots].mean() == pytest.approx(dye, rel=0.1)
    assert abs(gfp[specimen].mean()) < 15
    assert result.model.verdicts[0].reliable == (dye > 900)  # under the glow, an even share may be lost


def test_the_lasers_say_which_channels_cannot_see_a_named_dye(data):
    paths = sorted((data / "ordinary/embryos").glob("*.tif"))
    bands = {"wavelength": ("band", [535, 630, 630]), "excitation": ("band", [488, 488, 561])}
    images = [dyesplit.read(path, band_axis=0).assign_coords(bands) for path in paths]
    model = dyesplit.fit(images, F, dyes=["GFP"], solver="least-squares")
    means = [float(model.apply(image).maps[0, 226:286, 226:286].mean()) for image in images]
    labelled = np.array(["gfp" in path.name for path in paths])
    assert np.abs(np.compress(~labelled, means)).mean() < 0.25 * np.compress(labelled, means).mean()


@pytest.mark.parametrize("step", [2, WINDOW])
def test_a_window_holds_the_second_differences_of_the_blurred_plane(step):
    plane = np.random.default_rng(0).random((30, 41)).astype("f4")
    found = detail_of(plane[None], np.ones(plane.shape, bool), 0.5, 0, step)
    blurred = ndimage.convolve(plane, np.outer(gaussian(0.5), gaussian(0.5)))
    columns, (down, along) = len(range(1, 41 - WINDOW, step)), np.split(found.values[0], 2)
    y, x = 1 + 2 * step, 1 + 3 * step
    for axis, windows in enumerate([down, along]):
        expected = ndimage.convolve1d(blurred, [1, -2, 1], axis)[y : y + WINDOW, x : x + WINDOW]
        np.testing.assert_allclose(windows[2 * columns + 3], expected.ravel(), atol=1e-5)


def test_the_noise_gain_of_detail_is_that_of_white_noise():
    noise = np.random.default_rng(0).normal(size=(1, 300, 300)).astype("f4")
    found = detail_of(noise, np.ones((300, 300), bool), 0.5, 0)
    assert found.values.var() == pytest.approx(found.noise_gain, rel=0.03)


def test_the_fit_of_a_slope_is_students_t_with_two_degrees_of_freedom():
    rng = np.random.default_rng(0)
    slope, variance = rng.normal(0.2, 0.1, (2, 1, slopes.DRAWN)).astype("f4")
    variance, fits = variance**2 + 1e-3, np.empty((1, len(slopes.SCATTERS), len(slopes.LEAKS)), "f4")
    slopes._fits(slope, variance, np.ones_like(slope), fits)
    scale = np.sqrt(slopes.SLOPE_ERROR**2 * variance + slopes.SCATTERS[:, None, None] ** 2)
    expected = stats.t.logpdf(slope, 2, slopes.LEAKS[:, None], scale).mean(axis=-1)
    np.testing.assert_allclose(fits[0] - fits[0, 0, 0], expected - expected[0, 0], atol=2e-3)


def test_one_known_spectrum_leaves_the_other_channels_their_dyes():
    scene = simulate.channels(dyes=3, size=160)
    model = dyesplit.fit(scene.image.values, F, band_axis=0, known={"A": scene.spectra[0]})
    assert np.abs(leaks_of(model) - scene.spectra).max() < 0.1


def test_channels_that_were_not_named_keep_their_dyes():
    scene = simulate.channels(dyes=["DAPI", "GFP", "mCherry"], size=160)
    model = dyesplit.fit(scene.image, F, dyes="GFP")
    assert np.abs(leaks_of(model) - scene.spectra).max() < 0.1


def test_a_known_spectrum_under_another_dyes_name_is_doubted():
    scene = simulate.cells(size=128)
    model = dyesplit.fit(scene.image, F, known={"DAPI": scene.spectra[2]})
    assert "check its name" in model.verdicts[model.names.index("DAPI")].reason
