"""The evidence as a set of spectra sees it: amounts of each, and what they leave."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dyesplit.methods.auto.filters import near_top
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.evidence import Evidence
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

STEADIEST = 0.09  # no colour is taken to vary by less than this share of the usual variance
LEAST_SINE = 2e-3  # between a spectrum and the span of the others


class Unmixed:
    """`spectra` (component, direction) have unit length. With the directions outside them they make `basis`.

    Arrays along the basis hold the components first. A `widespread` component is autofluorescence,
    and a `signed` one may have negative amounts.
    """

    def __init__(
        self,
        evidence: Evidence,
        settings: Settings,
        spectra: Array,
        widespread: Array,
        signed: Array,
        *,
        is_turned: bool = False,
    ) -> None:
        self.evidence, self.settings, self.widespread, self.signed = evidence, settings, widespread, signed
        subspace, spots, self.count = evidence.subspace, evidence.spots, len(spectra)
        self.spectra, outside = _independent(spectra)
        if is_turned and len(outside) > 1:
            left = outside @ spots.colours
            noise = np.sum((outside @ subspace.into) ** 2, axis=0) @ spots.variance
            size = noise + 0.1 * np.sum(left**2, axis=0) + 1e-4 * np.sum(spots.colours**2, axis=0)
            outside = np.linalg.eigh((left * (spots.weight / size)) @ left.T)[1].T[::-1] @ outside
        self.basis = np.vstack([self.spectra, outside])
        self.unmixing = np.linalg.inv(self.basis.T)
        self.in_bands, self.from_bands = self.spectra @ subspace.back.T, self.unmixing @ subspace.into
        self.noise_gain = np.square(self.from_bands, dtype=np.float32)  # (basis, band), on variances
        self.amounts = self.unmixing.astype(np.float32) @ spots.colours

        # An error in the baseline moves every spot alike: partly in all bands together, partly in each.
        error = settings.baseline_error * subspace.bright + settings.offset_error * np.sqrt(
            evidence.place_variance
        )
        misplaced = (error.mean() * self.from_bands.sum(axis=1)) ** 2 + 2 * self.noise_gain @ error**2
        self.misplaced = (misplaced[:, None] + 1e-14).astype(np.float32)
        self.noise = self.noise_gain @ spots.variance + self.misplaced

    def with_spectra(self, spectra: Array) -> Unmixed:
        """The same evidence under other spectra for the same components."""
        return Unmixed(self.evidence, self.settings, spectra, self.widespread, self.signed)

    def varying_as(self, other: Unmixed) -> Unmixed:
        """Itself, with the variation that was measured under spectra much like its own."""
        self.variation_seen = other.variation_seen
        return self

    @cached_property
    def turned(self) -> Unmixed:
        """With the directions outside the span chosen so that whatever is left shows in as few as can be."""
        if len(self.basis) - self.count < 2:
            return self
        return Unmixed(
            self.evidence, self.settings, self.spectra, self.widespread, self.signed, is_turned=True
        )

    def variation(self, of_background: float) -> Array:
        """(basis, component): the variance that a unit of each component puts along each other direction."""
        return np.asarray(self._variation * np.where(self.widespread, of_background**2, 1), np.float32)

    @cached_property
    def _variation(self) -> Array:
        settings, spectra, dual = self.settings, self.in_bands.T, self.from_bands
        variance = (settings.shift_nm * dual @ self.evidence.derivative @ spectra) ** 2
        variance += settings.band_variation**2 * dual**2 @ spectra**2
        variance += settings.colour_variation**2 * np.sum(self.unmixing**2, axis=1, keepdims=True)
        return np.asarray(variance * (1 - np.eye(*variance.shape)))

    @cached_property
    def variation_seen(self) -> float:
        """The median variance of the colours outside the span, as a multiple of what `variation` expects.

        With no direction to spare, the component that is most often absent stands in for one.
        """
        count, settings = self.count, self.settings
        if not count or len(self.basis) < 2:
            return 1.0
        few = np.s_[..., :: 1 + self.amounts.shape[1] // 500]  # a median needs no more
        squares = self.amounts[few] ** 2
        expected = self.variation(settings.background_variation) @ squares[:count]
        parts, freedom = np.array([squares, self.noise[few], expected]), len(squares) - count
        left, noise, expected = parts[:, count:].sum(axis=1, keepdims=True) if freedom else parts
        median_of_chi_squared = (1 - 2 / (9 * max(freedom, 1))) ** 3
        ratios = (left / median_of_chi_squared - noise) / (expected + np.float32(1e-30))
        order = np.argsort(ratios, axis=1)
        running = np.take_along_axis(
            self.evidence.spots.weight[few] * expected / (noise + expected), order, 1
        ).cumsum(1)
        middle = np.argmax(running >= running[:, -1:] / 2, axis=1)
        seen = min(row[at[index]] for row, at, index in zip(ratios, order, middle, strict=True))
        return float(np.clip(seen, STEADIEST, 4 if freedom else 0.1))

    @cached_property
    def fitted_variation(self) -> Array:
        """`variation`, at the size that the image shows."""
        return self.variation(self.settings.background_variation) * np.float32(self.variation_seen)

    @cached_property
    def variance(self) -> Array:
        """(basis, spot): of `amounts`, from noise and from the other components' variation."""
        return np.asarray(self.noise + self.fitted_variation @ self.amounts[: self.count] ** 2)

    @cached_property
    def noise_correlation(self) -> Array:
        """(component, component): between the amounts' noise, in a usual spot."""
        spots = self.evidence.spots
        rows = unit_length(self.from_bands[: self.count] * np.sqrt(spots.variance @ spots.weight))
        return np.asarray(rows @ rows.T, np.float32)

    @cached_property
    def detail(self) -> tuple[Array, Array, Array]:
        """In each window: the components' covariance, their variances, and their noise's."""
        windows, dual = self.evidence.windows, self.unmixing[: self.count].astype(np.float32)
        half = (dual @ windows.moments.reshape(len(self.basis), -1)).reshape(*dual.shape, -1)
        covariance = dual @ half
        variance = np.ascontiguousarray(covariance.diagonal().T).clip(1e-14)
        return covariance, variance, self.noise_gain[: self.count] @ windows.variance + np.float32(1e-14)

    def span_equations(self) -> tuple[Array, Array]:
        """The normal equations of a robust regression of what is outside the span on the amounts."""
        inside, outside = np.split(self.amounts, [self.count])
        if not len(outside):
            return np.zeros((self.count, self.count)), np.zeros((self.count, 0))
        size = self.variance[self.count :].sum(axis=0) + np.einsum("dn,dn->n", outside, outside)
        weighted = inside * (self.evidence.spots.weight * len(outside) / size)
        return (weighted @ inside.T).astype(float), (weighted @ outside.T).astype(float)

    @cached_property
    def placed_amounts(self) -> Array:
        """(component, place): the amounts at evenly spread places, which stand for the whole image."""
        return np.asarray(self.unmixing[: self.count] @ self.evidence.places[0])

    @cached_property
    def peaks(self) -> Array:
        """(component,): each one's amount in its brightest spots."""
        return near_top(self.amounts[: self.count]).clip(1e-20)

    @cached_property
    def clear_amounts(self) -> Array:
        """(component,): the deviations by which each one's clearest spots stand above zero."""
        return near_top(np.abs(self.amounts[: self.count]) / np.sqrt(self.variance[: self.count]))


def _independent(spectra: Array) -> tuple[Array, Array]:
    """Unit spectra, moved apart if one is nearly a blend of others, and orthonormal rows for the rest."""
    count, size = spectra.shape
    if not count:
        return spectra, np.eye(size)
    spectra = spectra / np.linalg.norm(spectra, axis=1, keepdims=True).clip(1e-30)
    left, values, right = np.linalg.svd(spectra)
    if values[-1] < LEAST_SINE:
        spectra = left * values.clip(LEAST_SINE) @ right[:count]
    return spectra, right[count:]
