"""How well the image supports adding t times one spectrum to another, for every pair and a grid of t.

That move takes t times the first component's amounts out of the second's map. Both of its effects can be
judged from those two maps alone, which is what lets the method scale to many components.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.kernels import in_parallel, kernel
from dyesplit.methods.auto.levels import MOVES, SPACING, sum_levels
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.unmixed import Unmixed
from dyesplit.modality.signal import fast_log10
from dyesplit.vocabulary import Array

BEST_SLOPE = 0.02  # no window is taken to fix a slope more closely
FEW = 4.0  # windows or spots that have half the say of many
TAIL_SLOPE = 0.06  # share of the detail's say that it keeps past the price of colocalisation
USUAL_PURITY = 0.3  # share of spots that lack a dye, at which the weights count as they stand
MOST_PURITY = 1.67  # times that, past which they grow no more
PAIR_MARGIN = 1.1  # a pair counts as less pure than its image only if it is so by more than this
WITHIN_NOISE = 30.0  # squared deviations, within which a target's amount may well be noise

_ZERO, _ONE, _LN_10 = np.float32(0), np.float32(1), np.float32(np.log(10))


class Support(NamedTuple):
    """What the image says of the moves."""

    curves: Array  # (source, target, move): the log likelihood of adding each of MOVES times the target
    purity: float  # how often dyes are exactly absent, over how often they usually are


def support_for(unmixed: Unmixed, settings: Settings, sources: range) -> Support:
    """Judge the moves of the `sources`' spectra."""
    count, spots = unmixed.count, unmixed.evidence.spots
    covariance, signal, noise = unmixed.detail
    clear = (signal - np.float32(settings.detail_snr) * noise).clip(0)
    clear = (clear / (clear + 2 * noise)) ** 2
    noise = noise + unmixed.fitted_variation[:count] @ signal
    windows = signal, noise, unmixed.evidence.windows.weight, settings.precision_power

    amounts, variance = unmixed.amounts[:count], unmixed.variance[:count]
    shown = amounts.clip(0) ** 2
    weighted = (shown / (shown + 25 * variance)) ** 2 * spots.weight * shown
    dimming = (np.vecdot(weighted, amounts) + np.float32(1e-30)) / (
        np.vecdot(weighted, shown) + np.float32(1e-30)
    )
    levels = amounts, variance, np.sqrt(unmixed.noise[:count]), spots.weight
    correlation = unmixed.noise_correlation

    precise = np.zeros((len(sources), count, len(MOVES)), np.float32)
    sums = np.zeros((len(sources), count, 3, len(MOVES)), np.float32)
    most = np.zeros((len(sources), count, 1), np.float32)

    def judge(start: int, stop: int) -> None:
        for row, source in list(enumerate(sources))[start:stop]:
            at = np.flatnonzero(clear[source] > 0.05 * clear[source].max())
            _detail(source, at, clear[source], covariance[source], *windows, precise[row])
            if not unmixed.signed[source]:
                _levels(source, correlation[source], dimming[source], *levels, sums[row], most[row])

    in_parallel(judge, len(sources), grain=1 + 48 // count)
    can_be_absent = ~unmixed.widespread[:, None]
    alone, slack, negative = sums[:, :, 0] * can_be_absent, sums[:, :, 1], sums[:, :, 2]
    # Where dyes are often exactly absent, as in separate cells, such spots fix a spectrum. Where every dye
    # lies in a haze of the others, the purest spots are still blends, and the prior must have more say.
    best, most = alone.max(axis=-1, keepdims=True), most * can_be_absent
    purity = _purity(best.sum(), most.sum())
    of_pair = np.minimum(purity, PAIR_MARGIN * _purity(best, most))
    detail = _with_heavy_tails(settings.detail_weight * of_pair * precise, settings)
    of_levels = (
        settings.pure_weight * of_pair**settings.purity_power * alone - settings.tightness * purity * slack
    )
    curves = detail + (of_levels - settings.negative_weight * negative) * ~unmixed.signed[:, None]
    return Support(np.asarray(curves, float), float(purity))


def _purity(reward: Array, most: Array) -> Array:
    """The share of spots that lack a dye, over the usual share. With no spots to judge, it is 1."""
    return np.asarray(np.clip((reward / USUAL_PURITY + 1e-6) / (most + 1e-6), 0.17, MOST_PURITY))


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
def _detail(
    source: int,
    chosen: Array,
    clear: Array,
    covariance: Array,
    signal: Array,
    noise: Array,
    weight: Array,
    power: int,
    precise: Array,
) -> None:
    """Minus the mean log deviation of the detail that each move leaves in a target, per unit of the source.

    Among the `chosen` windows, it favours those where the target has little of its own.
    """
    count = len(chosen)
    slopes, scatters = np.empty(count, np.float32), np.empty(count, np.float32)
    favour, sharpness = np.empty(count, np.float32), np.empty(count, np.float32)
    for target in range(len(signal) if count else 0):
        if target == source:
            continue
        top = total = squares = _ZERO
        for at in range(count):
            window = chosen[at]
            unit = _ONE / signal[source, window]
            slopes[at] = slope = covariance[target, window] * unit
            scatters[at] = (
                max(signal[target, window] * unit - slope * slope, _ZERO) + noise[target, window] * unit
            )
            sharpness[at] = _ONE / np.sqrt(scatters[at] + np.float32(BEST_SLOPE**2))
            favour[at] = clear[window] * weight[window]
            top = max(top, sharpness[at])
        for _ in range(power):
            for at in range(count):
                favour[at] *= sharpness[at] / top
        for at in range(count):
            total += favour[at]
            squares += favour[at] * favour[at] / max(clear[chosen[at]], np.float32(0.01))
        say = _ONE / (total + np.float32(FEW) * squares / total)
        for step in range(len(MOVES)):
            move, left = MOVES[step], _ZERO
            for at in range(count):
                left += favour[at] * fast_log10(scatters[at] + (slopes[at] - move) * (slopes[at] - move))
            precise[target, step] = -_LN_10 / 2 * say * left


@kernel
def _levels(
    source: int,
    correlation: Array,
    dimming: np.float32,
    amounts: Array,
    variance: Array,
    noise: Array,
    weight: Array,
    sums: Array,
    most: Array,
) -> None:
    """`sum_levels` for each target, over the spots where the source is clear and bright.

    Like dyes share their noise, with opposite signs, so the spots where a source reads high would show too
    little of the target. What may be noise in the target is therefore first taken out of the source.
    """
    count = len(weight)
    ratio, spread, strength = (
        np.empty(count, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for target in range(len(amounts)):
        if target == source:
            continue
        top = total = plain = _ZERO
        for at in range(count):
            amount, error = amounts[target, at], variance[target, at]
            shared = correlation[target] * noise[source, at] * noise[target, at]
            near = error / (error + amount * amount / np.float32(WITHIN_NOISE))
            slope = shared / error * near * near
            own = max(amounts[source, at] - slope * amount, np.float32(1e-6))
            unshared = max(variance[source, at] - slope * shared, np.float32(1e-4) * variance[source, at])
            clear = own * own / (own * own + np.float32(25) * unshared)
            strength[at] = clear * clear * np.sqrt(min(own * dimming, _ONE))
            ratio[at], spread[at] = amount / own, error / (own * own)
        for at in range(count):
            top = max(top, strength[at])
        kept = 0
        for at in range(count):
            own = strength[at]
            ratio[kept], spread[kept], strength[kept] = ratio[at], spread[at], own * weight[at]
            is_kept = own > np.float32(0.03) * top + np.float32(1e-20)  # less would underflow
            total, plain = total + is_kept * own * weight[at], plain + is_kept * own
            kept += is_kept
        for at in range(kept):
            strength[at] *= plain / (total * (plain + np.float32(FEW)))
        most[target, 0] = sum_levels(ratio[:kept], spread[:kept], strength[:kept], sums[target])
