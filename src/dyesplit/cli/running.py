"""From typed options to a run, and from the run to an exit status."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dyesplit.cli import parsing
from dyesplit.cli.display import progress_shown, say, show_batch
from dyesplit.errors import InputError
from dyesplit.identify.matching import DISTANCES
from dyesplit.io import unsearched_folders
from dyesplit.model.model import Model
from dyesplit.run import run_batch
from dyesplit.run.jobs import absolute
from dyesplit.run.journal import Journal


def run(
    model: Any,
    images: Sequence[Path],
    output: Path | None,
    library: Path | None,
    distance: str,
    no_report: bool,
    no_maps: bool,
    **typed: Any,
) -> int:
    """`model` is a modality or a Model."""
    images = list(map(Path, images))
    modality = model.modality if isinstance(model, Model) else model
    parsing.refuse_spilled_lists(images, modality)
    options = parsing.parse_options(typed, modality)
    if distance.lower() not in DISTANCES:
        raise InputError(f"there is no distance {distance!r}; choose from {', '.join(DISTANCES)}")
    if library and not Path(library).is_file():
        raise InputError(f"{library}: no such file; check the path")
    os.environ["PYTHONSAFEPATH"] = "1"  # so that the run's processes import nothing from the working folder
    options |= {"report": not no_report, "maps": not no_maps, "processes": True}
    with progress_shown() as progress:
        batch = run_batch(images, output, model, progress=progress, **options)
    used = [absolute(options[name]) for name in ("mask", "labels", "photograph") if name in options]
    for folder in map(absolute, unsearched_folders(images)):
        if folder not in used and not Journal(folder).settings:
            say(f"Note: the subfolder {folder} was not searched; give it too if its images are wanted.")
    show_batch(batch, library, distance)
    return int(bool(batch.failed))
