import csv
import errno
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import typer
import xarray as xr

import dyesplit
from dyesplit import Model, simulate
from dyesplit.cli import app, main


@pytest.fixture(scope="module")
def scene():
    return simulate.cells(dyes=("DAPI", "AF555"), bands=6, size=96)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, scene):
    """Run a command line in a folder that holds cells.tif, and give its status, stdout and stderr's lines."""
    monkeypatch.chdir(tmp_path)
    nm = scene.image["wavelength"].values.tolist()
    metadata = {"axes": "CYX", "Channel": {"EmissionWavelength": nm}}
    tifffile.imwrite("cells.tif", scene.image.values, ome=True, metadata=metadata)

    def command(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    return command


def test_help_imports_no_numerical_library():
    probe = (
        "import sys, dyesplit.cli as c; c.main(['fluorescence', '--help']); sys.exit('numpy' in sys.modules)"
    )
    assert "--dyes" in subprocess.check_output([sys.executable, "-c", probe], text=True)


def test_the_module_runs_as_the_command():
    printed = subprocess.check_output([sys.executable, "-m", "dyesplit", "--version"], text=True)
    assert printed == f"dyesplit {dyesplit.__version__}\n"


def test_the_reference_names_every_option():
    page = (Path(__file__).parents[2] / "docs/command.md").read_text("utf-8")
    commands = typer.main.get_command(app).commands.values()
    options = {name for each in commands for option in each.params for name in option.opts if name[0] == "-"}
    assert not options - set(re.findall(r"-[-\w]+", page))


def test_the_demo_comes_close_to_the_truth_twice(command):
    for _ in range(2):
        status, out, _ = command("demo")
        degrees = [float(figure) for figure in re.findall(r"are ([\d.]+) degrees off", out)]
        assert (status, len(degrees)) == (0, 3)
        assert max(degrees) < 5 and "mCherry" in Path("dyesplit-demo/channels/crosstalk.csv").read_text()
    assert Path("dyesplit-demo/slide/slide.html").exists()


def test_fit_then_apply_gives_the_same_maps(command):
    status, out, _ = command("fluorescence cells.tif --dyes 'DAPI, [bold]:cat:[/x]' --bands 0-4 -o a")
    assert status == 0
    assert "[bold]:cat:[/x]" in out
    assert command("apply a cells.tif --bands 0-4 --format Zarr --no-report -o b")[0] == 0
    np.testing.assert_array_equal(dyesplit.read("b/cells.ome.zarr"), tifffile.imread("a/cells.ome.tif"))


def test_what_the_user_knows_reaches_the_fit(command, scene):
    nm = scene.image["wavelength"].values
    for name, rows in (("known", slice(1)), ("library", slice(None))):
        header = ",".join(["wavelength", *scene.names[rows]])
        np.savetxt(f"{name}.csv", np.c_[nm, scene.spectra[rows].T], delimiter=",", header=header, comments="")
    alone = np.random.default_rng(0).poisson(scene.spectra[1, :, None, None] * scene.maps[1]) + 100
    tifffile.imwrite("alone.tif", alone.astype("u2"), photometric="minisblack")
    tifffile.imwrite("dark.tif", np.full((6, 32, 32), 100, "u2"), photometric="minisblack")
    tifffile.imwrite("mask.tif", np.tri(96, k=40, dtype="u1"))
    status, out, _ = command(
        "fluorescence cells.tif --known known.csv --control red=alone.tif --dark dark.tif --mask mask.tif "
        "--labels mask.tif --photo mask.tif --solver weighted --library library.csv --distance l2 -o a"
    )
    model = Model.load("a/model.json")
    assert (status, model.names, model.solver) == (0, ("DAPI", "red"), "weighted")
    np.testing.assert_allclose(model.spectra, scene.spectra, atol=0.03)
    np.testing.assert_array_equal(model.baseline, 100)
    assert tifffile.imread("a/cells.ome.tif", series=1)[0, -1] == dyesplit.Flag.MASKED
    assert f"red: {scene.names[1]} (" in out


def test_another_image_takes_an_earlier_model_only_in_a_folder_that_was_named(command):
    Path("other.tif").write_bytes(Path("cells.tif").read_bytes())
    for line, folder, is_reused in [
        ("cells.tif", "dyesplit-results", False),
        ("other.tif", "dyesplit-results-2", False),
        ("other.tif", "dyesplit-results-2", True),
        ("other.tif -o dyesplit-results", "dyesplit-results", True),
    ]:
        _, out, _ = command(f"fluorescence --no-report {line}")
        assert out.endswith(f"{folder}\n")
        assert ("the model is that of the earlier run" in out) == is_reused


def test_a_bad_file_in_a_batch_sets_the_status(command):
    Path("bad.tif").write_text("no image")
    status, out, (line,) = command("fluorescence bad.tif cells.tif --no-report")
    assert status == 1
    assert "1 of 2 done" in out
    assert "bad.tif" in line


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("fluorescence missing.tif", "missing.tif"),
        ("fluorescence grey.tif", "one band"),
        ("fluorescence cells.tif --dyes 9", "bands"),
        ("fluorescence cells.tif --dyes AF488, AF555", "quotes"),
        ("fluorescence cells.tif --method magic", "tbcr"),
        ("fluorescence cells.tif --series 3", "no series 3"),
        ("fluorescence cells.tif --series x", "--series"),
        ("fluorescence cells.tif --format png", "ome.zarr"),
        ("fluorescence cells.tif --mask nowhere.tif", "nowhere.tif"),
        ("fluorescence cells.tif --library nowhere.csv", "nowhere.csv"),
        ("fluorescence cells.tif -o grey.tif", "is a file"),
        ("fluorescence cells.tif --colour", "--colour"),
        ("apply grey.tif cells.tif", "model"),
        ("info missing.tif", "missing.tif"),
        ("brightfield", "IMAGE"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(command, line, word):
    tifffile.imwrite("grey.tif", np.ones((20, 20), "u1"))
    status, _, (message,) = command(line)
    assert status
    assert word in message
    assert sorted(path.name for path in Path().iterdir()) == ["cells.tif", "grey.tif"]


@pytest.mark.parametrize(
    ("error", "expected", "word"),
    [(KeyboardInterrupt(), 130, "interrupted"), (OSError(errno.ENOSPC, "No space"), 1, "disk is full")],
)
def test_being_stopped_gives_one_line(command, monkeypatch, error, expected, word):
    def stop(*_):
        raise error

    monkeypatch.setattr("dyesplit.measure.tally.Tally.add", stop)
    status, _, (message,) = command("fluorescence cells.tif -o a")
    assert status == expected
    assert word in message
    assert not list(Path("a").glob("*.tif"))


def test_info_lists_the_axes_and_bands(command, scene):
    status, out, _ = command("info cells.tif")
    assert status == 0
    assert "6 x 96 x 96 (band, y, x), uint16" in out
    assert all(f"{nm:g}" in out for nm in scene.image["wavelength"].values)


@pytest.mark.parametrize("option", ["--dyes DAPI AF555", "--bands 0-2 4-5", "--offset 10 12"])
def test_a_list_typed_with_spaces_is_refused_before_any_work(command, option):
    status, _, errors = command(f"fluorescence cells.tif -o out {option}")
    assert status == 1 and "commas" in errors[0]
    assert not Path("out").exists()


def test_a_subfolder_of_images_is_not_passed_over_in_silence(command):
    Path("day2").mkdir()
    Path("day2/more.tif").write_bytes(Path("cells.tif").read_bytes())
    status, out, _ = command("fluorescence . -o out --no-report")
    assert status == 0 and out.count("was not searched") == 1 and "day2 was not searched" in out


def test_bands_are_told_by_index_or_label(command, scene):
    pixels = np.random.default_rng(0).poisson(np.tensordot([[1, 0], [0.2, 1]], scene.maps[:2], 1)) + 100
    metadata = {"axes": "CYX", "Channel": {"Name": ["Ch1", "Ch2"]}}
    tifffile.imwrite("two.ome.tif", pixels.astype("u2"), metadata=metadata)
    for _ in range(2):
        status, out, _ = command("fluorescence two.ome.tif --dyes DAPI=1,Cy5=Ch1 --no-report -o a")
        assert (
            status == 0 and re.search(r"Cy5 +dye +0 \(Ch1\)", out) and re.search(r"DAPI +dye +1 \(Ch2\)", out)
        )
    assert "earlier run" in out
    assert "no band '2' for DAPI" in command("fluorescence two.ome.tif --dyes DAPI=2 -o b")[2][0]
    assert "commas" in command("fluorescence two.ome.tif --dyes DAPI=1 Cy5=0 -o b")[2][0]


@pytest.mark.parametrize("controls", ["red=alone", "red=alone/dark.ome.tif --control red=alone/lit.ome.tif"])
@pytest.mark.parametrize("bands", ["", "--bands 0-4"])
def test_a_control_is_a_folder_or_is_given_again(command, scene, controls, bands):
    Path("alone").mkdir()
    for name, light in (("dark", 0), ("lit", 1)):
        pixels = np.random.default_rng(0).poisson(
            light * scene.spectra[1, :, None, None] * scene.maps[1] + 100
        )
        tifffile.imwrite(f"alone/{name}.ome.tif", pixels.astype("u2"), metadata={"axes": "CYX"})
    line = f"fluorescence cells.tif --control {controls} {bands} --dyes 2 --no-report -o a"
    assert command(line)[0] == 0 and "earlier run" in command(line)[1]
    model = Model.load("a/model.json")
    found = model.spectra[model.names.index("red")]
    assert dyesplit.spectral_angle(found, scene.spectra[1, : len(found)]) < 2
    Path("alone/lit.ome.tif").write_bytes(Path("cells.tif").read_bytes())
    assert "other settings" in command(line)[2][0]


def test_an_absent_dye_is_shown_as_absent(command, scene):
    spectra = xr.DataArray(
        [scene.spectra[0], np.zeros(6)], {"component": ["DAPI", "CD8"]}, ("component", "band")
    )
    Model.from_spectra(spectra, "fluorescence", offset=100).save("model.json")
    status, out, _ = command("apply model.json cells.tif -o a")
    assert status == 0 and re.search(r"CD8 +dye +- +absent", out)
    rows = csv.DictReader(Path("a/summary.csv").read_text("utf-8").splitlines())
    assert {row["component"]: (row["present"], row["total"] == "0") for row in rows} == {
        "DAPI": ("True", False),
        "CD8": ("False", True),
    }


def test_stain_scripts_leave_out_a_stain_of_no_colour(command):
    scene = simulate.rgb_slide(size=64)
    tifffile.imwrite("slide.tif", np.moveaxis(scene.image.values, 0, -1), photometric="rgb")
    spectra = xr.DataArray(
        [*scene.spectra, np.zeros(3)], {"component": ["H", "E", "X"]}, ("component", "band")
    )
    Model.from_spectra(spectra, "brightfield").save("model.json")
    assert command("apply model.json slide.tif -o a")[0] == 0
    script, macro = (Path("a", name).read_text() for name in ("stains-qupath.groovy", "stains-imagej.ijm"))
    assert '"Stain 2": "Eosin"' in script and "Stain 3" not in script and "nan" not in script + macro


@pytest.mark.parametrize("start", ["fluorescence cells.tif --dyes 2", "apply model.json cells.tif"])
def test_denoising_changes_the_maps_and_not_the_measures(start, command, scene):
    Model.from_spectra(scene.spectra, "fluorescence", offset=scene.baseline).save("model.json")
    assert command(f"{start} --no-report -o plain")[0] == command(f"{start} --denoise -o smooth")[0] == 0
    expected = Model.load("smooth/model.json").apply("cells.tif", denoise=True).maps
    plain, smooth = (
        dyesplit.read(f"{out}/cells.ome.tif").values[: len(expected)] for out in ("plain", "smooth")
    )
    np.testing.assert_allclose(smooth, expected, atol=0.01)
    assert abs(smooth - plain).max() > 1
    tables = (
        csv.DictReader(Path(out, "summary.csv").read_text().splitlines()) for out in ("plain", "smooth")
    )
    first, second = ([row | {"notes": ""} for row in table] for table in tables)
    assert first == second
    status, _, errors = command(f"{start} --no-report -o smooth")
    assert status and "denoise was True" in errors[0]
