"""Brightfield: stains take light from the lamp, by the Beer-Lambert law."""

from __future__ import annotations

import numpy as np

from dyesplit.catalogue import STAINS
from dyesplit.modality.base import Modality
from dyesplit.vocabulary import Array

OTHER_LAMP = 0.02  # density by which glass must differ to contradict a white level
GLINT, GLINT_PIXELS = 0.06, 100  # tissue can focus the light, so a smaller spot must differ by this density
DARKEST_COLOUR = 0.02  # transmittance below which a colour means little
RICH_BANDS = 12  # a pixel says more with more bands, so from here the sample shrinks as their root
_TINY = 1e-30


class Brightfield(Modality):
    """The signal is optical density, -log10(raw / white level)."""

    __slots__ = ()

    units = "optical density"
    dye_word = "stain"
    spectrum_word = "absorbance"
    baseline_word = "white level"
    baseline_option = "white"

    is_density = True
    light_sign = -1
    has_autofluorescence = False
    has_laser_notches = False
    has_true_colour = True
    uses_transmitted_light = True

    blank_is_baseline = True  # it is bare glass
    blank_ripple = 0.008
    pads_with_white = True
    neutral_degrees = 15.0
    flat_degrees = 0.0  # tissue can be grey
    rescaled_signal = 2.2  # as when values of 0 to 1 follow values of 0 to 255

    gains_from_binning = False
    has_rare_dyes = False
    glanced_places = 400
    weak_colour_share = 0.1  # weaker colours are mostly ink or blood
    discounts_noisy_bands = True
    faint_signal = 0.15  # or a blank slide would seem to fit badly
    customary_order = STAINS

    def _raw(self, signal: Array, baseline: Array) -> Array:
        return np.asarray(baseline * 10**-signal)

    def relative_signal(self, raw: Array) -> Array:
        white = raw.max(axis=(1, 2)).clip(_TINY)
        return self.signal_from_raw(np.maximum(raw, DARKEST_COLOUR * white[:, None, None]), white)

    def baseline_shift(self, other: Array, baseline: Array) -> Array:
        # A white level in other units may lie past the density at which a pixel's signal stops.
        return np.asarray(np.log10(baseline / other.astype(float).clip(_TINY)), np.float32)

    def light_change(self, signal: Array) -> Array:
        return np.asarray(1 - 10**-signal)

    def ceiling(self, full_scale: float) -> float:
        return np.inf  # overexposed glass still holds no stain

    def is_unlit(self, raw: Array) -> Array:
        return raw <= 0

    def rough_baseline(self, low: Array, high: Array) -> Array:
        return np.where(high > np.finfo(np.float32).tiny, high, max(high.max(), 1))

    def default_baseline(self, bands: int) -> Array | None:
        return None

    def usable_baseline(self, given: Array) -> Array | None:
        # A dead band's level only has to be harmless.
        return np.where(given > 0, given, given.max()) if (given > 0).any() else None

    def baseline_tolerance(self, dark_noise: float, pixels: int, is_wide_blank: bool) -> float:
        return OTHER_LAMP if is_wide_blank or pixels >= GLINT_PIXELS else GLINT

    def sample_share(self, bands: int) -> float:
        return float(min(1, RICH_BANDS / bands) ** 0.5)

    def is_rgb(self, bands: int, wavelengths: Array | None) -> bool:
        return bands == 3 and (wavelengths is None or bool(np.isnan(wavelengths).all()))
