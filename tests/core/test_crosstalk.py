"""The crosstalk table, and its way back through `known`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dyesplit import InputError, Model
from dyesplit.inputs.knowledge import checked_known
from dyesplit.modality import modality_named

SPECTRA = {"DAPI": [1, 0.3], "GFP": [0.05, 1]}


def image_with(names):
    coords = {"band_name": ("band", names)} if names else {}
    return xr.DataArray(np.ones((2, 4, 4)), coords, ("band", "y", "x"))


def known(table, names=None):
    spectra = checked_known(table, image_with(names), modality_named("fluorescence"))
    return {name: rows[0].round(6).tolist() for name, rows in spectra.items()}


@pytest.mark.parametrize("names", [None, ["DAPI", "GFP"]])
def test_the_table_comes_back_in_either_orientation(tmp_path, names):
    model = Model.from_spectra(SPECTRA, "fluorescence")
    np.testing.assert_allclose(model.crosstalk, [[100, 30], [5, 100]])
    model.apply(image_with(names)).save(tmp_path)
    path = tmp_path / "crosstalk.csv"
    assert known(path, names) == known(model.crosstalk, names) == known(model.crosstalk.T, names) == SPECTRA
    pd.read_csv(path, header=None).T.to_csv(path, header=False, index=False)
    assert known(path, names) == SPECTRA


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",Ch1,Ch2\nDAPI,1,0.3\nGFP,0.05,1", None),
        (";DAPI;GFP\nCh2;30%;100%\nCh1;100%;5%", None),
        ('"FL1-A"\t"FL2-A"\n"DAPI"\t1\t0,3\n"GFP"\t0,05\t1', None),
        (",450,525\nDAPI,100,30\nGFP,5,100", None),
        (",DAPI,GFP\nlong,30,100\nshort,100,5", ["short", "long"]),
        ("dye,GFP,DAPI\nDAPI,30,100\nGFP,100,5", ["DAPI", "GFP"]),
        ("channel,DAPI,GFP\nDAPI,100,5\nGFP,30,100", ["DAPI", "GFP"]),
        (",Ch1,Ch2,Sum\nDAPI,100,30,130\nGFP,5,100,105\nTotal,105,130,235", None),
        ("band,DAPI,GFP\n0,100,5\n1,30,100", None),
    ],
)
def test_other_programs_tables(tmp_path, text, names):
    (tmp_path / "a.csv").write_text(text)
    assert known(tmp_path / "a.csv", names) == SPECTRA


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("100,30\n5,100", "ambiguous"),
        ("DAPI,GFP\n100,30\n5,100", "ambiguous"),
        (",DAPI,GFP\n0,100,30\n1,5,100", "ambiguous"),
        (",DAPI,GFP\nDAPI,100,30\nGFP,5,100", "ambiguous"),
        ("dye,DAPI,GFP\nDAPI,,30\nGFP,5,", "diagonal"),
        (",Ch1,Ch2\nDAPI,,30\nGFP,5,100", "DAPI has no value for its own band"),
        (",Ch1,Ch2\nDAPI,#DIV/0!,30\nGFP,5,100", "line 2 has '#DIV/0!'"),
        (",Ch1,Ch2\nDAPI,100,30\nGFP,5,l00", "line 3 has 'l00'"),
        (",Ch1,Ch2\nDAPI,1,-0.3\nGFP,-0.05,1", "inverse"),
        (",Ch1,Ch2,Ch3\nDAPI,1,0.3,0", "2 bands"),
        ("dye,GFP,RFP\nDAPI,100,30\nGFP,5,100", "ambiguous"),
        ("dye,GFP,RFP\none,100,30\ntwo,5,100", "same names"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, reason):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        known(tmp_path / "a.csv", ["DAPI", "GFP"])
