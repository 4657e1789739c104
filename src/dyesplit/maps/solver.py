"""The pass from raw pixels to maps and flags."""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.maps.flags import Flag
from dyesplit.physics.signal import signal_from_raw
from dyesplit.vocabulary import Array, Modality

SOLVERS = ("nnls", "least-squares", "weighted")


@kernel
def _solve(gram: Array, projections: Array, signed: Array, maps: Array) -> None:
    k = len(gram)
    table, free = np.empty((k, k + 1)), np.empty(k, np.bool_)
    for p in range(projections.shape[1]):
        for i in range(k):
            free[i] = False
            table[i, k] = projections[i, p]
            for j in range(k):
                table[i, j] = gram[i, j]
        for _ in range(50 * k):
            pivot = -1
            for i in range(k):
                if free[i]:
                    wrong = table[i, k] < 0 and not signed[i]
                else:
                    wrong = table[i, k] > 0 or signed[i]
                if wrong:
                    pivot = i
            if pivot < 0:
                break
            inverse = 1 / table[pivot, pivot]
            table[pivot, pivot] = 1
            for j in range(k + 1):
                table[pivot, j] *= inverse
            for i in range(k):
                if i != pivot:
                    factor, table[i, pivot] = table[i, pivot], 0
                    for j in range(k + 1):
                        table[i, j] -= factor * table[pivot, j]
            free[pivot] = not free[pivot]
        for i in range(k):
            maps[i, p] = table[i, k] if free[i] else 0


class MapSolver:
    """Turns raw (band, ..., y, x) pixels into maps and flags."""

    def __init__(
        self,
        spectra: Array,
        modality: Modality,
        baseline: Array,
        *,
        solver: str = "nnls",
        weights: Array | None = None,
        signed: Array | None = None,
        gain: Array | None = None,
        read: Array | None = None,
        ceiling: float = np.inf,
    ) -> None:
        k, n_bands = spectra.shape
        weights = np.ones(n_bands) if weights is None else np.asarray(weights, float)
        self.used = weights > 0
        self.modality, self.baseline, self.ceiling, self.read = modality, np.asarray(baseline), ceiling, read
        self.weighted = (spectra * weights**2)[:, self.used]
        self.gram = self.weighted @ spectra[:, self.used].T
        self.gram += np.diag(1e-10 * self.gram.diagonal() + 1e-100)
        self.signed = np.zeros(k, bool) if signed is None else np.array(signed, bool)
        self.signed |= solver == "least-squares"

    def __call__(self, pixels: Array) -> tuple[Array, Array]:
        raw, baseline = pixels.reshape(len(pixels), -1)[self.used], self.baseline[self.used]
        flags = np.zeros(raw.shape[1], np.uint8)
        if self.modality == "brightfield":
            flags[(raw <= 0).any(0)] = Flag.SATURATED
        else:
            top = np.iinfo(raw.dtype).max if raw.dtype.kind in "iu" else np.inf
            flags[(raw >= min(top, self.ceiling)).any(0)] = Flag.SATURATED
        if self.modality == "brightfield" or (
            self.read is not None and (baseline > 5 * np.sqrt(self.read[self.used])).any()
        ):
            flags[~raw.any(0)] = Flag.OUTSIDE
        flags[~np.isfinite(raw).all(0)] = Flag.NOT_FINITE
        signal = signal_from_raw(raw, self.modality, baseline)
        signal[:, flags > 1] = 0
        maps = np.empty((len(self.gram), len(flags)), np.float32)
        _solve(self.gram, self.weighted @ signal, self.signed, maps)
        return maps.reshape(len(maps), *pixels.shape[1:]), flags.reshape(pixels.shape[1:])
