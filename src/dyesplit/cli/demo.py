"""`dyesplit demo`."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import tifffile

from dyesplit import simulate
from dyesplit.cli.display import progress_shown, say, show_batch
from dyesplit.errors import InputError
from dyesplit.io import read
from dyesplit.io.write import atomic
from dyesplit.run import run_batch

LEAK = 0.2


def run_demo(folder: Path) -> int:
    """Save each simulated image and separate that file, as the command would anyone's."""
    scenes = {
        "channels": simulate.channels(dyes=["DAPI", "GFP", "mCherry"], leak=LEAK),
        "slide": simulate.slide(),
        "phantom": simulate.phantom(),
    }
    for name, scene in scenes.items():
        path, results = folder / f"{name}.ome.tif", folder / name
        say(f"Simulated {name}, with {', '.join(scene.names)}:")
        say(f"  dyesplit {scene.modality} {path} -o {results}\n")
        if not os.path.lexists(path):
            _save(path, scene)
        elif not np.array_equal(read(path), scene.image):
            raise InputError(f"{path} already exists, and is not the demo's; name another folder (-o)")
        with progress_shown() as progress:
            batch = run_batch(path, results, scene.modality, progress=progress)
        show_batch(batch)
        if batch.failed:
            return 1
        if name == "channels":
            say(f"The true leak is {100 * LEAK:.0f} % of each dye into the next channel.")
        score = simulate.score(scene, batch.model_of(batch.records[0]).apply(scene.image))
        say(
            f"Against the truth, the dyes' spectra are {score.degrees:.1f} degrees off "
            f"and their maps {score.map_percent:.1f} %.\n"
        )
    return 0


def _save(path: Path, scene: simulate.Scene) -> None:
    image = scene.image
    fields = {"band_name": "Name", "wavelength": "EmissionWavelength"}
    metadata = {
        "axes": "CYX",
        "Channel": {
            field: image[key].values.tolist() for key, field in fields.items() if key in image.coords
        },
        **dict.fromkeys(["PhysicalSizeX", "PhysicalSizeY"], image.attrs["pixel_size_um"]),
    }
    with atomic(path, overwrite=False) as draft:
        tifffile.imwrite(draft, image.values, ome=True, photometric="minisblack", metadata=metadata)
