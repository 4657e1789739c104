"""The constants of the objective and its samples. docs/auto.md gives the reason for each."""

from __future__ import annotations

from dataclasses import dataclass

from dyesplit.vocabulary import Modality


@dataclass(frozen=True)
class Constants:
    # Samples
    blur: float  # least smoothing, in pixels
    reaches: tuple[int, ...]  # of edges, in pixels at the least smoothing
    edge_snr: float
    pixel_snr: float
    edge_quarters: int  # samples are drawn in proportion to length ** (quarters / 4)
    pixel_quarters: int
    whitening: float  # 1 gives every direction of the span the same power, 0 leaves it as it is
    variation: float  # radians by which a real dye's colour wanders, at the least
    misfit: float  # how much of the span's own misfit is added to that
    # Weights beside the edges' 1; see objective.Weights
    volume: float
    pixels: float
    negative_maps: float
    negative_spectra: float
    prior: float  # at 12 bands
    stray: float
    spike: float
    margin: float
    slack: float
    give: float
    # How far a spectrum may stray from its template
    shift_nm: float
    slow_wobble: float  # over 40 nm
    fast_wobble: float  # over 12 nm
    floor: float
    pedestal: float
    doubtful: float = 1e9
    gamma: float = 0.5
    temper: float = 0.6
    generic: float = 0.05
    free: float = 0.01
    loose: float = 1.5
    glow_wobble: float = 0.3
    rgb: float = 0.12
    hop: float = 0.7
    high: float = 0.7
    blur_snr: float = 2.5
    tolerance: float = 2e-5
    samples: int = 1536
    tilt: float = 0.3
    stretch: float = 1.6
    apex: float = 0.01


CONSTANTS: dict[Modality, Constants] = {
    "fluorescence": Constants(
        blur=0.8,
        reaches=(2, 4),
        edge_snr=6.0,
        pixel_snr=5.0,
        edge_quarters=3,
        pixel_quarters=1,
        whitening=1.0,
        variation=0.0,
        misfit=0.0,
        volume=1.7,
        pixels=0.7,
        negative_maps=10.0,
        negative_spectra=15.0,
        prior=0.075,
        stray=1.0,
        spike=0.01,
        margin=0.005,
        slack=1.0,
        give=4.0,
        shift_nm=5.0,
        slow_wobble=0.15,
        fast_wobble=0.08,
        floor=0.01,
        pedestal=0.0,
    ),
    "brightfield": Constants(
        blur=0.7,
        reaches=(1,),
        edge_snr=5.0,
        pixel_snr=5.0,
        edge_quarters=2,
        pixel_quarters=6,
        whitening=0.5,
        variation=0.005,
        misfit=0.5,
        volume=0.7,
        pixels=0.0,
        negative_maps=25.0,
        negative_spectra=30.0,
        prior=0.05,
        stray=1.0,
        spike=0.003,
        margin=0.003,
        slack=0.0,
        give=1.0,
        shift_nm=10.0,
        slow_wobble=0.2,
        fast_wobble=0.05,
        floor=0.01,
        pedestal=0.05,
        doubtful=0.02,
    ),
}
