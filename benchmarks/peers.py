"""What a user could run instead: name -> function((band, y, x) signal, count) -> (count, band) spectra.

The signal is counts above the offset, or decadic optical density. Install with the `benchmarks` extra.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable
from functools import wraps

import numpy as np

from dyesplit.methods.parts.starts import atgp
from dyesplit.vocabulary import Array

Peer = Callable[[Array, int], Array]
MCR_PIXELS = 1000  # pyMCR solves each pixel in a Python loop


def on_pixels(find: Peer) -> Peer:
    """Hand a peer (pixel, band) rows, hush it, and turn its spectra the right way up."""

    @wraps(find)
    def peer(signal: Array, count: int) -> Array:
        with warnings.catch_warnings(action="ignore"):
            spectra = np.array(find(signal.reshape(len(signal), -1).T, count), float)
        spectra[spectra.sum(axis=1) < 0] *= -1
        return spectra

    return peer


@on_pixels
def nmf(pixels: Array, count: int) -> Array:
    from sklearn.decomposition import NMF

    return NMF(count, max_iter=500, random_state=0).fit(pixels.clip(0)).components_


@on_pixels
def fast_ica(pixels: Array, count: int) -> Array:
    from sklearn.decomposition import FastICA

    return FastICA(count, whiten_solver="eigh", random_state=0).fit(pixels).mixing_.T


@on_pixels
def picard(pixels: Array, count: int) -> Array:
    from picard import picard

    whitening, unmixing, _ = picard(pixels.T, n_components=count, ortho=False, extended=True, random_state=0)
    return np.linalg.pinv(unmixing @ whitening).T


@on_pixels
def mcr(pixels: Array, count: int) -> Array:
    """Alternating NNLS from the most distinct pixels, since pyMCR has no start of its own."""
    from pymcr.mcr import McrAR

    logging.getLogger("pymcr.mcr").disabled = True
    model = McrAR(c_regr="NNLS", st_regr="NNLS", max_iter=20)
    model.fit(pixels[:: 1 + len(pixels) // MCR_PIXELS], ST=pixels[atgp(pixels.T, count)])
    return model.ST_opt_


@on_pixels
def macenko(pixels: Array, count: int) -> Array:
    from macenko_pca import rgb_separate_stains_macenko_pca

    colours = np.clip(255 * 10.0**-pixels, 0, 255)
    return rgb_separate_stains_macenko_pca(colours[None]).T[:count]


PEERS: dict[str, Peer] = {"scikit-learn NMF": nmf, "FastICA": fast_ica, "Picard": picard, "pyMCR": mcr}
RGB_PEERS: dict[str, Peer] = PEERS | {"Macenko": macenko}  # which takes only three bands
