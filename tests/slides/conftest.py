import numpy as np
import pytest
import tifffile

from dyesplit import limits
from dyesplit.io import lazy
from dyesplit.sample import masks

VECTORS = np.array([[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def as_if_large(monkeypatch):
    """Make a small slide lazy, in many chunks, and its mask too."""
    monkeypatch.setattr(limits, "EAGER_BYTES", 1000)
    monkeypatch.setattr(limits, "EAGER_MASK_PIXELS", 1000)
    monkeypatch.setattr(lazy, "_CHUNK_PIXELS", 128**2)
    monkeypatch.setattr(masks, "BLOCK", 100)


@pytest.fixture
def write_slide():
    """A 384 x 512 H-DAB slide with levels of 1, 4 and 16. Nuclei fill rows 32:160 of columns 64:256."""

    def write(path="slide.tif", positive=0.25, white=240, seed=0):
        rng = np.random.default_rng(seed)
        is_positive = rng.permutation(96).reshape(8, 12) < round(96 * positive)
        nuclei = np.kron([~is_positive, is_positive], np.pad(np.ones((8, 8)), 4)[None]) * 0.7
        amounts = np.pad(nuclei, [(0, 0), (32, 224), (64, 256)])
        light = white * 10 ** -np.einsum("kb,kyx->yxb", VECTORS, amounts) + rng.normal(0, 1, (384, 512, 3))
        with tifffile.TiffWriter(path) as file:
            for shrink in (1, 4, 16):
                level = light.reshape(384 // shrink, shrink, -1, shrink, 3).mean(axis=(1, 3))
                file.write(
                    level.round().astype(np.uint8),
                    tile=(32, 32),
                    compression="zlib",
                    resolution=(2e4 / shrink,) * 2,
                    resolutionunit="centimeter",
                    **({"subifds": 2} if shrink == 1 else {"subfiletype": 1}),
                )
        return path

    return write


@pytest.fixture
def box():
    def feature(x, y, width, height, category="Tumor"):
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
        properties = {"classification": {"name": category}}
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": properties,
        }

    return feature
