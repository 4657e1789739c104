import numpy as np
import pytest
import tifffile

import dyesplit
from dyesplit import simulate
from dyesplit.methods import Tbcr


@pytest.mark.parametrize("scene", [simulate.phantom, simulate.animal])
def test_finds_both_dyes_and_the_autofluorescence(scene):
    truth = scene(size=160, bands=8)
    score = simulate.score(truth, dyesplit.unmix(truth.image, "fluorescence", n_dyes=2, method="tbcr"))
    assert max(score.each_degrees) < 6
    assert max(score.each_map_percent) < 25


@pytest.mark.parametrize("surround", [True, False])
def test_classifies_outside_background_and_target(phantom, problem_of, surround):
    maps = phantom.maps.copy()
    if not surround:
        maps[2] = maps[2].max()
    classes = Tbcr().separate(problem_of(np.tensordot(phantom.spectra.T, maps, 1), n_dyes=2)).classification
    dye, glow = maps[:2].sum(axis=0) / maps.max(), maps[2] / maps[2].max()
    assert (classes[dye > 0.3] == 2).all()
    assert (classes[(dye == 0) & (glow > 0.8)] == 1).mean() > 0.95
    assert (classes == 0).mean() == pytest.approx((glow < 0.2).mean(), abs=0.04)


@pytest.mark.parametrize("sparsity", [0.88, 0.92])
def test_steers_the_dyes_alone_to_the_sparsity(phantom, problem_of, sparsity):
    maps = Tbcr(sparsity=sparsity).separate(problem_of(phantom.image.values, n_dyes=2)).maps
    assert [dyesplit.hoyer_sparsity(each) for each in maps[:2]] == pytest.approx([sparsity] * 2, abs=0.015)
    assert dyesplit.hoyer_sparsity(maps[2]) < 0.4


def test_the_authors_mouse(data):
    cube = tifffile.imread(data / "mouse/mouse_11band.tif")[[0, 1, 6, 7]]
    result = dyesplit.unmix(cube, "fluorescence", band_axis=0, n_dyes=2, method="tbcr")
    sites = [
        np.s_[y - 10 : y + 10, x - 10 : x + 10] for y, x in [(243, 430), (415, 487), (622, 487), (760, 480)]
    ]
    green, orange, glow = (np.array([each[site].mean() for site in sites]) for each in result.maps.values)
    assert list(green / green.max() > 0.05) == [True, True, False, False]
    assert list(orange / orange.max() > 0.05) == [False, True, True, False]
    assert glow.min() > 0.5 * glow.max()
    assert [result.classification[site].max() for site in sites] == [2, 2, 2, 1]
