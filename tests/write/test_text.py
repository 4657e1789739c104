import csv
import json
import re

import numpy as np
import pytest
import xarray as xr

from dyesplit.io.write import ModelFiles, atomic, write_spectra, write_stain_vectors


def test_spectra_have_a_row_per_band_and_names_stay_text(tmp_path):
    coords = {"component": ["=1+1", 'a, "é"'], "wavelength": ("band", [500, np.nan])}
    write_spectra(tmp_path / "s.csv", xr.DataArray([[1, -0.5], [0.25, 1]], coords, ("component", "band")))
    assert list(csv.reader((tmp_path / "s.csv").read_text("utf-8").splitlines())) == [
        ["band", "wavelength_nm", "'=1+1", 'a, "é"'],
        ["0", "500", "1", "0.25"],
        ["1", "", "-0.5", "1"],
    ]


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def scripts(folder, stains):
    files = ModelFiles.at(folder)
    write_stain_vectors(files, stains, np.array([240.0, 241, 242]))
    kind, stains = files.qupath.read_text().splitlines()
    quoted = re.fullmatch(r"setColorDeconvolutionStains\('((?:[^'\\]|\\.)*)'\)", stains)
    fields = json.loads(re.sub(r"\\(.)", r"\1", quoted[1])) | {"type": kind}
    return fields, {key: float(n) for key, n in re.findall(r"\[(\w\d)\]=([\d.]+)", files.imagej.read_text())}


def test_stain_vectors_have_unit_length_and_names_stay_text(tmp_path):
    name = 'Gill\'s "blue" \\'
    qupath, imagej = scripts(tmp_path, {name: np.array([0.75, 1, 0]), "eosin": np.array([0, 2, 0])})
    assert qupath == {
        "type": "setImageType('BRIGHTFIELD_OTHER')",
        "Name": "dyesplit",
        "Stain 1": name,
        "Values 1": "0.60000 0.80000 0.00000",
        "Stain 2": "Eosin",
        "Values 2": "0.00000 1.00000 0.00000",
        "Background": "240.00000 241.00000 242.00000",
    }
    assert imagej == {"r1": 0.6, "g1": 0.8, "b1": 0, "r2": 0, "g2": 1, "b2": 0, "r3": 0, "g3": 0, "b3": 0}


def test_a_lone_stain_gets_a_partner_at_a_right_angle(tmp_path):
    qupath, _ = scripts(tmp_path, {"H": np.array([0.65, 0.7, 0.29])})
    first, second = (np.array(qupath[f"Values {n}"].split(), float) for n in (1, 2))
    assert first @ second == pytest.approx(0, abs=1e-4)
