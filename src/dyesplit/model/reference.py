"""What the fitted images held, for another image to be compared with."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.measure.cells import Cells
from dyesplit.measure.colours import familiar_residuals
from dyesplit.measure.mixing import Mixing
from dyesplit.measure.presence import FEWEST_CELLS
from dyesplit.model.components import Components
from dyesplit.model.instrument import Instrument
from dyesplit.sample import Sample
from dyesplit.sample.binning import BIN
from dyesplit.vocabulary import Array

COMMON = 0.02  # share of a sample's signal from which a method has had a fair look at a colour


@dataclass(frozen=True, eq=False)
class Reference:
    """Arrays along the bands have them all, with 0 in those that were left out."""

    amounts: Array  # (component,): of the brightest cells
    residuals: Array  # (n, band): what the spectra left of other colours, as shares of their signal
    blank: Array  # (band,): the signal of the emptiest part
    is_given: Array  # (component,): whether the spectrum is the user's, or a control's
    is_judged: bool  # whether the method's verdicts weighed those other colours

    @classmethod
    def of(
        cls,
        sample: Sample,
        components: Components,
        instrument: Instrument,
        is_given: Array,
        *,
        is_judged: bool,
    ) -> Reference:
        """A colour that is rare in the sample is left out, unless there is no more of it to be found."""
        used, calibration = instrument.used, sample.calibration
        assert instrument.baseline is not None
        mixing = mixing_of(components.spectra, components.signed, instrument)
        shift = instrument.modality.baseline_shift(instrument.baseline[used], calibration.baseline[used])
        side = max(1, round(BIN / calibration.binning))
        cells = Cells(sample.signal, sample.valid, lambda signal: signal - shift[:, None], side)
        pixels = (cells.side * calibration.binning) ** 2
        least_share = 0 if sample.is_complete else COMMON
        found = familiar_residuals(mixing, cells.signal, pixels, least_share)
        residuals, blank = np.zeros((len(found), len(used))), np.zeros(len(used))
        residuals[:, used] = found
        blank[used] = instrument.modality.baseline_shift(calibration.blank[used], instrument.baseline[used])
        brightest = np.sort(mixing.unmixing @ cells.signal, axis=1)[:, -FEWEST_CELLS:]
        amounts = brightest[:, 0] if brightest.size else np.zeros(len(brightest))
        return cls(amounts.clip(0).astype(float), residuals, blank, is_given, is_judged)


def mixing_of(spectra: Array, signed: Array, instrument: Instrument) -> Mixing:
    """With no noise, if the instrument knows of none."""
    used = instrument.used
    gain, read = (
        np.zeros(len(used)) if each is None else each for each in (instrument.gain, instrument.read)
    )
    return Mixing(
        spectra[:, used],
        signed,
        instrument.modality,
        weights=instrument.weights[used],
        gain=gain[used],
        read=read[used],
    )
