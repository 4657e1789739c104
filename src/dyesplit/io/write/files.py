"""Putting a file or folder in place in one step, so that nothing half-written looks complete."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dyesplit.errors import InputError

UNFINISHED = ".dyesplit-partial"


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Give a path to write a file or folder at. It replaces `path` on success and is removed on failure.

    The temporary name has another suffix, so tell the writer which format to use.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (path.with_name(f".{os.urandom(6).hex()}{UNFINISHED}") for _ in range(2))
    try:
        yield draft
        if draft.is_dir() and path.is_dir():  # one rename cannot replace a folder
            path.rename(old)
        draft.replace(path)
    finally:
        remove(draft)
        remove(old)


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(
                f"{path} already exists; write elsewhere, or replace it (overwrite, --overwrite)"
            )


class ModelFiles(NamedTuple):
    """Where a model goes, in each of its forms."""

    model: Path
    spectra: Path
    qupath: Path
    imagej: Path

    @classmethod
    def at(cls, folder: Path, prefix: str = "") -> ModelFiles:
        names = "model.json", "spectra.csv", "stains-qupath.groovy", "stains-imagej.ijm"
        return cls(*(folder / f"{prefix}{name}" for name in names))
