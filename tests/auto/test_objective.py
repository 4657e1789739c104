"""The compiled parts of auto, each against an independent calculation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from dyesplit.methods.auto.constants import CONSTANTS
from dyesplit.methods.auto.descent import descend
from dyesplit.methods.auto.drawing import draw
from dyesplit.methods.auto.filters import smoothed
from dyesplit.methods.auto.mixture import Prior
from dyesplit.methods.auto.objective import Cloud, Evidence, cost_and_gradient

seeds, sizes, modalities = st.integers(0, 10**6), st.integers(2, 5), st.sampled_from(list(CONSTANTS))


def random_problem(seed, k, fixed=0):
    rng = np.random.default_rng(seed)

    def cloud():
        vectors = rng.normal(0.6, 0.6, (k, 200))
        level = rng.uniform(0.001, 0.02, (k + 2, 200))
        return Cloud((vectors / np.linalg.norm(vectors, axis=0)).astype("f4"), level.astype("f4"))

    def positive_definite(count):
        roots = rng.normal(size=(count, k, k + 2))
        return roots @ roots.mT / k

    evidence = Evidence(cloud(), cloud(), positive_definite(k + 2), rng.normal(0.3, 1, (9, k)))
    roles = np.repeat(rng.random((1, 6)), k - fixed, axis=0)
    roles[-1] = rng.random(6)
    forms = positive_definite(6).transpose(1, 2, 0).copy()
    prior = Prior(forms, rng.normal(size=6), positive_definite(1)[0], 2.5, roles)
    return np.eye(k) + rng.normal(0, 0.12, (k, k)), evidence, prior


def documented_cost(spectra, evidence, prior, weights):
    unmixing = np.linalg.inv(spectra.T)
    unmixing /= np.linalg.norm(unmixing, axis=1, keepdims=True)

    def along(cloud):
        return unmixing @ cloud.vectors, np.einsum(
            "ka,jab,kb,jn->kn", unmixing, evidence.noise, unmixing, cloud.level
        )

    def sparsity(u, variance):
        return np.log(u**2 + variance + weights.spike**2).sum(axis=0).mean() / 2

    u, variance = along(evidence.pixels)
    below = np.minimum(u / np.sqrt(variance + weights.margin**2) + weights.slack, 0)
    wall = weights.give * np.log1p((np.hypot(1, below) - 1) / weights.give)
    free = spectra[len(spectra) - len(prior.roles) :]
    seen = free @ evidence.colours.T
    misfit = np.einsum("ka,abt,kb->kt", free, prior.forms, free) / np.vecdot(free @ prior.gram, free)[:, None]
    scores = logsumexp((prior.log_scale - prior.power * np.log(misfit))[:, None], b=prior.roles, axis=2)
    return (
        -weights.volume * np.linalg.slogdet(unmixing)[1]
        + sparsity(*along(evidence.edges))
        + weights.pixels * sparsity(u, variance)
        + weights.negative_maps * wall.sum(axis=0).mean()
        + weights.negative_spectra * np.sum(np.sum(seen.clip(max=0) ** 2, axis=1) / np.vecdot(seen, seen))
        - weights.prior * scores[linear_sum_assignment(-scores)].sum()
    )


@given(seeds, sizes, modalities, st.integers(0, 1))
def test_cost_and_gradient_follow_the_documented_formula(seed, k, modality, fixed):
    spectra, *rest = *random_problem(seed, k, fixed), CONSTANTS[modality].weights
    cost, gradient = cost_and_gradient(spectra, *rest)
    assert cost == pytest.approx(documented_cost(spectra, *rest), rel=1e-4, abs=1e-4)
    steps = 1e-6 * np.eye(k * k).reshape(-1, k, k)
    slopes = [
        (documented_cost(spectra + s, *rest) - documented_cost(spectra - s, *rest)) / 2e-6 for s in steps
    ]
    expected = np.reshape(slopes, (k, k))
    expected[:fixed] = 0
    np.testing.assert_allclose(gradient, expected, atol=1e-3 * abs(expected).max())


@given(seeds, sizes)
def test_descent_lowers_the_cost_and_holds_a_known_spectrum(seed, k):
    start, *rest = *random_problem(seed, k, fixed=1), CONSTANTS["fluorescence"].weights
    cost, spectra = descend(start, *rest, 150, 1e-4)
    assert cost == pytest.approx(documented_cost(spectra, *rest), rel=1e-3, abs=1e-3)
    assert cost < documented_cost(start, *rest)
    np.testing.assert_allclose(spectra[0] / spectra[0, 0], start[0] / start[0, 0], atol=1e-9)


@given(seeds, st.floats(0.6, 3))
def test_smoothing_is_the_gaussian_mean_of_valid_pixels(seed, width):
    rng = np.random.default_rng(seed)
    valid = rng.random((21, 30)) > 0.2
    planes = (rng.random((2, 21, 30)) * valid).astype("f4")
    total, weight = (
        ndimage.gaussian_filter(each, (0, width, width), mode="constant", truncate=2.5)
        for each in (planes, 1.0 * valid[None])
    )
    np.testing.assert_allclose(
        smoothed(planes, valid, width)[:, valid], total[:, valid] / weight[:, valid], rtol=1e-4
    )


@given(seeds, st.integers(0, 8))
def test_pixels_are_drawn_in_proportion_to_a_power_of_their_length(seed, quarters):
    rng = np.random.default_rng(seed)
    planes, trust = rng.uniform(0.2, 2, (3, 9, 11)).astype("f4"), rng.random((9, 11)) > 0.3
    share = (np.linalg.norm(planes, axis=0) ** (quarters / 4) * trust).ravel()
    counts = np.bincount(draw(planes, trust, (), 5000, quarters).first, minlength=99)
    np.testing.assert_allclose(counts, 5000 * share / share.sum(), atol=1.1)


def test_edges_are_drawn_where_the_image_steps():
    planes = np.zeros((2, 20, 20), "f4")
    planes[:, 12:] = [[[3]], [[1]]]
    steps = draw(planes, np.ones((20, 20), bool), (2,), 50, 4).differences(planes)
    np.testing.assert_array_equal(steps.T, [[3, 1]] * 50)
