"""The forms of image that it takes, slides, files and refusals."""

import json
import pickle

import dask.array as da
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image

import dyesplit
from dyesplit import InputError, StainNormalizer, limits
from dyesplit.normalize import tissue


def test_each_form_comes_back_as_it_was_given(normalizer, tile, target, tmp_path):
    expected, untouched = normalizer(tile), tile.copy()
    picture = normalizer(Image.fromarray(tile))
    assert isinstance(picture, Image.Image)
    assert_array_equal(picture, expected)
    assert_array_equal(normalizer(np.stack([tile, target])), np.stack([expected, target]))
    assert_array_equal(normalizer([target[:9], tile])[1], expected)
    assert normalizer(np.empty((0, 8, 8, 3), np.uint8)).shape == (0, 8, 8, 3)
    assert_array_equal(normalizer(np.asfortranarray(tile)), expected)
    Image.fromarray(tile).save(tmp_path / "a.png")
    assert_array_equal(normalizer(tmp_path / "a.png"), expected)
    planes = normalizer(dyesplit.read(tmp_path / "a.png"))
    assert planes.dims == ("band", "y", "x")
    assert_array_equal(planes.transpose("y", "x", "band"), expected)
    assert_array_equal(normalizer(xr.DataArray(tile, dims=("y", "x", "c"))), expected)
    assert_array_equal(tile, untouched)


def test_alpha_is_kept(normalizer, tile):
    alpha = np.random.default_rng(0).integers(0, 256, tile.shape[:2], np.uint8)
    normalised = normalizer(Image.fromarray(np.dstack([tile, alpha])))
    assert_array_equal(normalised, np.dstack([normalizer(tile), alpha]))


def test_a_lazy_slide_stays_lazy_and_has_no_seams(normalizer, tile):
    normalised = normalizer(da.from_array(tile, (50, 70, 1)))
    assert isinstance(normalised, da.Array)
    assert_array_equal(normalised, normalizer(tile))


def test_a_small_biopsy_is_found_on_a_large_lazy_slide(normalizer, tile, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 0)
    slide = np.full((3200, 3200, 3), (226, 224, 230), np.uint8)
    slide[2200:2584, 300:684] = np.tile(tile, (2, 2, 1))
    tifffile.imwrite(tmp_path / "slide.tif", slide, tile=(64, 64))
    monkeypatch.setattr(tissue, "WINDOWS", (32, 64, 128, 512))
    mapping = normalizer.mapping_for(tmp_path / "slide.tif")
    assert np.abs(mapping(tile).astype(int) - normalizer(tile)).mean() < 2
    lazy = normalizer(tmp_path / "slide.tif")
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy[2200:2392, 300:492], mapping(tile))


def test_any_number_of_tiles_share_one_mapping(normalizer, tile, monkeypatch):
    monkeypatch.setattr(tissue, "MOST_POOLED", 5000)
    quarters = [tile[y : y + 96, x : x + 96] for y in (0, 96) for x in (0, 96)]
    assert len(tissue.pooled_tissue([each.transpose(2, 0, 1) for each in quarters] * 20).weight) <= 5000
    mapping = normalizer.mapping_for(iter(quarters * 20))
    assert np.abs(mapping(tile).astype(int) - normalizer(tile)).mean() < 3


def test_saved_and_pickled_ones_give_the_same_pixels(normalizer, tile, tmp_path):
    normalizer.save(tmp_path / "n.json")
    copies = [pickle.loads(pickle.dumps(each)) for each in (normalizer, normalizer.mapping_for(tile))]
    for copy in (StainNormalizer.load(tmp_path / "n.json"), *copies):
        assert_array_equal(copy(tile), normalizer(tile))
    with pytest.raises(InputError, match="already exists"):
        normalizer.save(tmp_path / "n.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "dyesplit model"}, "no normaliser"),
        ({"format_version": 2}, "upgrade"),
        ({"white": [240, None, 240]}, "white"),
        ({"strengths": [0, 1]}, "strengths"),
        ({"colours": [[0, 0, 0]] * 2}, "colours"),
        ({"names": []}, "0 stains"),
    ],
)
def test_a_damaged_file_is_refused(normalizer, tmp_path, change, message):
    (tmp_path / "n.json").write_text(json.dumps(json.loads(normalizer.to_json()) | change))
    with pytest.raises(InputError, match=message):
        StainNormalizer.load(tmp_path / "n.json")


def test_unnamed_stains_are_found_in_the_target(section, target):
    assert StainNormalizer().fit(target).names == ("hematoxylin", "eosin")
    assert StainNormalizer().fit(section("H-DAB").stained()).names == ("hematoxylin", "DAB")


def test_a_stain_may_be_given_by_its_colour(section):
    tissue, dyes = section("trichrome"), {"aniline blue": None, "my red": (0.1, 0.74, 0.67)}
    own, named = (StainNormalizer(each).fit(tissue.stained()) for each in (dyes, "trichrome"))
    assert own.names == ("aniline blue", "my red")
    assert np.abs(own(tissue.stained(0.6)).astype(int) - named(tissue.stained(0.6))).max() <= 2


@pytest.mark.parametrize(
    ("dyes", "message"),
    [
        ("hematoxilin", "did you mean hematoxylin"),
        ("H&E,DAB,PAS", "4 stains"),
        ([], "0 stains"),
        (2, "names"),
        (["eosin", "eosin Y"], "same colour"),
        ({"mine": (1, -1, 0)}, "densities"),
    ],
)
def test_unusable_stains_are_refused(dyes, message):
    with pytest.raises(InputError, match=message):
        StainNormalizer(dyes)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((8, 8), np.uint8), "shape"),
        (np.zeros((3, 8, 8), np.uint8), "blue last"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((8, 8, 3), np.uint16), "uint16"),
        (Image.new("L", (8, 8)), "mode L"),
        (xr.DataArray(np.zeros((5, 8, 8), np.uint8), dims=("band", "y", "x")), "red, green and blue"),
        ("missing.png", "not found"),
    ],
)
def test_unusable_images_are_refused(normalizer, image, message):
    with pytest.raises(InputError, match=message):
        normalizer(image)


def test_it_needs_a_stained_target(tile):
    with pytest.raises(InputError, match=r"fit\(target\)"):
        StainNormalizer("H&E")(tile)
    for dyes in ("H&E", None):
        with pytest.raises(InputError, match="target"):
            StainNormalizer(dyes).fit(np.random.default_rng(0).normal(240, 1, (64, 64, 3)).astype(np.uint8))


def test_a_file_with_no_peak_opens(normalizer, tile, tmp_path):
    content = json.loads(normalizer.to_json())
    del content["peak"]
    (tmp_path / "n.json").write_text(json.dumps(content))
    assert_array_equal(StainNormalizer.load(tmp_path / "n.json")(tile), normalizer(tile))
