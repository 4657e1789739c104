"""A colour camera's frame whose light falls off, with no image of blank glass."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import dyesplit
from dyesplit import Model, simulate
from dyesplit.cli import main
from dyesplit.inputs.evening import evened
from dyesplit.report.methods_text import methods_text

pytestmark = pytest.mark.filterwarnings("error")

B = "brightfield"


def tile(stains="H-DAB", **options):
    return simulate.scanned_tile(stains=[stains], size=384, **options).image


def dimmed(image, corners=0.7, axis=(0.45, 0.56)):
    """By the cosine to the fourth power, which leaves that share of the light in the corners."""
    height, width = image.shape[-2:]
    y, x = np.ogrid[:height, :width]
    square = 4 * ((y - axis[0] * height) ** 2 + (x - axis[1] * width) ** 2) / (height**2 + width**2)
    return image.copy(data=(image.values / (1 + (corners**-0.5 - 1) * square) ** 2).round().astype("u1"))


def means(result):
    return result.measure()["mean"].to_numpy()


@pytest.mark.parametrize("corners", [0.85, 0.6])
@pytest.mark.parametrize(("stains", "glass"), [("H-DAB", True), ("H&E", True), ("H&E", False)])
def test_amounts_are_those_under_even_light(stains, glass, corners):
    even = tile(stains, glass=glass, strength=0.5)
    expected, result = (dyesplit.unmix(each, B, dyes=stains) for each in (even, dimmed(even, corners)))
    assert means(result) == pytest.approx(means(expected), rel=0.06)
    assert "evened out" in result.notes[0]
    assert "fall-off" in methods_text(result)
    assert "fall-off" not in methods_text(expected)


@pytest.mark.parametrize("stains", ["H-DAB", "H&E", "Masson trichrome"])
def test_an_evenly_lit_frame_is_left_alone(stains):
    for seed in range(4):
        image = tile(stains, seed=seed, glass=bool(seed % 2))
        assert evened(image) is image


def test_stain_that_thickens_towards_the_corners_is_not_taken_for_light():
    image = tile("H&E", glass=False)
    square = np.sum((np.indices(image.shape[1:]) / 192 - 1) ** 2, axis=0) / 2
    thickened = image.copy(data=(243 * (image.values / 243) ** (0.5 + 1.5 * square)).round().astype("u1"))
    assert evened(thickened).attrs.get("light_lost", 0) < 0.03


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.floats(0.5, 0.85), st.floats(0.35, 0.65), st.floats(0.35, 0.65))
def test_evening_gives_back_the_pixels(corners, y, x):
    image = tile()
    restored = evened(dimmed(image, corners, (y, x)))
    assert restored.dtype == image.dtype
    assert np.abs(restored.values - image.values.astype(float)).mean() < 2.5
    assert evened(restored) is restored


@pytest.mark.parametrize(("dtype", "scale"), [("u2", 16), ("u2", 257), ("f4", 1 / 255)])
def test_the_scale_of_the_values_does_not_matter(dtype, scale):
    image = dimmed(tile())
    restored = evened((image.astype(float) * scale).astype(dtype))
    assert np.abs(restored.values / scale - evened(image).values).max() < 1


def test_lazy_images_and_stacks_get_the_same_pixels():
    image = dimmed(tile())
    stack = image.expand_dims(z=2, axis=1)
    for each in (stack.copy(), stack.chunk(z=1, y=100, x=250)):
        assert bool(evened(each).chunks) == bool(each.chunks)
        assert (evened(each).values == evened(image).values[:, None]).all()


def test_missing_and_infinite_pixels_stay_flagged():
    image = dimmed(tile()).astype("f4")
    image[:, :20, :20], image[1, -1, -1] = np.nan, np.inf
    result = dyesplit.unmix(image, B, dyes="H-DAB")
    assert result.image.attrs["light_lost"] > 0.25
    assert np.count_nonzero(result.flags) == 401


def test_every_way_in_evens_the_light_unless_white_is_given(tmp_path):
    even, model = tile(strength=0.5), Model.from_stains("H-DAB")
    image = dimmed(even)
    assert means(model.apply(image)) == pytest.approx(means(model.apply(even)), rel=0.06)
    Image.fromarray(np.moveaxis(image.values, 0, -1)).save(tmp_path / "frame.png")
    assert not main([B, str(tmp_path / "frame.png"), "--stains", "H-DAB", "-o", str(tmp_path / "out")])
    summary = pd.read_csv(tmp_path / "out/summary.csv")
    assert summary["mean"].to_numpy() == pytest.approx(means(model.apply(image)), rel=1e-3)
    for result in (
        model.apply(image, white=243),
        Model.from_stains("H-DAB", white=243).apply(image),
        dyesplit.fit(image, B, white=243).apply(image),
        dyesplit.unmix(image, B, white=243),
    ):
        assert (result.image.values == image.values).all()


@pytest.mark.parametrize("fill", [16, 128, 250, (40, 60, 90)])
def test_a_flat_border_stays_a_border(fill):
    framed = np.broadcast_to(np.reshape(fill, (-1, 1, 1)), (3, 432, 432)).astype("u1")
    framed[:, 24:-24, 24:-24] = dimmed(tile(), 0.9)
    flags = Model.from_stains("H-DAB").apply(framed, band_axis=0).flags
    assert np.all(flags[:20] == dyesplit.Flag.OUTSIDE)


@pytest.mark.parametrize("side", [120, 320])
def test_a_region_has_the_amounts_that_it_has_in_the_whole_frame(tmp_path, side):
    image = dimmed(tile())
    Image.fromarray(np.moveaxis(image.values, 0, -1)).save(tmp_path / "frame.png")
    options = ["--stains", "H-DAB", "--region", f"0,0,{side},{side}", "-o", str(tmp_path / "out")]
    assert not main([B, str(tmp_path / "frame.png"), *options])
    expected = Model.from_stains("H-DAB").apply(image).maps[:, :side, :side]
    np.testing.assert_allclose(dyesplit.read(tmp_path / "out/frame.ome.tif"), expected, atol=2e-3)


def test_a_region_is_not_evened_for_a_model_that_was_given_its_white(tmp_path):
    image, model = dimmed(tile()), Model.from_stains("H-DAB", white=243)
    Image.fromarray(np.moveaxis(image.values, 0, -1)).save(frame := tmp_path / "frame.png")
    model.save(saved := tmp_path / "model.json")
    assert not main(["apply", str(saved), str(frame), "--region", "0,0,320,320", "-o", str(tmp_path / "out")])
    expected = model.apply(image).maps[:, :320, :320]
    np.testing.assert_allclose(dyesplit.read(tmp_path / "out/frame.ome.tif"), expected, atol=2e-3)


def test_a_saved_model_evens_the_light_only_if_its_fit_did(tmp_path):
    image, path = dimmed(tile()), tmp_path / "model.json"
    dyesplit.fit(image, B).save(path)
    assert Model.load(path).apply(image).image.attrs["light_lost"] > 0.25
    saved = json.loads(path.read_text())
    del saved["origin"]["evens_light"]
    path.write_text(json.dumps(saved))
    assert (Model.load(path).apply(image).image.values == image.values).all()


def test_real_frames_from_one_camera_show_one_loss(data):
    frames = [dyesplit.read(path) for path in sorted(data.glob("ordinary/ki67/glioma?.png"))]
    lost = [evened(frame).attrs["light_lost"] for frame in frames]
    assert len(lost) == 5
    assert 0.05 < min(lost) <= max(lost) < 0.1
