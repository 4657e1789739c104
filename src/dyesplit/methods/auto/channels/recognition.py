"""Whether an image's bands are ordinary channels, and what each of them is meant to show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from dyesplit.catalogue import Fluorophore, lookup
from dyesplit.methods.auto.bands import band_positions, light_through_filters
from dyesplit.methods.auto.subspace import FEW_BANDS, Subspace
from dyesplit.methods.interface import Problem
from dyesplit.metrics import best_pairs
from dyesplit.modality import Modality
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, kind_named

FILTER_GAP_NM = 45.0  # bands this far apart are separate filters, each with a gain of its own
INDEPENDENT = 0.03  # `Subspace.independence` from which every band plainly has a dye of its own
SEEN, DARK = (
    0.1,
    0.03,
)  # shares of a dye's peak, over which a channel may be its own and under which it is not seen


def has_separate_channels(problem: Problem) -> bool:
    """Whether the bands may be channels with gains of their own, so that a template says little of them."""
    if not problem.modality.has_autofluorescence or _known_channels(problem) is None:
        return False
    if problem.band_names or problem.wavelengths is None:
        return bool(problem.band_names) or len(problem.signal) > 1
    nm, lasers = band_positions(problem)
    is_filtered = np.median(np.diff(np.sort(nm))) > FILTER_GAP_NM or np.ptp(lasers) > 0
    return bool(is_filtered and len(nm) <= FEW_BANDS)


def is_plainly_one_per_band(problem: Problem, subspace: Subspace) -> bool:
    """Whether the user, the file or the image says that every band has a component of its own."""
    bands, names = len(problem.signal), problem.band_names
    if problem.n_dyes and problem.n_dyes + sum(kind_named(name or "") != "dye" for name in names) == bands:
        return True
    is_plain = 2 * sum(map(bool, names)) > bands or subspace.independence > INDEPENDENT
    if problem.dyes:  # a channel that the user did not name still has a dye, which may leak into theirs
        return is_plain and all(kind_named(name) == "dye" or name in names for name in problem.dyes)
    return is_plain and problem.n_dyes is None


def is_one_per_band(spectra: Array, is_background: Array, subspace: Subspace) -> bool:
    """Whether there are as many dyes as bands, or one of those (component, band) spectra peaks in each."""
    peaks = np.argmax(spectra / np.sqrt(subspace.bright), axis=1)
    return bool(spectra.shape[1] in (np.sum(~is_background), len(set(peaks.tolist()))))


def channel_dyes(problem: Problem) -> list[str | None]:
    """The dye of each channel: by its name, or else the user's dye that it sees best."""
    names = problem.band_names or [None] * len(problem.signal)
    return with_users_dyes(names, _known_channels(problem) or {}, _named_light(problem))


def with_users_dyes(
    band_names: Sequence[str | None], known: Mapping[str, int], light: Mapping[str, Array]
) -> list[str | None]:
    """With each `known` dye in its band, and others where a nameless band sees their `light`."""
    names = list(band_names)
    for name, band in known.items():
        names[band] = name
    left = {name: each for name, each in light.items() if name not in names}
    free = [band for band, name in enumerate(names) if name is None]
    seen = np.reshape(list(left.values()), (-1, len(names)))[:, free]
    for row, column in best_pairs(-np.sqrt(seen)) if seen.size else ():
        if seen[row, column] > SEEN:
            names[free[column]] = list(left)[row]
    return names


def with_background_bands(problem: Problem) -> list[str | None] | None:
    """The channels' dyes, if each named dye has one and the other channels can see none of them."""
    names, light = channel_dyes(problem), _named_light(problem)
    rest = [band for band, name in enumerate(names) if name is None]
    if not (rest and light and set(light) == set(names) - {None} and len(light) == problem.n_dyes):
        return None
    if any(each[rest].max() > DARK * each.max() for each in light.values()):
        return None
    for number, band in enumerate(rest, 1):
        names[band] = AUTOFLUORESCENCE + f" ({number})" * (number > 1)
    return names


def _known_channels(problem: Problem) -> dict[str, int] | None:
    """Each known spectrum's channel. None unless all are dyes, each with a channel to itself."""
    names, found = problem.band_names, {}
    for name, rows in problem.known.items():
        spectrum = rows.mean(axis=0)
        found[name] = band = names.index(name) if name in names else int(spectrum.argmax())
        is_anothers = bool(names) and names[band] in {*problem.dyes, *problem.known} - {name}
        if kind_named(name) != "dye" or is_anothers or spectrum[band] < spectrum.max() / 2:
            return None
    is_plain = len(set(found.values())) == len(found) and all(
        kind_named(name or "") == "dye" for name in names
    )
    return found if is_plain or not found else None


def _named_light(problem: Problem) -> dict[str, Array]:
    return light_in_bands(problem.dyes, problem.modality, problem.wavelengths, problem.excitation)


def light_in_bands(
    dyes: Sequence[str], modality: Modality, wavelengths: Array | None, excitation: Array | None
) -> dict[str, Array]:
    """What each band would see of each of those dyes that is catalogued."""
    found = {}
    for name in dyes if wavelengths is not None else ():
        if isinstance(dye := lookup(name, modality), Fluorophore):
            excited = 1 if excitation is None else np.sqrt(dye.excitation(excitation))
            found[name] = light_through_filters(dye, np.asarray(wavelengths)) * excited
    return found
