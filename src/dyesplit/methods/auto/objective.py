"""The objective over the spectra, and its gradient. docs/auto.md has the formula."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.auto.algebra import blend, dot, inverse, product, sum_of_logs, transposed
from dyesplit.methods.auto.mixture import Prior, prior_cost
from dyesplit.vocabulary import Array

ONE = np.float32(1)


class Cloud(NamedTuple):
    """Unit vectors (k, n), float32. Along a unit w, one has the variance sum(level[j] * w' noise[j] w)."""

    vectors: Array
    level: Array


class Evidence(NamedTuple):
    """What the image says, in k coordinates. `colours` (band, k) takes them to spectra."""

    edges: Cloud
    pixels: Cloud
    noise: Array
    colours: Array


class Weights(NamedTuple):
    """Of each term, beside the 1 of the edges' sparsity."""

    volume: float
    pixels: float
    negative_maps: float
    negative_spectra: float
    prior: float
    spike: float  # the least width of the peak at zero
    margin: float  # the least width of the wall at zero
    slack: float  # deviations below zero that cost nothing
    give: float  # the cost of a negative pixel grows as its logarithm past this


@kernel
def _cloud_cost(
    w: Array, cloud: Cloud, noise: Array, sparse: float, positive: float, weights: Weights, by_w: Array
) -> float:
    """The cost of one component's amounts w @ vectors. Its gradient is added to `by_w`."""
    k, n = cloud.vectors.shape
    u, variance, inside = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.float32)
    by_u, by_variance = np.empty(n, np.float32), np.empty(n, np.float32)
    noise_w, along = np.empty((len(noise), k)), np.empty(len(noise))
    for j in range(len(noise)):
        for i in range(k):
            noise_w[j, i] = dot(noise[j, i], w)
        along[j] = dot(noise_w[j], w)
    blend(w, cloud.vectors, u)
    blend(along, cloud.level, variance)

    spike, scale = np.float32(weights.spike**2), np.float32(sparse)
    for i in range(n):
        variance[i] = max(variance[i], np.float32(0))
        inside[i] = u[i] * u[i] + variance[i] + spike
        by_variance[i] = scale / inside[i]  # twice the derivative, as the gradient of w' noise w needs
        by_u[i] = by_variance[i] * u[i]
    cost = sparse / 2 * sum_of_logs(inside)

    if positive:
        margin, slack = np.float32(weights.margin**2), np.float32(weights.slack)
        give, scale = np.float32(1 / weights.give), np.float32(positive)
        for i in range(n):
            sharp = ONE / np.sqrt(variance[i] + margin)
            below = min(u[i] * sharp + slack, np.float32(0))
            root = np.sqrt(ONE + below * below)
            inside[i] = ONE + give * (root - ONE)
            push = scale * below * sharp / (root * inside[i])
            by_u[i] += push
            by_variance[i] -= push * u[i] * sharp * sharp
        cost += positive * weights.give * sum_of_logs(inside)

    for j in range(len(noise)):
        if j < k:
            by_w[j] += dot(by_u, cloud.vectors[j]) / n
        pull = dot(by_variance, cloud.level[j]) / n
        for i in range(k):
            by_w[i] += pull * noise_w[j, i]
    return float(cost / n)


@kernel
def _sign_cost(a: Array, colours: Array, weight: float, by_a: Array) -> float:
    """The share of one spectrum's energy that is below zero."""
    spectrum, below, size = np.empty(len(colours)), 0.0, 0.0
    for band in range(len(colours)):
        spectrum[band] = dot(colours[band], a)
        size += spectrum[band] ** 2
        below += min(spectrum[band], 0.0) ** 2
    for band in range(len(colours)):
        slope = 2 * weight * (min(spectrum[band], 0.0) - spectrum[band] * below / size) / size
        for i in range(len(a)):
            by_a[i] += slope * colours[band, i]
    return weight * below / size


@kernel
def cost_and_gradient(
    spectra: Array, evidence: Evidence, prior: Prior, weights: Weights
) -> tuple[float, Array]:
    """At the (k, k) matrix whose rows are spectra. The last len(prior.roles) rows are the free ones."""
    k, fixed = len(spectra), len(spectra) - len(prior.roles)
    edges, pixels, noise, colours = evidence
    unmixing, log_size = inverse(transposed(spectra))
    cost, by_unmixing, by_spectra = weights.volume * log_size, np.zeros((k, k)), np.zeros((k, k))
    for c in range(k):
        length, w, by_w = np.sqrt(dot(unmixing[c], unmixing[c])), np.empty(k), by_unmixing[c]
        for i in range(k):
            w[i] = unmixing[c, i] / length
        cost += weights.volume * np.log(length)
        cost += _cloud_cost(w, edges, noise, 1.0, 0.0, weights, by_w)
        cost += _cloud_cost(w, pixels, noise, weights.pixels, weights.negative_maps, weights, by_w)
        outward = weights.volume - dot(by_w, w)
        for i in range(k):
            by_w[i] = (by_w[i] + outward * w[i]) / length
        if c >= fixed:
            cost += _sign_cost(spectra[c], colours, weights.negative_spectra, by_spectra[c])
    cost += prior_cost(spectra[fixed:], prior, weights.prior, by_spectra[fixed:])[0]
    through = product(product(unmixing, transposed(by_unmixing)), unmixing)
    for c in range(fixed, k):
        for i in range(k):
            by_spectra[c, i] += weights.volume * unmixing[c, i] - through[c, i]
    return cost, by_spectra
