"""How often a lazy image is read."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import dyesplit
from dyesplit import report, simulate
from dyesplit.modality import FLUORESCENCE
from dyesplit.report.preview import Preview, usual_step
from dyesplit.sample import draw

SPECTRA = {"green": [1, 0.5, 0.1], "red": [0, 0.5, 1]}


class Counted:
    """An array that counts the values that are taken from it."""

    def __init__(self, values):
        self.values, self.taken = values, 0
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, key):
        self.taken += self.values[key].size
        return self.values[key]


def lazy_image(shape, chunks):
    amounts = np.random.default_rng(0).integers(0, 500, (2, *shape))
    source = Counted(np.tensordot(np.transpose([*SPECTRA.values()]), amounts, 1).astype("u2"))
    pixels = da.from_array(source, (3, *chunks), name=False, meta=source.values)
    return source, xr.DataArray(pixels, dims=("band", *"zyx"[-len(shape) :]))


@pytest.mark.parametrize(("shape", "chunks"), [((1900, 70), (301, 32)), ((5, 50, 1000), (2, 17, 333))])
def test_a_preview_takes_its_pixels_from_the_pass_that_measured_them(shape, chunks):
    source, image = lazy_image(shape, chunks)
    result = dyesplit.Model.from_spectra(SPECTRA, "fluorescence").apply(image)
    result.measure()
    source.taken, step = 0, usual_step(result)
    preview, smaller = Preview.of(result), Preview.of(result, step + 1)
    assert source.taken == 0
    expected = result.maps.isel(preview.plane).values
    np.testing.assert_array_equal(preview.maps, expected[:, ::step, ::step])
    assert smaller.maps.shape == expected[:, :: step + 1, :: step + 1].shape


def test_a_notebook_shows_a_lazy_result_without_judging_it():
    scene = simulate.cells(size=64)
    result = dyesplit.fit(scene.image, scene.modality).apply(scene.image.chunk(y=32))
    before = report.notebook_html(result)
    assert "has not been judged yet" in before and "verdict reliable" not in before
    assert not dyesplit.model.result.has_been_judged(result)
    assert any(result.reliable)
    assert "has not been judged yet" not in report.notebook_html(result)


def test_a_second_sample_is_the_same_and_reads_less_but_follows_its_own_mask():
    source, image = lazy_image((1200, 1200), (48, 48))
    first = draw(image, FLUORESCENCE, binning=1)
    cost, source.taken = source.taken, 0
    np.testing.assert_array_equal(draw(image, FLUORESCENCE, binning=1).planes, first.planes)
    assert source.taken < cost
    mask = np.zeros((1200, 1200), bool)
    mask[:400] = True
    lazy, loaded = (draw(each, FLUORESCENCE, mask, binning=1) for each in (image, image.compute()))
    np.testing.assert_array_equal(lazy.planes, loaded.planes)
