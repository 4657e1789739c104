"""The default method: the likeliest whole explanation of an image. See docs/auto.md."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from dyesplit.errors import InputError
from dyesplit.methods.auto.channels import recognition
from dyesplit.methods.auto.channels.answer import from_channels
from dyesplit.methods.auto.rgb.answer import from_colours
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.answer import from_explanation
from dyesplit.methods.auto.spectral.evidence import gather_evidence
from dyesplit.methods.auto.spectral.fitting import Fitter
from dyesplit.methods.auto.spectral.selection import search
from dyesplit.methods.auto.subspace import find_subspace
from dyesplit.methods.interface import Method, Problem, Separation
from dyesplit.metrics import unit_length
from dyesplit.modality import Modality
from dyesplit.vocabulary import Array, kind_named


@dataclass(frozen=True)
class Auto(Settings, Method):
    """Counts the dyes, finds autofluorescence and artifacts, and judges its answer.

    The defaults were set together, and are meant to be left alone. docs/auto.md explains the terms.

    Parameters
    ----------
    samples, spare_directions, steps : int
        How many spots and windows are judged, the directions kept past the clear ones, and a fit's steps.
    rarity_power, brightness_power, coarse_share : float
        How far rare colours and bright spots are favoured, and the share of windows that are large.
    shift_nm, band_variation, colour_variation : float
        How a dye's colour varies over an image: along the spectrum, by band, and at random.
    background_variation : float
        How many times more a background's colour varies.
    baseline_error, offset_error, extra_noise : float
        Allowances for a wrong zero level, and for noise past the photons'.
    baseline_slack, stain_baseline_slack : float
        How many more times that variance a colour must pass, to count as a further component.
    detail_weight, pure_weight, negative_weight, span_weight : float
        Nats for independent detail, for spots that lack a dye, against negative amounts, and for the fit.
    purity_power, purity_worth, leap_worth : float
        Where dyes are often alone: how much more that counts, and nats for a purer fit and for a long move.
    detail_snr, precision_power : float
        The least contrast of a window that counts, and the favour for clean ones.
    colocalisation_price, exclusion_price, tightness : float
        Nats for two dyes' going together, for their avoiding each other, and for a needlessly wide cone.
    template_shift_nm, template_wobble, template_floor, free_odds : float
        How far a real spectrum may lie from its template, and the prior odds of one unlike any.
    outlier_deviations, gross_deviations, least_signal, most_variation, tolerated_share : float
        When a spot is unexplained, and what share of such spots hardly matters.
    unexplained_worth, negative_worth, remaining_worth, tension_worth : float
        Nats for unexplained spots, for negative ones, for any colour left, and for a fit's inner conflict.
    component_price, last_band_price, unasked_price, absent_price, twin_price : float
        Nats for a component, using the last band, a dye not asked for, a named one's absence, and a shade.
    dim_discount, variation_worth : float
        Nats off the price of a dim dye, and off that of a colour which the dyes' variation may explain.
    faint_share, shape_weight : float
        What is too faint to be a dye, and the say of a spectrum's shape.
    reliable_chance, reliable_risk : float
        The greatest chance of error in a reliable dye, and in a reliable leak.
    neighbour_leak_chance, distant_leak_chance, redward_odds, mean_leak : float
        The prior on leaks between ordinary channels.
    slope_weight, together_odds, overdraft_weight : float
        For a leak: the say of fine detail, the odds that two dyes lie together, and nats against excess.
    stain_exclusion_price, stain_faint_share, stain_tightness, stain_least_signal, stain_absent_price : float
        Their namesakes' values for stains.
    stain_unasked_price, stain_unexplained_worth, stain_remaining_worth : float
        Their namesakes' values for stains.
    stain_baseline_error, stain_detail_weight, stain_leap_worth, stain_dim_discount : float
        Their namesakes' values for stains.
    hue_spread, white_error, linear_variation : float
        In RGB: how far a stain's hue and the white level may be off, and the scatter that halves trust.
    hue_pure_weight, hue_tightness, hue_tolerance, hue_tolerated_share : float
        In RGB: as their namesakes, and how far from the stains' line a hue is unexplained.
    rarity_weight, third_stain_price, unlisted_price, ink_price : float
        In RGB: nats for a rare set of stains, for a third stain, for stains of any colour, and for ink.

    Examples
    --------
    >>> from dyesplit import fit, simulate
    >>> from dyesplit.methods import Auto
    >>> fit(simulate.cells(size=96).image, "fluorescence", method=Auto(samples=1500)).kinds
    ('dye', 'dye', 'dye')
    """

    name = "auto"

    def solver(self, modality: Modality) -> str:
        # On a slide the stains' own variation outweighs shot noise, so weighting by that gains nothing.
        return "nnls" if modality.is_density else "weighted"

    def separate(self, problem: Problem) -> Separation:
        assert problem.noise is not None
        noise, known = problem.noise, _known(problem)
        _check_count(problem)
        if problem.is_rgb:
            return from_colours(problem, noise, known, self)

        settings = self.for_modality(problem.modality)
        subspace = find_subspace(problem, noise, known, self)
        in_channels = partial(from_channels, problem, noise, subspace.scree, self)
        may_leak = recognition.has_separate_channels(problem)
        if may_leak and recognition.is_plainly_one_per_band(problem, subspace):
            return in_channels(recognition.channel_dyes(problem))

        fitter = Fitter.of(problem, gather_evidence(problem, noise, subspace, settings), known, settings)
        best, *others = search(fitter)
        is_blind = problem.n_dyes is None and not problem.dyes
        if (
            may_leak
            and is_blind
            and recognition.is_one_per_band(best.unmixed.in_bands, best.unmixed.widespread, subspace)
        ):
            return in_channels(recognition.channel_dyes(problem))
        if (
            may_leak
            and best.unmixed.widespread.any()
            and (names := recognition.with_background_bands(problem))
        ):
            return in_channels(names)
        return from_explanation(fitter, known, best, others)


def _known(problem: Problem) -> Array:
    """(component, band): the spectra to hold fixed."""
    bands = len(problem.signal)
    known = np.array([rows.mean(axis=0) for rows in problem.known.values()]).reshape(-1, bands)
    if len(known) and np.linalg.matrix_rank(unit_length(known), 1e-4) < len(known):
        raise InputError(
            f"the {len(known)} known spectra cannot be told apart in {bands} usable bands, "
            "as one is a blend of the others; leave it out"
        )
    return known


def _check_count(problem: Problem) -> None:
    if problem.n_dyes is None:
        return
    kinds = [kind_named(name) for name in (*problem.dyes, *problem.known)]
    if (given := kinds.count("dye")) > problem.n_dyes:
        raise InputError(f"{given} dyes are named or known but n_dyes is {problem.n_dyes}; leave n_dyes out")
    if problem.n_dyes + len(kinds) - given > (bands := len(problem.signal)):
        raise InputError(
            f"cannot separate {problem.n_dyes} dyes and autofluorescence with {bands} bands; ask for fewer"
        )
