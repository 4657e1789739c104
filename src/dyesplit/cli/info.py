"""`dyesplit info`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from dyesplit.cli.display import say, show_table
from dyesplit.errors import InputError
from dyesplit.io import SeriesInfo, image_paths, list_series


def show_files(paths: Sequence[Path]) -> int:
    """Describe each file from its metadata, and return 1 if any cannot be read."""
    status = 0
    for path in image_paths(paths):
        try:
            held = list_series(path)
        except InputError as error:
            print(f"dyesplit: {error}", file=sys.stderr)
            status = 1
            continue
        say(str(path))
        for number, series in enumerate(held):
            say(f"series {number}{f' ({series.name})' if series.name else ''}: {_facts(series)}")
            _show_bands(series)
    return status


def _facts(series: SeriesInfo) -> str:
    facts = [f"{' x '.join(map(str, series.sizes.values()))} ({', '.join(series.sizes)})", series.dtype]
    facts.append(f"{series.pixel_size_um:.4g} um per pixel" if series.pixel_size_um else "no pixel size")
    if series.is_rgb:
        facts.append("RGB")
    elif "band" not in series.sizes:
        facts.append("one band, or no clear band axis (--band-axis)")
    elif not any(band.wavelength for band in series.bands):
        facts.append("no wavelengths (--wavelengths)")
    if series.levels > 1:
        facts.append(f"{series.levels} pyramid levels")
    return ", ".join(facts)


def _show_bands(series: SeriesInfo) -> None:
    columns = {
        "band": [str(number) for number in range(len(series.bands))],
        "wavelength (nm)": [f"{band.wavelength:g}" if band.wavelength else "" for band in series.bands],
        "excitation (nm)": [f"{band.excitation:g}" if band.excitation else "" for band in series.bands],
        "name": [band.name or "" for band in series.bands],
        "light": ["transmitted" if band.transmitted else "" for band in series.bands],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    if len(columns) > 1:
        show_table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])
