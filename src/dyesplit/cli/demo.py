"""`dyesplit demo`."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import tifffile

from dyesplit import simulate
from dyesplit.cli.display import progress_shown, say, show_batch
from dyesplit.errors import InputError
from dyesplit.io import read
from dyesplit.io.write import atomic, refuse_existing
from dyesplit.run import run_batch


def run_demo(folder: Path) -> None:
    """Save each simulated image and separate that file, as the command would anyone's."""
    for name, scene in (("phantom", simulate.phantom()), ("slide", simulate.slide())):
        path, results = folder / f"{name}.ome.tif", folder / name
        say(f"A simulated {name} with {', '.join(scene.names)}:")
        say(f"  dyesplit {scene.modality} {path} -o {results}\n")
        if not (path.exists() and np.array_equal(read(path), scene.image)):
            refuse_existing([path])
            _save(path, scene)
        with progress_shown() as progress:
            batch = run_batch(path, results, scene.modality, progress=progress)
        if batch.failed:
            raise InputError(f"{path}: {batch.failed[0].error}")
        show_batch(batch)
        score = simulate.score(scene, batch.model_of(batch.records[0]).apply(scene.image))
        say(
            f"Against the truth, the dyes' spectra are {score.degrees:.1f} degrees off "
            f"and their maps {score.map_percent:.1f} %.\n"
        )


def _save(path: Path, scene: simulate.Scene) -> None:
    image = scene.image
    metadata = {
        "axes": "CYX",
        "Channel": {"EmissionWavelength": image["wavelength"].values.tolist()},
        **dict.fromkeys(["PhysicalSizeX", "PhysicalSizeY"], image.attrs["pixel_size_um"]),
    }
    with atomic(path) as draft:
        tifffile.imwrite(draft, image.values, ome=True, photometric="minisblack", metadata=metadata)
