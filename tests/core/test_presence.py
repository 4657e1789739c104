"""Dyes that are asked for and absent, several backgrounds, and many components."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import dyesplit
from dyesplit import Model
from dyesplit.maps import SOLVERS
from dyesplit.methods.interface import Doubt, Method, Separation

pytestmark = pytest.mark.filterwarnings("error")

F = "fluorescence"
SPECTRA = np.array(
    [[1, 0.3, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0.2, 1, 0], [1, 0.9, 0.7, 0.4, 0.2], [0.1, 0.3, 0.6, 0.9, 1]]
)
NAMES = ("DAPI", "CD8", "Cy5", "autofluorescence", "autofluorescence (2)")
PRESENT = (True, False, False, True, True)


@dataclass(frozen=True)
class TwoAbsent(Method):
    name = "two-absent"

    def separate(self, problem):
        kinds = ("dye",) * 3 + ("autofluorescence",) * 2
        return Separation(
            SPECTRA,
            kinds,
            (*NAMES[:3], None, None),
            present=np.array(PRESENT),
            doubts=lambda: [Doubt(row[None]) for row in SPECTRA],
        )


@pytest.fixture(scope="module")
def maps():
    rng = np.random.default_rng(0)
    return (
        rng.uniform(0, 900, (5, 48, 48)) * (rng.random((5, 48, 48)) < 0.3) * np.reshape(PRESENT, (-1, 1, 1))
    )


@pytest.fixture(scope="module")
def image(maps):
    coords = {"band_name": ("band", ["DAPI", "Ch2", "Ch3", "Cy5", "Ch5"])}
    return xr.DataArray(np.tensordot(SPECTRA.T, maps, 1) + 100, dims=("band", "y", "x"), coords=coords)


@pytest.fixture(scope="module")
def result(image):
    return dyesplit.unmix(image, F, method=TwoAbsent(), offset=100)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_absent_dye_keeps_its_row_and_takes_nothing(image, maps, solver):
    result = dyesplit.unmix(image, F, method=TwoAbsent(), offset=100, solver=solver)
    assert dict(zip(result.names, result.present, strict=True)) == dict(zip(NAMES, PRESENT, strict=True))
    assert not result.maps.sel(component="CD8").any() and len(result.verdicts) == 5
    np.testing.assert_allclose(result.maps.sel(component=list(NAMES)), maps, atol=1)


def test_presence_and_the_bands_names_are_saved(result, tmp_path):
    result.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 2
    model = Model.load(tmp_path / "model.json")
    assert (model.present, model.band_names) == (result.present, ("DAPI", "Ch2", "Ch3", "Cy5", "Ch5"))


def test_in_a_model_of_format_1_everything_is_present():
    model = Model.load(Path(__file__).with_name("model-format-1.json"))
    assert model.present == (True,) * 3 and model.band_names is None


def test_the_spectra_can_be_given_back(result, image, tmp_path):
    result.save(tmp_path)
    for known in (result.spectra, tmp_path / "spectra.csv"):
        again = dyesplit.fit(image, F, known=known, offset=100)
        kinds = dict(zip(again.names, again.kinds, strict=True))
        assert kinds == {
            name: kind for name, kind in zip(result.names, result.kinds, strict=True) if name != "CD8"
        }
    model = Model.from_spectra(result.spectra, F, offset=100)
    assert model.kinds == result.kinds and not model.present[model.names.index("CD8")]
    np.testing.assert_allclose(model.apply(image).maps, result.maps, atol=1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_64_components_are_solved(solver):
    rng = np.random.default_rng(0)
    spectra = np.eye(64) + 0.1 * np.eye(64, k=1)
    maps = rng.uniform(0, 500, (64, 9, 9)) * (rng.random((64, 9, 9)) < 0.5)
    result = Model.from_spectra(spectra, F, solver=solver).apply(
        np.tensordot(spectra.T, maps, 1), band_axis=0
    )
    np.testing.assert_allclose(result.maps, maps, atol=0.5)


CHANNELS = ("DAPI", "GFP", "Cy5")


@pytest.mark.parametrize("band", range(3))
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (None, {"dyes": "Cy5,DAPI,GFP"}),
        (None, {"dyes": "DAPI=0,GFP=1,Cy5=2"}),
        (None, {"dyes": CHANNELS, "wavelengths": [460, 520, 680]}),
        (None, {"known": dict(zip(CHANNELS, np.eye(3), strict=True))}),
        (CHANNELS, {}),
        (CHANNELS, {"n_dyes": 3}),
    ],
)
def test_a_dye_whose_channel_is_blank_is_absent(labels, options, band, tmp_path):
    pixels = dyesplit.simulate.channels(size=96, leak=0).image.values.copy()
    pixels[band] = 0
    coords = {"band_name": ("band", list(labels))} if labels else {}
    result = dyesplit.unmix(xr.DataArray(pixels, dims=("band", "y", "x"), coords=coords), F, **options)
    assert result.names == CHANNELS
    assert list(result.present) == [each != band for each in range(3)]
    assert not result.maps[band].any() and f"band {band} is blank" in result.verdicts[band].reason
    for other in {0, 1, 2} - {band}:
        assert np.corrcoef(result.maps[other].values.ravel(), pixels[other].ravel())[0, 1] > 0.98
    result.model.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json").present == result.model.present
