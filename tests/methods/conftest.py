import numpy as np
import pytest

from dyesplit import simulate
from dyesplit.methods.interface import Problem


@pytest.fixture(scope="session")
def problem_of():
    """Makes a Problem of a (band, y, x) signal, valid throughout unless said otherwise."""

    def make(signal, modality="fluorescence", valid=None, **fields):
        valid = np.ones(signal.shape[1:], bool) if valid is None else valid
        return Problem(modality, np.ascontiguousarray(signal * valid, np.float32), valid, **fields)

    return make


@pytest.fixture(scope="session")
def phantom():
    return simulate.phantom(size=96, bands=8)


@pytest.fixture(scope="session")
def tiles():
    """Three spectra, and maps in which each is alone in its own 16 x 16 square; a fourth square is dark."""
    spectra = np.array([[1, 0.6, 0.1, 0, 0, 0], [0, 0.2, 1, 0.7, 0.1, 0], [0, 0, 0, 0.2, 0.8, 1]])
    squares = np.kron(np.eye(4)[:3].reshape(3, 2, 2), np.ones((16, 16)))
    return spectra, squares * np.random.default_rng(0).uniform(50, 100, squares.shape)
