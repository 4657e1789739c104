from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal

import dyesplit
from dyesplit import Cancelled, InputError


def repeated(tile, height, width):
    return tile.take(range(height), 0, mode="wrap").take(range(width), 1, mode="wrap")


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((5, 7), None), ((512, 512), (100, 300)), ((1031, 2050), (700, 333)), ((70, 8300), (9, -1))],
    ids=str,
)
def test_every_level_is_right_wherever_the_chunks_fall(normalizer, tile, tmp_path, shape, chunks):
    slide, mapping = repeated(tile, *shape), normalizer.mapping_for(tile)
    mapping.write(
        da.from_array(slide, (*chunks, 3)) if chunks else slide, tmp_path / "a.ome.tif", lossless=True
    )
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        levels = [level.asarray() for level in file.series[0].levels]
        assert file.is_ome and file.pages[0].is_tiled
    assert_array_equal(levels[0], mapping(slide))
    assert max(levels[-1].shape) <= 2048
    for fine, coarse in pairwise(levels):
        height, width = coarse.shape[:2]
        means = fine[: 4 * height, : 4 * width].reshape(height, 4, width, 4, 3).mean(axis=(1, 3))
        np.testing.assert_allclose(coarse, means, atol=0.5)


def test_a_slide_is_small_close_and_keeps_its_pixel_size(normalizer, tile, tmp_path):
    slide, mapping = repeated(tile, 300, 2100), normalizer.mapping_for(tile)
    labelled = xr.DataArray(slide, dims=("y", "x", "band"), attrs={"pixel_size_um": 0.25})
    mapping.write(labelled, tmp_path / "a.ome.tif")
    written = dyesplit.read(tmp_path / "a.ome.tif")
    assert written.attrs["pixel_size_um"] == 0.25
    assert np.abs(written.values.transpose(1, 2, 0).astype(int) - mapping(slide)).mean() < 5
    assert (tmp_path / "a.ome.tif").stat().st_size < slide.nbytes / 3


def test_nothing_is_replaced_or_left_half_written(normalizer, tile, tmp_path):
    def stop(stage, done):
        raise Cancelled

    mapping, path = normalizer.mapping_for(tile), tmp_path / "a.ome.tif"
    path.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        mapping.write(tile, path)
    with pytest.raises(Cancelled):
        mapping.write(tile, path, overwrite=True, progress=stop)
    with pytest.raises(InputError, match=r"\.ome\.tif"):
        mapping.write(tile, tmp_path / "a.png")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
