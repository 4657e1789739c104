"""`auto` with no options on simulated images that have real ones' faults: its score, its parts, its tuning.

python benchmarks/tuning.py [families] [parts] [--seed N]
python benchmarks/tuning.py --tune component_price twin_price
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from accuracy import Recipe, Rng, some_dyes, whole
from harness import command_line, show, table
from threadpoolctl import threadpool_limits

import dyesplit
from dyesplit import simulate
from dyesplit.methods import Auto

SIZE, SCENES = 160, 12
RIGHT, WRONG = 5, 10  # degrees, for the worst dye: right within the first, and wrong past the second
FACTOR, LEAST_GAIN = 1.5, 0.01  # of a step in tuning, and in the loss for it to be taken

PARTS: dict[str, dict[str, float]] = {
    "independent detail": {"detail_weight": 0, "slope_weight": 0},
    "spots that lack a dye": {"pure_weight": 0, "hue_pure_weight": 0},
    "no negative amounts": {"negative_weight": 0, "overdraft_weight": 0},
    "room for colocalisation": {"colocalisation_price": 1e3, "together_odds": 0},
    "room for varying colour": {"shift_nm": 0, "band_variation": 0, "most_variation": 1e-4},
    "the image's purity": {"purity_power": 0, "purity_worth": 0, "leap_worth": 0},
    "the price of a shade": {"twin_price": 0},
    "any colour that is left": {"remaining_worth": 0},
    "templates": {"free_odds": 1e6},
}


class Outcome(NamedTuple):
    """Of one scene. `degrees` is the worst dye's, or 90 if the count is wrong."""

    degrees: float
    reliable: bool


def channels(leaks: bool, rng: Rng) -> Recipe:
    leak, together = rng.uniform(0.1, 0.4) * leaks, rng.uniform(0, 0.5)
    return partial(simulate.channels, dyes=int(rng.integers(2, 5)), leak=leak, colocalisation=together)


def panel(rng: Rng, **faults: object) -> Recipe:
    dyes = list(some_dyes(rng, rng.integers(2, 5), gaps=(35, 120)))
    bands, photons = whole(rng, 12, 32), whole(rng, 150, 2000)
    return partial(simulate.cells, dyes=dyes, bands=bands, photons=photons, texture=0.2, haze=0.2, **faults)


def tile(stains: list[str], rng: Rng) -> Recipe:
    return partial(simulate.scanned_tile, stains=[str(rng.choice(stains))], glass=rng.random() < 0.7)


FAMILIES: dict[str, Callable[[Rng], Recipe]] = {
    "channels with no leak": partial(channels, False),
    "channels with leaks": partial(channels, True),
    "dyes that lie together": partial(panel, colocalisation=0.5),
    "dyes that vary": partial(panel, wander_nm=3, excess_noise=1.5),
    "two backgrounds": partial(panel, backgrounds={"elastin": 0.3, "lipofuscin": 0.3}),
    "H&E and H-DAB tiles": partial(tile, ["H&E", "H-DAB"]),
    "special stains": partial(tile, ["H-PAS", "Masson trichrome", "picrosirius red", "Perls"]),
}


@cache
def scenes(family: str, seed: int) -> list[simulate.Scene]:
    rng = np.random.default_rng([seed, list(FAMILIES).index(family)])
    return [FAMILIES[family](rng)(size=SIZE, seed=int(rng.integers(10**6))) for _ in range(SCENES)]


def outcome(scene: simulate.Scene, method: Auto) -> Outcome:
    result = dyesplit.unmix(scene.image, scene.modality, method=method)
    found = [row for row, kind in enumerate(result.kinds) if kind == "dye" and result.present[row]]
    is_counted = len(found) == scene.kinds.count("dye")
    degrees = max(simulate.score(scene, result).each_degrees) if is_counted else 90
    return Outcome(degrees, bool(found) and all(result.reliable[row] for row in found))


def outcomes(method: Auto, seed: int) -> list[Outcome]:
    return [outcome(scene, method) for family in FAMILIES for scene in scenes(family, seed)]


def loss(found: list[Outcome]) -> float:
    """Capped, so that a few hopeless scenes do not decide."""
    return float(np.mean([min(4, np.log1p((each.degrees / 3) ** 2)) for each in found]))


def tally(found: list[Outcome]) -> list[object]:
    trusted = [each for each in found if each.reliable]
    right = sum(each.degrees <= RIGHT for each in found)
    return [f"{right} of {len(found)}", len(trusted), sum(each.degrees > WRONG for each in trusted)]


def families(options: Namespace) -> str:
    found = {name: [outcome(scene, Auto()) for scene in scenes(name, options.seed)] for name in FAMILIES}
    rows = [[name, *tally(each)] for name, each in found.items()]
    rows.append(["all", *tally([one for each in found.values() for one in each])])
    return table(["Family", "Right", "Called reliable", "Of those, wrong"], rows)


def parts(options: Namespace) -> str:
    found = {name: outcomes(Auto(**off), options.seed) for name, off in ({"nothing": {}} | PARTS).items()}
    return table(["Without", "Right", "Loss"], [[k, tally(v)[0], f"{loss(v):.2f}"] for k, v in found.items()])


def tune(names: list[str], seed: int) -> None:
    """One round of coordinate search. Check what it finds on another seed, and on real images."""
    best = Auto()
    least = loss(outcomes(best, seed))
    for name in names:
        for factor in (FACTOR, 1 / FACTOR):
            while True:
                value = getattr(best, name)
                tried = replace(best, **{name: type(value)(value * factor)})
                if (new := loss(outcomes(tried, seed))) > least - LEAST_GAIN:
                    break
                best, least = tried, new
        print(f"{name} = {getattr(best, name):.3g}, loss {least:.3f}", flush=True)


def main() -> None:
    parser = command_line(__doc__, [families, parts])
    parser.add_argument("--seed", type=int, default=0, help="each gives other scenes")
    parser.add_argument("--tune", nargs="+", metavar="FIELD", help="search these fields of Auto instead")
    options = parser.parse_args()
    if options.update and options.seed:
        parser.error("the docs hold the run with seed 0; leave out --update")
    with threadpool_limits(1):
        if options.tune:
            tune(options.tune, options.seed)
            return
        for section in options.sections:
            show(f"tuning {section.__name__}", section(options), "accuracy.md", update=options.update)


if __name__ == "__main__":
    main()
