"""What the report needs of a plane's bands, gathered in strips so that they are never held whole."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dyesplit.kernels import CACHE_VALUES
from dyesplit.maps import Flag
from dyesplit.modality.colour import guessed_wavelengths, true_colour
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    from dyesplit.model.model import Model

LEAST_ROWS = 16  # of a strip, since the pattern is measured between its rows


@dataclass(frozen=True)
class Signal:
    """The residual counts as 0 in flagged pixels and in bands that are left out."""

    colour: Array  # (y, x, 3): a slide in 8-bit true colour, or the bands' signal spread from red to blue
    bands: dict[int, Array]  # the (y, x) signal of those that were asked for
    size: Array  # (y, x): the signal's RMS over the bands
    residual: Array  # (y, x): the residual's RMS over the bands
    band_mean: Array  # (band,) of the residual
    band_rms: Array
    unexplained: float  # the residual's size as a share of the signal's
    misfit: float  # the same without the noise, which does not carry over from a pixel to the one below

    @classmethod
    def of(
        cls, model: Model, raw: Array, maps: Array, flags: Array, bands: Iterable[int], *, in_colour: bool
    ) -> Signal:
        """From (band, y, x) raw values and their plain maps. `colour` is empty unless `in_colour`."""
        (height, width), is_stained = flags.shape, model.modality.has_true_colour
        unused, baseline, count = ~model.used, np.asarray(model.baseline), int(model.used.sum())
        spectra, weights = (model.spectra_as_exposed * model.used).T.astype(np.float32), _rainbow(model)
        colour = np.empty((height * in_colour, width, 3), np.uint8 if is_stained else np.float32)
        kept = {band: np.empty(flags.shape, np.float32) for band in bands}
        size, residual = np.empty((2, height, width), np.float32)
        sums, squares, pattern, pairs = np.zeros(len(raw)), np.zeros(len(raw)), 0.0, 0
        step = max(LEAST_ROWS, CACHE_VALUES // (len(raw) * width))
        for top in range(0, height, step):
            rows = slice(top, top + step)
            strip, marks = model.modality.signal_from_raw(raw[:, rows], baseline), flags[rows].ravel()
            signal, flagged = strip.reshape(len(raw), -1), np.flatnonzero(marks)
            signal[unused] = 0
            if flagged.size:
                signal[:, flagged[marks[flagged] & (Flag.NOT_FINITE | Flag.OUTSIDE).value > 0]] = 0
                np.nan_to_num(signal, copy=False, posinf=0, neginf=0)
            for band, plane in kept.items():
                plane[rows] = strip[band]
            if in_colour and is_stained:
                colour[rows] = seen_through(strip, model)
            elif in_colour:
                np.matmul(signal.T, weights, out=colour[rows].reshape(-1, 3))
            signal[:, flagged] = 0
            np.einsum("bp,bp->p", signal, signal, out=size[rows].ravel())
            signal -= spectra @ maps[:, rows].reshape(len(maps), marks.size)
            signal[:, flagged] = 0
            np.einsum("bp,bp->p", signal, signal, out=residual[rows].ravel())
            sums += np.einsum("bp->b", signal)
            squares += np.vecdot(signal, signal)
            pattern += np.vecdot(signal[:, width:], signal[:, :-width]).sum(dtype=float)
            pairs += strip.shape[1] - 1

        sound = flags.size - int(np.count_nonzero(flags))
        power = max(size.sum(dtype=float), model.modality.faint_signal**2 * count * sound) or 1.0
        for plane in (size, residual):
            np.sqrt(np.divide(plane, count, out=plane), out=plane)
        return cls(
            colour,
            kept,
            size,
            residual,
            band_mean=sums / max(sound, 1),
            band_rms=np.sqrt(squares / max(sound, 1)),
            unexplained=float(np.sqrt(squares.sum() / power)),
            misfit=float(np.sqrt(max(pattern, 0) * (height - 1) / max(pairs, 1) / power)),
        )


def seen_through(density: Array, model: Model) -> Array:
    """(band, y, x) optical density in true colour, from the bands in use."""
    transmittance = np.exp(np.float32(-np.log(10)) * density)
    if model.is_rgb:
        return true_colour(transmittance, None)
    nm = guessed_wavelengths(model.used.size, False) if model.wavelengths is None else model.wavelengths
    return true_colour(transmittance[model.used], nm[model.used])


def _rainbow(model: Model) -> Array:
    """(band, 3) weights that spread the bands in use from blue to red."""
    used = np.flatnonzero(model.used)
    if model.wavelengths is not None:
        used = used[np.argsort(model.wavelengths[used], kind="stable")]
    elif model.is_rgb:
        used = used[::-1]
    weights = np.zeros((model.used.size, 3), np.float32)
    weights[used] = (1 - abs(np.linspace(0, 2, used.size)[:, None] - [2, 1, 0])).clip(1e-3)
    return np.asarray(weights / weights.sum(axis=0))
