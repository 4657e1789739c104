"""The noise of a large image, whose sample is binned."""

import numpy as np
import pytest
from recording import cells, recorded
from scipy import ndimage

import dyesplit
from dyesplit.io import as_image
from dyesplit.modality import FLUORESCENCE
from dyesplit.sample import Sample, draw

pytestmark = pytest.mark.filterwarnings("error")

KNOWN = {"known": dict(zip("abc", np.eye(3), strict=True)), "n_dyes": 3}


def channels(repeats, seed=0):
    """Separate channels, in which no band predicts another's edges. The gain is 1 and the read variance 4."""
    return recorded(np.tile(cells(3, 200), (1, repeats, repeats)), seed, np.eye(3))


@pytest.mark.parametrize("has_defects", [False, True])
@pytest.mark.parametrize("repeats", [4, 7])
def test_a_large_image_has_the_areas_and_errors_of_its_parts(repeats, has_defects):
    image = channels(repeats)
    if has_defects:
        image[:, 5::41, 7::43] = 4000
        image = image.pad(x=(0, 100), constant_values=0)
    large, small = (dyesplit.unmix(each, "fluorescence", **KNOWN).measure() for each in (image, channels(1)))
    np.testing.assert_allclose(large["area_pixels"], small["area_pixels"] * repeats**2, rtol=0.1)
    np.testing.assert_allclose(large["total_se"], small["total_se"] * repeats, rtol=0.4)


def test_a_joint_fit_of_large_images_has_their_gain():
    model = dyesplit.fit([channels(5, seed) for seed in range(2)], "fluorescence", **KNOWN)
    np.testing.assert_allclose(model.gain, 1, atol=0.7)


def test_noise_that_neighbours_share_does_not_shrink_with_binning():
    pixels = ndimage.gaussian_filter(channels(4).values * 1.0, (0, 1, 1))
    calibration = Sample.of(draw(as_image(pixels, band_axis=0), FLUORESCENCE), FLUORESCENCE).calibration
    of_a_pixel = 4 / (4 * np.pi)
    assert calibration.binning == 2 and (calibration.noise.read > of_a_pixel / 20).all()
