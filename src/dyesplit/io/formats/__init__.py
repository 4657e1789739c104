"""The table of formats. Each has a module here whose `open_series(path)` lists a file's images."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from dyesplit.errors import InputError
from dyesplit.io.series import Series


class Format(NamedTuple):
    module: str
    suffixes: tuple[str, ...]
    extra: str | None = None


FORMATS = (
    Format(
        "tiff", (".tif", ".tiff", ".btf", ".tf8", ".tf2", ".lsm", ".qptiff", ".svs", ".ndpi", ".scn", ".bif")
    ),
    Format("picture", (".png", ".jpg", ".jpeg", ".bmp", ".webp")),
    Format("npy", (".npy",)),
)


def open_series(path: Path) -> list[Series]:
    """The images in a file, with no pixel read."""
    path = path.absolute()
    path.stat()
    for format_ in FORMATS:
        if path.suffix.lower() in format_.suffixes:
            series: list[Series] = import_module(f"{__name__}.{format_.module}").open_series(path)
            return series
    raise InputError(f"{path.suffix!r} is not a known image format; export it as OME-TIFF")
