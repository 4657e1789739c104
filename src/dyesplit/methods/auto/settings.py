"""The constants of `auto`. docs/auto.md says how they were set."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from dyesplit.modality import Modality


@dataclass(frozen=True)
class Settings:
    """Values for fluorescence spectra. One with the prefix stain_ replaces its namesake for stains.

    Weights and prices are in nats, and variations are shares of a spectrum.
    """

    # What is looked at
    samples: int = 1800
    spare_directions: int = 4
    rarity_power: float = 0.7
    brightness_power: float = 0.3
    coarse_share: float = 0.35

    # How far real pixels stray from the linear model
    shift_nm: float = 2.4
    band_variation: float = 0.02
    colour_variation: float = 0.005
    background_variation: float = 4.0
    baseline_error: float = 0.0005
    offset_error: float = 0.15
    baseline_slack: float = 8.0
    extra_noise: float = 3.0

    # The evidence on each spectrum
    detail_weight: float = 40.0
    detail_snr: float = 3.5
    precision_power: int = 4
    colocalisation_price: float = 2.2
    exclusion_price: float = 50.0
    pure_weight: float = 16.0
    purity_power: float = 2.5
    tightness: float = 4.0
    leap_worth: float = 4.0
    negative_weight: float = 450.0
    span_weight: float = 300.0
    steps: int = 4

    # What spectra look like
    template_shift_nm: float = 5.0
    template_wobble: float = 0.15
    template_floor: float = 0.02
    free_odds: float = 0.005

    # The score of an explanation
    outlier_deviations: float = 1.9
    gross_deviations: float = 5.5
    faint_share: float = 0.05
    last_band_price: float = 9.0
    most_variation: float = 0.045
    least_signal: float = 0.0
    tolerated_share: float = 0.012
    unexplained_worth: float = 3.8
    negative_worth: float = 3.5
    remaining_worth: float = 7.5
    tension_worth: float = 1.4
    purity_worth: float = 6.0
    component_price: float = 5.5
    unasked_price: float = 3.0
    absent_price: float = 3.0
    twin_price: float = 7.0
    dim_discount: float = 5.0
    variation_worth: float = 1.5
    shape_weight: float = 1.3

    # The verdict
    reliable_chance: float = 0.25

    # Ordinary channels
    neighbour_leak_chance: float = 0.3
    distant_leak_chance: float = 0.15
    redward_odds: float = 2.0
    mean_leak: float = 0.25
    reliable_risk: float = 0.09
    slope_weight: float = 15.0
    together_odds: float = 0.15
    overdraft_weight: float = 200.0

    # Stains in many bands
    stain_baseline_error: float = 0.0045
    stain_baseline_slack: float = 0.0
    stain_detail_weight: float = 68.0
    stain_exclusion_price: float = 3.0
    stain_leap_worth: float = 0.0
    stain_dim_discount: float = 0.0
    stain_faint_share: float = 0.12
    stain_tightness: float = 8.0
    stain_least_signal: float = 0.003
    stain_absent_price: float = 2.7
    stain_unexplained_worth: float = 7.0
    stain_unasked_price: float = 5.0
    stain_remaining_worth: float = 0.0

    # Stains in RGB
    hue_spread: float = 0.05
    white_error: float = 0.012
    linear_variation: float = 0.008
    hue_pure_weight: float = 4.0
    hue_tightness: float = 8.0
    hue_tolerance: float = 0.04
    hue_tolerated_share: float = 0.06
    rarity_weight: float = 1.6
    third_stain_price: float = 10.0
    unlisted_price: float = 16.0
    ink_price: float = 4.0

    def for_modality(self, modality: Modality) -> Self:
        """For stains, with each `stain_` value in place of its namesake."""
        own = (each.name for each in fields(self) if each.name.startswith("stain_") and modality.is_density)
        changes: dict[str, Any] = {name.removeprefix("stain_"): getattr(self, name) for name in own}
        return replace(self, **changes)
