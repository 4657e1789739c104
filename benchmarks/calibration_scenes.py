"""Images with known dyes, of all the kinds that `auto`'s general search meets, for calibration.py."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
import xarray as xr
from accuracy import Rng, cube, filters, some_dyes, whole
from scipy import ndimage

import dyesplit
from dyesplit import simulate
from dyesplit.vocabulary import Array

SIZE = 176
LASERS = [405, 445, 488, 561, 640]
BACKGROUNDS = ["NADH", "flavins", "collagen", "elastin", "lipofuscin"]


class Case(NamedTuple):
    """`spectra` are the dyes', and then any backgrounds'. `varies` if their peaks were made to wander."""

    image: xr.DataArray
    spectra: Array
    dyes: int
    varies: bool = False
    names: tuple[str, ...] = ()
    modality: str = "fluorescence"
    is_real: bool = False


def of_scene(scene: simulate.Scene, varies: bool = False) -> Case:
    dyes = scene.kinds.count("dye")
    return Case(scene.image, scene.spectra, dyes, varies, scene.names[:dyes], scene.modality)


def seeded(rng: Rng) -> dict[str, int]:
    return {"size": SIZE, "seed": int(rng.integers(10**6))}


def panel(rng: Rng, blended: bool = False) -> tuple[simulate.Scene, bool]:
    """A lambda stack, or several lasers' worth, with any of a real image's faults."""
    has_lasers, varies = rng.random() < 0.15, rng.random() < 0.3
    count = int(rng.integers(5, 10) if has_lasers else rng.integers(1, 6))
    dyes = list(some_dyes(rng, count, (8, 120) if has_lasers else (rng.choice([14, 25, 35]), 150)))
    backgrounds = rng.choice(BACKGROUNDS, 4 if blended else rng.choice([0, 0, 0, 0, 0, 1, 2]), replace=False)
    scene = simulate.cells(
        dyes=dyes,
        bands=14 if has_lasers else whole(rng, count + min(len(backgrounds), 2) + 3, 32),
        lasers=LASERS[: 3 + sum(peak > 600 for peak in map(peak_nm, dyes)) // 2] if has_lasers else (),
        specimen=rng.choice(["culture", "culture", "tissue", "bacteria"]),
        autofluorescence=whole(rng, 20, 150) / 100 * (not len(backgrounds) and rng.random() < 0.4),
        backgrounds={str(name): rng.uniform(0.15, 0.5) for name in backgrounds},
        wander_nm=rng.uniform(1, 4, count) * varies,
        brightness=[whole(rng, 12, 100) / 100 if rng.random() < 0.4 else 1 for _ in dyes],
        colocalisation=rng.uniform(0, 0.6) * (count > 1 and rng.random() < 0.3),
        texture=0.2,
        haze=0.2,
        excess_noise=rng.uniform(1, 1.6),
        photons=whole(rng, 40, 2000),
        **seeded(rng),
    )
    return scene, varies


def peak_nm(dye: str) -> float:
    return dyesplit.catalogue.lookup(dye, "fluorescence").peak_nm


def cells(rng: Rng, _: Path) -> Case:
    return of_scene(*panel(rng))


def animal(rng: Rng, _: Path) -> Case:
    dyes = list(some_dyes(rng, rng.integers(1, 4)))
    bands, glow, photons = whole(rng, len(dyes) + 2, 16), whole(rng, 20, 300) / 100, whole(rng, 300, 3000)
    return of_scene(
        simulate.animal(dyes=dyes, bands=bands, autofluorescence=glow, photons=photons, **seeded(rng))
    )


def one_band_per_dye(rng: Rng, folder: Path) -> Case:
    scene = filters(rng)(texture=0.2, haze=0.2, **seeded(rng))
    return with_real_maps(scene, False, rng, folder) if rng.random() < 0.7 else of_scene(scene)


def slide(rng: Rng, _: Path) -> Case:
    return of_scene(cube(rng)(**seeded(rng)))


@cache
def real_fields(folder: Path) -> list[Array]:
    """Each field's channels as maps: without pixel noise or offset, and near 1 where they are bright."""
    fields = []
    for path in sorted((folder / "ordinary/fields").glob("*.tif")):
        pixels = tifffile.imread(path).astype(float)
        zoom = 1.2 * SIZE / min(pixels.shape[1:])
        maps = ndimage.zoom(
            ndimage.gaussian_filter(pixels, (0, 0.5 / zoom + 0.4, 0.5 / zoom + 0.4)), (1, zoom, zoom), order=1
        )
        low, high = np.percentile(maps, [15, 99.8], axis=(1, 2), keepdims=True)
        fields.append(((maps - low) / (high - low)).clip(0, 2))
    return fields


def on_real_fields(rng: Rng, folder: Path) -> Case:
    """In a quarter, four kinds of autofluorescence lie together as one, as they do in tissue."""
    scene, varies = panel(rng, blended := rng.random() < 0.25)
    if blended:
        blend = rng.uniform(0.2, 1, 4) @ scene.spectra[-4:]
        spectra, maps = np.vstack([scene.spectra[:-4], blend / blend.max()]), scene.maps[:-3] * 1
        maps[-1] *= rng.uniform(0.5, 3)
        scene = replace(scene, spectra=spectra, maps=maps, names=scene.names[:-3])
    return with_real_maps(scene, varies, rng, folder)


def with_real_maps(scene: simulate.Scene, varies: bool, rng: Rng, folder: Path) -> Case:
    """A scene's spectra on real structures. The channels of one field stay in register."""
    fields, maps = real_fields(folder), []
    for at in rng.permutation(len(fields)):
        y, x = (rng.integers(side - SIZE) for side in fields[at].shape[1:])
        maps += list(
            rng.permutation(np.rot90(fields[at][:, y : y + SIZE, x : x + SIZE], rng.integers(4), (1, 2)))
        )
    case, maps = of_scene(scene, varies), np.array(maps[: len(scene.spectra)])
    # Autofluorescence has some structure. If its spectrum is narrow, only its evenness can tell.
    for glow, spectrum in zip(maps[case.dyes :], scene.spectra[case.dyes :], strict=True):
        is_broad = spectrum.mean() > 0.35
        floor, outline = (
            rng.uniform(-0.4 if is_broad else 0.2, 0.6),
            ndimage.gaussian_filter(rng.normal(size=glow.shape), 25),
        )
        glow[:] = (glow + max(floor, 0) * (1 - glow)) * (
            outline > np.quantile(outline, rng.uniform(0.05, 0.3) * (floor > 0))
        )
    maps *= np.percentile(scene.maps, 99.8, axis=(1, 2), keepdims=True) / 2
    light, nm = np.tensordot(scene.spectra.T, maps, 1), scene.image["wavelength"].values
    if varies and "excitation" not in scene.image.coords:
        slopes = np.gradient(scene.spectra[: case.dyes], nm, axis=1)
        light -= np.tensordot(slopes.T, maps[: case.dyes] * scene.peak_shifts, 1)
    counts = 2 * rng.poisson(light.clip(0)) + rng.normal(100, 2, light.shape)
    return case._replace(image=scene.image.copy(data=counts.round().astype(np.uint16)))


@cache
def single_dyes(folder: Path) -> list[list[xr.DataArray]]:
    """Sets of real images of one dye each, with the same bands within a set."""
    nm = pd.read_csv(folder / "bacteria/endmembers.csv").iloc[:, 0].to_numpy(float)
    bacteria = [
        dyesplit.read(path).assign_coords(wavelength=("band", nm))
        for path in sorted(folder.glob("bacteria/*.tif"))
    ]
    others = ("five_dyes/single_*.lsm", "ordinary/proteins/*.tif")
    return [bacteria, *([dyesplit.read(path) for path in sorted(folder.glob(each))] for each in others)]


def cropped(image: xr.DataArray, side: int, rng: Rng) -> xr.DataArray:
    y, x = (rng.integers(size - side + 1) for size in image.shape[1:])
    part = image[:, y : y + side, x : x + side]
    return part.copy(data=np.rot90(part.values, rng.integers(4), (1, 2)))


def usual_spectrum(image: xr.DataArray) -> Array:
    """Of the bright, unsaturated pixels."""
    pixels = image.values.astype(float)
    level = ndimage.gaussian_filter(pixels.sum(axis=0), 2)
    bright = (level > 0.2 * np.percentile(level, 99.5)) & (pixels < pixels.max()).all(axis=0)
    return pixels[:, bright].mean(axis=1) - np.percentile(pixels, 5, axis=(1, 2))


def one_real_dye(rng: Rng, folder: Path) -> Case:
    images = single_dyes(folder)[rng.integers(3)]
    image = images[rng.integers(len(images))]
    image = cropped(image, int(0.85 * min(image.shape[1:])), rng)
    return Case(image, usual_spectrum(image)[None], 1, is_real=True)


def real_dyes_added(rng: Rng, folder: Path) -> Case:
    images = single_dyes(folder)[rng.choice([0, 0, 1])]
    side = int(0.9 * min(min(each.shape[1:]) for each in images))
    parts = [
        cropped(images[at], side, rng) for at in rng.permutation(len(images))[: rng.integers(2, len(images))]
    ]
    total = parts[0].copy(data=np.sum([part.values for part in parts], axis=0, dtype=np.uint16))
    return Case(total, np.array([usual_spectrum(part) for part in parts]), len(parts), is_real=True)


KINDS: list[Callable[[Rng, Path], Case]] = [
    *[cells] * 3,
    *[on_real_fields] * 6,
    *[animal, one_real_dye] * 2,
    real_dyes_added,
    one_band_per_dye,
    slide,
]


def case_numbered(number: int, folder: Path) -> Case:
    """Always the same for one number. One simulated image in five has no wavelengths."""
    rng = np.random.default_rng(number)
    case = KINDS[number % len(KINDS)](rng, folder)
    if case.names and "excitation" not in case.image.coords and rng.random() < 0.2:
        return case._replace(image=case.image.drop_vars("wavelength"), names=())
    return case
