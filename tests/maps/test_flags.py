import numpy as np
import pytest

from dyesplit.maps import SOLVERS, Flag, MapSolver

SPECTRA = np.array(
    [[1, 0.7, 0.3, 0.1, 0, 0, 0], [0, 0.1, 0.6, 1, 0.5, 0.1, 0], [1, 0.9, 0.9, 0.8, 0.7, 0.6, 0.5]]
)
CAMERA = {"gain": np.full(7, 2.0), "read": np.full(7, 4.0)}


def solve(pixels, modality="fluorescence", baseline=100, spectra=SPECTRA, **options):
    return MapSolver(spectra, modality, np.full(7, baseline), **options)(pixels)


def light(photons, n_pixels=50_000):
    rng = np.random.default_rng(0)
    return SPECTRA.T @ (photons * rng.random((3, n_pixels)) * (rng.random((3, n_pixels)) < 0.5))


def exposure(photons):
    rng = np.random.default_rng(1)
    return (2 * rng.poisson(light(photons)) + rng.normal(100, 2, (7, 50_000))).round().astype("u2")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("modality", ["fluorescence", "brightfield"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, -3.4e38])
def test_a_value_that_is_no_number_blanks_only_its_pixel(solver, modality, value):
    pixels = np.random.default_rng(0).uniform(50, 200, (7, 40))
    expected, _ = solve(pixels, modality, solver=solver)
    pixels[2, 5], expected[:, 5] = value, 0
    maps, flags = solve(pixels, modality, solver=solver)
    np.testing.assert_array_equal(maps, expected)
    np.testing.assert_array_equal(flags, Flag.NOT_FINITE * (np.arange(40) == 5))


@pytest.mark.parametrize("modality", ["fluorescence", "brightfield"])
@pytest.mark.parametrize("value", [np.nan, 0, 1e6])
def test_a_band_with_no_weight_is_never_looked_at(modality, value):
    pixels, weights = np.random.default_rng(0).uniform(50, 200, (7, 40)), np.arange(7) != 3
    expected, _ = MapSolver(SPECTRA[:, weights], modality, np.full(6, 100))(pixels[weights])
    pixels[3] = value
    maps, flags = solve(pixels, modality, weights=weights, ceiling=4095)
    np.testing.assert_array_equal(maps, expected)
    assert not flags.any()


@pytest.mark.parametrize(
    ("options", "outside"),
    [
        ({"modality": "brightfield"}, True),
        (CAMERA, True),
        ({}, True),
        ({"baseline": 1e-5, "gain": 2e-7, "read": 4e-14}, True),
        ({"baseline": 0, **CAMERA}, False),
        ({"baseline": 3, **CAMERA}, False),
        ({"baseline": 3}, False),
        ({"baseline": 0.3, "gain": 1, "read": 0}, False),
    ],
)
def test_all_zeros_are_outside_only_where_they_cannot_be_a_measurement(options, outside):
    maps, flags = solve(np.zeros((7, 1), "u2"), signed=np.full(3, outside), **options)
    assert flags[0] == Flag.OUTSIDE * outside
    assert not maps.any()


@pytest.mark.parametrize(
    ("dtype", "ceiling", "top"),
    [("u1", np.inf, 255), ("i2", np.inf, 32767), ("u2", 4095, 4095), ("f4", 900, 900)],
)
def test_fluorescence_saturates_at_the_ceiling_and_keeps_its_value(dtype, ceiling, top):
    maps, flags = solve((100 + np.outer(SPECTRA[0], [top - 101, top - 100])).astype(dtype), ceiling=ceiling)
    assert list(flags) == [0, Flag.SATURATED]
    assert maps[0, 1] == pytest.approx(top - 100, rel=0.02)


def test_brightfield_saturates_in_the_dark_and_not_on_clipped_glass():
    pixels = np.full((7, 3), 255, "u1")
    pixels[0, 1:] = 1, 0
    maps, flags = solve(pixels, "brightfield", 255)
    assert list(flags) == [0, 0, Flag.SATURATED]
    assert maps[0, 2] > maps[0, 1] > 0


@pytest.mark.parametrize(("photons", "spike"), [(3000, 30_000), (300, 1500), (20, 400)])
def test_hot_pixels_are_found_in_every_band(photons, spike):
    pixels, hot = exposure(photons), np.arange(0, 50_000, 50)
    pixels[np.arange(len(hot)) % 7, hot] += spike
    np.testing.assert_array_equal(np.flatnonzero(solve(pixels, **CAMERA)[1] == Flag.HOT), hot)
    assert not solve(pixels)[1].any()  # with no noise figures there is nothing to judge by


def test_two_spikes_in_one_pixel_are_found():
    first, second = np.triu_indices(7, 2)  # in neighbouring bands they can pass for a dye
    pixels = exposure(300)[:, : len(first)]
    pixels[first, np.arange(len(first))] = pixels[second, np.arange(len(first))] = 60_000
    assert (solve(pixels, **CAMERA)[1] == Flag.HOT).all()


@pytest.mark.parametrize("photons", [0.1, 2, 30, 5000])
def test_shot_noise_is_not_hot_even_with_spectra_a_little_off(photons):
    off = SPECTRA + np.random.default_rng(0).normal(0, 0.04, SPECTRA.shape)
    assert not solve(exposure(photons), spectra=off, **CAMERA)[1].any()


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize("offset", [0, 300])
def test_noiseless_data_is_not_hot_even_with_an_offset_a_little_off(dtype, offset):
    pixels = (light(5) + offset * (1 + 0.003 * np.eye(7)[:, [5]])).astype(dtype)
    assert not solve(pixels, baseline=offset, gain=0, read=0)[1].any()


def test_a_band_that_one_dye_has_to_itself_is_never_hot():
    spectra = np.array([[1, 0, 0, 0, 0, 0, 0], [0, 1, 1, 1, 1, 1, 1.0]])
    pixels = np.tile([[100.0], [100], [100], [100], [900], [900], [900]], 500)  # a poor fit, with no spike
    pixels[0] += np.arange(500)
    assert not solve(pixels, spectra=spectra, **CAMERA)[1].any()


def test_a_dye_missing_from_the_model_is_not_hot():
    broad = np.exp(-0.5 * ((np.arange(24) - np.array([[4], [19]])) / 3) ** 2)
    pixels = np.random.default_rng(0).poisson(broad.T @ np.random.default_rng(1).uniform(0, 2000, (2, 5000)))
    assert not MapSolver(broad[:1], "fluorescence", np.zeros(24), gain=1, read=0)(pixels)[1].any()
