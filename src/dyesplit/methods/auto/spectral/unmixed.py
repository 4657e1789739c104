"""The evidence as a set of spectra sees it: amounts of each, and what they leave."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dyesplit.methods.auto.filters import energy, near_top, products
from dyesplit.methods.auto.settings import Settings
from dyesplit.methods.auto.spectral.evidence import Evidence
from dyesplit.metrics import unit_length
from dyesplit.vocabulary import Array

STEADIEST = 0.09  # no colour is taken to vary by less than this share of the usual variance
LEAST_SINE = 2e-3  # between a spectrum and the span of the others


class Frame(NamedTuple):
    """The rows of `basis` are unit spectra, and then orthonormal directions outside their span."""

    basis: Array
    unmixing: Array  # takes a colour to its amount of each row
    components: int

    @classmethod
    def of(cls, spectra: Array) -> Frame:
        """For (component, direction) spectra, which are moved apart if one is nearly a blend of others."""
        count, size = spectra.shape
        if not count:
            return cls(np.eye(size), np.eye(size), 0)
        left, values, basis = np.linalg.svd(unit_length(spectra))
        values, unmixing = np.maximum(values, LEAST_SINE), basis.copy()
        basis[:count], unmixing[:count] = left * values @ basis[:count], left / values @ basis[:count]
        return cls(basis, unmixing, count)


class Unmixed:
    """Arrays along the frame's basis hold the components first.

    A `widespread` component is autofluorescence, and a `signed` one may have negative amounts.
    """

    def __init__(
        self, evidence: Evidence, settings: Settings, frame: Frame, widespread: Array, signed: Array
    ) -> None:
        self.evidence, self.settings, self.widespread, self.signed = evidence, settings, widespread, signed
        self.basis, self.unmixing, self.count = frame
        subspace, spots, self.spectra = evidence.subspace, evidence.spots, self.basis[: self.count]
        self.in_bands, self.from_bands = self.spectra @ subspace.back.T, self.unmixing @ subspace.into
        self.noise_gain = np.square(self.from_bands, dtype=np.float32)  # (basis, band), on variances
        self.amounts = self.unmixing.astype(np.float32) @ spots.colours
        shifts = self.unmixing @ evidence.zero_errors
        self.misplaced = (np.vecdot(shifts, shifts) + 1e-14).astype(np.float32)[:, None]
        self.noise = self.noise_gain @ spots.variance
        self.noise += self.misplaced

    def with_spectra(self, spectra: Array) -> Unmixed:
        """The same evidence under other spectra for the same components."""
        return Unmixed(self.evidence, self.settings, Frame.of(spectra), self.widespread, self.signed)

    def varying_as(self, other: Unmixed) -> Unmixed:
        """Itself, with the variation that was measured under spectra much like its own."""
        self.variation_seen = other.variation_seen
        return self

    @cached_property
    def turned(self) -> Unmixed:
        """With the directions outside the span chosen so that whatever is left shows in as few as can be."""
        count, spots = self.count, self.evidence.spots
        if len(self.basis) - count < 2:
            return self
        left, noise = self.amounts[count:], self.noise_gain[count:].sum(axis=0) @ spots.variance
        size = noise + 0.1 * energy(left) + 1e-4 * energy(spots.colours)
        turn = np.eye(len(self.basis))
        turn[count:, count:] = np.linalg.eigh(products(left, spots.weight / size).astype(float))[1].T[::-1]
        frame = Frame(turn @ self.basis, turn @ self.unmixing, count)
        return Unmixed(self.evidence, self.settings, frame, self.widespread, self.signed).varying_as(self)

    def variation(self, of_background: float) -> Array:
        """(basis, component): the variance that a unit of each component puts along each other direction."""
        return np.asarray(self._variation * of_background ** (2 * self.widespread), np.float32)

    @cached_property
    def _variation(self) -> Array:
        settings, spectra = self.settings, self.in_bands.T
        variance = (self.from_bands @ (self.evidence.derivative @ spectra) * settings.shift_nm) ** 2
        variance += self.noise_gain @ (settings.band_variation * spectra) ** 2
        variance += settings.colour_variation**2 * np.vecdot(self.unmixing, self.unmixing)[:, None]
        np.fill_diagonal(variance, 0)
        return np.asarray(variance)

    @cached_property
    def _usual_variation(self) -> Array:
        return self.variation(self.settings.background_variation)

    @cached_property
    def variation_seen(self) -> float:
        """The median variance of the colours outside the span, as a multiple of what `variation` expects.

        With no direction to spare, the component that is most often absent stands in for one.
        """
        count, freedom = self.count, len(self.basis) - self.count
        if not count or len(self.basis) < 2:
            return 1.0
        few = np.s_[..., :: 1 + self.amounts.shape[1] // 500]  # a median needs no more
        squares, weight = self.amounts[few] ** 2, self.evidence.spots.weight[few]
        parts = squares, self.noise[few], self._usual_variation @ squares[:count]
        rows = [[part[count:].sum(axis=0) for part in parts]] if freedom else zip(*parts, strict=True)
        median_of_chi_squared = (1 - 2 / (9 * max(freedom, 1))) ** 3
        seen = min(
            _median(
                (left / median_of_chi_squared - noise) / (expected + np.float32(1e-30)),
                weight * expected / (noise + expected),
            )
            for left, noise, expected in rows
        )
        return min(max(seen, STEADIEST), 4 if freedom else 0.1)

    @cached_property
    def fitted_variation(self) -> Array:
        """`variation`, at the size that the image shows."""
        return self._usual_variation * np.float32(self.variation_seen)

    @cached_property
    def variance(self) -> Array:
        """(basis, spot): of `amounts`, from noise and from the other components' variation."""
        return np.asarray(self.noise + self.fitted_variation @ self.amounts[: self.count] ** 2)

    @cached_property
    def noise_correlation(self) -> Array:
        """(component, component): between the amounts' noise, in a usual spot."""
        rows = unit_length(self.from_bands[: self.count] * self.evidence.usual_deviation)
        return np.asarray(rows @ rows.T, np.float32)

    @cached_property
    def detail(self) -> tuple[Array, Array, Array]:
        """In each window: the components' covariance, their variances, and their noise's."""
        windows, dual = self.evidence.windows, self.unmixing[: self.count].astype(np.float32)
        half = (dual @ windows.moments.reshape(len(self.basis), -1)).reshape(*dual.shape, -1)
        covariance = dual @ half
        variance = np.maximum(covariance.diagonal().T, np.float32(1e-14), order="C")
        return covariance, variance, self.noise_gain[: self.count] @ windows.variance + np.float32(1e-14)

    def span_equations(self) -> tuple[Array, Array]:
        """The normal equations of a robust regression of what is outside the span on the amounts."""
        count, outside = self.count, self.amounts[self.count :]
        if not len(outside):
            return np.zeros((count, count)), np.zeros((count, 0))
        size = self.variance[count:].sum(axis=0) + energy(outside)
        weighted = self.amounts[:count] * (self.evidence.spots.weight * len(outside) / size)
        sums = (weighted @ self.amounts.T).astype(float)
        return sums[:, :count], sums[:, count:]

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


def _median(values: Array, weight: Array) -> float:
    order = values.argsort()
    running = weight[order].cumsum()
    return float(values[order[running.searchsorted(running[-1] / 2)]])
