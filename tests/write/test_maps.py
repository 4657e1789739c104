import dask.array as da
import numpy as np
import ome_types
import pytest
import tifffile
import xarray as xr
import yaozarrs
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dyesplit import Cancelled, InputError
from dyesplit.io.write import layout, ome_tiff, ome_zarr
from dyesplit.io.write.rounding import rounded
from dyesplit.stream.writing import write_maps

NAMES = ["AF488", 'a <b> & "c" {0} é']
COLOURS = ["#00ff00", "#ff00ff"]
SUFFIXES = [".ome.tif", ".ome.zarr"]


def made(names=NAMES, chunks=None, **sizes):
    rng = np.random.default_rng(0)
    values = rng.random((len(names), *sizes.values()), np.float32)
    maps = xr.DataArray(values, {"component": names}, ("component", *sizes), attrs={"pixel_size_um": 0.25})
    bits = rng.choice(np.array([0, 1, 4], np.uint8), values.shape[1:], p=[0.98, 0.01, 0.01])
    flags = xr.DataArray(bits, dims=tuple(sizes))
    return (maps.chunk(chunks), flags.chunk(chunks)) if chunks else (maps, flags)


def write(path, maps, flags, **options):
    write_maps(path, maps, flags, colours=COLOURS[: len(maps)], units="counts", **options)
    return path


def pyramids(path):
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as file:
            return [[level.asarray() for level in series.levels] for series in file.series]
    groups = zarr.open_group(path), zarr.open_group(path / "labels/flags")
    return [[np.squeeze(array[:]) for _, array in sorted(group.arrays())] for group in groups]


@pytest.fixture(scope="module")
def small_tiles():
    """Make a hundred pixels count as large."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "LARGE", 20)
        patch.setattr(ome_tiff, "LARGE", 20)
        patch.setattr(ome_tiff, "TILE", 16)
        patch.setattr(ome_zarr, "CHUNK", 64)
        yield


def test_other_readers_find_the_pixels_and_what_they_mean(tmp_path):
    maps, flags = made(y=30, x=41)
    path = write(tmp_path / "a.ome.tif", maps, flags)
    with Image.open(path) as file:
        for page, expected in enumerate([*maps.values, flags.values]):
            file.seek(page)
            np.testing.assert_array_equal(np.asarray(file), expected)
    image, flag_image = ome_types.from_tiff(path, validate=True).images
    assert [channel.name for channel in image.pixels.channels] == NAMES
    assert [channel.color.as_rgb_tuple() for channel in image.pixels.channels] == [(0, 255, 0), (255, 0, 255)]
    assert image.pixels.physical_size_x == image.pixels.physical_size_y == 0.25
    assert "counts" in image.description
    assert "1 saturated" in flag_image.description


def test_zarr_is_valid_and_named(tmp_path):
    path = write(tmp_path / "a.ome.zarr", *made(t=2, z=3, y=9, x=8))
    yaozarrs.validate_zarr_store(str(path))
    ome = zarr.open_group(path).attrs["ome"]
    assert [(c["label"], c["color"]) for c in ome["omero"]["channels"]] == [
        (NAMES[0], "00ff00"),
        (NAMES[1], "ff00ff"),
    ]
    assert ome["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"][-1] == 0.25


@pytest.mark.parametrize("stack", [{}, {"z": 3}, {"t": 2}, {"t": 2, "z": 3}, {"tile": 5}])
def test_imread_gives_exactly_the_maps(tmp_path, stack):
    maps, flags = made(**stack, y=7, x=3)
    path = write(tmp_path / "a.ome.tif", maps, flags)
    np.testing.assert_array_equal(tifffile.imread(path), maps, strict=True)
    np.testing.assert_array_equal(tifffile.imread(path, series=1), flags, strict=True)


@pytest.mark.parametrize("units", ["counts", "optical density"])
def test_small_pages_are_filled_from_chunks_of_any_shape(tmp_path, units):
    maps, flags = made(chunks={"z": 2, "y": 4, "x": 5}, z=3, y=9, x=11)
    write_maps(tmp_path / "a.ome.tif", maps, flags, colours=COLOURS, units=units)
    expected = maps.values if units == "counts" else rounded(maps.values)
    np.testing.assert_equal(pyramids(tmp_path / "a.ome.tif"), [[expected], [flags.values]])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_axes_that_ome_lacks_are_folded_into_time(tmp_path, suffix):
    maps, flags = made(chunks={"z": 1, "tile": 3}, z=2, t=3, tile=4, y=5, x=6)
    (found,), _ = pyramids(write(tmp_path / f"a{suffix}", maps, flags))
    expected = maps.transpose("component", "t", "tile", "z", ...).values.reshape(2, 12, 2, 5, 6)
    np.testing.assert_array_equal(found, expected if suffix == ".ome.tif" else expected.swapaxes(0, 1))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("chunks", [None, {"y": 4}])
def test_no_components_leave_a_blank_channel_and_the_flags(tmp_path, suffix, chunks):
    maps, flags = made([], chunks, y=8, x=9)
    (found,), (found_flags,) = pyramids(write(tmp_path / f"a{suffix}", maps, flags))
    assert not found.any()
    np.testing.assert_array_equal(found_flags, flags)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_same_maps_give_the_same_bytes(tmp_path, suffix):
    def contents(path):
        return [file.read_bytes() for file in [path, *sorted(path.glob("**/*"))] if file.is_file()]

    first, second = (write(tmp_path / f"{name}{suffix}", *made(y=8, x=9)) for name in "ab")
    assert contents(first) == contents(second)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_earlier_results_are_replaced_only_when_asked(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", *made(y=8, x=9))
    with pytest.raises(InputError, match="already exists"):
        write(path, *made(y=5, x=5))
    assert pyramids(path)[0][0].shape == (2, 8, 9)
    assert pyramids(write(path, *made(y=5, x=5), overwrite=True))[0][0].shape == (2, 5, 5)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_stopping_midway_leaves_nothing(tmp_path, suffix):
    def stop(chunk):
        raise Cancelled

    with pytest.raises(Cancelled):
        write(tmp_path / f"a{suffix}", *made(chunks={"y": 2}, y=8, x=9), on_chunk=stop)
    assert not list(tmp_path.iterdir())


def test_a_chunk_that_maps_and_flags_share_is_computed_once(tmp_path):
    calls = []
    source = da.ones((8, 6), chunks=3).map_blocks(
        lambda block: calls.append(1) or block, meta=np.ones((0, 0))
    )
    maps = xr.DataArray(source[None].astype("f4"), {"component": ["a"]}, ("component", "y", "x"))
    write(tmp_path / "a.ome.tif", maps, xr.DataArray(source.astype("u1"), dims=("y", "x")))
    assert len(calls) == 6


def check_pyramid(path, maps, flags, depth):
    found_maps, found_flags = pyramids(path)
    assert len(found_maps) == len(found_flags) == depth
    for level in range(depth):
        side = 4**level
        height, width = np.array(flags.shape) // side
        cells = height, side, width, side
        means = maps.values[:, : height * side, : width * side].reshape(-1, *cells).mean(axis=(2, 4))
        np.testing.assert_allclose(found_maps[level], means, rtol=1e-5)
        bits = flags.values[: height * side, : width * side].reshape(cells)
        np.testing.assert_array_equal(found_flags[level], np.bitwise_or.reduce(bits, axis=(1, 3)))


@given(st.integers(90, 130), st.integers(33, 130), st.integers(7, 130), st.integers(13, 130))
def test_tiff_levels_are_means_wherever_the_chunks_end(tmp_path_factory, small_tiles, y, x, rows, columns):
    maps, flags = made(chunks={"y": rows, "x": columns}, y=y, x=x)
    path = write(tmp_path_factory.mktemp("tiled") / "a.ome.tif", maps, flags)
    check_pyramid(path, maps, flags, depth=3)
    with tifffile.TiffFile(path) as file:
        assert file.pages[0].is_tiled


@given(st.integers(90, 130), st.integers(33, 130), st.integers(7, 130), st.integers(13, 130))
def test_densities_are_rounded_once_at_every_level(tmp_path_factory, small_tiles, y, x, rows, columns):
    maps, flags = made(chunks={"y": rows, "x": columns}, y=y, x=x)
    folder = tmp_path_factory.mktemp("tiled")
    write_maps(folder / "a.ome.tif", maps, flags, colours=COLOURS, units="optical density")
    short, exact = pyramids(folder / "a.ome.tif"), pyramids(write(folder / "b.ome.tif", maps, flags))
    np.testing.assert_equal(short, [list(map(rounded, exact[0])), exact[1]])
    with Image.open(folder / "a.ome.tif") as file:
        np.testing.assert_array_equal(np.asarray(file), short[0][0][0])


def test_a_level_that_is_exactly_one_tile(tmp_path, small_tiles):
    maps, flags = made(y=65, x=64)
    check_pyramid(write(tmp_path / "a.ome.tif", maps, flags), maps, flags, depth=2)


def test_another_reader_opens_tiles_and_blank_ones_take_no_room(tmp_path, small_tiles):
    maps, flags = made(y=160, x=160)
    maps[:, 20:], flags[:] = 0, 0
    path = write(tmp_path / "a.ome.tif", maps.chunk(y=32), flags.chunk(y=32))
    assert path.stat().st_size < maps.nbytes / 3
    with Image.open(path) as file:
        for page, expected in enumerate([*maps.values, flags.values]):
            file.seek(page)
            np.testing.assert_array_equal(np.asarray(file), expected)


def test_zarr_levels_are_means(tmp_path, small_tiles):
    maps, flags = made(chunks={"y": 41, "x": 50}, y=101, x=99)
    path = write(tmp_path / "a.ome.zarr", maps, flags)
    yaozarrs.validate_zarr_store(str(path))
    check_pyramid(path, maps, flags, depth=3)
