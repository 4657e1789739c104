"""The body mask, and the recursive normalized cut into target and background (Qin 2016, section II-A)."""

from __future__ import annotations

import math

import numpy as np

from dyesplit.methods.parts.images import enlarged, eroded, shrunk
from dyesplit.methods.parts.rows import off_span
from dyesplit.vocabulary import Array

OUTSIDE, BACKGROUND, TARGET = 0, 1, 2
NODES = 2000  # of the graph, which is dense
WIDTH = 0.05  # of the similarity, per band; the authors' 0.1 over four bands
STOP_EIGENVALUE = 0.4  # a group whose second eigenvalue is higher is one thing
OUTLYING = 4  # times the background's median distance from its own colour
FAINT = 0.01  # of the brightest pixel: the authors' threshold for the body


def body_mask(image: Array, valid: Array) -> Array:
    """Where the specimen is, in a (band, y, x) image: Otsu's threshold on log brightness."""
    factor = math.ceil(math.sqrt(valid.size) / 256)
    brightness, seen = shrunk(image, valid, factor)
    brightness = brightness.sum(axis=0)
    levels = np.sort(brightness[seen]).clip(0)
    faint = FAINT * levels[-1] or 1.0
    split = otsu_split(np.log(levels + faint))
    dark, bright = levels[:split], levels[split:]
    # Where the specimen fills the frame, Otsu parts the few targets from it, or halves it.
    has_surround = split > 0 and len(bright) > 0.1 * len(levels) and np.median(dark) < 0.2 * np.median(bright)
    return np.asarray(
        enlarged(brightness >= (bright[0] if has_surround else faint), factor, valid.shape) & valid
    )


def otsu_split(ascending: Array) -> int:
    """How many of the sorted values go in the lower class, so that the classes differ most."""
    lower = np.arange(1, len(ascending))
    excess = np.cumsum(ascending - ascending.mean(), dtype=float)[:-1]
    return int(np.argmax(np.r_[0, excess**2 / (lower * (len(ascending) - lower))]))


def classify(image: Array, body: Array, n_dyes: int) -> tuple[Array, Array, Array]:
    """Each pixel's class, and the (band, n) spectra of the shrunk image's targets and background."""
    factor = math.ceil(math.sqrt(np.count_nonzero(body) / NODES))
    small, inside = shrunk(image, body, factor)
    while np.count_nonzero(inside) > 1.5 * NODES:  # a scattered specimen touches many squares
        factor += 1 + factor // 4
        small, inside = shrunk(image, body, factor)
    # The rim is dim, so its colour is noisy.
    nodes = core if 2 * (core := eroded(inside)).sum() > inside.sum() else inside
    spectra = small[:, nodes].clip(0)
    is_target = _cut_targets(spectra, n_dyes)
    # The cut sees only colour, and misses a dye that tints a bright background slightly.
    excess = np.linalg.norm(off_span(spectra, spectra[:, ~is_target].mean(axis=1)[None]), axis=0)
    is_target |= excess > max(OUTLYING * np.median(excess[~is_target]), FAINT * excess.max())
    classes = np.full(inside.shape, BACKGROUND, np.uint8)
    classes[nodes] = np.where(is_target, TARGET, BACKGROUND)
    return enlarged(classes, factor, body.shape) * body, spectra[:, is_target], spectra[:, ~is_target]


def _cut_targets(spectra: Array, n_dyes: int) -> Array:
    """Cut the larger part again and again; all that is cut off is target."""
    weights = similarities(spectra)
    background = np.ones(len(weights), bool)
    for cut in range(8 * n_dyes):
        if background.sum() < 3:
            break
        eigenvalue, vector = second_eigenpair(weights, background)
        if cut > 0 and eigenvalue > STOP_EIGENVALUE:
            break
        side = vector > 0
        background = max(side, background & ~side, key=np.count_nonzero)
    return ~background


def similarities(spectra: Array) -> Array:
    """The graph's weights between (band, n) spectra, each scaled to peak at 1."""
    points = spectra / (spectra.max(axis=0) * WIDTH * math.sqrt(len(spectra)) + 1e-30)
    points -= points.mean(axis=1, keepdims=True)
    squares, ones = (points**2).sum(axis=0), np.ones_like(points[0])
    # Minus the squared distances, as one product.
    weights = np.vstack([2 * points, -squares, -ones]).T @ np.vstack([points, ones, squares])
    return np.asarray(np.exp(weights.clip(-30, 0, out=weights), out=weights))


def second_eigenpair(weights: Array, among: Array, steps: int = 24) -> tuple[float, Array]:
    """The second lowest solution of (D - W) v = eigenvalue D v on some nodes, by Lanczos iteration."""
    root_degree = np.sqrt(weights @ among.astype(weights.dtype)) * among
    scale = among / np.maximum(root_degree, 1e-9)
    basis, images = [root_degree / np.linalg.norm(root_degree).astype(float)], []
    vector = np.random.default_rng(0).normal(size=len(among)) * among
    for _ in range(min(steps, among.sum() - 1)):
        span = np.array(basis)
        for _ in range(2):  # once leaves rounding errors that grow
            vector = vector - span @ vector @ span
            vector /= np.linalg.norm(vector) + 1e-300
        basis.append(vector)
        vector = scale * (weights @ (scale * vector).astype(weights.dtype)).astype(float)
        images.append(vector)
    span = np.array(basis[1:])
    values, vectors = np.linalg.eigh(span @ np.array(images).T)
    return 1 - float(values[-1]), scale * (vectors[:, -1] @ span)
