"""What a result offers, in memory and lazily."""

import pickle

import numpy as np
import pytest

import dyesplit
from dyesplit import Cancelled, InputError

pytestmark = pytest.mark.filterwarnings("error")

F, B = "fluorescence", "brightfield"
CHUNKS = {"band": 2, "y": 70, "x": 90}


@pytest.fixture(scope="module")
def animal(scenes):
    return dyesplit.unmix(scenes["animal"].image, F, n_dyes=2)


@pytest.fixture(scope="module")
def slide(scenes):
    return dyesplit.unmix(scenes["cube"].image, B, n_dyes=2)


def test_components_and_residual_add_up_to_the_image(animal, slide):
    everything = animal.cube(animal.names) + animal.residual + animal.model.baseline[:, None, None]
    np.testing.assert_allclose(everything, animal.image, atol=0.01)
    np.testing.assert_allclose(slide.cube(slide.names) * 10**-slide.residual, slide.image, rtol=1e-4)


def test_a_lazy_image_gives_the_same_result_lazily(scene):
    stack = scene.image.expand_dims(z=[0.5, 1.5], axis=1)
    mask = np.tri(160, k=100, dtype=bool)
    eager, lazy = (
        dyesplit.unmix(each, scene.modality, n_dyes=2, mask=mask) for each in (stack, stack.chunk(CHUNKS))
    )
    lazy = pickle.loads(pickle.dumps(lazy))
    for part in (lambda r: r.maps, lambda r: r.flags, lambda r: r.residual, lambda r: r.cube(0)):
        assert part(lazy).chunks and list(part(lazy)["z"]) == [0.5, 1.5]
        np.testing.assert_allclose(part(lazy), part(eager), rtol=1e-5, atol=1e-3)


def test_a_lazy_image_with_a_methods_own_maps_or_with_no_dye(scenes, tmp_path):
    image = scenes["cube"].image.chunk(CHUNKS)
    assert abs(dyesplit.unmix(image, B, n_dyes=2, method="sca").residual).mean() < 0.02
    blank = dyesplit.unmix(image * 0 + 200, B)
    assert blank.maps.values.shape == (0, 160, 160) and (blank.cube().values == 200).all()
    blank.save(tmp_path)
    assert dyesplit.Model.load(tmp_path / "model.json").names == ()


def test_one_stain_alone_follows_beer_lambert(slide):
    eosin = 10 ** -np.multiply.outer(slide.model.spectra[1], slide.maps.values[1])
    np.testing.assert_allclose(slide.cube("Eosin", light=np.ones(15)), eosin, rtol=1e-5)
    red, green, _ = slide.true_colour("eosin").reshape(-1, 3).mean(axis=0)
    assert red > green
    assert (slide.true_colour([]) >= 250).all()
    red, _, blue = slide.true_colour([], light="measured")[0, 0]
    assert red > blue  # a halogen lamp


def test_mistaken_requests_are_refused(animal, slide):
    for call in (
        lambda: animal.cube("nothing"),
        lambda: animal.cube(7),
        animal.true_colour,
        animal.optical_density,
        lambda: animal.isel(band=0),
        lambda: slide.cube(light="candle"),
        lambda: slide.true_colour(light=[1, 2]),
    ):
        with pytest.raises(InputError):
            call()


def test_a_window_is_a_result_too(scenes, tmp_path):
    mask = np.tri(160, dtype=bool)
    result = dyesplit.unmix(scenes["animal"].image.expand_dims(t=2, axis=1), F, n_dyes=2, mask=mask)
    row = result.isel(t=1, y=80, x=slice(10, None, 2))
    np.testing.assert_array_equal(row.residual, result.residual[:, 1, 80:81, 10::2])
    np.testing.assert_array_equal(row.mask, mask[80:81, 10::2])
    row.save(tmp_path)
    np.testing.assert_array_equal(dyesplit.read(next(tmp_path.glob("*.tif"))), row.maps)


def test_save_reports_progress_and_overwrites_nothing_unasked(animal, tmp_path):
    lazy, shares = animal.model.apply(animal.image.chunk(CHUNKS).rename("mouse")), []
    lazy.save(tmp_path, progress=lambda stage, done: shares.append(done))
    assert len(shares) == 6 and shares == sorted(shares) and shares[-1] == 1
    np.testing.assert_array_equal(dyesplit.read(tmp_path / "mouse.ome.tif"), animal.maps)
    with pytest.raises(InputError, match="already exists"):
        lazy.save(tmp_path)
    lazy.save(tmp_path, overwrite=True)


def test_a_cancelled_save_leaves_nothing(animal, tmp_path):
    def cancel(stage, done):
        raise Cancelled

    with pytest.raises(Cancelled):
        animal.save(tmp_path, progress=cancel)
    assert not list(tmp_path.iterdir())
