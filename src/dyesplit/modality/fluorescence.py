"""Fluorescence: dyes add light to the camera's offset."""

from __future__ import annotations

import numpy as np

from dyesplit.modality.base import Modality
from dyesplit.vocabulary import Array


class Fluorescence(Modality):
    """The signal is counts above the offset."""

    __slots__ = ()

    units = "counts"
    dye_word = "dye"
    spectrum_word = "emission"
    baseline_word = "offset"
    baseline_option = "offset"

    is_density = False
    light_sign = 1
    has_autofluorescence = True
    has_laser_notches = True
    has_true_colour = False
    uses_transmitted_light = False

    blank_is_baseline = False  # autofluorescence can reach every pixel
    blank_ripple = 0.0
    pads_with_white = False
    neutral_degrees = 3.0
    flat_degrees = 1.5  # no autofluorescence is so flat
    rescaled_signal = np.inf

    gains_from_binning = True
    has_rare_dyes = True
    glanced_places = 2048
    weak_colour_share = 1e-3
    discounts_noisy_bands = False
    faint_signal = 0.0
    customary_order = ()

    def _raw(self, signal: Array, baseline: Array) -> Array:
        return np.asarray(signal + baseline)

    def relative_signal(self, raw: Array) -> Array:
        return raw

    def baseline_shift(self, other: Array, baseline: Array) -> Array:
        return self.signal_from_raw(other, baseline)

    def light_change(self, signal: Array) -> Array:
        return signal

    def ceiling(self, full_scale: float) -> float:
        return full_scale

    def is_unlit(self, raw: Array) -> Array:
        return np.zeros(raw.shape, bool)  # darkness only shows that there is no dye

    def rough_baseline(self, low: Array, high: Array) -> Array:
        return low

    def default_baseline(self, bands: int) -> Array | None:
        return np.zeros(bands)

    def usable_baseline(self, given: Array) -> Array | None:
        return given

    def baseline_tolerance(self, dark_noise: float, pixels: int, is_wide_blank: bool) -> float:
        return dark_noise

    def sample_share(self, bands: int) -> float:
        return 1

    def is_rgb(self, bands: int, wavelengths: Array | None) -> bool:
        return False
