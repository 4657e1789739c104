import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from dyesplit.errors import InputError
from dyesplit.limits import MAX_COMPONENTS
from dyesplit.maps import SOLVERS, MapSolver
from dyesplit.maps.loading import as_floats
from dyesplit.modality import BRIGHTFIELD, modality_named


def bumps(k, n_bands, width=0.8):
    """Spectra whose width is a multiple of the distance between them."""
    distance = np.linspace(0, 1, n_bands) - np.linspace(0, 1, k)[:, None]
    return np.exp(-0.5 * (distance * k / width) ** 2)


def channels(k, n_bands=None):
    """Each leaks into the next, and a little into some others."""
    rng, shape = np.random.default_rng(k), (k, n_bands or k)
    return np.eye(*shape) + 0.12 * np.eye(*shape, 1) + 0.01 * rng.random(shape) * (rng.random(shape) < 0.2)


def mixture(spectra, n_pixels=100, seed=0):
    rng = np.random.default_rng(seed)
    amounts = rng.random((len(spectra), n_pixels)) * (rng.random((len(spectra), n_pixels)) < 0.4)
    return spectra.T @ amounts + rng.normal(0, 0.02, (spectra.shape[1], n_pixels))


def solve(spectra, pixels, **options):
    return MapSolver(spectra, "fluorescence", np.zeros(len(pixels)), **options)(pixels)[0]


def scipy_maps(spectra, pixels, weights=1.0, signed=False):
    """A signed component is the difference of two non-negative ones."""
    weights = np.broadcast_to(weights, pixels.T.shape)
    split = np.vstack([np.eye(len(spectra)), -np.eye(len(spectra))[np.broadcast_to(signed, len(spectra))]])
    found = [
        nnls((split @ spectra * w).T, p * w, maxiter=5000)[0] for p, w in zip(pixels.T, weights, strict=True)
    ]
    return (found @ split).T


@pytest.mark.parametrize("k", [*range(1, 10), 12, MAX_COMPONENTS])
@pytest.mark.parametrize("width", [0.5, 0.8, 1.2])
def test_nnls_equals_scipy(k, width):
    spectra = bumps(k, 3 * k + 1, width)
    pixels = mixture(spectra)
    np.testing.assert_allclose(solve(spectra, pixels), scipy_maps(spectra, pixels), atol=3e-4)


@pytest.mark.parametrize("width", [0.5, 0.8, 1.2, 1.5])
@pytest.mark.parametrize("n_signed", [0, 2])
def test_64_components_in_64_bands_equal_scipy(width, n_signed):
    spectra, signed = bumps(64, 64, width), np.arange(64) < n_signed
    pixels = mixture(spectra, 300)
    expected = scipy_maps(spectra, pixels, signed=signed)
    np.testing.assert_allclose(solve(spectra, pixels, signed=signed), expected, atol=3e-4)


@given(st.integers(1, 10), st.integers(2, 12), st.integers(-7, 9), st.integers(0, 2**16))
def test_nnls_fits_as_scipy_does_with_any_shape_scale_weights_and_signs(k, n_bands, decades, seed):
    rng = np.random.default_rng(seed)
    spectra = rng.random((k, n_bands)) * 10.0 ** rng.integers(-2, 3, (k, 1))
    weights, signed = rng.uniform(0.1, 2, n_bands), rng.random(k) < 0.2
    pixels = rng.normal(1, 1, (n_bands, 40))
    maps = solve(spectra, pixels * 10.0**decades, weights=weights, signed=signed) / 10.0**decades
    assert (maps[~signed] >= 0).all()
    expected = scipy_maps(spectra, pixels, weights, signed)
    np.testing.assert_allclose(spectra.T @ maps, spectra.T @ expected, atol=1e-3)


DEGENERATE = {
    "duplicate": bumps(3, 8)[[0, 1, 1, 2]],
    "nearly duplicate": np.vstack([bumps(3, 8), bumps(3, 8)[1] + 1e-5 * np.arange(8)]),
    "all the same": bumps(1, 8)[[0, 0, 0]],
    "zero": bumps(3, 8) * [[1], [0], [1]],
    "sum of others": np.vstack([bumps(2, 8), bumps(2, 8).sum(axis=0)]),
    "heavy overlap": bumps(16, 40, 4),
    "64 with heavy overlap": bumps(64, 64, 2),
    "more than bands": bumps(MAX_COMPONENTS, 6, 5),
}


@pytest.mark.parametrize("spectra", DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_spectra_still_give_the_best_fit(spectra):
    pixels = mixture(spectra)
    maps = solve(spectra, pixels)
    assert (maps >= 0).all()
    np.testing.assert_allclose(spectra.T @ maps, spectra.T @ scipy_maps(spectra, pixels), atol=1e-4)
    weighted = solve(spectra, pixels, solver="weighted", gain=0, read=1)
    np.testing.assert_allclose(spectra.T @ weighted, spectra.T @ maps, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("modality", ["fluorescence", "brightfield"])
def test_noiseless_amounts_are_recovered(solver, modality):
    rng = np.random.default_rng(0)
    spectra, baseline = bumps(4, 9), np.linspace(2, 3, 9)
    amounts = rng.random((4, 5, 30)) * (rng.random((4, 5, 30)) < 0.5)
    raw = modality_named(modality).raw_from_signal(np.tensordot(spectra.T, amounts, 1), baseline)
    maps, flags = MapSolver(spectra, modality, baseline, solver=solver)(raw)
    np.testing.assert_allclose(maps, amounts, atol=2e-5)
    assert (maps.dtype, flags.dtype, flags.any()) == (np.float32, np.uint8, False)


def test_least_squares_equals_numpy():
    spectra, weights = bumps(5, 12), np.linspace(0.2, 3, 12)
    pixels = mixture(spectra)
    expected = np.linalg.lstsq((spectra * weights).T, pixels * weights[:, None])[0]
    np.testing.assert_allclose(
        solve(spectra, pixels, solver="least-squares", weights=weights), expected, atol=1e-5
    )


def test_the_kernels_density_equals_numpys():
    raw, white = np.geomspace([1e-3, 1e-2], [1e3, 1e4], 5000).T, np.array([240.0, 900.0])
    maps, _ = MapSolver(np.eye(2), "brightfield", white, solver="least-squares")(raw)
    np.testing.assert_allclose(maps, BRIGHTFIELD.signal_from_raw(raw, white), atol=1e-6)


@pytest.mark.parametrize(("k", "n_bands"), [(1, 12), (2, 12), (3, 12), (4, 12), (5, 12), (9, 12), (64, 64)])
@pytest.mark.parametrize("width", [0.5, 0.8, 1.2])
@pytest.mark.parametrize("n_signed", [0, 1])
def test_weighted_equals_scipy_given_the_first_fits_variance(k, n_bands, width, n_signed):
    signed = np.arange(k) < n_signed
    spectra, gain, read = bumps(k, n_bands, width), np.linspace(1, 3, n_bands), np.linspace(9, 4, n_bands)
    pixels = 1000 * mixture(spectra)
    variance = gain * (scipy_maps(spectra, pixels, signed=signed).T @ spectra).clip(0) + read
    weights = (variance + 0.01 * variance.max(axis=1, keepdims=True)) ** -0.5
    maps = solve(spectra, pixels, solver="weighted", gain=gain, read=read, signed=signed)
    np.testing.assert_allclose(maps, scipy_maps(spectra, pixels, weights, signed), atol=0.3)


@pytest.mark.parametrize(("k", "n_bands"), [(13, 13), (18, 23), (48, 48)])
@pytest.mark.parametrize("n_signed", [0, 2, 48])
def test_sweeps_of_separate_channels_equal_scipy_over_a_wide_range(k, n_bands, n_signed):
    spectra, signed, gain = channels(k, n_bands), np.arange(k) < n_signed, np.geomspace(0.3, 30, n_bands)
    pixels = mixture(spectra) * np.geomspace(30, 3e4, n_bands)[:, None]
    pixels[:, :3] = [0, -5, 1e-3]
    assert MapSolver(
        spectra, "fluorescence", np.zeros(n_bands), solver="weighted", signed=signed
    )._tables.is_swept
    plain = scipy_maps(spectra, pixels, signed=signed)
    np.testing.assert_allclose(solve(spectra, pixels, signed=signed), plain, atol=0.02)
    variance = gain * (plain.T @ spectra).clip(0) + 4
    weights = (variance + 0.01 * variance.max(axis=1, keepdims=True)) ** -0.5
    maps = solve(spectra, pixels, solver="weighted", gain=gain, read=4, signed=signed)
    np.testing.assert_allclose(maps, scipy_maps(spectra, pixels, weights, signed), atol=0.05)


@pytest.mark.parametrize("noise", [{}, {"gain": 1, "read": 0}], ids=["unknown", "known"])
def test_weighted_beats_nnls_on_photon_counts_without_bias(noise):
    spectra, truth = bumps(3, 16), np.array([[400.0], [30.0], [15.0]])
    counts = np.random.default_rng(0).poisson(spectra.T @ truth, (16, 20_000))
    plain, weighted = (solve(spectra, counts, solver=name, **noise) - truth for name in ("nnls", "weighted"))
    assert (weighted[1:].std(axis=1) < 0.9 * plain[1:].std(axis=1)).all()
    assert (abs(weighted.mean(axis=1)) < 0.1).all()


def test_weighted_beats_nnls_under_a_dense_stain():
    spectra, truth, white = bumps(2, 12), np.array([[1.8], [0.2]]), np.full(12, 5000.0)
    counts = np.random.default_rng(0).poisson(white[:, None] * 10 ** -(spectra.T @ truth), (12, 5000))
    plain, weighted = (
        MapSolver(spectra, "brightfield", white, solver=s)(counts)[0] for s in ("nnls", "weighted")
    )
    assert (weighted - truth)[1].std() < 0.8 * (plain - truth)[1].std()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("modality", ["fluorescence", "brightfield"])
@pytest.mark.parametrize(
    "spectra",
    [bumps(3, 8), bumps(7, 16), bumps(12, 30), DEGENERATE["heavy overlap"], channels(21)],
    ids=["3", "7", "12", "float64", "channels"],
)
def test_a_pixel_gets_the_same_bits_wherever_it_sits(solver, modality, spectra):
    baseline = np.ones(spectra.shape[1])
    pixels = modality_named(modality).raw_from_signal(mixture(spectra, 9001), baseline)
    order = np.random.default_rng(0).permutation(9001)[:4099]
    solver = MapSolver(spectra, modality, baseline, solver=solver)
    np.testing.assert_array_equal(solver(pixels[:, order])[0], solver(pixels)[0][:, order])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("spectra", [bumps(5, 17), bumps(11, 17), channels(17)], ids=["5", "11", "channels"])
def test_pixels_that_are_no_numbers_leave_no_trace_in_a_search(solver, spectra):
    pixels = mixture(spectra, 2000)
    expected = solve(spectra, pixels, solver=solver)
    pixels[3, :900:3], expected[:, :900:3] = np.tile([np.nan, np.inf, 3e38], 100), 0
    np.testing.assert_array_equal(solve(spectra, pixels, solver=solver), expected)


LAYOUTS = {
    "bands last": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
    "bands between planes": lambda a: a.swapaxes(0, 1).copy().swapaxes(0, 1),
    "column-major": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("n_bands", [3, 8, 9, 19])
def test_dtype_and_layout_change_nothing(layout, dtype, n_bands):
    spectra, pixels = bumps(2, n_bands), np.random.default_rng(0).integers(0, 200, (n_bands, 2, 130, 111))
    expected = solve(spectra, pixels.reshape(n_bands, -1)).reshape(2, 2, 130, 111)
    np.testing.assert_array_equal(solve(spectra, layout(pixels.astype(dtype))), expected)


@pytest.mark.parametrize("k", [0, 2])
@pytest.mark.parametrize("shape", [(1, 1), (0, 5), (5, 0), (2, 3, 4, 5), (1, 200_000)])
def test_any_shape_with_or_without_components(k, shape):
    maps, flags = MapSolver(np.eye(3)[:k], "fluorescence", np.ones(3), signed=np.zeros(k))(
        np.full((3, *shape), 5)
    )
    np.testing.assert_array_equal(maps, np.full((k, *shape), 4, np.float32), strict=True)
    np.testing.assert_array_equal(flags, np.zeros(shape, np.uint8), strict=True)


def test_a_solver_survives_pickling():
    solver, pixels = (
        MapSolver(bumps(3, 8), "fluorescence", np.zeros(8), solver="weighted"),
        mixture(bumps(3, 8)),
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(solver))(pixels)[0], solver(pixels)[0])


@pytest.mark.parametrize(
    ("spectra", "options", "cause"),
    [
        (np.eye(3), {"solver": "fast"}, "no solver 'fast'"),
        (np.eye(3), {"weights": np.zeros(3)}, "band"),
        (np.eye(3) * np.nan, {}, "finite"),
        (np.eye(3), {"gain": np.nan}, "finite"),
        (np.eye(4), {}, "3 bands"),
    ],
)
def test_refusals(spectra, options, cause):
    with pytest.raises(InputError, match=cause):
        MapSolver(spectra, "fluorescence", np.zeros(len(spectra)), **options)(np.ones((3, 2, 2)))


@given(st.integers(9, 12), st.floats(0.4, 1.1), st.sampled_from([0, 1e-6, 0.3]), st.integers(0, 2**16))
def test_pivots_find_scipys_maps_with_or_without_noise(k, width, noise, seed):
    rng = np.random.default_rng(seed)
    spectra, signed = bumps(k, 30, width), rng.random(k) < 0.15
    amounts = rng.random((k, 30)) * (rng.random((k, 30)) < 0.4)
    pixels = spectra.T @ amounts + rng.normal(0, noise, (30, 30))
    maps = solve(spectra, pixels, signed=signed)
    assert (maps[~signed] >= 0).all()
    np.testing.assert_allclose(maps, scipy_maps(spectra, pixels, signed=signed), atol=3e-4)


def test_pivots_solve_spectra_that_all_overlap_whatever_lies_beside_them():
    rng = np.random.default_rng(0)
    spectra, pixels = rng.normal(size=(12, 13)), rng.normal(size=(13, 1500))
    pixels[0, ::3] = np.resize([np.nan, np.inf, -np.inf, -np.nan], 500)
    maps, sound = solve(spectra, pixels), np.isfinite(pixels[0])
    assert not maps[:, ~sound].any()
    np.testing.assert_allclose(maps[:, sound], scipy_maps(spectra, pixels[:, sound]), atol=3e-4)
    np.testing.assert_array_equal(solve(spectra, pixels[:, 700:]), maps[:, 700:])


@pytest.mark.parametrize(
    "window", [np.s_[:], np.s_[:, 3:9, 5:70], np.s_[:, ::3], np.s_[:, ::-1], np.s_[::-1], np.s_[:, :, ::2]]
)
def test_any_view_of_a_colour_picture_is_converted_as_numpy_does(window):
    picture = np.random.default_rng(0).integers(256, size=(20, 83, 3), dtype=np.uint8)
    pixels = np.moveaxis(picture, -1, 0)[window]
    np.testing.assert_array_equal(as_floats(pixels), pixels.astype(np.float32), strict=True)
