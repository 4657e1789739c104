"""Options as people type them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dyesplit.catalogue import lookup
from dyesplit.errors import InputError
from dyesplit.io.faults import naming
from dyesplit.io.spectra import read_wavelengths
from dyesplit.io.table import read_text
from dyesplit.limits import MAX_BANDS, MAX_COMPONENTS

_NUMBER = r"\d+(?:\.\d*)?(?:e\+?\d+)?"
_TO = r"\s*(?:-|\N{EN DASH}|\.\.|to)\s*"


def parse_options(typed: Mapping[str, Any], modality: str) -> dict[str, Any]:
    """The keywords of `run_batch`, from the options that were typed in the command or in napari."""
    parsers: dict[str, Any] = {
        "controls": parse_controls,
        "bands": parse_bands,
        "wavelengths": parse_wavelengths,
        "region": parse_region,
        "offset": parse_level,
        "white": parse_level,
        "threshold": parse_thresholds,
        "format": parse_format,
    }
    given = {name: value for name, value in typed.items() if value not in (None, (), [])}
    dyes = given.pop("dyes", None)
    options = {name: parsers[name](value) if name in parsers else value for name, value in given.items()}
    return options | (parse_dyes(dyes, modality) if dyes else {})


def parse_dyes(given: Sequence[str], modality: str) -> dict[str, Any]:
    """`n_dyes` or `dyes`, from each use of the option. A name may come with its band, as in DAPI=0."""
    text = ",".join(given).strip()
    if re.fullmatch(r"[-+]?\d*[.]?\d+", text):
        if not text.isdigit():
            raise InputError(f"--dyes {text} is no count; give a whole number, or names")
        return {"n_dyes": int(text)}
    _refuse_cut_short("--dyes", text)
    names = [name.strip() for name in re.split("[,;]", text) if name.strip()]
    if (
        len(names) == 1
        and not lookup(text, modality)
        and all(lookup(word, modality) for word in text.split())
    ):
        names = text.split()
    if any(name.isdigit() and int(name) <= MAX_COMPONENTS for name in names):
        raise InputError(f"--dyes {text} is neither one count nor only names; give one or the other")
    return {"dyes": names}


def parse_controls(given: Sequence[str]) -> dict[str, list[Path]]:
    """Each name's images, in the order given."""
    controls: dict[str, list[Path]] = {}
    for text in given:
        name, _, path = (part.strip() for part in text.partition("="))
        if not name or not path:
            raise InputError(f"--control {text!r} must be NAME=IMAGE, such as DAPI=dapi.tif")
        controls.setdefault(name, []).append(Path(path))
    return controls


def parse_bands(text: str) -> list[int]:
    """Numbers, and ranges that include both ends."""
    bands: list[int] = []
    for item in _items("--bands", text):
        found = re.fullmatch(r"(\d+)(?:-(\d+))?", item)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < MAX_BANDS:
            raise InputError(f"--bands {text!r}: {item!r} is no band or range; count from 0, as in 0,1,6-9")
        bands += range(int(found[1]), int(found[2] or found[1]) + 1)
    return bands


def parse_wavelengths(text: str) -> list[float]:
    """Centres, a filter's two edges, first-last:step, a file of these, or a table with a column of them."""
    if os.path.isfile(text):  # noqa: PTH113 (Path raises on a list too long to be a name)
        path = Path(text)
        with naming(path):
            text = read_text(path)
            if re.search("(?i)[a-z]{3}|^nm[,;\t]", text):  # a header
                return read_wavelengths(path)
    items = _items("--wavelengths", text.lower().replace("nm", " ").strip())
    wavelengths = []
    for item in items:
        is_numeric = re.fullmatch(rf"{_NUMBER}([-:]{_NUMBER}){{0,2}}", item)
        numbers = [float(number) for number in re.split("[-:]", item)] if is_numeric else []
        if len(numbers) == 1 or (len(numbers) == 2 and items[1:]):
            wavelengths.append(sum(numbers) / len(numbers))
        elif len(numbers) == 3 and (steps := _stepped(numbers)):
            wavelengths += steps
        else:
            raise InputError(
                f"--wavelengths: cannot read {item[:60]!r}; give 525,542,579 or 420-720:10 or a file"
            )
    return wavelengths


def _stepped(numbers: list[float]) -> list[float]:
    """From first to last inclusive. The step is the least number: Python puts it last, MATLAB second."""
    step = min(numbers)
    numbers.remove(step)
    first, last = numbers
    if not abs(last - first) < MAX_BANDS * step:
        return []
    count = int(abs(last - first) / step + 1e-6) + 1
    return [first + math.copysign(step, last - first) * index for index in range(count)]


def parse_region(text: str) -> list[float]:
    """x, y, width and height."""
    items = _items("--region", text)
    if len(items) != 4 or not all(re.fullmatch(rf"-?{_NUMBER}", item) for item in items):
        raise InputError(f"--region {text!r} must be X,Y,WIDTH,HEIGHT in pixels, such as 1000,500,2048,2048")
    return list(map(float, items))


def parse_level(text: str) -> float | list[float] | Path:
    """One number, one per band, or else an image's path."""
    try:
        numbers = [float(item) for item in re.split(r"[\s,;]+", text.strip())]
    except ValueError:
        return Path(text)
    return numbers if numbers[1:] else numbers[0]


def parse_thresholds(given: Sequence[str]) -> list[float] | dict[str, list[float]]:
    """Levels for every component, or for each name, as in DAPI=50,GFP=20 or DAB=0.2,0.4,0.6."""
    levels: dict[str, list[float]] = {}
    name = ""
    for item in ",".join(given).split(","):
        named, equals, number = (part.strip() for part in item.rpartition("="))
        name = named if equals else name
        if not re.fullmatch(rf"{_NUMBER}|\.\d+", number) or (equals and (name in levels or "" in levels)):
            raise InputError(f"--threshold: cannot use {item!r}; give LEVEL, or NAME=LEVEL once for each dye")
        levels.setdefault(name, []).append(float(number))
    return levels.get("", levels)


def parse_format(text: str) -> str:
    """Any of tif, TIFF, ome-tiff, .zarr and the like."""
    found = re.fullmatch(r"\.?(?:ome[-._ ]?)?(tif|zarr)f?", text.strip().lower())
    return f"ome.{found[1]}" if found else text


def refuse_spilled_lists(images: Sequence[Path], modality: str) -> None:
    """Running with only the first of `--dyes AF488 AF555` would give a wrong result."""
    for text in map(str, images):
        is_item = re.fullmatch(r"[\d.,;:-]+(nm)?|[^/\\]+=\d+", text) or lookup(text, modality)
        if is_item and not Path(text).exists():
            raise InputError(f"{text} is no file; write an option's list with commas only, or in quotes")


def _items(option: str, text: str) -> list[str]:
    _refuse_cut_short(option, text)
    return re.split(r"[\s,;]+", re.sub(rf"(?<=\d){_TO}(?=\d)", "-", text.strip("[]() \n")))


def _refuse_cut_short(option: str, text: str) -> None:
    """Without quotes, the shell takes the rest of a list for images."""
    if not text.strip() or text.endswith(","):
        raise InputError(f"{option} {text[-60:]!r} is cut short; put a list that has spaces in quotes")
