import json
import re
import subprocess
import sys
from dataclasses import asdict, replace
from urllib.request import urlopen
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dyesplit import InputError, Model, report, simulate
from dyesplit.identify.verdict import Verdict

ODD_NAMES = ["<script>alert(1)</script>", "$\\frac{ & {{ 7 * 7 }}$", '_" onload="x 染料' + "long" * 40]


def judged(model, *reliable):
    verdicts = tuple(
        Verdict(each, "it is never alone", 3.0, 0.9 * spectrum, 1.1 * spectrum)
        for each, spectrum in zip(reliable, model.spectra, strict=True)
    )
    return replace(model, judge=lambda: verdicts)


@pytest.fixture(scope="module")
def cells():
    return simulate.cells(size=100)


def test_the_page_is_self_contained_and_leads_with_the_verdict(cells, true_model, written):
    page = written(judged(true_model(cells), True, False, True).apply(cells.image))
    links = [attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs]
    assert len(links) > 5 and all(link.startswith("data:") for link in links)
    lead = page.text[: page.text.index("Before")]
    assert "Found 3 dyes: DAPI, Alexa Fluor 488 and Alexa Fluor 555." in lead
    assert "Alexa Fluor 488: it is never alone." in lead
    assert "Alexa Fluor 488 ! doubtful It is never alone." in page.text
    assert sum(attrs.get("opacity") is not None for _, attrs in page.tags) == 3
    assert page.entry.status == "doubtful"


def test_the_scale_bar_is_as_long_as_it_says(cells, true_model, written):
    page = written(true_model(cells).apply(cells.image.assign_attrs(pixel_size_um=2.5)))
    assert {attrs["style"] for _, attrs in page.tags if attrs.get("class") == "scale"} == {"width: 20.00%"}
    assert "50 µm" in page.text


@pytest.mark.parametrize("photons", [20, 2000])
def test_a_missing_dye_makes_an_image_doubtful_and_noise_does_not(photons, true_model, written):
    scene = simulate.cells(size=100, photons=photons)
    assert written(judged(true_model(scene), True, True, True).apply(scene.image)).entry.status == "reliable"
    entry = written(judged(true_model(scene, slice(2)), True, True).apply(scene.image)).entry
    assert entry.status == "doubtful" and "may hold another dye" in entry.summary


def test_a_blank_tile_has_no_stain(true_model, written):
    scene = simulate.rgb_slide(size=32)
    tinted = np.full((3, 32, 32), scene.baseline[:, None, None] + [[[3]], [[-2]], [[4]]])
    assert written(true_model(scene).apply(tinted, band_axis=0)).entry.summary.startswith(
        "Found no stain. Absent"
    )


def test_what_was_left_out_is_counted(cells, true_model, written):
    model, image = true_model(cells), cells.image.astype(float)
    changes = {"weights": 1.0 * (np.arange(16) != 2), "excluded": {2: "only noise"}, "ceiling": 5000}
    model = replace(model, instrument=replace(model.instrument, **changes))
    image[2], image[0, :3], image[5, -10:] = np.nan, np.nan, 5000
    page = written(model.apply(image))
    assert f"Band 2 ({model.wavelengths[2]:.0f} nm): only noise." in page.text
    assert "not a number: 3.0%" in page.text and "saturated: 10.0%" in page.text
    assert "nan" not in page.text.split() and not any("nan" in attrs.get("d", "") for _, attrs in page.tags)


def test_a_slide_gives_the_share_of_light_that_each_stain_absorbs(true_model, written):
    scene = simulate.slide(size=64, bands=8)
    absorbed = 1 - (10 ** -(scene.spectra[:, :, None, None] * scene.maps[:, None])).mean(axis=(1, 2, 3))
    stated = re.findall(r"it absorbs ([\d.]+)%", written(true_model(scene).apply(scene.image)).text)
    assert list(map(float, stated)) == pytest.approx(100 * absorbed, rel=0.02)


def test_a_photograph_must_cover_the_same_field(cells, true_model, written):
    result = true_model(cells).apply(cells.image)
    assert "On the photograph" in written(result, photograph=np.ones((250, 250, 3), np.uint8)).text
    with pytest.raises(InputError, match="same field"):
        written(result, photograph=np.ones((100, 150)))


def test_names_stay_text(cells, true_model, written, parse, tmp_path):
    result = true_model(cells, names=ODD_NAMES).apply(cells.image.rename("<i>file</i>"))
    page = written(result)
    report.write_index(tmp_path / "index.html", [page.entry])
    report.write_picture(result, tmp_path / "picture.png")
    for each in (page, parse(result._repr_html_()), parse((tmp_path / "index.html").read_text("utf-8"))):
        assert all(name in each.text for name in ODD_NAMES)
        assert not any(
            tag == "i" or "onload" in attrs or (tag, attrs) == ("script", {}) for tag, attrs in each.tags
        )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["fluorescence", "brightfield"]),
    st.sampled_from([(2, 0), (3, 0), (2, 1), (3, 3), (20, 14)]),
    st.sampled_from([(1, 1), (1, 40), (40, 1), (5, 7), (2, 3, 4, 4), (2, 2000)]),
    st.sampled_from([0, 1e-6, 200, np.nan]),
)
@pytest.mark.filterwarnings("error")
def test_any_result_has_a_page(written, modality, counts, shape, level):
    (bands, count), rng = counts, np.random.default_rng(0)
    baseline = {"white": 200} if modality == "brightfield" else {}
    model = Model.from_spectra(rng.random((count or 1, bands)), modality, **baseline)
    first = {name: values[:count] for name, values in vars(model.components).items()}
    model = replace(model, components=replace(model.components, **first))
    result = model.apply(level * rng.random((bands, *shape)), band_axis=0)
    page = written(result)
    assert ("Found no" in page.text) != any(result.present)
    assert not re.search(r"\b(nan|inf)\b", page.text)


def test_the_index_puts_trouble_first(tmp_path, parse):
    entries = [
        report.IndexEntry("fine", "a#1.html", "reliable", ""),
        report.IndexEntry("poor", "b.html", "doubtful", "", misfit=0.2),
        report.IndexEntry("worse", "c.html", "doubtful", "", misfit=0.4),
        report.IndexEntry.failed("broken", "the file ends early"),
    ]
    kept = json.loads(json.dumps([asdict(entry) for entry in entries]))
    report.write_index(tmp_path / "index.html", [report.IndexEntry(**entry) for entry in kept])
    page = parse((tmp_path / "index.html").read_text("utf-8"))
    assert re.findall("fine|poor|worse|broken", page.text) == ["broken", "worse", "poor", "fine"]
    assert "1 failed, 2 doubtful, 1 reliable" in page.text
    assert [attrs["href"] for tag, attrs in page.tags if tag == "a"] == [
        "./c.html",
        "./b.html",
        "./a%231.html",
    ]


def test_pages_need_no_matplotlib():
    probe = "import sys, dyesplit.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


def test_ordinary_channels_get_their_crosstalk_and_are_shown_before_and_after(written):
    model = Model.from_spectra({"GFP": [1, 0.125], "RFP": [0.02, 1]}, "fluorescence", wavelengths=[510, 590])
    text = written(model.apply(np.random.default_rng(0).uniform(50, 100, (2, 9, 9)), band_axis=0)).text
    assert "510 nm 590 nm GFP 100.0 12.5 RFP 2.0 100.0" in text
    assert re.search("510 nm, before.*GFP, after.*590 nm, before.*RFP, after", text)


def test_a_page_of_noise_stays_within_its_size(monkeypatch, tmp_path):
    monkeypatch.setattr(report.page, "MOST_BYTES", 10**6)
    monkeypatch.setattr(report.close_ups, "SIDE", 64)
    noise = np.random.default_rng(0).uniform(0, 255, (2, 600, 600))
    report.write_report(
        Model.from_spectra(np.eye(2), "fluorescence").apply(noise, band_axis=0), tmp_path / "a.html"
    )
    assert 4e5 < (tmp_path / "a.html").stat().st_size < 1e6


def test_a_chart_is_saved_as_svg_with_its_key(cells, true_model, written):
    page = written(true_model(cells, names=["<b>&", "DAPI", "染料"]).apply(cells.image.rename("cells")))
    (link,) = (attrs["href"] for _, attrs in page.tags if attrs.get("download") == "cells Spectra.svg")
    drawing = ElementTree.fromstring(urlopen(link).read())
    assert drawing.tag == "{http://www.w3.org/2000/svg}svg"
    assert {"<b>&", "DAPI", "染料", "Wavelength (nm)"} <= set(drawing.itertext())
