"""The methods text says what was done, and nothing else."""

import numpy as np
import pytest
import tifffile

import dyesplit
from dyesplit import Model, simulate
from dyesplit.methods import Tbcr
from dyesplit.report.methods_text import methods_text
from dyesplit.run import run_batch


@pytest.fixture(scope="module")
def phantom():
    return simulate.phantom(size=48, bands=6)


def test_a_methods_own_maps_are_not_put_down_to_the_solver(phantom):
    options = {"n_dyes": 2, "method": Tbcr(sparsity=0.7, iterations=20)}
    own = dyesplit.unmix(phantom.image, "fluorescence", **options)
    text = methods_text(own.isel(y=slice(9)))
    assert "to this image by the method tbcr (Qin et al. 2016; iterations 20, sparsity 0.7)" in text
    assert "tbcr itself produced" in text and "non-negative" not in text and "was set to 2" in text
    named = dyesplit.unmix(phantom.image, "fluorescence", solver="nnls", **options)
    for result in (own.model.apply(phantom.image), named):
        assert "by non-negative least squares" in methods_text(result) and "itself" not in methods_text(
            result
        )


def test_controls_known_spectra_and_a_joint_fit_are_told_also_from_a_saved_model(tmp_path):
    scene = simulate.cells(dyes=["DAPI", "AF555"], bands=6, size=48, offset=100)
    alone = np.random.default_rng(0).poisson(np.multiply.outer(scene.spectra[0], scene.maps[0])) + 100
    given = {"controls": {"DAPI": alone}, "known": {"AF555": scene.spectra[1]}, "offset": 100}
    model = dyesplit.fit([scene.image] * 3, "fluorescence", n_dyes=2, **given)
    model.save(tmp_path / "monday.json")
    fresh, saved = (
        methods_text(each.apply(scene.image)) for each in (model, Model.load(tmp_path / "monday.json"))
    )
    for text in (fresh, saved):
        assert "fitted to 3 images together" in text and "An offset of 100 (that of the model)" in text
        assert "DAPI was measured in control images and held fixed" in text
        assert "AF555 was given and held fixed" in text
    assert "a saved model (monday.json" in saved and "saved" not in fresh


def test_a_model_from_the_first_release_claims_nothing_that_it_does_not_hold(request):
    released = request.config.rootpath / "tests/released/0.1.0"
    text = methods_text(
        Model.load(released / "models/animal-auto.json").apply(released / "images/animal.tif")
    )
    assert "made with dyesplit 0.1.0" in text and "The model was fitted by the method auto" in text
    assert "control" not in text


def test_the_bands_the_mask_and_denoising_are_told(phantom, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", phantom.image.values, metadata={"axes": "CYX"})
    image = dyesplit.read(tmp_path / "a.tif", bands=[0, 1, 2, 5], wavelengths=[500, 520, 540, 600])
    model = Model.from_spectra(phantom.spectra[:, [0, 1, 2, 5]], "fluorescence")
    plain = methods_text(model.apply(image))
    text = methods_text(model.apply(image, offset=7, mask=np.tri(48), denoise=True))
    assert "(4 bands" in text and "the file's bands 0 to 2 and 5" in text and "gamma 1" in text
    for words in ("An offset of 7 (as given)", "mask", "denoised"):
        assert words in text and words not in plain


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((6, 48, 48), "subtracting its own value in a dark frame"),
        ((6, 9, 9), "of 7 (the mean of a dark frame)"),
    ],
)
def test_a_dark_frame_is_told_as_it_was_used(phantom, shape, words):
    model = Model.from_spectra(phantom.spectra, "fluorescence")
    assert words in methods_text(model.apply(phantom.image, offset=np.full(shape, 7)))


def test_fixed_stains_units_and_a_region_are_told(tmp_path, parse):
    pixels = np.moveaxis(simulate.rgb_slide(size=96).image.values, 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    options = {"stains": "H&E", "qupath_units": True, "skip_glass": True, "region": (8, 16, 80, 64)}
    page = run_batch(tmp_path / "a.tif", tmp_path / "out", "brightfield", **options).page
    text = parse(page.read_text("utf-8")).text.partition("For a methods section")[2]
    assert "The stain vectors are fixed, at standard values." in text and "fitted" not in text
    assert "region of 80 by 64 pixels from x = 8, y = 16" in text and "leaves out bare glass" in text
    assert "QuPath's units" in text and "by unconstrained least squares" in text
    assert "(estimated from the whole slide)" in text and "saved model" not in text
