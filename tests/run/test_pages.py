"""What the pages of a batch have in common."""

import json
import re

import numpy as np
import pytest
import tifffile

from dyesplit import InputError, Model
from dyesplit.run import run_batch

MODEL = Model.from_spectra({"a": [1, 0.2], "b": [0, 1]}, "fluorescence", offset=0)


def dosed(dose):
    truth = np.zeros((2, 32, 32), "f4")
    truth[0, :16], truth[1, 8:24] = dose, 50
    return np.tensordot(MODEL.spectra.T, truth, 1).astype("f4")


def text(folder, name):
    return (folder / f"{name}.html").read_text("utf-8")


def limits(folder, name):
    image = json.loads(re.search('id="image">(.*?)</script>', text(folder, name))[1])
    return [component["high"] for component in image["components"]]


def links(folder, name):
    return re.findall(r'href="\./(.*?)\.html"', re.search("<nav>.*</nav>", text(folder, name))[0])


def bars(folder):
    return re.findall(r"<title>(\w+): ([\d.,]+)</title>", text(folder, "index"))


def test_a_batch_has_one_scale_for_each_dye_which_later_images_keep(save, out):
    images = [save("control.tif", dosed(20)), save("treated.tif", dosed(400))]
    run_batch(images, out, MODEL)
    run_batch(save("later.tif", dosed(100)), out, MODEL)
    assert [limits(out, name) for name in ("control", "treated", "later")] == [[400, 50]] * 3
    assert "so they can be compared" in text(out, "index") and "whole batch" in text(out, "later")
    assert bars(out)[:3] == [("control", "10"), ("treated", "200"), ("later", "50")]


def test_the_index_says_when_a_page_has_scales_of_its_own(save, out):
    for name, dose in (("first", 20), ("second", 400)):
        run_batch(save(f"{name}.tif", dosed(dose)), out, MODEL)
    assert limits(out, "first") == [20, 50] and "cannot be compared" in text(out, "index")
    assert "whole batch" not in text(out, "second")


def test_pages_link_past_a_failure_and_to_later_images_but_an_edited_page_is_left(save, out):
    images = [save(f"{name}.tif", dosed(9)) for name in "abc"]
    save("b.tif", np.ones((5, 8, 8), "u2"))
    assert [record.name for record in run_batch(images, out, MODEL).failed] == ["b"]
    assert (links(out, "a"), links(out, "c")) == (["index", "c"], ["a", "index"])
    run_batch(save("d.tif", dosed(9)), out, MODEL)
    assert links(out, "c") == ["a", "index", "d"]
    (out / "d.html").write_text(edited := text(out, "d").replace("<h1>", "<h1>Figure 2: "), "utf-8")
    assert not run_batch(save("e.tif", dosed(9)), out, MODEL).failed
    assert text(out, "d") == edited and links(out, "e") == ["d", "index"]


@pytest.mark.parametrize("per", [None, "t"])
def test_a_time_series_gets_its_curves(tmp_path, out, lazily, per):
    for name, doses in (("fast", [0, 60, 80]), ("slow", [0, 10, 20, 30])):
        metadata = {"axes": "TCYX", "TimeIncrement": 2.0}
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", np.stack(list(map(dosed, doses))), metadata=metadata)
    fast, slow = run_batch(sorted(tmp_path.glob("*.tif")), out, MODEL, per=per).records
    assert fast.entry["details"]["curves"].means["a"] == pytest.approx([0, 30, 40], abs=0.01)
    assert slow.entry["details"]["curves"].means["b"] == pytest.approx([25] * 4, abs=0.01)
    assert "Time (s)" in text(out, "fast") and ("The means of summary.csv" in text(out, "fast")) == bool(per)
    assert "a: over time" in text(out, "index") and bars(out)[:2] == [("fast", "23.3"), ("slow", "7.5")]


@pytest.mark.parametrize("count", [1, 2])
def test_a_photograph_of_another_shape_is_refused_before_the_fit(save, out, tmp_path, count):
    tifffile.imwrite(tmp_path / "photo.tif", np.ones((40, 90), "u1"))
    images, stages = [save(f"{number}.tif") for number in range(count)], set()
    with pytest.raises(InputError, match="crop it to the same field"):
        run_batch(
            images,
            out,
            "fluorescence",
            photograph=tmp_path / "photo.tif",
            progress=lambda stage, _: stages.add(stage),
        )
    assert "spectra" not in stages and not list(out.glob("*.tif"))
