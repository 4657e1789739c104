"""Which stains an image has, and which of them each spot shows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dyesplit import catalogue
from dyesplit.errors import InputError
from dyesplit.normalize.tissue import Tissue, past
from dyesplit.vocabulary import Array

Dyes: TypeAlias = "str | Iterable[str] | Mapping[str, ArrayLike | None]"

# These tint all tissue, nuclei included, so that no spot shows them or their partner alone.
BACKGROUND_STAINS = frozenset({"eosin", "PAS"})
# How dark these are is the finding, and no fault of the staining.
MARKERS = frozenset({"DAB", "AEC", "fast red", "fast blue", "Prussian blue", "Oil Red O", "melanin"})

MOST_STAINS = 3
LEAST_DEGREES = 5.0  # between two stains
HUE_SPREAD = 0.11  # of one stain, between spots and laboratories
FOREIGN_HUE = 0.2  # distance from every mixture of the stains, at which a spot is ink or pigment
# These are shares of the way from a background stain's hue to its partner's.
LONE_SPREAD = 0.04  # the deviation below which an image holds only one of the two
SPLIT_RANGE = 0.3, 0.75  # an image of one hue below this is the background stain; any above, its partner
UNTINTED_PLACE = 0.65, 0.75  # an image's mean: from surely having the background stain to lacking it
INK_PLACE = 0.95, 1.15  # where the background stain tints everything, a spot so far from it is ink

_PARTNERS = {"hematoxylin": "DAB", "eosin": "hematoxylin", "DAB": "hematoxylin"}


@dataclass(frozen=True, eq=False)
class Stains:
    """One to three stains. Colours are densities of length 1."""

    names: tuple[str, ...]
    colours: Array  # (stain, 3): the usual one of each
    other_colours: Array  # (n, 3): what else has been published for any of them

    @property
    def is_marker(self) -> Array:
        return np.array([name in MARKERS for name in self.names])

    @property
    def overlapping(self) -> list[int]:
        """The rows of a background stain and of the stain that it overlies, or none."""
        backgrounds = [row for row, name in enumerate(self.names) if name in BACKGROUND_STAINS]
        others = [row for row, name in enumerate(self.names) if name not in BACKGROUND_STAINS | MARKERS]
        return [backgrounds[0], others[0]] if backgrounds and others else []

    def shares(self, tissue: Tissue) -> tuple[Array, Array]:
        """How far each spot belongs to each stain, (stain, spot); and its weight as stained tissue.

        A spot goes to the stain of the nearest hue. Eosin on one scanner has the hue of nuclei on another,
        though, so a background stain and its partner are split at the image's own mean hue.
        """
        hues = _hues(self.colours)
        weight = tissue.weight * (1 - past(self._distance(tissue.hue), FOREIGN_HUE))
        nearness = (hues @ tissue.hue - np.square(hues).sum(axis=1, keepdims=True) / 2) / HUE_SPREAD**2
        shares = np.exp((nearness - nearness.max(axis=0)).clip(-20))
        shares /= shares.sum(axis=0)
        if pair := self.overlapping:
            background, partner = pair
            both, axis = shares[background] + shares[partner], hues[partner] - hues[background]
            length = float(axis @ axis)
            place = (axis @ tissue.hue - axis @ hues[background]) / length
            is_tinted = np.interp(_split(place, weight * both), UNTINTED_PLACE, (1, 0))
            weight = weight * (1 - is_tinted * both * np.interp(place, INK_PLACE, (0, 1)))
            split = _split(place, weight * both)
            shares[partner] = both * (1 + np.tanh((place - split) * (length / HUE_SPREAD**2 / 2))) / 2
            shares[background] = both - shares[partner]
        return shares, weight

    def _distance(self, hue: Array) -> Array:
        """From each of (3, spot) hues to the nearest mixture of two of the stains' known colours."""
        known = _hues(np.vstack([self.colours, self.other_colours]))
        starts, ends = known[np.array(list(combinations(range(len(known)), 2)) or [(0, 0)]).T]
        axes = ends - starts
        lengths = np.square(axes).sum(axis=1, keepdims=True) + np.float32(1e-9)
        along = axes @ hue - (axes * starts).sum(axis=1, keepdims=True)
        share = (along / lengths).clip(0, 1)
        squares = np.square(starts).sum(axis=1, keepdims=True) - 2 * starts @ hue
        squares += share * (share * lengths - 2 * along)
        return np.asarray(np.sqrt((squares.min(axis=0) + np.square(hue).sum(axis=0)).clip(0)))


def _hues(colours: Array) -> Array:
    return np.asarray(colours / colours.sum(axis=1, keepdims=True), np.float32)


def _split(place: Array, weight: Array) -> float:
    """The mean place, unless the image shows only one of the stains, which then gets all its spots."""
    weight = weight / (weight.sum() + 1e-9)
    mean = weight @ place
    is_mixed = past(np.sqrt(weight @ np.square(place - mean)), LONE_SPREAD)
    return float(min(is_mixed * mean + (1 - is_mixed) * max(mean, SPLIT_RANGE[0]), SPLIT_RANGE[1]))


def stains_named(dyes: Dyes) -> Stains:
    """From a set's name, stains' names, or a mapping that may give each name its own colour."""
    if isinstance(dyes, str):
        dyes = [name.strip() for name in dyes.split(",") if name.strip()]
    names = list(dyes) if isinstance(dyes, Iterable) else [dyes]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"dyes is {dyes!r:.60}; give the stains' names, such as 'H&E'")
    given = dyes if isinstance(dyes, Mapping) else {}
    stains = [_stain(name, given.get(name)) for name in catalogue.expand_names(names, "brightfield")]
    if not 1 <= len(stains) <= MOST_STAINS:
        raise InputError(f"{len(stains)} stains are named, and RGB holds 1 to 3; name those that show most")
    for (name, colour), (other, its_colour) in combinations(stains, 2):
        if colour @ its_colour > np.cos(np.radians(LEAST_DEGREES)):
            raise InputError(f"{name} and {other} have the same colour; name only one of them")
    entries = (catalogue.lookup(name, "brightfield") for name, _ in stains)
    others = [
        each for entry in entries if isinstance(entry, catalogue.Stain) for each in entry.rgb_vectors[1:]
    ]
    return Stains(
        tuple(name for name, _ in stains),
        np.array([colour for _, colour in stains]),
        np.reshape(others, (-1, 3)),
    )


def stains_found(images: Sequence[Any]) -> Stains:
    """Those that `dyesplit.fit` finds in (3, y, x) images. A lone stain gets its usual partner."""
    from dyesplit.api.fitting import fit

    model = fit(list(images), "brightfield", band_axis=0)
    found = {
        name: None if catalogue.lookup(name, "brightfield") else spectrum.clip(0)
        for name, kind, present, spectrum in zip(
            model.names, model.kinds, model.present, model.spectra, strict=True
        )
        if kind == "dye" and present
    }
    if not found:
        raise InputError("no stain was found in the target; choose another, or name its stains (dyes)")
    if len(found) == 1 and (partner := _PARTNERS.get(*found)):
        return stains_named([*found, partner])
    return stains_named(found)


def _stain(name: str, given: ArrayLike | None) -> tuple[str, Array]:
    entry = catalogue.lookup(name, "brightfield")
    if entry is None and given is None:
        nearest = catalogue.nearest_spelling(name, "brightfield")
        remedy = f"did you mean {nearest}?" if nearest else "give its colour, as in {name: (0.3, 0.6, 0.7)}"
        raise InputError(f"the catalogue has no stain {name!r}; {remedy}")
    try:
        colour = catalogue.as_seen([entry], None)[0] if entry and given is None else np.array(given, float)
    except (TypeError, ValueError):
        colour = np.empty(0)
    if colour.shape != (3,) or not (colour.min() >= 0 and 0 < colour.max() < np.inf):
        raise InputError(f"{name} has the colour {given!r:.60}; give its densities in red, green and blue")
    return entry.name if entry else name, colour / np.linalg.norm(colour)
