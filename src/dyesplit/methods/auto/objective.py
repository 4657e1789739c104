"""The objective over the mixing matrix, its gradient, and the descent. docs/auto.md has the formula."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import kernel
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


class Prior(NamedTuple):
    """Template t has the density exp(log_scale[t]) * (a' forms[..., t] a / a' gram a) ** -power.

    Row r of `roles` weighs the templates for one free component; components take the roles that suit them.
    """

    forms: Array
    log_scale: Array
    gram: Array
    power: float
    roles: Array
    pinned: bool = False


class Weights(NamedTuple):
    volume: float
    edges: float
    pixels: float
    negative_maps: float
    negative_spectra: float
    prior: float
    stray: float  # of a spectrum's part outside the span
    spike: float  # the least width of the peak at zero
    margin: float  # the least width of the wall at zero
    slack: float  # deviations below zero that cost nothing
    give: float  # the cost of a negative pixel grows as its logarithm past this


@kernel
def _product(left: Array, right: Array) -> Array:
    result = np.zeros((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for j in range(left.shape[1]):
            for k in range(right.shape[1]):
                result[i, k] += left[i, j] * right[j, k]
    return result


@kernel
def _transposed(matrix: Array) -> Array:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@kernel
def _dot(left: Array, right: Array) -> float:
    total = left.dtype.type(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return float(total)


@kernel
def _inverse(matrix: Array) -> tuple[Array, float]:
    """Gauss-Jordan elimination, which gives the log of the determinant's size too."""
    k = len(matrix)
    table, log_size = np.zeros((k, 2 * k)), 0.0
    for i in range(k):
        table[i, k + i] = 1
        for j in range(k):
            table[i, j] = matrix[i, j]
    for column in range(k):
        best = column
        for row in range(column, k):
            best = row if abs(table[row, column]) > abs(table[best, column]) else best
        pivot = table[best, column]
        log_size += np.log(abs(pivot))
        for j in range(2 * k):
            table[best, j], table[column, j] = table[column, j], table[best, j] / pivot
        for row in range(k):
            factor = table[row, column] if row != column else 0.0
            for j in range(2 * k):
                table[row, j] -= factor * table[column, j]
    return table[:, k:].copy(), log_size


@kernel
def _sum_of_logs(values: Array) -> float:
    """One logarithm per product of 32, since multiplying is vectorised and logarithms are not."""
    total = 0.0
    for start in range(0, len(values), 32):
        block, product = values[start : start + 32], 1.0
        for i in range(len(block)):
            product *= block[i]
        total += np.log(product)
    return total


@kernel
def _blend(weights: Array, rows: Array, out: Array) -> None:
    out[:] = 0
    for j in range(len(rows)):
        weight, row = np.float32(weights[j]), rows[j]
        for i in range(len(out)):
            out[i] += weight * row[i]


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
            noise_w[j, i] = _dot(noise[j, i], w)
        along[j] = _dot(noise_w[j], w)
    _blend(w, cloud.vectors, u)
    _blend(along, cloud.level, variance)

    spike, scale = np.float32(weights.spike**2), np.float32(sparse)
    for i in range(n):
        variance[i] = max(variance[i], np.float32(0))
        inside[i] = u[i] * u[i] + variance[i] + spike
        by_variance[i] = scale / inside[i]  # twice the derivative, as the gradient of w' noise w needs
        by_u[i] = by_variance[i] * u[i]
    cost = sparse / 2 * _sum_of_logs(inside)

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
        cost += positive * weights.give * _sum_of_logs(inside)

    for j in range(len(noise)):
        if j < k:
            by_w[j] += _dot(by_u, cloud.vectors[j]) / n
        pull = _dot(by_variance, cloud.level[j]) / n
        for i in range(k):
            by_w[i] += pull * noise_w[j, i]
    return cost / n


@kernel
def _sign_cost(a: Array, colours: Array, weight: float, by_a: Array) -> float:
    """The share of one spectrum's energy that is below zero."""
    spectrum, below, size = np.empty(len(colours)), 0.0, 0.0
    for band in range(len(colours)):
        spectrum[band] = _dot(colours[band], a)
        size += spectrum[band] ** 2
        below += min(spectrum[band], 0.0) ** 2
    for band in range(len(colours)):
        slope = 2 * weight * (min(spectrum[band], 0.0) - spectrum[band] * below / size) / size
        for i in range(len(a)):
            by_a[i] += slope * colours[band, i]
    return weight * below / size


@kernel
def _assign(scores: Array) -> Array:
    """A role for each component, (component, role), such that no swap raises the total score."""
    role, swapped = np.arange(len(scores)), True
    while swapped:
        swapped = False
        for i in range(len(role)):
            for j in range(i):
                if scores[i, role[j]] + scores[j, role[i]] > scores[i, role[i]] + scores[j, role[j]] + 1e-9:
                    role[i], role[j], swapped = role[j], role[i], True
    return role


@kernel
def prior_cost(spectra: Array, prior: Prior, weight: float, by_spectra: Array) -> tuple[float, Array]:
    """Minus the log density of the rows of `spectra`, and their (component, role) log densities."""
    count, k = spectra.shape
    templates = len(prior.log_scale)
    misfit, density = np.zeros((count, templates)), np.empty((count, templates))
    scores, tops, along = np.empty((count, count)), np.empty(count), _product(spectra, prior.gram)
    for c in range(count):
        a, row = spectra[c], misfit[c]
        for i in range(k):
            for j in range(i + 1):
                pair, form = a[i] * a[j] * (1 if i == j else 2), prior.forms[i, j]
                for t in range(templates):
                    row[t] += pair * form[t]
        size, tops[c] = _dot(along[c], a), -np.inf
        for t in range(templates):
            density[c, t] = prior.log_scale[t] - prior.power * np.log(max(row[t] / size, 1e-12))
            tops[c] = max(tops[c], density[c, t])
        for t in range(templates):
            density[c, t] = np.exp(max(density[c, t] - tops[c], -200.0))
        for r in range(count):
            scores[c, r] = tops[c] + np.log(_dot(prior.roles[r], density[c]))

    role, cost = np.arange(count) if prior.pinned else _assign(scores), 0.0
    for c in range(count):
        a, share, slope = spectra[c], density[c], 2 * weight * prior.power
        cost -= weight * scores[c, role[c]]
        total = np.exp(tops[c] - scores[c, role[c]])
        for t in range(templates):
            share[t] *= total * prior.roles[role[c], t] / misfit[c, t]
        for i in range(k):
            by_spectra[c, i] -= slope * along[c, i] / _dot(along[c], a)
            for j in range(i + 1):
                pull = slope * _dot(share, prior.forms[i, j])
                by_spectra[c, i] += pull * a[j]
                by_spectra[c, j] += pull * a[i] if i != j else 0.0
    return cost, scores


@kernel
def cost_and_gradient(
    spectra: Array, evidence: Evidence, prior: Prior, weights: Weights
) -> tuple[float, Array]:
    """At the (k, k) matrix whose rows are spectra. The last len(prior.roles) rows are the free ones."""
    (k, depth), fixed = spectra.shape, len(spectra) - len(prior.roles)
    columns = _transposed(spectra)
    unmixing, log_size = _inverse(columns[:k])
    volume = weights.volume
    # What the spectra's parts outside the span would add to the image there, where it has nothing.
    stray = _product(columns[k:], unmixing)
    by_stray = _product(stray, _transposed(unmixing))
    cost = volume * log_size + weights.stray / 2 * _dot(stray.ravel(), stray.ravel())
    by_unmixing, by_spectra = _product(_transposed(columns[k:]), stray), np.zeros((k, depth))
    for c in range(k):
        length, w, by_w = np.sqrt(_dot(unmixing[c], unmixing[c])), np.empty(k), np.zeros(k)
        for i in range(k):
            w[i] = unmixing[c, i] / length
        cost += volume * np.log(length)
        cost += _cloud_cost(w, evidence.edges, evidence.noise, weights.edges, 0.0, weights, by_w)
        cost += _cloud_cost(
            w, evidence.pixels, evidence.noise, weights.pixels, weights.negative_maps, weights, by_w
        )
        outward = volume - _dot(by_w, w)
        for i in range(k):
            by_unmixing[c, i] = weights.stray * by_unmixing[c, i] + (by_w[i] + outward * w[i]) / length
        if c >= fixed:
            cost += _sign_cost(spectra[c], evidence.colours, weights.negative_spectra, by_spectra[c])
    cost += prior_cost(spectra[fixed:], prior, weights.prior, by_spectra[fixed:])[0]
    through = _product(_product(unmixing, _transposed(by_unmixing)), unmixing)
    for c in range(fixed, k):
        for i in range(depth):
            by_spectra[c, i] += (
                volume * unmixing[c, i] - through[c, i] if i < k else weights.stray * by_stray[i - k, c]
            )
    return cost, by_spectra


@kernel
def descend(
    start: Array, evidence: Evidence, prior: Prior, weights: Weights, steps: int, tolerance: float
) -> tuple[float, Array]:
    """BFGS over spectra = (I + change) @ start, since in those terms the problem is well scaled."""
    (k, depth), n = start.shape, start.size
    unmixing, base = _inverse(_transposed(start)[:k])[0], np.zeros((depth, depth))
    for c in range(depth):
        for i in range(depth):
            base[c, i] = start[c, i] * np.sqrt(_dot(unmixing[c], unmixing[c])) if c < k else 3.0 * (c == i)
    spectra, across = base[:k].copy(), _transposed(base)
    cost, by_spectra = cost_and_gradient(spectra, evidence, prior, weights)
    gradient = _product(by_spectra, across).ravel()
    curvature, step, bent = np.zeros((n, n)), np.empty(n), np.empty(n)  # the inverse Hessian
    for i in range(n):
        curvature[i, i] = 0.02
    calm = 0
    for _ in range(steps):
        for i in range(n):
            step[i] = -_dot(curvature[i], gradient)
        slope, move = _dot(step, gradient), _product(step.reshape(k, depth), base)
        length, trial = min(1.0, 0.3 / np.sqrt(_dot(step, step) + 1e-30)), spectra.copy()
        for _ in range(12):
            for c in range(k):
                for i in range(depth):
                    trial[c, i] = spectra[c, i] + length * move[c, i]
            lower, by_spectra = cost_and_gradient(trial, evidence, prior, weights)
            if lower <= cost + 1e-4 * length * slope:
                break
            parabola = -slope * length / (2 * (lower - cost - slope * length))
            length *= parabola if parabola > 0.1 else 0.1
        else:
            break
        change = _product(by_spectra, across).ravel()
        for i in range(n):
            step[i] *= length
            gradient[i], change[i] = change[i], change[i] - gradient[i]
        calm = calm + 1 if cost - lower < tolerance else 0
        cost, spectra = lower, trial
        if calm == 2:
            break
        agreement = _dot(step, change)
        if agreement > 1e-12:
            for i in range(n):
                bent[i] = _dot(curvature[i], change) / agreement
            stretch = (1 + _dot(bent, change)) / agreement
            for i in range(n):
                for j in range(n):
                    curvature[i, j] += stretch * step[i] * step[j] - bent[i] * step[j] - step[i] * bent[j]
    return cost, spectra
