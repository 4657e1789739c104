"""Our OME-TIFF as Fiji and QuPath see it: through Bio-Formats, whose jar DYESPLIT_BIOFORMATS names."""

import os
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from dyesplit import StainMapping, simulate
from dyesplit.io.write.rounding import rounded
from dyesplit.stream.writing import write_maps

NAMES = ["\u03b1-tubulin 5 \u00b5m \u6838", 'a <b> & "c" &#181;', "two\nlines\t\x01\U0001f52c"]
ATTRS = {"pixel_size_um": 0.2, "pixel_size_y_um": 0.25, "z_step_um": 1.5, "time_step_s": 30.0}


def write(path, names, units="counts", **sizes):
    rng = np.random.default_rng(0)
    values = rng.random((len(names), *sizes.values()), np.float32)
    maps = xr.DataArray(values, {"component": names}, ("component", *sizes), attrs=ATTRS)
    flags = xr.DataArray(rng.integers(0, 4, values.shape[1:], np.uint8), dims=tuple(sizes))
    write_maps(path, maps, flags, colours=["#00ff00"] * len(names), units=units)
    return maps.values if units == "counts" else rounded(maps.values), flags.values


@pytest.fixture(scope="module")
def bioformats():
    jar = os.environ.get("DYESPLIT_BIOFORMATS")
    if not jar:
        pytest.skip("set DYESPLIT_BIOFORMATS to the path of bioformats_package.jar")

    def run(tool, *arguments):
        java = ["java", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp", jar]
        command = [*java, f"loci.formats.tools.{tool}", "-no-upgrade", *arguments]
        return subprocess.check_output(command, encoding="utf-8")

    return run


@pytest.mark.parametrize(
    ("sizes", "levels", "units"),
    [
        ({"t": 2, "z": 4, "y": 9, "x": 11}, 1, "counts"),
        ({"t": 2, "z": 2, "y": 40, "x": 2100}, 2, "optical density"),
    ],
)
def test_bio_formats_finds_the_maps_and_the_flags(bioformats, tmp_path, sizes, levels, units):
    path = tmp_path / "a.ome.tif"
    maps, flags = write(path, NAMES, units, **sizes)

    report = bioformats("ImageInfo", "-nopix", "-noflat", "-omexml", "-novalid", path)
    assert "Series count = 2" in report
    assert re.findall(r"Resolutions = (\d+)", report) == ([str(levels)] * 2 if levels > 1 else [])
    ome = ElementTree.fromstring(re.search(r"(?s)<OME .*</OME>", report)[0])
    images = ome.findall("{*}Image/{*}Pixels")
    names = [[channel.get("Name") for channel in pixels.iterfind("{*}Channel")] for pixels in images]
    assert names == [[*NAMES[:2], "two lines  \ufffd"], ["flags"]]
    for pixels in images:
        assert {axis: int(pixels.get(f"Size{axis.upper()}")) for axis in sizes} == sizes
        keys = ["PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "TimeIncrement"]
        assert [float(pixels.get(key)) for key in keys] == list(ATTRS.values())
        assert [pixels.get(f"{key}Unit") for key in keys] == ["\u00b5m"] * 3 + ["s"]

    # Each level of each image is converted as a series of its own, a plane to a file.
    bioformats("ImageConverter", path, tmp_path / "%s_%c_%t_%z.tif")
    for plane in np.ndindex(maps.shape[:3]):
        name = "_".join(map(str, plane))
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"0_{name}.tif"), maps[plane])
        if levels > 1:
            means = maps[plane].reshape(10, 4, -1, 4).mean(axis=(1, 3))
            np.testing.assert_allclose(tifffile.imread(tmp_path / f"1_{name}.tif"), means, atol=1e-3)
    for t, z in np.ndindex(flags.shape[:2]):
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"{levels}_0_{t}_{z}.tif"), flags[t, z])


@given(
    st.text(st.characters() | st.sampled_from("&#;\n\r\t\x85\ud800\uffff"), min_size=1), st.text(min_size=1)
)
def test_no_name_puts_a_character_reference_in_the_xml(tmp_path_factory, name, axis):
    path = tmp_path_factory.mktemp("names") / "a.ome.tif"
    write(path, [f"a{name}a"], **{f"_{axis}": 2}, y=3, x=4)
    xml = tifffile.tiffcomment(path)
    assert "&#" not in xml
    found = ElementTree.fromstring(xml).find(".//{*}Channel").get("Name")[1:-1]
    assert all(
        new == old for old, new in zip(name, found, strict=True) if old.isprintable() and old < "\uffff"
    )


@pytest.mark.parametrize("lossless", [False, True])
def test_bio_formats_finds_a_normalised_slides_colours_and_levels(bioformats, tmp_path, lossless):
    tile = simulate.scanned_tile(size=64).image.drop_attrs().assign_attrs(pixel_size_um=0.25)
    slide, path = xr.concat([tile.drop_vars("x", errors="ignore")] * 33, "x"), tmp_path / "a.ome.tif"
    StainMapping(np.full(3, 240), np.full(3, 245), np.eye(3)).write(slide, path, lossless=lossless)

    report = bioformats("ImageInfo", "-nopix", "-noflat", "-omexml", "-novalid", path)
    assert "Resolutions = 2" in report and "RGB = true (3)" in report
    assert 'PhysicalSizeX="0.25" PhysicalSizeXUnit="\u00b5m"' in report
    bioformats("ImageConverter", path, tmp_path / "%s.tif")
    for level in range(2):
        converted = tifffile.imread(tmp_path / f"{level}.tif").transpose(1, 2, 0)
        assert np.abs(converted.astype(int) - tifffile.imread(path, level=level)).mean() < 1
