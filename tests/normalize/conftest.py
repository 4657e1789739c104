import numpy as np
import pytest

from dyesplit import StainNormalizer, simulate


class Section:
    """One piece of simulated tissue, to be stained in any way."""

    def __init__(self, stains, seed=0, size=192):
        scene = simulate.scanned_tile(stains=[stains], laboratory_degrees=0, size=size, seed=seed)
        self.colours, self.maps = np.asarray(scene.spectra), np.asarray(scene.maps)

    def stained(self, amounts=1, shift=0, white=242, extra=0):
        density = np.einsum("syx,sb->yxb", self.maps, np.reshape(amounts, (-1, 1)) * (self.colours + shift))
        noise = np.random.default_rng(0).normal(0, 1, density.shape)
        return (np.asarray(white) * 10 ** -(density + extra) + noise).round().clip(0, 255).astype(np.uint8)

    def amounts_in(self, image, white=242):
        density = np.log10(np.asarray(white) / image.clip(1))
        return np.moveaxis(density @ np.linalg.pinv(self.colours), -1, 0)


@pytest.fixture(scope="session")
def section():
    return Section


@pytest.fixture(scope="session")
def target():
    return Section("H&E", seed=1).stained()


@pytest.fixture(scope="session")
def tile():
    """Paler, redder and on duller glass than the target."""
    return Section("H&E").stained(0.6, [-0.05, 0, 0.1], (226, 224, 230))


@pytest.fixture(scope="session")
def normalizer(target):
    return StainNormalizer("H&E").fit(target)
