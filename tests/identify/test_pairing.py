"""Names go to the dyes that they belong to, whatever the method, or are doubted."""

from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dyesplit
from dyesplit import catalogue
from dyesplit.identify.palette import fluorophore_colours
from dyesplit.methods.interface import Doubt, Method, Separation

pytestmark = pytest.mark.filterwarnings("error")

NM = np.arange(420.0, 721, 20)
LEAKY = np.array([[1, 0.1, 0.3], [0, 1, 0], [0, 0.2, 1]])


@dataclass(frozen=True)
class Answer(Method):
    """Gives these spectra, and is sure of them if it `judges`."""

    name = "answer"
    spectra: np.ndarray
    names: tuple | None = None
    present: np.ndarray | None = None
    judges: bool = True

    def separate(self, problem):
        doubts = (lambda: [Doubt(row[None]) for row in self.spectra]) if self.judges else None
        return Separation(
            self.spectra, ("dye",) * len(self.spectra), self.names, present=self.present, doubts=doubts
        )


def seen(*names):
    spectra = catalogue.as_seen([catalogue.lookup(name, "fluorescence") for name in names], NM)
    return spectra / spectra.max(axis=1, keepdims=True)


def unmixed(answer, labels=None, modality="fluorescence", **options):
    answer = answer if isinstance(answer, Answer) else Answer(np.array(answer, float))
    rng = np.random.default_rng(0)
    maps = np.kron(rng.uniform(0, 900, (len(answer.spectra), 8, 8)), np.ones((6, 6)))
    maps[:, :12] = 0  # so that the offset can be known
    pixels = rng.poisson(np.tensordot(answer.spectra.T, maps, 1) + 5).astype("f4")
    coords = {"band_name": ("band", list(labels))} if labels else {}
    return dyesplit.unmix(
        xr.DataArray(pixels, coords, ("band", "y", "x")), modality, method=answer, **options
    )


def peak_bands(result):
    """Name -> strongest band in the order listed, with None for an absent dye."""
    rows = zip(result.names, result.spectra.values, result.present, strict=True)
    return [(name, int(row.argmax()) if present else None) for name, row, present in rows]


@given(st.permutations(["DAPI", "Cy5", "CD8"]), st.permutations(range(3)), st.integers(0, 3), st.booleans())
def test_a_dye_has_its_channels_name_in_the_files_order(labels, rows, typed, is_tied):
    names = tuple(labels[row] for row in rows) if is_tied else None
    result = unmixed(Answer(LEAKY[rows], names), labels, dyes=sorted(labels)[:typed], n_dyes=3)
    assert peak_bands(result) == [(name, band) for band, name in enumerate(labels)]
    assert all(result.reliable)


def test_colours_run_from_blue_to_red_whatever_the_files_order():
    model = unmixed(LEAKY, ["Cy5", "DAPI", "FITC"]).model
    assert [model.colours[row] for row in (1, 2, 0)] == fluorophore_colours(3)


@pytest.mark.parametrize(
    "primaries",
    [
        {"DAPI": "b", "GFP": "g", "mCherry": "r"},
        {"DAPI": "b", "GFP": "g"},
        {"DAPI": "b", "mCherry": "r"},
        {"GFP": "g", "mCherry": "rb"},
        {"GFP": "g", "mCherry": "r", "Cy5": "rb"},
    ],
)
def test_a_few_dyes_get_their_customary_colours(primaries):
    model = unmixed(LEAKY[: len(primaries), : len(primaries)], list(primaries)).model
    for name, colour in zip(model.names, model.colours, strict=True):
        strong = [
            primary for primary, level in zip("rgb", bytes.fromhex(colour[1:]), strict=True) if level > 160
        ]
        assert "".join(strong) == primaries[name]


def test_a_leak_that_outshines_its_dye_does_not_swap_the_names():
    result = unmixed([[0, 1], [0.8, 1]], ["AF555", "AF594"])
    np.testing.assert_allclose(result.spectra.sel(component=["AF555", "AF594"]), [[0.8, 1], [0, 1]])


def test_a_dye_does_not_take_the_name_of_a_band_that_it_leaks_into():
    assert unmixed([[1, 0.7]], ["Ch1", "GFP"]).names == ("dye 1",)
    assert unmixed([[1, 0.1, 0], [1, 0.2, 0]], ["DAPI", "GFP", "Cy5"]).names.count("GFP") == 0


@pytest.mark.parametrize("names", [None, ("Cy5", "DAPI", "FITC")])
def test_the_users_name_replaces_that_of_the_filter(names):
    result = unmixed(Answer(LEAKY, names), ["Cy5", "DAPI", "FITC"], dyes="Hoechst, GFP", n_dyes=3)
    assert peak_bands(result) == [("Cy5", 0), ("Hoechst", 1), ("GFP", 2)] and all(result.reliable)


def test_a_name_is_not_put_on_a_channel_that_contradicts_it():
    result = unmixed(np.eye(2), ["DAPI", "Cy5"], dyes="DAPI, GFP")
    assert dict(peak_bands(result)) == {"DAPI": 0, "Cy5": 1, "GFP": None}
    assert result.reliable[result.names.index("GFP")] is False


@pytest.mark.parametrize("judges", [True, False])
def test_a_name_is_not_put_on_a_spectrum_that_contradicts_it(judges):
    result = unmixed(Answer(seen("DAPI", "AF647"), judges=judges), wavelengths=NM, dyes="DAPI, AF555")
    assert result.names[:2] == ("DAPI", "AF555") and result.present == (True, False, True)
    assert not result.maps[1].any() and result.maps[2].any()
    assert result.reliable[1] is False and "AF555 was not found" in result.verdicts[1].reason


def test_a_dye_that_no_band_can_see_is_absent():
    result = unmixed(np.eye(2), wavelengths=[450, 520], dyes="DAPI, Cy7")
    assert peak_bands(result) == [("DAPI", 0), ("dye 520 nm", 1), ("Cy7", None)]


def test_a_stain_is_not_named_as_one_of_another_colour():
    eosin = catalogue.as_seen([catalogue.lookup("eosin", "brightfield")], None)
    result = unmixed(eosin, modality="brightfield", dyes="methyl green")
    assert dict(zip(result.names, result.present, strict=True)) == {"eosin": True, "methyl green": False}


def test_told_bands_outrank_the_order_of_peaks():
    result = unmixed(LEAKY, dyes={"Cy5": 0, "DAPI": 2, "actin": 1})
    assert peak_bands(result) == [("Cy5", 0), ("actin", 1), ("DAPI", 2)] and all(result.reliable)


def test_a_told_band_may_lie_beside_the_peak_in_a_scan():
    result = unmixed(seen("DAPI", "AF555"), wavelengths=NM, dyes="b=3, a=8")
    assert peak_bands(result) == [("b", 2), ("a", int(seen("AF555").argmax()))]
    assert all(result.reliable)


def test_a_dye_that_does_not_show_in_its_told_band_is_not_found():
    result = unmixed([[1, 0.1, 0], [0, 1, 0.1]], dyes="a=0, b=2")
    assert peak_bands(result) == [("a", 0), ("dye 2", 1), ("b", None)]
    assert result.reliable == (True, True, False) and "its band" in result.verdicts[2].reason


def test_the_last_name_goes_to_the_last_dye_for_certain():
    result = unmixed(seen("AF647", "DAPI"), wavelengths=NM, dyes="actin, DAPI")
    assert result.names == ("DAPI", "actin") and all(result.reliable)


@pytest.mark.parametrize("judges", [True, False])
def test_other_unlisted_names_go_in_the_order_typed_and_are_doubted(judges):
    result = unmixed(
        Answer(seen("mCherry", "DAPI", "FITC"), judges=judges), wavelengths=NM, dyes="CD8,mChery,DAPI"
    )
    assert result.names == ("DAPI", "CD8", "mChery") and result.reliable == (judges or None, False, False)
    marker, misspelt = (verdict.reason for verdict in result.verdicts[1:])
    assert "--dyes CD8=BAND" in marker and "meant" not in marker and "meant mCherry" in misspelt


def test_one_unlisted_name_for_two_dyes_is_doubted():
    result = unmixed(np.eye(2), dyes="actin", n_dyes=2)
    assert (result.names, result.reliable) == (("actin", "dye 2"), (False, True))


def test_names_go_to_the_dyes_that_are_present_first():
    answer = Answer(np.array([[0, 0.0], [0, 1]]), present=np.array([False, True]))
    result = unmixed(answer, dyes="a, b")
    assert peak_bands(result) == [("a", 1), ("b", None)] and result.reliable == (False, False)


def test_a_method_may_ask_for_a_neutral_name():
    stains = catalogue.as_seen(
        [catalogue.lookup(name, "brightfield") for name in ("hematoxylin", "DAB")], None
    )
    assert unmixed(stains, modality="brightfield").names == ("hematoxylin", "DAB")
    assert unmixed(Answer(stains, (None, "")), modality="brightfield").names == ("hematoxylin", "stain 2")


def test_48_markers_have_their_own_names_and_colours():
    labels = [f"CD{number}" for number in np.random.default_rng(0).permutation(48)]
    result = unmixed((np.eye(48) + 0.1 * np.eye(48, k=1))[::-1], labels)
    assert peak_bands(result) == [(name, band) for band, name in enumerate(labels)]
    assert len(set(result.model.colours)) == 48 and len(set(fluorophore_colours(64))) == 64
