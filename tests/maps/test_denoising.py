"""Denoised maps are nearer the truth than plain ones, and the same however an image is cut up."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
import xarray as xr

import dyesplit
from dyesplit import Flag, Model, simulate
from dyesplit.maps import denoising, wiener
from dyesplit.report.preview import Preview

SPECTRA = np.exp(-(((np.linspace(0, 1, 8) - np.array([[0.2], [0.45], [0.8]])) / 0.25) ** 2))
SPECTRA /= SPECTRA.max(axis=1, keepdims=True)


def specimen(size=96, seed=0):
    return np.asarray(simulate.cells(size=size, photons=20, seed=seed).maps)


def recorded(maps, axes="", seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(np.tensordot(SPECTRA.T, maps, 1))
    pixels = (counts + rng.normal(100, 2, counts.shape)).round().astype(np.uint16)
    return xr.DataArray(pixels, dims=("band", *axes, "y", "x"))


def model(solver="weighted"):
    return Model.from_spectra(SPECTRA, "fluorescence", offset=100, solver=solver)


def maps_of(image, solver="weighted", denoise=True, **options):
    return model(solver).apply(image, denoise=denoise, **options).maps.values


def error(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


@pytest.mark.parametrize("solver", ["nnls", "weighted", "least-squares"])
def test_the_error_falls_and_the_means_stay_true(solver):
    truth = specimen()
    plain, smooth = (maps_of(recorded(truth), solver, denoise) for denoise in (False, True))
    assert error(smooth, truth) < 0.6 * error(plain, truth)
    np.testing.assert_allclose(smooth.mean(axis=(1, 2)), truth.mean(axis=(1, 2)), atol=0.3)
    assert (smooth.min() >= 0) == (solver != "least-squares")


def test_stains_are_denoised_too():
    rng, spectra = np.random.default_rng(0), SPECTRA[::2]
    truth = specimen()[:2] / 40
    image = rng.poisson(300 * 10 ** -np.tensordot(spectra.T, truth, 1))
    stains = Model.from_spectra(spectra, "brightfield", white=300)
    plain, smooth = (stains.apply(image, band_axis=0, denoise=each).maps.values for each in (False, True))
    assert error(smooth, truth) < 0.75 * error(plain, truth)


def test_a_point_keeps_its_height_and_stays_out_of_its_neighbours():
    truth = np.full((3, 5, 48, 48), 5.0)
    truth[1, 2, 21, 30] = 2000
    smooth = maps_of(recorded(truth, "t"))
    assert smooth[1, 2, 21, 30] == pytest.approx(2000, rel=0.06)
    smooth[:, 2, 21, 30] = 5
    assert abs(smooth - 5).max() < 20


@pytest.mark.parametrize("axes", ["z", "t", "tz"])
def test_like_planes_help_each_other(axes):
    truth = np.broadcast_to(np.expand_dims(specimen(64), [1, 2][: len(axes)]), (3, *[4] * len(axes), 64, 64))
    image = recorded(truth, axes)
    apart = image.rename(dict(zip(axes, ["position", "tile"], strict=False)))
    assert error(maps_of(image), truth) < 0.88 * error(maps_of(apart), truth)


def test_unlike_planes_keep_their_own_means():
    truth = np.stack([specimen(64, seed) * scale for seed, scale in enumerate([1, 0, 3, 0.3])], axis=1)
    image = recorded(truth, "t")
    smooth = maps_of(image, "least-squares")
    np.testing.assert_allclose(smooth.mean(axis=(2, 3)), truth.mean(axis=(2, 3)), atol=0.4)
    assert error(maps_of(image), truth) < 1.1 * error(maps_of(image.rename(t="tile")), truth)


def test_a_faint_shape_in_one_frame_stays_out_of_the_next():
    truth = np.full((3, 3, 96, 96), 10.0)
    shapes = (np.indices((96, 96)) % 24 < 8).all(axis=0)
    truth[0, 1] += 4 * shapes  # about the noise of a pixel
    smooth = maps_of(recorded(truth, "t"), "least-squares")[0]
    contrasts = smooth[:, shapes].mean(axis=1) - smooth[:, ~shapes].mean(axis=1)
    assert abs(contrasts[::2]).max() < 0.7 and contrasts[1] > 2


@pytest.mark.parametrize("seed", range(6))
def test_any_chunks_and_tiles_give_the_same_maps(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    axes, (height, width) = ["", "z", "tz"][seed % 3], rng.integers(90, 140, 2)
    plane = np.expand_dims(specimen(140)[:, :height, :width], [1, 2][: len(axes)])
    image = recorded(plane * rng.uniform(0.5, 2, (*[3] * len(axes), 1, 1)), axes)
    mask = rng.random((height, width)) > 0.02 if seed % 2 else None
    whole = model().apply(image, mask=mask, denoise=True)
    monkeypatch.setattr(denoising, "_TILE_SIDES", (29, 29))
    chunks = (3, *rng.integers(1, 3, len(axes)), *rng.integers(20, 60, 2))
    lazy = model().apply(image.copy(data=da.from_array(image.values, chunks)), mask=mask, denoise=True)
    assert lazy.maps.chunks
    np.testing.assert_allclose(lazy.maps, whole.maps, atol=2e-3)
    np.testing.assert_array_equal(lazy.flags, whole.flags)


def test_a_large_file_has_no_seams(tmp_path, monkeypatch):
    image = recorded(np.stack([specimen(128, seed) for seed in range(3)], axis=1), "z").values
    image[..., :40, :9] = 700  # a border
    tifffile.imwrite(tmp_path / "a.ome.tif", image, tile=(32, 32), metadata={"axes": "CZYX"})
    whole = maps_of(tmp_path / "a.ome.tif")
    monkeypatch.setattr("dyesplit.limits.EAGER_BYTES", 0)
    monkeypatch.setattr("dyesplit.io.lazy._CHUNK_PIXELS", 32 * 32)
    lazy = model().apply(tmp_path / "a.ome.tif", denoise=True)
    assert lazy.maps.data.npartitions > 8
    lazy.save(tmp_path / "out")
    np.testing.assert_allclose(dyesplit.read(tmp_path / "out/a.ome.tif")[:3], whole, atol=2e-3)


def test_flagged_pixels_keep_their_amounts_and_do_not_spread():
    truth, mask = np.full((3, 64, 64), 30.0), np.ones((64, 64), bool)
    truth[:, :, 50:], mask[:, 50:] = 3000, False
    image = recorded(truth)
    image[:, 10, 10], image[:, 20:26, 20:26] = 65535, 0
    plain, smooth = (model().apply(image, mask=mask, denoise=each) for each in (False, True))
    np.testing.assert_array_equal(smooth.flags, plain.flags)
    assert set(np.unique(plain.flags)) == {0, Flag.SATURATED, Flag.OUTSIDE, Flag.MASKED}
    flagged = plain.flags.values > 0
    np.testing.assert_array_equal(smooth.maps.values[:, flagged], plain.maps.values[:, flagged])
    assert abs(smooth.maps.values[:, ~flagged] - 30).max() < 12


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    image = recorded(specimen(64))
    scaled = Model.from_spectra(SPECTRA, "fluorescence", offset=100 * unit, solver="weighted")
    np.testing.assert_allclose(scaled.apply(image * unit, denoise=True).maps / unit, maps_of(image), atol=0.1)


@pytest.mark.parametrize("solver", ["nnls", "weighted"])
@pytest.mark.parametrize("rows", [[0], [0, 0, 2], [0, 1, 2] * 2])
@pytest.mark.parametrize("shape", [(1, 1), (1, 37), (5, 3), (40, 41)])
def test_odd_shapes_and_dependent_spectra_still_fit_the_signal(shape, rows, solver):
    truth = np.multiply.outer(np.isin(range(3), rows) * 200.0, np.ones(shape))
    odd = Model.from_spectra(SPECTRA[[*rows, 0]], "fluorescence", offset=100, solver=solver)
    with_absent = np.array([*SPECTRA[rows], 0 * SPECTRA[0]])
    odd = replace(odd, components=replace(odd.components, spectra=with_absent))
    maps = odd.apply(recorded(truth), denoise=True).maps.values
    assert not maps[-1].any()
    signal = np.tensordot(SPECTRA.T, truth, 1)
    assert error(np.tensordot(odd.spectra.T, maps, 1), signal) < 0.1 * signal.mean()


def test_wild_values_stay_where_they_are():
    image = recorded(np.full((3, 64, 64), 30.0)).astype(np.float32)
    fitted = dyesplit.fit(
        image, "fluorescence", known=dict(zip("abc", SPECTRA, strict=True)), n_dyes=3, offset=100
    )
    image[:, 5, 5], image[:, 30, 30] = np.nan, 1e17 * SPECTRA.sum(axis=0)
    maps = fitted.apply(image, offset=100, denoise=True).maps.values[:3]
    assert (maps[:, 5, 5] == 0).all()
    maps[:, 5, 5] = maps[:, 30, 30] = 30
    assert abs(maps - 30).max() < 12


def test_unmix_denoises_and_the_report_judges_the_plain_fit():
    truth, known = specimen(), dict(zip("abc", SPECTRA, strict=True))
    plain, smooth = (
        dyesplit.unmix(recorded(truth), "fluorescence", known=known, n_dyes=3, offset=100, denoise=each)
        for each in (False, True)
    )
    assert error(smooth.maps.values[:3], truth) < 0.6 * error(plain.maps.values[:3], truth)
    assert (plain.denoised, smooth.isel(y=0).denoised) == (False, True)
    assert Preview.of(smooth).misfit == pytest.approx(Preview.of(plain).misfit)


@pytest.mark.parametrize("k", [1, 2, 5, 9])
def test_the_filters_are_those_of_plain_matrix_algebra(k):
    rng, (i, j) = np.random.default_rng(k), np.tril_indices(k)
    factors = rng.normal(size=(2, 7, 50, k, 2 * k + 3)) * np.reshape([2, 1], (2, 1, 1, 1, 1))
    power, noise = factors @ factors.swapaxes(-1, -2)
    stored = [np.moveaxis(each[..., i, j], -1, 0).astype(np.float32, order="C") for each in (power, noise)]
    filters = np.empty((k, k, 7, 50), np.float32)
    wiener.learn_filters(*stored, 0.7, wiener.workspace(k), filters)
    signal = power
    for _ in range(4):
        signal = signal * (1 + np.eye(k)) / 2
        expected = signal @ np.linalg.inv(signal + 0.7 * noise)
        signal = expected @ power @ expected.swapaxes(-1, -2)
    np.testing.assert_allclose(np.moveaxis(filters, (0, 1), (2, 3)), expected, atol=3e-3)
    wiener.invert(stored[1], wiener.workspace(k))
    np.testing.assert_allclose(
        np.moveaxis(stored[1], 0, -1), np.linalg.inv(noise)[..., i, j], rtol=0.01, atol=1e-3
    )


def test_many_components_in_groups_are_denoised_as_well_as_all_together(monkeypatch):
    rng = np.random.default_rng(0)
    centres = rng.permutation(np.linspace(0, 1, 24))  # so neighbouring rows are not neighbouring spectra
    spectra = np.exp(-0.5 * ((np.linspace(0, 1, 32) - centres[:, None]) * 27) ** 2)
    spectra /= spectra.max(axis=1, keepdims=True)
    truth = np.concatenate([specimen(48, seed) for seed in range(8)])
    image = rng.normal(100 + rng.poisson(np.tensordot(spectra.T, truth, 1)), 2)
    many = Model.from_spectra(spectra, "fluorescence", offset=100)
    plain, grouped = (error(many.apply(image, band_axis=0, denoise=each).maps, truth) for each in (0, 1))
    monkeypatch.setattr(denoising, "_MOST_TOGETHER", 24)
    together = error(many.apply(image, band_axis=0, denoise=True).maps, truth)
    assert grouped != together
    assert grouped < min(1.05 * together, 0.7 * plain)
