"""Tables for spreadsheets."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dyesplit.io.write.files import write_text

if TYPE_CHECKING:
    import xarray as xr

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_table(path: str | Path, rows: Iterable[Iterable[object]]) -> None:
    """Write rows as CSV. None and NaN are empty cells, and no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_text(path, text.getvalue())


def write_spectra(path: str | Path, spectra: xr.DataArray) -> None:
    """Write (component, band) spectra with a row per band and a column per component."""
    known = [name for name in ("wavelength", "excitation") if name in spectra.coords]
    header = ["band", *(f"{name}_nm" for name in known), *spectra["component"].values.tolist()]
    columns = [*(spectra[name].values.tolist() for name in known), *spectra.values.tolist()]
    write_table(path, [header, *zip(range(spectra.sizes["band"]), *columns, strict=True)])


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
