"""Tables for spreadsheets."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dyesplit.io.write.files import atomic

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_table(path: str | Path, rows: Iterable[Iterable[object]], *, are_cells: bool = False) -> None:
    """Write rows as CSV. None and NaN are empty cells, and no text can run as a formula.

    If the values `are_cells`, they have been through `cell` already.
    """
    with atomic(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows(rows if are_cells else (map(cell, row) for row in rows))


def write_spectra(path: str | Path, spectra: xr.DataArray) -> None:
    """Write (component, band) spectra with a row per band and a column per component."""
    known = [name for name in ("wavelength", "excitation") if name in spectra.coords]
    header = ["band", *(f"{name}_nm" for name in known), *spectra["component"].values.tolist()]
    columns = [*(spectra[name].values.tolist() for name in known), *spectra.values.tolist()]
    write_table(path, [header, *zip(range(spectra.sizes["band"]), *columns, strict=True)])


def write_crosstalk(path: str | Path, crosstalk: pd.DataFrame) -> None:
    """Write a dye by band table. Each band's header says that it is one, even once it is transposed."""
    header = [
        f"band {band}" if label == f"band {band}" else f"band {band} ({label})"
        for band, label in enumerate(crosstalk.columns)
    ]
    write_table(path, [["crosstalk (%)", *header], *crosstalk.round(4).itertuples()])


def as_typed(text: str) -> str:
    """A cell's text without the apostrophe that `cell` may have put before it."""
    return text[1:] if cell(text[1:]) == text else text


def cell(value: object) -> object:
    """A value as a table holds it."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
