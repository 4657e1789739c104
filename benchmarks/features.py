"""Each step of the work on small and large images, told nothing: `python benchmarks/features.py`.

The library's times are milliseconds, after a warm-up, for an image in memory. "Verdict" and
"Measure" each start from a new result, so the second includes the first. The command's are seconds, for a new
process that reads a TIFF and writes the maps, the measures and the report, or else the normalised image.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tifffile
import xarray as xr
from harness import command_line, in_new_process, milliseconds, seconds, show, table

import dyesplit
from dyesplit import report, simulate

FIELD, SEED = 512, 41  # a larger image repeats a field of this side. No setting was tuned on this seed
TWELVE = "DAPI, ECFP, AF488, AF514, AF532, AF555, AF594, AF633, AF647, AF700, AF750, ICG"
SCENES: dict[str, Callable[..., simulate.Scene]] = {
    "4 channels": partial(simulate.channels, dyes=["DAPI", "GFP", "mCherry", "Cy5"]),
    "12 dyes in 40 bands": partial(simulate.cells, dyes=TWELVE.split(", "), bands=40),
    "48 markers": partial(simulate.channels, dyes=[f"CD{n + 1}" for n in range(48)], leak=0.05),
    "16 bands": simulate.cells,
    "RGB": simulate.scanned_tile,
}
SIDES = {"4 channels": 4096, "12 dyes in 40 bands": 1024, "48 markers": 512, "RGB": 4096}  # the larger of two


class Case(NamedTuple):
    title: str
    modality: str
    image: xr.DataArray


def case_of(name: str, side: int) -> Case:
    scene = SCENES[name](size=min(side, FIELD), seed=SEED)
    image, pixels = scene.image, np.tile(scene.image.values, (-(-side // FIELD),) * 2)
    if name == "RGB":
        pixels = np.moveaxis(np.dstack(pixels), -1, 0)
    return Case(f"{name}, {side}²", scene.modality, xr.DataArray(pixels, image.coords, image.dims))


def cases() -> Iterator[Case]:
    return (case_of(name, side) for name, larger in SIDES.items() for side in (256, larger))


def write(path: object, case: Case) -> None:
    image = case.image
    if case.modality == "brightfield":
        tifffile.imwrite(path, np.dstack(image.values), photometric="rgb")
        return
    fields = {"band_name": "Name", "wavelength": "EmissionWavelength"}
    channels = {field: image[key].values.tolist() for key, field in fields.items() if key in image.coords}
    tifffile.imwrite(
        path, image.values, photometric="minisblack", metadata={"axes": "CYX", "Channel": channels}
    )


def steps(case: Case, target: Case) -> list[str]:
    unmix = partial(dyesplit.unmix, case.image, case.modality)
    result = unmix()
    jobs = [
        unmix,
        partial(result.model.apply, case.image),
        lambda: replace(result).verdicts,
        lambda: replace(result).measure(),
        partial(result.model.apply, case.image, denoise=True),
        partial(report.write_report, result, "report.html"),
    ]
    if case.modality == target.modality:
        jobs.append(partial(dyesplit.StainNormalizer().fit(target.image).transform, case.image))
    return [str(result.kinds.count("dye")), *(milliseconds(seconds(job, 1)) for job in jobs)]


def commands(case: Case, target: Case) -> list[str]:
    write("image.ome.tif", case)
    runs = [(case.modality, *more) for more in ([], ["--denoise"])]
    if case.modality == target.modality:
        write("target.tif", target)
        runs.append(("normalize", "--target", "target.tif"))
    times = []
    for run in runs:
        with tempfile.TemporaryDirectory() as folder:
            times.append(in_new_process("-m", "dyesplit", *run, "image.ome.tif", "-o", folder)[0])
    return [f"{time:.1f}" for time in times]


def main() -> None:
    options = command_line(__doc__, [steps, commands]).parse_args()
    headers = {
        steps: [
            "Dyes found",
            "`unmix`",
            "`apply`",
            "Verdict",
            "Measure",
            "Denoised",
            "Report",
            "Normalise",
        ],
        commands: ["Separate", "With `--denoise`", "Normalise"],
    }
    target = Case("target", "brightfield", simulate.scanned_tile(seed=SEED + 1).image)
    for section in options.sections:
        header = ["Image", *headers[section]]
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            rows = [[case.title, *section(case, target), ""][: len(header)] for case in cases()]
        show(section.__name__, table(header, rows), "speed.md", update=options.update)


if __name__ == "__main__":
    main()
