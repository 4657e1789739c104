"""`auto` on fresh random scenes: beside outside tools, and with what a user may know.

python benchmarks/accuracy.py [--seed N] [--quick] [--verbose]
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from harness import command_line, show, table
from peers import PEERS, RGB_PEERS
from threadpoolctl import threadpool_limits
from trials import theirs, trial

import dyesplit
from dyesplit import simulate
from dyesplit.catalogue import FLUOROPHORES
from dyesplit.simulate.detector import GAIN, READ_NOISE
from dyesplit.vocabulary import Array

Rng = np.random.Generator
Recipe = Callable[..., simulate.Scene]  # a simulator with its options

SIZE = 128
SCENES, HARD_SCENES, QUICK_SCENES = 14, 8, 2  # of each kind
RIGHT, CLOSE = 5, 3  # degrees: a reliable dye should be within the first; one within the second, reliable
STAINS = ["H&E", "H&E", "H-DAB", "H-DAB", "H-AEC", "H-PAS", "Masson trichrome", "methyl green-DAB"]


def some_dyes(rng: Rng, count: int, gaps: tuple[float, float] = (25, 120)) -> dict[str, float]:
    """Names and peaks of random visible dyes, in random order, with neighbours that many nm apart."""
    peaks = {dye.name: dye.peak_nm for dye in FLUOROPHORES if 440 < dye.peak_nm < 720 and not dye.rare}
    while True:
        chosen = {str(name): peaks[name] for name in rng.choice(list(peaks), count, replace=False)}
        apart = np.diff(sorted(chosen.values()))
        if gaps[0] <= apart.min(initial=np.inf) and apart.max(initial=0) <= gaps[1]:
            return chosen


def whole(rng: Rng, least: float, most: float) -> int:
    """A number whose logarithm is uniform."""
    return round(least * (most / least) ** rng.random())


def phantom(rng: Rng) -> Recipe:
    ratio, snr_db, bands = whole(rng, 10, 90) / 100, whole(rng, 15, 40), whole(rng, 6, 35)
    return partial(simulate.phantom, ratio=ratio, snr_db=snr_db, bands=bands)


def fluorescent(simulator: Recipe, most_dyes: int, glow: tuple[int, int] | None, rng: Rng) -> Recipe:
    dyes = list(some_dyes(rng, rng.integers(2, most_dyes + 1)))
    bands, photons = whole(rng, len(dyes) + 3, 32), whole(rng, 60, 3000)
    share = whole(rng, *glow) / 100 if glow else 0
    return partial(simulator, dyes=dyes, bands=bands, photons=photons, autofluorescence=share)


def filters(rng: Rng) -> Recipe:
    dyes = some_dyes(rng, rng.integers(2, 5), gaps=(40, 120))
    bands = sorted(round(peak + rng.uniform(0, 15)) for peak in dyes.values())
    return partial(simulate.cells, dyes=list(dyes), bands=bands, photons=whole(rng, 60, 3000))


def cube(rng: Rng) -> Recipe:
    stains = str(rng.choice([*STAINS, "H&E-DAB", "H-DAB-fast red"]))
    faults = {fault: rng.random() < 0.3 for fault in ("fringes", "uneven_light", "dust", "dead_band")}
    bands, photons = whole(rng, 10, 40), whole(rng, 2000, 40000)
    return partial(simulate.slide, stains=[stains], bands=bands, photons=photons, **faults)


def colour(rng: Rng) -> Recipe:
    return partial(simulate.rgb_slide, stains=[str(rng.choice(STAINS))], pen=rng.random() < 0.2)


def without_wavelengths(recipe: Recipe, **options: Any) -> simulate.Scene:
    scene = recipe(**options)
    return replace(scene, image=scene.image.drop_vars("wavelength"))


def unlabelled(rng: Rng) -> Recipe:
    return partial(
        without_wavelengths, FAMILIES[rng.choice(["animal", "cells", "tissue", "slide cubes"])](rng)
    )


FAMILIES: dict[str, Callable[[Rng], Recipe]] = {
    "phantom": phantom,
    "animal": partial(fluorescent, simulate.animal, 3, (20, 100)),
    "cells": partial(fluorescent, simulate.cells, 5, None),
    "tissue": partial(fluorescent, simulate.cells, 4, (15, 80)),
    "one band per dye": filters,
    "no wavelengths": unlabelled,
    "slide cubes": cube,
    "RGB": colour,
}


def described(recipe: Any) -> str:
    """The call that makes a scene again."""
    arguments = [
        *map(described, recipe.args),
        *(f"{key}={value!r}" for key, value in recipe.keywords.items()),
    ]
    return f"{recipe.func.__name__}({', '.join(arguments)})"


def rivals(scene: simulate.Scene) -> dict[str, list[float]]:
    """The errors on the dyes of each peer's nearest components, and of NNLS on the true spectra."""
    peers = (RGB_PEERS if scene.image.attrs["is_rgb"] else PEERS) | {"truth": lambda *_: scene.spectra}
    outcomes = {name: trial(theirs(peer), [scene]) for name, peer in peers.items()}
    dyes = np.equal(scene.kinds, "dye")
    return {
        name: [each.degrees[0, dyes].mean(), each.percent[0, dyes].mean()] for name, each in outcomes.items()
    }


def judged(scene: simulate.Scene, result: dyesplit.Result) -> list[tuple[bool, float]]:
    """For each dye found, whether it was called reliable, and its angle to the nearest true dye."""
    truth = scene.spectra[np.equal(scene.kinds, "dye")]
    angles = dyesplit.spectral_angle(truth[:, None], result.spectra.values).min(axis=0)
    return [(bool(result.reliable[k]), angles[k]) for k, kind in enumerate(result.kinds) if kind == "dye"]


def tally(counted: list[bool], verdicts: list[tuple[bool, float]]) -> list[str]:
    precise = [angle <= RIGHT for reliable, angle in verdicts if reliable]
    recalled = [reliable for reliable, angle in verdicts if angle <= CLOSE]
    return [f"{sum(hits)} of {len(hits)}" for hits in (counted, precise, recalled)]


def families(options: Namespace) -> str:
    rows, all_counted, all_verdicts = [], [], []
    for number, (family, draw) in enumerate(FAMILIES.items()):
        rng, errors, counted, verdicts = np.random.default_rng([options.seed, number]), [], [], []
        for _ in range(QUICK_SCENES if options.quick else SCENES):
            recipe = partial(draw(rng), size=SIZE, seed=int(rng.integers(10**6)))
            scene = recipe()
            count = scene.kinds.count("dye")
            result = dyesplit.unmix(scene.image, scene.modality, n_dyes=count)
            found = dyesplit.fit(scene.image, scene.modality).kinds.count("dye")
            score = simulate.score(scene, result)
            errors.append({"auto": [score.degrees, score.map_percent], **rivals(scene)})
            counted.append(found == count)
            verdicts += judged(scene, result)
            if options.verbose:
                print(
                    f"{score.degrees:5.1f} deg {score.map_percent:3.0f} % {found}/{count} dyes",
                    described(recipe),
                )
        means = {name: np.mean([each[name] for each in errors], axis=0) for name in errors[0]}
        ours, truth = means.pop("auto"), means.pop("truth")
        best = [min((mean[measure], name) for name, mean in means.items()) for measure in (0, 1)]
        worst = max(each["auto"][0] for each in errors)
        cells = [f"{ours[0]:.1f}", f"{worst:.1f}", "{:.1f}, {}".format(*best[0])]
        cells += [f"{ours[1]:.1f}", f"{truth[1]:.1f}", "{:.1f}, {}".format(*best[1])]
        rows.append([family, *cells, *tally(counted, verdicts)])
        all_counted += counted
        all_verdicts += verdicts
    header = ["Family", "Angle", "Worst scene", "Best peer", "Maps, %", "True spectra", "Best peer"]
    header += ["Counted right", f"Reliable: within {RIGHT}°", f"Within {CLOSE}°: reliable"]
    return table(header, [*rows, ["all", *[""] * 6, *tally(all_counted, all_verdicts)]])


def photographed(scene: simulate.Scene, maps: Array, rng: Rng) -> simulate.Scene:
    """Other amounts of the same dyes, under the same camera."""
    photons = rng.poisson(np.tensordot(scene.spectra.T, maps, 1) / GAIN)
    counts = GAIN * photons + rng.normal(scene.baseline[:, None, None], READ_NOISE, photons.shape)
    return replace(scene, image=scene.image.copy(data=counts.round().astype(np.uint16)), maps=maps)


HARD = {
    # nm between neighbouring dyes, bands, photons, and how much of the first dye goes with the second
    "Similar dyes": ((10, 25), 6, 100, 0),
    "15 photons": ((25, 60), 16, 15, 0),
    "A dye never alone": ((25, 60), 5, 300, 0.6),
}


def informed(recipe: Recipe, overlap: float, rng: Rng) -> dict[str, simulate.Score]:
    """The errors on one field of an experiment with three dyes, for each thing that a user could add."""
    truth = recipe(seed=rng.integers(10**6))

    def field(*present: int) -> xr.DataArray:
        maps = recipe(seed=rng.integers(10**6)).maps
        return photographed(truth, maps * np.isin(range(4), [*present, 3])[:, None, None], rng).image

    maps = truth.maps.copy()
    maps[0] += overlap * maps[1]
    scene, dyes = photographed(truth, maps, rng), truth.names[:3]
    unmix = partial(dyesplit.unmix, scene.image, "fluorescence", n_dyes=3)
    results = {
        "Only the count": unmix(),
        "The names": unmix(dyes=dyes),
        "One dye's spectrum": unmix(known={dyes[1]: truth.spectra[1]}),
        "Every dye's spectrum": unmix(known=dict(zip(dyes, truth.spectra, strict=False))),
        "Controls": unmix(controls={name: field(k) for k, name in enumerate(truth.names)}),
        "A joint fit with three more fields": dyesplit.fit(
            [scene.image, field(0, 1), field(0, 2), field(1, 2)], "fluorescence", n_dyes=3
        ).apply(scene.image),
    }
    return {name: simulate.score(scene, result) for name, result in results.items()}


def knowledge(options: Namespace) -> str:
    columns = []
    for number, (gaps, bands, photons, overlap) in enumerate(HARD.values()):
        rng, scores = np.random.default_rng([options.seed, len(FAMILIES) + number]), []
        for _ in range(QUICK_SCENES if options.quick else HARD_SCENES):
            dyes = list(some_dyes(rng, 3, gaps))
            recipe = partial(
                simulate.cells, dyes=dyes, bands=bands, photons=photons, autofluorescence=0.4, size=SIZE
            )
            scores.append(informed(recipe, overlap, rng))
            if options.verbose:
                print(*(f"{score.degrees:5.1f}" for score in scores[-1].values()), "deg", described(recipe))
        for measure in ("degrees", "map_percent"):
            columns.append(
                [f"{np.mean([getattr(s[name], measure) for s in scores]):.1f}" for name in scores[0]]
            )
    header = ["Given", *(title for kind in HARD for title in (f"{kind}: angle", "Maps, %"))]
    return table(header, zip(scores[0], *columns, strict=True))


def main() -> None:
    parser = command_line(__doc__, [families, knowledge])
    parser.add_argument("--seed", type=int, default=0, help="each gives other scenes")
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_SCENES} scenes of each kind")
    parser.add_argument("--verbose", action="store_true", help="a line for each scene")
    options = parser.parse_args()
    if options.update and (options.quick or options.seed):
        parser.error("the docs hold the full run with seed 0; leave out --update")
    for section in options.sections:
        with threadpool_limits(1):  # on images this small, BLAS's threads slow the peers down
            show(section.__name__, section(options), "accuracy.md", update=options.update)


if __name__ == "__main__":
    main()
