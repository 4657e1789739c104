import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

from dyesplit import Model, simulate
from dyesplit.cli import main
from dyesplit.report.advice import Command, advice_on
from dyesplit.report.wording import Concern
from dyesplit.run.command import command_for
from dyesplit.run.options import RunOptions

RESULT = Model.from_spectra(np.eye(3)[:2], "fluorescence", names=["DAPI", "dye 2"]).apply(
    np.ones((3, 4, 5)), band_axis=0
)
COMMAND = Command(["my cells.tif"], {"--bands": ["0,1,2"], "--dyes": ["2"], "--denoise": []}, "out-2")
START = "dyesplit fluorescence 'my cells.tif' --bands 0,1,2 --dyes"


@pytest.mark.parametrize(
    ("reason", "command"),
    [
        ('a control would settle it (--control "dye 2=IMAGE")', "2 --denoise --control 'dye 2=CONTROL'"),
        ("add a control (--control NAME=IMAGE)", "2 --denoise --control DAPI=CONTROL"),
        ("name the dyes (--dyes), or add a control (--control NAME=IMAGE)", "DAPI,NAME2 --denoise"),
        ("the image holds more dyes than were asked for: ask for them all", "DAPI,NAME2,NAME3 --denoise"),
        ("collect more light, or ask for fewer dyes", "1 --denoise"),
        ("say which band is its own (--dyes DAPI=BAND)", "DAPI=BAND1,NAME2=BAND2 --denoise"),
        ("band 0 is GFP here and DAPI in the model: fit such images apart", "2 --denoise --each"),
        ("give it as offset (--offset)", "2 --denoise --offset BLANK"),
    ],
)
def test_a_reason_gets_the_run_again_with_its_remedy(reason, command):
    (advice,) = advice_on([Concern(reason, ("DAPI",))], RESULT, COMMAND)
    assert advice.command == f"{START} {command} -o out-2" and "--" not in advice.reasons[0]


def test_what_no_option_can_mend_has_no_command():
    assert advice_on([Concern("record it with less signal", ("DAPI",))], RESULT, COMMAND)[0].command == ""


def test_a_saved_model_is_applied_again_unless_it_must_be_fitted():
    applied = Command(["a.tif"], {}, "out-2", "out/model.json")
    offset, refit = advice_on([Concern("give (--offset)"), Concern("fit again with it")], RESULT, applied)
    assert offset.command == "dyesplit apply out/model.json a.tif --offset BLANK -o out-2"
    assert refit.command == "dyesplit fluorescence a.tif --dyes DAPI,NAME2 -o out-2"


def test_python_gets_python():
    (advice,) = advice_on([Concern("add a control", ("DAPI",))], RESULT, None)
    assert advice.command == "dyesplit.unmix(image, 'fluorescence', controls={'DAPI': 'CONTROL'})"


def test_many_images_become_a_wildcard_only_if_it_matches_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [Path.cwd() / f"well {number}.tif" for number in range(7)]
    for path in paths:
        path.touch()
    options = RunOptions("fluorescence")
    every, some = (
        command_for(each, Path.cwd() / "out", options, is_applied=False) for each in (paths, paths[:5])
    )
    assert "fluorescence 'well '*.tif --" in advice_on([Concern("fit again")], RESULT, every)[0].command
    assert some.images == [path.name for path in paths[:5]]
    assert command_for(paths, tmp_path, replace(options, mask=np.ones((2, 2))), is_applied=False) is None


def test_the_command_on_a_page_runs_and_finds_the_missing_dye(tmp_path, monkeypatch, parse):
    monkeypatch.chdir(tmp_path)
    scene = simulate.cells(dyes=["DAPI", "AF488", "AF555"], bands=8, size=64, photons=3000)
    tifffile.imwrite("my cells.tif", scene.image.values, metadata={"axes": "CYX"})
    Model.from_spectra(scene.spectra[:2], "fluorescence", names=["DAPI", "AF488"]).save("two.json")
    nm = ",".join(map(str, scene.image["wavelength"].values))
    options = ["--wavelengths", nm, "--offset", "100", "--threshold", "DAPI=5", "--no-maps"]
    assert main(["apply", "two.json", "my cells.tif", *options, "-o", "out"]) == 0
    command = parse(re.search("<code>.*?</code>", Path("out/my cells.html").read_text("utf-8"))[0]).text
    assert main(shlex.split(command.replace("NAME3", "AF555"))[1:]) == 0
    model = Model.load("out-2/model.json")
    assert model.names[:3] == ("DAPI", "AF488", "AF555") and model.wavelengths is not None
    assert Path("out-2/my cells.measures.csv").exists()
