"""Each kind of damage leaves the clean image's answer, and nothing raises but InputError."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import dyesplit
from dyesplit import Flag, InputError, simulate, spectral_angle

pytestmark = pytest.mark.filterwarnings("error")

F, B = "fluorescence", "brightfield"


def top(pixels):
    return np.iinfo(pixels.dtype).max


def speckled(pixels, value, share=0.001, axes=0):
    return np.where(np.random.default_rng(0).random(pixels.shape[axes:]) < share, value, pixels)


def with_value(pixels, where, value):
    pixels = pixels.copy()
    pixels[where] = value
    return pixels


def with_band(pixels, values):
    return np.concatenate([pixels, np.broadcast_to(values, pixels[:1].shape)])


def padded(pixels, value, width=40):
    return np.pad(pixels, [(0, 0), (width, 0), (0, width)], constant_values=value)


def noise(shape, deviation=2):
    return np.random.default_rng(1).normal(0, deviation, shape)


def unmixed(scene, pixels, **options):
    before = pixels.copy()
    result = dyesplit.unmix(pixels, scene.modality, band_axis=0, n_dyes=scene.kinds.count("dye"), **options)
    np.testing.assert_array_equal(pixels, before)
    assert np.isfinite(result.maps).all() and np.isfinite(result.residual).all()
    return result


def degrees_off(scene, result):
    bands = scene.spectra.shape[1]
    found = result.model.spectra[np.array(result.kinds) == "dye", :bands]
    truth = scene.spectra[np.array(scene.kinds) == "dye"]
    return max(min(spectral_angle(true, each) for each in found) for true in truth)


DAMAGE = {
    "huge values": lambda a: a * 1e11,
    "tiny values": lambda a: a * 1e-20,
    "NaN": lambda a: speckled(a, np.nan),
    "infinities": lambda a: with_value(speckled(a, np.inf), np.s_[0, ::7, 5], -np.inf),
    "no-data value": lambda a: speckled(a.astype("f4"), np.finfo("f4").min, axes=1),
    "past float32": lambda a: speckled(a, 1e300, axes=1),
    "hot pixels": lambda a: speckled(a, top(a) - 5),
    "hot in all bands": lambda a: speckled(a, top(a) - 5, axes=1),
    "hot rim": lambda a: with_value(a, np.s_[1, 0, ::17], top(a) - 5),
    "hot pair": lambda a: with_value(a, np.s_[1, 50:52, 70], top(a) - 5),
    "black border": lambda a: padded(a, 0),
    "white border": lambda a: padded(a, top(a)),
    "mostly black": lambda a: padded(a, 0, 800),
    "mostly white": lambda a: padded(a, top(a), 800),
    "stack": lambda a: np.stack([a, a[:, ::-1]], axis=1),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["animal", "cube"])
def test_damage_leaves_the_spectra(scenes, name, damage):
    scene = scenes[name]
    assert degrees_off(scene, unmixed(scene, DAMAGE[damage](scene.image.values))) < 3.5


@pytest.mark.parametrize(
    "band",
    [
        lambda a: np.zeros_like(a[0]),
        lambda a: np.full_like(a[0], top(a)),
        lambda a: np.nan,
        lambda a: np.where(noise(a[0].shape) < 4, np.nan, a[-1]),
    ],
    ids=["zero", "stuck high", "NaN", "mostly NaN"],
)
@pytest.mark.parametrize("name", ["animal", "cube"])
def test_a_dead_band_is_left_out_even_beside_a_border(scenes, name, band):
    scene = scenes[name]
    pixels = scene.image.values
    result = unmixed(scene, padded(with_band(pixels, band(pixels)), 0))
    assert list(result.model.excluded) == [len(pixels)] and "left out" in result.notes[0]
    assert not result.spectra[:, -1].any() and degrees_off(scene, result) < 3
    assert (result.flags[40:, :-40] == 0).mean() > 0.99


@pytest.mark.parametrize("values", [noise((160, 160)), speckled(np.zeros((160, 160)), 900)])
def test_a_slides_band_with_no_light_is_left_out(scenes, values):
    scene = scenes["cube"]
    assert list(unmixed(scene, with_band(scene.image.values, values)).model.excluded) == [15]


@pytest.mark.parametrize("width", [40, 800])
@pytest.mark.parametrize("name", ["cube", "rgb"])
def test_white_padding_is_not_taken_for_glass(scenes, name, width):
    scene = scenes[name]
    pixels = scene.image.values
    model = unmixed(scene, padded(pixels, top(pixels), width)).model
    np.testing.assert_allclose(model.blank, scene.baseline, rtol=0.02)


def test_overexposed_glass_is_white(scenes):
    scene = scenes["rgb"]
    model = unmixed(scene, (scene.image.values * 1.09).clip(0, 255).astype("u1")).model
    np.testing.assert_allclose(model.blank, 255, rtol=0.005)


@pytest.mark.parametrize("added", [-5000, 1e6, np.linspace(0, 300, 8)[[3, 0, 7, 1, 5, 2, 6, 4], None, None]])
def test_any_offset_is_found(scenes, added):
    scene = scenes["animal"]
    model = unmixed(scene, scene.image.values + np.asarray(added, float)).model
    np.testing.assert_allclose(model.baseline, scene.baseline + np.ravel(added), atol=3)


def test_clipping_is_found_above_a_large_offset(scenes):
    scene = scenes["animal"]
    level = np.quantile(scene.image.values.max(axis=0), 0.995).round()
    pixels = scene.image.values.clip(0, level) + 30000.0
    result = unmixed(scene, pixels)
    np.testing.assert_array_equal(result.flags == Flag.SATURATED, pixels.max(axis=0) == level + 30000)


@pytest.mark.parametrize("modality", [F, B])
def test_flat_shapes_without_noise(scenes, modality):
    scene = scenes["animal" if modality == F else "rgb"]
    maps = np.zeros((2, 64, 64))
    maps[0, 5:30, 5:40], maps[1, 20:50, 30:60] = 1, 0.7
    signal = np.tensordot(scene.spectra[:2].T, maps, 1)
    result = unmixed(scene, signal if modality == F else 255 * 10**-signal)
    assert not result.flags.any()
    np.testing.assert_allclose(result.maps[:2], maps, atol=0.05)


@pytest.mark.parametrize("deviation", [0, 2])
def test_a_blank_has_no_dye_and_none_that_is_asked_for_is_trusted(scene, deviation):
    blank = (np.reshape(scene.baseline, (-1, 1, 1)) + noise(scene.image.shape, deviation)).round()
    result = dyesplit.unmix(blank, scene.modality, band_axis=0)
    assert "dye" not in result.kinds and not result.flags.any()
    assert not any(dyesplit.unmix(blank, scene.modality, band_axis=0, n_dyes=2).reliable)


@pytest.mark.parametrize("shape", [(1, 1), (1, 160), (70, 1), (17, 17)])
@pytest.mark.parametrize("n_dyes", [None, 2])
def test_tiny_tiles(scene, shape, n_dyes):
    tile = scene.image[:, 80 : 80 + shape[0], -shape[1] :]
    result = dyesplit.unmix(tile, scene.modality, n_dyes=n_dyes)
    assert result.maps.shape == (len(result.verdicts), *shape) and np.isfinite(result.maps).all()


@pytest.mark.parametrize("scale", [np.nan, 1e30, 1e300])
def test_an_image_with_no_usable_value_is_refused(scene, scale):
    with pytest.raises(InputError, match="NaN, infinite or past"):
        dyesplit.unmix(scene.image * scale, scene.modality)


@pytest.mark.parametrize("modality", [F, B])
@given(st.data())
def test_any_small_array_is_separated_or_refused(modality, data):
    shape = data.draw(st.tuples(st.integers(2, 5), st.integers(1, 20), st.integers(1, 20)))
    pixels = data.draw(arrays(st.sampled_from(["u1", "i2", "f4", "f8"]), shape))
    try:
        result = dyesplit.unmix(pixels, modality, band_axis=0)
    except InputError:
        return
    assert np.isfinite(result.maps).all() and len(result.verdicts) == len(result.maps)


@pytest.mark.parametrize("corner", [3, 8])
def test_two_bands_that_differ_in_one_pixel_give_finite_maps(corner):
    pixels = np.ones((2, 2, 9), "u1")
    pixels[:, 0, 0], pixels[0, 1, 2] = (corner, 0), corner < 8
    assert np.isfinite(dyesplit.unmix(pixels, F, band_axis=0).maps).all()


def test_bands_in_any_order_give_the_same_dyes(scenes):
    scene, order = scenes["cells"], np.random.default_rng(0).permutation(10)
    plain, shuffled = (dyesplit.fit(image, F, n_dyes=3) for image in (scene.image, scene.image[order]))
    assert shuffled.names == plain.names
    np.testing.assert_allclose(shuffled.spectra, plain.spectra[:, order], atol=0.03)


@pytest.mark.parametrize(
    "change",
    [
        lambda nm: nm + 1000,
        lambda nm: nm / 3,
        lambda nm: np.full_like(nm, 550),
        lambda nm: nm * np.nan,
        lambda nm: with_value(nm, 2, np.nan),
    ],
    ids=["infrared", "ultraviolet", "all alike", "none", "one missing"],
)
@pytest.mark.parametrize("name", ["animal", "cube"])
def test_odd_wavelengths_do_no_harm(scenes, name, change):
    scene = scenes[name]
    result = unmixed(scene, scene.image.values, wavelengths=change(scene.image["wavelength"].values))
    assert degrees_off(scene, result) < 8
    if scene.modality == B:
        assert result.true_colour().shape == (160, 160, 3)
        assert np.isfinite(result.cube(light="halogen")).all()


def test_wavelengths_may_repeat(scenes):
    scene = scenes["cells"]
    twice = np.concatenate([scene.image, simulate.cells(size=160, bands=10, photons=250).image])
    result = unmixed(scene, twice, wavelengths=np.tile(scene.image["wavelength"], 2))
    assert degrees_off(scene, result) < 4


def test_a_transmitted_channel_is_left_out_however_bright(scenes):
    scene = scenes["animal"]
    pixels = padded(scene.image.values, 0)
    light = (65500 + noise(pixels[0].shape, 100)).clip(0, 65535).astype("u2")
    image = dyesplit.io.as_image(with_band(pixels, light), band_axis=0)
    result = dyesplit.unmix(image.assign_coords(transmitted=("band", np.arange(9) == 8)), F, n_dyes=2)
    assert dict(result.model.excluded) == {8: "transmitted light"} and degrees_off(scene, result) < 3
    np.testing.assert_allclose(result.model.baseline[:8], scene.baseline, atol=3)


@pytest.mark.parametrize("make", [simulate.cells, simulate.slide])
def test_hundreds_of_bands(make):
    scene = make(size=96, bands=220)
    assert degrees_off(scene, unmixed(scene, scene.image.values, wavelengths=scene.image.wavelength)) < 4


def test_alpha_and_other_scales_of_colour_give_the_same_maps(scenes):
    pixels = scenes["rgb"].image.values
    plain = dyesplit.unmix(pixels, B, band_axis=0)
    for variant in (with_band(pixels, np.uint8(255)), pixels / 255, pixels.astype("u2") * 257):
        np.testing.assert_allclose(dyesplit.unmix(variant, B, band_axis=0).maps, plain.maps, atol=0.02)


def test_absurdly_bright_pixels_do_not_set_a_slides_white():
    pixels = np.random.default_rng(0).normal(200, 1, (3, 40, 40)).astype("f4")
    pixels[:, :30] = 3e38
    np.testing.assert_allclose(dyesplit.fit(pixels, B, band_axis=0).baseline, 200, atol=2)
