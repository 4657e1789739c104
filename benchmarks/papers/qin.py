"""The experiments of Qin, Hu and Huang (2016), on simulated phantoms and animals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from harness import table
from matplotlib.figure import Figure
from papers.exhibits import Exhibit, error_bars, milliseconds, spread
from peers import PEERS
from trials import Outcomes, ours, theirs, trial

from dyesplit import simulate
from dyesplit.methods import L0Nmf, L1Hals, SNmf, Tbcr

PHIS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
THETAS = (1e-4, 5e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1, 0.5, 1.0)
NO_NOISE = 100  # dB. A surround of exact zeros would be left out, as lying outside the scan
RATIOS = (0.1, 0.3, 0.5, 0.7, 0.9)
ANIMALS: dict[str, dict[str, Any]] = {
    "AF488 + AF594": {"dyes": ("AF488", "AF594"), "bands": (542, 579, 624, 716)},
    "AF488 + AF555": {"dyes": ("AF488", "AF555"), "bands": (525, 542, 579, 624)},
}
# A median filter wipes out spots that are a few pixels wide, as they are in these small scenes.
TBCR: dict[str, Any] = {"median_passes": 0}


def phantoms(runs: int, **options: Any) -> list[simulate.Scene]:
    return [simulate.phantom(size=40, seed=seed, **options) for seed in range(runs)]


def _exhibit(
    label: str, ticks: Sequence[object], conditions: Mapping[str, Mapping[str, list[Outcomes]]]
) -> Exhibit:
    """For each condition a row of two panels, and a column of angles for each of its methods."""
    figure = Figure(figsize=(13, 3.6 * len(conditions)), layout="constrained")
    columns = {}
    for panels, (condition, series) in zip(
        figure.subplots(len(conditions), 2, squeeze=False), conditions.items(), strict=True
    ):
        error_bars(panels, ticks, f"{label} ({condition})", series)
        for name, outcomes in series.items():
            title = f"{name}, {condition}" if len(conditions) > 1 else name
            columns[title] = [spread(each.degrees) for each in outcomes]
    return Exhibit(table([label, *columns], zip(ticks, *columns.values(), strict=True)), figure)


def sparsity(runs: int) -> Exhibit:
    """Fig. 3: error against phi and theta, without noise and at 15 dB."""
    conditions = {}
    for condition, snr_db in {"no noise": NO_NOISE, "15 dB": 15}.items():
        scenes = phantoms(runs, snr_db=snr_db)
        conditions[condition] = {
            "l1-hals": [trial(ours(L1Hals(theta=theta)), scenes) for theta in THETAS],
            "s-nmf": [trial(ours(SNmf(sparsity=phi), told=True), scenes) for phi in PHIS],
            "tbcr": [trial(ours(Tbcr(sparsity=phi, **TBCR)), scenes) for phi in PHIS],
            "auto": [trial(ours("auto"), scenes)] * len(PHIS),
        }
    return _exhibit(
        "φ / θ", [f"{phi:g} / {theta:g}" for phi, theta in zip(PHIS, THETAS, strict=True)], conditions
    )


def autofluorescence(runs: int) -> Exhibit:
    """Fig. 4a: error against the ratio of autofluorescence to dye."""
    contenders = {
        "l1-hals": ours(L1Hals(theta=0.01)),
        "s-nmf": ours(SNmf(), told=True),
        "tbcr": ours(Tbcr(**TBCR)),
        "auto": ours("auto"),
    }
    groups = [phantoms(runs, ratio=ratio, snr_db=NO_NOISE) for ratio in RATIOS]
    series = {name: [trial(contender, scenes) for scenes in groups] for name, contender in contenders.items()}
    return _exhibit("Ratio", RATIOS, {"no noise": series})


def starts(runs: int) -> Exhibit:
    """Fig. 4b: error against the start."""
    scenes, names = phantoms(runs, snr_db=NO_NOISE), ("random", "graph", "pure")
    series = {
        method.name: [
            trial(ours(method(start=start, **settings), told=start == "pure"), scenes) for start in names
        ]
        for method, settings in {L1Hals: {"theta": 0.001}, SNmf: {}, Tbcr: TBCR}.items()
    }
    return _exhibit("Start", names, {"no noise": series})


def animals(runs: int) -> Exhibit:
    """Tables I to III: angles, map errors and run times on four-band animals."""
    contenders = {
        "nmu": ours("nmu"),
        "l0-nmf": ours(L0Nmf(sparsity=0.75)),
        "l1-hals": ours(L1Hals(theta=0.005)),
        "tbcr": ours(Tbcr(**TBCR)),
        "auto": ours("auto"),
        **{name: theirs(peer) for name, peer in PEERS.items()},
        **{f"{name} (told)": ours(name, told=True) for name in ("s-nmf", "bcm", "sparse-tv", "rsfoba")},
    }
    groups = [
        [simulate.animal(size=96, seed=seed, **animal) for seed in range(runs)] for animal in ANIMALS.values()
    ]
    series = {name: [trial(contender, scenes) for scenes in groups] for name, contender in contenders.items()}
    header = [title for pair in ANIMALS for title in (f"{pair}: each angle", "Mean", "Maps, %")]
    rows = [
        [name, *(cell for each in outcomes for cell in _cells(each)), milliseconds(outcomes[-1])]
        for name, outcomes in series.items()
    ]
    return Exhibit(table(["Method", *header, "ms"], rows))


def _cells(outcomes: Outcomes) -> list[str]:
    each = ", ".join(f"{angle:.1f}" for angle in outcomes.degrees.mean(axis=0))
    return [each, spread(outcomes.degrees), f"{outcomes.percent.mean():.0f}"]
