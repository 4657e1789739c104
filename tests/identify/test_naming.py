from itertools import combinations

import numpy as np
import pytest
from coloraide import Color
from hypothesis import given
from hypothesis import strategies as st

from dyesplit import catalogue, simulate
from dyesplit.identify.naming import identify
from dyesplit.identify.palette import customary_colours
from dyesplit.modality import BRIGHTFIELD, FLUORESCENCE, modality_named

NM = np.arange(420.0, 721, 10)


def seen(*names, nm=NM, modality="fluorescence"):
    return catalogue.as_seen([catalogue.lookup(name, modality) for name in names], nm, nm is None)


def named(spectra, modality="fluorescence", **options):
    found = identify(np.array(spectra), ["dye"] * len(spectra), modality_named(modality), **options)
    return {each.name: each.index for each in found}


def test_a_distinct_dye_is_named_and_lookalikes_are_listed():
    green, yellow = identify(seen("AF532", "FITC"), ["dye", "dye"], FLUORESCENCE, wavelengths=NM)
    assert (green.index, green.name, yellow.name) == (1, "dye 520 nm", "Alexa Fluor 532")
    assert {"FITC", "Alexa Fluor 488"} <= set(green.candidates)


def test_a_notch_and_a_tilt_do_not_change_the_name():
    spectra = seen("AF532") * np.exp((NM - 600) / 500) * np.where(NM == 560, 0.2, 1)
    assert list(named(spectra, wavelengths=NM)) == ["Alexa Fluor 532"]


def test_no_catalogued_dye_gets_another_name():
    for dye in catalogue.USUAL_FLUOROPHORES:
        for step in (5, 20, 40):
            nm = np.arange(400.0, 900, step)
            (name,) = named([dye.emission(nm - 3)], wavelengths=nm)
            assert name == dye.name or name.startswith("dye "), (dye.name, step)


def test_bands_of_several_excitations_give_neutral_names():
    excitation = np.where(NM < 600, 488, 561)
    (dye,) = identify(seen("AF532"), ["dye"], FLUORESCENCE, wavelengths=NM, excitation=excitation)
    assert dye.name == "dye 550 nm"
    assert "Alexa Fluor 532" in dye.candidates


def test_without_wavelengths_dyes_are_numbered_by_band():
    assert named(seen("Cy5", "DAPI", "FITC")) == {"dye 1": 1, "dye 2": 2, "dye 3": 0}


@pytest.mark.parametrize("wavelengths", [NM, None])
def test_the_users_names_go_to_the_dyes_that_fit(wavelengths):
    found = named(
        seen("AF647", "DAPI", "AF555"), wavelengths=wavelengths, hints=["actin", "alexa 647", "dapi"]
    )
    assert list(found.items()) == [("dapi", 1), ("actin", 2), ("alexa 647", 0)]


def test_a_name_of_the_users_is_never_changed_or_guessed_again():
    assert named(seen("DAPI", "Cy5"), given=[None, "dye 1"]) == {"dye 1 (2)": 0, "dye 1": 1}
    assert list(named(seen("AF532", "Cy5"), wavelengths=NM, given=[None, "af532"])) == ["dye 550 nm", "af532"]


@pytest.mark.parametrize("stains", ["H&E", "H-DAB", "H&E-DAB"])
@pytest.mark.parametrize("make", [simulate.slide, simulate.rgb_slide])
def test_stain_sets_are_named_in_their_customary_order(make, stains):
    for seed in range(4):
        scene = make(stains=[stains], size=16, seed=seed)
        nm = scene.image.coords.get("wavelength")
        found = named(scene.spectra[::-1], "brightfield", wavelengths=nm, is_rgb=nm is None)
        assert tuple(found) == scene.names
        assert list(found.values()) == list(range(len(found)))[::-1]


@pytest.mark.parametrize(
    ("vectors", "names"),
    [
        ([[0.56, 0.72, 0.41], [0.22, 0.80, 0.56]], ["hematoxylin", "eosin"]),  # an eosin as near to fast red
        ([[0.75, 0.62, 0.22], [0.45, 0.80, 0.40]], ["hematoxylin", "eosin"]),  # and one nearer to hematoxylin
        ([[0.70, 0.60, 0.38], [0.40, 0.58, 0.71]], ["hematoxylin", "DAB"]),
        ([[0.65, 0.70, 0.29], [0.70, 0.05, 0.70]], ["hematoxylin", "stain 2"]),
        ([[0.95, 0.22, 0.20], [0.30, 0.57, 0.76]], ["methyl green", "DAB"]),
        ([[0.10, 0.95, 0.25]], ["eosin"]),
    ],
)
def test_stains_far_from_the_textbook_colours(vectors, names):
    assert named(vectors, "brightfield", is_rgb=True) == {name: row for row, name in enumerate(names)}


def test_artifacts_come_last():
    spectra = np.array([[1, 1, 1], [1, 0.2, 0.6], [0.65, 0.7, 0.29]])
    found = identify(spectra, ["artifact", "artifact", "dye"], BRIGHTFIELD, is_rgb=True)
    assert [each.name for each in found] == ["hematoxylin", "uneven light and dust", "artifact"]


@given(
    st.lists(st.sampled_from(["dye", "dye", "autofluorescence", "artifact"]), max_size=14),
    st.sampled_from(["fluorescence", "brightfield"]),
    st.integers(2, 9),
    st.booleans(),
    st.lists(st.sampled_from(["DAPI", "dapi", "H", "eosin", "x", "dye 1"]), unique=True),
)
def test_every_component_gets_one_name_of_its_own(kinds, modality, bands, measured, hints):
    rng = np.random.default_rng(bands)
    spectra = rng.uniform(-0.1, 1, (len(kinds), bands)) * (rng.random((len(kinds), 1)) > 0.1)
    nm = rng.uniform(200, 1200, bands) if measured else None
    found = identify(spectra, kinds, modality_named(modality), wavelengths=nm, is_rgb=bands == 3, hints=hints)
    assert sorted(each.index for each in found) == list(range(len(found))) and len(found) >= len(kinds)
    assert len({each.name for each in found}) == len(found)
    assert {each.name for each in found} >= set(hints)
    assert all(each.name in hints and each.doubt for each in found if each.index >= len(kinds))


@pytest.mark.parametrize("deficiency", ["protan", "deutan", "tritan"])
@pytest.mark.parametrize(
    "peaks", [*([np.nan] * count for count in range(2, 8)), [460, 510], [460, 610], [510, 610, 670]]
)
def test_colour_blind_readers_can_tell_dyes_apart(peaks, deficiency):
    count, colours = len(peaks), [Color(colour).filter(deficiency) for colour in customary_colours(peaks)]
    assert min(a.delta_e(b, method="2000") for a, b in combinations(colours, 2)) > (20 if count < 4 else 7)


def test_a_red_excitation_whose_bands_miss_the_peak_does_not_move_it():
    bands = {
        "wavelengths": np.array([542, 579, 624, 624, 716]),
        "excitation": np.array([500, 500, 500, 565, 565]),
    }
    (dye,) = identify(np.array([[0.01, 0.42, 0.25, 1, 0.11]]), ["dye"], FLUORESCENCE, **bands)
    assert dye.name == "dye 579 nm"
    assert "Alexa Fluor 555" in dye.candidates
