"""Each part of auto is needed: a scene that it gets right goes wrong without that part."""

from functools import partial

import numpy as np
import pytest

import dyesplit
from dyesplit import simulate
from dyesplit.methods import Auto
from dyesplit.methods.auto.levels import MOVES, sum_levels
from dyesplit.methods.auto.spectral.objective import moments


def dim_among_like(dyes, seed, **options):
    return simulate.cells(dyes=dyes, specimen="bacteria", photons=100, size=128, seed=seed, **options)


FAR_RED = partial(dim_among_like, ["AF633", "AF660", "AF680"], brightness=[1, 0.2, 0.5], bands=10)
PARTS = {
    "the slopes of fine detail": (
        lambda: simulate.channels(dyes=2, leak=0.3, size=128, seed=2),
        {"slope_weight": 0},
    ),
    "any colour that is left": (
        lambda: simulate.cells(dyes=["DAPI", "AF594", "mCherry"], specimen="bacteria", size=128, seed=5),
        {"remaining_worth": 0},
    ),
    "channels that lie together": (
        lambda: simulate.channels(dyes=2, leak=0, colocalisation=0.4, size=160),
        {"together_odds": 0},
    ),
    "ink": (lambda: simulate.rgb_slide(pen=True, size=128), {"ink_price": 1e3}),
    "pure hues": (
        lambda: simulate.rgb_slide(stains=["H-DAB"], size=128),
        {"hue_pure_weight": 0, "hue_tightness": 0},
    ),
    "spots that lack a dye": (lambda: FAR_RED(13), {"pure_weight": 0}),
    "the image's purity": (lambda: FAR_RED(1), {"purity_power": 0, "purity_worth": 0}),
    "the discount for a dim dye": (lambda: FAR_RED(0), {"dim_discount": 0}),
    "the long move": (
        lambda: dim_among_like(
            ["AF633", "AF647", "AF660", "AF680"], 0, brightness=[1, 1, 0.2, 0.5], bands=12
        ),
        {"leap_worth": 0},
    ),
    "a colour that variation explains": (
        lambda: simulate.cells(wander_nm=4, photons=2000, size=128, seed=4),
        {"variation_worth": 0},
    ),
    "no negative amounts": (
        lambda: simulate.cells(autofluorescence=0.5, size=128, seed=1),
        {"negative_weight": 0},
    ),
    "room for colocalisation": (
        lambda: simulate.cells(dyes=["AF488", "AF555"], colocalisation=0.5, bands=6, size=128, seed=5),
        {"colocalisation_price": 1e3},
    ),
    "room for varying colour": (
        lambda: simulate.cells(dyes=["EGFP", "mCherry"], wander_nm=3, size=128, seed=3),
        {"shift_nm": 0, "band_variation": 0, "most_variation": 1e-4},
    ),
    "the price of a shade": (lambda: simulate.cells(wander_nm=3.5, size=128, seed=2), {"twin_price": 0}),
    "templates": (
        lambda: simulate.cells(dyes=["AF488", "AF555"], colocalisation=0.5, bands=6, size=128, seed=5),
        {"free_odds": 1e6},
    ),
}


def worst_degrees(scene, method):
    result = dyesplit.unmix(scene.image, scene.modality, method=method)
    if result.kinds.count("dye") != scene.kinds.count("dye"):
        return 90
    return max(simulate.score(scene, result).each_degrees)


@pytest.mark.parametrize("part", PARTS)
def test_a_scene_needs_this_part(part):
    make, switched_off = PARTS[part]
    scene = make()
    with_it = worst_degrees(scene, Auto())
    assert with_it < 4
    assert worst_degrees(scene, Auto(**switched_off)) > max(3, 1.3 * with_it)


@pytest.mark.parametrize("least", [0.05, 0.2, 0.4])
def test_the_levels_point_to_the_least_ratio_that_many_spots_share(least):
    rng = np.random.default_rng(0)
    ratio = least + rng.exponential(0.5, 400) * (rng.random(400) < 0.7) + rng.normal(0, 0.02, 400)
    sums = np.empty((3, len(MOVES)), "f4")
    sum_levels(ratio.astype("f4"), np.full(400, 0.02**2, "f4"), np.full(400, 1 / 400, "f4"), sums)
    assert moments([[16, 0, -450]] @ sums, 1)[0] == pytest.approx(least, abs=0.04)
