"""Axes, bands, colour, series and refusals."""

import sys

import dask.array as da
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
import xarray as xr
import zarr
from PIL import Image
from pylibCZIrw import czi

from dyesplit import InputError
from dyesplit.inputs.masks import checked_mask
from dyesplit.io import as_image, image_paths, list_series, read, read_plane
from dyesplit.stream.writing import write_maps


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, 250, shape).astype(dtype)


RGB = noise(20, 30, 3)
RGBA = np.dstack([RGB, np.full((20, 30), 255, np.uint8)])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("shape", "band_axis", "sizes"),
    [
        ((6, 20, 30), None, {"band": 6, "y": 20, "x": 30}),
        ((60, 20, 20), None, {"band": 60, "y": 20, "x": 20}),
        ((20, 30, 4), None, {"band": 4, "y": 20, "x": 30}),
        ((7, 20, 30, 3), None, {"band": 3, "z": 7, "y": 20, "x": 30}),
        ((20, 6, 30), 1, {"band": 6, "y": 20, "x": 30}),
        ((2, 7, 6, 1, 30), "-3", {"band": 6, "t": 2, "z": 7, "y": 1, "x": 30}),
    ],
)
def test_the_axes_of_an_array(shape, band_axis, sizes):
    values = noise(*shape)
    image = as_image(values, band_axis=band_axis)
    assert list(image.sizes.items()) == list(sizes.items())
    assert np.shares_memory(image.data, values)
    assert as_image(image, band_axis=band_axis).identical(image)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (noise(20, 30), {}, "one band"),
        (noise(1, 20, 30), {"band_axis": 0}, "one band"),
        (noise(5, 6, 20, 30), {}, "band_axis"),
        (noise(64, 64, 9), {}, "band_axis"),
        (noise(5, 20, 30), {"band_axis": 3}, "not an axis"),
        (noise(5, 20), {"band_axis": 0}, "band, y and x"),
        (noise(5, 0, 30), {}, "empty"),
        (noise(5, 20, 30, dtype=complex), {}, "real numbers"),
        (noise(3000, 2, 2), {"band_axis": 0}, "limit"),
        (noise(3, 20, 30), {"wavelengths": [500, 600]}, "2 wavelengths for 3 bands"),
        (noise(3, 20, 30), {"wavelengths": [0.5, 0.6, 0.7]}, "nm"),
    ],
)
def test_an_unusable_array_is_refused(values, options, words):
    with pytest.raises(InputError, match=words):
        as_image(values, **options)


def test_a_data_array_keeps_its_wavelengths_and_dims():
    values = noise(20, 30, 5, 2, dtype=">f2")
    given = xr.DataArray(values, {"wavelength": [500, 510, 520, 530, 540]}, ["Y", "X", "wavelength", "time"])
    image = as_image(given)
    assert image.dims == ("band", "t", "y", "x") and image.dtype == np.float32
    assert image["wavelength"].values.tolist() == [500, 510, 520, 530, 540]
    np.testing.assert_array_equal(image, values.transpose(2, 3, 0, 1))


def test_masked_values_become_nan():
    values = np.ma.masked_less(noise(5, 20, 30), 10)
    np.testing.assert_array_equal(np.isnan(as_image(values)), values.mask)


@pytest.mark.parametrize(
    "change", [np.asarray, da.from_array, lambda a: a / 255, lambda a: a * np.uint16(257)]
)
def test_alpha_is_dropped_from_an_array(change):
    np.testing.assert_array_equal(as_image(change(RGBA)), change(np.moveaxis(RGB, -1, 0)))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "deep.png"])
def test_alpha_is_dropped_from_a_file(name):
    scale = np.uint16(257) if "deep" in name else np.uint8(1)
    {"png": imagecodecs.imwrite, "tif": tifffile.imwrite, "npy": np.save}[name[-3:]](name, RGBA * scale)
    np.testing.assert_array_equal(read(name), np.moveaxis(RGB, -1, 0) * scale)
    np.testing.assert_array_equal(read_plane(name), RGB * scale)
    assert read(name).attrs.get("is_rgb", False) == (name != "a.npy")


@pytest.mark.parametrize("fourth", [noise(20, 30), 0])
def test_a_fourth_band_that_a_library_called_alpha_is_kept(fourth):
    values = noise(20, 30, 4)
    values[..., 3] = fourth
    tifffile.imwrite("a.tif", values, photometric="rgb")
    assert len(read("a.tif")) == 4 and "is_rgb" not in read("a.tif").attrs


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_indexed_and_grey_pictures(name):
    indexed = Image.fromarray(RGB).quantize(16)
    indexed.save(name)
    np.testing.assert_array_equal(read(name), np.transpose(np.asarray(indexed.convert("RGB")), (2, 0, 1)))
    np.testing.assert_array_equal(read_plane(name), indexed)
    np.testing.assert_array_equal(read_plane(name, use_palette=True), indexed.convert("RGB"))
    Image.fromarray(RGBA[..., 2:]).save(name)
    np.testing.assert_array_equal(read_plane(name), RGB[..., 2])
    with pytest.raises(InputError, match=f"{name} has one band"):
        as_image(name)


def test_ome_metadata():
    channels = {
        "Name": ["a <b>", "c", "T PMT"],
        "EmissionWavelength": [0.52, 0.6, 0.7],
        "EmissionWavelengthUnit": ["\u00b5m"] * 3,
        "ExcitationWavelength": [488] * 3,
    }
    metadata = {"axes": "TZCYX", "Channel": channels, "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    values = noise(2, 4, 3, 20, 30)
    tifffile.imwrite("a.b.ome.tif", values, photometric="minisblack", metadata=metadata)
    image = read("a.b.ome.tif")
    assert (image.name, image.dims, image.attrs["pixel_size_um"]) == ("a.b", ("band", *"tzyx"), 0.25)
    np.testing.assert_array_equal(image, np.moveaxis(values, 2, 0))
    np.testing.assert_array_equal(image["wavelength"], [520, 600, 700])
    assert image["band_name"].values.tolist() == channels["Name"]
    assert image["transmitted"].values.tolist() == [False, False, True]
    for wavelengths in ([400, 500, 600], [600, 400]):
        assert read("a.b.ome.tif", bands=[2, 0], wavelengths=wavelengths)["wavelength"].values.tolist() == [
            600,
            400,
        ]
    by_depth = read("a.b.ome.tif", band_axis="Z")
    assert by_depth.dims == ("band", "t", "channel", "y", "x") and not by_depth["band"].coords
    with pytest.raises(InputError, match="from 0 to 2"):
        read("a.b.ome.tif", bands=[1, 3])


def test_transmitted_light_is_known_by_name_and_no_dye_is_taken_for_it():
    lamps, dyes = ["T PMT-T2", "ChD", "TD1", "TL Brightfield"], ["td-Tomato", "trans-Golgi", "BF 488"]
    metadata = {"axes": "CYX", "Labels": lamps + dyes}
    tifffile.imwrite("a.tif", noise(7, 20, 30), imagej=True, metadata=metadata)
    assert read("a.tif")["transmitted"].values.tolist() == [True] * 4 + [False] * 3


def test_a_z_stack_is_not_taken_for_bands_but_a_plain_imagej_stack_is():
    metadata = {"axes": "ZYX", "unit": "micron"}
    tifffile.imwrite("plain.tif", noise(5, 20, 30), imagej=True, resolution=(4, 4), metadata=metadata)
    assert (len(read("plain.tif")), read("plain.tif").attrs["pixel_size_um"]) == (5, 0.25)
    tifffile.imwrite("z.tif", noise(5, 20, 30), imagej=True, metadata=metadata | {"spacing": 2})
    with pytest.raises(InputError, match=r"one band.*if z holds them"):
        as_image("z.tif")
    assert len(as_image("z.tif", band_axis="z")) == 5


def test_every_series_is_listed_but_no_thumbnail():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(noise(5, 20, 30))
        file.write(RGB[::2, ::2], subfiletype=1)
        file.write(noise(6, 20, 40))
    assert [series.sizes["band"] for series in list_series("a.tif")] == [5, 6]
    assert read("a.tif").attrs["series_count"] == 2 and read("a.tif", 1).shape == (6, 20, 40)
    assert "first of 2 images" in as_image("a.tif").attrs["notes"][0]
    with pytest.raises(InputError, match="no series 2"):
        read("a.tif", 2)


@pytest.mark.parametrize("metadata", [None, {}])
def test_a_smaller_image_is_not_taken_for_a_pyramid_level(metadata):
    with tifffile.TiffWriter("a.tif") as file:
        for side in (512, 256, 128):
            file.write(noise(5, side, side), metadata=metadata)
    assert [series.sizes["x"] for series in list_series("a.tif")] == [512, 256, 128]


def test_an_ome_tiff_that_continues_in_other_files(tmp_path):
    values = noise(2, 20, 30)
    places = "".join(
        f'<TiffData FirstC="{c}"  PlaneCount="1"><UUID FileName="{c}.ome.tif">urn:{c}</UUID></TiffData>'
        for c in range(2)
    )
    for c, plane in enumerate(values):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:{c}"><Image><Pixels DimensionOrder="XYCZT" Type="uint8" '
            f'SizeX="30" SizeY="20" SizeC="2" SizeZ="1" SizeT="1">{places}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"{c}.ome.tif", plane, description=xml, metadata=None, compression="zlib")
    np.testing.assert_array_equal(read("1.ome.tif"), values)
    (tmp_path / "copy.ome.tif").write_bytes((tmp_path / "1.ome.tif").read_bytes())
    (tmp_path / "empty.ome.tif").touch()
    assert [path.name for path in image_paths([tmp_path])] == ["0.ome.tif", "copy.ome.tif", "empty.ome.tif"]
    (tmp_path / "0.ome.tif").unlink()
    with pytest.raises(InputError, match="1 of its 2 pages"):
        read("1.ome.tif")


@pytest.mark.parametrize(("scale", "bit_depth"), [(16, 12), (17, None)])
def test_a_stated_bit_depth_is_kept_only_if_the_values_respect_it(scale, bit_depth):
    values = noise(5, 20, 30, dtype=np.uint16) * scale
    tifffile.imwrite("a.ome.tif", values, metadata={"axes": "CYX", "SignificantBits": 12})
    assert read("a.ome.tif").attrs.get("bit_depth") == bit_depth


@pytest.mark.parametrize("name", ["mask.tif", "mask.png"])
def test_a_one_bit_mask(name):
    Image.fromarray(RGB[..., 0] > 99).save(name)
    np.testing.assert_array_equal(read_plane(name) != 0, RGB[..., 0] > 99)


def test_czi_scenes_depths_and_numeric_channel_names():
    values = noise(2, 3, 4, 20, 30, 1)
    with czi.create_czi("a.czi") as file:
        for scene, channel, z in np.ndindex(2, 3, 4):
            file.write(values[scene, channel, z], (100 * scene, 0), {"C": channel, "Z": z + 2}, scene=scene)
        file.write_metadata(channel_names={0: "423", 1: "433 nm", 2: "443"}, scale_x=2e-7)
    for scene in range(2):
        image = read("a.czi", scene)
        np.testing.assert_array_equal(image, values[scene, ..., 0])
    assert image["wavelength"].values.tolist() == [423, 433, 443]
    assert image.attrs["pixel_size_um"] == pytest.approx(0.2)


def test_each_field_of_a_zarr_plate_is_a_series():
    plate = zarr.open_group("plate", mode="w")
    for well in (10, 2):
        field = plate.create_group(f"A/{well}/0")
        field.create_array("0", data=noise(1, 2, 20, 30) * 0 + well)
        axes = [{"name": name, "unit": "nanometer"} for name in "tcyx"]
        dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 500, 500]}]}
        field.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [dataset]}]}
    assert [series.name for series in list_series("plate")] == ["A/2/0", "A/10/0"]
    image = read("plate", 1)
    assert (image.shape, image.max(), image.attrs["pixel_size_um"]) == ((2, 20, 30), 10, 0.5)


def test_mat_wavelengths_and_tables_of_pixels():
    cube = noise(6, 20, 30)
    table = np.array([plane.ravel("F") for plane in cube])
    scalars = {"nRow": np.uint8(20), "nCol": np.uint8(30)}
    scipy.io.savemat(
        "a.mat", {"Y": table, "wavelengths": np.arange(0.4, 0.95, 0.1), "note": "text"} | scalars
    )
    np.testing.assert_array_equal(read("a.mat"), cube)
    np.testing.assert_allclose(read("a.mat")["wavelength"], [400, 500, 600, 700, 800, 900])


def test_envi_header_as_instruments_write_it(tmp_path):
    noise(3, 20, 30).tofile("cube")
    (tmp_path / "cube.HDR").write_text(
        "ENVI\r\ndescription = {\r\n bands = 9 }\r\n; lines = 1\r\nSamples = 30\r\nlines  = 20\r\n"
        "bands = 3\r\ndata type = 1\r\ninterleave = bsq\r\nwavelength units = Micrometers\r\n"
        "wavelength = {\r\n0.4\r\n,0.5\r\n,0.6}"
    )
    for name in ("cube", "cube.HDR"):
        assert read(name)["wavelength"].values.tolist() == [400, 500, 600]


@pytest.mark.parametrize("suffix", [".ome.tif", ".ome.zarr"])
@pytest.mark.parametrize("names", [["DAPI", "a <b> & \u00b5"], ["alone"]])
def test_our_own_maps_read_back(suffix, names):
    values = noise(len(names), 3, 20, 30, dtype=np.float32)
    maps = xr.DataArray(values, {"component": names}, ["component", *"zyx"], attrs={"pixel_size_um": 0.5})
    write_maps(f"a{suffix}", maps, maps[0].astype(np.uint8), colours=["#00ff00"] * len(names), units="counts")
    image = read(f"a{suffix}")
    np.testing.assert_array_equal(image, values)
    assert (image["band_name"].values.tolist(), image.attrs["pixel_size_um"]) == (names, 0.5)


def band_folder(folder, names):
    folder.mkdir()
    for number, name in enumerate(names):
        tifffile.imwrite(folder / f"{name}.tif", np.full((6, 8), number, np.uint8))
    return folder


@pytest.mark.parametrize(
    ("names", "wavelengths", "excitation"),
    [
        ("Blobs_425 Blobs_450 Blobs_1000", [425, 450, 1000], None),
        ("2024_900_s_500.5nm_1 2024_900_s_501nm_1", [500.5, 501], None),
        ("BF_450 BF_500", [450, 500], None),
        ("cube500nm cube520nm", [500, 520], None),
        ("474-525 474-542 500-542", [525, 542, 542], [474, 474, 500]),
        ("m_Ex465_Em520 m_Ex500_Em555 m_Ex535_Em590", [520, 555, 590], [465, 500, 535]),
        ("500-520 520-540 540-560", [510, 530, 550], None),
        ("a_405 a_488 a_561", None, [405, 488, 561]),
        ("AF488 AF555", None, None),
        ("frame_499 frame_500 frame_501", None, None),
        ("512_b1 512_b2 512_b10", None, None),
    ],
)
def test_band_folders_are_in_natural_order_with_wavelengths_from_names(
    names, wavelengths, excitation, tmp_path
):
    image = read(band_folder(tmp_path / "bands", names.split()))
    assert image[:, 0, 0].values.tolist() == list(range(len(names.split())))
    for coord, expected in {"wavelength": wavelengths, "excitation": excitation}.items():
        assert (image[coord].values.tolist() if coord in image.coords else None) == expected


def test_a_band_folder_with_depths_and_strays(tmp_path):
    folder = band_folder(
        tmp_path / "bands", [f"s_z{z}_{nm}" for z in range(3) for nm in (500, 520)] + ["dark"]
    )
    Image.fromarray(RGB).save(folder / "photo.png")
    (folder / "._s_z0_500.tif").write_bytes(b"resource fork")
    image = read(folder)
    assert image[..., 0, 0].values.tolist() == [[0, 2, 4], [1, 3, 5]] and image.dims[1] == "z"
    assert image.attrs["notes"] == ("Not read as bands: dark.tif, photo.png.",)
    (folder / "s_z1_520.tif").unlink()
    with pytest.raises(InputError, match="every z and t"):
        read(folder)


@pytest.mark.parametrize(
    "text", ["1.5 2\n3 4\n", "1.5,2\r\n3,4\r\n\r\n", "\ufeffImage 1\n1,5;2\n3;4", "1,5\t2\t\n3\t4\t\n"]
)
def test_text_matrices(text, tmp_path):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert read_plane("a.txt").tolist() == [[1.5, 2], [3, 4]]


def test_a_folder_of_images_expands_but_a_band_folder_does_not(tmp_path):
    bands = band_folder(tmp_path / "bands", ["a", "b"])
    for name in ("s10.png", "s2.png"):
        Image.fromarray(RGB).save(name)
    for name in ("notes.txt", "broken.tif", "slide.mrxs"):
        (tmp_path / name).write_text("text")
    (tmp_path / "empty").mkdir()
    assert image_paths([bands]) == [bands]
    assert [path.name for path in image_paths([tmp_path])] == [
        "bands",
        "broken.tif",
        "s2.png",
        "s10.png",
        "slide.mrxs",
    ]
    with pytest.raises(InputError, match="no image"):
        image_paths(["empty"])


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.im3", "inForm"), ("a.xyz", "OME-TIFF")]
    + [
        (f"a.{suffix}", "corrupt")
        for suffix in ("png", "jpg", "nd2", "lif", "oib", "czi", "mat", "npy", "lsm")
    ],
)
def test_an_unreadable_file_is_named_with_a_remedy(name, words, tmp_path):
    with pytest.raises(InputError, match=f"{name}: not found"):
        read(name)
    (tmp_path / name).write_bytes(b"not an image" * 40)
    with pytest.raises(InputError, match=f"^{name}: .*{words}"):
        read(name)


def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "liffile", None)
    monkeypatch.delitem(sys.modules, "dyesplit.io.formats.lif", raising=False)
    (tmp_path / "a.lif").touch()
    with pytest.raises(InputError, match=r"pip install 'dyesplit\[lif\]'"):
        read("a.lif")


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((5, 2**21, 2**21), (1, 256, 256)),
        ((2, 2**17, 2**17), (1, 2**17, 2**17)),
        ((5000, 64, 64), (1, 64, 64)),
    ],
)
def test_a_declared_size_past_a_limit_is_refused_unread(shape, chunks):
    zarr.create_array("a.zarr", shape=shape, chunks=chunks, dtype="u1")
    with pytest.raises(InputError, match="limit"):
        read("a.zarr")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_that_declares_more_than_it_holds_is_refused_unread(compression):
    tifffile.imwrite("a.tif", RGB, compression=compression, metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(500_000, dtype=4)
    with pytest.raises(InputError, match="corrupt"):
        read("a.tif")


def test_a_leica_export_has_a_series_for_each_field_and_its_text_gives_the_bands(tmp_path):
    def scan(laser, left):
        return (
            f"AOTF (405)\t\t0.0\nAOTF ({laser})\t\t10.5\nPMT 1\tActive\nPMT 2\tInactive\n"
            f"SP Mirror 1 (left)\t\t{left}.0\nSP Mirror 1 (right)\t\t{left + 20}.0\n"
        )

    text = (
        "Leica Microsystems Heidelberg GmbH\nDIMENSION DESCRIPTION #0\nSeries Name:\tSeries001\n"
        f"{scan(488, 500)}PMT Trans\tActive\nVoxel-Width\t[\xb5m]\t\t0.25\n"
        f"DIMENSION DESCRIPTION #1\nSeries Name:\tSeries002\n{scan(561, 600)}"
        f"HARDWARE PARAMETER #1 SEQUENCE 1\n{scan(488, 520)}"
        f"HARDWARE PARAMETER #1 SEQUENCE 2\n{scan(561, 600)}"
    )
    pixels = noise(2, 2, 8, 9)
    (tmp_path / "a.txt").write_bytes(text.replace("\n", "\0\r\n").encode("latin-1"))
    for field, band in np.ndindex(2, 2):
        tifffile.imwrite(f"a_Series00{field + 1}_z000_ch0{band}.tif", pixels[field, band])

    assert [series.name for series in list_series(tmp_path)] == ["Series001", "Series002"]
    first, second = read(tmp_path), read(tmp_path, 1)
    np.testing.assert_array_equal([first, second], pixels)
    assert first["transmitted"].values.tolist() == [False, True]
    assert first["wavelength"][0] == 510 and first.attrs["pixel_size_um"] == 0.25
    assert second["wavelength"].values.tolist() == [530, 610]
    assert second["excitation"].values.tolist() == [488, 561]


def test_transmitted_light_needs_no_wavelength():
    metadata = {"axes": "CYX", "Channel": {"Name": ["a", "T-PMT", "b"]}}
    tifffile.imwrite("a.ome.tif", noise(3, 8, 9), photometric="minisblack", metadata=metadata)
    np.testing.assert_array_equal(read("a.ome.tif", wavelengths=[500, 600])["wavelength"], [500, np.nan, 600])


@pytest.mark.parametrize("form", [np.asarray, np.ma.masked_invalid, da.from_array, "mask.tif"])
def test_nan_in_a_mask_is_left_out(form):
    mask = np.tile(np.float32([np.nan, 0, 0.5]), (20, 10))
    tifffile.imwrite("mask.tif", mask)
    kept = checked_mask(form(mask) if callable(form) else form, as_image(RGB))
    np.testing.assert_array_equal(kept, mask == 0.5)


def test_a_bad_cell_in_the_first_row_of_a_matrix_does_not_pass_for_a_title(tmp_path):
    (tmp_path / "a.csv").write_text('#DIV/0!,2,3\n"4","5","6"\n7,8,9\n', "utf-16")
    with pytest.raises(InputError, match="#DIV/0!"):
        read_plane("a.csv")
