"""Crosstalk tables: a name for each dye and each band, with either along the rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.labels import is_generic
from dyesplit.io.spectra import is_bare_square
from dyesplit.io.table import Grid, read_columns, read_grid
from dyesplit.vocabulary import Array

_NUMBERED = re.compile(
    r"(?:(?:band|ch(?:annel)?|c|det(?:ector)?|fl)[ _#-]*)?(\d{1,2}|(?<=band )\d+)(?:-[ahw]|\s*\((.*)\))?",
    re.I,
)
_NANOMETRES = re.compile(r"(\d{3,4}(?:\.\d+)?)\s*(?:nm)?", re.I)
_BAND_WORD = re.compile(r"(?<![a-z])(band|channel|detector|filter)s?(?![a-z])|-[AHW]$", re.I)
_DYE_WORD = re.compile(r"(?<![a-z])(dye|fluor(ophore|ochrome)?|stain|component|marker)s?(?![a-z])", re.I)
_TOTAL = re.compile(r"(grand )?totals?|sum", re.I)
_SAME_BAND_NM = 2.0
_LEAST_LEAK = -0.05  # of a dye's own band; a measured leak may be a little below zero


class Bands(NamedTuple):
    """What is known of an image's bands."""

    size: int
    names: Sequence[str] | None
    wavelengths: Array | None


def read_crosstalk(path: Path, bands: Bands) -> dict[str, Array] | None:
    """Each dye's spectrum, from a table with names on its rows. None if it is a table of another kind."""
    if grid := read_grid(path):
        return crosstalk_spectra(grid, bands)
    if is_bare_square(read_columns(path)):
        raise InputError(
            "a square table without names on both its rows and its columns is ambiguous, since either "
            "could be the dyes; name the dyes along one side, and band 0, band 1, ... along the other"
        )
    return None


def crosstalk_spectra(grid: Grid, bands: Bands) -> dict[str, Array]:
    """Each dye's spectrum in the image's order of bands, peaking at 1. A dye with no values is left out."""
    grid = _without_totals(grid)
    dyes, labels, cells = grid.rows, grid.columns, grid.values
    if _has_bands_on_rows(grid, bands):
        dyes, labels, cells = labels, dyes, cells.T
    values = np.nan_to_num(cells)
    if len({dye.casefold() for dye in dyes}) < len(dyes) or not all(dyes):
        raise InputError("a dye's name in the crosstalk table is empty or repeated; give each its own")
    if len(dyes) == len(labels) and values.any() and not values.diagonal().any() and dyes == labels:
        raise InputError("the crosstalk table's diagonal is empty; give each dye 100 in its own band")
    is_own = values == (100 if (values == 100).any() else 1)
    lacks_own = np.isnan(cells).any(axis=1) & values.any(axis=1) & ~is_own.any(axis=1) & is_own.any()
    if lacks_own.any():
        raise InputError(f"{dyes[lacks_own.argmax()]} has no value for its own band; fill in its empty cell")
    values = values[:, np.argsort(_positions(labels, bands))]
    spectra = {dye: row / row.max() for dye, row in zip(dyes, values, strict=True) if row.max() > 0}
    if not spectra or min(map(min, spectra.values())) < _LEAST_LEAK:
        raise InputError("the table has negative or no crosstalk; give the spillover matrix, not its inverse")
    return {dye: row.clip(0) for dye, row in spectra.items()}


def _without_totals(grid: Grid) -> Grid:
    """Without the sums that a spreadsheet's user may have added."""
    rows, columns = ([not _TOTAL.fullmatch(name) for name in side] for side in (grid.rows, grid.columns))
    names = list(compress(grid.rows, rows)), list(compress(grid.columns, columns))
    return Grid(grid.corner, *names, grid.values[np.ix_(rows, columns)])


def _has_bands_on_rows(grid: Grid, bands: Bands) -> bool:
    sides = grid.rows, grid.columns
    if bands.size not in map(len, sides):
        raise InputError(
            f"the crosstalk table is {len(grid.rows)} by {len(grid.columns)} and the image has "
            f"{bands.size} bands; give a value for each dye in each band"
        )
    named = [[band is not None for band in _by_name(side, bands)] for side in sides]
    for rows, columns in (
        [len(side) == bands.size for side in sides],
        [all(map(_is_band_label, side)) for side in sides],
        map(any, named),
        [all(map(is_generic, side)) for side in sides],
    ):
        if rows != columns:
            return rows
    # These must agree, since a spreadsheet that transposes a table leaves its top left cell as it is.
    corner = re.split(r"[\\/]", grid.corner)[0]
    hints = map(all, named), [bool(word.search(corner)) for word in (_BAND_WORD, _DYE_WORD)]
    if len(answers := {rows for rows, columns in hints if rows != columns}) == 1:
        return answers.pop()
    if grid.rows == grid.columns and np.allclose(grid.values, grid.values.T, equal_nan=True):
        return False
    raise InputError(
        "the crosstalk table is ambiguous, since either side could name the bands; "
        "call them band 0, band 1, ..., or write what the rows are, dye or band, in the top left cell"
    )


def _is_band_label(label: str) -> bool:
    return bool(_NUMBERED.fullmatch(label) or _NANOMETRES.fullmatch(label) or _BAND_WORD.search(label))


def _by_name(labels: Sequence[str], bands: Bands) -> list[int | None]:
    """The band that each label names, as in "DAPI", "DAPI-A" or "band 0 (DAPI)"."""
    names = [name.casefold() for name in bands.names or ()]

    def find(label: str) -> int | None:
        numbered = _NUMBERED.fullmatch(label)
        forms = label, (numbered and numbered[2]) or _BAND_WORD.sub("", label).strip()
        return next((names.index(form) for form in map(str.casefold, forms) if names.count(form) == 1), None)

    return list(map(find, labels))


def _positions(labels: Sequence[str], bands: Bands) -> list[int]:
    """Each label's band: by name, by wavelength, by number, or else by its place in the table."""
    in_order, named = list(range(bands.size)), _by_name(labels, bands)
    found = [band for band in named if band is not None]
    if sorted(found) == in_order:
        return found
    if any(band not in (None, place) for place, band in enumerate(named)):
        raise InputError(
            f"the table's bands are {', '.join(labels)} and the image's {', '.join(bands.names or ())}; "
            "give them the same names"
        )
    nm = [float(match[1]) for match in map(_NANOMETRES.fullmatch, labels) if match]
    if len(nm) == bands.size and bands.wavelengths is not None and np.isfinite(bands.wavelengths).all():
        gaps = abs(np.subtract.outer(nm, bands.wavelengths))
        for order in (in_order, gaps.argmin(axis=1).tolist()):
            if sorted(order) == in_order and gaps[in_order, order].max() <= _SAME_BAND_NM:
                return order
        raise InputError("the table's wavelengths are not the image's; use it with the bands it was made for")
    numbers = [int(match[1]) for match in map(_NUMBERED.fullmatch, labels) if match]
    return np.argsort(np.argsort(numbers)).tolist() if len(set(numbers)) == bands.size else in_order
