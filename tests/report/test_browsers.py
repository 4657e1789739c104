"""The pages in Chromium and Firefox, driven with the mouse and the keys."""

import re
import shutil
import subprocess
from dataclasses import replace
from io import BytesIO

import browser as driver
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from dyesplit import Model, report

MODEL = Model.from_spectra({"GFP": [1, 0.25], "RFP</script>": [0, 1]}, "fluorescence", offset=100)
GREEN, MAGENTA = (np.array(list(bytes.fromhex(colour[1:]))) for colour in MODEL.colours)
AFTER = ".comparison figure:last-child"


@pytest.fixture(scope="module", params=list(driver.PROGRAMS))
def browser(request, tmp_path_factory):
    if not shutil.which(driver.PROGRAMS[request.param]):
        pytest.skip(f"needs {driver.PROGRAMS[request.param]} on PATH")
    with driver.started(request.param, tmp_path_factory.mktemp(request.param)) as started:
        yield started


def page_of(folder, truth):
    image = xr.DataArray(100 + np.tensordot(MODEL.spectra.T, truth, 1), dims=("band", "y", "x"), name="cells")
    report.write_report(MODEL.apply(image.assign_attrs(pixel_size_um=0.5)), folder / "cells.html")
    return folder / "cells.html"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """992 pixels across: GFP on the left, RFP on the right, and below them stripes one pixel wide."""
    truth = np.zeros((2, 992, 992))
    truth[0, :400, :496], truth[1, :400, 496:], truth[1, 400:, ::2] = 1000, 500, 500
    return page_of(tmp_path_factory.mktemp("page"), truth)


@pytest.fixture
def opened(browser, page):
    browser.open(page)
    browser.settle()
    return browser


def pixels(png):
    return np.asarray(Image.open(BytesIO(png)).convert("RGB")).astype(int)


def colour_at(browser, figure, u, v):
    shown = pixels(browser.screenshot(f"{figure} canvas"))
    return shown[int(v * shown.shape[0]), int(u * shown.shape[1])]


def stripes(browser, figure):
    """How many cross the middle of a panel."""
    shown = pixels(browser.screenshot(f"{figure} canvas"))
    return np.count_nonzero(np.diff(1 * (shown[len(shown) // 3, 3:-3, 0] > 100)) == 1)


def readout(browser, figure, u, v):
    browser.point(f"{figure} canvas", u, v)
    return " ".join(browser.value("document.querySelector('.readout').innerText").split())


def test_every_panel_zooms_and_pans_to_the_same_single_pixels(opened):
    opened.click(f"{AFTER} canvas")
    opened.type("+++++")
    for figure in (AFTER, ".two:last-child figure:first-child"):
        assert stripes(opened, figure) in (15, 16)  # of 31 pixels
        assert opened.value(f"document.querySelector('{figure} .scale').textContent") == "2 µm"
    opened.drag(f"{AFTER} canvas", (0.8, 0.5), (0.2, 0.5))
    x, y = map(int, re.search(r"x = (\d+), y = (\d+)", readout(opened, ".two figure", 0.5, 0.45)).groups())
    assert (x, y) == (int(496 + 0.6 * 31), 494)


def test_a_pixels_values_are_told_and_a_dye_is_switched_off_and_a_limit_changed(opened):
    assert readout(opened, AFTER, 0.2, 0.2).endswith("counts before after GFP 1,000 1,000 RFP</script> 249 0")
    assert colour_at(opened, AFTER, 0.2, 0.2) == pytest.approx(GREEN, abs=2)
    opened.click(".switches input")
    assert not colour_at(opened, AFTER, 0.2, 0.2).any()
    opened.value("document.querySelector('.two:last-child input').select()")
    opened.type("2,000\ue007")  # and Enter
    assert colour_at(opened, AFTER, 0.8, 0.2) == pytest.approx(MAGENTA / 4, abs=2)


def test_the_slider_uncovers_the_leak(opened):
    opened.click(".tools > button")
    opened.drag(".divider", (0.5, 0.5), (-6, 0.5))  # in its own widths, to about a quarter of the picture
    assert colour_at(opened, AFTER, 0.1, 0.2) == pytest.approx((GREEN + MAGENTA / 2).clip(0, 255), abs=3)
    assert colour_at(opened, AFTER, 0.4, 0.2) == pytest.approx(GREEN, abs=2)


def test_a_saved_figure_has_every_pixel_its_scale_bar_and_its_colour_bar(opened):
    opened.click(".two figure:last-child button")
    path = opened.saved / "cells GFP, after.png"
    saved = pixels(
        driver.wait_for(lambda: path.exists() and (png := path.read_bytes())[-8:-4] == b"IEND" and png)
    )
    rows, columns = np.nonzero((saved == GREEN).all(axis=2)[:1200])
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1) == (2 * 400, 2 * 496)
    picture, below = np.split(saved[rows[0] :, columns[0] :][:, : 2 * 992], [2 * 992])
    assert (picture == 255).all(axis=2).sum(axis=1).max() == pytest.approx(2 * 100 / 0.5, abs=2)  # 100 µm
    assert (abs(below[:, 992] - GREEN / 2).max(axis=1) <= 4).sum() > 10


def test_a_close_up_of_a_large_image_is_at_full_resolution(browser, tmp_path):
    truth = np.zeros((2, 600, 6000), "f4")
    truth[0], truth[1, 100:500, 4000:4400:2] = 100, 500
    browser.open(page_of(tmp_path, truth))
    browser.settle()
    assert readout(browser, AFTER, 0.1, 0.5).startswith("Near x =")
    browser.click("[title='Go to this close-up']")
    browser.click("[title='Zoom in']")
    browser.click("[title='Zoom in']")
    assert stripes(browser, AFTER) in (47, 48) and readout(browser, AFTER, 0.5, 0.5).startswith("x = 4")


def test_with_scripts_off_the_page_shows_its_pictures_and_no_dead_control(browser, page, tmp_path):
    policy = """<meta http-equiv="Content-Security-Policy" content="script-src 'none'">"""
    (tmp_path / "off.html").write_text(
        page.read_text("utf-8").replace("<title>", f"{policy}<title>", 1), "utf-8"
    )
    browser.open(tmp_path / "off.html")
    shown = pixels(browser.screenshot())
    assert browser.value("document.querySelectorAll('button, input, canvas').length") == 0
    assert all((abs(shown - colour).max(axis=2) < 8).mean() > 0.03 for colour in (GREEN, MAGENTA))


FAULTS = """[...document.querySelectorAll(".chart")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect(), labels = [...chart.querySelectorAll("text")];
  const boxes = labels.map((label) => label.getBoundingClientRect());
  const isSlanted = (at) => labels[at].getAttribute("transform")?.includes("-45");
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  return labels.filter((_, at) => {
    const box = boxes[at];
    return box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1
      || boxes.some((other, its) => its > at && !(isSlanted(at) && isSlanted(its)) && meet(box, other));
  }).map((label) => label.textContent);
})"""


def test_long_labels_neither_collide_nor_clip_nor_widen_the_page(browser, tmp_path):
    names = [f"WIDE MARKER NUMBER {number} of a very long panel" for number in range(7)]
    rng = np.random.default_rng(0)
    image = xr.DataArray(rng.uniform(0, 4e6, (7, 40, 40)), {"band_name": ("band", names)}, ("band", "y", "x"))
    model = Model.from_spectra(np.eye(7) + 0.1, "fluorescence", names=names)
    model = replace(model, instrument=replace(model.instrument, band_names=tuple(names)))
    result = model.apply(image)
    entry = report.write_report(result, tmp_path / "page.html")
    entries = [
        report.IndexEntry(f"{names[0]} {number}", "page.html", "reliable", entry.summary)
        for number in range(40)
    ]
    report.write_index(
        tmp_path / "index.html", entries, dict.fromkeys((each.name for each in entries), result.measure())
    )
    for path in ("page.html", "index.html"):
        browser.open(tmp_path / path)
        assert browser.value("document.querySelectorAll('.chart').length") > 1
        assert browser.value(FAULTS) == []
        browser.resize(360)
        assert browser.value("document.documentElement.scrollWidth") <= 360


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on PATH")
def test_print_leaves_no_heading_at_the_foot_of_a_sheet(opened):
    # It starts a sheet, and leaves room there for a heading but not for its pictures.
    filler = "<div style='break-before: page; height: 230mm'>filler</div>"
    section = "document.querySelector('.channels').parentNode"
    opened.value(f"{section}.insertAdjacentHTML('beforebegin', `{filler}`)")
    text = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=opened.pdf()).decode()
    (sheet,) = (sheet for sheet in text.split("\f") if "Each channel" in sheet)
    assert "GFP, after" in sheet and "Save" not in text


@pytest.mark.parametrize("dyes", [5, 9])
def test_the_script_merges_dyes_as_the_still_picture_does(browser, tmp_path, pictures_of, dyes):
    image = np.random.default_rng(0).permuted(
        np.tile(np.linspace(10, 100, dyes)[:, None, None], (1, 5, 5)), axis=0
    )
    result = Model.from_spectra(np.eye(dyes), "fluorescence").apply(
        image.repeat(4, 1).repeat(4, 2), band_axis=0
    )
    report.write_report(result, tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    browser.settle()
    shown = pixels(browser.screenshot(f"{AFTER} canvas"))
    rows, columns = ((np.arange(0.5, 4) * size / 5).astype(int) for size in shown.shape[:2])
    assert abs(shown[np.ix_(rows, columns)] - pictures_of(result).after().pixels[2:16:4, 2:16:4]).max() <= 3
