"""auto on stains in red, green and blue."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dyesplit
from dyesplit import simulate
from dyesplit.methods.auto.rgb.histogram import Pixels, colours_of, hues_of
from dyesplit.methods.interface import Problem
from dyesplit.metrics import spectral_angle
from dyesplit.sample.noise import Noise

B = "brightfield"


def present(result):
    return tuple(name for name, is_there in zip(result.names, result.present, strict=True) if is_there)


@pytest.mark.parametrize("stains", ["H&E", "H-DAB"])
def test_nearly_black_bands_do_not_speckle_the_maps(stains):
    scene = simulate.scanned_tile(stains=[stains], strength=3, size=160)
    ours, plain = (dyesplit.unmix(scene.image, B, dyes=stains, solver=each) for each in (None, "nnls"))
    assert simulate.score(scene, ours).map_percent < 0.85 * simulate.score(scene, plain).map_percent


@pytest.mark.parametrize("stains", ["H&E", "H-DAB"])
def test_routine_stains_are_named_and_mostly_reliable(stains):
    scenes = [simulate.scanned_tile(stains=[stains], size=160, seed=seed) for seed in range(6)]
    results = [dyesplit.unmix(scene.image, B) for scene in scenes]
    assert {result.names for result in results} == {scenes[0].names}
    assert sum(all(result.reliable) for result in results) >= 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("stains", ["Masson trichrome", "picrosirius red"])
def test_a_special_stain_never_gets_anothers_name_and_trust(stains, seed):
    scene = simulate.scanned_tile(stains=[stains], size=160, seed=seed)
    result = dyesplit.unmix(scene.image, B)
    assert set(result.names) == set(scene.names) or not any(result.reliable)


@pytest.mark.parametrize("asked", [None, "H-DAB", "H&E"])
def test_a_negative_tile_has_hematoxylin_alone(asked):
    scene = simulate.scanned_tile(stains=["H-DAB"], strength=[1, 0], size=160)
    result = dyesplit.unmix(scene.image, B, dyes=asked)
    assert present(result) == ("hematoxylin",) and len(result.names) == 1 + bool(asked)


@settings(max_examples=10)
@given(st.sampled_from(["H&E", "H-DAB", "H-PAS"]), st.integers(0, 99), st.integers(1, 3))
def test_a_turned_and_trimmed_tile_gives_the_same_colours(stains, seed, turns):
    tile = simulate.scanned_tile(stains=[stains], size=128, seed=seed).image.values
    first, second = (
        dyesplit.fit(each, B, band_axis=0, dyes=stains).spectra
        for each in (tile, np.rot90(tile[:, 1:, :-2], turns, (1, 2)))
    )
    assert dyesplit.spectral_angle(first, second).max() < 1


def test_a_known_stain_is_held_and_its_partner_found():
    scene = simulate.rgb_slide(stains=["H-DAB"], seed=1)
    result = dyesplit.unmix(scene.image, B, known={"mine": scene.spectra[0]})
    found = dict(zip(result.names, result.spectra.values, strict=True))
    assert dyesplit.spectral_angle(found.pop("mine"), scene.spectra[0]) < 1e-3
    assert [dyesplit.spectral_angle(each, scene.spectra[1]) < 3 for each in found.values()] == [True]


def test_three_named_stains_are_the_corners_of_a_triangle():
    scene = simulate.rgb_slide(stains=["H&E", "DAB"], seed=2)
    assert simulate.score(scene, dyesplit.unmix(scene.image, B, dyes=list(scene.names))).degrees < 4


def test_one_stain_asked_for_of_two_is_not_reliable():
    assert dyesplit.unmix(simulate.rgb_slide().image, B, n_dyes=1).reliable == (False,)


@given(st.lists(st.floats(0.01, 2), min_size=6, max_size=6), st.floats(0, 1))
def test_a_blends_hue_lies_between_its_stains(densities, share):
    stains = np.reshape(densities, (2, 3))
    stains /= stains.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(colours_of(hues_of(stains)), stains, atol=1e-12)
    blend = hues_of(3 * np.array([share, 1 - share]) @ stains)
    np.testing.assert_allclose(blend, [share, 1 - share] @ hues_of(stains), atol=1e-12)


def test_the_histogram_keeps_the_mean_colour():
    signal = np.random.default_rng(0).uniform(0.1, 0.9, (3, 1, 1)) * np.ones((3, 40, 40))
    signal[:, :, 20:] *= np.reshape([0.4, 1.3, 1], (3, 1, 1))
    problem = Problem(B, signal.astype("f4"), np.ones((40, 40), bool))
    cells = Pixels(problem, Noise(np.zeros(3), np.full(3, 1e-4), np.ones(3))).counted()
    mean = (cells.share * cells.density) @ colours_of(cells.hue.T)
    np.testing.assert_allclose(mean, signal.mean(axis=(1, 2)), rtol=1e-3)


def test_a_grey_copy_of_a_tile_is_doubted():
    colour = simulate.scanned_tile(stains=["H-DAB"], size=160).image
    grey = np.repeat(colour.mean("band").values[..., None], 3, axis=-1).astype("u1")
    assert not any(dyesplit.unmix(grey, B).reliable)


def test_a_marker_that_the_catalogue_lacks_takes_the_colour_of_its_chromogen():
    scene = simulate.scanned_tile(stains=["H-DAB"], size=160)
    result = dyesplit.unmix(scene.image, B, dyes="hematoxylin,Ki67")
    assert present(result) == ("hematoxylin", "Ki67")
    assert spectral_angle(result.spectra.values[1], scene.spectra[1]) < 8


def test_a_marker_that_the_catalogue_lacks_may_be_absent():
    scene = simulate.scanned_tile(stains=["H-DAB"], strength=[1, 0], size=160)
    assert present(dyesplit.unmix(scene.image, B, dyes="hematoxylin,Ki67")) == ("hematoxylin",)


def test_the_wrong_stains_are_doubted():
    scene = simulate.scanned_tile(stains=["H-DAB"], size=160)
    assert not all(dyesplit.unmix(scene.image, B, dyes="H&E").reliable)


def test_a_misspelt_set_of_stains_gets_its_spelling():
    scene = simulate.scanned_tile(stains=["Masson trichrome"], size=160)
    assert (
        "did you mean Masson trichrome"
        in dyesplit.unmix(scene.image, B, dyes="Mason trichrome").verdicts[0].reason
    )
