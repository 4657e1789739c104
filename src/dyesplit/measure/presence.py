"""How plainly each component shows in an image, beyond noise and what the others may leak into it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dyesplit.measure.cells import Cells, highest, squared_lengths
from dyesplit.measure.mixing import Mixing
from dyesplit.vocabulary import Array

DEVIATIONS = 6.0  # of a cell's noise
BASELINE_ERROR = 0.3  # deviations of a dark pixel
FEWEST_CELLS = 4
RETESTED = 16  # cells of a strip that are looked at pixel by pixel


class Allowance(NamedTuple):
    """What may pass for a dye."""

    leak: float  # error in the other spectra, as a share of their signal
    least: float  # amount


TRACE, PLAIN = Allowance(0.02, 0), Allowance(0.1, 0)
STAIN_TRACE, PLAIN_STAIN = Allowance(0.05, 0.03), Allowance(0.2, 0.1)


class Showing(NamedTuple):
    """Of one component."""

    is_plain: bool  # it is there, even if the spectra are some degrees off
    trace: float  # its highest amount that errors of a degree do not explain, or 0
    highest: float  # its highest amount, whatever the cause
    mean: float
    is_mean_raised: bool  # past what such errors explain


class PresenceTally:
    """Once a component is plain, it is only looked at further if it is among the `watched`."""

    def __init__(self, mixing: Mixing, watched: Array) -> None:
        self._mixing, self._watched = mixing, watched
        self._allowances = (STAIN_TRACE, PLAIN_STAIN) if mixing.modality.is_density else (TRACE, PLAIN)
        self._plain, self._trace, self._highest = np.zeros((3, len(watched)))
        self._sum, self._pixels = np.zeros(mixing.spectra.shape[1]), 0

    def add(self, cells: Cells) -> None:
        self._sum += cells.signal.sum(axis=1, dtype=float) * cells.side**2
        self._pixels += cells.signal.shape[1] * cells.side**2
        for k in np.flatnonzero((self._plain < FEWEST_CELLS) | self._watched).tolist():
            amounts, (trace, plain) = self._margins(k, cells.signal, cells.side**2)
            rankings = amounts, np.where(trace > 0, amounts, trace), plain
            chosen = np.unique([highest(values, RETESTED) for values in rankings])
            signal = cells.trimmed(chosen, self._mixing.unmixing[k, :, None])
            amounts, (trace, plain) = self._margins(k, signal, cells.side**2)
            self._plain[k] += np.count_nonzero(plain > 0)
            self._trace[k] = amounts.max(where=trace > 0, initial=self._trace[k])
            self._highest[k] = amounts.max(initial=self._highest[k])

    def showings(self) -> list[Showing]:
        """The whole image counts as one more cell, which shows a dye that is faint but widespread."""
        mean, found = self._sum[:, None] / max(self._pixels, 1), []
        for k in range(len(self._watched)):
            (amount,), (trace, plain) = self._margins(k, mean, max(self._pixels, 1))
            is_plain = bool(self._plain[k] >= FEWEST_CELLS or plain[0] > 0)
            found.append(Showing(is_plain, self._trace[k], self._highest[k], amount, bool(trace[0] > 0)))
        return found

    def _margins(self, k: int, signal: Array, pixels: float) -> tuple[Array, list[Array]]:
        """A component's amounts, and by how much they exceed each allowance."""
        mixing, factors, spectrum = self._mixing, self._mixing.unmixing[k], self._mixing.spectra[k]
        amounts = factors @ signal
        others = np.linalg.norm(factors) * np.sqrt(squared_lengths(signal - spectrum[:, None] * amounts))
        noise = DEVIATIONS * np.sqrt(mixing.variance(factors, signal, pixels))
        clear = amounts - noise - BASELINE_ERROR * np.sqrt(factors**2 @ mixing.read)
        return amounts, [clear - each.leak * others - each.least for each in self._allowances]
