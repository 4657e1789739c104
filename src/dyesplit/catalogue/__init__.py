"""Common dyes and stains, the ways people spell them, and how an instrument's bands see them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import TypeAlias

import numpy as np

from dyesplit.catalogue.entries import GRID_NM, Fluorophore, Stain, StainSet
from dyesplit.vocabulary import Array

__all__ = [
    "ENTRIES",
    "FLUOROPHORES",
    "GRID_NM",
    "STAINS",
    "STAIN_SETS",
    "USUAL_FLUOROPHORES",
    "USUAL_STAINS",
    "Entry",
    "Fluorophore",
    "Stain",
    "as_seen",
    "band_filters",
    "dye_in",
    "expand_names",
    "lookup",
    "nearest_spelling",
]

Entry: TypeAlias = Fluorophore | Stain


def _rows(table: str) -> list[list[str]]:
    return list(csv.reader((files(__name__) / table).read_text("utf-8").splitlines()))[1:]


def _items(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, cell.split(";")))


def _vectors(cell: str) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(map(float, vector.split())) for vector in _items(cell))


def _fluorophore(name: str, use: str, *cells: str) -> Fluorophore:
    *figures, _origin, excitation, spellings = cells
    rise_10, rise_50, peak, fall_50, fall_10 = map(float, figures)
    excited, common, rare = tuple(map(float, excitation.split())), use == "common", use == "rare"
    return Fluorophore(
        name, _items(spellings), common, rise_10, rise_50, peak, fall_50, fall_10, excited, rare
    )


FLUOROPHORES = tuple(_fluorophore(*row) for row in _rows("fluorophores.csv"))
STAINS = tuple(
    Stain(
        name,
        _items(spellings),
        _vectors(rgb),
        float(rise),
        float(peak),
        float(fall),
        float(blue),
        float(red),
        use == "rare",
        float(density),
    )
    for name, use, rgb, _origin, density, rise, peak, fall, blue, red, spellings in _rows("stains.csv")
)
STAIN_SETS = tuple(
    StainSet(name, _items(spellings), _items(stains), float(rarity))
    for name, stains, rarity, spellings in _rows("stain_sets.csv")
)
USUAL_FLUOROPHORES = tuple(dye for dye in FLUOROPHORES if not dye.rare)
USUAL_STAINS = tuple(stain for stain in STAINS if not stain.rare)
ENTRIES: dict[str, tuple[Entry, ...]] = {"fluorescence": FLUOROPHORES, "brightfield": STAINS}
_SETS = {"fluorescence": (), "brightfield": STAIN_SETS}
_FILLER = re.compile(r"\b(and|plus|stain(ing)?|dye)\b|[\W_]")
_ALEXA = re.compile("^alexa(fluor|flour)?")
_SHORT_KEY = 4  # characters: up to here, one wrong letter gives another word, as GFAP and EGFR are to GFP
_LONGEST_NAME = 6  # words


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    """What is left of a name without its case, punctuation and customary variations."""
    key = _FILLER.sub("", name.casefold())
    return _ALEXA.sub("af", key).replace("haem", "hem").replace("cyanine", "cy")


@cache
def _index(modality: str) -> dict[str, Entry]:
    return {
        _key(spelling): entry for entry in ENTRIES[modality] for spelling in (entry.name, *entry.spellings)
    }


@cache
def _set_index(modality: str) -> dict[str, StainSet]:
    return {_key(spelling): each for each in _SETS[modality] for spelling in (each.name, *each.spellings)}


def lookup(name: str, modality: str) -> Entry | None:
    """The entry that a name stands for, however it is spelt.

    Parameters
    ----------
    name : str
        Case, spaces and punctuation do not matter.
    modality : {"fluorescence", "brightfield"}
        Whether to look among the fluorophores or the stains.

    Returns
    -------
    Fluorophore, Stain or None
        None if the catalogue lacks it.

    Examples
    --------
    >>> from dyesplit import catalogue
    >>> catalogue.lookup("af488", "fluorescence").name
    'Alexa Fluor 488'
    """
    return _index(modality).get(_key(name))


def nearest_spelling(name: str, modality: str) -> str | None:
    """The dye or stain set that a name may be a slip for.

    Parameters
    ----------
    name : str
        As it was typed.
    modality : {"fluorescence", "brightfield"}
        Whether to look among the fluorophores or the stains.

    Returns
    -------
    str or None
        The catalogue's name for it. None if nothing is so close, as for the name of a marker.

    Examples
    --------
    >>> from dyesplit import catalogue
    >>> [catalogue.nearest_spelling(name, "fluorescence") for name in ("mChery", "CD3")]
    ['mCherry', None]
    """
    from difflib import SequenceMatcher

    typed = _key(name) if lookup(name, modality) else _FILLER.sub("", name.casefold())
    if re.match(r"cd\d", typed):  # CD350 is an antigen, however like CF350
        return None
    best, nearest = 0.0, None
    known: dict[str, Entry | StainSet] = {**_index(modality), **_set_index(modality)}
    for short, long in (("af", "alexa"), ("af", "alexafluor"), ("hem", "haem")):  # a slip can be in these too
        known |= {long + key.removeprefix(short): known[key] for key in known if key.startswith(short)}
    for key, entry in known.items():  # the better known come first, and win ties
        is_short = min(len(key), len(typed)) <= _SHORT_KEY
        if abs(len(key) - len(typed)) > 1 + len(typed) // 10 or (is_short and set(key) != set(typed)):
            continue
        likeness = SequenceMatcher(None, typed, key).ratio()
        if likeness >= (0.75 if is_short else 0.8) and likeness > best:
            best, nearest = likeness, entry.name
    return nearest


def dye_in(label: str, modality: str) -> Entry | None:
    """The one dye that a channel's label mentions.

    Parameters
    ----------
    label : str
        Such as "CD3 (Opal 570)" or "DAPI-T1". Only whole words count, and the longest name wins, so
        "CD4 PE-Cy7" mentions one dye.
    modality : {"fluorescence", "brightfield"}
        Whether to look among the fluorophores or the stains.

    Returns
    -------
    Fluorophore, Stain or None
        None if it mentions no catalogued dye, or several.

    Examples
    --------
    >>> from dyesplit import catalogue
    >>> catalogue.dye_in("CD3 (Opal 570)", "fluorescence").name
    'Opal 570'
    >>> catalogue.dye_in("anti-GFP AF647", "fluorescence") is None
    True
    """
    if whole := lookup(label, modality):
        return whole
    words, found, start = re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+", label), set(), 0
    while start < len(words):
        for end in range(min(len(words), start + _LONGEST_NAME), start, -1):
            key = _key(" ".join(words[start:end]))
            if len(key) > 1 and key in _index(modality):  # the E of E-cadherin is no eosin
                found.add(_index(modality)[key])
                break
        start = end
    return found.pop() if len(found) == 1 else None


def expand_names(names: Iterable[str], modality: str) -> tuple[str, ...]:
    """Replace each stain set by those of its stains that are not named already.

    Parameters
    ----------
    names : iterable of str
        Names of dyes, stains or sets.
    modality : {"fluorescence", "brightfield"}
        Whether to look among the fluorophores or the stains.

    Returns
    -------
    tuple of str
        Other names stay as they were typed.

    Examples
    --------
    >>> from dyesplit import catalogue
    >>> catalogue.expand_names(["H&E", "DAB"], "brightfield")
    ('hematoxylin', 'eosin', 'DAB')
    """
    names = tuple(names)
    named = {entry.name for name in names if (entry := lookup(name, modality))}
    expanded = []
    for name in names:
        stains = each.stains if (each := _set_index(modality).get(_key(name))) else ()
        expanded += [stain for stain in stains if stain not in named] if stains else [name]
        named.update(stains)
    return tuple(expanded)


def band_filters(wavelengths: Array) -> Array:
    """Weights that average a curve on `GRID_NM` over each band.

    Parameters
    ----------
    wavelengths : ndarray of shape (band,)
        The bands' centres in nm. Each is taken to be as wide as their usual spacing, from 2 to 30 nm.

    Returns
    -------
    ndarray of shape (band, len(GRID_NM))
        The row of a band within the grid sums to 1.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit import catalogue
    >>> catalogue.band_filters(np.array([500, 520])).sum(axis=1).round(6).tolist()
    [1.0, 1.0]
    """
    steps = np.diff(np.unique(wavelengths))
    width = np.clip(np.median(steps), 2, 30) if steps.size else 30
    return np.asarray((width / 2 + 0.5 - abs(GRID_NM - np.asarray(wavelengths)[:, None])).clip(0, 1) / width)


def as_seen(entries: Sequence[Entry], wavelengths: Array | None, is_rgb: bool = False) -> Array:
    """Catalogued spectra in an instrument's bands.

    Parameters
    ----------
    entries : sequence of Fluorophore or Stain
        As from `lookup`.
    wavelengths : ndarray of shape (band,), or None
        The bands' centres in nm. None stands for red, green and blue.
    is_rgb : bool
        Whether the bands are red, green and blue. The entries must then be stains, and give their usual
        vectors.

    Returns
    -------
    ndarray of shape (entry, band)
        Relative to each curve's own peak, so a dye outside the bands is near 0.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit import catalogue
    >>> fitc = catalogue.lookup("FITC", "fluorescence")
    >>> int(catalogue.as_seen([fitc], np.array([450, 520, 650])).argmax())
    1
    """
    if is_rgb or wavelengths is None:
        return np.array([entry.rgb for entry in entries if isinstance(entry, Stain)]).reshape(len(entries), 3)
    curves = np.array([entry.curve for entry in entries]).reshape(-1, GRID_NM.size)
    return np.asarray(curves @ band_filters(wavelengths).T)
