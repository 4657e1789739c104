"""Running a method or a peer on scenes, and showing the outcome."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from peers import Peer

import dyesplit
from dyesplit import simulate
from dyesplit.methods import method_named
from dyesplit.methods.interface import Method
from dyesplit.methods.parts.factorisation import Factorisation
from dyesplit.metrics import best_pairs
from dyesplit.physics.signal import signal_from_raw
from dyesplit.vocabulary import Array

Contender = Callable[[simulate.Scene, int], dyesplit.Result]  # a scene, and a seed for a random start


class Exhibit(NamedTuple):
    table: str  # Markdown
    figure: Figure | None = None


class Outcomes(NamedTuple):
    """A row for each scene."""

    degrees: Array  # (scene, true component)
    percent: Array  # (scene, true component)
    seconds: Array


def ours(method: Method | str, *, told: bool = False, n_dyes: int | None = None) -> Contender:
    """A method given the number of dyes and, if told, the true spectra."""

    method = method_named(method) if isinstance(method, str) else method

    def run(scene: simulate.Scene, seed: int) -> dyesplit.Result:
        known = dict(zip(scene.names, scene.spectra, strict=True)) if told else None
        count = n_dyes or scene.kinds.count("dye")
        seeded = replace(method, seed=seed) if isinstance(method, Factorisation) else method
        return dyesplit.unmix(scene.image, scene.modality, method=seeded, n_dyes=count, known=known)

    return run


def theirs(peer: Peer) -> Contender:
    """A peer given the number of components and the true baseline, with NNLS maps from its spectra."""

    def run(scene: simulate.Scene, seed: int) -> dyesplit.Result:
        spectra = peer(signal_from_raw(scene.image.values, scene.modality, scene.baseline), len(scene.names))
        baseline = {"offset" if scene.modality == "fluorescence" else "white": scene.baseline}
        return dyesplit.Model.from_spectra(spectra, scene.modality, **baseline).apply(scene.image)

    return run


def trial(contender: Contender, scenes: Iterable[simulate.Scene]) -> Outcomes:
    """Errors as the papers take them: of the nearest components, whatever the method calls them."""
    rows = []
    for seed, scene in enumerate(scenes):
        start = time.process_time()
        result = contender(scene, seed)
        seconds = time.process_time() - start
        angles = dyesplit.spectral_angle(scene.spectra[:, None], result.spectra.values)
        degrees, percent = np.full(len(angles), 90.0), np.full(len(angles), 100.0)
        for true, found in best_pairs(angles):
            apart = dyesplit.spectral_angle(scene.maps[true].ravel(), result.maps.values[found].ravel())
            degrees[true] = angles[true, found]
            percent[true] = 100 * np.sin(np.radians(min(apart, 90)))
        rows.append((degrees, percent, seconds))
    return Outcomes(*map(np.array, zip(*rows, strict=True)))


def spread(errors: Array) -> str:
    """The mean and standard deviation over scenes of (scene, component) errors."""
    means = errors.mean(axis=1)
    return f"{means.mean():.1f} ± {means.std():.1f}"


def milliseconds(outcomes: Outcomes) -> str:
    # The median leaves out the first run's imports.
    return f"{1000 * np.median(outcomes.seconds):.0f}"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def error_bars(
    panels: Sequence[Axes], ticks: Sequence[object], label: str, series: Mapping[str, Sequence[Outcomes]]
) -> None:
    """Spectral errors on one panel and map errors on the other, with a group of bars at each tick."""
    width = 0.8 / len(series)
    for axes, measure, title in zip(
        panels, ["degrees", "percent"], ["Spectral angle, degrees", "Map error, %"], strict=True
    ):
        for place, (name, outcomes) in enumerate(series.items()):
            errors = np.array([getattr(each, measure).mean(axis=1) for each in outcomes])
            at = np.arange(len(ticks)) + (place + 0.5) * width - 0.4
            axes.bar(at, errors.mean(axis=1), width, yerr=errors.std(axis=1), label=name, capsize=2)
        axes.set(
            xticks=range(len(ticks)),
            xticklabels=[str(tick).replace(" / ", "\n") for tick in ticks],
            xlabel=label,
            ylabel=title,
            ylim=(0, None),
        )
    panels[0].legend(fontsize="small")
