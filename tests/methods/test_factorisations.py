from itertools import islice

import numpy as np
import pytest
from scipy.optimize import nnls

import dyesplit
from dyesplit import simulate
from dyesplit.methods import L0Nmf, L1Hals, Nmu, PgNmf, SNmf, pg_nmf, s_nmf
from dyesplit.metrics import unit_length


def mixed(spectra, maps):
    return np.tensordot(spectra.T, maps, 1)


@pytest.mark.parametrize("start", ["random", "graph", "pure"])
@pytest.mark.parametrize("method", [L1Hals, Nmu, L0Nmf, PgNmf, SNmf])
def test_recovers_separate_dyes_from_each_start(tiles, problem_of, method, start):
    spectra, maps = tiles
    known = dict(zip("abc", spectra[:, None], strict=True)) if start == "pure" else {}
    settings = {"sparsity": 0.5} if method is SNmf else {}
    found = method(start=start, autofluorescence=False, **settings).separate(
        problem_of(mixed(spectra, maps), n_dyes=3, known=known)
    )
    assert dyesplit.spectral_angle(spectra[:, None], found.spectra).min(axis=1).max() < 2
    if method.whole_image:
        assert dyesplit.rmse(mixed(found.spectra, found.maps), mixed(spectra, maps)) < 1


def test_a_random_start_calls_the_widest_map_autofluorescence(phantom):
    result = dyesplit.unmix(phantom.image, "fluorescence", n_dyes=2, method=L1Hals(theta=0.05))
    assert max(simulate.score(phantom, result).each_degrees) < 8


def test_l1_hals_maps_meet_the_conditions_for_a_minimum(phantom, problem_of):
    signal = phantom.image.values
    found = L1Hals(theta=0.02).separate(problem_of(signal, n_dyes=2))
    slope = np.tensordot(found.spectra, mixed(found.spectra, found.maps) - signal, 1) / signal.max() + 0.02
    assert slope.min() > -1e-4
    assert abs(slope[found.maps > 0]).max() < 1e-4


def test_nmu_stays_under_the_signal_where_least_squares_does_not(phantom, problem_of):
    signal = phantom.image.values.clip(0)
    found = Nmu(autofluorescence=False).separate(problem_of(signal, n_dyes=2))
    plain = dyesplit.Model.from_spectra(found.spectra, "fluorescence").apply(signal, band_axis=0)
    excess = (mixed(found.spectra, found.maps) - signal).clip(0)
    assert excess.mean() < 0.2 * (-plain.residual.values).clip(0).mean()


def test_l0_nmf_keeps_just_the_share_of_pixels_allowed(phantom, problem_of):
    maps = L0Nmf(sparsity=0.9, iterations=5).separate(problem_of(phantom.image.values, n_dyes=2)).maps
    shares = (maps > 0).mean(axis=(1, 2))
    assert 0.099 < shares.max() <= 0.1


def test_projected_gradients_reach_nnls():
    rng = np.random.default_rng(0)
    spectra, pixels = rng.random((3, 8)) ** 4, rng.random((8, 20))
    maps = np.ones((3, 20))
    for _ in range(10):
        maps, _ = pg_nmf.descend(spectra @ spectra.T, spectra @ pixels, maps, 1e-9)
    np.testing.assert_allclose(maps.T, [nnls(spectra.T, pixel)[0] for pixel in pixels.T], atol=1e-5)


def test_pg_nmf_never_raises_its_error(phantom):
    pixels = phantom.image.values.reshape(8, -1).clip(0)[:, ::7].copy() / 2550
    steps = islice(PgNmf().steps(pixels, unit_length(np.random.default_rng(0).random((3, 8))), 2), 12)
    errors = np.array([dyesplit.rmse(step.spectra.T @ step.maps_of(pixels), pixels) for step in steps])
    assert errors[-1] < 0.7 * errors[0]
    assert (np.diff(errors) < 0.01 * errors[:-1]).all()


def test_pg_nmf_takes_brightfield_as_additive(tiles, problem_of):
    spectra, maps = tiles
    density = -np.log10(1 - mixed(spectra, maps) / 101)
    found = PgNmf().separate(problem_of(density, "brightfield", n_dyes=3))
    assert dyesplit.spectral_angle(spectra[:, None], found.spectra).min(axis=1).max() < 1


def test_s_nmf_refines_wrong_spectra_and_keeps_the_dyes_sparse(phantom):
    wrong = phantom.spectra + 0.25 * phantom.spectra[[1, 0, 0]] * [[1], [1], [0]]
    result = dyesplit.unmix(
        phantom.image, "fluorescence", method=SNmf(), known=dict(zip(phantom.names, wrong, strict=True))
    )
    assert dyesplit.spectral_angle(wrong, phantom.spectra)[:2].min() > 10
    assert simulate.score(phantom, result).degrees < 4
    assert min(dyesplit.hoyer_sparsity(each) for each in result.maps.values[:2]) > 0.79


@pytest.mark.parametrize("sparsity", [0.0, 0.5, 0.9])
def test_s_nmf_cuts_no_more_than_it_must(sparsity):
    values = np.random.default_rng(0).exponential(size=300)
    enough = [cut for cut in np.sort(values) if dyesplit.hoyer_sparsity(values * (values >= cut)) >= sparsity]
    np.testing.assert_array_equal(values >= s_nmf.least_kept(values, sparsity), values >= enough[0])
