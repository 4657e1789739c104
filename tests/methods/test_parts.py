import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage, optimize
from skimage.filters import threshold_otsu

from dyesplit.methods.parts import classification, contourlet, hals, images, relative_newton, starts
from dyesplit.modality.density import average_optical_density

sides, seeds = st.integers(1, 20), st.integers(0, 99)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@given(sides, sides, seeds)
def test_median_is_scipys_away_from_the_edge(height, width, seed):
    image = noise(2, height, width, seed=seed)
    expected = image.copy()
    expected[:, 1:-1, 1:-1] = ndimage.median_filter(image, (1, 3, 3))[:, 1:-1, 1:-1]
    np.testing.assert_array_equal(images.median_filtered(image, np.ones((height, width), bool), 1), expected)


def test_median_lets_no_invalid_pixel_in():
    valid = noise(20, 20) > 0.4
    assert images.median_filtered(valid[None].astype(np.float32), valid, 2)[0, valid].min() == 1


@given(sides, sides, st.integers(1, 6))
def test_shrinking_averages_the_valid_pixels(height, width, factor):
    image, valid = noise(2, height, width), noise(height, width, seed=1) > 0.3
    small, seen = images.shrunk(image, valid, factor)
    for row, column in np.ndindex(seen.shape):
        square = np.s_[row * factor : (row + 1) * factor, column * factor : (column + 1) * factor]
        inside = image[1][square][valid[square]]
        assert seen[row, column] == (inside.size > 0)
        assert small[1, row, column] == pytest.approx(inside.mean() if inside.size else 0, abs=1e-6)


def test_derivatives_cross_neither_a_gap_nor_the_frame():
    valid = noise(9, 9) > 0.2
    y, x = np.indices(valid.shape)
    assert set(images.derivatives(((10 * y + x) * valid)[None], valid, 1000)[0]) == {1, 10}


def test_otsu_split_is_scikit_images():
    rng = np.random.default_rng(0)
    levels = np.sort(np.r_[rng.poisson(20, 700), rng.poisson(45, 300)])
    assert levels[classification.otsu_split(levels) - 1] == threshold_otsu(levels)


def test_second_eigenpair_solves_the_generalised_problem():
    weights = classification.similarities(
        1 + 0.2 * noise(4, 200) + np.outer([0, 0, 0.2, 0.3], np.arange(200) < 50)
    )
    among = np.arange(200) % 5 > 0
    value, vector = classification.second_eigenpair(weights, among)
    part = weights[np.ix_(among, among)].astype(float)
    values, vectors = linalg.eigh(np.diag(part.sum(axis=1)) - part, np.diag(part.sum(axis=1)))
    assert value == pytest.approx(values[1], abs=1e-5)
    assert abs(np.corrcoef(vector[among], vectors[:, 1])[0, 1]) > 0.9999


def test_atgp_picks_the_pivots_of_a_qr():
    pixels = noise(6, 100).astype(float)
    assert starts.atgp(pixels, 4) == list(linalg.qr(pixels, pivoting=True)[2][:4])


def test_sweeps_reach_nnls_and_report_its_moments():
    spectra, pixels, maps = noise(3, 6) ** 3, noise(6, 700, seed=1), np.ones((3, 700), np.float32)
    moments = hals.sweep_maps(pixels, spectra, maps, sweeps=300)
    np.testing.assert_allclose(maps.T, [optimize.nnls(spectra.T, pixel)[0] for pixel in pixels.T], atol=1e-4)
    for found, expected in zip(moments, [maps @ pixels.T, maps @ maps.T, maps.sum(axis=1)], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("pixel", [0.5, 2.5, 6.0])
def test_the_square_root_penalty_settles_at_its_minimum(pixel):
    grid, maps = np.linspace(0, 7, 70_001), np.float32([[pixel]])
    hals.sweep_maps(maps.copy(), np.ones((1, 1)), maps, half=0.5, sweeps=50)
    assert maps.item() == pytest.approx(grid[np.argmin((grid - pixel) ** 2 / 2 + np.sqrt(grid))], abs=1e-3)


def test_relative_gradient_matches_finite_differences():
    coefficients, unmixing, change = noise(3, 900) - 0.5, np.eye(3) + 0.3 * noise(3, 3), noise(3, 3, seed=1)
    up, down = (
        relative_newton.objective(coefficients, unmixing + step * change @ unmixing, 0.1)[0]
        for step in (0.01, -0.01)
    )
    gradient = relative_newton.objective(coefficients, unmixing, 0.1)[1]
    assert (up - down) / 0.02 == pytest.approx((gradient * change).sum(), rel=2e-3)


def test_relative_newton_unmixes_sparse_sources():
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(5, 5000)) * (rng.random((5, 5000)) < 0.3) / 0.3**0.5
    mixing = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    gains = np.sort(abs(relative_newton.relative_newton(mixing @ sources) @ mixing))
    assert (gains[:, -2] / gains[:, -1]).max() < 0.01


def test_the_pyramid_keeps_energy():
    image = noise(2, 32, 48)
    assert sum((level**2).sum() for level in contourlet.pyramid(image)) == pytest.approx(
        (image**2).sum(), rel=1e-5
    )


def test_each_direction_has_its_own_wedge():
    y, x = np.indices((64, 64))
    slopes, winners = (-18, -6, 6, 18), set()
    for down, across in [(24, slope) for slope in slopes] + [(slope, 24) for slope in slopes]:
        values, wedges = contourlet.split_directions(
            np.cos(2 * np.pi * (down * y + across * x) / 64)[None], 3
        )
        energies = np.array([(values[0][tuple(wedge.T)] ** 2).sum() for wedge in wedges])
        assert energies.max() > 0.98 * energies.sum()
        winners.add(energies.argmax())
    assert len(winners) == 8


@given(sides, sides, st.integers(1, 5))
def test_contourlets_of_any_size_see_no_edge_at_a_hole_or_the_frame(height, width, splits):
    valid = np.ones((height + 6, width + 6), bool)
    valid[:2, :2] = False
    coefficients = contourlet.contourlet_coefficients(valid[None].astype(np.float32), valid, splits, 3)
    assert coefficients.shape[1] > valid.size
    assert abs(coefficients).max() < 1e-4


def test_average_optical_density_is_the_share_of_light_absorbed():
    spectra, maps = noise(2, 7), noise(2, 30, 30) ** 4 * np.reshape([3, 0], (2, 1, 1))
    expected = 1 - (10 ** -(spectra[:, :, None, None] * maps[:, None])).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(average_optical_density(spectra, maps), expected, atol=1e-5)
    np.testing.assert_allclose(average_optical_density(spectra, np.tile(maps, (20, 20))), expected, atol=3e-3)
