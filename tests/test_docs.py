import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from dyesplit import simulate
from dyesplit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        padding = "\n" * text.count("\n", 0, example.start(1))  # so that a failure names the page's own line
        exec(compile(padding + example[1], page, "exec"), names)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def save(scene, *names):
    """LSM and SVS are kinds of TIFF."""
    image, fields = scene.image, {"band_name": "Name", "wavelength": "EmissionWavelength"}
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        if image.attrs.get("is_rgb"):
            tifffile.imwrite(name, image.transpose("y", "x", "band").values, photometric="rgb")
        else:
            bands = {
                field: image[key].values.tolist() for key, field in fields.items() if key in image.coords
            }
            metadata = {"axes": "CYX", "Channel": bands}
            tifffile.imwrite(name, image.values, ome=True, photometric="minisblack", metadata=metadata)


def channels():
    save(simulate.channels(dyes=["DAPI", "GFP", "mCherry"], size=96), "cells.tif", "experiment/a.tif")


def slides():
    save(simulate.rgb_slide(stains="H-DAB", size=96), "slide.svs", "slides/P01_a.svs")
    Path("tumour").mkdir()
    Path("tumour/P01_a.geojson").write_text(
        '{"type": "Polygon", "coordinates": [[[0,0],[90,0],[0,90],[0,0]]]}'
    )


def panels():
    dyes = ["DAPI", "AF488", "AF555", "AF647"]
    save(simulate.cells(dyes=dyes, size=64), "stack.lsm", "later.lsm")
    save(simulate.cells(dyes=dyes, brightness=[0, 1, 0, 0], size=64), "af488.lsm")


def animals():
    scene = simulate.animal(size=96)
    save(scene, "mouse.tif")
    for name in ("sites.png", "white_light.png"):
        Image.fromarray(np.uint8(scene.maps[0] > scene.maps[0].max() / 4)).save(name)


@pytest.mark.parametrize(
    ("make_files", "table", "column"),
    [
        (channels, "experiment-results/summary.csv", "total"),
        (slides, "ki67/cases.csv", "DAB_share_of_stained"),
        (panels, "later/summary.csv", "total"),
        (animals, "results/summary.csv", "total_se"),
    ],
)
def test_a_walk_through_goes_from_file_to_number(make_files, table, column, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_files()
    page = (ROOT / "docs" / f"{make_files.__name__}.md").read_text("utf-8")
    for line in "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page)).splitlines():
        assert main(shlex.split(line, comments=True)[1:]) == 0, line
    assert (pd.read_csv(table)[column] > 0).all()
