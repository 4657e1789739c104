from dataclasses import replace

import numpy as np
import pytest
import tifffile

import dyesplit
from dyesplit import simulate
from dyesplit.methods import Sca


@pytest.fixture(scope="module")
def discs():
    """Two smooth spectra, and maps of overlapping discs whose edges are independent."""
    rng, (y, x) = np.random.default_rng(0), np.indices((101, 123))
    spectra = np.exp(-(((np.arange(12) - np.array([[4], [7]])) / 3) ** 2))
    maps = [sum(0.2 * (np.hypot(y - a, x - b) < 9) for a, b in rng.uniform(0, 110, (12, 2))) for _ in spectra]
    signal = np.tensordot(spectra.T, maps, 1)
    return spectra, signal + rng.normal(0, 0.002, signal.shape)


def worst_angle(spectra, separation):
    stains = separation.spectra[np.array(separation.kinds) == "dye"]
    return dyesplit.spectral_angle(spectra[:, None], stains).min(axis=1).max()


@pytest.mark.parametrize(("transform", "degrees"), [("derivatives", 0.5), ("contourlet", 3)])
def test_finds_overlapping_stains(discs, problem_of, transform, degrees):
    spectra, signal = discs
    valid = np.ones(signal.shape[1:], bool)
    valid[50] = valid[:, 60] = False
    found = Sca(transform=transform).separate(problem_of(signal, "brightfield", valid, n_dyes=2))
    assert sorted(found.kinds) == ["artifact", "artifact", "dye", "dye"]
    assert worst_angle(spectra, found) < degrees


def test_the_transforms_agree_on_stains_that_share_cells():
    scene = simulate.slide(stains=["H-DAB"], size=128)
    derivatives, contourlet = (
        dyesplit.unmix(scene.image, "brightfield", n_dyes=2, method=Sca(transform=each)).spectra.values[:2]
        for each in ("derivatives", "contourlet")
    )
    assert dyesplit.spectral_angle(derivatives, contourlet).max() < 2.5


def test_more_bad_bands_than_spare_components_cost_no_stain(discs, problem_of):
    spectra, signal = discs
    bad = np.random.default_rng(1).normal(0, 0.3, (4, *signal.shape[1:]))
    found = Sca().separate(problem_of(np.vstack([signal, bad]), "brightfield", n_dyes=2))
    assert worst_angle(spectra, replace(found, spectra=found.spectra[:, :-4])) < 1


def test_finds_the_zero_level_under_a_wrong_white(discs, problem_of):
    spectra, signal = discs
    zero = np.array([0.1, -0.05]) @ spectra
    found = Sca().separate(problem_of(signal + zero[:, None, None], "brightfield", n_dyes=2))
    np.testing.assert_allclose(found.zero, zero, atol=0.005)


def test_fringes_dust_and_uneven_light_are_artifacts():
    scene = simulate.slide(
        stains=["H-DAB"], fringes=True, uneven_light=True, dust=True, dead_band=True, size=160
    )
    result = dyesplit.unmix(scene.image, "brightfield", n_dyes=2, method=Sca(components=6))
    assert result.kinds == ("dye",) * 2 + ("artifact",) * 4
    assert simulate.score(scene, result).degrees < 4


def test_tells_autofluorescence_from_dyes(discs, problem_of):
    spectra, signal = discs
    glow = 0.3 + 0.1 * np.kron(np.random.default_rng(1).random((8, 9)), np.ones((14, 14)))[:101, :123]
    found = Sca().separate(problem_of(signal + glow, n_dyes=2))
    assert worst_angle(spectra, found) < 2
    assert dyesplit.spectral_angle(found.spectra[found.kinds.index("autofluorescence")], np.ones(12)) < 2


@pytest.mark.parametrize("transform", ["derivatives", "contourlet"])
def test_a_real_cube(data, transform):
    cube, nm = tifffile.imread(data / "bladder/bladder_he_transmittance_x10000.tif"), np.arange(380, 781, 10)
    result = dyesplit.unmix(
        cube, "brightfield", band_axis=0, wavelengths=nm, n_dyes=2, method=Sca(transform=transform)
    )
    hematoxylin, eosin = result.spectra.values[:2]
    assert nm[eosin.argmax()] == 530
    assert hematoxylin[nm == 610] > 0.5
    assert eosin[nm == 610] < 0.15
    assert result.maps[:2, 250:380, 730:830].mean() < 0.01
