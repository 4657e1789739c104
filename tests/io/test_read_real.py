"""Files from instruments, against what each format's reference reader gives."""

import json
import pickle

import numpy as np
import pytest

from dyesplit import InputError, limits
from dyesplit.io import list_series, read


def samples(data):
    listed = json.loads((data / "formats/expected.json").read_text("utf-8"))
    return {data / "formats" / name: entry["images"] for name, entry in listed.items()}


def test_bands_and_pixel_size_match_the_reference_readers(data):
    for path, images in samples(data).items():
        assert len(list_series(path)) == len(images), path
        for series, expected in enumerate(images):
            image = read(path, series)
            means = image.values.reshape(len(image), -1).mean(axis=1, dtype=float)
            order = -1 if path.name == "rgb_brightfield.nd2" else 1  # Its reference gives blue first.
            np.testing.assert_allclose(means[::order], expected["band_mean"], 0.01, 1e-3, err_msg=path.name)
            if "wavelengths_nm" in expected:
                np.testing.assert_allclose(image["wavelength"], expected["wavelengths_nm"], atol=0.01)
            size = image.attrs.get("pixel_size_um", 0)
            assert size == pytest.approx(expected.get("pixel_size_um", 0), 1e-3), path


def test_a_lazy_window_equals_the_eager_one(data, monkeypatch):
    eager = {path: read(path) for path in samples(data)}
    monkeypatch.setattr(limits, "EAGER_BYTES", 0)
    for path, image in eager.items():
        window = pickle.loads(pickle.dumps(read(path)[1:, ..., 5:300:3, 7:290:2]))
        assert window.chunks and window.identical(image[1:, ..., 5:300:3, 7:290:2]), path


@pytest.mark.parametrize(
    "name", ["czi/tiles_tpmt.czi", "oib/Image0010_01.oib", "ome-tiff/Image0010_01.ome.tif"]
)
def test_transmitted_light_is_marked(data, name):
    assert read(data / "formats" / name)["transmitted"].values.tolist() == [False, True]


def test_excitation_emission_pairs_in_slice_labels(data):
    image = read(data / "mouse/mouse_11band.tif", bands=[0, 1, 6, 7])
    assert image["excitation"].values.tolist() == [474, 474, 500, 500]
    assert image["wavelength"].values.tolist() == [525, 542, 579, 624]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_a_truncated_file_is_refused_or_loses_no_pixel(data, share, tmp_path):
    for path in samples(data):
        if path.is_file():
            cut = tmp_path / path.name
            cut.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
            try:
                assert read(cut).equals(read(path)) and len(list_series(cut)) == len(list_series(path)), path
            except InputError as error:
                assert str(error).startswith(str(cut)) and "\n" not in str(error)
