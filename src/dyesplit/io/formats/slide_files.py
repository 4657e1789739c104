"""Which files make up an MRXS or a DICOM slide."""

from __future__ import annotations

import struct
from functools import lru_cache
from pathlib import Path


def mrxs_folder(path: Path) -> Path:
    return path.with_suffix("")


def as_mrxs(path: Path) -> Path:
    """The .mrxs whose pixels a folder holds, or else the path itself."""
    beside = Path(f"{path}.mrxs")
    return beside if (path / "Slidedat.ini").is_file() and beside.is_file() else path


def dicom_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.[dD][cC][mM]"))


def dicom_series(path: Path) -> list[Path]:
    """The files beside it, itself among them, that hold the levels and the label of the same slide."""
    if (own := _series_of(path)) is None:
        return [path]
    return [file for file in dicom_files(path.parent) if _series_of(file) == own] or [path]


def is_one_dicom_series(folder: Path) -> bool:
    files = dicom_files(folder)
    return bool(files) and dicom_series(files[0]) == files


def _series_of(path: Path) -> str | None:
    """None if it cannot be told. Whatever is wrong is reported when the file is read."""
    try:
        status = path.stat()
        return _series_uid(path.absolute(), status.st_size, status.st_mtime_ns)
    except (ImportError, OSError):
        return None


@lru_cache(maxsize=2**14)
def _series_uid(path: Path, size: int, modified: int) -> str | None:
    from pydicom.errors import BytesLengthException, InvalidDicomError
    from pydicom.filereader import read_partial
    from pydicom.tag import Tag

    last = Tag("SeriesInstanceUID")  # each tile's position comes later, and can be megabytes
    try:
        with path.open("rb") as file:
            return str(read_partial(file, lambda tag, *_: tag > last).get("SeriesInstanceUID", "")) or None
    except (InvalidDicomError, BytesLengthException, EOFError, ValueError, NotImplementedError, struct.error):
        return None
