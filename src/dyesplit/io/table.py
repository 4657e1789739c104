"""Columns of numbers from delimited text, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import re
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.faults import decoding
from dyesplit.vocabulary import Array

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s?(%|nm)?", re.I)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_UNIT = re.compile(r"[(\[]?(nm|%|a\.?u\.?|counts|-)[)\]]?|", re.I)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


class Column(NamedTuple):
    header: str
    values: Array  # NaN where a cell is empty


class Grid(NamedTuple):
    """Numbers with a name for each row and each column."""

    corner: str  # the top left cell
    rows: list[str]
    columns: list[str]
    values: Array  # NaN where a cell is empty


def read_text(path: Path) -> str:
    """Text in any encoding that Excel or Notepad saves, with plain line ends."""
    from charset_normalizer import from_bytes

    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=np.inf)
    if not readings:
        raise InputError("it is not text in a known encoding; save it as CSV UTF-8")
    best = min(readings, key=lambda reading: reading.encoding == "cp1252")  # which any bytes pass for
    return re.sub(r"\r\n?", "\n", str(best))


def read_columns(path: Path) -> list[Column]:
    """The columns that hold numbers. Titles above the header, empty rows and footnotes are passed over."""
    rows = _read_rows(path)
    numeric = [line for line, row in rows.items() if _starts_with_number(row)]
    if len(numeric) < 2:
        raise InputError("it holds no table of numbers; give a header row, then a row per wavelength")
    above = [row for line, row in rows.items() if line < numeric[0]]
    while len(above) > 1 and all(map(_UNIT.fullmatch, above[-1])):
        above.pop()
    header = above[-1] if above else []
    body = {line: row for line, row in rows.items() if numeric[0] <= line <= numeric[-1] and row != header}
    _check_unambiguous(header, body)
    return [
        Column(_unescaped(title), np.array(list(map(_number, cells, body))))
        for title, *cells in zip_longest(header, *body.values(), fillvalue="")
        if any(map(_NUMBER.fullmatch, cells))
    ]


def read_grid(path: Path) -> Grid | None:
    """The table, if its rows start with names and not with numbers."""
    rows = _read_rows(path)
    named = [
        line
        for line, (name, *cells) in list(rows.items())[1:]
        if name and not _NUMBER.fullmatch(name) and _are_numbers(cells)
    ]
    if not named or len(named) < sum(map(_starts_with_number, list(rows.values())[1:])):
        return None
    header = [row for line, row in rows.items() if line < named[0]][-1]
    body = {line: row for line, row in rows.items() if named[0] <= line <= named[-1]}
    if len(header) == max(map(len, body.values())) - 1:  # as R writes it
        header = ["", *header]
    while len(header) > 1 and not header[-1]:
        header.pop()
    _check_unambiguous(header, {line: ["", *row[1:]] for line, row in body.items()})
    padded = {line: [*row, *[""] * len(header)][1 : len(header)] for line, row in body.items()}
    values = np.array([[_number(cell, line) for cell in row] for line, row in padded.items()])
    names = [_unescaped(row[0]) for row in body.values()]
    return Grid(header[0], names, list(map(_unescaped, header[1:])), values)


def _are_numbers(cells: list[str]) -> bool:
    """Half are enough, so that a row with a mistyped cell is reported and not taken for a title."""
    given = [cell for cell in cells if cell.lower() not in _MISSING]
    return 2 * sum(map(bool, map(_NUMBER.fullmatch, given))) >= len(given) > 0


def _unescaped(name: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return re.sub(r"^'(?=\s*[-=+@])", "", name)


def _read_rows(path: Path) -> dict[int, list[str]]:
    lines = read_text(path).splitlines()
    with decoding(csv.Error):
        return max((_split(lines, separator) for separator in "\t;|, "), key=_count_numbers)


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    lines = [line.strip() for line in lines] if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def _count_numbers(rows: dict[int, list[str]]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in chain(*rows.values()))


def _starts_with_number(row: list[str]) -> bool:
    return bool(_NUMBER.fullmatch(next((cell for cell in row if cell.lower() not in _MISSING), "")))


def _check_unambiguous(header: list[str], body: dict[int, list[str]]) -> None:
    for line, row in body.items():
        if len(header) > 1 and any(row[len(header) :]):
            raise InputError(
                f"line {line} has {len(row)} cells and the header {len(header)}; make them agree"
            )
    with_comma = [(line, cell) for line, row in body.items() for cell in row if "," in cell]
    if with_comma and all(_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        line, cell = with_comma[0]
        raise InputError(f"line {line} has {cell!r}, a decimal or thousands; write numbers as 1234.5")


def _number(cell: str, line: int) -> float:
    if cell.lower() in _MISSING:
        return np.nan
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"line {line} has {cell!r} where a number belongs; correct it, or leave it empty")
    value = float(cell.lower().rstrip("%nm").replace(",", ".").replace("\u2212", "-"))
    return value / 100 if cell.endswith("%") else value
