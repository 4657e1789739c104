"""How the specimen was imaged: the bands, the baseline and the noise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import xarray as xr

from dyesplit.maps.alignment import Alignment
from dyesplit.maps.border import Border
from dyesplit.modality import Modality
from dyesplit.sample import Mosaic, draw
from dyesplit.sample.border import flat_edge_values, gap_values, is_all_border
from dyesplit.sample.calibration import calibrate_if_possible
from dyesplit.sample.clipping import Clipping, clipping_level, each_ceiling, lower_ceilings
from dyesplit.sample.drawing import full_binning
from dyesplit.sample.shifts import alignment_for
from dyesplit.vocabulary import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Instrument:
    """All that turns raw values into weighted signal. Each array has a value for every band of the image."""

    modality: Modality

    weights: Array  # how much each band counts; 0 leaves it out
    excluded: Mapping[int, str] = field(default_factory=dict)  # why a band has weight 0
    wavelengths: Array | None = None  # nm
    excitation: Array | None = None  # nm
    exposure: Array | None = None  # seconds, at which the spectra and the maps are; NaN where unknown
    band_names: tuple[str, ...] | None = None  # the file's labels
    is_rgb: bool = False

    baseline: Array | None  # the offset or white level; None takes each image's own
    is_baseline_known: bool = True  # or else it is a guess, as no part of the image was empty
    modality_doubt: str | None = None  # why the image that gave the baseline may be of the other modality
    blank: Array | None = None  # the raw level of the emptiest part of the images that were fitted
    has_blank: bool = False  # whether that part is wide and featureless

    gain: Array | None = None  # a pixel's variance is gain * signal + read
    read: Array | None = None
    ceiling: float = np.inf  # raw values from here up are saturated,
    band_ceilings: Array | None = None  # or from these, in the bands that have a lower one; NaN in the others
    border: Border | None = None
    shifts: Array | None = None  # (band, 2): how far down and to the right each band lies, in pixels

    @property
    def used(self) -> Array:
        """Which bands take part."""
        return self.weights > 0

    @property
    def ceilings(self) -> Array:
        """Each band's ceiling, or infinity."""
        return each_ceiling(self.ceiling, self.band_ceilings, len(self.weights))

    def band_ceilings_in(self, image: xr.DataArray) -> Array | None:
        """The `band_ceilings`, with any that the image comes with."""
        if "ceiling" not in image.coords:
            return self.band_ceilings
        return lower_ceilings(np.fmin(self.ceilings, image["ceiling"].values), self.ceiling)

    @property
    def alignment(self) -> Alignment | None:
        """What lines the bands up, if they need it."""
        if self.shifts is None or self.baseline is None:
            return None
        return alignment_for(self.shifts, self.modality, self.baseline, self.read, self.ceilings, self.border)

    def adapted_to(
        self, image: xr.DataArray, baseline: Array | None = None
    ) -> tuple[Instrument, tuple[str, ...]]:
        """With the image's border and ceiling, and the baseline that is given.

        Without one, it is the image's own if that contradicts ours, which a note then says.
        """
        sample = partial(draw, image, self.modality, ignored=list(self.excluded))
        if baseline is not None or (self.blank is None and self.baseline is not None):
            may_saturate = self.read is not None and not self.modality.is_density
            may_have_gap = self.modality.is_density and (image.chunks or len(gap_values(image.data)))
            if may_saturate or may_have_gap or len(flat_edge_values(image, list(self.excluded))):
                mosaic = sample(representative=False)
                adapted = self._with_border_of(mosaic)
                if may_saturate:
                    own = min(mosaic.full_scale, clipping_level(mosaic.peak.ravel()))
                    adapted = adapted._with_ceilings_of(mosaic, own)
            else:
                adapted = self._with_border_of(None)
            if baseline is not None:
                is_ours = bool(np.all(baseline == self.baseline))
                is_known = self.is_baseline_known or not is_ours
                mistaken = self.modality_doubt if is_ours else None
                adapted = replace(
                    adapted, baseline=baseline, is_baseline_known=is_known, modality_doubt=mistaken
                )
            return adapted, ()
        # A small sample can confirm a baseline. A new one comes from the sample that a fit would draw.
        if self.baseline is not None and (self.is_rgb or not (self.modality.is_density or image.chunks)):
            mosaic = sample(representative=False, binning=full_binning(image, self.modality))
            adapted, notes = self._with_border_of(mosaic)._with_levels_of(mosaic)
            if not notes:
                return adapted, notes
        mosaic = sample()
        return self._with_border_of(mosaic)._with_levels_of(mosaic)

    def without_bands(self, reasons: Mapping[int, str]) -> Instrument:
        """With these bands left out too."""
        weights = self.weights.copy()
        weights[list(reasons)] = 0
        return replace(self, weights=weights, excluded={**reasons, **self.excluded})

    def with_blank_scaled(self, ratio: Array) -> Instrument:
        """With the blank's light as it is after an exposure that is `ratio` times as long."""
        if self.blank is None or self.baseline is None:
            return self
        return replace(self, blank=self.baseline + (self.blank - self.baseline) * ratio)

    def with_noise_of(self, mosaic: Mosaic) -> Instrument:
        """With the noise and the ceiling that a mosaic shows, if it has anything to measure."""
        own = calibrate_if_possible(mosaic, self.modality, excluded=self.excluded, is_rgb=self.is_rgb)
        if own is None or self.baseline is None:
            return self
        noise, per_block = replace(own, baseline=self.baseline).noise, own.binning**2
        gain, read = np.zeros((2, len(own.used)))
        gain[own.used], read[own.used] = noise.gain * per_block, noise.read * per_block
        return replace(self._with_ceilings_of(mosaic, own.ceiling), gain=gain, read=read)

    def _with_border_of(self, mosaic: Mosaic | None) -> Instrument:
        """Our border stands only for a tile that shows nothing else, and so cannot tell."""
        border = None if mosaic is None else mosaic.border
        if border is self.border or (
            mosaic and self.border is not None and is_all_border(mosaic, self.border)
        ):
            return self
        return replace(self, border=border)

    def _with_ceilings_of(self, mosaic: Mosaic, own: float) -> Instrument:
        """With the mosaic's, of which `own` is the shared one. Ours stand unless it passes them."""
        ceiling = own if (mosaic.peak > self.ceiling).any() else min(own, self.ceiling)
        lower = self.band_ceilings
        if seen := mosaic.clipping:
            ours = each_ceiling(np.inf, lower, len(self.weights))
            lower = lower_ceilings(seen.joined(Clipping(seen.highest, ours)).ceilings, ceiling)
        if ceiling == self.ceiling and lower is self.band_ceilings:
            return self
        return replace(self, ceiling=ceiling, band_ceilings=lower)

    def _with_levels_of(self, mosaic: Mosaic) -> tuple[Instrument, tuple[str, ...]]:
        own = calibrate_if_possible(mosaic, self.modality, excluded=self.excluded, is_rgb=self.is_rgb)
        if own is None:  # the flags will say so
            return self if self.baseline is not None else replace(self, baseline=np.ones(len(mosaic.raw))), ()
        adapted = self._with_ceilings_of(mosaic, own.ceiling)
        with_own = replace(
            adapted,
            baseline=own.baseline,
            is_baseline_known=not own.baseline_doubt,
            modality_doubt=own.modality_doubt,
        )
        if self.baseline is None or self.blank is None:
            return with_own, own.notes
        deviation = 0 if self.read is None else float(np.sqrt(self.read[self.used]).mean()) / mosaic.binning
        if not own.contradicts(self.baseline, self.blank, self.has_blank, deviation):
            return adapted, ()
        old, new = (baseline[self.used].mean() for baseline in (self.baseline, own.baseline))
        note = (
            f"This image's blank area contradicts the model's {self.modality.baseline_word} "
            f"(mean {old:.4g}), so its own was used (mean {new:.4g})."
        )
        return replace(with_own, blank=own.blank, has_blank=own.has_blank), (note, *own.notes)
