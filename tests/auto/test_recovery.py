"""auto on scenes whose truth is known."""

import numpy as np
import pytest
from scipy import ndimage

import dyesplit
from dyesplit import simulate
from dyesplit.metrics import spectral_angle

F, B = "fluorescence", "brightfield"
SCENES = {
    "phantom": lambda: simulate.phantom(snr_db=15),
    "animal": lambda: simulate.animal(seed=1),
    "cells": lambda: simulate.cells(seed=2),
    "tissue": lambda: simulate.cells(dyes=["DAPI", "AF594"], autofluorescence=0.6, seed=3),
    "five dyes": lambda: simulate.cells(dyes=["DAPI", "AF488", "AF555", "AF594", "AF647"], bands=32, seed=4),
    "cube": lambda: simulate.slide(seed=5),
    "three stains": lambda: simulate.slide(stains=["H&E", "DAB"], seed=6),
    "flawed cube": lambda: simulate.slide(fringes=True, uneven_light=True, dust=True, dead_band=True, seed=7),
    "H-DAB tile": lambda: simulate.rgb_slide(stains=["H-DAB"], seed=8),
    "H&E tile with pen": lambda: simulate.rgb_slide(pen=True, seed=9),
}


def mixed(spectra, maps, seed=0):
    return np.random.default_rng(seed).poisson(np.tensordot(spectra.T, maps, 1)).astype("u2") + 100


@pytest.mark.parametrize("name", SCENES)
def test_finds_the_count_and_the_spectra_with_no_options(name):
    scene = SCENES[name]()
    result = dyesplit.unmix(scene.image, scene.modality)
    assert [kind for kind in result.kinds if kind != "artifact"] == list(scene.kinds)
    assert simulate.score(scene, result).degrees < 3.5


@pytest.mark.parametrize("name", ["animal", "cells", "tissue"])
def test_band_order_is_enough_without_wavelengths(name):
    scene = SCENES[name]()
    result = dyesplit.unmix(scene.image.values, F, band_axis=0)
    assert result.kinds == tuple(scene.kinds)
    assert simulate.score(scene, result).degrees < 3.5


def test_bands_out_of_order_are_not_forced_into_a_dyes_shape():
    scene, worst = SCENES["cells"](), []
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(16)
        spectra = dyesplit.fit(scene.image.values[order], F, band_axis=0, n_dyes=3).spectra
        worst.append(max(spectral_angle(truth, spectra).min() for truth in scene.spectra[:, order]))
    assert np.median(worst) < 4 and max(worst) < 8


@pytest.mark.parametrize(
    "scene", [lambda: simulate.cells(dyes=["AF488"]), lambda: simulate.rgb_slide(stains=["hematoxylin"])]
)
def test_one_dye_is_an_answer(scene):
    scene = scene()
    result = dyesplit.unmix(scene.image, scene.modality)
    assert result.kinds == ("dye",)
    assert simulate.score(scene, result).degrees < 1


@pytest.mark.parametrize(("bands", "side"), [(6, 6), (3, 12), (32, 48), (6, 96)])
@pytest.mark.parametrize("modality", [F, B])
def test_no_dye_is_an_answer(modality, bands, side):
    noise = np.random.default_rng(0).normal(200, 2, (bands, side, side))
    assert dyesplit.unmix(noise, modality, band_axis=0).kinds == ()


def test_pen_is_an_artifact_and_stays_out_of_the_stains():
    scene = SCENES["H&E tile with pen"]()
    result = dyesplit.unmix(scene.image, B)
    assert result.kinds == ("dye", "dye", "artifact")
    ink = result.maps.values[2] > 0.5 * result.maps.values[2].max()
    assert 0.02 < ink.mean() < 0.1
    np.testing.assert_allclose(
        result.maps.values[:2, ink].sum(axis=0).mean(), scene.maps[:, ink].sum(axis=0).mean(), atol=0.06
    )


def test_fringes_dust_and_uneven_light_stay_out_of_the_stains():
    scene = SCENES["flawed cube"]()
    result = dyesplit.unmix(scene.image, B)
    assert "artifact" in result.kinds
    assert simulate.score(scene, result).map_percent < 5


def test_a_known_spectrum_is_held_and_the_rest_found():
    scene = SCENES["cells"]()
    result = dyesplit.unmix(scene.image, F, known={"mine": 7 * scene.spectra[1]})
    assert result.names[1] == "mine"
    np.testing.assert_allclose(result.spectra[1], scene.spectra[1], atol=1e-9)
    assert simulate.score(scene, result).degrees < 2


def test_known_spectra_that_are_blends_are_refused():
    scene = SCENES["cells"]()
    known = {"a": scene.spectra[0], "b": scene.spectra[1], "both": scene.spectra[0] + scene.spectra[1]}
    with pytest.raises(dyesplit.InputError, match="blend"):
        dyesplit.unmix(scene.image, F, known=known)


def test_dyes_seen_alone_are_reliable_and_near_their_band():
    scene = SCENES["phantom"]()
    for verdict, truth in zip(dyesplit.unmix(scene.image, F).verdicts[:2], scene.spectra, strict=False):
        assert verdict.reliable
        assert np.all((verdict.low - 0.02 <= truth) & (truth <= verdict.high + 0.02))


def never_alone(share):
    """A scene, and an image of it in which the second dye always comes with that share of the first."""
    scene = simulate.cells(dyes=["AF488", "AF532"], bands=6, photons=3000)
    first, second = scene.maps
    options = {"band_axis": 0, "n_dyes": 2, "wavelengths": scene.image.wavelength.values}
    return scene, mixed(scene.spectra, np.array([first + share * second, second])), options


def test_a_dye_that_never_appears_alone_is_found_if_its_companion_varies():
    share = np.random.default_rng(0).lognormal(0, 0.2, (32, 32)).repeat(8, axis=0).repeat(8, axis=1)
    scene, image, options = never_alone(share)
    assert dyesplit.spectral_angle(dyesplit.fit(image, F, **options).spectra[1], scene.spectra[1]) < 2


def test_a_control_mends_a_dye_that_always_carries_the_same_share_of_another():
    scene, image, options = never_alone(1)
    assert dyesplit.spectral_angle(dyesplit.fit(image, F, **options).spectra[1], scene.spectra[1]) > 5
    control = mixed(scene.spectra[1:], scene.maps[1:], seed=1)
    helped = dyesplit.unmix(image, F, controls={"AF532": control}, **options)
    assert dyesplit.spectral_angle(helped.spectra[1].values, scene.spectra[1]) < 0.5


def test_a_dye_that_is_not_there_is_not_called_reliable():
    scene = simulate.cells(dyes=["AF488", "AF594"], bands=12)
    assert sum(dyesplit.unmix(scene.image, F, n_dyes=3).reliable) <= 2


@pytest.mark.parametrize(("name", "dye"), [("cells", "AF488"), ("cube", "hematoxylin")])
def test_too_few_dyes_are_not_called_reliable(name, dye):
    scene = SCENES[name]()
    verdict = dyesplit.unmix(scene.image, scene.modality, dyes=[dye]).verdicts[0]
    assert not verdict.reliable
    assert "more dyes" in verdict.reason


def test_a_glow_that_hides_among_similar_named_dyes_is_found_or_else_they_are_doubted():
    dyes, found = ["Alexa Fluor 633", "ATTO 594", "ATTO 647N"], 0
    for seed in range(5):
        scene = simulate.cells(dyes=dyes, bands=6, photons=100, autofluorescence=0.4, size=128, seed=seed)
        result = dyesplit.unmix(scene.image, F, dyes=dyes)
        if result.kinds == scene.kinds:
            found += 1
            assert simulate.score(scene, result).degrees < 4
        else:
            assert not all(result.reliable)
    assert found >= 2


def test_four_dozen_dyes_are_recovered_in_as_many_bands_as_they_need():
    rng = np.random.default_rng(0)
    spectra = np.exp(-0.5 * ((np.arange(64) - np.linspace(1, 62, 48)[:, None]) / 0.7) ** 2)
    maps = ndimage.gaussian_filter((rng.random((48, 128, 128)) < 0.001) * 1e4, (0, 1.5, 1.5))
    image = rng.poisson(np.einsum("nb,nyx->byx", spectra, maps) + 2).astype("u2")
    found = dyesplit.fit(image, "fluorescence", band_axis=0, n_dyes=48).spectra
    assert np.median(spectral_angle(found[np.argsort(found.argmax(axis=1))], spectra)) < 5


@pytest.mark.parametrize("seed", range(3))
def test_elastin_is_never_a_reliable_dye(seed):
    scene = simulate.cells(
        dyes=["Cy3", "Cy5", "EGFP"], backgrounds={"elastin": 0.3, "lipofuscin": 0.3}, size=160, seed=seed
    )
    model = dyesplit.fit(scene.image, "fluorescence")
    elastin = spectral_angle(model.spectra, scene.spectra[3]).argmin()
    assert model.kinds[elastin] != "dye" or not model.verdicts[elastin].reliable


@pytest.mark.parametrize("seed", range(3))
def test_dyes_that_could_hide_a_named_one_are_doubted(seed):
    dyes = ["Cy3", "MitoTracker Orange", "Rhodamine Red-X"]
    scene = simulate.cells(dyes=dyes, bands=6, photons=100, autofluorescence=0.4, size=128, seed=seed)
    result = dyesplit.unmix(scene.image, F, dyes=dyes)
    assert all(result.present[:3]) or not any(result.reliable[:3])


def test_a_control_of_a_broad_dye_that_the_catalogue_lacks_gives_its_spectrum():
    scene = simulate.cells(dyes=("DAPI", "AF555"), bands=8, size=64)
    broad, rng = scene.spectra.mean(axis=0), np.random.default_rng(0)
    control = rng.poisson(broad[:, None, None] * rng.uniform(200, 900, (64, 64)))
    model = dyesplit.fit(control, F, band_axis=0, offset=0, controls={"mine": control})
    assert spectral_angle(model.spectra[model.names.index("mine")], broad) < 1


def test_a_dye_that_is_taken_for_autofluorescence_puts_the_count_in_doubt():
    faults = {"photons": 250, "texture": 0.2, "haze": 0.2, "colocalisation": 0.5}
    scene = simulate.cells(dyes=["AF430", "ECFP"], bands=21, size=160, seed=100901, **faults)
    model = dyesplit.fit(scene.image, "fluorescence")
    assert model.kinds.count("dye") == 2 or not any(model.reliable)
