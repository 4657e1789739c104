"""Quasi-Newton descent of the objective, compiled so that several can run at once."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.auto.algebra import dot, inverse, product, transposed
from dyesplit.methods.auto.mixture import Prior
from dyesplit.methods.auto.objective import Evidence, Weights, cost_and_gradient
from dyesplit.vocabulary import Array

FIRST_STEP, LONGEST_STEP = 0.02, 0.3  # per unit of gradient; as a share of the spectra
BACKTRACKS = 12


@kernel
def _learn_curvature(curvature: Array, step: Array, change: Array) -> None:
    """The BFGS update of an inverse Hessian, given a step and the change of gradient along it."""
    agreement, n = dot(step, change), len(step)
    if agreement > 1e-12:
        bent = np.empty(n)
        for i in range(n):
            bent[i] = dot(curvature[i], change) / agreement
        stretch = (1 + dot(bent, change)) / agreement
        for i in range(n):
            for j in range(n):
                curvature[i, j] += stretch * step[i] * step[j] - bent[i] * step[j] - step[i] * bent[j]


@kernel
def descend(
    start: Array, evidence: Evidence, prior: Prior, weights: Weights, steps: int, tolerance: float
) -> tuple[float, Array]:
    """The cost and spectra at a minimum. Steps are blends of the first spectra, which scales them well."""
    k, n = len(start), start.size
    unmixing, base = inverse(transposed(start))[0], start.copy()
    for c in range(k):
        for i in range(k):
            base[c, i] *= np.sqrt(dot(unmixing[c], unmixing[c]))
    spectra, across = base.copy(), transposed(base)
    cost, by_spectra = cost_and_gradient(spectra, evidence, prior, weights)
    gradient, curvature, step, calm = product(by_spectra, across).ravel(), np.zeros((n, n)), np.empty(n), 0
    for i in range(n):
        curvature[i, i] = FIRST_STEP
    for _ in range(steps):
        for i in range(n):
            step[i] = -dot(curvature[i], gradient)
        slope, move = dot(step, gradient), product(step.reshape(k, k), base)
        length, trial = min(1.0, LONGEST_STEP / np.sqrt(dot(step, step) + 1e-30)), spectra.copy()
        for _ in range(BACKTRACKS):
            for c in range(k):
                for i in range(k):
                    trial[c, i] = spectra[c, i] + length * move[c, i]
            lower, by_spectra = cost_and_gradient(trial, evidence, prior, weights)
            if lower <= cost + 1e-4 * length * slope:
                break
            parabola = -slope * length / (2 * (lower - cost - slope * length))
            length *= parabola if parabola > 0.1 else 0.1
        else:
            break
        change = product(by_spectra, across).ravel()
        for i in range(n):
            step[i] *= length
            gradient[i], change[i] = change[i], change[i] - gradient[i]
        _learn_curvature(curvature, step, change)
        calm = calm + 1 if cost - lower < tolerance else 0
        cost, spectra = lower, trial
        if calm == 2:
            break
    return cost, spectra
