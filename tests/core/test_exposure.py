"""Images that were exposed for other times read the same amounts of dye."""

import json

import numpy as np
import pytest
import xarray as xr

import dyesplit
from dyesplit import InputError, Model, simulate

SCENE = simulate.cells(dyes=("DAPI", "AF488", "AF647"), bands=12, size=128)
SPECTRA = np.asarray(SCENE.spectra) / np.max(np.asarray(SCENE.spectra), axis=1, keepdims=True)
MAPS = 800 * np.asarray(SCENE.maps) / np.max(np.asarray(SCENE.maps), axis=(1, 2), keepdims=True)
EVEN = np.full(12, 0.01)
OTHERS = [EVEN * np.repeat([2, 1, 1], 4), EVEN * 3, EVEN * np.repeat([1, 0.4, 2.5], 4)]


def taken(exposure, dyes=(0, 1, 2), seed=0, ceiling=65535):
    rng, rows = np.random.default_rng(seed), list(dyes)
    light = np.tensordot((SPECTRA[rows] * exposure / EVEN).T, MAPS[rows], 1)
    raw = (rng.poisson(light) + rng.normal(100, 2, light.shape)).round().clip(0, ceiling).astype(np.uint16)
    coords = {"wavelength": ("band", SCENE.image["wavelength"].values), "exposure_s": ("band", exposure)}
    return xr.DataArray(raw, coords, ("band", "y", "x"))


def totals(result):
    return result.maps.values.sum(axis=(1, 2))


def worst_degrees(model):
    found, truth = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (model.spectra, SPECTRA))
    return np.degrees(np.arccos((truth @ found.T).max(axis=1).clip(0, 1))).max()


@pytest.fixture(scope="module")
def model():
    return dyesplit.fit(taken(EVEN), "fluorescence")


@pytest.mark.parametrize("exposure", OTHERS)
def test_a_saved_model_scales_each_image_to_its_own_exposure(model, exposure, tmp_path):
    model.save(tmp_path / "model.json")
    result = Model.load(tmp_path / "model.json").apply(taken(exposure, seed=1))
    np.testing.assert_allclose(totals(result), totals(model.apply(taken(EVEN))), rtol=0.03)
    assert float(result.residual.std()) < 20 and any("exposed" in note for note in result.notes)
    again = result.model.apply(taken(EVEN))
    np.testing.assert_allclose(totals(again), totals(model.apply(taken(EVEN))), rtol=0.01)
    assert not any("exposed" in note for note in again.notes)


def test_saturation_is_still_that_of_the_raw_values(model):
    image = taken(OTHERS[1], ceiling=1023).assign_attrs(bit_depth=10)
    np.testing.assert_array_equal(model.apply(image).flags != 0, (image == 1023).any("band"))


def test_without_exposures_on_either_side_nothing_is_scaled(model, tmp_path):
    image, path = taken(OTHERS[1]), tmp_path / "model.json"
    model.save(path)
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if "exposure" not in k})
    )
    for result in (Model.load(path).apply(image), model.apply(image.drop_vars("exposure_s"))):
        np.testing.assert_allclose(totals(result), 3 * totals(model.apply(image)), rtol=0.02)


@pytest.mark.parametrize("offset", [None, 100])
def test_a_joint_fit_finds_each_dye_once(offset):
    images = [taken(exposure, seed=seed) for seed, exposure in enumerate([*OTHERS, EVEN])]
    model = dyesplit.fit(images, "fluorescence", offset=offset)
    np.testing.assert_array_equal(model.exposure, EVEN)
    assert len(model.names) == 3 and worst_degrees(model) < 4


def test_controls_may_have_their_own_exposures():
    controls = {name: taken(OTHERS[dye], [dye]) for dye, name in enumerate("abc")}
    controls["b"] = taken(EVEN * np.tile([1, 2], 6), [1])
    assert worst_degrees(dyesplit.fit(taken(EVEN), "fluorescence", controls=controls)) < 1.5


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("spectra", np.negative),
        ("spectra", lambda rows: rows * 1e30),
        ("spectra", np.zeros_like),
        ("exposure", np.zeros_like),
    ],
)
def test_a_model_with_impossible_values_is_refused(model, key, change, tmp_path):
    model.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {key: change(np.array(content[key])).tolist()}))
    with pytest.raises(InputError, match=f"bad {key}"):
        Model.load(path)
