"""Levels, regions, masks and glass."""

import json
import pickle
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dyesplit
from dyesplit import Flag, InputError, Model
from dyesplit.cli import main
from dyesplit.inputs.masks import checked_mask
from dyesplit.io.formats import tiff
from dyesplit.io.selection import Selection
from dyesplit.sample.masks import Layer, LazyMask, touched_tiles

MODEL = Model.from_stains("H-DAB", white=240)
RUN = ["brightfield", "--stains", "H-DAB", "--no-report"]


@pytest.fixture(params=["in memory", "lazy"])
def slide(request, write_slide):
    if request.param == "lazy":
        request.getfixturevalue("as_if_large")
    return write_slide()


def test_a_region_of_a_level_has_the_stored_pixels_and_their_size(slide):
    image = dyesplit.read(slide, level=1, region=(66, 32, 190, 9000))
    np.testing.assert_array_equal(
        image.transpose("y", "x", "band"), tifffile.imread(slide, level=1)[8:, 16:64]
    )
    assert image.attrs["pixel_size_um"] == pytest.approx(2)
    assert "level 1" in image.attrs["notes"][0] and "66,32,190,352" in image.attrs["notes"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"level": 3}, "from 0 to 2"),
        ({"level": -1}, "no level"),
        ({"level": 1.0}, "no level"),
        ({"region": (600, 0, 10, 10)}, "no pixel"),
        ({"region": (0, 0, -5, 10)}, "no pixel"),
        ({"region": "1234"}, "x, y, width and height"),
        ({"region": (0, 0, np.nan, 1)}, "x, y, width and height"),
    ],
)
def test_a_part_that_is_not_there_is_refused(write_slide, options, words):
    with pytest.raises(InputError, match=words):
        dyesplit.read(write_slide(), **options)


@pytest.mark.parametrize("part", [{}, {"level": 1}, {"level": 1, "region": (32, 16, 300, 200)}])
def test_outlines_and_labels_of_the_full_image_mean_the_same_in_any_part(slide, box, part):
    labels = np.zeros((384, 512), np.uint8)
    labels[48:112, 80:208] = 1
    result = MODEL.apply(dyesplit.read(slide, **part))
    densities = np.log10(240 / tifffile.imread(slide)[48:112, 80:208])
    amounts = densities @ np.linalg.pinv(MODEL.spectra)
    for regions in (labels, [box(80, 48, 128, 64)]):
        rows = result.measure(regions).dropna(subset="region")
        assert rows["area_um2"].tolist() == pytest.approx((amounts > 0.2).sum(axis=(0, 1)) / 4)
        assert rows[["centroid_x", "centroid_y"]].values.tolist() == [[143.5, 79.5]] * 2


@pytest.mark.parametrize("part", [{}, {"level": 1}, {"region": (100, 50, 200, 150)}])
@pytest.mark.parametrize("form", ["level 0", "level 1", "level 2", "array", "dask", "geojson", "folder"])
def test_a_mask_in_any_form_marks_the_same_pixels(slide, box, part, form):
    full = np.zeros((384, 512), np.uint8)
    full[48:160, 80:208], full[64:96, 128:144] = 255, 0
    mask = {
        "array": full[::4, ::4],
        "dask": da.from_array(full),
        "geojson": "mask.geojson",
        "folder": "masks",
    }
    Path("masks").mkdir()
    for path in ("mask.geojson", "masks/slide.tif.geojson"):
        outlines = [box(80, 48, 100, 112), box(150, 48, 58, 112), box(128, 64, 16, 32, "Ignore*")]
        Path(path).write_text(json.dumps(outlines))
    for level in range(3):
        mask[f"level {level}"] = f"mask{level}.tif"
        tifffile.imwrite(
            f"mask{level}.tif", full[:: 4**level, :: 4**level], tile=(16, 16), compression="zlib"
        )
    result = MODEL.apply(dyesplit.read(slide, **part), mask=mask[form])
    expected = full[::4, ::4] if "level" in part else full[50:200, 100:300] if part else full
    np.testing.assert_array_equal(result.flags == Flag.MASKED.value, expected == 0)
    np.testing.assert_array_equal(
        result.isel(y=slice(3, 60, 2), x=[30, 25]).mask, expected[3:60:2, [30, 25]] > 0
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result.mask)), expected > 0)
    assert result.measure()["pixels"][0] == np.count_nonzero(expected)


def test_a_lazy_mask_serves_a_fit_and_denoising_as_an_array_does(write_slide, as_if_large, box, monkeypatch):
    monkeypatch.setattr("dyesplit.sample.drawing.RGB_PIXELS", 1000)
    full = np.zeros((384, 512), bool)
    full[40:150, 70:200] = True
    lazy, plain = (
        dyesplit.unmix(write_slide(), "brightfield", n_dyes=2, method="sca", mask=mask, denoise=True)
        for mask in ([box(70, 40, 130, 110)], full)
    )
    assert isinstance(lazy.mask, LazyMask)
    np.testing.assert_array_equal(lazy.maps, plain.maps)


def test_a_mask_of_another_image_is_refused(write_slide, box):
    slide = dyesplit.read(write_slide())
    for mask in (np.ones((96, 96)), np.ones((128, 96)), np.ones((768, 1024)), np.ones(3)):
        with pytest.raises(InputError, match="the mask is"):
            MODEL.apply(slide, mask=mask)
    with pytest.raises(InputError, match=r"of the image's size$"):  # a field with no pyramid
        MODEL.apply(slide.values, mask=np.ones((96, 128)))
    with pytest.raises(InputError, match="no outline"):
        MODEL.apply(slide, mask=[box(900, 0, 10, 10)])


def test_a_huge_slides_mask_is_never_whole(box):
    image = xr.DataArray(da.zeros((3, 30_000, 40_000), np.uint8, chunks=10_000), dims=("band", "y", "x"))
    small = np.zeros((300, 400), bool)
    small[100:200, 100:300] = True
    tracemalloc.start()
    for given_mask in (small, [box(10_000, 10_000, 20_000, 10_000)]):
        mask = checked_mask(given_mask, image)
        assert touched_tiles(mask, 100, 100).sum() == small.sum()
        assert mask[9_990:10_010, 29_995:30_020].sum() == 10 * 5
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


@given(st.integers(0, 99), st.integers(1, 9), st.integers(1, 9), st.slices(30), st.slices(50))
def test_a_lazy_mask_acts_as_the_array_that_it_stands_for(seed, height, width, rows, columns):
    rng = np.random.default_rng(seed)
    source, ys, xs = rng.random((5000, 20)) < 0.1, np.sort(rng.integers(5000, size=30)), np.arange(50) // 3
    mask, whole = LazyMask((Layer(source, ys, xs),)), source[np.ix_(ys, xs)]
    np.testing.assert_array_equal(mask[rows, columns], whole[rows, columns])
    tiles = [
        [whole[y : y + height, x : x + width].any() for x in range(0, 50, width)]
        for y in range(0, 30, height)
    ]
    np.testing.assert_array_equal(touched_tiles(mask, height, width), tiles)


def test_the_tissue_mask_keeps_all_stain_and_drops_most_glass(slide):
    mask = np.asarray(dyesplit.tissue_mask(slide))
    assert mask[32:160, 64:256].all() and not mask[224:].any() and not mask[:, 320:].any()
    within = np.indices(mask.shape)[1] < 100
    np.testing.assert_array_equal(dyesplit.tissue_mask(slide, within=within), mask & within)


@pytest.mark.parametrize("is_smear", [False, True])
def test_the_tissue_mask_keeps_faint_tissue_and_specks_only_if_they_are_the_specimen(is_smear):
    image = np.random.default_rng(0).normal(240, 3, (3, 500, 700))
    image[:, 125:131, 253:259] *= 10**-0.5
    image[1, 300:, 450:] *= 10**-0.03
    if is_smear:
        image[:, 200:, :400] *= np.where((np.indices((300, 400)) % 160 < 6).all(axis=0), 0.3, 1)
    image[:, :96, 512:] = 0  # not scanned
    mask = dyesplit.tissue_mask(image.round().clip(0, 255).astype(np.uint8))
    assert mask[300:, 450:].all() and not mask[:60].any()
    assert (mask[125:131, 253:259] == is_smear).all()


def test_chunks_of_glass_are_not_read(write_slide, as_if_large, monkeypatch):
    slide, sizes, read = write_slide(), [], Selection.read
    result = MODEL.apply(slide, mask=dyesplit.tissue_mask(slide))
    monkeypatch.setattr(Selection, "read", lambda self: sizes.append(self.shape) or read(self))
    result.save("out", exact=True)
    assert (result.flags.data.npartitions, len(sizes)) == (12, 6)
    np.testing.assert_array_equal(tifffile.imread("out/slide.ome.tif"), result.maps)
    np.testing.assert_array_equal(tifffile.imread("out/slide.ome.tif", series=1), result.flags)


def test_skipping_glass_changes_no_area(slide):
    assert main([*RUN, slide, "-o", "all"]) == main([*RUN, slide, "-o", "some", "--skip-glass"]) == 0
    everything, some = pd.read_csv("all/summary.csv"), pd.read_csv("some/summary.csv")
    columns = ["area_pixels", "tissue_pixels", "stained_pixels", "h_score"]
    pd.testing.assert_frame_equal(some[columns], everything[columns])
    assert some["pixels"][0] < 0.4 * everything["pixels"][0]
    assert tifffile.imread("some/slide.ome.tif", series=1)[-1, -1] == Flag.MASKED


def test_each_slide_takes_its_mask_from_a_folder(write_slide, box, capsys):
    Path("masks").mkdir()
    for name, width in ("a", 100), ("b", 200):
        Path(f"masks/{name}.geojson").write_text(json.dumps(box(0, 0, width, 100)))
    run = [
        *RUN,
        *(write_slide(f"{name}.tif") for name in "abc"),
        "--mask",
        "masks",
        "--level",
        "1",
        "-o",
        "out",
    ]
    assert main(run) == 1
    assert "no mask called c" in capsys.readouterr().err
    Path("masks/c.geojson").write_text(json.dumps(box(0, 0, 300, 100)))
    assert main(run) == 0
    assert pd.read_csv("out/summary.csv")["pixels"][::2].tolist() == [625, 1250, 1875]
    Path("masks/a.geojson").write_text(json.dumps(box(0, 0, 60, 100)))
    assert main(run) == 1
    assert "has changed" in capsys.readouterr().err
    assert main([*run, "--region", "0,0,200,200"]) == 1
    assert "region was not given" in capsys.readouterr().err


def test_a_white_image_of_the_full_field_evens_out_a_region():
    light = np.linspace(150, 250, 64, dtype=np.float32) * np.ones((3, 48, 1), np.float32)
    np.save("field.npy", light * 10 ** -(0.5 * MODEL.spectra[1, :, None, None]))
    maps = MODEL.apply(dyesplit.read("field.npy", region=(40, 8, 20, 20)), white=light).maps
    np.testing.assert_allclose(maps.sel(component="DAB"), 0.5, atol=1e-3)


def test_a_region_without_glass_has_the_white_level_of_its_slide(write_slide):
    slide = write_slide(positive=1, white=215)
    assert main([*RUN, slide, "--region", "68,36,8,8", "-o", "out"]) == 0
    assert pd.read_csv("out/summary.csv")["mean"].tolist() == pytest.approx([0, 0.546], abs=0.01)


def test_a_large_mask_in_one_piece_is_decoded_once(write_slide, as_if_large, monkeypatch):
    tifffile.imwrite("mask.tif", np.tri(384, 512, dtype=np.uint8), compression="zlib", rowsperstrip=384)
    mask, calls, copy = checked_mask("mask.tif", dyesplit.read(write_slide())), [], tiff._Segments.__call__
    monkeypatch.setattr(tiff._Segments, "__call__", lambda *arguments: calls.append(copy(*arguments)))
    np.testing.assert_array_equal(mask, np.tri(384, 512))
    assert len(calls) == 1


def test_a_lazy_slides_report_shows_its_mask(write_slide, as_if_large, monkeypatch):
    monkeypatch.setattr("dyesplit.report.preview.LONGEST", 100)  # so that it also has close-ups
    run = ["brightfield", write_slide(), "--stains", "H-DAB", "--skip-glass", "--region", "8,8,500,370"]
    assert main([*run, "--no-maps", "--qupath-units", "-o", "out"]) == 0
    assert "masked" in Path("out/slide.html").read_text("utf-8")
