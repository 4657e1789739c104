"""What comes out, against the same tissue stained as the target is."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from dyesplit import StainMapping, StainNormalizer, spectral_angle


def apart(first, second):
    return np.abs(first.astype(float) - second).mean()


def flat(colour, noise=1.5):
    return np.random.default_rng(0).normal(colour, noise, (128, 128, 3)).round().clip(0, 255).astype(np.uint8)


def density_of(pixels, white):
    return np.log10(np.asarray(white) / pixels.reshape(-1, 3).clip(1)).mean(axis=0)


@pytest.mark.parametrize("stains", ["H&E", "H-DAB", "H-PAS", "trichrome", "picrosirius red", "H&E-DAB"])
@pytest.mark.parametrize("amount", [0.6, 1.5])
def test_another_laboratorys_staining_is_undone(section, stains, amount):
    tissue = section(stains)
    source, truth = tissue.stained(amount, [0.06, 0, 0.08], (228, 225, 232)), tissue.stained()
    normalised = StainNormalizer(stains).fit(section(stains, seed=1).stained())(source)
    assert apart(normalised, truth) < 0.45 * apart(source, truth)


def test_the_target_is_left_as_it_is(normalizer, target):
    np.testing.assert_array_equal(normalizer(target), target)


def test_nuclei_stay_nuclei(section, normalizer, tile):
    tissue = section("H&E")
    for found, true in zip(tissue.amounts_in(normalizer(tile)), tissue.maps, strict=True):
        assert np.corrcoef(found.ravel(), true.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("colour", [(0.43, 0.57, 0.7), (0.12, 0.7, 0.7), (0.8, 0.25, 0.55)], ids=str)
def test_pigment_red_cells_and_ink_keep_their_colours(section, normalizer, colour):
    tissue = section("H&E")
    tissue.maps[:, 40:70, 40:70] = 0
    extra = np.zeros((192, 192, 3))
    extra[40:70, 40:70] = 0.5 * np.array(colour)
    normalised = normalizer(tissue.stained(0.7, [0.08, 0, 0.04], extra=extra))
    kept = density_of(normalised[40:70, 40:70], 242)
    assert spectral_angle(kept, colour) < 6
    assert np.linalg.norm(kept) > 0.45


@pytest.mark.parametrize(("stains", "amounts"), [("H-DAB", [0.7, 0]), ("H&E", [0.7, 0]), ("H&E", [0, 0.7])])
def test_a_stain_that_a_tile_lacks_is_not_added(section, stains, amounts):
    tissue = section(stains)
    normalised = StainNormalizer(stains).fit(section(stains, seed=1).stained())(tissue.stained(amounts))
    found = np.quantile(tissue.amounts_in(normalised), 0.99, axis=(1, 2))
    assert found[np.argmin(amounts)] < 0.35 * found[np.argmax(amounts)]


@pytest.mark.parametrize(("amount", "error"), [(1, 0.15), (1.5, 0.12)])
def test_a_tile_that_is_crowded_with_nuclei_stays_dark(section, normalizer, amount, error):
    tissue = section("H&E")
    moved = np.array([np.roll(tissue.maps, 23 * step, axis=1 + step % 2) for step in range(12)])
    tissue.maps = np.take_along_axis(moved, moved[:, :1].argmax(axis=0)[None], axis=0)[0]
    found, true = (
        density_of(each, 242).sum() for each in (normalizer(tissue.stained(amount)), tissue.stained())
    )
    assert found == pytest.approx(true, rel=error)


def test_weak_dab_stays_weak(section):
    tissue = section("H-DAB")
    normalised = StainNormalizer("H-DAB").fit(tissue.stained())(tissue.stained([1, 0.4]))
    positive = tissue.maps[1] > tissue.maps[1].max() / 2
    assert np.mean(tissue.amounts_in(normalised)[1, positive] / tissue.maps[1, positive]) == pytest.approx(
        0.4, abs=0.07
    )


@pytest.mark.parametrize(
    "glass", [(238, 238, 238), (205, 203, 200), (255, 255, 255), (236, 226, 200)], ids=str
)
def test_a_blank_tile_becomes_the_targets_glass(normalizer, glass):
    normalised = normalizer(flat(glass))
    np.testing.assert_allclose(normalised.mean(axis=(0, 1)), 242, atol=4)
    assert normalised.std(axis=(0, 1)).max() < 2.5


def test_shading_on_glass_is_no_stain(normalizer):
    shaded = (flat(240) * np.linspace(0.85, 1, 128)[:, None, None]).astype(np.uint8)
    assert np.ptp(normalizer(shaded).mean(axis=1), axis=1).max() < 4


def test_the_noise_of_glass_is_not_amplified_with_pale_tissue(section, normalizer):
    image = section("H&E").stained(0.35)
    image[:128, :128] = flat(242)
    assert normalizer(image)[:128, :128].std(axis=(0, 1)).max() < 2 * 1.5


@pytest.mark.parametrize("colour", [(235, 170, 210), (120, 110, 180)], ids=["eosin", "hematoxylin"])
def test_an_even_stain_is_not_taken_for_glass(normalizer, colour):
    normalised = normalizer(flat(colour))
    assert spectral_angle(density_of(normalised, 242), density_of(flat(colour), 242)) < 20
    assert normalised[..., 1].mean() < 200


def test_pink_gaps_in_tissue_are_not_the_white_level(section, normalizer):
    image = section("H&E").stained(extra=0.1 * np.array([0.3, 1, 0.3]))
    image[:48, :128] = flat(242 * 10 ** (-0.015 * np.array([0.3, 1, 0.3])), noise=0.5)[:48]
    image[:48, 48:] = image[48:96, 48:]
    np.testing.assert_allclose(normalizer.mapping_for(image).source_white, 242, atol=2)


def test_a_speck_changes_less_than_a_whole_tile(normalizer, tile):
    speck = flat((226, 224, 230))
    speck[:6, :6] = tile[90:96, 90:96]
    changes = [np.abs(normalizer.mapping_for(each).matrix - np.eye(3)).max() for each in (speck, tile)]
    assert changes[0] < changes[1] / 3


@pytest.mark.parametrize("padding", [0, 255])
def test_padding_is_neither_glass_nor_tissue(normalizer, tile, padding):
    normalised = normalizer(np.pad(tile, [(0, 0), (0, 64), (0, 0)], constant_values=padding))
    assert apart(normalised[:, :192], normalizer(tile)) < 1.5
    assert apart(normalised[:, 192:], padding) < 1


@pytest.mark.parametrize("padding", [0, 255])
def test_a_jpegs_thin_padding_changes_no_colour(normalizer, tile, padding, tmp_path):
    padded = np.pad(tile[:, :187], [(0, 0), (0, 9), (0, 0)], constant_values=padding)
    Image.fromarray(padded).save(tmp_path / "tile.jpg", quality=85)
    stored = np.array(Image.open(tmp_path / "tile.jpg"))
    assert apart(normalizer(stored)[:, :184], normalizer(stored[:, :184])) < 1


@given(arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.just(3))))
@pytest.mark.filterwarnings("error")
def test_any_pixels_give_a_finite_mapping_that_keeps_black_dark(normalizer, pixels):
    mapping = normalizer.mapping_for(pixels)
    assert np.isfinite(mapping.matrix).all() and mapping(pixels).shape == pixels.shape
    assert mapping(np.zeros((1, 1, 3), np.uint8)).max() < 10


@given(arrays(np.uint8, (5, 7, 3), elements=st.integers(10, 190)), st.integers(0, 99))
def test_a_mapping_is_the_beer_lambert_law(pixels, seed):
    matrix = np.eye(3) + np.random.default_rng(seed).normal(0, 0.2, (3, 3))
    before, after = np.array([240.0, 236, 244]), np.array([250.0, 251, 247])
    expected = (after * 10 ** -(np.log10(before / pixels) @ matrix)).clip(0, 255)
    np.testing.assert_allclose(StainMapping(before, after, matrix)(pixels), expected, atol=1)


def test_real_scans_come_close_to_another_scanners(data):
    scans = [np.array(Image.open(path)) for path in sorted(data.glob("ordinary/scanners/breast.*.png"))]
    errors = [
        (apart(StainNormalizer("H&E").fit(there[:, 320:])(here[:, :320]), there[:, :320]), apart(here, there))
        for here, there in permutations(scans, 2)
    ]
    normalised, raw = np.mean(errors, axis=0)
    assert normalised < 0.6 * raw
