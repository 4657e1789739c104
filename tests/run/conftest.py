import csv

import pytest
import tifffile

from dyesplit import Model, simulate


@pytest.fixture(scope="session")
def scene():
    return simulate.cells(dyes=("DAPI", "AF555"), bands=6, size=96)


@pytest.fixture(scope="session")
def model(scene):
    return Model.from_spectra(scene.spectra, "fluorescence", names=scene.names, offset=scene.baseline)


@pytest.fixture
def save(tmp_path, scene):
    """Save the scene, or other pixels, as one image of a TIFF file each."""

    def save(name, *images, **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with tifffile.TiffWriter(path, ome=True) as file:
            for pixels in images or [scene.image.values]:
                metadata = {"axes": "CZYX" if pixels.ndim == 4 else "CYX"}
                metadata |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
                file.write(pixels, photometric="minisblack", metadata=metadata, **options)
        return path

    return save


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def summary():
    return lambda folder: list(csv.DictReader((folder / "summary.csv").read_text("utf-8").splitlines()))


@pytest.fixture
def lazily(monkeypatch):
    """Make small files count as large, with many chunks."""
    monkeypatch.setattr("dyesplit.limits.EAGER_BYTES", 0)
    monkeypatch.setattr("dyesplit.io.lazy._CHUNK_PIXELS", 32 * 32)
