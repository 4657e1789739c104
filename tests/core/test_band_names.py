"""Which dye each band is meant for, as a method is told."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import xarray as xr

import dyesplit
from dyesplit import InputError
from dyesplit.methods.interface import Method, Separation

pytestmark = pytest.mark.filterwarnings("error")


@dataclass(frozen=True)
class Recorder(Method):
    name = "recorder"
    problems: list = field(default_factory=list)

    def separate(self, problem):
        self.problems.append(problem)
        return Separation(np.eye(len(problem.signal))[:1], ("dye",))


def labelled(labels):
    pixels = np.random.default_rng(0).poisson(50, (len(labels), 24, 24)).astype("f4")
    return xr.DataArray(pixels, dims=("band", "y", "x"), coords={"band_name": ("band", list(labels))})


def posed(image, modality="fluorescence", **options):
    method = Recorder()
    dyesplit.fit(labelled(image) if isinstance(image, list) else image, modality, method=method, **options)
    return method.problems[0]


@pytest.mark.parametrize(
    "label",
    [
        *("Ch1", "C0", "ChS1-T2", "ChA-T1", "CHS1", "Channel 3", "Channel:0:1", "F0", "PMT 1", "HyD S 2"),
        *("Band 4", "520 nm", "523", "474-525", "Ex488 Em520", "Red", "Green", "far red", "c:1/3", "w2", ""),
        "BP 500-550",
    ],
)
def test_what_an_instrument_calls_a_channel_is_no_name(label):
    assert posed([label, "DAPI"]).band_names == (None, "DAPI")


@pytest.mark.parametrize(
    "labels",
    [
        ["Alexa 594", "Cy3", "Cy5", "DAPI", "FITC"],
        ["5-FAM/pH 9.0", "FM 4-64/2% CHAPS"],
        ["CD3", "CD4", "CD8", "CD20", "CD45"],
        ["F4/80", "p53", "Ki-67", "c-Fos", "S100", "Ir191", "Texas Red"],
        ["Keratin 5", "Keratin 14"],
        ["Opal 520", "Opal 540", "Opal 570", "Opal 620", "Opal 650"],
    ],
)
def test_dyes_and_markers_are_names(labels):
    problem = posed(labels)
    assert problem.band_names == tuple(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["Ch1", "Ch2"],
        ["mouse_ch00", "mouse_ch01"],
        ["liver 1", "liver 2", "liver 3"],
        ["scan_520nm", "scan_600nm"],
        [f"cube{nm}" for nm in range(500, 600, 20)],
        ["GFP", "EGFP"],
    ],
)
def test_a_numbered_series_or_a_repeated_label_names_nothing(labels):
    assert posed(labels).band_names == ()


def test_a_slides_labels_are_no_names():
    assert posed(["DAB", "eosin"], "brightfield").band_names == ()


def test_a_band_takes_the_users_spelling():
    labels = ["Alexa 488", "cd8", "Sample AF", "Hoechst", "Autofluorescence"]
    problem = posed(labels, dyes="af488, CD8", known={"hoechst 33342": [0, 0, 0, 1, 0]})
    assert problem.band_names == ("af488", "CD8", "autofluorescence", "hoechst 33342", "autofluorescence (2)")


def test_a_label_of_several_parts_answers_to_each():
    labels = ["DAPI-T1", "CD3 (Opal 570)", "CD31 (Opal 620)", "CD8 Opal 690", "CD4 Opal 690"]
    assert posed(labels, dyes="dapi, CD3, opal620, Opal 690").band_names == (
        "dapi",
        "CD3",
        "opal620",
        *labels[3:],
    )


def test_the_files_of_a_folder_lose_their_common_stem():
    assert posed(["mouse3_DAPI", "mouse3_actin", "mouse3_ch2"]).band_names == ("DAPI", "actin", None)


def test_a_band_that_is_left_out_takes_its_name_with_it():
    image = labelled(["DAPI", "GFP", "Cy5"])
    image[1] = 7
    assert posed(image).band_names == ("DAPI", "Cy5")
    image[1] = np.nan
    with pytest.raises(InputError, match="GFP is given band 1, which was left out"):
        posed(image, dyes={"GFP": 1})


@pytest.mark.parametrize(
    "dyes",
    [
        {"DAPI": 2, "GFP": 0, "Autofluorescence": 1},
        {"DAPI": "ch3", "GFP": np.int64(0), "autofluorescence": "1"},
        "DAPI=2, GFP = Ch1, autofluorescence=1",
        ["DAPI=2", "GFP=0", "autofluorescence=Ch2"],
    ],
)
def test_the_user_says_which_band_is_which(dyes):
    problem = posed(["Ch1", "Ch2", "Ch3"], dyes=dyes)
    assert problem.band_names == ("GFP", "autofluorescence", "DAPI")
    assert (problem.dyes, problem.n_dyes) == (("DAPI", "GFP", "autofluorescence"), 2)


def test_the_users_bands_outrank_the_files():
    labels = ["DAPI", "FITC", "Cy5"]
    assert posed(labels, dyes="dapi=1, cy5").band_names == (None, "dapi", "cy5")
    assert posed(labels, dyes="nuclei=0").band_names == ("nuclei", None, None)
    assert posed(labels, dyes="nuclei=0", n_dyes=3).band_names == ("nuclei", "FITC", "Cy5")


@pytest.mark.parametrize(
    ("dyes", "words"),
    [
        ("DAPI=3", "no band '3' for DAPI; give an index from 0 to 2, or one of Ch1, Ch2"),
        ({"DAPI": -1}, "no band -1"),
        ({"DAPI": 0.5}, "no band 0.5"),
        ({"DAPI": True}, "no band True"),
        ("DAPI=", "no band ''"),
        ("DAPI=blue", "no band 'blue'"),
        ("DAPI=Ch2", "2 bands are labelled 'Ch2'"),
        ("DAPI=0,GFP=Ch1", "DAPI and GFP are both given band 0"),
        ("DAPI=0,dapi=1", "twice"),
        ("=0", "has no name"),
    ],
)
def test_a_wrong_band_is_refused(dyes, words):
    with pytest.raises(InputError, match=words):
        posed(["Ch1", "Ch2", "Ch2"], dyes=dyes)


def test_a_set_of_stains_has_no_one_band():
    with pytest.raises(InputError, match="H&E is several stains"):
        posed(["R", "G", "B"], "brightfield", dyes="H&E=0")


@pytest.mark.parametrize("lamp", ["TD", "T-PMT", "BF", "DIC 40x", "Brightfield"])
@pytest.mark.parametrize("coordinate", ["band_name", "band", "C"])
def test_transmitted_light_in_an_array_is_left_out_as_a_files_is(lamp, coordinate):
    axis = coordinate.removesuffix("_name")
    names = (axis, np.array(["DAPI", lamp, "CD8"], object))
    image = xr.DataArray(labelled("abc").values, {coordinate: names}, (axis, "y", "x"))
    model = dyesplit.fit(image, "fluorescence", method=Recorder(), wavelengths=[450, 520])
    assert model.excluded == {1: "transmitted light"} and model.names == ("DAPI",)
    np.testing.assert_array_equal(model.wavelengths, [450, np.nan, 520])


def test_the_users_own_mark_outranks_a_name():
    image = labelled(["DAPI", "TD", "CD8"]).assign_coords(transmitted=("band", [False] * 3))
    assert dyesplit.fit(image, "fluorescence", method=Recorder()).used.all()
