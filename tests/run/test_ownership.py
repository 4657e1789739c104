"""A run changes only what it wrote, and an interruption leaves every image with whole results."""

import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tifffile

from dyesplit import InputError, Model, report
from dyesplit.io import list_series
from dyesplit.io.write.files import atomic
from dyesplit.run import ownership, run_batch
from dyesplit.run.journal import JOURNAL, Journal

FORMATS = ["ome.tif", "ome.zarr"]


@pytest.fixture(autouse=True)
def quick_pages(monkeypatch):
    """Pages that only name their model's components, since real ones take most of a run's time."""

    def write_report(result, path, **_):
        path.write_text(",".join(result.names))
        return report.IndexEntry(path.stem, path.name, "unjudged", "")

    monkeypatch.setattr(report, "write_report", write_report)
    monkeypatch.setattr(report, "write_picture", write_report)


@pytest.fixture
def models(scene):
    return [Model.from_spectra(scene.spectra[:k], "fluorescence", names=list("pq")[:k]) for k in (1, 2)]


@contextmanager
def before_each_change(folder, action):
    """Call `action` before every rename into or out of the folder, and around every line of its journal."""
    append = Journal.append

    def watched(move):
        def moved(source, target, **options):
            if folder in (Path(source).parent, Path(target).parent):
                action()
            return move(source, target, **options)

        return moved

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", watched(os.rename))
        patch.setattr(os, "replace", watched(os.replace))
        patch.setattr(Journal, "append", lambda *arguments: (action(), append(*arguments), action()))
        yield


def raising(error, at):
    calls = count()

    def action():
        if next(calls) == at:
            raise error

    return action


def contents(path):
    if path.is_symlink():
        return path.readlink()
    return {part.name: contents(part) for part in path.iterdir()} if path.is_dir() else path.read_bytes()


def components(folder, name):
    """How many components each of an image's files has: 1 from the old model, 2 from the new."""
    maps = [list_series(path)[0].sizes.get("band", 1) for path in folder.glob(f"{name}.ome.*")]
    return maps, [len(path.read_text().split(",")) for path in folder.glob(f"{name}.html")]


def check_whole(folder, summary, *, may_lack_maps=False):
    found = {name: components(folder, name) for name in "ab"}
    for maps, pages in found.values():
        assert maps or may_lack_maps
        assert not pages or pages == maps
    if (folder / "model.json").exists():
        model = len(Model.load(folder / "model.json").names)
        done = {row["image"] for row in summary(folder) if row["status"] == "done"}
        assert all(found[name][0] in ([model], []) for name in done)


@pytest.mark.parametrize("formats", [FORMATS[:1] * 2, FORMATS[1:] * 2, FORMATS], ids="-".join)
def test_an_overwrite_killed_at_any_point_is_whole_and_is_finished(save, out, models, summary, formats):
    images, killed = [save("a.tif"), save("b.tif")], []
    run_batch(images, out, models[0], format=formats[0])

    def copy_as_a_kill_would_leave_it():
        killed.append(Path(shutil.copytree(out, out.with_name(f"killed{len(killed)}"))))

    with before_each_change(out, copy_as_a_kill_would_leave_it):
        run_batch(images, out, models[1], format=formats[1], overwrite=True)
    assert len(killed) > 20
    for folder in killed:
        # One rename cannot replace a folder, so a kill between two leaves that to the rerun.
        check_whole(folder, summary, may_lack_maps=formats[0] == "ome.zarr")
        has_begun = Journal(folder).settings == Journal(out).settings
        assert not run_batch(images, folder, models[1], format=formats[1], overwrite=not has_begun).failed
        assert {**contents(folder), JOURNAL: None} == {**contents(out), JOURNAL: None}


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_overwrite_stopped_at_any_point_leaves_old_or_new_results(save, out, models, summary, error):
    images, outcomes = [save("a.tif"), save("b.tif")], set()
    for at in count():
        run_batch(images, out, models[0], overwrite=True)
        try:
            with before_each_change(out, raising(error, at)):
                run_batch(images, out, models[1], overwrite=True)
            break
        except error:
            check_whole(out, summary)
            outcomes.add(tuple(components(out, name)[1][0] for name in "ab"))
    assert outcomes == {(1, 1), (2, 1), (2, 2)}


def test_an_image_whose_report_fails_keeps_its_old_results(save, out, models, summary, monkeypatch):
    images, write_report = [save("a.tif"), save("b.tif")], report.write_report
    run_batch(images, out, models[0])
    failing = lambda result, path, **_: 1 / 0 if path.stem == "a" else write_report(result, path)  # noqa: E731
    with monkeypatch.context() as patch:
        patch.setattr(report, "write_report", failing)
        (failed,) = run_batch(images, out, models[1], overwrite=True).failed
        with pytest.raises(ZeroDivisionError):  # ours, so not an InputError
            run_batch(images[0], out, models[1], overwrite=True)
    assert "in dyesplit or a library" in failed.error
    assert [components(out, name) for name in "ab"] == [([1], [1]), ([2], [2])]
    assert (out / "overview.png").read_text() == "p,q"
    assert not run_batch(images, out, models[1]).failed


@pytest.mark.parametrize("seed", range(12))
def test_no_foreign_file_changes_whatever_happens(save, tmp_path, scene, models, seed, monkeypatch):
    rng, pixels = np.random.default_rng(seed), scene.image.values[:, :16, :16]
    monkeypatch.setattr(ownership, "HASHED_BYTES", 2**22 * (seed % 2))
    images = [save(f"{name}.tif", pixels) for name in "abc"]
    out = tmp_path if seed % 3 == 0 else tmp_path / "out"
    names = [f"{name}.{suffix}" for name in "abc" for suffix in (*FORMATS, "html", "model.json")]
    names += ["model.json", "spectra.csv", "summary.csv", "index.html", "overview.png", "stains-imagej.ijm"]
    names += ["A.OME.TIF", ".0123456789ab.dyesplit-partial"]
    foreign, options = {}, {"model": models[0], "format": FORMATS[seed // 2 % 2]}
    run_batch(images[:2], out, **options)

    def choice(items):
        return items[rng.integers(len(items))]

    def run():
        if overwrite := rng.random() < 0.5:
            options.update(model=choice(models), format=choice(FORMATS))
        given = [tmp_path] if rng.random() < 0.3 else list(rng.permutation(images)[: rng.integers(1, 4)])
        stop = raising(choice([KeyboardInterrupt, OSError]), rng.integers(40))
        with suppress(InputError, KeyboardInterrupt, OSError), before_each_change(out, stop):
            run_batch(given, out, **options, overwrite=overwrite, report=rng.random() < 0.7)

    def put_or_edit_a_file():
        present = [name for name in names if (out / name).exists()]
        path = out / choice(choice([names, present or names]))
        if path.is_dir() and not path.is_symlink():
            (path / "notes.txt").write_bytes(rng.bytes(9))
        elif path.is_file():
            path.write_bytes(path.read_bytes() + b" ")
        elif path.is_symlink():
            return
        elif rng.random() < 0.2:
            path.symlink_to(tmp_path / "elsewhere")
        else:
            save(path, pixels)
        foreign[path] = contents(path)

    def delete_a_file():
        path = choice(list(foreign) or [out / name for name in names])
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        foreign.pop(path, None)

    def spoil_or_mend_an_image():
        save(choice(images), pixels[: choice([5, 6])])

    for _ in range(12):
        choice([put_or_edit_a_file, put_or_edit_a_file, spoil_or_mend_an_image])()
        for _ in range(2):
            run()
            assert {path: contents(path) for path in foreign} == foreign
        while rng.random() < 0.6:  # or the files in the way would soon have every run refused
            delete_a_file()


def test_an_image_that_failed_does_not_cost_its_new_export(save, tmp_path, scene, model):
    save("a.tif"), save("b.tif", scene.image.values[:5])
    run_batch(tmp_path, tmp_path, model)
    mine = save("b.ome.tif").read_bytes()
    for overwrite in (False, True):
        batch = run_batch(tmp_path, tmp_path, model, overwrite=overwrite)
        assert {r.source: r.done for r in batch.records} == {"a.tif": True, "b.ome.tif": True, "b.tif": False}
        assert (tmp_path / "b.ome.tif").read_bytes() == mine
    assert len(Journal(tmp_path).records) == 3


def test_overwriting_passes_over_a_users_maps_in_the_other_format(save, out, model):
    run_batch(save("a.tif"), out, model)
    (out / "a.ome.zarr").mkdir()
    (out / "a.ome.zarr/zarr.json").write_text("mine")
    assert not run_batch(save("a.tif"), out, model, overwrite=True).failed
    assert contents(out / "a.ome.zarr") == {"zarr.json": b"mine"}


@pytest.mark.parametrize("hashed_bytes", [0, 2**22], ids=["by time", "by content"])
def test_an_edit_that_keeps_the_size_is_noticed(save, out, model, monkeypatch, hashed_bytes):
    monkeypatch.setattr(ownership, "HASHED_BYTES", hashed_bytes)
    image = save("a.tif")
    run_batch(image, out, model)
    with tifffile.TiffFile(out / "a.ome.tif") as file, (out / "a.ome.tif").open("r+b") as raw:
        raw.seek(file.pages[0].dataoffsets[0])
        raw.write(b"edit")
    os.utime(out / "a.ome.tif", (2e9, 2e9))
    assert run_batch(image, out, model).kept == 1
    with pytest.raises(InputError, match=r"a\.ome\.tif has changed"):
        run_batch(image, out, model, overwrite=True)


def test_a_file_put_inside_zarr_maps_is_not_lost(save, out, model):
    run_batch(save("a.tif"), out, model, format="ome.zarr")
    (out / "a.ome.zarr/labels/cells").write_text("mine")
    before = contents(out)
    for format in FORMATS:
        with pytest.raises(InputError, match=r"a\.ome\.zarr has changed"):
            run_batch(save("a.tif"), out, model, format=format, overwrite=True)
    assert contents(out) == before


def test_a_file_that_appears_during_the_run_is_not_replaced(save, out, model):
    def intrude(stage, done):
        if stage == "writing maps":
            (out / "a.ome.tif").write_text("mine")

    with pytest.raises(InputError, match="already exists"):
        run_batch(save("a.tif"), out, model, progress=intrude)
    assert (out / "a.ome.tif").read_text() == "mine"


def test_a_journal_cannot_name_a_file_outside_its_folder(save, out, model):
    run_batch(save("a.tif"), out, model)
    (out / JOURNAL).write_text((out / JOURNAL).read_text().replace('"a.html":', '"../a.tif":'))
    with pytest.raises(InputError, match="damaged"):
        run_batch(save("a.tif"), out, model, overwrite=True)


def test_a_folder_survives_an_interruption_while_it_is_replaced(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/old").touch()
    stop = before_each_change(tmp_path, raising(KeyboardInterrupt, 1))
    with pytest.raises(KeyboardInterrupt), stop, atomic(tmp_path / "maps") as draft:
        draft.mkdir()
    assert contents(tmp_path) == {"maps": {"old": b""}}


@pytest.mark.parametrize("name", ["a.ome.tif", "spectra.csv", "model.json"])
def test_saving_a_result_overwrites_only_results(save, out, model, name):
    result = model.apply(save("a.tif"))
    for _ in range(2):
        result.save(out, overwrite=True)
    save(out / name)
    before = contents(out)
    with pytest.raises(InputError, match="is no result"):
        result.save(out, overwrite=True)
    assert contents(out) == before
