import numpy as np
import pytest

import dyesplit
from dyesplit import InputError, simulate
from dyesplit.methods import Macenko

STAINS = np.array([[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])


def slide(seed):
    amounts = np.random.default_rng(seed).random((2, 60, 60)) * (np.indices((2, 60, 60)).sum(axis=0) % 3 > 0)
    return 240 * 10 ** -np.tensordot(STAINS.T, amounts, 1), amounts


@pytest.mark.parametrize("seed", range(3))
def test_stains_that_appear_alone_are_recovered(seed):
    image, amounts = slide(seed)
    result = dyesplit.unmix(image, "brightfield", method="macenko", white=240)
    assert result.names == ("hematoxylin", "DAB")
    assert dyesplit.spectral_angle(result.spectra, STAINS).max() < 0.1
    np.testing.assert_allclose(result.maps, amounts * STAINS.max(axis=1)[:, None, None], atol=5e-3)


def test_alpha_percent_of_the_dense_pixels_lie_past_each_stain():
    image = simulate.rgb_slide(size=128).image.values
    model = dyesplit.fit(image, "brightfield", method=Macenko(alpha=5, beta=0.2), white=240)
    amounts = model.apply(image, white=240).maps.values[:, (np.log(240 / image) >= 0.2).all(axis=0)]
    np.testing.assert_allclose((amounts < 0).mean(axis=1), 0.05, atol=0.005)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"n_dyes": 3}, "finds 2 stains"), ({"known": {"a": STAINS[0]}}, "is blind"), ({"white": 1}, "too few")],
)
def test_what_it_cannot_do_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        dyesplit.fit(slide(0)[0], "brightfield", method="macenko", **options)
