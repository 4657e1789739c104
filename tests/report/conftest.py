from html.parser import HTMLParser

import pytest

from dyesplit import Model, report
from dyesplit.report.brightness import own_limits
from dyesplit.report.pictures import Pictures
from dyesplit.report.preview import Preview


class Page(HTMLParser):
    """A written page's tags as (name, attributes), and its visible text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._words = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag not in ("style", "script"):
            self._words.append(data)


@pytest.fixture
def parse():
    return Page


@pytest.fixture
def pictures_of():
    def paint(result):
        preview = Preview.of(result)
        return Pictures(preview, own_limits(preview))

    return paint


@pytest.fixture
def written(tmp_path):
    """Write a result's report, and give its page with the index entry."""

    def write(result, **options):
        entry = report.write_report(result, tmp_path / "page.html", **options)
        page = Page((tmp_path / "page.html").read_text("utf-8"))
        page.entry = entry
        return page

    return write


@pytest.fixture
def true_model():
    """The model that made a scene, or only some rows of it."""

    def build(scene, rows=slice(None), names=None):
        level = {"offset" if scene.modality == "fluorescence" else "white": scene.baseline}
        nm = scene.image.coords.get("wavelength")
        names = names or scene.names[rows]
        return Model.from_spectra(scene.spectra[rows], scene.modality, names=names, wavelengths=nm, **level)

    return build
