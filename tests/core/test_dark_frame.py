"""A dark frame corrects each pixel."""

import numpy as np
import pytest
import xarray as xr
from recording import OFFSET, SPECTRA, cells, recorded

import dyesplit
from dyesplit import Flag, Model

pytestmark = pytest.mark.filterwarnings("error")

F = "fluorescence"
MODEL = Model.from_spectra(SPECTRA[:3], F)
RNG = np.random.default_rng(0)
PATTERN = (RNG.integers(0, 40, 96) + 900 * (RNG.random((96, 96)) < 0.01)).astype("u2")
DARK = OFFSET + PATTERN
FRAMES = {
    "one plane": DARK,
    "each band": np.stack([DARK] * 8),
    "a series": xr.DataArray(np.stack([[DARK - 7, DARK + 7]] * 8), dims=("band", "t", "y", "x")),
}


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("frame", FRAMES)
def test_the_maps_are_those_of_a_camera_with_no_pattern(frame, is_lazy):
    plain = recorded(np.stack([cells(3), cells(3, seed=1)], axis=1))
    image = (plain + PATTERN).chunk(y=40) if is_lazy else plain + PATTERN
    result = MODEL.apply(image, offset=FRAMES[frame], band_axis=0)
    assert bool(result.maps.chunks) == is_lazy and not result.flags.any()
    np.testing.assert_allclose(result.maps, MODEL.apply(plain, offset=OFFSET).maps, atol=0.01)


def test_a_fit_uses_it_too():
    maps = cells(3)
    result = dyesplit.unmix(
        recorded(maps) + PATTERN, F, offset=DARK, known=dict(zip("abc", SPECTRA, strict=False))
    )
    assert result.maps.values[:, maps.sum(axis=0) < 0.01].max() < 12 and result.reliable == (True,) * 3


@pytest.mark.parametrize(("top", "dose"), [(4095, 10), (65535, 150)])
def test_saturated_and_missing_pixels_are_still_flagged(top, dose):
    light = np.tensordot(SPECTRA[:3].T, dose * cells(3), 1)
    image = (np.random.default_rng(0).poisson(light) + DARK).clip(max=top).astype("u2")
    image[:, :5] = 0
    expected = Flag.SATURATED * (image == top).any(axis=0) + Flag.OUTSIDE * (image == 0).all(axis=0)
    np.testing.assert_array_equal(MODEL.apply(image, band_axis=0, offset=DARK).flags, expected)


def test_a_frame_of_another_size_gives_its_level():
    image = recorded(cells(3))
    result = MODEL.apply(image, offset=np.full((20, 20), OFFSET))
    np.testing.assert_array_equal(result.maps, MODEL.apply(image, offset=OFFSET).maps)
