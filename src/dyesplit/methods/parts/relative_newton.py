"""Relative Newton (after Zibulevsky 2003): the unmixing matrix that makes coefficients sparsest."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.parts.blocks import BLOCK, add_multiple, dot
from dyesplit.vocabulary import Array

SMOOTHINGS = (1.0, 0.1, 0.01)  # finer ones only chase noise
STEPS = 30  # for each smoothing
LEAST_GAIN = 1e-4
LEAST_CURVATURE = 0.01


def relative_newton(coefficients: Array, smoothings: tuple[float, ...] = SMOOTHINGS) -> Array:
    """The W that minimises -log|det W| + the mean over whitened (d, n) columns x of sum h(W x).

    h(c) = sqrt(c² + smoothing²), and each smoothing starts from the answer of the last.
    """
    coefficients = np.ascontiguousarray(coefficients, np.float32)
    unmixing = np.eye(len(coefficients))
    for smoothing in smoothings:
        cost, gradient, curvature = objective(coefficients, unmixing, smoothing)
        for _ in range(STEPS):
            step = _newton_step(gradient, curvature)
            slope = (gradient * step).sum()
            if slope < LEAST_GAIN:
                break
            for length in 0.3 ** np.arange(10):
                trial = unmixing - length * step @ unmixing
                found = objective(coefficients, trial, smoothing)
                if found[0] <= cost - 0.3 * length * slope:
                    break
            else:
                break
            unmixing, (cost, gradient, curvature) = trial, found
    return unmixing


def objective(coefficients: Array, unmixing: Array, smoothing: float) -> tuple[float, Array, Array]:
    """The cost, its relative gradient, and the diagonal of the sum's relative Hessian."""
    total, (gradient, curvature) = _sums(coefficients, unmixing.astype(np.float32), np.float32(smoothing**2))
    count = coefficients.shape[1]
    cost = total / count - np.linalg.slogdet(unmixing)[1]
    return cost, gradient / count - np.eye(len(unmixing)), curvature / count


def _newton_step(gradient: Array, curvature: Array) -> Array:
    """Solve [[Q_ij, 1], [1, Q_ji]] (Y_ij, Y_ji) = (G_ij, G_ji) for each pair, made positive definite."""
    lowest = (curvature + curvature.T - np.hypot(curvature - curvature.T, 2)) / 2
    raised = curvature + np.maximum(LEAST_CURVATURE - lowest, 0)
    step: Array = (raised.T * gradient - gradient.T) / (raised * raised.T - 1)
    np.fill_diagonal(step, gradient.diagonal() / (curvature.diagonal() + 1))
    return step


@kernel
def _sums(coefficients: Array, unmixing: Array, floor: np.float32) -> tuple[float, Array]:
    count, length = coefficients.shape
    total, sums = 0.0, np.zeros((2, count, count))
    sources, squares = np.empty((count, BLOCK), np.float32), np.empty((count, BLOCK), np.float32)
    slope, bend = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for first in range(0, length, BLOCK):
        size = min(BLOCK, length - first)
        sources.fill(0)
        for i in range(count):
            for j in range(count):
                add_multiple(sources[i, :size], unmixing[i, j], coefficients[j, first : first + size])
            for p in range(size):
                squares[i, p] = sources[i, p] * sources[i, p]
        for i in range(count):
            part = np.float32(0)
            for p in range(size):
                smooth = np.sqrt(squares[i, p] + floor)
                inverse = np.float32(1) / smooth
                part += smooth
                slope[p], bend[p] = sources[i, p] * inverse, floor * inverse * inverse * inverse
            total += float(part)
            for j in range(count):
                sums[0, i, j] += dot(slope[:size], sources[j])
                sums[1, i, j] += dot(bend[:size], squares[j])
    return total, sums
