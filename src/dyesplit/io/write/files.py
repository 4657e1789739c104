"""Putting a file or folder in place in one step, so that nothing half-written looks complete."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dyesplit.errors import InputError
from dyesplit.io.write.signatures import has_signature

UNFINISHED = ".dyesplit-partial"


def draft_name() -> str:
    """A hidden name that no other file has."""
    return f".{os.urandom(6).hex()}{UNFINISHED}"


@contextmanager
def atomic(path: str | Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Give a path to write a file or folder at. It becomes `path` on success and is removed on failure.

    Without `overwrite`, whatever has taken that name in the meantime is left alone. The temporary
    name has another suffix, so tell the writer which format to use.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = path.with_name(draft_name()), path.with_name(draft_name())
    try:
        yield draft
        if not overwrite:
            refuse_existing([path])
        if draft.is_dir() and path.is_dir():  # one rename cannot replace a folder
            path.rename(old)
        draft.replace(path)
    finally:
        if os.path.lexists(old) and not os.path.lexists(path):  # stopped between the two renames
            old.rename(path)
        remove(draft)
        remove(old)


@contextmanager
def saving_together(paths: Sequence[Path], *, overwrite: bool) -> Iterator[Path]:
    """Give a folder to write these files of one folder in. They take their places once all are whole.

    `overwrite` replaces only files of dyesplit's own making: the caller named the folder, not them.
    """

    def require_room() -> None:
        for path in paths:
            if os.path.lexists(path) and not has_signature(path):
                raise InputError(f"{path} already exists and is no result; move it, or save elsewhere")
        refuse_existing([] if overwrite else paths)

    require_room()
    drafts = paths[0].with_name(draft_name())
    drafts.mkdir(parents=True)
    try:
        yield drafts
        require_room()
        for path in reversed(paths[1:]):  # so that the first is never beside files of another result
            path.unlink(missing_ok=True)
        for path in paths:
            (drafts / path.name).replace(path)
    finally:
        remove(drafts)


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there. Of a link, only the link goes."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} already exists; write elsewhere, or replace it (overwrite=True)")


class ModelFiles(NamedTuple):
    """Where a model goes, in each of its forms."""

    model: Path
    spectra: Path
    qupath: Path
    imagej: Path
    crosstalk: Path
    imagej2: Path

    @classmethod
    def at(cls, folder: Path, prefix: str = "") -> ModelFiles:
        names = "model.json", "spectra.csv", "stains-qupath.groovy", "stains-imagej.ijm", "crosstalk.csv"
        return cls(*(folder / f"{prefix}{name}" for name in (*names, "stains-imagej2.ijm")))
