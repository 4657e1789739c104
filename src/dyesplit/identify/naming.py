"""Names, order and colours for the components of a fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, cycle

import numpy as np

from dyesplit.catalogue import Entry, dye_in
from dyesplit.identify.bands import Bands
from dyesplit.identify.pairing import pair_names
from dyesplit.identify.palette import GREYS, customary_colours, stain_colour
from dyesplit.identify.recognition import Guess, degrees_from_catalogue, guess_names
from dyesplit.identify.verdict import Verdict, doubted
from dyesplit.metrics import spectral_angle
from dyesplit.modality import Modality
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, Kind, kind_named

GREY_DEGREES = 8.0


@dataclass(frozen=True)
class Identity:
    """What to call row `index` of the spectra. An index past the last is a dye that was not found."""

    index: int
    name: str
    candidates: tuple[str, ...]  # what else it could be, best first
    colour: str
    doubt: str = ""  # why the name cannot be relied on


def identify(
    spectra: Array,
    kinds: Sequence[Kind],
    modality: Modality,
    *,
    wavelengths: Array | None = None,
    excitation: Array | None = None,
    is_rgb: bool = False,
    used: Array | None = None,
    given: Sequence[str | None] | None = None,
    hints: Sequence[str] = (),
    band_names: Sequence[str | None] = (),
    blank: Mapping[int, str] | None = None,
) -> list[Identity]:
    """Name (component, band) spectra uniquely and list them: dyes, autofluorescence, then artifacts.

    `given` holds any names already tied to a component. `hints` are the user's names, which go to the
    dyes that they fit best, and `band_names` are those of the bands in use. `blank` has, by band, the
    dyes whose bands show nothing.
    """
    used = np.ones(spectra.shape[1], bool) if used is None else np.asarray(used, bool)
    bands = replace(Bands.of(wavelengths, excitation, is_rgb, used), names=tuple(band_names))
    bands = bands.with_blank(blank, wavelengths, len(used)) if blank else bands
    spectra = np.asarray(spectra, float)[:, used]
    names = list(given or [None] * len(kinds))
    dyes = [index for index, kind in enumerate(kinds) if kind == "dye"]
    hints = [hint for hint in hints if kind_named(hint) == "dye"]
    found = _dyes(spectra[dyes], [names[index] for index in dyes], hints, modality, bands)
    indices = [*dyes, *range(len(kinds), len(kinds) + len(hints) + len(bands.blank))]
    rows = [replace(dye, index=indices[dye.index]) for dye in found]

    others = [
        index
        for kind in (AUTOFLUORESCENCE, "artifact")
        for index in range(len(kinds))
        if kinds[index] == kind
    ]
    for index, grey in zip(others, cycle(GREYS)):
        name, colour = str(kinds[index]), grey
        if kinds[index] == "artifact" and modality.has_true_colour:
            if spectral_angle(spectra[index], np.ones(bands.nm.size)) < GREY_DEGREES:
                name = "uneven light and dust"
            elif spectra[index].min() >= 0:
                colour = stain_colour(spectra[index], bands)
        rows.append(Identity(index, names[index] or name, (), colour))

    # The user's own names are taken first, so that only ours are ever numbered.
    taken: dict[str, Identity] = {}
    for row in sorted(rows, key=lambda row: row.name not in (*names[row.index :][:1], *hints, *bands.blank)):
        unique, copy = row.name, 1
        while unique in taken:
            copy += 1
            unique = f"{row.name} ({copy})"
        taken[unique] = replace(row, name=unique)
    by_index = {identity.index: identity for identity in taken.values()}
    return [by_index[row.index] for row in rows]


def with_doubted_names(verdicts: Sequence[Verdict], identities: Sequence[Identity]) -> tuple[Verdict, ...]:
    """The verdicts on the spectra, overruled where a name may be on the wrong one."""
    return tuple(
        # Of a dye that was not found, there is nothing else to say.
        doubted(
            replace(verdict, reliable=None) if each.doubt and not verdict.high.any() else verdict,
            [each.doubt],
        )
        for verdict, each in zip(verdicts, identities, strict=True)
    )


def _dyes(
    spectra: Array, given: list[str | None], hints: Sequence[str], modality: Modality, bands: Bands
) -> list[Identity]:
    """The dyes in order. A name that fits none of them gets an index past the last."""
    asked_for = [entry.name for hint in hints if (entry := dye_in(hint, modality))]
    is_open = None in given or any(hint not in given for hint in hints)
    degrees = degrees_from_catalogue(spectra, modality, bands, asked_for) if given and is_open else None
    pairing = pair_names(spectra, given, hints, modality, bands, degrees)
    entries = [dye_in(name, modality) if name else None for name in pairing.names]
    # What the method says has no name in the catalogue, or has no spectrum, is not compared with it.
    rows = [row for row, name in enumerate(pairing.names) if name != "" and spectra[row].any()]
    guesses: dict[int, Guess] = {}
    if any(pairing.names[row] is None for row in rows):
        near = None if degrees is None else degrees[rows]
        found = guess_names(spectra[rows], [entries[row] for row in rows], near, modality, bands)
        guesses = {row: guess for row, guess in zip(rows, found, strict=True) if pairing.names[row] is None}
    # A name that the user or the file has given, in any spelling, is not guessed for another dye.
    spoken_for = filter(None, (*pairing.names, *pairing.unfound, *bands.names))
    claimed = {entry.name for name in spoken_for if (entry := dye_in(name, modality))}
    names = [*pairing.names, *pairing.unfound]
    guessed = [guess.name for guess in guesses.values()]
    for row, guess in guesses.items():
        if guess.name not in claimed and guessed.count(guess.name) == 1:
            names[row] = guess.name

    spectra = np.vstack([spectra, np.zeros((len(pairing.unfound), bands.nm.size))])
    peaks = np.r_[pairing.peaks, [np.inf] * len(pairing.unfound)]
    order = _listed_order(spectra, names, modality, bands)
    if modality.has_true_colour:
        colours = {row: stain_colour(spectra[row], bands) for row in order}
    else:
        by_peak = sorted((row for row in order if names[row] not in bands.blank), key=peaks.item)
        known = [dye_in(names[row] or "", modality) for row in by_peak]
        peaks_nm = [
            entry.peak_nm if entry else peaks[row] if bands.measured else np.nan
            for row, entry in zip(by_peak, known, strict=True)
        ]
        colours = dict(zip(by_peak, customary_colours(peaks_nm), strict=True))

    identities, word = [], modality.dye_word
    places = accumulate(names[row] not in bands.blank for row in order)
    for place, row in zip(places, order, strict=True):
        has_peak = bands.measured and np.isfinite(peaks[row])
        name = names[row] or (f"{word} {peaks[row]:.0f} nm" if has_peak else f"{word} {place:d}")
        rivals = tuple(c for c in guesses.get(row, Guess()).candidates if c not in {*names, *claimed})
        identities.append(
            Identity(row, name, rivals, colours.get(row, GREYS[0]), pairing.doubts.get(names[row] or "", ""))
        )
    return identities


def _listed_order(spectra: Array, names: Sequence[str | None], modality: Modality, bands: Bands) -> list[int]:
    """Stains as is customary, and others from blue to red, or without wavelengths in their bands' order."""
    rank: dict[Entry | None, int] = {entry: place for place, entry in enumerate(modality.customary_order)}
    peaks = bands.peaks(spectra)

    def place(row: int) -> tuple[int, float]:
        name, has_spectrum = names[row], spectra[row].any()
        entry = dye_in(name, modality) if name else None
        if name and name in bands.blank:
            nm = bands.blank[name][1]
        elif name and name in bands.names and not (bands.measured and has_spectrum):
            nm = bands.nm[bands.names.index(name)]
        else:
            nm = peaks[row] if has_spectrum else entry.peak_nm if entry else np.inf
        return rank.get(entry, len(rank)), nm

    return sorted(range(len(names)), key=place)
