"""The table of formats. Each has a module here whose `open_series(path)` lists a file's images."""

from __future__ import annotations

import glob
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from dyesplit.errors import InputError
from dyesplit.io.faults import decoding
from dyesplit.io.formats.envi import header_of
from dyesplit.io.formats.slide_files import dicom_files, is_one_dicom_series
from dyesplit.io.series import Series


class Format(NamedTuple):
    module: str
    suffixes: str
    extra: str | None = None  # which brings the library that the module imports


FORMATS = (
    Format("tiff", ".tif .tiff .btf .tf2 .tf8 .lsm .qptiff .svs .ndpi .scn .bif"),
    Format("picture", ".png .jpg .jpeg .bmp .webp"),
    Format("npy", ".npy"),
    Format("envi", ".hdr"),
    Format("mat", ".mat", "mat"),
    Format("ome_zarr", ".zarr"),
    Format("czi", ".czi", "czi"),
    Format("lif", ".lif", "lif"),
    Format("nd2", ".nd2", "nd2"),
    Format("oib", ".oib .oif", "oib"),
    Format("oir", ".oir", "oir"),
    Format("slide", ".mrxs .dcm", "openslide"),
    Format("text", ".txt .csv .tsv .asc"),
)
FOLDER = Format("folder", "")
BY_SUFFIX = {suffix: format_ for format_ in FORMATS for suffix in format_.suffixes.split()}

_CONVERT = "convert it to OME-TIFF with Bio-Formats (bfconvert, or Fiji's Bio-Formats Exporter)"
EXPORT_ROUTES = {
    ".im3": f"export the cube as TIFF from inForm or Nuance, or {_CONVERT}",
    **dict.fromkeys([".vsi", ".ims", ".lof", ".xlef", ".zvi"], _CONVERT),
}


def format_of(path: Path) -> Format | None:
    """The format that a path's name, or the files in or beside it, show."""
    if path.is_dir():
        if is_zarr(path):
            return BY_SUFFIX[".zarr"]
        return BY_SUFFIX[".dcm"] if is_one_dicom_series(path) and not _has_other_images(path) else FOLDER
    if path.suffix.lower() in BY_SUFFIX:
        return BY_SUFFIX[path.suffix.lower()]
    return BY_SUFFIX[".hdr"] if header_of(path) else None


def is_zarr(folder: Path) -> bool:
    has_metadata = any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
    return has_metadata or folder.suffix.lower() == ".zarr"


def _has_other_images(folder: Path) -> bool:
    """Whether a DICOM slide shares its folder with any."""
    suffixes = {item.suffix.lower() for item in folder.iterdir() if not item.name.startswith(".")} - {".dcm"}
    is_image = (BY_SUFFIX[suffix].module != "text" for suffix in suffixes & BY_SUFFIX.keys())
    return any(is_image) or any(dicom_files(item) for item in folder.iterdir() if item.is_dir())


def oir_continuations(path: Path) -> list[Path]:
    """The files name_00001 and so on, in which a large OIR goes on."""
    return sorted(path.parent.glob(f"{glob.escape(path.stem)}_{'[0-9]' * 5}"))


def open_series(path: Path) -> list[Series]:
    """The images in a file, with no pixel read."""
    path.stat()
    format_ = format_of(path)
    if format_ is None:
        remedy = EXPORT_ROUTES.get(path.suffix.lower(), f"check the file's ending, or {_CONVERT}")
        raise InputError(f"{path.suffix or 'extensionless'} files cannot be read; {remedy}")
    if not (series := read_with(format_, path)):
        raise InputError("it holds no image; check that it is the right file, and complete")
    return series


def read_with(format_: Format, path: Path) -> list[Series]:
    if format_.module == "oir" and sys.version_info < (3, 12):
        raise InputError(
            f"OIR needs Python 3.12 or newer; use that, export TIFF from FluoView, or {_CONVERT}"
        )
    try:
        module = import_module(f"{__name__}.{format_.module}")
    except ModuleNotFoundError as error:
        package = f"dyesplit[{format_.extra}]" if format_.extra else error.name
        raise InputError(f"the reader for this format is missing; run: pip install '{package}'") from error
    if path.is_file():
        path.open("rb").close()  # Some libraries report a file that they may not open as a damaged one.
    with decoding():
        return list(module.open_series(path.absolute()))
