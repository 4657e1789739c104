"""The zero level where it is hard to see, and borders."""

import io
import os
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from recording import OFFSET, cells, recorded
from scipy import ndimage

import dyesplit
from dyesplit import Flag, simulate
from dyesplit.io import as_image
from dyesplit.maps.border import RUN, in_border
from dyesplit.modality import BRIGHTFIELD, FLUORESCENCE
from dyesplit.sample import Sample, draw, pooling
from dyesplit.sample.border import gap_values

pytestmark = pytest.mark.filterwarnings("error")

F, B = FLUORESCENCE, BRIGHTFIELD
STAINS = np.array([[0.65, 0.7, 0.29], [0.09, 0.95, 0.28]])


def sample_of(pixels, modality):
    mosaic = draw(as_image(pixels, band_axis=0), modality)
    return Sample.of(mosaic, modality, is_rgb=modality.is_rgb(len(pixels), None))


def texture(count, size, seed=0, width=3):
    smooth = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(count, size, size)), (0, width, width)
    )
    return smooth / smooth.std()


def tile(white, least=0.0, size=200, strength=0.25):
    """H&E with at least so much eosin everywhere."""
    maps = strength * (texture(2, size) + 0.3).clip(0)
    maps[1] += least
    light = np.reshape(white, (-1, 1, 1)) * 10 ** -np.tensordot(STAINS.T, maps, 1)
    return (light + np.random.default_rng(1).normal(0, 1, light.shape)).round().clip(0, 255).astype("u1")


def dense_tile(least):
    """No two places are alike, so nothing is flat enough to pass for glass."""
    return (tile(241) * 10 ** -(STAINS[1, :, None, None] * least * np.exp(0.25 * texture(1, 200, 5)))).astype(
        "u1"
    )


def field(offsets, haze=(0, 0, 0), repeats=1):
    rng = np.random.default_rng(0)
    light = 300 * np.tile(texture(3, 160) - 0.8, (1, repeats, repeats)).clip(0) + np.reshape(haze, (3, 1, 1))
    return (
        (rng.poisson(light) + rng.normal(np.reshape(offsets, (-1, 1, 1)), 2, light.shape))
        .round()
        .astype("u2")
    )


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), 1 / 255])
@pytest.mark.parametrize("least", [0.15, 0.4])
def test_a_scans_glass_is_found_under_tissue(least, scale):
    np.testing.assert_allclose(
        sample_of(dense_tile(least) * scale, B).calibration.baseline / scale, 241, atol=8
    )


@pytest.mark.parametrize("white", [[205, 205, 205], [150, 150, 150], [230, 212, 180], [252, 251, 251]])
def test_bare_glass_is_kept_whatever_its_colour(white):
    calibration = sample_of(tile(white), B).calibration
    np.testing.assert_allclose(calibration.baseline, white, atol=1.5)
    assert calibration.baseline_doubt is None


def test_a_cube_with_no_glass_is_doubted_until_white_is_given():
    spectra = np.array([np.linspace(0.2, 1, 6), np.linspace(1, 0.1, 6)])
    light = 20000 * 10 ** -np.tensordot(spectra.T, 0.3 * np.exp(0.4 * texture(2, 120)), 1)
    cube = np.random.default_rng(0).poisson(light)
    assert "--white" in " ".join(dyesplit.fit(cube, B, band_axis=0, n_dyes=2).notes)
    assert not dyesplit.fit(cube, B, band_axis=0, n_dyes=2, white=20000).notes


def stained_cube(bands, film, lamp):
    """Two stains with gaps, under a film that is `film` times the mean stain."""
    at = np.linspace(0, 1, bands)
    spectra = np.exp(-(((at - np.array([[0.35], [0.6]])) / np.array([[0.1], [0.2]])) ** 2))
    maps = 0.4 * (texture(2, 120) + 0.1).clip(0)
    maps += film * maps.mean(axis=(1, 2), keepdims=True)
    return np.random.default_rng(0).poisson(lamp[:, None, None] * 10 ** -np.tensordot(spectra.T, maps, 1))


@pytest.mark.parametrize("bands", [6, 24])
def test_a_cube_is_doubted_under_a_film_of_stain_and_not_under_uneven_light(bands):
    lamp, ripple = np.random.default_rng(0).uniform(10000, 30000, bands), texture(1, 120, 3)
    assert sample_of(stained_cube(bands, 0.4 * np.exp(0.2 * ripple), lamp), B).calibration.baseline_doubt
    glass = sample_of(stained_cube(bands, 0, lamp) * (1 + 0.01 * ripple), B).calibration
    assert not glass.baseline_doubt and abs(np.log10(glass.baseline / lamp).mean()) < 0.01


def test_no_crop_of_a_real_cube_has_a_white_that_is_far_off_and_not_doubted(data):
    cube = dyesplit.read(data / "bladder/bladder_he_transmittance_x10000.tif").values[2:-2]
    white, doubted = cube[:, 250:380, 730:830].mean(axis=(1, 2)), []
    for y, x in np.ndindex(5, 5):
        crop = cube[:, 128 * y :, 128 * x :][:, :128, :128]
        found, density = sample_of(crop, B).calibration, np.log10(white[:, None, None] / crop.clip(1)).mean()
        assert found.baseline_doubt or np.log10(white / found.baseline).mean() < max(0.15 * density, 0.003)
        doubted.append(bool(found.baseline_doubt))
    assert 0 < np.mean(doubted) < 0.6


@pytest.mark.parametrize("lamp", [1, 0.9, 0.8])
def test_a_tile_with_no_glass_is_doubted_if_it_is_greyer_than_the_models_lamp_allows(lamp):
    known = dict(zip(["hematoxylin", "eosin"], STAINS, strict=True))
    model = dyesplit.fit(tile(241), B, band_axis=0, known=known, n_dyes=2)
    pixels = (lamp * dense_tile(0.15)).astype("u1")
    assert ("--white" in model.apply(pixels, band_axis=0).verdicts[0].reason) == (lamp < 1)
    assert "--white" not in model.apply(pixels, band_axis=0, white=241 * lamp).verdicts[0].reason


@pytest.mark.parametrize("white", [241, 215, 190])
def test_an_images_glass_outranks_the_white_of_a_model_that_saw_none(white):
    model = dyesplit.fit(dense_tile(0.15), B, band_axis=0, n_dyes=2)
    model = replace(model, instrument=replace(model.instrument, has_blank=False))
    np.testing.assert_allclose(model.apply(tile(white), band_axis=0).model.baseline, white, rtol=0.04)


def test_a_turned_tile_has_the_same_white():
    pixels = dense_tile(0.15)
    first, second = (
        sample_of(each, B).calibration for each in (pixels, np.rot90(pixels[:, 2:, :-2], axes=(1, 2)))
    )
    np.testing.assert_allclose(first.baseline, second.baseline, atol=0.5)


@pytest.mark.parametrize(
    ("offsets", "haze"),
    [
        ([100] * 3, [0, 150, 15]),
        ([100] * 3, [0, 2000, 0]),
        ([100, 250, 115], [0] * 3),
        ([400, 100, 900], [0] * 3),
    ],
)
def test_shot_noise_tells_a_diffuse_dye_from_a_detectors_own_offset(offsets, haze):
    calibration = sample_of(field(offsets, haze), F).calibration
    np.testing.assert_allclose(calibration.baseline, offsets, atol=4)
    assert calibration.baseline_doubt is None


@pytest.mark.parametrize("light", [130, 300, 1500, 20000])
@pytest.mark.parametrize("repeats", [1, 6])
def test_a_field_that_is_lit_in_every_band_is_doubted(light, repeats):
    pixels = field(100, [light] * 3, repeats)
    assert "--offset" in sample_of(pixels, F).calibration.baseline_doubt


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("gain", [1, 4])
@pytest.mark.parametrize("light", [0, 8, 30])
def test_faint_even_light_is_doubted_on_a_detector_with_no_offset(light, gain, repeats):
    maps = np.tile(cells(3, 200), (1, repeats, repeats)) / 2
    calibration = sample_of(gain * np.random.default_rng(0).poisson(maps + light), F).calibration
    assert bool(calibration.baseline_doubt) == (light > 0)


@pytest.mark.parametrize("light", [40, 100, 400])
def test_a_specimen_that_is_cut_out_is_doubted_unless_it_shows_a_quiet_offset(light):
    inside = texture(1, 160, 9, 6) > 0.3
    counted = sample_of(field(0, [light] * 3) * inside, F).calibration
    assert counted.baseline_doubt or counted.baseline.max() < 5
    assert not sample_of(field(light) * inside, F).calibration.baseline_doubt


def bordered(pixels, value, angle):
    """The image in a border, and where that is."""
    inside = np.pad(np.ones(pixels.shape[1:], bool), [(0, 50), (3, 0)])
    pixels = np.pad(pixels, [(0, 0), (0, 50), (3, 0)])
    inside, pixels = (ndimage.rotate(each, angle, axes=(-2, -1), order=0) for each in (inside, pixels))
    return np.where(inside, pixels, np.reshape(value, (-1, 1, 1))).astype(pixels.dtype), ~inside


@pytest.mark.parametrize("angle", [0, 25])
@pytest.mark.parametrize(
    ("modality", "value"), [(B, 1), (B, 128), (B, 255), (B, [0, 200, 0]), (F, 1), (F, 128), (F, 65535)]
)
def test_a_border_is_left_out_and_flagged(modality, value, angle):
    plain = tile(240) if modality == B else field(100)
    pixels, outside = bordered(plain, value, angle)
    result = dyesplit.unmix(pixels, modality, band_axis=0, n_dyes=2)
    np.testing.assert_allclose(result.model.baseline, 240 if modality == B else 100, atol=2)
    known = dyesplit.Model.from_spectra(result.model.spectra, modality)
    for each in (result, known.apply(pixels, band_axis=0)):
        flagged = each.flags.values == Flag.OUTSIDE
        assert flagged[outside].mean() > 0.998 and flagged[~outside].mean() < 1e-3
        assert not each.maps.values[:, flagged].any()


def compressed(pixels):
    Image.fromarray(np.moveaxis(pixels, 0, -1)).save(file := io.BytesIO(), "JPEG", quality=85)
    return np.moveaxis(np.array(Image.open(file)), -1, 0)


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_jpegs_border_is_flagged_with_its_ripples(value):
    pixels, outside = bordered(tile(240), value, 25)
    results = [
        dyesplit.Model.from_stains("H&E").apply(compressed(each), band_axis=0) for each in (pixels, tile(240))
    ]
    flagged = results[0].flags.values == Flag.OUTSIDE
    assert flagged[outside].mean() > 0.998 and flagged[~outside].mean() < 0.07
    np.testing.assert_allclose(*(each.measure()["mean"] for each in results), rtol=0.05)
    assert "lack a band" not in results[0].verdicts[0].reason


@pytest.mark.parametrize(("value", "order"), [(0, 1), (0, 3), (1, 1), (1, 3), (65535, 1)])
def test_a_field_that_was_turned_by_interpolation_keeps_its_offset_and_amounts(value, order):
    turned = ndimage.rotate(field(1000) * 1.0, 25, (1, 2), order=order, mode="grid-constant", cval=value)
    found, true = (
        dyesplit.unmix(each, F, band_axis=0, n_dyes=3)
        for each in (turned.round().clip(0).astype("u2"), field(1000))
    )
    np.testing.assert_allclose(found.model.baseline, 1000, atol=1)
    np.testing.assert_allclose(found.measure()["mean"], true.measure()["mean"], rtol=0.05)


def padded(pixels, value, how):
    """In a border whose edge is blended, and that is flat nowhere unless it is wide."""
    if isinstance(how, tuple):
        return compressed(np.pad(pixels, [(0, 0), (how[0], 0), (0, how[1])], constant_values=value))
    turned = ndimage.rotate(pixels * 1.0, how, (1, 2), order=1, mode="grid-constant", cval=value)
    return compressed(turned.round().astype("u1"))


@pytest.mark.parametrize("how", [(1, 0), (3, 5), (11, 0), (45, 70), 1.5, 20])
@pytest.mark.parametrize("value", [0, 114, 255])
def test_blended_padding_changes_no_measure_even_where_there_is_no_glass(value, how):
    plain = dense_tile(0.15)
    found, true = (
        dyesplit.Model.from_stains("H&E").apply(each, band_axis=0)
        for each in (padded(plain, value, how), compressed(plain))
    )
    np.testing.assert_allclose(found.model.baseline, true.model.baseline, atol=3)
    for column in ("total", "mean", "pixels"):
        np.testing.assert_allclose(found.measure()[column], true.measure()[column], rtol=0.06)


def test_each_plane_has_its_own_padding_whether_it_is_lazy_or_not():
    planes = [padded(tile(240), 255, how) for how in ((5, 0), (0, 5))]
    stack = as_image(np.stack([planes[0][:, :200], planes[1][..., 5:]], axis=1) / 255, band_axis=0)
    eager = dyesplit.unmix(stack, B, dyes="H&E")
    np.testing.assert_allclose(eager.model.baseline, 240 / 255, rtol=0.01)
    outside = eager.flags.values == Flag.OUTSIDE
    assert outside[0, :5].all() and outside[1, :, -5:].all() and outside.mean() < 0.04
    np.testing.assert_array_equal(eager.model.apply(stack.chunk(y=64, x=64)).flags, eager.flags)


@pytest.mark.parametrize("stored", [np.asarray, compressed])
@pytest.mark.parametrize("radius", [150, 400])
def test_clipped_glass_beside_a_sections_smooth_edge_is_no_border(radius, stored):
    y, x = np.indices((200, 200)) - 100 + radius * np.reshape([0.5, 0.87], (2, 1, 1))
    pixels = stored(np.where(np.hypot(y, x) < radius, dense_tile(0.15), np.uint8(255)))
    result = dyesplit.Model.from_stains("H&E").apply(pixels, band_axis=0)
    assert not (result.flags.values == Flag.OUTSIDE).any()


def test_a_black_border_has_no_say_in_a_counterstains_area():
    pixels = simulate.rgb_slide(stains="H-DAB", size=128).image.values
    found, true = (
        dyesplit.Model.from_stains("H-DAB").apply(each, band_axis=0).measure()["positive_share"]
        for each in (np.pad(pixels, [(0, 0), (0, 60), (0, 60)]), pixels)
    )
    np.testing.assert_allclose(found, true, rtol=0.02)


@pytest.mark.parametrize("white", [None, 240])
@pytest.mark.parametrize("stored", [np.asarray, compressed])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_missed_field_within_a_scan_is_left_out(value, stored, white):
    pixels, is_scanned = tile(240), np.ones((200, 200), bool)
    is_scanned[45:130, 61:150] = False
    model = dyesplit.Model.from_stains("H&E", white=white)
    image = as_image(stored(np.where(is_scanned, pixels, np.uint8(value))), band_axis=0)
    found = model.apply(image)
    np.testing.assert_array_equal(model.apply(image.chunk(y=64)).flags, found.flags)
    true = model.apply(stored(pixels), band_axis=0, mask=is_scanned)
    assert (found.flags.values == Flag.OUTSIDE)[~is_scanned].mean() > 0.99
    np.testing.assert_allclose(found.measure()["mean"], true.measure()["mean"], rtol=0.05)


@pytest.mark.parametrize("angle", [20, 30, 40])
def test_a_turned_tiles_grey_corners_are_no_loss_of_light(angle):
    plain = tile(240, size=256, strength=0.1)
    turned = ndimage.rotate(plain, angle, (1, 2), order=0, cval=128)
    found, true = (dyesplit.Model.from_stains("H&E").apply(each, band_axis=0) for each in (turned, plain))
    np.testing.assert_allclose(found.measure()["total"], true.measure()["total"], rtol=0.03)


def test_a_round_specimen_on_a_photon_counters_zeros_has_no_border():
    disc = ndimage.gaussian_filter(1.0 * (np.hypot(*np.indices((160, 160)) - 80) < 60), 1)
    pixels = np.random.default_rng(0).poisson(disc * field(1000))
    assert sample_of(pixels, F).calibration.border is None


def test_a_saved_model_knows_a_tile_that_is_all_border(tmp_path):
    pixels = bordered(tile(240), 128, 0)[0]
    dyesplit.fit(pixels, B, band_axis=0).save(tmp_path / "model.json")
    model = dyesplit.Model.load(tmp_path / "model.json")
    assert (model.apply(pixels[:, -40:], band_axis=0).flags == Flag.OUTSIDE).all()
    assert model.apply(tile(240), band_axis=0).model.border is None


def test_flat_glass_background_and_saturation_are_no_border():
    glass, dark = tile(240), field(100).clip(104)
    glass[:, :60] = 240
    dark[:, :30] = 104
    burnt = (field(100) + 6000 * np.exp(-np.square(np.indices((160, 160))).sum(axis=0) / 3000)).clip(0, 4095)
    for pixels, modality in [(glass, B), (dark, F), (burnt, F)]:
        assert sample_of(pixels, modality).calibration.border is None


@given(st.integers(0, 99), st.integers(1, 30), st.integers(1, 30))
def test_a_border_is_the_pixels_in_runs(seed, height, width):
    equal = np.random.default_rng(seed).random((height, width)) < 0.85
    runs = [ndimage.binary_opening(equal, np.ones(shape)) for shape in ((1, RUN), (RUN, 1))]
    np.testing.assert_array_equal(
        in_border(np.array([equal, equal], "u1"), np.ones((1, 2))), runs[0] | runs[1]
    )


@pytest.mark.parametrize("stored", [np.asarray, compressed])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_lazy_images_border_has_no_seams(from_file, stored, tmp_path, monkeypatch):
    pixels = stored(bordered(tile(240), 128, 25)[0])
    eager = dyesplit.unmix(pixels, B, band_axis=0)
    image = as_image(pixels, band_axis=0).chunk(y=61, x=pixels.shape[2] - 2)
    if from_file:
        tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(pixels, 0, -1), tile=(64, 64))
        monkeypatch.setattr("dyesplit.io.lazy._CHUNK_PIXELS", 64**2)
        monkeypatch.setattr("dyesplit.limits.EAGER_BYTES", 0)
        image = dyesplit.read(tmp_path / "a.tif")
    lazy = eager.model.apply(image)
    assert lazy.flags.data.npartitions > 4
    np.testing.assert_array_equal(lazy.flags, eager.flags)
    np.testing.assert_array_equal(lazy.maps, eager.maps)


def test_dense_stain_keeps_its_channels_and_its_pixels():
    pixels = tile(240, strength=1.1)
    sample = sample_of(pixels, B)
    assert sample.calibration.used.all() and (pixels == 0).any(axis=0).mean() > 0.03
    assert sample.valid[2:-2, 2:-2][pixels[:, 2:-2, 2:-2].all(axis=0)].mean() > 0.98
    assert (dyesplit.fit(pixels, B, band_axis=0).weights == 1).all()


def test_a_large_slides_sample_has_its_colours_in_proportion_and_a_rare_one_too():
    pixels = np.kron(tile(240, size=300), np.ones((3, 3), "u1"))
    pixels[:, :, 600:] = 240
    pixels[:, 410:422, 700:712] = np.reshape([30, 200, 40], (3, 1, 1))
    for turns in range(2):
        raw = draw(as_image(np.rot90(pixels, turns, (1, 2)), band_axis=0), B).raw
        drawn = raw[:, np.isfinite(raw[0])]
        shares = [
            np.histogramdd(each.T, 4, [(0, 256)] * 3)[0] / each.shape[1]
            for each in (drawn, pixels.reshape(3, -1))
        ]
        assert np.abs(shares[0] - shares[1]).sum() / 2 < 0.02
        assert (drawn.T == [30, 200, 40]).all(axis=1).any()


@pytest.mark.parametrize("held_bytes", [0, 2**28])
@pytest.mark.parametrize("modality", [F, B])
def test_the_order_of_images_has_no_effect(modality, held_bytes, monkeypatch):
    monkeypatch.setattr(pooling, "HELD_BYTES", held_bytes)
    images = [tile(240, size=500), tile(220), dense_tile(0.2)]
    if modality == F:
        images = [np.tile(field(100), (1, 4, 4)), field(300), field(100)[::-1]]
    images = [(as_image(each, band_axis=0), None) for each in images]
    first, *others = (
        pooling.pool(order.__getitem__, 3, modality, one_baseline=True) for order in permutations(images)
    )
    for other in others:
        np.testing.assert_array_equal(other.planes, first.planes)


@pytest.mark.skipif("DYESPLIT_DATA" not in os.environ, reason="needs the real images")
@pytest.mark.parametrize("scanner", ["hamamatsu", "leica", "zeiss"])
def test_a_real_crop_with_no_glass_has_its_slides_white(scanner):
    path = Path(os.environ["DYESPLIT_DATA"], f"ordinary/scanners/liver.{scanner}.png")
    pixels = np.moveaxis(np.array(Image.open(path)), -1, 0)
    whole, crop = (sample_of(each, B).calibration.baseline for each in (pixels, pixels[:, :200, 250:450]))
    np.testing.assert_allclose(crop, whole, rtol=0.02)


@pytest.mark.parametrize("spectra", [np.eye(3), [[1, 0.8, 0.5, 0.3, 0.2, 0.1], [0.1, 0.3, 0.6, 1, 0.7, 0.4]]])
@pytest.mark.parametrize(("least", "size"), [(0, 128), (300, 128), (0, 700)])
def test_texture_from_pixel_to_pixel_does_not_pass_for_an_offset_and_its_noise(spectra, least, size):
    rng = np.random.default_rng(0)
    light = np.tensordot(np.transpose(spectra), rng.uniform(least, 1000, (len(spectra), size, size)), 1)
    calibration = sample_of(rng.normal(rng.poisson(light) + 100, 2).round().astype("u2"), F).calibration
    assert calibration.baseline_doubt
    assert size > 128 or calibration.baseline.max() < 100 + least + 20


@pytest.mark.parametrize(("offset", "noise"), [(100, 2), (10, 2), (500, 40)])
def test_a_dim_field_keeps_its_offset_and_is_not_doubted(offset, noise):
    light = 3 * noise * (texture(3, 160) - 0.8).clip(0)
    calibration = sample_of(np.random.default_rng(0).normal(offset + light, noise).round(), F).calibration
    np.testing.assert_allclose(calibration.baseline, offset, atol=noise / 4)
    assert calibration.baseline_doubt is None


def test_a_crowded_field_with_dark_gaps_keeps_its_offset_and_is_not_doubted():
    calibration = sample_of(np.tile(recorded(cells(4, 256)).values, (1, 6, 6)), F).calibration
    np.testing.assert_allclose(calibration.baseline, OFFSET, atol=1)
    assert calibration.baseline_doubt is None


def cell_on_tinted_glass(glass, rim):
    radius = np.hypot(*np.indices((160, 160)) - 80)
    stain = (radius < 45) * np.tensordot(STAINS.T, 0.3 * (texture(2, 160) + 1).clip(0), 1)
    light = np.reshape(glass, (3, 1, 1)) * 10**-stain * (1 + rim * np.exp(-(((radius - 50) / 3) ** 2)))
    return (light + np.random.default_rng(1).normal(0, 1, light.shape)).round().astype("u1")


@pytest.mark.parametrize("glass", [(92, 141, 174), (170, 150, 100), (150, 150, 150)])
def test_a_bright_rim_is_not_the_glass(glass):
    result = dyesplit.unmix(cell_on_tinted_glass(glass, rim=0.4), B, band_axis=0)
    np.testing.assert_allclose(result.model.baseline, glass, atol=2)
    assert not any(result.reliable)


@pytest.mark.skipif("DYESPLIT_DATA" not in os.environ, reason="needs the real images")
def test_real_pictures_that_are_not_of_stains_are_doubted():
    root = Path(os.environ["DYESPLIT_DATA"]) / "formats"
    cell = dyesplit.unmix(root / "nd2/rgb_brightfield.nd2", B)
    np.testing.assert_allclose(cell.model.baseline, (92, 141, 174), atol=4)
    assert not any(cell.reliable)
    assert not any(dyesplit.unmix(root / "czi/RGB-8bit.czi", B).reliable)


def test_white_fill_beside_a_slanted_strip_is_not_its_glass():
    pixels, (y, x) = tile(240, size=400), np.indices((400, 400))
    pixels[:, np.abs(y - 260 + 0.3 * x) > 100] = 255
    result = dyesplit.Model.from_stains("H&E").apply(compressed(pixels), band_axis=0)
    np.testing.assert_allclose(result.model.baseline, 240, atol=4)


def test_dim_flat_glass_beside_a_white_label_is_no_gap():
    pixels = tile(172, size=400)
    pixels[:, :150], pixels[:, -60:-10, -200:-10] = 172, 255
    assert 172 not in gap_values(pixels)
    pixels[:, :150] = 90
    assert gap_values(pixels).tolist() == [[90] * 3]
