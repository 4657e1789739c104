import numpy as np
import pytest

from dyesplit import catalogue
from dyesplit.metrics import spectral_angle


def test_every_curve_passes_through_its_figures_with_one_peak():
    for dye in catalogue.FLUOROPHORES:
        figures = np.array([dye.rise_10_nm, dye.rise_50_nm, dye.peak_nm, dye.fall_50_nm, dye.fall_10_nm])
        assert dye.emission(figures) == pytest.approx([0.1, 0.5, 1, 0.5, 0.1], abs=1e-3), dye.name
        assert (np.diff(dye.curve) * np.sign(dye.peak_nm - catalogue.GRID_NM[1:] + 0.5) >= 0).all(), dye.name


@pytest.mark.parametrize(
    ("typed", "modality", "name"),
    [
        *[
            (typed, "fluorescence", "Alexa Fluor 488")
            for typed in ("Alexa 488", "af488", "AF-488", " alexa_fluor™ 488 ", "Alexa Fluor Plus 488")
        ],
        ("GFP", "fluorescence", "EGFP"),
        ("hoechst", "fluorescence", "Hoechst 33342"),
        ("cy5.5", "fluorescence", "Cy5.5"),
        ("Cyanine 5", "fluorescence", "Cy5"),
        ("Haematoxylin", "brightfield", "hematoxylin"),
        ("dab", "brightfield", "DAB"),
    ],
)
def test_spellings(typed, modality, name):
    assert catalogue.lookup(typed, modality).name == name


def test_no_two_entries_share_a_spelling():
    for modality, entries in [("fluorescence", catalogue.FLUOROPHORES), ("brightfield", catalogue.STAINS)]:
        for entry in entries:
            assert {catalogue.lookup(name, modality) for name in (entry.name, *entry.spellings)} == {entry}


@pytest.mark.parametrize("typed", ["", "tubulin", "eosin", "AF48"])
def test_other_names_are_not_fluorophores(typed):
    assert catalogue.lookup(typed, "fluorescence") is None


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        *[([he], ("hematoxylin", "eosin")) for he in ("H&E", "HE", "h + e", "Haematoxylin and Eosin")],
        (["H-DAB", "Ki67"], ("hematoxylin", "DAB", "Ki67")),
        (["H&E", "hdab"], ("hematoxylin", "eosin", "DAB")),
        (["H-DAB", "dab"], ("hematoxylin", "dab")),
    ],
)
def test_sets_expand(typed, names):
    assert catalogue.expand_names(typed, "brightfield") == names


def test_a_band_sees_the_mean_over_its_width():
    dye, nm = catalogue.lookup("Cy3", "fluorescence"), np.array([580.0, 540, 560, 1500])
    means = [dye.emission(np.linspace(centre - 10, centre + 10, 999)).mean() for centre in nm]
    assert catalogue.as_seen([dye], nm, False)[0] == pytest.approx(means, abs=3e-3)


def test_curves_are_close_to_measured_ones(data):
    table = np.genfromtxt(data / "spectra/dyes.csv", delimiter=",", names=True, deletechars="")
    dyes = {name: dye for name in table.dtype.names if (dye := catalogue.lookup(name, "fluorescence"))}
    angles = [spectral_angle(dye.emission(table["nm"]), table[name]) for name, dye in dyes.items()]
    assert len(angles) == 24
    assert np.mean(angles) < 4
