"""Bands that lie a little off one another."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.signal import correlate2d

import dyesplit
from dyesplit import Flag
from dyesplit.io import as_image
from dyesplit.maps.alignment import Alignment
from dyesplit.sample.noise import measure_noise
from dyesplit.sample.shifts import REACH, SIDE, _correlations, measure_shifts

pytestmark = pytest.mark.filterwarnings("error")

F, LEAKY = "fluorescence", np.array([[1, 0.3], [0, 1]])
distances = st.floats(-3, 3)


def spots(count, seed=0, size=192):
    seeds = np.random.default_rng(seed).random((count, size, size)) < 0.002
    return 9000 * ndimage.gaussian_filter(seeds.astype(float), (0, 1.6, 1.6), mode="wrap") * 3


def moved(plane, shift):
    return np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(plane), shift)).real


def photograph(spectra, maps, shifts=None, seed=0):
    light = np.tensordot(np.transpose(spectra), maps, 1)
    for band, shift in (shifts or {}).items():
        light[band] = moved(light[band], shift)
    rng = np.random.default_rng(seed)
    return (rng.poisson(light.clip(0)) + rng.normal(100, 2, light.shape)).round().astype("u2")


def shifts_of(pixels):
    return measure_shifts(as_image(pixels, band_axis=0))


def lined_up(plane, shift):
    return Alignment(np.array([shift]), np.inf, np.empty((0, 1)))(plane[None])[0]


@pytest.mark.parametrize("shift", [(1, 0.5), (0, -0.5), (-2.7, 3), (1.5, 1.5)])
def test_a_shift_is_measured_to_a_tenth_of_a_pixel(shift):
    np.testing.assert_allclose(shifts_of(photograph(LEAKY, spots(2), {1: shift})), [(0, 0), shift], atol=0.1)


@pytest.mark.parametrize("bands", [[4], [7, 8, 9]])
def test_only_the_bands_of_a_cube_that_are_off_move(bands):
    spectra = np.exp(-((np.arange(10) - np.array([[2], [7]])) ** 2) / 12)
    truth = np.outer(np.isin(range(10), bands), (0.8, -1.2))
    found = shifts_of(photograph(spectra, spots(2), dict.fromkeys(bands, (0.8, -1.2))))
    np.testing.assert_allclose(found, truth, atol=0.1)


@pytest.mark.parametrize("pixels", [1, 2])
def test_a_first_channel_that_is_off_is_mostly_found_from_its_one_leak(pixels):
    truth = np.outer([1, 0, 0], (0, pixels))
    scenes = (
        dyesplit.simulate.channels(leak=0.3, band_shift=truth, size=256, seed=seed) for seed in range(6)
    )
    found = [each for scene in scenes if (each := measure_shifts(scene.image)) is not None]
    assert len(found) >= 5
    np.testing.assert_allclose([each[0] - each[1] for each in found], [[0, pixels]] * len(found), atol=0.4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("band", "pixels"), [(1, 0), (1, 1), (1, 2), (2, 2)])
def test_the_channel_that_is_off_moves_though_one_leak_shows_in_few_places(band, pixels, seed):
    truth = np.outer(np.arange(3) == band, (0, pixels))
    found = measure_shifts(dyesplit.simulate.channels(leak=0.3, band_shift=truth, size=256, seed=seed).image)
    if pixels:
        np.testing.assert_allclose(found, truth, atol=0.2)
    else:
        assert found is None


@pytest.mark.parametrize("seed", range(3))
def test_nothing_else_passes_for_a_shift(seed):
    first, second = maps = spots(2, seed)
    rng = np.random.default_rng(seed)
    grain = np.exp(3 * ndimage.gaussian_filter(rng.normal(size=first.shape), 1))
    beside = np.array([first, moved(first, (1, 1)) + second])
    blend = np.linspace(1, 0, 5)
    for pixels in (
        photograph(LEAKY, maps),
        photograph(np.eye(2), np.array([first, moved(first, (1, 0)) * grain + second])),
        photograph([blend, blend[::-1]], beside),  # one dye lies beside the other, and every band is in place
        photograph([[1, 0.5, 0, 0, 0, 0, 0.01, 0], [0, 0, 0, 0.01, 0, 0.3, 1, 0]], maps / 20),
    ):
        assert shifts_of(pixels) is None


@given(distances, distances)
def test_lining_up_undoes_a_shift(down, right):
    plane = spots(1, size=96)[0]
    error = lined_up(moved(plane, (down, right)), (down, right)) - plane
    assert np.abs(error[16:-16, 16:-16]).max() < 0.005 * plane.max()


@pytest.mark.parametrize("shift", [(0.5, 0.5), (-0.3, 1.2)])
def test_lining_up_neither_smooths_nor_roughens_noise(shift):
    noise = np.random.default_rng(0).normal(0, 5, (300, 300)).astype("f4")
    after = lined_up(noise, shift)
    np.testing.assert_allclose(measure_noise(after[None], np.ones(after.shape, bool)).typical, 25, rtol=0.06)
    np.testing.assert_allclose(np.diff(after).var(), 50, rtol=0.03)


def test_a_fit_corrects_the_sample_and_the_maps_and_is_saved(tmp_path):
    maps = spots(2)
    pixels = photograph(LEAKY, maps, {1: (1, 0.5)})
    result = dyesplit.unmix(pixels, F, band_axis=0, n_dyes=2)
    np.testing.assert_allclose(result.spectra, LEAKY, atol=0.04)
    assert np.abs(result.maps.values - maps)[:, 2:-2, 2:-2].std() < 0.1 * maps.std()
    assert "Band 1 lay 1.1 pixels off" in result.notes[0]
    result.model.save(tmp_path / "model.json")
    model = dyesplit.Model.load(tmp_path / "model.json")
    for image in (as_image(pixels, band_axis=0), result.image):
        np.testing.assert_allclose(model.apply(image).maps, result.maps, atol=1e-2)


def test_images_that_are_fitted_together_must_share_a_shift():
    off, straight = (photograph(LEAKY, spots(2), {1: shift}) for shift in ((1, 1), (0, 0)))
    found = dyesplit.fit([straight, off, off], F, band_axis=0).shifts
    np.testing.assert_allclose(found, [(0, 0), (1, 1)], atol=0.1)
    assert dyesplit.fit([off, straight, straight], F, band_axis=0).shifts is None


@pytest.mark.parametrize("border", [0, 7])
def test_bad_pixels_do_not_spread_and_a_lazy_image_has_no_seams(border):
    pixels = np.pad(
        photograph(LEAKY, spots(2), {1: (1.4, 0.4)}), [(0, 0), (0, 40), (40, 0)], constant_values=border
    )
    model = dyesplit.fit(pixels, F, band_axis=0, n_dyes=2)
    damaged = pixels.astype("f4")
    damaged[1, 50, 90], damaged[1, 100, 100] = np.nan, 60000
    clean, result = (model.apply(each, band_axis=0) for each in (pixels, damaged))
    assert np.count_nonzero(result.flags == Flag.NOT_FINITE) == 1
    assert np.count_nonzero(np.abs(result.image - clean.image) > 100) == 1
    np.testing.assert_array_equal(result.flags == Flag.OUTSIDE, (pixels == border).all(axis=0))
    lazy = model.apply(as_image(damaged, band_axis=0).chunk(y=50, x=115))
    assert lazy.maps.chunks
    np.testing.assert_allclose(lazy.maps, result.maps, atol=1e-2)
    np.testing.assert_array_equal(lazy.flags, result.flags)


def test_rgb_is_never_shifted():
    pixels = dyesplit.simulate.rgb_slide(size=192).image.values.copy()
    pixels[1] = np.roll(pixels[1], 1, axis=0)
    assert shifts_of(pixels) is not None
    assert dyesplit.fit(pixels, "brightfield", band_axis=0).shifts is None


@pytest.mark.skipif("DYESPLIT_DATA" not in os.environ, reason="needs the real images")
def test_real_channels_are_left_alone():
    root = Path(os.environ["DYESPLIT_DATA"])
    paths = [path for folder in ("ordinary/*", "bacteria", "mouse") for path in root.glob(f"{folder}/*.tif")]
    assert paths and not [path for path in paths if measure_shifts(as_image(path)) is not None]


@pytest.mark.parametrize("windows", [8, 19])
def test_correlations_are_scipys(windows):
    detail = np.random.default_rng(0).standard_normal((3, SIDE - 4, SIDE - 4, windows), np.float32)
    pairs, lags = np.array([[0, 1], [2, 0]]), slice(SIDE - 5 - REACH, SIDE - 4 + REACH)
    for (first, second), found in zip(pairs, _correlations(detail, pairs), strict=True):
        for n in range(windows):
            expected = correlate2d(detail[second, ..., n], detail[first, ..., n])[lags, lags]
            np.testing.assert_allclose(found[..., n], expected, atol=1e-3)
