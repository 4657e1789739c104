"""Images that are run as the wrong modality, and blank ones."""

import numpy as np
import pytest

import dyesplit
from dyesplit import Model, simulate
from dyesplit.modality import BRIGHTFIELD as B
from dyesplit.modality import FLUORESCENCE as F
from dyesplit.report.advice import Command, advice_on
from dyesplit.report.wording import Concern
from dyesplit.sample import draw
from dyesplit.sample.appearance import modality_doubt

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def images():
    return {F: simulate.channels(dyes=3, size=128).image.values, B: simulate.rgb_slide(size=128).image.values}


@pytest.mark.parametrize(("true", "said"), [(F, B), (B, F)])
def test_the_wrong_modality_is_doubted_once_until_the_zero_level_is_given(images, true, said, tmp_path):
    result = dyesplit.unmix(images[true], said, band_axis=0, n_dyes=2)
    result.model.save(tmp_path / "model.json")
    for each in (result, Model.load(tmp_path / "model.json")):
        assert not any(each.reliable) and each.verdicts[0].reason.count(f"choose {true}") == 1
    advice = advice_on(
        [Concern(result.model.modality_doubt, result.names, True)], result, Command(["a.tif"], {}, "out")
    )
    assert advice[0].command == f"dyesplit {true} a.tif -o out"
    level = {"white": images[true].max()} if said == B else {"offset": 0}
    assert not dyesplit.fit(images[true], said, band_axis=0, n_dyes=2, **level).modality_doubt
    assert not dyesplit.fit(images[true], true, band_axis=0, n_dyes=2).modality_doubt


def test_the_doubt_leaves_one_about_a_name(images):
    result = dyesplit.unmix(images[F], B, band_axis=0, dyes=["marker A", "marker B"], method="macenko")
    assert "choose fluorescence" in result.verdicts[0].reason and "=BAND" in result.verdicts[0].reason


def test_fixed_stains_doubt_fluorescence(images):
    verdict = Model.from_stains("H&E").apply(images[F], band_axis=0).verdicts[0]
    assert verdict.reliable is False and "choose fluorescence" in verdict.reason


@pytest.mark.parametrize(
    ("pattern", "true", "said", "missed"), [("fields/*.tif", F, B, 0), ("tiles/*.png", B, F, 2)]
)
def test_real_images_are_doubted_only_as_the_wrong_modality(data, pattern, true, said, missed):
    def doubt(image, modality):
        return modality_doubt(draw(image, modality), np.ones(len(image), bool), modality)

    images = [dyesplit.read(path) for path in (data / "ordinary").glob(pattern)]
    assert not any(doubt(image, true) for image in images)
    assert sum(not doubt(image, said) for image in images) <= missed < len(images)


@pytest.mark.parametrize(
    ("modality", "level", "dyes"),
    [(B, 240, {"dyes": "H&E"}), (F, 100, {"dyes": "DAPI,GFP"}), (F, 100, {"n_dyes": 2})],
)
def test_a_blank_image_is_said_to_be_blank(modality, level, dyes):
    blank = np.random.default_rng(0).normal(level, 1.5, (3, 128, 128)).round().astype("u1")
    result = dyesplit.unmix(blank, modality, band_axis=0, **dyes)
    assert result.present == (False, False)
    assert all("blank" in verdict.reason for verdict in result.verdicts)
