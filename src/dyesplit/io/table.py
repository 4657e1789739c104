"""Columns of numbers from delimited text, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import re
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dyesplit.errors import InputError
from dyesplit.vocabulary import Array

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)? ?(%|nm)?", re.I)
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_UNIT = re.compile(r"[(\[]?(nm|%|a\.?u\.?)[)\]]?|", re.I)


class Column(NamedTuple):
    header: str
    values: Array  # NaN where a cell is empty


def read_columns(path: Path) -> list[Column]:
    """The columns that hold numbers. Titles above the header, empty rows and footnotes are passed over."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text; save the table as CSV UTF-8") from error
    rows = max((_split(lines, separator) for separator in "\t;|, "), key=_tidiness)
    numeric = [line for line, row in rows.items() if _is_data(row)]
    if len(numeric) < 2:
        raise InputError("it holds no table of numbers; give a header row, then a row per wavelength")
    above = [row for line, row in rows.items() if line < numeric[0]]
    while len(above) > 1 and all(map(_UNIT.fullmatch, above[-1])):
        above.pop()
    header = above[-1] if above else []
    body = {line: row for line, row in rows.items() if numeric[0] <= line <= numeric[-1] and row != header}
    following = next((row for line, row in rows.items() if line > numeric[-1]), [])
    if following and _NUMBER.fullmatch(following[0]):
        body[min(line for line in rows if line > numeric[-1])] = following
    columns = []
    for title, *cells in zip_longest(header, *body.values(), fillvalue=""):
        if any(map(_NUMBER.fullmatch, cells)):
            values = np.array([_number(cell, line) for cell, line in zip(cells, body, strict=True)])
            columns.append(Column(re.sub(r"^'(?=\s*[-=+@])", "", title), values))
    return columns


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that hold anything, by line number."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    return {reader.line_num: cells for row in reader if any(cells := [cell.strip() for cell in row])}


def _tidiness(rows: dict[int, list[str]]) -> int:
    """The number of rows that a separator splits into numbers."""
    return sum(_is_data(row) for row in rows.values())


def _is_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell.lower() not in _MISSING]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
    return 0 < numbers == len(filled) or (numbers > 1 and bool(_NUMBER.fullmatch(filled[0])))


def _number(cell: str, line: int) -> float:
    if cell.lower() in _MISSING:
        return np.nan
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"line {line} has {cell!r} where a number belongs; correct it, or leave it empty")
    value = float(cell.lower().rstrip("%nm ").replace(",", ".").replace("\u2212", "-"))
    return value / 100 if cell.endswith("%") else value
