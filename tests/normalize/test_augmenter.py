import multiprocessing
import pickle

import numpy as np
import pytest
from PIL import Image

from dyesplit import InputError, StainAugmenter, spectral_angle


def test_a_seed_repeats_the_draws_and_no_two_are_alike(tile):
    batch = np.stack([tile] * 4)
    first, again, other = (StainAugmenter("H&E", seed)(batch) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert len({each.tobytes() for each in (*first, *other)}) == 8
    assert isinstance(StainAugmenter()(Image.fromarray(tile)), Image.Image)


def test_a_copy_goes_on_from_where_it_was(tile):
    augment = StainAugmenter()
    augment(tile)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(augment))(tile), augment(tile))


@pytest.mark.parametrize("stains", ["H&E", "H-DAB", "H&E-DAB"])
def test_each_stain_varies_over_the_range_asked_for_and_glass_not_at_all(section, stains):
    colours = section(stains, size=32).colours
    image = np.full((32, 32, 3), 240, np.uint8)
    image[0, : len(colours)] = (240 * 10 ** (-0.4 * colours)).round()
    augmented = StainAugmenter(stains, 0, amount=1.4, degrees=6)(np.stack([image] * 200))
    assert np.abs(augmented[:, 1:].astype(int) - 240).max() <= 1
    before, after = (np.log10(240 / each[..., 0, : len(colours), :]) for each in (image, augmented))
    gains, angles = (
        np.linalg.norm(after, axis=-1) / np.linalg.norm(before, axis=-1),
        spectral_angle(after, before),
    )
    np.testing.assert_allclose(gains.min(axis=0), 1 / 1.4, rtol=0.05)
    np.testing.assert_allclose(gains.max(axis=0), 1.4, rtol=0.05)
    np.testing.assert_allclose(angles.max(axis=0), 6, atol=1.2)
    assert abs(np.corrcoef(gains.T)[0, 1]) < 0.3


def test_no_range_is_no_change(tile):
    np.testing.assert_array_equal(StainAugmenter(amount=1, degrees=0)(tile), tile)


def test_dab_stays_brown():
    image = np.full((16, 16, 3), 240, np.uint8)
    image[0, 0] = 176, 125, 98
    browns = StainAugmenter("H-DAB", 0)(np.stack([image] * 200))[:, 0, 0].astype(int)
    assert (np.diff(browns) < -8).all()


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_every_task_of_every_worker_and_epoch_has_draws_of_its_own(tile, start):
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    augment, small = StainAugmenter("H&E", seed=0), tile[80:112, 80:112]
    outcomes = []
    for _epoch in range(2):
        with multiprocessing.get_context(start).Pool(1) as pool:
            outcomes += pool.map(augment, [small] * 3, chunksize=1)
    assert len({each.tobytes() for each in (*outcomes, augment(small))}) == 7


@pytest.mark.parametrize("options", [{"amount": 0.5}, {"degrees": np.nan}, {"amount": "2"}, {"seed": -1}])
def test_unusable_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        StainAugmenter(**options)
