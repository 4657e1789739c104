"""Stain vectors that are fixed beforehand: the textbook's, or those of a QuPath file."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dyesplit.catalogue import Stain, expand_names, lookup, nearest_spelling
from dyesplit.errors import InputError
from dyesplit.io import qupath
from dyesplit.io.write.stain_vectors import UNUSED
from dyesplit.vocabulary import Array

# Ruifrok and Johnston (2001). They stand here so that no change to the catalogue can move them.
TEXTBOOK = {"hematoxylin": (0.65, 0.70, 0.29), "eosin": (0.07, 0.99, 0.11), "DAB": (0.27, 0.57, 0.78)}
QUPATH_DEFAULTS = TEXTBOOK | {"eosin": (0.2159, 0.8012, 0.5581)}
RESIDUAL = "residual"
RIGHT_ANGLE = 0.005  # the cosine within which a residual's vector leaves the stains' amounts alone
MOST_CONDITION = 1e3  # of the vectors; past it, one is a blend of the others


class FixedStains(NamedTuple):
    vectors: dict[str, Array]  # optical density in red, green and blue
    note: str  # where they are from


def is_qupath_file(stains: object) -> bool:
    """Whether `stains` is a path, and not names."""
    if isinstance(stains, str):
        return stains.lower().endswith(qupath.SUFFIXES) or Path(stains, qupath.PROJECT).is_file()
    return isinstance(stains, PathLike)


def fixed_stains(stains: str | Sequence[str] | PathLike[str], images: Collection[str] = ()) -> FixedStains:
    """From names or a QuPath file. `images` are the names of those whose stains a project is asked for."""
    if isinstance(stains, PathLike) or (isinstance(stains, str) and is_qupath_file(stains)):
        pairs, note = _from_qupath(Path(stains).expanduser(), images)
    else:
        pairs, note = _from_names(stains.split(",") if isinstance(stains, str) else stains)
    names, rows = [name for name, _ in pairs], np.array([vector for _, vector in pairs], float)
    if not 1 <= len(pairs) <= 3 or len(set(names)) < len(names):
        raise InputError(f"cannot fix the stains {', '.join(names)}; give one to three, each once")
    if (rows.max(axis=1) <= 0).any() or np.linalg.cond(_unit(rows)) > MOST_CONDITION:
        raise InputError(f"the vectors of {', '.join(names)} cannot be told apart; check them, or give fewer")
    return FixedStains(dict(zip(names, rows, strict=True)), note)


def _from_names(typed: Sequence[str]) -> tuple[list[tuple[str, Sequence[float]]], str]:
    names = [name.strip() for name in map(str, typed) if name.strip()]
    is_qupaths = bool(names) and names[0].casefold().startswith("qupath")
    if is_qupaths:
        names[0] = names[0][len("qupath") :].strip(" :-")
    pairs: list[tuple[str, Sequence[float]]] = []
    for name in expand_names(names, "brightfield"):
        if not isinstance(stain := lookup(name, "brightfield"), Stain):
            guess = nearest_spelling(name, "brightfield") or "H-DAB"
            raise InputError(
                f"no vector is known for the stain {name!r}; give a name such as {guess}, "
                f"or a QuPath file ({', '.join(qupath.SUFFIXES)})"
            )
        pairs.append(
            (stain.name, (QUPATH_DEFAULTS if is_qupaths else TEXTBOOK).get(stain.name, stain.rgb_vectors[0]))
        )
    return (
        pairs,
        f"The stain vectors are fixed, at {'the defaults of QuPath' if is_qupaths else 'standard values'}.",
    )


def _from_qupath(path: Path, images: Collection[str]) -> tuple[list[tuple[str, Sequence[float]]], str]:
    found = qupath.read_qupath_stains(path, images)
    pairs: list[tuple[str, Sequence[float]]] = []
    rows = np.array([vector for _, vector in found.vectors])
    cosines = np.abs(_unit(rows) @ _unit(rows).T - np.eye(len(rows))).max(axis=1)
    for (name, vector), cosine in zip(found.vectors, cosines, strict=True):
        is_filler = name.casefold() in (RESIDUAL, UNUSED.casefold())
        if is_filler and cosine > RIGHT_ANGLE:
            pairs.append((RESIDUAL, vector))
        elif not is_filler:
            stain = lookup(name, "brightfield")
            pairs.append((stain.name if stain and stain.name in TEXTBOOK else name, vector))
    background = ",".join(f"{value:g}" for value in found.background)
    return pairs, (
        f"The stain vectors are fixed, at those of {path.name}. Its background is not taken over; "
        f"to use it, give white (--white {background})."
    )


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30))
