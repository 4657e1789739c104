import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import dyesplit
from dyesplit import methods, simulate

TOLD = ["s-nmf", "bcm", "sparse-tv", "rsfoba"]
BLIND = [name for name in methods.METHODS if name not in [*TOLD, "auto", "macenko"]]


@pytest.fixture(scope="module")
def scene():
    return simulate.phantom(size=40, bands=5)


def unmixed(scene, name, pixels, **options):
    method = methods.method_named(name)
    method = replace(method, iterations=25) if hasattr(method, "iterations") else method
    known = dict(zip(scene.names, scene.spectra, strict=True)) if name in TOLD else None
    return dyesplit.unmix(
        pixels, "fluorescence", band_axis=0, method=method, n_dyes=2, known=known, offset=0, **options
    )


def test_each_method_goes_by_its_name():
    assert [methods.method_named(name).name for name in methods.METHODS] == list(methods.METHODS)
    assert methods.method_named(" L1_HALS") == methods.L1Hals()
    with pytest.raises(dyesplit.InputError, match="choose one of auto, tbcr"):
        methods.method_named("nmf")


def test_listing_the_methods_imports_no_numerical_library():
    probe = "import sys; from dyesplit.methods import METHODS; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)


@pytest.mark.parametrize("name", [*TOLD, *BLIND, "auto"])
def test_a_method_leaves_the_sample_as_it_was(scene, name, monkeypatch):
    method, unchanged = type(methods.method_named(name)), []
    separate = method.separate

    def watched(self, problem):
        signal, valid = problem.signal.copy(), problem.valid.copy()
        separation = separate(self, problem)
        unchanged.append(np.array_equal(problem.signal, signal) and np.array_equal(problem.valid, valid))
        return separation

    monkeypatch.setattr(method, "separate", watched)
    unmixed(scene, name, scene.image.values)
    assert unchanged == [True]


@pytest.mark.parametrize("name", TOLD + BLIND)
def test_the_answer_does_not_depend_on_the_scale(scene, name):
    plain = unmixed(scene, name, scene.image.values)
    for scale in (2.0**-30, 2.0**20):
        scaled = unmixed(scene, name, scene.image.values * scale)
        assert dyesplit.spectral_angle(scaled.spectra, plain.spectra).max() < 0.5
        assert dyesplit.rmse(scaled.maps / scale, plain.maps) < 0.01 * plain.maps.max()


@pytest.mark.parametrize("name", TOLD + BLIND)
def test_odd_images_give_finite_maps_or_one_line(scene, name):
    pixels = scene.image.values
    holed = np.where(np.eye(40, dtype=bool), np.nan, pixels)
    one_colour = scene.spectra[0][:, None, None] * scene.maps[0]
    for image in (
        holed,
        one_colour,
        np.stack([pixels, pixels], 1),
        pixels[:, 9:10],
        pixels[:, 9:12, 14:17],
        0 * pixels,
    ):
        try:
            result = unmixed(scene, name, image)
        except dyesplit.InputError as error:
            assert image.size < 100 or not image.any(), error
        else:
            assert result.maps.shape[1:] == image.shape[1:]
            assert np.isfinite(result.maps).all() and np.isfinite(result.spectra).all()


@pytest.mark.parametrize("name", BLIND)
def test_a_blind_method_needs_the_count_and_refuses_spectra(scene, name):
    with pytest.raises(dyesplit.InputError, match=f"{name} cannot count"):
        dyesplit.fit(scene.image, "fluorescence", method=name)
    with pytest.raises(dyesplit.InputError, match=f"{name} is blind"):
        dyesplit.fit(scene.image, "fluorescence", method=name, n_dyes=2, known={"a": scene.spectra[0]})


@pytest.mark.parametrize("name", TOLD)
def test_a_told_method_needs_every_spectrum(scene, name):
    for options in ({}, {"n_dyes": 2, "known": {"a": scene.spectra[0]}}):
        with pytest.raises(dyesplit.InputError, match=f"{name} needs a spectrum for every dye"):
            dyesplit.fit(scene.image, "fluorescence", method=name, **options)


@pytest.mark.parametrize(
    ("method", "setting", "value"),
    [
        ("Tbcr", "sparsity", 80),
        ("Tbcr", "start", "best"),
        ("Nmu", "iterations", 2.5),
        ("L1Hals", "theta", float("nan")),
        ("Sca", "transform", "wavelet"),
        ("SparseTv", "tv", "much"),
    ],
)
def test_a_bad_setting_is_named(method, setting, value):
    with pytest.raises(dyesplit.InputError, match=f"{setting} is {value!r}"):
        getattr(methods, method)(**{setting: value})
