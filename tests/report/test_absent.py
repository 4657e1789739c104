"""Absent dyes, and many dyes, in the report."""

from dataclasses import replace

import numpy as np
import pytest

from dyesplit import Model, report, simulate
from dyesplit.model.model import Settled

pytestmark = pytest.mark.filterwarnings("error")


def lacking(true_model, present, is_sure=True):
    """The result on an image that has only some of a model's three dyes, and noise."""
    scene = simulate.cells(dyes=["DAPI", "AF488", "AF555"], size=64)
    model = true_model(scene, slice(3))
    verdicts = [
        replace(each, reliable=is_sure or there) for each, there in zip(model.verdicts, present, strict=True)
    ]
    model = replace(
        model, components=replace(model.components, present=present), judge=Settled(tuple(verdicts))
    )
    light = np.tensordot(scene.spectra[:3].T * present, scene.maps[:3], 1)
    return model.apply(np.random.default_rng(0).normal(light + 100, 20), band_axis=0, offset=100)


@pytest.mark.parametrize("present", [(True, False, True), (False, False, False)])
def test_an_absent_dyes_noise_stays_dark(true_model, pictures_of, present):
    pictures = pictures_of(lacking(true_model, present))
    assert pictures.preview.maps[1].max() > 20
    picture = pictures.map(1)
    assert picture.title.endswith("(absent)") and np.quantile(picture.pixels, 0.99) < 30
    assert picture.title not in dict(pictures.after().key)


@pytest.mark.parametrize("is_sure", [True, False])
def test_the_page_says_what_is_absent(true_model, written, is_sure):
    result = lacking(true_model, (True, False, True), is_sure)
    page, name = written(result), result.names[1]
    assert "Found 2 dyes" in page.text and f"Absent: {name}." in page.text and f"{name} (absent)" in page.text
    assert (f"{name} ? absent" in page.text) != is_sure
    assert page.entry.status == ("reliable" if is_sure else "doubtful")


def test_48_dyes_do_not_add_up_to_white(pictures_of, tmp_path):
    maps = np.random.default_rng(0).uniform(0, 100, (48, 24, 24))
    result = Model.from_spectra(np.eye(48), "fluorescence").apply(maps, band_axis=0)
    assert (pictures_of(result).after().pixels.min(axis=2) > 240).mean() < 0.01
    assert report.write_report(result, tmp_path / "page.html").summary.startswith("Found 48 dyes")
