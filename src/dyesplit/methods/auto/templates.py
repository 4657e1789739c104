"""What spectra look like before the image is seen: a mixture of angular Gaussians round template curves."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from dyesplit.catalogue import FLUOROPHORES, GRID_NM, STAIN_SETS, STAINS, band_filters, lookup
from dyesplit.methods.auto.constants import CONSTANTS, Constants
from dyesplit.methods.auto.objective import Prior
from dyesplit.methods.interface import Problem
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array

# Roles that a component can have, besides a dye's name and autofluorescence.
ANY_DYE, DYE_OR_GLOW = "", "dye or autofluorescence"
# Templates that are not in the catalogue: a dye's usual shape at any peak and width, and anything at all.
GENERIC, FREE = "generic", "free"

MOST_BANDS = 40  # more are averaged down, since the templates are smooth
GUESSED_NM = (450.0, 700.0)  # for bands whose order is all that is known
LEAST_SEEN = 0.25  # share of its peak that a template must reach within the bands
UNLIKE_ITS_NAME = 1e-3  # odds that a named dye looks like something else


class Templates:
    """The prior in one problem's bands. `mean` is the image's mean spectrum."""

    def __init__(self, problem: Problem, mean: Array) -> None:
        self.modality, self.constants = problem.modality, CONSTANTS[problem.modality]
        groups = np.arange(len(mean)) * min(len(mean), MOST_BANDS) // len(mean)
        self.merge = (groups == np.arange(groups[-1] + 1)[:, None]) / np.bincount(groups)[:, None]
        labels, self.covariances = (
            _colours(self.constants) if problem.is_rgb else _curves(problem, self.merge, mean)
        )
        self.labels = np.array(labels)
        self.log_scale = -self.constants.temper / 2 * np.linalg.slogdet(self.covariances)[1]

    def prior(self, colours: Array, roles: Sequence[str]) -> Prior:
        """The prior for spectra of the form colours @ a."""
        colours = self.merge @ colours
        forms = np.ascontiguousarray(
            (colours.T @ np.linalg.solve(self.covariances, colours)).transpose(1, 2, 0)
        )
        return Prior(
            forms,
            self.log_scale,
            colours.T @ colours,
            self.constants.temper * len(colours) / 2,
            self.roles(roles),
        )

    def roles(self, names: Sequence[str]) -> Array:
        """(role, template): how likely each template is in each role."""
        c = self.constants
        if self.modality == "brightfield":
            listed = sum(popularity * self._share(stain) for stain, popularity in _popularity().items())
        else:
            listed = ~np.isin(self.labels, [GENERIC, FREE, AUTOFLUORESCENCE])
        dye = _whole(_whole(listed) + c.generic * self._share(GENERIC)) + c.free * self._share(FREE)
        glow = self._share(AUTOFLUORESCENCE) + c.free * self._share(FREE)
        table = {AUTOFLUORESCENCE: glow, DYE_OR_GLOW: (dye + glow) / 2}
        for name in names:
            if (entry := lookup(name, self.modality)) and entry.name in self.labels:
                table[name] = self._share(entry.name) + UNLIKE_ITS_NAME * dye
        return np.array([table.get(name, dye) for name in names]).reshape(len(names), len(dye))

    def _share(self, label: str) -> Array:
        return _whole(self.labels == label)


def _whole(weights: Array) -> Array:
    return np.asarray(weights / (np.sum(weights) or 1))


def _outer(vectors: Array) -> Array:
    return np.asarray(vectors[..., :, None] * vectors[..., None, :])


@cache
def _popularity() -> dict[str, float]:
    return {
        stain.name: 0.01 + sum(np.exp(-each.rarity) for each in STAIN_SETS if stain.name in each.stains)
        for stain in STAINS
    }


def _colours(c: Constants) -> tuple[list[str], Array]:
    """Labels and covariances of the published red, green and blue densities."""
    labels, vectors = zip(
        *((stain.name, vector) for stain in STAINS for vector in stain.rgb_vectors), strict=True
    )
    return [*labels, FREE], np.array([*(_outer(np.array(vectors)) + c.rgb**2 * np.eye(3)), 1 + np.eye(3)])


@cache
def _fluorescent_curves(named: bool) -> tuple[Array, Array]:
    usual = lookup("Alexa Fluor 488", "fluorescence")
    assert usual is not None
    curves = [(entry.name, entry.curve) for entry in FLUOROPHORES if named]
    curves += [
        (GENERIC, np.interp(usual.peak_nm + (GRID_NM - peak) / stretch, GRID_NM, usual.curve))
        for stretch, spacing in ((0.75, 10), (1.1, 12), (1.6, 16), (2.3, 22))
        for peak in range(380, 900, spacing)
    ]
    curves += [
        (AUTOFLUORESCENCE, 0.3 + 0.7 * np.exp(-(((GRID_NM - peak) / width) ** 2) / 2))
        for peak in range(450, 651, 50)
        for width in (60, 120)
    ]
    return np.array([label for label, _ in curves]), np.array([curve for _, curve in curves])


def _stain_curves(stretch: float) -> tuple[Array, Array]:
    """Each stain as listed, and broadened, as binding to tissue can leave it."""
    curves = [
        stain.absorbance(stain.peak_nm + (GRID_NM - stain.peak_nm) / s)
        for stain in STAINS
        for s in (1, stretch)
    ]
    return np.repeat([stain.name for stain in STAINS], 2), np.array(curves)


def _curves(problem: Problem, merge: Array, mean: Array) -> tuple[list[str], Array]:
    """Labels and covariances of curves as the bands see them, shifted, tilted and wobbled."""
    c, emits = CONSTANTS[problem.modality], problem.modality == "fluorescence"
    measured = problem.wavelengths is not None
    nm = np.linspace(*GUESSED_NM, len(mean)) if problem.wavelengths is None else problem.wavelengths
    lasers = problem.excitation
    if lasers is None:  # wavelengths that come round again were excited another way
        lasers = np.cumsum(np.diff(nm, prepend=nm[0]) <= 0) * (len(set(nm.tolist())) < len(nm))
    nm, lasers = merge @ nm, lasers[merge.argmax(axis=1)]

    def smooth(length: float) -> Array:
        return np.asarray(np.exp(-(((nm[:, None] - nm) / length) ** 2) / 2))

    labels, curves = _fluorescent_curves(measured) if emits else _stain_curves(c.stretch)
    filters = band_filters(nm).T
    seen, slope = np.split(curves @ np.hstack([filters, np.gradient(filters, axis=0)]), 2, axis=1)
    keep = seen.max(axis=1) > LEAST_SEEN
    notch = _notches(nm, merge @ mean) if emits and measured and not np.ptp(lasers) else np.ones(len(nm))
    scale = notch / (seen[keep] * notch).max(axis=1, keepdims=True)
    labels, seen, slope = labels[keep], seen[keep] * scale, slope[keep] * scale

    loose = np.where(labels == GENERIC, c.loose**2, 1)[:, None, None]
    wobble = (
        _outer(c.tilt * (nm - nm.mean()) / 200)
        + c.slow_wobble**2 * smooth(40)
        + c.fast_wobble**2 * smooth(12)
    )
    wobble = loose * wobble + (1 + np.diag(0.01**2 + (1 - notch) ** 2 / (4 * notch)))
    wobble[labels == AUTOFLUORESCENCE] += c.glow_wobble**2 * smooth(80)
    wobble *= (1 + (lasers[:, None] == lasers)) / 2  # each laser has a brightness of its own
    floor = c.floor**2 * np.eye(len(nm)) + c.pedestal**2 * smooth(40)
    covariances = _outer(seen) * wobble + loose * c.shift_nm**2 * _outer(slope) + floor
    free = 1 + np.eye(len(nm)) if emits else 1 + smooth(50) + 0.2**2 * smooth(20) + 4 * floor
    return [*labels, FREE], np.concatenate([covariances, free[None]])


def _notches(nm: Array, mean: Array) -> Array:
    """The transmission of filters that block laser lines, which show as narrow, deep dips in the mean."""
    spacing, apart = np.median(np.diff(np.sort(nm))), abs(nm[:, None] - nm)
    if spacing >= 15 or mean.max() <= 0:
        return np.ones(len(nm))
    mean, near = mean.clip(1e-6 * mean.max()), apart <= 20 + spacing / 4
    dip = mean / np.where(near, np.where(near, mean, 0).max(axis=1), np.inf).min(axis=1)
    return np.where(np.where(apart <= 1.5 * spacing, dip, 1).min(axis=1) < 0.45, dip, 1)
