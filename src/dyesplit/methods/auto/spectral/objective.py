"""How well the image supports adding t times one spectrum to another, for every pair and a grid of t.

That move takes t times the first component's amounts out of the second's map. Both of its effects can be
judged from those two maps alone, which is what lets the method scale to many components.
"""

from __future__ import annotations

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.methods.auto.levels import MOVES, SPACING, level_evidence
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.modality.signal import fast_log10
from dyesplit.vocabulary import Array

BEST_SLOPE = 0.02  # no window is taken to fix a slope more closely
FEW = 4.0  # windows or spots that have half the say of many
TAIL_SLOPE = 0.06  # share of the detail's say that it keeps past the price of colocalisation

_ZERO, _ONE, _LN_10 = np.float32(0), np.float32(1), np.float32(np.log(10))


def log_likelihoods(unmixed: Unmixed, settings: Settings, sources: range) -> Array:
    """(source, target, move): the log likelihood of adding each of MOVES times the target's spectrum."""
    count, evidence = unmixed.count, unmixed.evidence
    covariance, signal, noise = unmixed.detail
    clear = (signal - np.float32(settings.detail_snr) * noise).clip(0)
    clear = (clear / (clear + 2 * noise)) ** 2
    noise = noise + unmixed.fitted_variation[:count] @ signal

    amounts, variance = unmixed.amounts[:count], unmixed.variance[:count]
    shown = amounts.clip(0) ** 2
    strength = (shown / (shown + 25 * variance)) ** 2
    weighted = strength * evidence.spots.weight * shown
    bright = np.vecdot(weighted, shown) / (np.vecdot(weighted, amounts) + np.float32(1e-30))
    strength *= np.sqrt((amounts / (bright[:, None] + np.float32(1e-30))).clip(0, 1))
    can_be_absent = (~unmixed.widespread).astype(np.float32)

    precise, alone, positive = np.zeros((3, len(sources), count, len(MOVES)), np.float32)

    def judge(start: int, stop: int) -> None:
        for row, source in list(enumerate(sources))[start:stop]:
            if len(at := np.flatnonzero(clear[source] > 0.05 * clear[source].max())):
                own = signal[source, at]
                slope = covariance[source].take(at, axis=1) / own
                scatter = (signal.take(at, axis=1) / own - slope**2).clip(0) + noise.take(at, axis=1) / own
                weight = clear[source, at] * evidence.windows.weight[at]
                power = settings.precision_power
                _detail(slope, scatter, weight / weight.sum(), clear[source, at], power, precise[row])
            at = np.flatnonzero(strength[source] > 0.03 * strength[source].max())
            if len(at) and not unmixed.signed[source]:
                own, weight = amounts[source, at], strength[source, at] * evidence.spots.weight[at]
                ratio, spread = amounts.take(at, axis=1) / own, variance.take(at, axis=1) / own**2
                weight /= weight.sum() * (1 + FEW / strength[source, at].sum())
                pure = np.float32(settings.pure_weight) * can_be_absent
                alone[row], positive[row] = level_evidence(ratio, spread, weight, pure, settings.tightness)

    in_parallel(judge, len(sources), grain=3)
    detail = _with_heavy_tails(settings.detail_weight * precise, settings)
    levels = alone + settings.negative_weight * positive
    total = detail + levels * ~unmixed.signed[:, None]
    total[np.arange(len(sources)), sources] = 0
    return np.asarray(total, float)


def moments(log_likelihood: Array, width: float) -> tuple[Array, Array]:
    """The mean and variance of the move, given that it is of about that width."""
    log_density = log_likelihood - (MOVES / width) ** 2 / 2
    chance = np.exp(log_density - log_density.max(axis=-1, keepdims=True)) * SPACING
    chance /= chance.sum(axis=-1, keepdims=True)
    mean = chance @ MOVES
    return mean, (chance @ (MOVES**2 + SPACING**2 / 6) - mean**2).clip(1e-6)


def _with_heavy_tails(detail: Array, settings: Settings) -> Array:
    """A dye may carry a share of another wherever it is, or push it out, so no move is ever ruled out."""
    is_below = np.arange(len(MOVES)) < detail.argmax(axis=-1, keepdims=True)
    price = np.where(is_below, settings.colocalisation_price, settings.exclusion_price)
    loss = detail.max(axis=-1, keepdims=True) - detail
    return np.asarray((1 - TAIL_SLOPE) * price * np.expm1(-loss / price) - TAIL_SLOPE * loss)


@kernel
def _detail(slope: Array, scatter: Array, weight: Array, clear: Array, power: int, precise: Array) -> None:
    """Minus the mean log deviation of the detail that each move leaves in a target, per unit of the source.

    It favours the windows where the target has little of its own.
    """
    targets, count = slope.shape
    favour, sharpness = np.empty(count, np.float32), np.empty(count, np.float32)
    for target in range(targets):
        slopes, scatters, total, squares = slope[target], scatter[target], _ZERO, _ZERO
        for at in range(count):
            sharpness[at] = np.float32(BEST_SLOPE) / np.sqrt(scatters[at] + np.float32(BEST_SLOPE**2))
            favour[at] = weight[at]
        top = _ZERO
        for at in range(count):  # Numba's own `max` of an array takes long to compile
            top = max(top, sharpness[at])
        for _ in range(power):
            for at in range(count):
                favour[at] *= sharpness[at] / top
        for at in range(count):
            total += favour[at]
            squares += favour[at] * favour[at] / max(clear[at], np.float32(0.01))
        say = _ONE / (total + np.float32(FEW) * squares / total)
        for step in range(len(MOVES)):
            move, left = MOVES[step], _ZERO
            for at in range(count):
                left += favour[at] * fast_log10(scatters[at] + (slopes[at] - move) * (slopes[at] - move))
            precise[target, step] = -_LN_10 / 2 * say * left
