"""The pixels that spectra are learnt from, as signal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dyesplit.kernels import grain_for, in_parallel, kernel
from dyesplit.modality import Modality
from dyesplit.sample.binning import bin_side, binned
from dyesplit.sample.calibration import Calibration, calibrate
from dyesplit.sample.mosaic import Mosaic
from dyesplit.vocabulary import Array

CLEAR_OF_NOISE = 10.0  # deviations


@dataclass(frozen=True, eq=False)
class Sample:
    """Patches of one or more images, screened and calibrated. Nothing changes it once it is made."""

    signal: Array  # (used band, y, x), float32, and 0 where not valid
    valid: Array  # (y, x)
    calibration: Calibration
    exposure: Array | None = None  # (band,) seconds, at which the signal is
    is_complete: bool = False  # as in `Mosaic`

    @classmethod
    def of(
        cls,
        mosaic: Mosaic,
        modality: Modality,
        *,
        baseline: Array | None = None,
        excluded: Mapping[int, str] | None = None,
        is_rgb: bool = False,
    ) -> Sample:
        """The signal of raw patches, measured from the given baseline or else from their own."""
        calibration, signal, valid = calibrate(
            mosaic, modality, baseline=baseline, excluded=excluded, is_rgb=is_rgb
        )
        shift = calibration.rough_signal(calibration.baseline)
        rows, flat = signal.reshape(len(signal), -1), valid.ravel()
        in_parallel(lambda a, b: _lower(rows[a:b], shift[a:b], flat), len(rows), grain=grain_for(flat.size))
        return cls(signal, valid, calibration, mosaic.exposure, mosaic.is_complete)

    def shows_signal(self) -> bool:
        """Whether anything stands clear of the noise."""
        side, calibration = bin_side(self.valid), self.calibration
        means, whole = binned(self.signal, self.valid, side)
        ripple = calibration.modality.blank_ripple * len(means)
        deviation = np.sqrt(calibration.noise.typical.sum()) / side + ripple
        return bool(not whole.any() or means.sum(axis=0)[whole].max() > CLEAR_OF_NOISE * deviation)


@kernel
def _lower(signal: Array, shift: Array, valid: Array) -> None:
    for band in range(len(signal)):
        row, amount = signal[band], shift[band]
        for at in range(len(row)):
            row[at] = row[at] - amount if valid[at] else np.float32(0)
