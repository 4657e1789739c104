"""Stain vectors from QuPath's scripts, data files and projects."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io.faults import decoding, naming
from dyesplit.io.images import image_name
from dyesplit.io.table import read_text

SUFFIXES = (".groovy", ".qpdata", ".qpproj")
PROJECT = "project.qpproj"

_HEAD_BYTES = 2**22  # of a data file, in which the stains come before the history and the objects
_STRING = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)\*/")
_CALL = re.compile(rf"setColorDeconvolutionStains\s*\(((?:{_STRING}|[^)'\"])*)\)")
_MAP_ENTRY = re.compile(rf"({_STRING}|\w+)\s*:\s*\[([^\[\]]*)\]")
# Java writes a string as "t", two bytes of length, and the text. The history's copies begin otherwise.
_STORED = re.compile(rb'(?s)t..(\{"Name" : ".*?"Background" : "[^"]*"\})')


class QuPathStains(NamedTuple):
    vectors: tuple[tuple[str, tuple[float, ...]], ...]  # each stain's name, and its red, green and blue
    background: tuple[float, ...]


def read_qupath_stains(path: Path, images: Collection[str] = ()) -> QuPathStains:
    """The stains that a script sets last, that a data file holds, or that a project has for these images.

    `images` are names without a format's ending. If the project lacks one, all its own must agree.
    """
    path = path / PROJECT if path.is_dir() else path
    with naming(path):
        if path.suffix.lower() == ".qpproj":
            return _of_project(path, {name.casefold() for name in images})
        found = _of_data_file(path) if path.suffix.lower() == ".qpdata" else _of_script(read_text(path))
        if found is None:
            raise InputError(
                "it has no stain vectors; in QuPath, set a brightfield image type and save the image, "
                "or use Workflow > Create script"
            )
        return found


def _of_project(path: Path, wanted: set[str]) -> QuPathStains:
    with decoding(KeyError, TypeError, UnicodeDecodeError):
        entries = [
            (int(each["entryID"]), each["imageName"]) for each in json.loads(path.read_bytes())["images"]
        ]
    found = []
    for number, title in entries:
        file = path.parent / "data" / str(number) / "data.qpdata"
        if file.is_file() and (stains := _of_data_file(file)):
            # Bio-Formats' images are called "slide.ndpi - Series 1" and the like.
            name = image_name(Path(re.sub(r"(\.[A-Za-z]\w*) - .*", r"\1", str(title))))
            found.append((name.casefold(), title, file, stains))
    if wanted and wanted <= {name for name, *_ in found}:
        found = [entry for entry in found if entry[0] in wanted]
    if not found:
        raise InputError("none of its images has saved stain vectors; set them in QuPath and save the image")
    (_, first, file, stains), *others = found
    for _, title, _, other in others:
        if not _are_alike(stains, other):
            raise InputError(
                f"{first} and {title} have different stain vectors; give each of the project's images its "
                f"own (each, --each), or choose one image's, such as {file}"
            )
    return stains


def _are_alike(first: QuPathStains, second: QuPathStains) -> bool:
    """To the five decimals of a script, from which some of a project's images may have been set."""
    ours, theirs = dict(first.vectors), dict(second.vectors)
    return list(ours) == list(theirs) and np.allclose([*ours.values()], [*theirs.values()], 0, 1e-4)


def _of_data_file(path: Path) -> QuPathStains | None:
    with path.open("rb") as file:
        found = _STORED.search(file.read(_HEAD_BYTES))
    return _from_fields(found[1].decode(errors="replace")) if found else None


def _of_script(text: str) -> QuPathStains | None:
    calls = _CALL.findall(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text))
    if not calls:
        return None
    if re.fullmatch(_STRING, arguments := calls[-1].strip()):
        return _from_fields(_unquoted(arguments))
    entries = [(_unquoted(name), _numbers(values)) for name, values in _MAP_ENTRY.findall(arguments)]
    vectors = tuple(entry for entry in entries if entry[0] != "Background")
    return _checked(vectors, dict(entries).get("Background", ()))


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] in "'\"" else text


def _from_fields(text: str) -> QuPathStains:
    """From the JSON that setColorDeconvolutionStains takes."""
    with decoding(KeyError, TypeError, AttributeError):
        fields = json.loads(text)
        numbers = [n for n in (1, 2, 3) if f"Stain {n}" in fields]
        vectors = tuple((str(fields[f"Stain {n}"]), _numbers(fields[f"Values {n}"])) for n in numbers)
        return _checked(vectors, _numbers(fields["Background"]))


def _numbers(text: str) -> tuple[float, ...]:
    """None if any is not a plain number."""
    try:
        return tuple(map(float, re.findall(r"[^\s,\[\]]+", text)))
    except ValueError:
        return ()


def _checked(
    vectors: tuple[tuple[str, tuple[float, ...]], ...], background: tuple[float, ...]
) -> QuPathStains:
    rows = [*(vector for _, vector in vectors), background]
    if len(vectors) not in (2, 3) or any(len(row) != 3 or not np.isfinite(row).all() for row in rows):
        raise InputError(
            "its stains are not two or three vectors and a background, of three plain numbers each; "
            "give the line that QuPath's Workflow > Create script writes"
        )
    return QuPathStains(vectors, background)
