"""MRXS and DICOM slides, written here from the formats' descriptions."""

import pickle
import shutil
import struct
import sys
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest

import dyesplit
from dyesplit import Flag, InputError, Model, limits, simulate
from dyesplit.cli import main
from dyesplit.io import image_paths, list_series

pytest.importorskip("openslide")
pydicom = pytest.importorskip("pydicom")

TILE = 64


@pytest.fixture(scope="module")
def rgb():
    return simulate.rgb_slide(size=384).image.transpose("y", "x", "band").values[:256]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tiles(level):
    padded = np.pad(level, [(0, -level.shape[0] % TILE), (0, -level.shape[1] % TILE), (0, 0)])
    places = product(range(0, len(padded), TILE), range(0, padded.shape[1], TILE))
    return {(y // TILE, x // TILE): padded[y : y + TILE, x : x + TILE].copy() for y, x in places}


def write_mrxs(name, rgb, kind="BRIGHTFIELD", unscanned=()):
    """Two levels of PNG tiles, two tiles from the top and left of a larger slide."""
    rgb = np.pad(rgb, [(2 * TILE, 0), (2 * TILE, 0), (0, 0)])
    down, across = len(rgb) // TILE, rgb.shape[1] // TILE
    data, pages = b"", []
    for step in (1, 2):
        pages.append(b"")
        for (row, column), tile in tiles(rgb[::step, ::step]).items():
            if min(row, column) * step >= 2 and (step > 1 or (row - 2, column - 2) not in unscanned):
                png = imagecodecs.png_encode(tile)
                pages[-1] += struct.pack("<4i", (row * across + column) * step, len(data), len(png), 0)
                data += png
    head = b"01.02slide"
    index, at = b"", len(head) + 16
    starts = []
    for page in pages:
        starts.append(at + len(index))
        index += struct.pack("<4i", 0, starts[-1] + 8, len(page) // 16, 0) + page
    ini = f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID=slide\nSLIDE_TYPE=SLIDE_TYPE_{kind}\n"
    ini += f"IMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}\nOBJECTIVE_MAGNIFICATION=20\n"
    ini += (
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=0\nINDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\n"
    )
    ini += "HIER_0_COUNT=2\nHIER_0_VAL_0_SECTION=L0\nHIER_0_VAL_1_SECTION=L1\n"
    ini += "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
    for level in (0, 1):
        ini += f"[L{level}]\nIMAGE_CONCAT_FACTOR={level}\nOVERLAP_X=0\nOVERLAP_Y=0\nIMAGE_FORMAT=PNG\n"
        ini += f"MICROMETER_PER_PIXEL_X={0.25 * 2**level}\nMICROMETER_PER_PIXEL_Y={0.25 * 2**level}\n"
        ini += f"IMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH={TILE}\nDIGITIZER_HEIGHT={TILE}\n"
    Path(name).mkdir(parents=True)
    Path(name, "Slidedat.ini").write_text(ini)
    Path(name, "Index.dat").write_bytes(head + struct.pack("<4i", len(head) + 8, 0, *starts) + index)
    Path(name, "Data0000.dat").write_bytes(data)
    Path(f"{name}.mrxs").write_bytes(imagecodecs.jpeg8_encode(rgb[::8, ::8].copy()))
    return Path(f"{name}.mrxs")


def write_dicom(name, rgb, prefix=""):
    """A file of uncompressed tiles for each of two levels."""
    Path(name).mkdir(parents=True, exist_ok=True)
    series = pydicom.uid.generate_uid()
    for number, step in enumerate((1, 2)):
        level, file = rgb[::step, ::step], pydicom.Dataset()
        measures, group = pydicom.Dataset(), pydicom.Dataset()
        measures.PixelSpacing, group.PixelMeasuresSequence = [0.00025 * step] * 2, [measures]
        file.update(
            {
                "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
                "SOPInstanceUID": pydicom.uid.generate_uid(),
                "SeriesInstanceUID": series,
                "ImageType": ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED" if number else "NONE"],
                "DimensionOrganizationType": "TILED_FULL",
                "SharedFunctionalGroupsSequence": [group],
                "TotalPixelMatrixRows": len(level),
                "TotalPixelMatrixColumns": level.shape[1],
                "TotalPixelMatrixFocalPlanes": 1,
            }
        )
        file.set_pixel_data(np.array([*tiles(level).values()]), "RGB", 8, generate_instance_uid=False)
        file.save_as(Path(name, f"{prefix}000{number}.dcm"), enforce_file_format=True)
    return Path(name)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("write", [write_mrxs, write_dicom])
def test_a_slide_gives_its_pixels_levels_and_pixel_size(rgb, write, is_lazy, monkeypatch):
    monkeypatch.setattr(limits, "EAGER_BYTES", 1000 if is_lazy else 2**27)
    path = write("a", rgb)
    image = pickle.loads(pickle.dumps(dyesplit.read(path)))
    np.testing.assert_array_equal(image.transpose("y", "x", "band"), rgb)
    np.testing.assert_array_equal(
        image[1:, 7::5, 250:270].transpose("y", "x", "band"), rgb[7::5, 250:270, 1:]
    )
    assert (image.name, image.attrs["pixel_size_um"], list_series(path)[0].levels) == ("a", 0.25, 2)
    part = dyesplit.read(path, level=1, region=(100, 20, 200, 100))
    np.testing.assert_array_equal(part.transpose("y", "x", "band"), rgb[20:120:2, 100:300:2])


def test_what_was_not_scanned_is_outside_and_not_glass(rgb):
    flags = Model.from_stains("H&E").apply(write_mrxs("a", rgb, unscanned=[(1, 2)])).flags.values
    assert (flags[64:128, 128:192] == Flag.OUTSIDE).all() and np.count_nonzero(flags == Flag.OUTSIDE) == 64**2


def test_a_batch_takes_each_slide_once(rgb):
    expected = [write_mrxs("all/a", rgb), write_dicom("all/left", rgb), write_dicom("all/right", rgb)]
    assert image_paths(["all"]) == image_paths(sorted(Path("all").iterdir())) == expected
    write_dicom("mixed", rgb, "b"), write_dicom("mixed", rgb, "c")
    assert [path.name for path in image_paths(["mixed"])] == ["b0000.dcm", "c0000.dcm"]
    assert main(["brightfield", "all", "mixed", "--stains", "H&E", "--no-report", "-o", "out"]) == 0
    table = pd.read_csv("out/summary.csv").query("component == 'eosin'")
    assert table["image"].tolist() == ["a", "left", "right", "b0000", "c0000"]
    assert table["total"].nunique() == 1


def test_what_cannot_be_read_is_refused_in_one_line(rgb):
    with pytest.raises(InputError, match="fluorescence MRXS"):
        dyesplit.read(write_mrxs("a", rgb, "FLUORESCENCE"))
    shutil.rmtree("a")
    with pytest.raises(InputError, match="keep its folder a beside it"):
        dyesplit.read("a.mrxs")
    Path("b.dcm").write_bytes(b"no image" * 50)
    with pytest.raises(InputError, match="whole-slide"):
        dyesplit.read(*image_paths(["b.dcm"]))
    for path, file in (
        (write_mrxs("c", rgb), Path("c/Data0000.dat")),
        (write_dicom("d", rgb), Path("d/0000.dcm")),
    ):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        with pytest.raises(InputError, match=r"truncated|copy all its files"):
            dyesplit.read(path)


def test_a_missing_extra_is_named(rgb, monkeypatch):
    path = write_mrxs("a", rgb)
    monkeypatch.setitem(sys.modules, "openslide", None)
    monkeypatch.delitem(sys.modules, "dyesplit.io.formats.slide", raising=False)
    with pytest.raises(InputError, match=r"dyesplit\[openslide\]"):
        dyesplit.read(path)
