"""What users stored with 0.1.0 opens whole. `make.py` says how the fixtures were made."""

import csv
import json
import os
import shutil
import tarfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

import dyesplit
from dyesplit import InputError, Model
from dyesplit.run import run_batch
from dyesplit.run.options import stamp

FIXTURES = Path(__file__).parent / "0.1.0"
MODELS = ["animal-auto", "animal-tbcr", "animal-known", "slide-auto", "slide-sca", "slide-known", "rgb-auto"]
EACH = {"dyes": ["H&E"], "each": True, "format": "ome.zarr", "report": False}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a folder with 0.1.0's results `joint`, `each` and `stopped`, and their images."""
    with tarfile.open(FIXTURES / "results.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def summary(folder):
    return list(csv.DictReader(Path(folder, "summary.csv").read_text("utf-8-sig").splitlines()))


def assert_same_maps(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(np.asarray(expected)).max())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_whole_and_gives_the_same_maps(name, tmp_path):
    path = FIXTURES / f"models/{name}.json"
    saved, expected = json.loads(path.read_text("utf-8")), np.load(path.with_suffix(".npz"))
    Model.load(path).save(tmp_path / "again.json")
    for model in map(Model.load, (path, tmp_path / "again.json")):
        for field in ("names", "kinds", "colours", "notes"):
            assert list(getattr(model, field)) == saved[field]
        assert (model.method, model.solver) == (saved["method"], saved["solver"])
        verdicts = [(verdict["reliable"], verdict["reason"]) for verdict in saved["verdicts"]]
        assert [(verdict.reliable, verdict.reason) for verdict in model.verdicts] == verdicts
        np.testing.assert_array_equal(model.spectra, saved["spectra"])
        result = model.apply(FIXTURES / f"images/{name.split('-')[0]}.tif")
        assert_same_maps(result.maps, expected["maps"])
        np.testing.assert_array_equal(result.flags, expected["flags"])


def test_a_folder_takes_another_image_with_its_model(stored):
    before, rows = contents("joint"), summary("joint")
    shutil.copy("a.tif", "c.tif")
    batch = run_batch(["a.tif", "b.tif", "c.tif"], "joint", "fluorescence")
    assert (batch.kept, batch.failed, batch.is_model_reused) == (2, (), True)
    changed = {path.name for path, content in before.items() if path.read_bytes() != content}
    assert changed == {".dyesplit-run.jsonl", "summary.csv", "index.html"}
    assert_same_maps(dyesplit.read("joint/c.ome.tif"), dyesplit.read("joint/a.ome.tif"))
    for old, new in zip(rows, summary("joint")[: len(rows)], strict=True):
        assert {column: new[column] for column in old} == {**old, "source": new["source"], "notes": ANY}
        if new["status"] == "done":
            assert new["measures_version"] == "1" and new["notes"].startswith(old["notes"])
            assert new["region"] or "0.1.0" in new["notes"]
    assert {row["present"] for row in summary("joint") if row["status"] == "done"} == {"True"}
    totals = [[float(row["total"]) for row in summary("joint") if row["image"] == name] for name in "ac"]
    result = batch.model.apply("c.tif")
    as_in_the_changelog = result.maps.where(result.flags == 0).sum(result.flags.dims)
    assert as_in_the_changelog.values == pytest.approx(totals[0], rel=1e-4)
    assert result.measure()["total"].tolist() == pytest.approx(totals[1], rel=1e-6)


def test_a_folder_of_images_fitted_apart_takes_another(stored):
    shutil.copy("rgb.tif", "other.tif")
    batch = run_batch(["rgb.tif", "other.tif"], "each", "brightfield", **EACH)
    assert (batch.kept, batch.failed) == (1, ())
    result = batch.model_of(batch.records[0]).apply("rgb.tif")
    assert_same_maps(result.maps, dyesplit.read("each/rgb.ome.zarr"))


@pytest.mark.parametrize("has_unrecorded_maps", [False, True])
def test_a_stopped_run_is_finished(stored, has_unrecorded_maps):
    Path("stopped/.0123456789ab.dyesplit-partial").write_text("left by a kill")
    if has_unrecorded_maps:
        shutil.copy("stopped/a.ome.tif", "stopped/b.ome.tif")
    batch = run_batch(["a.tif", "b.tif"], "stopped", "fluorescence", report=False)
    assert (batch.kept, batch.failed, batch.is_model_reused) == (1, (), True)
    assert_same_maps(dyesplit.read("stopped/b.ome.tif"), dyesplit.read("stopped/a.ome.tif"))
    assert not list(Path("stopped").glob("*partial"))


def overwrite(folder):
    """Replace a folder's results with those of a model of one dye called new."""
    images = ["rgb.tif"] if folder == "each" else ["a.tif", "b.tif"]
    bands, modality = (3, "brightfield") if folder == "each" else (6, "fluorescence")
    model = Model.from_spectra({"new": np.arange(bands) + 1}, modality)
    return run_batch(images, folder, model, overwrite=True, report=False)


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("folder", ["joint", "each", "stopped"])
def test_a_folder_is_overwritten_but_for_the_users_files(stored, folder, is_copy):
    for path in contents(folder) if is_copy else ():
        os.utime(path, (2e9, 2e9))
    mine = [Path(folder, name) for name in ("bad.ome.tif", "a.ome.zarr")]
    for path in mine:
        shutil.copy("a.tif", path)
    batch = overwrite(folder)
    assert not batch.failed
    assert {row["component"] for row in summary(folder) if row["status"] == "done"} == {"new"}
    assert [path.read_bytes() for path in mine] == [Path("a.tif").read_bytes()] * 2
    results = {"model.json", "spectra.csv", "summary.csv", *(f"{r.name}.ome.tif" for r in batch.records)}
    results |= (
        {"stains-imagej.ijm", "stains-imagej2.ijm", "stains-qupath.groovy"}
        if folder == "each"
        else {"crosstalk.csv"}
    )
    assert {path.name for path in Path(folder).glob("[!.]*") if path not in mine} == results


@pytest.mark.parametrize(
    ("name", "edit", "keeps_its_time"),
    [
        ("joint/a.html", lambda old: old.replace(b"<h1>", b"<h1>Figure 2: "), False),
        ("joint/model.json", lambda old: old.replace(b'"notes": [', b'"notes":  ['), False),
        ("joint/spectra.csv", lambda old: old + b"6,700,0,0,0\r\n", False),
        ("joint/overview.png", lambda old: b"mine", True),
        ("joint/index.html", lambda old: old.replace(b"<h1>", b"<h1>Monday: "), True),
        ("joint/summary.csv", lambda old: old.replace(b"done", b"good", 1), True),
        ("joint/a.ome.tif", lambda old: Path("a.tif").read_bytes(), True),
        ("joint/a.ome.tif", lambda old: old[:5000] + np.full(9, 77, "f4").tobytes() + old[5036:], True),
        ("each/rgb.ome.zarr/labels/notes.txt", lambda old: b"mine", True),
        ("each/rgb.ome.zarr/0/c/0/0/0", lambda old: b"mine", True),
    ],
)
def test_a_result_that_was_edited_is_not_replaced(stored, name, edit, keeps_its_time):
    path, folder = Path(name), Path(name).parts[0]
    time = Path(folder, "summary.csv").stat().st_mtime + (-1 if keeps_its_time else 60)
    path.write_bytes(edit(path.read_bytes() if path.exists() else b""))
    os.utime(path, (time, time))
    before = contents(folder)
    with pytest.raises(InputError, match=f"{path.parts[1]} has changed"):
        overwrite(folder)
    assert contents(folder) == before


def copy_slowly(seed):
    """Give every file the time that a copy would, in any order."""
    paths = sorted(contents("."))
    for number, index in enumerate(np.random.default_rng(seed).permutation(len(paths))):
        os.utime(paths[index], (2e9 + number * 0.02, 2e9 + number * 0.02))


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_that_lost_its_times_is_resumed_and_overwritten(stored, seed):
    copy_slowly(seed)
    shutil.copy("a.tif", "c.tif")
    batch = run_batch(["a.tif", "b.tif", "c.tif"], "joint", "fluorescence")
    assert (batch.kept, batch.failed, batch.is_model_reused) == (2, (), True)
    assert run_batch("rgb.tif", "each", "brightfield", **EACH).kept == 1
    assert not overwrite("joint").failed
    assert not overwrite("each").failed


def test_a_model_that_was_edited_before_the_copy_is_not_replaced(stored):
    path = Path("joint/model.json")
    path.write_text(path.read_text("utf-8").replace(json.dumps(Model.load(path).names[0]), '"mine"'), "utf-8")
    copy_slowly(0)
    with pytest.raises(InputError, match=r"model\.json has changed"):
        overwrite("joint")


@pytest.mark.parametrize("change", [None, "copy", "edit"])
def test_an_option_file_that_was_known_by_its_time_is_recognised(stored, change):
    mask, journal = Path("mask.npy").resolve(), Path("joint/.dyesplit-run.jsonl")
    np.save(mask, np.ones(dyesplit.read("a.tif").shape[-2:], bool))
    described = f'"mask": "mask.npy #{stamp(mask)}"'  # as 0.1.0 would have written it
    journal.write_text(journal.read_text("utf-8").replace('"mask": ""', described), "utf-8")
    shutil.copy("a.tif", "c.tif")
    if change == "edit":
        np.save(mask, np.tril(np.load(mask)))
    if change:
        copy_slowly(0)
    with pytest.raises(InputError, match="mask was") if change == "edit" else nullcontext():
        assert not run_batch("c.tif", "joint", "fluorescence", mask=mask).failed


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("is_migrated", [False, True])
def test_line_endings_that_git_changed_are_no_edit(stored, ending, is_migrated):
    if is_migrated:
        run_batch("a.tif", "joint", "fluorescence")
    for path, content in contents("joint").items():
        if path.suffix not in (".tif", ".png"):
            path.write_bytes(content.replace(b"\r\n", b"\n").replace(b"\n", ending))
    copy_slowly(0)
    assert not overwrite("joint").failed
