"""`dyesplit normalize`, and `normalize_batch` behind it."""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageOps

import dyesplit
from dyesplit import Cancelled, InputError, Model
from dyesplit.cli import main
from dyesplit.run import normalize_batch, normalizing, run_batch

NAMES = ["normal/a.png", "normal/deep/c.png", "tumour/a.png", "tumour/b.png"]


def save(pixels, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name)


def load(name):
    return np.array(Image.open(name))


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.fixture(autouse=True)
def tiles(tmp_path, monkeypatch, tile, target):
    monkeypatch.chdir(tmp_path)
    save(target, "target.png")
    for number, name in enumerate(NAMES):
        save(tile[24 * number :][:96, :96], f"tiles/{name}")


@pytest.fixture
def command(capsys):
    def run(line):
        status = main(["normalize", *shlex.split(line)])
        return status, *capsys.readouterr()

    return run


def test_a_training_set_keeps_its_classes(command, normalizer):
    status, out, _ = command("tiles --target target.png --dyes H&E -o out")
    assert status == 0 and "4 of 4 done" in out
    assert set(contents()) == {Path("out", name) for name in [*NAMES, "index.html", "normalizer.json"]}
    for name in NAMES:
        assert_array_equal(load(f"out/{name}"), normalizer(load(f"tiles/{name}")))
        assert f'href="./{name}"' in Path("out/index.html").read_text()
    assert "4 by an earlier run" in command("tiles --target out/normalizer.json -o out")[1]


def test_several_folders_keep_their_names_and_files_are_numbered(normalizer):
    batch = normalize_batch(
        ["tiles/tumour", "tiles/normal", "tiles/tumour/a.png", "tiles/normal/a.png"], "out", normalizer
    )
    assert {path.relative_to(batch.folder).as_posix() for path in batch.results} == {
        *NAMES,
        "a.png",
        "a-2.png",
    }


def test_a_slide_or_a_calibrated_tile_becomes_ome_tiff(normalizer, tile):
    slide = np.tile(tile, (4, 11, 1))
    tifffile.imwrite("slide.tif", slide)
    tifffile.imwrite("sized.ome.tif", tile, metadata={"PhysicalSizeX": 0.5})
    tifffile.imwrite("plain.tif", tile)
    batch = normalize_batch(["slide.tif", "sized.ome.tif", "plain.tif"], "out", normalizer, lossless=True)
    assert [path.name for path in batch.results] == ["slide.ome.tif", "sized.ome.tif", "plain.png"]
    assert_array_equal(tifffile.imread("out/slide.ome.tif"), normalizer(slide))
    assert dyesplit.read("out/sized.ome.tif").attrs["pixel_size_um"] == 0.5
    assert "After, at full size" in Path("out/index.html").read_text()
    os.utime("sized.ome.tif", (0, 0))
    assert not normalize_batch("sized.ome.tif", "out", normalizer, lossless=True).failures


def test_an_interrupted_run_continues_to_the_same_results(normalizer, monkeypatch):
    monkeypatch.setattr(normalizing, "COMMIT_SECONDS", 0)

    def stop(stage, done):
        if done > 0.6:
            raise Cancelled

    with pytest.raises(Cancelled):
        normalize_batch("tiles", "out", normalizer, progress=stop)
    assert not list(Path("out").rglob("*partial*"))
    assert normalize_batch("tiles", "out", normalizer).kept == 3
    normalize_batch("tiles", "whole", normalizer)
    assert sorted(contents().values()) == sorted(contents("whole").values())


def test_a_bad_image_fails_alone_and_is_on_the_page(command, tile):
    Path("tiles/<b>cut.png").write_bytes(Path("target.png").read_bytes()[:300])
    save(tile[..., 0], "tiles/mask.png")
    status, out, err = command("tiles --target target.png --dyes H&E -o out")
    assert status == 1 and "4 of 6 done" in out
    assert "truncated" in err and "mask.png: the image's axes" in err
    assert "&lt;b&gt;cut" in Path("out/index.html").read_text()
    Path("tiles/<b>cut.png").unlink()
    save(tile, "tiles/mask.png")
    assert command("tiles --target target.png --dyes H&E -o out")[0] == 0
    assert "Not done" not in Path("out/index.html").read_text()


def test_another_target_is_refused_and_an_overwrite_says_what_it_left(command, normalizer):
    normalize_batch("tiles", "out", normalizer)
    before, other = contents(), "--target tiles/tumour/b.png --dyes H&E -o out"
    status, _, err = command(f"tiles {other}")
    assert status == 1 and "other settings" in err and contents() == before

    shutil.move("tiles/normal", "aside")
    assert "still holds 2 results from earlier settings" in command(f"tiles {other} --overwrite")[1]
    assert_array_equal(load("out/tumour/b.png"), load("tiles/tumour/b.png"))
    shutil.move("aside", "tiles/normal")
    _, out, _ = command(f"tiles {other}")
    assert "4 of 4 done (2 by an earlier run)" in out and "still holds" not in out


def test_files_that_a_run_did_not_write_are_never_replaced(normalizer, tile):
    save(tile[:5], "out/tumour/a.png")
    assert "no run there wrote it" in normalize_batch("tiles", "out", normalizer).failures[0][1]
    save(tile[:6], "out/tumour/b.png")
    assert len(normalize_batch("tiles", "out", normalizer, overwrite=True).failures) == 2
    assert [len(load(f"out/tumour/{name}.png")) for name in "ab"] == [5, 6]


def test_a_changed_image_does_not_replace_its_result_but_a_copied_one_resumes(normalizer, tile):
    normalize_batch("tiles", "out", normalizer)
    before = Path("out/tumour/a.png").read_bytes()
    os.utime("tiles/tumour/b.png", (0, 0))
    save(tile, "tiles/tumour/a.png")
    [(path, reason)] = normalize_batch("tiles", "out", normalizer).failures
    assert path.name == "a.png" and "has changed" in reason
    assert Path("out/tumour/a.png").read_bytes() == before
    Path("out/tumour/a.png").unlink()
    assert not normalize_batch("tiles", "out", normalizer).failures
    assert_array_equal(load("out/tumour/a.png"), normalizer(tile))


@pytest.mark.parametrize("keeps_times", [True, False])
def test_tiles_that_were_moved_are_not_doubled_and_other_tiles_of_their_names_are_added(
    normalizer, tile, keeps_times
):
    tifffile.imwrite("tiles/tumour/d.tif", tile, resolution=(2e4, 2e4), resolutionunit="CENTIMETER")
    normalize_batch("tiles", "out", normalizer)
    before = contents()
    shutil.copytree("tiles", "moved", copy_function=shutil.copy2 if keeps_times else shutil.copy)
    shutil.rmtree("tiles")
    assert len(normalize_batch("moved", "out", normalizer).results) == 5 and contents() == before
    assert normalize_batch("moved", "out", normalizer).kept == 5
    shutil.rmtree("moved")
    save(tile[:50, :50], "others/tumour/a.png")
    assert normalize_batch("others", "out", normalizer, overwrite=True).results[0].name == "a-2.png"
    assert contents()[Path("out/tumour/a.png")] == before[Path("out/tumour/a.png")]


def test_a_tile_in_a_format_that_cannot_be_read_is_reported(normalizer, tile):
    save(tile, "tiles/tumour/d.ppm")
    Path("tiles/tumour/labels.csv").write_text("tile,label")
    assert [path.name for path, _ in normalize_batch("tiles", "out", normalizer).failures] == ["d.ppm"]


def test_results_inside_the_input_are_not_taken_for_images(normalizer):
    normalize_batch("tiles", "tiles/out", normalizer)
    assert len(normalize_batch("tiles", "tiles/other", normalizer).results) == 4
    assert normalize_batch("tiles", "tiles/out", normalizer).kept == 4


def test_a_folders_tiles_can_share_a_mapping_that_later_ones_get_too(normalizer, target):
    normalize_batch("tiles", "out", normalizer, per_folder=True)
    mapping = normalizer.mapping_for(["tiles/tumour/a.png", "tiles/tumour/b.png"])
    save(target, "tiles/tumour/late.png")
    normalize_batch("tiles", "out", normalizer, per_folder=True)
    for name in ("a", "b", "late"):
        assert_array_equal(load(f"out/tumour/{name}.png"), mapping(f"tiles/tumour/{name}.png"))


def test_maps_and_normalised_images_do_not_share_a_folder(normalizer):
    model = Model.from_spectra([[0.65, 0.7, 0.29], [0.07, 0.99, 0.11]], "brightfield")
    run_batch("target.png", "maps", model, report=False)
    with pytest.raises(InputError, match="separated maps"):
        normalize_batch("tiles", "maps", normalizer, overwrite=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tiles --target target.png --dyes H&E -o tiles", "another folder"),
        ("gone.png --target target.png --dyes H&E", "not found"),
        ("empty --target target.png --dyes H&E", "no image"),
        ("tiles --target gone.png", "not found"),
        ("tiles --target target.png --dyes 2", "names"),
        ("tiles --target a.json --dyes H&E", "leave out"),
        ("tiles", "--target"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(command, line, message):
    Path("empty").mkdir()
    before = sorted(Path().rglob("*"))
    status, _, err = command(line)
    assert status and message in err and err.count("\n") == 1
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif"])
def test_what_is_transparent_stays_so(tile, normalizer, name):
    alpha = np.full((*tile.shape[:2], 1), 255, "u1")
    alpha[:, :96] = 0
    pixels = np.concatenate([np.where(alpha, tile, 0), alpha], axis=-1)
    Image.fromarray(pixels).save(name, lossless=True)
    assert main(["normalize", name, "--target", "target.png", "--dyes", "H&E", "-o", "out"]) == 0
    assert_array_equal(load("out/a.png")[..., 3:], alpha)
    np.testing.assert_allclose(load("out/a.png")[:, 96:, :3], normalizer(tile[:, 96:]), atol=4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_a_turned_photograph_is_shown_the_same_way_up(tile, normalizer, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(tile[:100]).save(name, exif=exif)
    assert main(["normalize", name, "--target", "target.png", "--dyes", "H&E", "-o", "out"]) == 0
    with Image.open(name) as given, Image.open("out/a.png") as written:
        for picture in (written, normalizer(given)):
            assert_array_equal(picture, normalizer(np.asarray(given)))
            assert_array_equal(ImageOps.exif_transpose(picture), np.rot90(np.asarray(picture), -1))
