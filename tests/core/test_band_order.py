"""Images whose named channels are stored in another order."""

from itertools import permutations

import numpy as np
import pytest

import dyesplit
from dyesplit import simulate

F, DYES = "fluorescence", ["DAPI", "FITC", "TRITC"]


def field(seed, **options):
    return simulate.channels(dyes=DYES, leak=0.2, size=96, seed=seed, **options).image


@pytest.mark.parametrize("wavelengths", [False, True])
@pytest.mark.parametrize("order", list(permutations(range(3)))[1:])
def test_a_model_takes_channels_by_name(order, wavelengths):
    image = field(0, wavelengths=wavelengths)
    model = dyesplit.fit(image, F)
    np.testing.assert_array_equal(model.apply(image[list(order)]).maps, model.apply(image).maps)


def test_a_joint_fit_takes_channels_by_name():
    first, second = field(0), field(1)
    mixed_up = dyesplit.fit([first, second[[2, 0, 1]]], F)
    np.testing.assert_allclose(mixed_up.spectra, dyesplit.fit([first, second], F).spectra, atol=1e-6)


def test_a_control_takes_channels_by_name():
    control = field(1, brightness=[0, 1, 0])[[1, 2, 0]]
    model = dyesplit.fit(field(0), F, controls={"FITC": control})
    np.testing.assert_allclose(model.spectra[model.names.index("FITC")], [0, 1, 0.2], atol=0.03)


def test_channels_with_other_names_stay_in_place():
    image = field(0)
    model, renamed = dyesplit.fit(image, F), image.assign_coords(band_name=("band", ["FITC", "DAPI", "Cy5"]))
    np.testing.assert_array_equal(model.apply(renamed).maps, model.apply(image).maps)


@pytest.mark.parametrize(
    ("dyes", "reliable"),
    [
        (["DAPI", "GFP", "mCherry"], (True, True, True)),
        (["mCherry", "GFP", "DAPI"], (False, True, False)),
        ({"mCherry": 2, "GFP": 1, "DAPI": 0}, (True, True, True)),
    ],
)
def test_names_that_may_be_in_the_order_of_nameless_channels_are_doubted(dyes, reliable):
    pixels = simulate.channels(dyes=["DAPI", "GFP", "mCherry"], leak=0.1).image.values
    result = dyesplit.unmix(pixels, "fluorescence", band_axis=0, dyes=dyes)
    assert result.names == ("DAPI", "GFP", "mCherry") and result.reliable == reliable
