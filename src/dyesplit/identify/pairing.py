"""Which dye each of the user's names and each of the bands' names belongs to."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dyesplit.catalogue import Entry, as_seen, dye_in, nearest_spelling
from dyesplit.identify.bands import Bands
from dyesplit.identify.verdict import as_typed
from dyesplit.metrics import best_pairs
from dyesplit.modality import Modality
from dyesplit.vocabulary import Array, kind_named

OWN_BAND_SHARE = 0.4  # of its peak: what a dye shows at least in its own band, even if a leak outshines it
OTHER_DYE_NM = 70.0  # two peaks so far apart are not one dye's, nor seen through one filter
OTHER_DYE_SHARE = 0.2  # of its peak: less than any dye shows where its namesake peaks
SEEN_SHARE = 0.01  # of its peak: a band that gets less does not see the dye
OTHER_STAIN_DEGREES = 35.0  # about as far as hematoxylin is from eosin or DAB
_FORBIDDEN = 1e6  # the cost of a pair that contradicts itself


@dataclass(frozen=True)
class Pairing:
    """A name for each dye that has one, and what is left unsettled."""

    names: list[str | None]  # None may still be recognised from the catalogue, and "" may not
    peaks: Array  # nm, or a guess at them. Without wavelengths, a band's name gives that of its dye
    unfound: list[str]  # the user's names that no dye fits, and the dyes of blank bands
    doubts: dict[str, str]  # name -> why it cannot be relied on


def pair_names(
    spectra: Array,
    given: Sequence[str | None],
    hints: Sequence[str],
    modality: Modality,
    bands: Bands,
    degrees: Array | None,
) -> Pairing:
    """Hand out the `hints`, which are all the user's names for dyes, and then the bands' own names.

    `given` holds the names that the method tied to the dyes, and `degrees` the angles to the catalogue.
    """
    loose = [hint for hint in hints if hint not in given]
    labels = _band_name_of_each(spectra, given, loose, bands)
    # A name that only the file gave still gives way to one of the user's.
    names = [
        label if label in hints else None if name and name == label else name
        for name, label in zip(given, labels, strict=True)
    ]
    loose = [hint for hint in loose if hint not in bands.names]
    peaks = np.where(spectra.any(axis=1), bands.peaks(spectra), np.inf)
    in_label = [dye_in(label, modality) if label else None for label in labels]
    if not bands.measured:
        peaks = np.array([entry.peak_nm if entry else nm for entry, nm in zip(in_label, peaks, strict=True)])

    def free() -> list[int]:
        return [row for row in np.argsort(peaks, kind="stable").tolist() if names[row] is None]

    # With nothing but their order to go by, one dye too few or too many puts the names on the wrong ones.
    is_ordered = not (bands.measured or modality.has_true_colour)
    is_uneven = is_ordered and np.isfinite(peaks[free()]).sum() != len(loose)
    listed = {hint: entry for hint in loose if (entry := dye_in(hint, modality))}
    if listed and (rows := free()):
        entries = list(listed.values())
        cost = _costs(spectra, peaks, in_label, entries, modality, bands, degrees)[rows]
        for at, column in best_pairs(cost):
            if cost[at, column] < _FORBIDDEN:
                names[rows[at]] = list(listed)[column]

    unlisted, rows = [hint for hint in loose if hint not in listed], free()
    # Dyes that the file names are taken last. Those that are taken keep their order.
    taken = sorted(sorted(rows, key=lambda row: bool(labels[row]))[: len(unlisted)], key=rows.index)
    for row, hint in zip(taken, unlisted, strict=False):
        names[row] = hint
    unfound = [hint for hint in hints if hint not in names]
    is_last = len(rows) == len(unlisted) == 1 and not unfound
    is_certain = is_last and not nearest_spelling(unlisted[0], modality)
    doubts = {hint: _why_unfound(hint, bands) for hint in unfound}
    doubts |= {} if is_certain else {hint: _why_unsure(hint, modality) for hint in unlisted if rows}
    by_order = [
        names[row]
        for row in np.argsort(bands.peaks(spectra), kind="stable").tolist()
        if is_ordered and names[row] in listed and not in_label[row]
    ]
    # Names that are not typed from blue to red may well be in the order of the bands.
    for name, typed in zip(by_order, (hint for hint in listed if hint in by_order), strict=True):
        if name and (is_uneven or name != typed):
            doubts[name] = _why_unordered(name, is_uneven)
    names = [label if name is None else name for name, label in zip(names, labels, strict=True)]
    doubts |= {name: _why_unfound(name, bands) for name in bands.blank}
    return Pairing(names, peaks, [*unfound, *bands.blank], doubts)


def _band_name_of_each(
    spectra: Array, given: Sequence[str | None], loose: Collection[str], bands: Bands
) -> list[str | None]:
    """For each dye, the name of the band that it belongs to, if that has one.

    The bands of the user's names choose first, since in a spectral scan a dye may peak beside its band.
    """
    labels = [name if name and name in bands.names else None for name in given]
    if not any(bands.names):
        return labels
    shares = spectra / spectra.max(axis=1, keepdims=True).clip(1e-30)
    vacant = [
        band
        for band, name in enumerate(bands.names)
        if not name or (name not in given and kind_named(name) == "dye")
    ]
    users = [band for band in vacant if bands.names[band] in loose]
    # Where every band has a name, they choose together, so that a dye does not take its neighbour's.
    rounds = [vacant] if all(bands.names) else [users, [band for band in vacant if band not in users]]
    for columns in rounds:
        rows = [row for row, name in enumerate(given) if name is None and labels[row] is None]
        for at, column in best_pairs(-shares[np.ix_(rows, columns)]) if rows and columns else ():
            if shares[rows[at], columns[column]] >= OWN_BAND_SHARE:
                labels[rows[at]] = bands.names[columns[column]]
    return labels


def _costs(
    spectra: Array,
    peaks: Array,
    in_label: Sequence[Entry | None],
    entries: Sequence[Entry],
    modality: Modality,
    bands: Bands,
    degrees: Array | None,
) -> Array:
    """(dye, entry): how ill each name suits each dye, given the dye that its band's name mentions.

    A dye of which nothing is known has an infinite peak. It suits any name, but comes last.
    """
    apart = abs(peaks[:, None] - [entry.peak_nm for entry in entries])
    # Squared distances between peaks pair them off in order. They also settle ties between angles.
    cost = (apart / 100) ** 2
    is_other = (apart > OTHER_DYE_NM) & np.array([[entry is not None] for entry in in_label])
    if degrees is not None:
        angles = degrees[:, [modality.entries.index(entry) for entry in entries]]
        cost += angles
        is_other = modality.has_true_colour & (angles > OTHER_STAIN_DEGREES)
    if bands.measured and not modality.has_true_colour:
        expected = as_seen(entries, bands.nm)
        is_bright = expected >= 0.5 * expected.max(axis=1, keepdims=True)
        if np.ptp(bands.nm):  # one wavelength for every band is only the detector's
            is_bright &= expected >= SEEN_SHARE
        shown = (spectra[:, None] * is_bright).max(axis=2)
        is_other = (apart > OTHER_DYE_NM) & (shown < OTHER_DYE_SHARE * spectra.max(axis=1, keepdims=True))
    return np.where(np.isfinite(apart), np.where(is_other, _FORBIDDEN, cost), _FORBIDDEN / 2)


def _why_unfound(name: str, bands: Bands) -> str:
    if name in bands.blank:
        band = bands.blank[name][0]
        return f"{name} was not found: band {band} is blank. If it should be there, check that channel"
    if name in bands.names:
        return f"{name} was not found: no dye belongs to its band. Check the band ({_band_option(name)})"
    return (
        f"{name} was not found: no dye fits that name. "
        f"Check it, or say which band is its own ({_band_option(name)})"
    )


def _why_unordered(name: str, is_uneven: bool) -> str:
    cause = "not one dye for each name" if is_uneven else "the names are not listed from blue to red"
    return (
        f"the image has no wavelengths, and {cause}, so {name} may be on the wrong map: "
        f"give the wavelengths, or say which band is its own ({_band_option(name)})"
    )


def _band_option(name: str) -> str:
    return f"--dyes {as_typed(f'{name}=BAND')}"


def _why_unsure(name: str, modality: Modality) -> str:
    spelling = nearest_spelling(name, modality)
    return (
        f"{name} is not in the catalogue, so only the order of the names put it on this map: "
        f"say which band is its own ({_band_option(name)})"
        + (f", or correct it if you meant {spelling}" if spelling else "")
    )
