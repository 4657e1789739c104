"""The sample, and what is measured on it, against plain calculations."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import dyesplit
from dyesplit import spectral_angle
from dyesplit.io import as_image
from dyesplit.modality import BRIGHTFIELD, FLUORESCENCE
from dyesplit.sample import Sample, draw, whole
from dyesplit.sample.binning import binned
from dyesplit.sample.noise import measure_noise

pytestmark = pytest.mark.filterwarnings("error")

F, B = FLUORESCENCE, BRIGHTFIELD


def blocks(values, side):
    rows, columns = (size // side for size in values.shape[-2:])
    return values[..., : rows * side, : columns * side].reshape(-1, rows, side, columns, side)


@given(st.integers(1, 4), st.integers(8, 40), st.integers(8, 40))
def test_a_mosaic_holds_each_blocks_mean_peak_and_emptiness(side, height, width):
    pixels = np.random.default_rng(0).poisson(0.8, (height, width, 3)).astype("u2")
    mosaic = draw(as_image(pixels, band_axis=-1), F, binning=side)
    cut = blocks(np.moveaxis(pixels, -1, 0), side)
    np.testing.assert_allclose(mosaic.raw, cut.mean(axis=(2, 4)), rtol=1e-6)
    np.testing.assert_array_equal(mosaic.peak, cut.max(axis=(0, 2, 4)))
    np.testing.assert_array_equal(mosaic.has_empty, (cut == 0).all(axis=0).any(axis=(1, 3)))


@given(st.integers(1, 9))
def test_bins_are_means_of_valid_pixels(side):
    rng = np.random.default_rng(side)
    signal, valid = rng.random((2, 30, 41), "f4"), rng.random((30, 41)) < 0.6
    counts = blocks(valid, side).sum(axis=(0, 2, 4))
    means, is_whole = binned(signal, valid, side)
    np.testing.assert_allclose(means * counts, blocks(signal * valid, side).sum(axis=(2, 4)), rtol=1e-5)
    np.testing.assert_array_equal(is_whole, counts >= side**2 / 2)


def test_the_signal_of_a_slide_is_its_optical_density(scenes):
    scene = scenes["cube"]
    found = Sample.of(whole(scene.image, B), B, baseline=scene.baseline)
    density = -np.log10(scene.image.values / scene.baseline[:, None, None])
    np.testing.assert_allclose(found.signal, density * found.valid, atol=2e-6)


def test_gain_and_read_noise_are_measured():
    rng = np.random.default_rng(0)
    light = np.linspace(0, 1, 300) ** 3 * np.full((4, 300, 1), 400)
    signal = (2.5 * rng.poisson(light) + rng.normal(0, 6, light.shape)).astype("f4")
    noise = measure_noise(signal, np.ones((300, 300), bool))
    np.testing.assert_allclose(noise.gain, 2.5, rtol=0.1)
    np.testing.assert_allclose(noise.read, 36, rtol=0.25)


def test_binning_does_not_make_hot_pixels_of_small_spots():
    y, x = np.indices((200, 200))
    pixels = np.random.default_rng(0).normal(100, 3, (3, 200, 200))
    pixels[0] += 3000 * np.exp(-((y - 41.5) ** 2 + (x - 41.5) ** 2) / 2)
    pixels[0, 121, 122] += 3000
    valid = Sample.of(draw(as_image(pixels, band_axis=0), F, binning=4), F).valid
    assert valid[10, 10] and not valid[30, 30]


@pytest.mark.parametrize(("y", "x"), [(3000, 1111), (4790, 20)])
def test_one_small_spot_of_a_dye_in_a_large_image_is_found(y, x):
    scene = dyesplit.simulate.cells(size=160, bands=6, dyes=["DAPI", "AF488"])
    rare = np.array([0, 0, 0, 0.2, 1, 0.5])
    pixels = np.tile(scene.image.values, (1, 30, 30))
    spot = np.exp(-np.square(np.indices((21, 21)) - 10).sum(axis=0) / 50)
    pixels[:, y - 11 : y + 10, x - 11 : x + 10] += (600 * np.multiply.outer(rare, spot)).astype("u2")
    model = dyesplit.fit(pixels, F, band_axis=0, n_dyes=3)
    assert min(spectral_angle(rare, found) for found in model.spectra) < 6


@pytest.mark.parametrize(("width", "binning"), [(0.8, 1), (2, 1), (12, 4)])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_bins_are_no_larger_than_the_structures_allow(width, binning, is_lazy):
    rng = np.random.default_rng(0)
    structure = ndimage.gaussian_filter(rng.normal(size=(2, 1200, 1200)), (0, width, width))
    pixels = rng.poisson(200 * (structure / structure.std()).clip(0) + 5).astype("u2")
    pixels[0, 12, ::50] = 4000  # hot pixels
    image = as_image(da.from_array(pixels, (2, 500, 500)) if is_lazy else pixels, band_axis=0)
    assert draw(image, F).binning == binning


@pytest.mark.parametrize("seed", range(3))
def test_a_large_sharp_image_gives_the_leak_of_a_small_one(seed):
    scene = dyesplit.simulate.channels(dyes=2, leak=0.25, size=192, seed=seed)
    small, large = (np.tile(scene.image.values, (1, n, n)) for n in (1, 7))
    expected, found = (dyesplit.fit(each, F, band_axis=0).spectra for each in (small, large))
    np.testing.assert_allclose(found, expected, atol=0.03)


def test_a_small_mask_on_a_large_slide_is_sampled(scenes):
    image = as_image(np.tile(scenes["rgb"].image.values, (1, 25, 25)), band_axis=0)
    mask = np.zeros(image.shape[1:], bool)
    mask[2016:2112, 1008:1104] = True
    mosaic = draw(image, B, mask)
    assert np.count_nonzero(mosaic.inside & np.isfinite(mosaic.peak)) == mask.sum()


@pytest.mark.parametrize(("modality", "shape"), [(F, (1000, 1111)), (B, (701, 650)), (F, (5, 3, 210, 190))])
def test_a_lazy_image_gives_the_same_sample(modality, shape):
    image = as_image(np.random.default_rng(0).integers(1, 900, (3, *shape), "u2"), band_axis=0)
    eager, lazy = (draw(each, modality, binning=2) for each in (image, image.chunk(400)))
    np.testing.assert_array_equal(lazy.planes, eager.planes)


def test_a_lazy_image_is_never_held_whole(scenes):
    tile = np.tile(scenes["cells"].image.values, (1, 4, 4))
    image = da.map_blocks(tile.copy, chunks=((10,), (640,) * 8, (640,) * 8), meta=tile[:0, :0, :0])
    dyesplit.unmix(tile, F, band_axis=0, n_dyes=3)  # compiling takes memory too
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        result = dyesplit.unmix(image, F, band_axis=0, n_dyes=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.maps.chunks and peak < image.nbytes / 4
