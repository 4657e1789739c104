import numpy as np
import pytest
from scipy.optimize import minimize

import dyesplit
from dyesplit import simulate
from dyesplit.methods import Bcm, SparseTv, bcm, rsfoba
from dyesplit.metrics import unit_length

NAMES = ["s-nmf", "bcm", "sparse-tv", "rsfoba"]


def differences(height, width):
    """The matrix that takes a flat image to its differences down and across."""
    images = np.eye(height * width).reshape(height, width, -1)
    return np.vstack([np.diff(images, axis=axis).reshape(-1, height * width) for axis in (0, 1)])


@pytest.mark.parametrize("n_dyes", [None, 2])
@pytest.mark.parametrize("name", NAMES)
def test_finds_the_dyes_in_a_library_larger_than_the_bands(phantom, name, n_dyes):
    decoys = {f"decoy {peak}": np.exp(-((np.arange(8) - peak) ** 2)) for peak in range(8)}
    known = decoys | dict(zip(phantom.names, phantom.spectra, strict=True))
    result = dyesplit.unmix(phantom.image, "fluorescence", method=name, known=known, n_dyes=n_dyes)
    assert result.names == phantom.names
    assert dyesplit.rmse(result.maps, phantom.maps) < 0.01 * phantom.maps.max()


@pytest.mark.parametrize("method", [Bcm(), SparseTv(tv=0.03)])
def test_own_maps_are_less_noisy_than_nnls(method):
    scene = simulate.phantom(size=64, bands=8, snr_db=15)
    known = dict(zip(scene.names, scene.spectra, strict=True))
    own, plain = (
        dyesplit.unmix(scene.image, "fluorescence", method=method, known=known, solver=solver)
        for solver in (None, "nnls")
    )
    assert dyesplit.rmse(own.maps, scene.maps) < dyesplit.rmse(plain.maps, scene.maps)


def test_sparse_tv_reaches_the_minimum_that_a_general_solver_finds(problem_of):
    rng = np.random.default_rng(0)
    spectra, signal, steps = unit_length(rng.random((2, 4)) ** 2), rng.random((4, 3, 4)), differences(3, 4)
    signal /= signal.max()

    def cost(flat):
        maps = flat.reshape(2, -1)
        misfit = ((spectra.T @ maps - signal.reshape(4, -1)) ** 2).sum() / 2
        return misfit + 0.05 * maps.sum() + 0.1 * np.hypot(maps @ steps.T, 1e-4).sum()

    known = dict(zip("ab", spectra[:, None], strict=True))
    maps = SparseTv(l1=0.05, tv=0.1, iterations=300).separate(problem_of(signal, known=known)).maps
    best = minimize(
        cost, np.ones(24), bounds=[(0, None)] * 24, method="SLSQP", options={"ftol": 1e-10, "maxiter": 500}
    )
    np.testing.assert_allclose(maps.ravel(), best.x, atol=3e-3)


def test_sparse_tv_does_not_smooth_into_invalid_pixels(problem_of):
    valid = np.random.default_rng(0).random((8, 8)) > 0.3
    problem = problem_of(np.ones((2, 8, 8)), valid=valid, known={"a": np.ones((1, 2))})
    np.testing.assert_allclose(SparseTv(l1=0, tv=0.5).separate(problem).maps[0, valid], 2**0.5, rtol=1e-4)


def test_bcm_proportions_are_the_best_that_sum_to_one():
    rng = np.random.default_rng(0)
    spectra, pixels = rng.random((3, 6)), rng.random((6, 8))
    for found, pixel in zip(bcm.proportions(spectra, pixels).T, pixels.T, strict=True):
        best = minimize(
            lambda shares, pixel=pixel: ((shares @ spectra - pixel) ** 2).sum(),
            np.ones(3) / 3,
            bounds=[(0, 1)] * 3,
            constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
            tol=1e-12,
        )
        np.testing.assert_allclose(found, best.x, atol=5e-3)


def test_bcm_recovers_proportions_from_samples_of_varying_materials(problem_of):
    rng = np.random.default_rng(0)
    means = rng.uniform(0.1, 0.9, (3, 10))
    samples = rng.beta(400 * means, 400 * (1 - means), (600, 3, 10))
    shares = np.kron(rng.dirichlet(np.ones(3), (2, 3)).transpose(2, 0, 1), np.ones((10, 10)))
    signal = np.einsum("nkb,kn->bn", samples, shares.reshape(3, -1)).reshape(10, 20, 30)
    known = dict(zip("abc", samples.transpose(1, 0, 2), strict=True))
    maps = Bcm(sum_to_one=True).separate(problem_of(signal, known=known)).maps
    assert dyesplit.rmse(maps, shares) < 0.02
    np.testing.assert_allclose(maps.sum(axis=0), 1, atol=1e-5)


def test_rsfoba_cost_is_the_regularised_least_squares():
    rng = np.random.default_rng(0)
    spectra, image = rng.random((2, 5)), rng.random((5, 3, 4))
    design = np.vstack([np.kron(spectra.T, np.eye(12)), np.kron(np.eye(2), 0.3**0.5 * differences(3, 4))])
    least = np.linalg.lstsq(design, np.pad(image.ravel(), (0, len(design) - image.size)))[1].item()
    assert rsfoba.Block(image, 0.3).cost(spectra) == pytest.approx(least)


def test_rsfoba_drops_a_blend_that_it_picked_first():
    spectra = unit_length([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0.2, 0]])
    maps = np.random.default_rng(0).uniform(0.5, 1, (2, 8, 8))
    block = rsfoba.Block(np.tensordot(spectra[:2].T, maps, 1), 1e-4)
    assert rsfoba.forward_backward(block, spectra, least_gain=10) == [2]
    assert sorted(rsfoba.forward_backward(block, spectra, least_gain=0.01)) == [0, 1]
