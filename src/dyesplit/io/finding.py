"""Which images lie among the paths that a user gives, and which files hold each."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from dyesplit.errors import InputError
from dyesplit.io.formats import BY_SUFFIX, format_of, is_zarr, oir_continuations
from dyesplit.io.formats.envi import header_and_data
from dyesplit.io.formats.file_names import grouped
from dyesplit.io.formats.folder import (
    NO_IMAGE,
    channel_folders,
    check_unambiguous,
    is_image_file,
    is_one_image,
    listing,
)
from dyesplit.io.formats.slide_files import as_mrxs, dicom_series, mrxs_folder
from dyesplit.io.images import image_name


def image_paths(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The paths, with each folder of images replaced by its files, band folders and Zarr stores.

    An image that is stored in several files is listed once, by the first. One that has a folder for each
    channel is listed by the folder that holds these.
    """
    given, found = [as_mrxs(Path(path)) for path in paths], []
    for path in _with_channels_joined(given):
        inside = _images_in(path) if path.is_dir() else [path]
        if not inside and not given[1:]:
            raise InputError(f"{path}: {NO_IMAGE}")
        found += inside or [path]  # an empty folder among others fails alone, when it is read
    images: dict[frozenset[Path], Path] = {}
    for path in found:
        images.setdefault(frozenset(stored_in(path)), path)
    for folders in _sibling_folders(images.values()):
        check_unambiguous(folders)
    return list(images.values())


def _images_in(folder: Path) -> list[Path]:
    channels = channel_folders(folder)
    if not channels and _is_image(folder):
        return [folder]
    others = [item for item in listing(folder) if item not in channels and _is_image(item)]
    return [folder] * bool(channels) + others


def _sibling_folders(paths: Iterable[Path]) -> list[list[Path]]:
    groups = grouped((path for path in paths if path.is_dir()), lambda path: path.resolve().parent)
    return [group for group in groups.values() if group[1:]]


def _with_channels_joined(paths: Sequence[Path]) -> list[Path]:
    """The paths, with the folders of one image's channels replaced by their parent."""
    parents: dict[Path, Path] = {}
    for folders in _sibling_folders(paths):
        parent = folders[0].resolve().parent
        channels = channel_folders(parent)
        given = [folder for folder in folders if folder.resolve() in channels]
        if given[1:] and (missing := set(channels) - set(map(Path.resolve, given))):
            raise InputError(
                f"{given[0]} is a channel of an image that also has {min(missing).name}; "
                "give all its folders, and choose among them with --bands"
            )
        parents |= dict.fromkeys(given if given[1:] else (), parent)
    return [parents.get(path, path) for path in paths]


def unsearched_folders(paths: Iterable[Path]) -> list[Path]:
    """The subfolders that hold images which `image_paths` does not list."""
    searched = [path for path in paths if path.is_dir() and not _is_image(path)]
    inner = (item for path in searched for item in listing(path) if item.is_dir() and not _is_image(item))
    return [folder for folder in inner if any(map(is_image_file, folder.rglob("[!.]*")))]


def _is_image(path: Path) -> bool:
    return (bool(channel_folders(path)) or is_one_image(path)) if path.is_dir() else is_image_file(path)


def is_folder_of_files(path: Path) -> bool:
    """Whether it is a plain folder, and no Zarr store."""
    return path.is_dir() and not is_zarr(path)


def file_named(name: str, folder: Path) -> Path | None:
    """The file in a folder that has an image's name, with its own ending or with both: a.png, a.svs.json."""
    return _files_by_name(folder.absolute(), folder.stat().st_mtime_ns).get(name.casefold())


def file_for(name: str, folder: Path, what: str) -> Path:
    if not (file := file_named(name, folder)):
        _files_by_name.cache_clear()  # it may be added before the folder's time can show it
        raise InputError(f"{folder} has no {what} called {name}; add one")
    return file


@lru_cache(maxsize=8)
def _files_by_name(folder: Path, modified: int) -> dict[str, Path]:
    files = {image_name(path).casefold(): path for path in sorted(folder.iterdir())}
    doubled = {Path(name).stem: path for name, path in files.items() if Path(name).suffix in BY_SUFFIX}
    return doubled | files


def stored_in(path: Path) -> list[Path]:
    """The files and folders that hold an image. Several formats have more than one."""
    if path.is_dir():
        return channel_folders(path) or [path]
    if not path.is_file():
        return [path]
    if path.suffix.lower() == ".dcm":
        return dicom_series(path)
    if path.suffix.lower() == ".mrxs" and mrxs_folder(path).is_dir():
        return [path, mrxs_folder(path)]
    if path.suffix.lower() == ".oir":
        return [path, *oir_continuations(path)]
    if path.name.lower().endswith((".ome.tif", ".ome.tiff")):
        from dyesplit.io.formats.tiff import ome_file_set

        return ome_file_set(path)
    if format_of(path) == BY_SUFFIX[".hdr"]:
        return list(filter(None, header_and_data(path)))
    pixels = path.parent / f"{path.name}.files"
    return [path, pixels] if path.suffix.lower() == ".oif" and pixels.is_dir() else [path]
