"""The steps along x, y, z and t, from each format, through a result, and into the files of maps."""

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
import yaozarrs
import zarr
from pylibCZIrw import czi

from dyesplit import Model, read
from dyesplit.cli import main
from dyesplit.io.spacing import Spacing
from dyesplit.stream.writing import write_maps

STACK = np.random.default_rng(0).integers(1, 250, (4, 5, 2, 12, 16), np.uint8)  # t, z, band, y, x
STEPS = {"x": 0.2, "y": 0.25, "z": 1.5, "t": 30}
ATTRS = {"pixel_size_um": 0.2, "pixel_size_y_um": 0.25, "z_step_um": 1.5, "time_step_s": 30}
OME = {"axes": "TZCYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.25}
OME |= {"PhysicalSizeZ": 1500, "PhysicalSizeZUnit": "nm"}
STAMPS = {"DeltaT": np.repeat([0, 30e3, 60e3, 99e3], 10).tolist(), "DeltaTUnit": ["ms"] * 40}
IMAGEJ = {"axes": "TZCYX", "unit": "micron", "spacing": 1.5, "finterval": 0.5, "tunit": "min"}


def steps(image):
    return Spacing.of(image).steps


def solved(image):
    return Model.from_spectra(np.eye(2), "fluorescence").apply(image)


@pytest.fixture(scope="module")
def result():
    return solved(xr.DataArray(STACK, dims=("t", "z", "band", "y", "x"), attrs=ATTRS))


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": OME | {"TimeIncrement": 0.5, "TimeIncrementUnit": "min"}},
        {"ome": True, "metadata": OME | {"Plane": STAMPS}},
        {"imagej": True, "resolution": (5, 4), "metadata": IMAGEJ},
    ],
)
def test_tiff_dialects(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    attrs = read(tmp_path / "a.tif").attrs
    assert {name: attrs[name] for name in ATTRS} == pytest.approx(ATTRS)
    assert "time_step_s" not in read(tmp_path / "a.tif", band_axis="t").attrs


def test_czi(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for z, channel in np.ndindex(5, 2):
            file.write(STACK[0, z, channel, ..., None], plane={"C": channel, "Z": z})
        file.write_metadata(scale_x=2e-7, scale_y=2.5e-7, scale_z=1.5e-6)
    assert steps(read(tmp_path / "a.czi")) == pytest.approx({"x": 0.2, "y": 0.25, "z": 1.5})


def test_the_rows_of_an_xz_scan_are_a_z_step_apart(tmp_path):
    array = zarr.open_group(tmp_path / "a.zarr", mode="w")
    array.create_array("0", data=STACK[0, 0])
    axes = [{"name": name, "unit": "micrometer"} for name in "czx"]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1.5, 0.2]}]}
    array.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [dataset]}]}
    assert steps(read(tmp_path / "a.zarr")) == {"x": 0.2, "y": 1.5}


@pytest.mark.parametrize(
    ("name", "series", "z", "t"),
    [("lif/wavelength_sweep.lif", 2, 0.5002, 80.91), ("nd2/cluster.nd2", 0, 0.5, 10.648)],
)
def test_real_stacks_match_bio_formats(data, name, series, z, t):
    attrs = read(data / "formats" / name, series).attrs
    assert (attrs["z_step_um"], attrs["time_step_s"]) == pytest.approx((z, t), 1e-3)
    assert "pixel_size_y_um" not in attrs


@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
@pytest.mark.parametrize(
    ("indexers", "expected"),
    [
        ({}, STEPS),
        ({"y": np.s_[::2], "z": np.s_[::-2], "t": [0, 3]}, {"x": 0.2, "y": 0.5, "z": 3, "t": 90}),
        ({"x": np.s_[1::5], "y": np.s_[::4], "z": 2}, {"x": 1, "y": 1, "t": 30}),
        ({"z": [0, 1, 4], "t": np.array([True, False, True, False]), "y": 3}, {"x": 0.2, "y": 0.25, "t": 60}),
    ],
)
def test_a_selection_is_saved_with_its_own_steps(tmp_path, result, suffix, indexers, expected):
    part, path = result.isel(**indexers), tmp_path / f"a{suffix}"
    write_maps(path, part.maps, part.flags, colours=part.model.colours, units="counts")
    for image in (part.image, part.maps, part.flags, part.residual, read(path)):
        assert steps(image) == pytest.approx(expected)
    assert steps(result.maps) == STEPS and part.maps.attrs["units"] == result.units
    if suffix == ".ome.zarr":
        yaozarrs.validate_zarr_store(str(path))


def test_uneven_rows_have_no_area(result):
    assert Spacing.of(result.maps).pixel_area_um2 == 0.05
    assert Spacing.of(result.isel(y=[0, 1, 5]).maps).pixel_area_um2 is None


@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
def test_positions_that_are_folded_into_time_have_no_time_step(tmp_path, result, suffix):
    maps, flags = (each.rename(z="position") for each in (result.maps, result.flags))
    write_maps(tmp_path / f"a{suffix}", maps, flags, colours=result.model.colours, units="counts")
    assert steps(read(tmp_path / f"a{suffix}")) == {"x": 0.2, "y": 0.25}


def test_the_commands_areas_use_both_pixel_sizes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.ome.tif", STACK, metadata=OME | {"TimeIncrement": 30})
    Model.from_spectra(np.eye(2), "fluorescence").save("model.json")
    assert main(["apply", "model.json", "a.ome.tif", "--threshold", "0", "-o", "out"]) == 0
    rows = pd.read_csv("out/summary.csv")
    assert rows["area_pixels"].all()
    np.testing.assert_allclose(rows["area_um2"], rows["area_pixels"] * 0.2 * 0.25)
    assert steps(read("out/a.ome.tif")) == STEPS


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda image: image[:, ::2, ::-2, 1::3, ::4], {"t": 60, "z": 3, "y": 0.75, "x": 0.8}),
        (lambda image: image[..., ::2], STEPS | {"x": 0.4}),
        (lambda image: image[..., 3:9, 5:6], STEPS),
        (lambda image: image.coarsen(y=2, x=2).mean(), STEPS | {"y": 0.5, "x": 0.4}),
        (lambda image: image.isel(t=[0, 1, 3], z=2), {"y": 0.25, "x": 0.2}),
        (lambda image: image[..., ::2].assign_attrs(pixel_size_um=0.4), STEPS | {"x": 0.4}),
        (lambda image: image.assign_attrs(pixel_size_um=7), STEPS | {"x": 7}),
        (lambda image: solved(image[..., ::2]).image[..., ::2], STEPS | {"x": 0.8}),
    ],
)
def test_the_spacing_follows_the_users_own_slicing(tmp_path, change, expected):
    tifffile.imwrite(tmp_path / "a.tif", STACK, ome=True, metadata=OME | {"TimeIncrement": 30})
    result = solved(change(read(tmp_path / "a.tif")))
    assert Spacing.stated_by(result.maps).steps == pytest.approx(expected)
    assert result.image.attrs["pixel_size_um"] == pytest.approx(expected["x"])
    row = result.measure(threshold=1).iloc[0]
    assert row["area_um2"] == pytest.approx(row["area_pixels"] * expected["x"] * expected["y"])
