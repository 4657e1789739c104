"""The verdict on one image, from all its pixels."""

import pickle
import re
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from recording import NAMES, OFFSET, SPECTRA, cells, fitted, recorded
from scipy import ndimage

import dyesplit
from dyesplit import Flag, Model

pytestmark = pytest.mark.filterwarnings("error")

F, B = "fluorescence", "brightfield"
MAPS = cells(4)
THREE = MAPS * np.reshape([1, 1, 1, 0], (4, 1, 1))


@pytest.fixture(scope="module")
def model():
    return fitted(recorded(THREE))


@pytest.fixture(scope="module", params=["fitted", "saved", "spectra alone"])
def any_model(request, model, tmp_path_factory):
    if request.param == "spectra alone":
        return Model.from_spectra(SPECTRA[:3], F, names=NAMES[:3], offset=OFFSET)
    model.save(path := tmp_path_factory.mktemp("model") / "model.json")
    return model if request.param == "fitted" else Model.load(path)


def dosed(*doses):
    return MAPS * np.reshape([*doses, 0][:4], (4, 1, 1))


def reasons(result):
    return [verdict.reason for verdict in result.verdicts]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 999), st.lists(st.floats(0.1, 10), min_size=3, max_size=3))
def test_a_sound_image_gets_the_models_verdict(any_model, seed, doses):
    result = any_model.apply(recorded(cells(3, seed=seed) * np.reshape(doses, (3, 1, 1)), seed))
    assert result.present == (True,) * 3 and reasons(result) == reasons(any_model)


@pytest.mark.parametrize("dose", [0.1, 1, 5])
def test_a_dye_that_the_model_lacks_is_doubted_and_is_not_hot(any_model, dose):
    result = any_model.apply(recorded(dosed(1, 1, 1, dose)))
    remedy = "fit again" if any_model.origin.images else "estimate them"
    assert result.reliable == (False,) * 3 and remedy in reasons(result)[0]
    assert np.count_nonzero(result.flags) < 5
    assert not result.measure()["reliable"].any()


def test_a_place_in_a_region_is_named_in_the_full_images_pixels(model, tmp_path):
    maps = dosed(1, 1, 1, 0)
    maps[3, 60:72, 80:92] = 2000
    np.save(tmp_path / "a.npy", recorded(maps))
    region = dyesplit.read(tmp_path / "a.npy", band_axis=0, region=(50, 40, 46, 50))
    y, x = map(int, re.search(r"y = (\d+), x = (\d+)", reasons(model.apply(region))[0]).groups())
    assert 58 <= y < 74 and 78 <= x < 94


def test_every_plane_counts_and_the_place_is_named(model):
    maps = np.repeat(THREE[:, None], 9, axis=1)
    maps[3, 7, 40:52, 20:32] = 500
    result = model.apply(recorded(maps))
    assert result.reliable == (False,) * 3 and "t = 7, y = 4" in reasons(result)[0]
    assert result.isel(t=slice(7)).reliable == (True,) * 3


def test_less_leak_than_the_model_takes_out_is_doubted():
    model = Model.from_spectra([[1, 0.4], [0, 1]], F, offset=OFFSET)
    sound, other = (model.apply(recorded(MAPS[:2], spectra=[[1, leak], [0, 1]])) for leak in (0.4, 0.1))
    assert (sound.reliable, other.reliable) == ((None, None), (False, False))


def test_hot_pixels_are_neither_a_new_dye_nor_an_absent_one(any_model):
    image, rng = recorded(dosed(1, 1, 0)), np.random.default_rng(0)
    y, x = 8 * rng.permutation(12), 8 * rng.permutation(12)
    image.values[rng.integers(0, 8, 12), y, x] += 900
    image.values[:, y + 4, x + 4] += 500
    result = any_model.apply(image)
    assert result.present == (True, True, False) and False not in result.reliable


@pytest.mark.parametrize("absent", range(3))
def test_an_absent_dye_is_surely_absent(any_model, absent):
    result = any_model.apply(recorded(dosed(*np.arange(3) != absent)))
    assert result.present == tuple(np.arange(3) != absent) == tuple(result.measure()["present"])
    assert result.reliable[absent] and reasons(result)[absent] == f"{NAMES[absent]} is not in this image"


@pytest.mark.parametrize("kind", ["one cell", "below the noise"])
def test_a_little_of_a_dye_is_not_surely_absent(any_model, kind):
    maps = dosed(1, 1, 0)
    if kind == "one cell":
        maps[2, 8:18, 8:18] = 60
    else:
        maps[2] = 3
    result = any_model.apply(recorded(maps))
    assert result.present[2] or result.reliable[2] is False


@pytest.mark.parametrize("is_given", [False, True])
def test_a_dye_that_only_this_image_has_is_present_and_trusted_if_its_spectrum_was_given(is_given):
    model = fitted(recorded(dosed(1, 1, 0)))
    assert model.present == (True, True, False)
    reference = replace(model.reference, is_given=np.full(3, is_given))
    result = replace(model, summarise=lambda: reference).apply(recorded(THREE))
    assert result.present == (True,) * 3 and result.reliable == (is_given,) * 3


def test_saturation_is_doubted_only_where_it_cannot_be_solved():
    image = recorded(dosed(1, 10, 1)).clip(max=4095)
    result = Model.from_spectra(SPECTRA[:3], F, offset=OFFSET).apply(image)
    assert result.measure()["saturated_pixels"].min() > 100 and result.reliable == (None,) * 3
    image = recorded(dosed(1, 20, 1)[:2], spectra=np.eye(2)).clip(max=4095)
    result = Model.from_spectra(np.eye(2), F, offset=OFFSET).apply(image)
    assert result.reliable == (None, False) and "lower bounds" in reasons(result)[1]


@pytest.mark.parametrize("shift", [-60, 60, [0, 0, 0, 200, 200, 200, 200, 200]])
def test_another_offset_gives_the_right_totals_or_a_doubt(any_model, shift):
    image = recorded(THREE).astype(int) + np.reshape(shift, (-1, 1, 1))
    for result in any_model.apply(image), any_model.apply(image, offset=OFFSET):
        is_right = np.allclose(result.measure()["total"], THREE[:3].sum(axis=(1, 2)), rtol=0.05)
        assert result.reliable == (any_model.reliable if is_right else (False,) * 3)
        assert is_right or "--offset" in reasons(result)[0]


def test_a_diffuse_dye_is_not_another_offset(any_model):
    assert reasons(any_model.apply(recorded(THREE[:3] + 80), offset=OFFSET)) == reasons(any_model)


@pytest.mark.parametrize("modality", [F, B])
def test_a_guessed_baseline_is_doubted_until_it_is_given(modality, tmp_path):
    spectra = SPECTRA[:3] + 0.3
    if modality == F:
        image, level = recorded(THREE[:3] + 900, spectra=spectra), {"offset": OFFSET}
    else:
        rng = np.random.default_rng(0)
        maps = 0.2 * np.exp(4 * ndimage.gaussian_filter(rng.normal(size=(3, 96, 96)), (0, 3, 3)))
        image, level = rng.poisson(2e4 * 10 ** -np.tensordot(spectra.T, maps, 1)), {"white": 2e4}
    known = dict(zip(NAMES, spectra, strict=False))
    dyesplit.fit(image, modality, band_axis=0, known=known, n_dyes=3).save(tmp_path / "model.json")
    model, option = Model.load(tmp_path / "model.json"), f"--{next(iter(level))}"
    guessed, told = model.apply(image, band_axis=0), model.apply(image, band_axis=0, **level)
    assert set(guessed.reliable[:3]) == {False} and option in reasons(guessed)[0]
    assert option not in " ".join([*reasons(told), *told.notes])


@pytest.mark.parametrize(
    ("coordinate", "values", "is_alike"),
    [
        ("excitation", [405, 488, 635], True),
        ("excitation", [405, 514, 633], False),
        ("band_name", ["dapi", "Alexa Fluor 488", "CD3 (Cy5)"], True),
        ("band_name", ["Ch1", "Ch2", "Ch3"], True),
        ("band_name", ["DAPI", "AF488", "mCherry"], False),
    ],
)
def test_other_lasers_and_names_are_doubted(coordinate, values, is_alike):
    labels = {"excitation": ("band", [405, 488, 633]), "band_name": ("band", ["DAPI", "AF488", "Cy5"])}
    image = recorded(MAPS[:3], spectra=np.eye(3)).assign_coords(labels)
    model = fitted(image, np.eye(3), ("DAPI", "AF488", "Cy5"))
    assert model.apply(image.assign_coords({coordinate: ("band", values)})).reliable == (is_alike,) * 3


@pytest.mark.parametrize("first", ["verdicts", "measure", "save"])
def test_a_lazy_image_is_read_once_and_gets_the_same_verdict(model, first, tmp_path):
    image, reads = recorded(dosed(1, 0, 1, 1)), []
    lazy = da.from_array(image.values, (8, 48, 32)).map_blocks(
        lambda b: reads.append(1) or b, meta=image.values
    )
    result = model.apply(xr.DataArray(lazy, dims=image.dims), offset=OFFSET)
    reads.clear()
    {"verdicts": lambda: result.verdicts, "measure": result.measure, "save": lambda: result.save(tmp_path)}[
        first
    ]()
    before = len(reads)
    assert reasons(result) == reasons(model.apply(image)) and result.present == (True, False, True)
    assert len(reads) == before and (first == "measure" or before == 6)


def test_a_pass_that_is_cancelled_leaves_no_verdict(model, tmp_path):
    def stop(stage, done):
        raise dyesplit.Cancelled

    maps = THREE.copy()
    maps[3, 70:90, 70:90] = 500
    result = model.apply(recorded(maps).chunk(y=32))
    with pytest.raises(dyesplit.Cancelled):
        result.save(tmp_path, progress=stop)
    assert pickle.loads(pickle.dumps(result)).reliable == result.reliable == (False,) * 3


@pytest.mark.parametrize("is_fitted_with_it", [False, True])
def test_a_lost_chunk_is_left_out_and_doubted(model, is_fitted_with_it):
    image, lost = recorded(THREE), np.zeros((96, 96), bool)
    lost[32:64, 32:64] = True
    image.values[1, lost] = 0
    result = (fitted(image, offset=None) if is_fitted_with_it else model).apply(image)
    np.testing.assert_allclose(result.model.baseline, OFFSET, atol=1)
    np.testing.assert_array_equal(result.flags, Flag.OUTSIDE * lost)
    assert result.reliable == (False,) * 3 and "11% of the pixels lack a band" in reasons(result)[0]


def test_only_lone_spikes_are_hot(model):
    image, hot = recorded(THREE), np.zeros((96, 96), bool)
    hot[[0, 0, 30, 30, 95], [0, 50, 30, 31, 95]] = hot[60:, 10] = True
    image.values[3, hot] += 5000
    image.values[3] += (5000 * np.exp(-np.square(np.indices((96, 96)) - 70).sum(axis=0) / 1.5)).astype("u2")
    for each in image, image.chunk(y=30, x=31):
        np.testing.assert_array_equal(model.apply(each).flags, Flag.HOT * hot)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 3), (5, 2)])
def test_a_tiny_image_has_a_verdict(model, shape):
    result = model.apply(recorded(np.ones(shape) * np.reshape([500, 0, 500], (3, 1, 1))), offset=OFFSET)
    assert result.present == (True, False, True)


def test_an_image_with_nothing_to_measure_is_doubted(model):
    assert model.apply(recorded(THREE) * np.nan).reliable == (False,) * 3


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 2), (1, 8)])
def test_a_mask_of_spots_or_lines_shows_the_dyes_that_are_in_them(model, height, width):
    y, x = np.indices(MAPS.shape[1:])
    mask, lacking = (y % 8 < height) & (x % 8 < width), THREE * np.reshape([1, 0, 1, 0], (4, 1, 1))
    result = model.apply(recorded(lacking), mask=mask)
    assert result.present == (True, False, True) and result.reliable[1] and False not in result.reliable
    assert "colour that the model lacks" in model.apply(recorded(MAPS), mask=mask).verdicts[0].reason


@pytest.fixture(scope="module")
def channels():
    spectra = np.array([[1, 0.2, 0], [0, 1, 0.2], [0, 0, 1]])
    return fitted(recorded(MAPS[:3], spectra=spectra), spectra)


@pytest.mark.parametrize("bands", [[0], [2], [0, 1, 2]], ids=str)
@pytest.mark.parametrize("level", [9000, 65535])
def test_hot_pixels_in_a_dyes_own_channel_are_not_that_dye(channels, bands, level):
    maps, hot = MAPS[:3] * np.reshape([1, 1, 0], (3, 1, 1)), np.zeros(MAPS.shape[1:], bool)
    hot[::19, ::19] = hot[45, 25:27] = hot[60:62, 70] = hot[9, [50, 52]] = True
    image = recorded(maps, spectra=channels.spectra)
    image.values[np.array(bands)[:, None], *np.nonzero(hot)] = level
    for each in (image, image.chunk(y=39, x=50)):
        result = channels.apply(each)
        np.testing.assert_array_equal(result.flags, Flag.HOT * hot)
        table = result.measure()
        assert result.present == (True, True, False) and not table["lower_bound"].any()
        np.testing.assert_allclose(table["total"], maps.sum(axis=(1, 2)), atol=0.01 * maps[0].sum())


@pytest.mark.parametrize(("dye", "blur"), [(0, 0), (2, 0.45), (2, 1)])
def test_a_point_of_dye_is_not_hot_if_it_spreads_or_leaks(channels, dye, blur):
    maps = np.zeros_like(MAPS[:3])
    maps[dye, ::19, ::19] = 20000
    image = recorded(ndimage.gaussian_filter(maps, (0, blur, blur)), spectra=channels.spectra)
    assert not channels.apply(image).flags.any()
