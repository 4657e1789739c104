"""Giving a folder of results the subfolders of its input, in which a training set keeps its classes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from dyesplit.errors import InputError
from dyesplit.io.formats import FOLDER, format_of
from dyesplit.io.formats.folder import is_image_file, listing
from dyesplit.io.formats.slide_files import as_mrxs
from dyesplit.run.journal import JOURNAL

# Tiles in these formats cannot be read. They count, so that a training set does not lose them unnoticed.
_UNREADABLE_TILES = (".avif", ".gif", ".heic", ".j2k", ".jfif", ".jp2", ".jxl", ".pgm", ".ppm")


def mirrored(paths: Sequence[Path], output: Path) -> dict[Path, list[Path]]:
    """The images among absolute paths, by the folder that their results go to. `output` comes first.

    Files go straight into `output`, and so do the contents of a lone folder. Several keep their names.
    """
    paths = [
        path for path in dict.fromkeys(map(as_mrxs, paths)) if path != output
    ] or paths  # as a wildcard sweeps it up
    folders = dict.fromkeys(filter(_is_searchable, paths))
    for name, count in Counter(folder.name.casefold() for folder in folders).items():
        if count > 1:
            raise InputError(f"{count} of the folders are called {name}; give the folder that holds them all")
    groups = defaultdict(list, {output: [path for path in paths if path not in folders]})
    for folder in folders:
        top = output / folder.name if len(folders) > 1 else output
        for image in _images_under(folder, output, ()):
            groups[top / image.parent.relative_to(folder)].append(image)
    if not any(groups.values()):
        raise InputError(f"found no image in {', '.join(map(str, paths)) or 'an empty list'}; check the path")
    sources = {image.parent.resolve() for images in groups.values() for image in images}
    if clash := sources & {folder.resolve() for folder, images in groups.items() if images}:
        raise InputError(f"{min(clash)} holds images to normalise; write the results to another folder")
    return dict(groups)


def _is_searchable(path: Path) -> bool:
    """Zarr stores and DICOM slides are folders too."""
    return path.is_dir() and format_of(path) == FOLDER


def _images_under(folder: Path, output: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Without the results of any run. Links are followed, except back to a folder `above`."""
    above = *above, folder.resolve()
    for item in listing(folder):
        if not _is_searchable(item):
            if item.is_dir() or is_image_file(item) or item.suffix.lower() in _UNREADABLE_TILES:
                yield item
        elif item.resolve() not in (output, *above) and not (item / JOURNAL).exists():
            yield from _images_under(item, output, above)
