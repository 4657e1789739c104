"""The experiments of Begelman et al. (2009), on simulated slides."""

from __future__ import annotations

import numpy as np
from harness import table
from matplotlib.figure import Figure
from papers.exhibits import Exhibit, milliseconds, spread
from peers import PEERS, RGB_PEERS
from trials import Contender, ours, theirs, trial

from dyesplit import simulate
from dyesplit.methods import Sca

COMPONENTS = 6
CUBES = {"H-DAB": (423, 52), "H&E + DAB": (487, 34)}  # the paper's first wavelength and number of bands
SIX = {
    "sca, derivatives": ours(Sca(components=COMPONENTS)),
    "sca, contourlet": ours(Sca(components=COMPONENTS, transform="contourlet")),
    "pg-nmf": ours("pg-nmf", n_dyes=COMPONENTS),
}


def cube(stains: str, size: int, seed: int = 0) -> simulate.Scene:
    first, count = CUBES[stains]
    bands = np.linspace(first, 740, count)
    return simulate.slide(
        stains=stains.split(" + "), bands=bands, fringes=True, uneven_light=True, size=size, seed=seed
    )


def densities(runs: int) -> Exhibit:
    """Table I: six components of one 256 x 256 cube with two stains, and of one with three."""
    figure = Figure(figsize=(12, 13), layout="constrained")
    panels, rows = iter(figure.subplots(len(CUBES) * len(SIX), COMPONENTS)), []
    for stains in CUBES:
        scene = cube(stains, 256)
        for name, contender in SIX.items():
            result = contender(scene, 0)
            density, row = result.optical_density(), next(panels)
            order = np.argsort(-density)
            for axes, k in zip(row, order, strict=True):
                axes.imshow(result.maps[k], cmap="gray_r")
                axes.set(xticks=[], yticks=[], title=f"{density[k]:.4f}")
            row[0].set_ylabel(f"{stains}\n{name}")
            rows.append(
                [stains, name, *(f"{density[k]:.4f}" for k in order), milliseconds(trial(contender, [scene]))]
            )
    return Exhibit(table(["Stains", "Method", *range(1, COMPONENTS + 1), "ms"], rows), figure)


def _compared(contenders: dict[str, Contender], groups: dict[str, list[simulate.Scene]]) -> Exhibit:
    rows = []
    for name, contender in contenders.items():
        outcomes = [trial(contender, scenes) for scenes in groups.values()]
        cells = [cell for each in outcomes for cell in (spread(each.degrees), f"{each.percent.mean():.0f}")]
        rows.append([name, *cells, milliseconds(outcomes[-1])])
    header = [title for stains in groups for title in (f"{stains}: angle", "Maps, %")]
    return Exhibit(table(["Method", *header, "ms"], rows))


def cubes(runs: int) -> Exhibit:
    """Errors on cubes with fringes and uneven light."""
    contenders = {f"{name}, six components": SIX[name] for name in ("sca, derivatives", "sca, contourlet")}
    contenders |= {name: ours(name) for name in ("sca", "pg-nmf", "auto")}
    contenders |= {name: theirs(peer) for name, peer in PEERS.items()}
    return _compared(
        contenders, {stains: [cube(stains, 128, seed) for seed in range(runs)] for stains in CUBES}
    )


def scales(runs: int) -> Exhibit:
    """The contourlet's levels beside derivatives, in bright and dim light."""
    methods = {"Derivatives": Sca()}
    methods |= {f"Contourlet, levels={n}": Sca(transform="contourlet", levels=n) for n in (1, 2, 3)}
    rows = []
    for photons in (30_000, 3000, 300):
        scenes = [simulate.slide(stains="H-DAB", photons=photons, size=128, seed=n) for n in range(runs)]
        rows.append([photons, *(spread(trial(ours(each), scenes).degrees) for each in methods.values())])
    return Exhibit(table(["Photons", *methods], rows))


def colour(runs: int) -> Exhibit:
    """Errors on RGB tiles, which the paper did not try, and which Macenko's method needs."""
    contenders = {name: ours(name) for name in ("sca", "pg-nmf", "auto")}
    contenders |= {name: theirs(peer) for name, peer in RGB_PEERS.items()}
    groups = {
        stains: [simulate.rgb_slide(stains=[stains], size=96, seed=seed) for seed in range(runs)]
        for stains in ("H&E", "H-DAB")
    }
    return _compared(contenders, groups)
