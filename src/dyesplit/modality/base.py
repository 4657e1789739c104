"""The questions whose answer depends on the modality."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from dyesplit.catalogue import ENTRIES, Entry
from dyesplit.modality.signal import convert_in_place
from dyesplit.vocabulary import Array


class Modality(str, ABC):
    """How dyes make an image. It is also its name: it compares, prints and is saved as that string."""

    __slots__ = ()

    # Words
    units: ClassVar[str]  # of the signal, and so of the maps
    dye_word: ClassVar[str]
    spectrum_word: ClassVar[str]  # what a spectrum is a spectrum of
    baseline_word: ClassVar[str]
    baseline_option: ClassVar[str]  # the keyword by which a user gives the baseline

    # The light
    is_density: ClassVar[bool]  # the signal is the log of a ratio to the baseline, and not a difference
    light_sign: ClassVar[int]  # of the signal's change as more light arrives
    has_autofluorescence: ClassVar[bool]
    has_laser_notches: ClassVar[bool]  # filters may cut dips into a spectrum
    has_true_colour: ClassVar[bool]  # a spectrum gives the colour that the eye sees
    uses_transmitted_light: ClassVar[bool]

    # The blank
    blank_is_baseline: ClassVar[bool]  # a blank holds no signal at all
    blank_ripple: ClassVar[float]  # signal by which a blank varies, beyond the noise
    pads_with_white: ClassVar[bool]  # scanners fill what they did not scan with the highest value
    neutral_degrees: ClassVar[float]  # a blank's shift within this angle of flat is another baseline
    flat_degrees: ClassVar[float]  # so is any emptiest part's within this angle, in three bands or more
    rescaled_signal: ClassVar[float]  # an emptiest part past this can only be in other units

    # Defaults
    gains_from_binning: ClassVar[bool]  # photons are scarce
    has_rare_dyes: ClassVar[bool]  # a dye may be at just one spot
    glanced_places: ClassVar[int]  # places in a large image that a sample's patches are chosen from
    weak_colour_share: ClassVar[float]  # of the strongest colour; a weaker one draws no extra patches
    discounts_noisy_bands: ClassVar[bool]  # by the bands' weights, where the solver does not
    faint_signal: ClassVar[float]  # a residual is measured against at least this
    customary_order: ClassVar[tuple[Entry, ...]]  # entries that are listed first, whatever their peaks

    @property
    def entries(self) -> tuple[Entry, ...]:
        """The catalogue's dyes for this modality."""
        return ENTRIES[self]

    @np.errstate(divide="ignore", over="ignore")  # a dead band's white level is 0
    def reference(self, baseline: Array) -> Array:
        """The baseline as `signal_of` takes it, in float32: the offset, or 1 over the white level."""
        levels = np.asarray(baseline, np.float32)
        return 1 / levels if self.is_density else levels

    @np.errstate(over="ignore")  # a value past float32 becomes infinite
    def signal_from_raw(self, raw: Array, baseline: Array) -> Array:
        """The float32 signal of (band, ...) raw values, given the (band,) baseline."""
        signal = np.array(raw, np.float32, order="C")
        references = self.reference(np.full(len(signal), baseline))
        convert_in_place(signal.reshape(len(signal), -1), references, self.is_density)
        return signal

    @np.errstate(over="ignore")
    def raw_from_signal(self, signal: Array, baseline: Array) -> Array:
        """What the detector would read for a (band, ...) signal, without noise, as float32."""
        levels = np.asarray(baseline, np.float32).reshape(-1, *[1] * (np.ndim(signal) - 1))
        return self._raw(np.asarray(signal, np.float32), levels)

    @abstractmethod
    def _raw(self, signal: Array, baseline: Array) -> Array:
        """`raw_from_signal`, for float32 arrays that broadcast."""

    @abstractmethod
    def relative_signal(self, raw: Array) -> Array:
        """The signal of finite (band, place, pixel) raw values, up to a constant in each band."""

    @abstractmethod
    def baseline_shift(self, other: Array, baseline: Array) -> Array:
        """The (band,) float32 signal that lies between a baseline and another, however far apart."""

    @abstractmethod
    def light_change(self, signal: Array) -> Array:
        """The light that a signal adds, in counts, or takes away, as a share."""

    @abstractmethod
    def ceiling(self, full_scale: float) -> float:
        """The raw value from which a pixel is saturated, in a file that holds values up to `full_scale`."""

    @abstractmethod
    def is_unlit(self, raw: Array) -> Array:
        """Where raw values show that the lamp's light did not arrive."""

    @abstractmethod
    def rough_baseline(self, low: Array, high: Array) -> Array:
        """A first guess at the baseline, from a low and a high raw value of each band."""

    @abstractmethod
    def default_baseline(self, bands: int) -> Array | None:
        """The baseline that goes with known spectra if the user gives none; None takes each image's own."""

    @abstractmethod
    def usable_baseline(self, given: Array) -> Array | None:
        """A finite baseline from the user, safe to convert with; None if it cannot be one."""

    @abstractmethod
    def baseline_tolerance(self, dark_noise: float, pixels: int, is_wide_blank: bool) -> float:
        """The signal by which an emptiest part of so many pixels must differ to show another baseline."""

    @abstractmethod
    def sample_share(self, bands: int) -> float:
        """The share of the usual number of pixels that a sample with so many bands needs."""

    @abstractmethod
    def is_rgb(self, bands: int, wavelengths: Array | None) -> bool:
        """Whether such bands are taken as red, green and blue."""
