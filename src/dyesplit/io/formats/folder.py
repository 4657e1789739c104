"""Folders: one file for each band, or one subfolder for each channel."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress, product
from pathlib import Path

import numpy as np

from dyesplit.errors import InputError
from dyesplit.io import formats
from dyesplit.io.axes import is_one_band
from dyesplit.io.bands import Band, with_meaning_of_names
from dyesplit.io.faults import naming
from dyesplit.io.formats import file_names
from dyesplit.io.formats.file_names import Place, grouped
from dyesplit.io.formats.leica_text import with_leica_metadata
from dyesplit.io.pixels import converted, named, stacked
from dyesplit.io.series import Series

_PREVIEW = re.compile(r"(?<![a-z])(thumb(nail)?|overlay|composite)(?![a-z]{4})", re.I)
NO_IMAGE = "the folder holds no image, and its subfolders are not searched; check the path"
_TINT_TOLERANCE = 0.02  # of the brightest value


def natural_order(name: str) -> list[str | float]:
    """A sort key that puts band2 before band10."""
    return [
        float(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name.lower()))
    ]


def channel_folders(parent: Path) -> list[Path]:
    """The subfolders that each hold one channel of the same image, if that is how a folder is laid out."""
    if not _is_plain_folder(parent):
        return []
    folders = list(filter(_is_plain_folder, listing(parent)))
    numbered = [folder for folder in folders if file_names.is_channel_number(folder.name)]
    folders = numbered if numbered[1:] else folders
    files = {folder: own for folder in folders if (own := _pictures(folder))} if folders[1:] else {}
    files = {folder: own for folder, own in files.items() if _could_be_channel(own)}
    names = [folder.name for folder in files]
    if len(files) < 2:
        return []
    if file_names.number_channels(names):
        return list(files)
    stems = [[file.stem for file in own] for own in files.values()]
    are_alike = len({tuple(file_names.varying_parts(own)) for own in stems}) == 1
    if file_names.name_channels(names):
        return list(files) if are_alike or all(map(file_names.are_slices, stems)) else []
    return (
        list(files)
        if are_alike and file_names.are_slices(stems[0]) and not file_names.name_fields(names)
        else []
    )


def check_unambiguous(folders: Sequence[Path]) -> None:
    """Refuse sibling band folders that could as well be the channels of one stack.

    That is so if their files have nothing but the same counters, and they are not named as specimens.
    """

    def counters(folder: Path) -> tuple[str, ...]:
        stems = [file.stem for file in _pictures(folder)]
        if not stems[1:] or not file_names.are_counted(stems) or file_names.name_bands(stems):
            return ()
        return tuple(re.sub(r"\D", "", part) for part in file_names.varying_parts(stems))

    for numbers, alike in grouped(filter(_is_plain_folder, folders), counters).items():
        if numbers and alike[1:] and not file_names.name_fields([folder.name for folder in alike]):
            raise InputError(
                f"{alike[0]} and {alike[1]} may be images with a file for each band, or channels with a "
                "file for each slice; say which by naming the files as in band1 or as in z1"
            )


def _is_plain_folder(path: Path) -> bool:
    is_open = path.is_dir() and os.access(path, os.R_OK | os.X_OK)
    return is_open and formats.format_of(path) == formats.FOLDER


def _could_be_channel(files: Sequence[Path]) -> bool:
    if file_names.name_bands([file.stem for file in files]):
        return False
    return _is_single_band(files[0]) is not False


def open_series(path: Path) -> list[Series]:
    """One image, or one for each field of view that the names tell apart."""
    channels = channel_folders(path)
    files = [file for folder in channels for file in _pictures(folder)] or _candidates(path)
    if not files:
        raise InputError(NO_IMAGE)
    texts = [] if channels else list(path.glob("*.txt"))
    versions = tuple((status.st_size, status.st_ctime_ns) for status in map(Path.stat, (*files, *texts)))
    return _series_of(tuple(files), bool(channels), versions)


@lru_cache(maxsize=1)  # A plate is opened once for each of its fields, and has thousands of files.
def _series_of(files: tuple[Path, ...], has_channel_folders: bool, versions: object) -> list[Series]:
    if has_channel_folders:
        planes, places = _planes_of_channels(files)
        notes = [f"The folders {', '.join(dict.fromkeys(file.parent.name for file in files))} are its bands."]
    else:
        planes = _planes(files)
        stems = [file.stem for file in planes]
        places = file_names.places_of(stems)
        left_out = [file.name for file in files if file not in planes]
        more = f" and {len(left_out) - 12} more" if left_out[12:] else ""
        notes = [f"Not read as bands: {', '.join(left_out[:12])}{more}."] if left_out else []
        folder = files[0].parent.name
        if file_names.are_counted(stems) and file_names.is_channel_number(folder):
            places = file_names.places_in_channel(stems, folder)
    fields = grouped(zip(planes, places, strict=True), lambda pair: pair[1].field)
    if has_channel_folders and len({len({place.band for _, place in own}) for own in fields.values()}) > 1:
        raise InputError("its channels' folders do not hold the same files; complete the set")
    return [
        replace(_stacked_bands(dict(own), planes), name=str(field), notes=notes)
        for field, own in fields.items()
    ]


def _stacked_bands(places: Mapping[Path, Place], planes: Mapping[Path, Series]) -> Series:
    files = {(place.t, place.z, place.band): file for file, place in places.items()}
    times, depths = sorted({t for t, _, _ in files}), sorted({z for _, z, _ in files})
    names = list(dict.fromkeys(name for _, _, name in files))
    if len(times) * len(depths) * len(names) != len(files) or len(files) != len(places):
        raise InputError("its files do not give each band once at every z and t; complete the set")
    ordered = [files[key] for key in product(times, depths, names)]
    shape, _ = Counter(planes[file].pixels.shape for file in ordered).most_common(1)[0]
    for file in ordered:
        if planes[file].pixels.shape != shape:
            raise InputError(f"{file.name} is not one band of {shape} like the rest; replace or remove it")
    bands = [
        replace([*planes[file].bands, Band()][0], name=name)
        for file, name in zip(ordered, names, strict=False)
    ]
    labels = list(map(file_names.channel_label, names))
    if len(set(labels)) == len(labels):
        bands = [replace(band, name=label) for band, label in zip(bands, labels, strict=True)]
    first = planes[ordered[0]]
    series = Series(
        stacked(
            [named(planes[file].pixels, file) for file in ordered], (len(times), len(depths), len(names))
        ),
        ["T", "Z", "C", *first.axes],
        bands=with_meaning_of_names(bands, anywhere=True),
        spacing=first.spacing,
        bit_depth=first.bit_depth,
    )
    return with_leica_metadata(series.squeezed(), ordered[0])


def _planes_of_channels(files: Sequence[Path]) -> tuple[dict[Path, Series], list[Place]]:
    planes, places = {}, []
    for own in grouped(files, lambda file: file.parent).values():
        places += file_names.places_in_channel([file.stem for file in own], own[0].parent.name)
        for file in own:
            if not (plane := _one_band(file)):
                raise InputError(f"{file.parent.name}/{file.name} is not one band; replace or remove it")
            planes[file] = plane
    return planes, places


def _planes(files: Sequence[Path]) -> dict[Path, Series]:
    """The files that are bands. A photograph or a dark frame may lie among those named by wavelength."""
    files = _without_previews(files)
    may_be_tinted = _number_channels(files)
    planes = {file: plane for file in files if (plane := _one_band(file, may_be_tinted))}
    if 2 * len(planes) <= len(files):
        raise InputError("the folder does not hold one single-band file per band; give a file in it")
    marks = file_names.have_band_marks([file.stem for file in planes])
    measured = list(compress(planes, marks))
    patterns = {re.sub(r"\d+", "", file.name) for file in measured or planes}
    kept = [file for file in files if re.sub(r"\d+", "", file.name) in patterns]
    for file in kept:
        if file not in planes:
            raise InputError(f"{file.name} is not one band like the rest; replace or remove it")
    return {file: planes[file] for file in kept}


def _without_previews(files: Sequence[Path]) -> Sequence[Path]:
    return [file for file in files if not _PREVIEW.search(file.stem)] or files


def _number_channels(files: Sequence[Path]) -> bool:
    return file_names.number_channels([file.stem for file in files])


def listing(folder: Path) -> list[Path]:
    with naming(folder):
        visible = [
            item for item in folder.iterdir() if not item.name.startswith(".") and item.suffix != ".files"
        ]
    return sorted(visible, key=lambda item: (natural_order(item.stem), item.name))


def is_image_file(path: Path) -> bool:
    """Formats that cannot be read count, so that a batch reports them. Text is only ever a band."""
    format_ = formats.BY_SUFFIX.get(path.suffix.lower())
    return format_.module != "text" if format_ else path.suffix.lower() in formats.EXPORT_ROUTES


def _pictures(folder: Path) -> Sequence[Path]:
    readable = (file for file in listing(folder) if file.suffix.lower() in formats.BY_SUFFIX)
    return _without_previews([file for file in readable if is_image_file(file) and file.is_file()])


def _candidates(folder: Path) -> list[Path]:
    """The files that could be bands: the pictures, or else the text files."""
    files = [file for file in listing(folder) if file.suffix.lower() in formats.BY_SUFFIX and file.is_file()]
    pictures = [file for file in files if is_image_file(file)]
    text = [file for file in files if not is_image_file(file)]
    if len(text) > 2 * len(pictures):
        suffix, _ = Counter(file.suffix.lower() for file in text).most_common(1)[0]
        return [file for file in text if file.suffix.lower() == suffix]
    return pictures


def _one_band(file: Path, may_be_tinted: bool = False) -> Series | None:
    with naming(file):
        format_ = formats.BY_SUFFIX[file.suffix.lower()]
        held = formats.read_with(format_, file)
        if len(held) == 1 and is_one_band(held[0].axes, held[0].pixels.shape):
            return held[0].squeezed()
        return _untinted(held[0]) if len(held) == 1 and may_be_tinted else None


def _untinted(series: Series) -> Series | None:
    """The band behind an RGB picture that shows one channel in one colour, as LAS X and ZEN export them."""
    if not series.is_rgb or list(series.axes) != [*"YXS"]:
        return None
    middle = (
        slice(max(size // 2 - 128, 0), min(size // 2 + 128, size), 1) for size in series.pixels.shape[:2]
    )
    rgb = replace(series.pixels, shape=(*series.pixels.shape[:2], 3))
    colours = rgb.read((*middle, slice(0, 3, 1))).reshape(-1, 3).astype(float)
    levels = colours.max(axis=1, keepdims=True)
    tint = colours.sum(axis=0) / (levels.sum() or 1)
    if np.abs(colours - levels * tint).max() > 1 + _TINT_TOLERANCE * levels.max():
        return None
    pixels = converted(rgb, 2, partial(np.max, axis=-1, keepdims=True), 1, rgb.dtype)
    return replace(series, pixels=pixels, is_rgb=False, bands=()).squeezed()


def _is_single_band(file: Path, may_be_tinted: bool = False) -> bool | None:
    try:
        return _one_band(file, may_be_tinted) is not None
    except Exception:
        return None  # Whatever is wrong is reported when the file is read, and stops no other.


def is_one_image(folder: Path) -> bool:
    """Whether a folder is a Zarr store, a DICOM slide or, judging by a few of its files, a band folder."""
    if formats.format_of(folder) != formats.FOLDER:
        return True
    files = _without_previews(_candidates(folder))
    may_be_tinted = _number_channels(files)
    votes = [vote for file in files[:12] if (vote := _is_single_band(file, may_be_tinted)) is not None]
    # Images that lie beside a mask and a label image each are two thirds single bands.
    return len(files) > 1 and 3 * sum(votes) > 2 * len(votes)
