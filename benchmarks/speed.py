"""Each feature beside its fastest peer, or beside a floor such as reading its input once.

    python benchmarks/speed.py [SECTION ...]

Times are the best of three after a warm-up. A peer that takes seconds runs once.
"""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import stored
import tifffile
import xarray as xr
from harness import command_line, in_new_process, milliseconds, peer_seconds, seconds, show, table
from macenko_pca import rgb_color_deconvolution, rgb_separate_stains_macenko_pca
from picard import picard
from sklearn.decomposition import NMF, FastICA

import dyesplit
from dyesplit import report, simulate
from dyesplit.methods import METHODS
from dyesplit.sample.drawing import PIXELS
from dyesplit.stream.writing import write_maps
from dyesplit.vocabulary import Array

Job = Callable[[], object]
Rows = Iterator[list[str]]  # the header, and then the rest

FIELD = 512  # a larger image repeats a simulated field of this side
DYES = ["AF488", "AF555", "DAPI"]
TOLD = ("s-nmf", "bcm", "sparse-tv", "rsfoba")  # the methods that need spectra
FEW_STEPS = 10  # of FastICA, which on some scenes does not converge and would flatter us
COMPARED = ["Work", "ms", "Beside", "Its ms", "Times as fast"]


@cache
def field(kind: str, side: int, bands: int, count: int, seed: int) -> simulate.Scene:
    options: dict[str, Any] = {} if kind == "rgb_slide" else {"bands": bands}
    options |= (
        {"stains": ["hematoxylin", "eosin", "DAB"][:count]} if "slide" in kind else {"dyes": DYES[:count]}
    )
    return getattr(simulate, kind)(size=side, seed=seed, **options)


def scene_of(
    kind: str,
    side: int,
    bands: int,
    count: int,
    dtype: str = "uint16",
    bands_at: str = "first",
    seed: int = 0,
) -> simulate.Scene:
    scene = field(kind, min(side, FIELD), bands, count, seed)
    pixels = np.tile(scene.image.values.astype(dtype), (-(-side // FIELD),) * 2)
    if bands_at == "last":
        pixels = np.moveaxis(np.dstack(pixels), -1, 0)
    image = scene.image
    return replace(scene, image=xr.DataArray(pixels, image.coords, image.dims, attrs=image.attrs))


def unmixed(scene: simulate.Scene, **options: Any) -> dyesplit.Result:
    return dyesplit.unmix(scene.image, scene.modality, **{"n_dyes": scene.kinds.count("dye"), **options})


def signal(scene: simulate.Scene) -> Array:
    """The (pixel, band) rows that a peer takes, from the true offset or white level."""
    pixels, level = scene.image.values.reshape(len(scene.image), -1).T, scene.baseline.astype(np.float32)
    return pixels - level if scene.modality == "fluorescence" else -np.log(pixels.clip(1) / level)


def outside_tools(scene: simulate.Scene, ica_steps: int = 200) -> dict[str, Job]:
    """Each finds spectra and maps. The first is the usual winner."""
    k = len(scene.names)
    if scene.image.attrs.get("is_rgb"):
        rgb = np.ascontiguousarray(np.moveaxis(scene.image.values, 0, -1))
        return {"macenko-pca": lambda: rgb_color_deconvolution(rgb, rgb_separate_stains_macenko_pca(rgb))}
    ica = FastICA(k, whiten_solver="eigh", max_iter=ica_steps, random_state=0)
    return {
        "FastICA": lambda: ica.fit_transform(signal(scene)),
        "Picard": lambda: picard(signal(scene).T, n_components=k, ortho=False, random_state=0),
        "NMF": lambda: NMF(k, random_state=0).fit_transform(signal(scene).clip(0)),
    }


def sampled_ica(scene: simulate.Scene) -> Array:
    """Maps by the matrix that FastICA finds in as many pixels as our sample has."""
    pixels = scene.image.values.reshape(len(scene.image), -1)
    sample = pixels[:, :: pixels.shape[1] // PIXELS].T.astype(np.float32)
    ica = FastICA(len(scene.names), whiten_solver="eigh", random_state=0).fit(sample)
    return ica.components_ @ pixels.astype(np.float32)


def compared(work: str, ours: float, other: str, theirs: float) -> list[str]:
    return [work, milliseconds(ours), other, milliseconds(theirs), f"{theirs / ours:.2f}"]


def race(work: str, job: Job, other: str, its_job: Job) -> list[str]:
    return compared(work, seconds(job), other, peer_seconds(its_job))


def peers() -> Rows:
    yield COMPARED
    four = scene_of("animal", 512, 4, 2)
    hals = partial(NMF(3, max_iter=500, tol=0, random_state=0).fit_transform, signal(four).clip(0))
    yield race("tbcr, animal, 512² x 4", partial(unmixed, four, method="tbcr"), "500 sweeps of HALS", hals)
    for title, scene, methods in [
        ("animal, 1024² x 11", scene_of("animal", 1024, 11, 2), ["auto"]),
        ("slide, 512² x 39", scene_of("slide", 512, 39, 2), ["sca", "auto"]),
        ("RGB slide, 2560²", scene_of("rgb_slide", 2560, 3, 2, "uint8", "last"), ["auto"]),
    ]:
        theirs = {name: peer_seconds(job) for name, job in outside_tools(scene).items()}
        for method in methods:
            ours = seconds(partial(unmixed, scene, method=method))
            yield from (compared(f"{method}, {title}", ours, *peer) for peer in theirs.items())
    animal = scene_of("animal", 1024, 11, 2)
    work, ours = "auto, told nothing, animal, 1024² x 11", partial(unmixed, animal, n_dyes=None)
    yield race(work, ours, "FastICA on a sample of our size", partial(sampled_ica, animal))
    tile = scene_of("rgb_slide", 256, 3, 2, "uint8", "last")
    yield race("auto, RGB tile, 256²", partial(unmixed, tile), *outside_tools(tile).popitem())
    three = simulate.channels(dyes=["DAPI", "GFP", "mCherry"], size=512)
    for title, scene in {"3 channels, 512²": three, "cells, 256² x 8": scene_of("cells", 256, 8, 3)}.items():
        yield race(f"auto, {title}", partial(unmixed, scene), "FastICA", outside_tools(scene)["FastICA"])


def methods() -> Rows:
    yield COMPARED
    animal, slide = scene_of("animal", 512, 8, 2), scene_of("slide", 512, 8, 2)
    known = dict(zip(animal.names, animal.spectra, strict=True))
    nmf = {scene.modality: peer_seconds(outside_tools(scene)["NMF"]) for scene in (animal, slide)}
    for method in METHODS:
        scene = slide if method in ("sca", "macenko") else animal
        ours = seconds(partial(unmixed, scene, method=method, known=known if method in TOLD else None))
        yield compared(method, ours, "NMF", nmf[scene.modality])


def experiments() -> Rows:
    yield COMPARED
    fields = [scene_of("cells", 512, 16, 3, seed=seed % 4) for seed in range(20)]
    images, first = [scene.image for scene in fields], fields[0]
    stack = replace(first, image=xr.concat(images, "z").transpose("band", ...).copy())
    ica = outside_tools(stack, FEW_STEPS)["FastICA"]
    theirs, model = peer_seconds(ica), unmixed(first).model
    joint = seconds(partial(dyesplit.fit, images, "fluorescence", n_dyes=3))
    yield compared("A joint fit of 20 images", joint, "FastICA on them all", theirs)
    yield compared("A z-stack of 20 planes", seconds(partial(unmixed, stack)), "FastICA on them all", theirs)
    for work, scene in {"an image": first, "the stack": stack}.items():
        product = partial(lambda scene: np.linalg.pinv(scene.spectra.T).astype("f4") @ signal(scene).T, scene)
        yield race(
            f"A fitted model on {work}", partial(model.apply, scene.image), "the matrix product", product
        )


def readers() -> Rows:
    yield COMPARED
    cube = scene_of("cells", 2048, 8, 3).image.values
    colour = np.dstack(scene_of("rgb_slide", 2048, 3, 2, "uint8").image.values)
    for name, path, library, its_job in stored.files(cube, colour):
        yield race(name, partial(lambda path: dyesplit.read(path).values, path), library, its_job)


def writers() -> Rows:
    yield COMPARED
    for side in (256, 4096):
        result = unmixed(scene_of("cells", side, 8, 3))
        style = {"colours": result.model.colours, "units": result.units, "overwrite": True}
        planes = np.concatenate([result.maps, result.flags.values[None]])
        floor = peer_seconds(partial(planes.tofile, "floor"))
        for name, path in {"OME-TIFF": "maps.ome.tif", "OME-Zarr": "maps.ome.zarr"}.items():
            ours = seconds(partial(write_maps, path, result.maps, result.flags, **style))
            yield compared(f"{name}, {side}²", ours, "the bare values", floor)
        picture = partial(stored.write_pictures, result.maps.values)
        yield race(
            f"The report, {side}²", partial(report.write_report, result, "a.html"), "maps as PNG", picture
        )
    yield race("overview.png", partial(report.write_picture, result, "a.png"), "maps as PNG", picture)


def command() -> Rows:
    yield COMPARED

    def best(*arguments: object) -> float:
        return min(in_new_process(*arguments)[0] for _ in range(3))

    image = scene_of("animal", 1024, 11, 2).image
    metadata = {"axes": "CYX", "Channel": {"EmissionWavelength": image["wavelength"].values.tolist()}}
    tifffile.imwrite("a.ome.tif", image.values, metadata=metadata)
    run = "-m", "dyesplit", "fluorescence", "a.ome.tif", "-o", "results", "--overwrite"
    imports = best("-c", "import numba, tifffile, xarray; xarray.DataArray([0])")
    yield compared(
        "`dyesplit --help`", best("-m", "dyesplit", "--help"), "importing Typer", best("-c", "import typer")
    )
    yield compared("`dyesplit info`", best("-m", "dyesplit", "info", "a.ome.tif"), "the imports", imports)
    warm = best(*run)
    yield compared("An animal, 1024² x 11, with its report", warm, "the imports", imports)
    first, _ = in_new_process(*run, NUMBA_CACHE_DIR=str(Path("kernels").absolute()))
    yield compared("The same, first after installing", first, "a later run", warm)


def main() -> None:
    sections = [peers, methods, experiments, readers, writers, command]
    options = command_line(__doc__, sections).parse_args()
    warnings.simplefilter("ignore")  # the peers' notes on convergence
    for section in options.sections:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            header, *rows = section()
        show(section.__name__, table(header, rows), "speed.md", update=options.update)


if __name__ == "__main__":
    main()
