"""What raw patches show of the instrument: its bad bands, baseline, ceiling and noise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dyesplit.maps.border import Border
from dyesplit.modality import Modality
from dyesplit.modality.brightfield import OTHER_LAMP
from dyesplit.sample.appearance import modality_doubt
from dyesplit.sample.baseline import Emptiest, find_emptiest
from dyesplit.sample.binning import BIN, binned
from dyesplit.sample.border import is_rectangular
from dyesplit.sample.clipping import lower_ceilings
from dyesplit.sample.defects import dead_bands
from dyesplit.sample.glass import find_palest, find_plateau, rgb_white, stain_in_palest
from dyesplit.sample.mosaic import Mosaic
from dyesplit.sample.noise import Noise
from dyesplit.sample.offset import NOISE_SLACK
from dyesplit.sample.screening import NothingToMeasure, Screened, screen
from dyesplit.sample.shifts import shift_note
from dyesplit.vocabulary import Array

TINTED = 0.06  # density between red, green and blue past which the palest part is tissue, not glass
CHANCE = 4.0  # standard errors by which a baseline must differ to contradict another
FAR_WHITER = 0.3  # no tissue's palest part is this much denser than its glass in every band
UNSURE_WHITE, UNSURE_RGB_WHITE = 0.1, 0.15  # share of the mean density from which its error matters,
LEAST_UNSURE = 0.01  # if it is also more than this density
HALO = 0.08  # density by which a plateau must differ from the palest spots to be a rival for the glass
FURTHER = 2.0  # a cube's glass may lie so many times as far past its palest spots as they are past its blank
TINY = 1e-30
NO_GLASS = (
    "No bare glass is in view, so the white level is an estimate and every amount may be off by the same "
    "density; give the reading through bare glass as white (--white)."
)
TWO_WHITES = (
    "A wide, even part of the field is darker than its palest spots, and either could be bare glass; "
    "give the reading through bare glass as white (--white)."
)
NO_BACKGROUND = (
    "No part of the field is dark, so some of its light may have been taken for the camera's offset and "
    "amounts may be too low; give the reading with no light as offset (--offset)."
)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What one mosaic shows. Its noise is that of a block of `binning` x `binning` pixels."""

    modality: Modality
    binning: int
    used: Array  # (band,) booleans
    excluded: Mapping[int, str]  # why each other band is left out
    baseline: Array  # (band,), raw
    blank: Array  # (band,): the raw level of the emptiest part
    has_blank: bool  # whether that part is wide and featureless
    ceiling: float
    rough_baseline: Array  # (used band,): what the next two are measured from
    rough_noise: Noise
    evidence: Emptiest  # the emptiest part that cannot be padding
    border: Border | None = None
    band_ceilings: Array | None = None  # (band,), if some are under `ceiling`
    baseline_doubt: str | None = None  # why the baseline is not known well enough for amounts
    modality_doubt: str | None = None  # why the image may be of another kind than was said
    shifts: Array | None = None  # (band, 2): pixels in y and x by which the bands were off, and are no longer

    @property
    def noise(self) -> Noise:
        """The used bands' noise, for a signal that is measured from the baseline."""
        return self.rough_noise.shifted(self.rough_signal(self.baseline))

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of all this."""
        shifted = None if self.shifts is None else shift_note(self.shifts)
        return tuple(note for note in (shifted, self.baseline_doubt) if note)

    def rough_signal(self, level: Array) -> Array:
        """A (band,) raw level as the used bands' signal, measured from the rough baseline."""
        return self.modality.baseline_shift(level[self.used], self.rough_baseline)

    def contradicts(self, baseline: Array, blank: Array, has_blank: bool, deviation: float = 0) -> bool:
        """Whether the image has another baseline than one that was calibrated as given.

        `deviation` is a pixel's noise, where more is known of it than a small image can show.
        """
        evidence, modality, dark_noise = self.evidence, self.modality, float(np.sqrt(self.noise.read).mean())
        tolerance = max(
            modality.baseline_tolerance(dark_noise, evidence.pixels, evidence.is_wide_blank),
            CHANCE * max(dark_noise, deviation) / evidence.pixels**0.5,
        )
        candidates = np.array([self.rough_signal(baseline), self.rough_signal(blank)])
        # Where the other slide showed no glass, its palest tissue is no guide to what is fuller,
        fuller_too = has_blank or not modality.blank_is_baseline
        if not fuller_too and evidence.is_wide_blank and not self.baseline_doubt:  # but this one's glass is
            own = self.rough_signal(self.baseline)
            if np.abs(own - evidence.signal).mean() < tolerance < np.abs(own - candidates[0]).mean():
                return True
        return evidence.contradicts(candidates, tolerance, modality, fuller_too=fuller_too)


def calibrate(
    mosaic: Mosaic,
    modality: Modality,
    *,
    baseline: Array | None = None,
    excluded: Mapping[int, str] | None = None,
    is_rgb: bool = False,
) -> tuple[Calibration, Array, Array]:
    """Find bad bands and pixels, the noise and, unless given, the baseline.

    With the calibration come a new (used band, y, x) signal, measured from the rough baseline, and the
    (y, x) pixels that are valid.
    """
    excluded = {**dead_bands(mosaic, modality), **(excluded or {})}
    used = np.array([band not in excluded for band in range(len(mosaic.raw))])
    if used.sum() < 2:
        reasons = ", ".join(dict.fromkeys(excluded.values()))
        raise NothingToMeasure(
            f"fewer than two bands can be used (left out: {reasons}); check the image and its bands"
        )
    screened = screen(mosaic, used, modality, is_rgb)
    excluded |= dict.fromkeys(np.flatnonzero(used & ~screened.used).tolist(), "only noise")
    valid, white, inside = screened.valid, screened.white, mosaic.inside
    if not (valid & inside).any():
        raise NothingToMeasure(
            "no pixel can be used: all are missing or outside the mask; check the image and mask"
        )

    evidence = emptiest = _emptiest(screened, valid, mosaic, modality)
    if white is not None and (valid & inside & ~white).any():
        evidence = _emptiest(screened, valid & ~white, mosaic, modality)
        if _is_padding(mosaic, screened, evidence, modality, is_rgb):
            valid, emptiest = valid & ~white, evidence

    def in_every_band(signal: Array) -> Array:
        raw: Array = modality.raw_from_signal(signal, screened.rough_baseline).astype(float)
        if screened.used.all():
            return raw
        levels = np.full(len(used), np.median(raw), float)
        levels[screened.used] = raw
        return levels

    doubt = None
    mistaken = modality_doubt(mosaic, screened.used, modality) if baseline is None else None
    if baseline is None and modality.blank_is_baseline:
        glass, doubt = _glass(mosaic, screened, valid, emptiest, modality, is_rgb)
        plateau = None if mistaken else find_plateau(*binned(screened.signal, valid, BIN))
        if plateau and (plateau.signal - glass).mean() > HALO:  # a cell bends light into a bright rim
            glass, doubt = plateau.signal if plateau.surrounds else glass, TWO_WHITES
        baseline = in_every_band(glass)
    elif baseline is None:
        baseline = in_every_band(emptiest.baseline_signal)
        is_guess = emptiest.may_hide_light or _may_be_cut_out(mosaic, screened, emptiest)
        doubt = NO_BACKGROUND if is_guess else None
    calibration = Calibration(
        modality=modality,
        binning=mosaic.binning,
        used=screened.used,
        excluded=dict(sorted(excluded.items())),
        baseline=baseline,
        blank=in_every_band(emptiest.signal),
        has_blank=emptiest.is_wide_blank,
        ceiling=screened.ceiling,
        rough_baseline=screened.rough_baseline,
        rough_noise=screened.noise,
        evidence=evidence,
        border=mosaic.border,
        band_ceilings=mosaic.clipping and lower_ceilings(mosaic.clipping.ceilings, screened.ceiling),
        baseline_doubt=doubt,
        modality_doubt=mistaken,
    )
    return calibration, screened.signal, valid & inside


def calibrate_if_possible(
    mosaic: Mosaic, modality: Modality, *, excluded: Mapping[int, str], is_rgb: bool = False
) -> Calibration | None:
    """None for an image with nothing to measure, such as a tile outside the scan."""
    peak = mosaic.peak[np.isfinite(mosaic.peak)]
    if not peak[peak < modality.ceiling(mosaic.full_scale)].any():
        return None
    try:
        return calibrate(mosaic, modality, excluded=excluded, is_rgb=is_rgb)[0]
    except NothingToMeasure:
        return None


def _emptiest(screened: Screened, valid: Array, mosaic: Mosaic, modality: Modality) -> Emptiest:
    """The emptiest part within the mask or, as masks are often drawn round the specimen, anywhere."""
    signal, noise, rough_baseline = screened.signal, screened.noise, screened.rough_baseline
    emptiest = find_emptiest(signal, valid & mosaic.inside, noise, modality, rough_baseline, mosaic.binning)
    if emptiest.is_blank or mosaic.inside.all():
        return emptiest
    return find_emptiest(signal, valid, noise, modality, rough_baseline, mosaic.binning)


def _may_be_cut_out(mosaic: Mosaic, screened: Screened, emptiest: Emptiest) -> bool:
    """Whether zeros that passed for a border may be the background of a specimen that has no dark part.

    Then they follow its outline, and what passed for the offset has the shot noise of so much light.
    """
    zeros, valid = mosaic.has_empty, screened.valid
    if not zeros.any() or (zeros & valid).any():
        return False
    noise = screened.noise.shifted(emptiest.baseline_signal)
    shot = noise.gain * (screened.rough_baseline + emptiest.baseline_signal)
    return bool(np.median(shot / noise.read) < NOISE_SLACK) and not is_rectangular(zeros, valid)


def _glass(
    mosaic: Mosaic, screened: Screened, valid: Array, emptiest: Emptiest, modality: Modality, is_rgb: bool
) -> tuple[Array, str | None]:
    """The signal of a slide's bare glass, and any doubt about it."""
    is_rgb &= bool(screened.used.all())
    is_stained = not is_rgb and stain_in_palest(screened.signal, valid, screened.noise.read) > UNSURE_WHITE
    if emptiest.is_blank and not is_stained and (not is_rgb or not mosaic.inside.all()):
        return emptiest.signal, None
    palest = find_palest(screened.signal, valid)
    if palest is None:
        return emptiest.signal, NO_GLASS
    if is_rgb:
        spots, tissue = (
            modality.raw_from_signal(signal, screened.rough_baseline).astype(float).clip(TINY)
            for signal in (palest.signal, palest.tissue)
        )
        scales = [top for top in (1, 255, mosaic.full_scale, 65535) if spots.max() <= top * 1.001 < np.inf]
        white, error = rgb_white(spots, tissue, palest.share, min(scales, default=100 * spots.max()))
        glass = modality.baseline_shift(white, screened.rough_baseline)
    else:  # nothing is known of the lamp, but if ever fewer spots are ever paler, they are not yet glass
        glass, error = palest.signal, FURTHER * float((emptiest.signal - palest.signal).mean())
    density = screened.signal[:, ::3, ::3].mean(axis=0)[valid[::3, ::3]]
    typical = density.mean() - glass.mean() if density.size else 0
    share = UNSURE_RGB_WHITE if is_rgb else UNSURE_WHITE
    return glass, NO_GLASS if is_stained or error > max(share * typical, LEAST_UNSURE) else None


def _is_padding(mosaic: Mosaic, screened: Screened, rest: Emptiest, modality: Modality, is_rgb: bool) -> bool:
    """Whether a slide's pure white is padding and not glass, given the emptiest part of the rest."""
    palest = modality.raw_from_signal(rest.signal, screened.rough_baseline)
    density = modality.baseline_shift(palest, np.fmax.reduce(mosaic.peak, axis=None))
    is_glass = rest.is_blank and not (is_rgb and _is_tinted(palest)) and density.mean() > OTHER_LAMP / 2
    return bool(is_glass or density.min() > FAR_WHITER) and not screened.noise.is_absent


def _is_tinted(rgb: Array) -> bool:
    return bool(np.ptp(np.log10(rgb)) > TINTED)
