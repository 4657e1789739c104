"""A dye that the sample missed, or that earlier images lacked: in `unmix`, a batch, a rerun and `apply`."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from recording import SPECTRA, cells, recorded

import dyesplit
from dyesplit import Model
from dyesplit.api import refitting
from dyesplit.cli.display import show_batch
from dyesplit.metrics import spectral_angle
from dyesplit.modality import FLUORESCENCE
from dyesplit.run import run_batch

F = "fluorescence"


@pytest.fixture(autouse=True)
def fits(monkeypatch):
    """The models that are fitted. Few places are glanced at, so that a small movie can hide a spot."""
    monkeypatch.setattr(type(FLUORESCENCE), "glanced_places", 48)
    models, learn = [], refitting.learn
    monkeypatch.setattr(refitting, "learn", lambda *args: models.append(learn(*args)) or models[-1])
    return models


@pytest.fixture(scope="module")
def movies():
    """One of two dyes, and one that has a third in a spot of one frame."""
    maps = cells(3) * np.reshape([1, 1, 0], (3, 1, 1))
    plain = recorded(np.repeat(maps[:, None], 60, axis=1))
    maps[2, 50:70, 55:75] = 500
    spotted = plain.copy()
    spotted[:, 31] = recorded(maps)
    return plain, spotted


def saved(image, path):
    axes = "CTYX" if image.ndim == 4 else "CYX"
    tifffile.imwrite(path, image.values, photometric="minisblack", metadata={"axes": axes})
    return path


def has_third(model):
    return min(spectral_angle(spectrum, SPECTRA[2]) for spectrum in model.spectra) < 3


@pytest.mark.parametrize("is_lazy", [False, True])
def test_unmix_fits_again_only_if_something_was_missed(movies, fits, is_lazy):
    plain, spotted = (movie.chunk(t=20) if is_lazy else movie for movie in movies)
    assert len(dyesplit.unmix(plain, F).names) == 2 and len(fits) == 1
    result = dyesplit.unmix(spotted, F)
    assert [has_third(each.model) for each in fits] == [False, False, True]
    assert result.measure()["total"].min() == pytest.approx(500 * 20 * 20, rel=0.2)
    assert result.verdicts == result.model.verdicts


def test_with_no_room_for_another_dye_the_first_fit_stands_and_is_doubted(movies, fits):
    result = dyesplit.unmix(movies[1], F, n_dyes=2)
    assert result.model is fits[0].model and result.reliable == (False, False)


@pytest.mark.parametrize("way", ["alone", "together", "each"])
def test_a_batch_fits_again(movies, fits, tmp_path, way):
    paths = [saved(movie, tmp_path / f"{name}.ome.tif") for name, movie in zip("ab", movies, strict=True)]
    paths, options = paths[way == "alone" :], {"each": way == "each", "report": False}
    batch = run_batch(paths, tmp_path / "out", F, **options)
    assert not has_third(fits[-2].model) and has_third(batch.model_of(batch.records[-1]))
    table = pd.read_csv(tmp_path / "out/summary.csv")
    assert (table["status"] == "done").all() and not table["verdict"].str.contains("lacks").any()
    assert table.groupby("image")["present"].sum().tolist() == [2, 3][way == "alone" :]
    assert dyesplit.read(tmp_path / "out/b.ome.tif").shape == (3, 60, 96, 96)
    assert batch.kept == 0 and run_batch(paths, tmp_path / "out", F, **options).kept == len(paths)


def test_a_new_dye_fails_alone_in_a_rerun_and_is_doubted_under_apply(tmp_path, capsys):
    counts = {"first": 2, "new": 3, "fewer": 1}
    first, new, fewer = (
        saved(recorded(cells(n)), tmp_path / f"{name}.ome.tif") for name, n in counts.items()
    )
    out = tmp_path / "out"
    run_batch(first, out, F, report=False)
    before = (out / "model.json").read_bytes()
    rerun = run_batch([first, new, fewer], out, F, report=False)
    assert [record.name for record in rerun.failed] == ["new"] and "--overwrite" in rerun.failed[0].error
    assert (out / "model.json").read_bytes() == before and not (out / "new.ome.tif").exists()

    model = Model.load(out / "model.json")
    show_batch(run_batch([first, new, fewer], tmp_path / "applied", model, report=False))
    table, printed = pd.read_csv(tmp_path / "applied/summary.csv"), capsys.readouterr().out
    for path, (_, rows) in zip([fewer, first, new], table.groupby("image"), strict=True):
        result = model.apply(path)
        assert list(rows["verdict"]) == [verdict.reason for verdict in result.verdicts]
        assert (tuple(rows["present"]), tuple(rows["reliable"])) == (result.present, result.reliable)
    assert "new: dye 1, dye 2 doubtful: this image has a colour" in printed
    assert "fewer: dye 2 absent" in printed and "first:" not in printed

    assert not run_batch([first, new, fewer], out, F, report=False, overwrite=True).failed


def test_the_image_with_other_channels_is_the_doubted_one_even_if_it_is_first(tmp_path):
    pixels = recorded(cells(2), spectra=np.eye(2)).values
    for name, second in ("a", "Cy5"), ("b", "FITC"), ("c", "FITC"):
        metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", second]}}
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", pixels, metadata=metadata)
    batch = run_batch(sorted(tmp_path.glob("*.tif")), tmp_path / "out", F, report=False)
    assert ["is Cy5 here" in record.rows[0]["verdict"] for record in batch.records] == [True, False, False]
