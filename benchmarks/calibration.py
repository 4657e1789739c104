"""Fit the three models of `auto`'s general search, and write them to its calibration.json.

python benchmarks/calibration.py FOLDER [--scenes N] [--update]

The folder holds the public images that docs/auto.md lists. The models for backgrounds and shades are fitted
first, from fits that start at the truth and from the search's. The verdict's is then fitted to the search's
own answers.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import some_dyes
from calibration_scenes import Case, case_numbered
from harness import command_line, table
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.neural_network import MLPClassifier

import dyesplit
from dyesplit.methods import Auto
from dyesplit.methods.auto.spectral import calibration
from dyesplit.methods.auto.spectral.evidence import gather_evidence
from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.roles import Role
from dyesplit.methods.auto.spectral.selection import search
from dyesplit.methods.auto.spectral.signs import signs_of_error
from dyesplit.methods.auto.spectral.starts import with_unexplained_colour
from dyesplit.methods.auto.subspace import find_subspace
from dyesplit.methods.interface import Problem, Separation
from dyesplit.metrics import best_pairs, spectral_angle
from dyesplit.vocabulary import Array

RIGHT, SAME = 5.0, 12.0  # degrees within which a dye is right, and within which it is still that dye
SHADE = 35.0  # degrees within which a further component is a shade of a dye
RIDGE = 0.05
NETWORKS, UNITS, UNIT_RIDGE = 4, 8, 3.0  # for shades
REAL_WEIGHT = 3.0  # of the pairs in a real image, of which there are few
SEEN = 3.5  # deviations, under which a component is noise

Example = tuple[str, dict[str, float], bool, float]  # the question, the signs, the answer, and its weight


class PosedError(Exception):
    """Carries a problem out of the fit that posed it."""


class Probe(Auto):
    def separate(self, problem: Problem) -> Separation:
        raise PosedError(problem)


def fitter_for(case: Case, **told: object) -> Fitter | None:
    """None if a band was left out, since the true spectra then have others."""
    try:
        dyesplit.fit(case.image, case.modality, method=Probe(), **told)
    except PosedError as posed:
        (problem,) = posed.args
    if len(problem.signal) != case.spectra.shape[1]:
        return None
    settings, known = Auto().for_modality(problem.modality), np.zeros((0, len(problem.signal)))
    subspace = find_subspace(problem, problem.noise, known, settings)
    return Fitter.of(problem, gather_evidence(problem, problem.noise, subspace, settings), known, settings)


def rows_of(question: str, signs: dict, answers: dict[int, bool], weight: float = 1) -> Iterator[Example]:
    for row, answer in answers.items():
        yield question, {name: float(values[row]) for name, values in signs.items()}, answer, weight


def from_the_truth(case: Case) -> Iterator[Example]:
    """Which components are backgrounds and which pairs are shades, among the true ones and further ones."""
    if case.modality != "fluorescence" or not (fitter := fitter_for(case)):
        return
    count, subspace = len(case.spectra), fitter.evidence.subspace
    roles = [Role("dye" if row < case.dyes else "background") for row in range(count)]
    if count > len(subspace.into):
        return
    fits = [fit := fitter.fit(case.spectra @ subspace.into.T, roles, is_near=True)]
    is_near = spectral_angle(case.spectra, fit.unmixed.in_bands)[: case.dyes].max() < SAME
    if is_near:
        signs = fitter.roles.background_signs(fit.unmixed, fit.comparison)
        seen = np.flatnonzero(fit.unmixed.clear_amounts > SEEN)
        # To lose a dye is worse than to show a background as one.
        yield from rows_of("background", signs, dict.fromkeys(seen[seen < case.dyes], False), 2)
        yield from rows_of("background", signs, dict.fromkeys(seen[seen >= case.dyes], True))

    for _ in range(min(2, len(subspace.into) - count, max(subspace.rank - count, 1))):
        fits.append(fit := fitter.fit(with_unexplained_colour(fit.unmixed, fit.misfit), fit.casting.roles))
        if is_near and not case.varies:  # a further colour that is no shade must not be called a dye either
            degrees = spectral_angle(fit.unmixed.in_bands[count:, None], case.spectra[: case.dyes]).min(
                axis=1
            )
            further = count + np.flatnonzero((fit.unmixed.clear_amounts[count:] > SEEN) & (degrees > SHADE))
            signs = fitter.roles.background_signs(fit.unmixed, fit.comparison)
            yield from rows_of("background", signs, dict.fromkeys(further, True), 0.3)

    distinct = {(each.unmixed.count, round(each.cost)): each for each in (*search(fitter), *fits)}.values()
    for answer in False, True:
        pairs = [(each, shade_pairs(case, each, answer)) for each in distinct]
        weight = max(sum(len(rows) for _, rows in pairs), 1) ** -0.5  # so that no scene has too much say
        weight *= REAL_WEIGHT if case.is_real else 1
        for each, rows in pairs:
            yield from rows_of("shade", each.shades.signs, dict.fromkeys(rows, answer), weight)


def shade_pairs(case: Case, fit: Explanation, answer: bool) -> Array:
    """The pairs that are plainly one true component, or plainly two."""
    degrees = spectral_angle(fit.unmixed.in_bands[:, None], case.spectra)
    pairs, has_extra = fit.shades.pairs, fit.unmixed.count > len(case.spectra)
    is_same, off = np.equal(*degrees.argmin(axis=1)[pairs]), degrees.min(axis=1)[pairs].max(axis=0)
    if answer:
        is_plain = is_same & has_extra & ((off < SHADE) | (len(case.spectra) == 1))
    else:
        is_plain = ~is_same & (off < (RIGHT if has_extra else SAME))
    return np.flatnonzero(is_plain & (fit.unmixed.clear_amounts[pairs].min(axis=0) > SEEN))


def told_of(case: Case, number: int) -> dict[str, object]:
    """The count of its dyes or their names, at times with one more that is not there."""
    if not (case.names and number % 2):
        return {"n_dyes": case.dyes}
    has_room = case.modality == "fluorescence" and len(case.spectra) + 1 < case.spectra.shape[1]
    extra = set(some_dyes(np.random.default_rng([number, 1]), 1)) - set(case.names)
    return {"dyes": (*case.names, *(extra if has_room and number % 6 == 1 else ()))}


def from_the_search(case: Case, number: int) -> Iterator[Example]:
    """Which dyes the search gets wrong: blind, and with their count or their names."""
    for fitter in fitter_for(case), fitter_for(case, **told_of(case, number)):
        if fitter:
            best, *others = search(fitter)
            yield from rows_of(
                "wrong", signs_of_error(fitter, best, others), wrong_dyes(case, best), 1 / case.dyes**0.5
            )


def wrong_dyes(case: Case, best: Explanation) -> dict[int, bool]:
    rows = [row for row, role in enumerate(best.casting.roles) if role.kind == "dye"]
    if len(rows) != case.dyes:
        return dict.fromkeys(rows, True)
    degrees = spectral_angle(best.unmixed.in_bands[rows, None], case.spectra[: case.dyes])
    names = [best.casting.roles[row].name for row in rows]
    if case.modality == "fluorescence" and any(names):
        degrees[np.not_equal.outer(names, case.names)] = 90
    return {rows[at]: bool(degrees[at, dye] > RIGHT) for at, dye in best_pairs(degrees)}


def examples(stage: str, folder: Path, weights: dict, number: int) -> list[Example]:
    calibration.WEIGHTS.update(weights)
    case = case_numbered(number, folder)
    return list(from_the_truth(case) if stage == "truth" else from_the_search(case, number))


def columns(question: str, found: list[Example]) -> tuple[dict[str, Array], Array, Array]:
    """The signs, answers and weights of one question's examples."""
    _, signs, answers, weights = zip(*(each for each in found if each[0] == question), strict=True)
    return (
        {name: np.array([each[name] for each in signs]) for name in signs[0]},
        np.array(answers),
        np.array(weights),
    )


def fitted_network(signs: dict[str, Array], answers: Array, weights: Array) -> dict[str, object]:
    """Several, since each ends at a minimum of its own. The mean of their log odds is one wider network."""
    networks = [
        MLPClassifier(UNITS, "tanh", solver="lbfgs", alpha=UNIT_RIDGE, max_iter=3000, random_state=seed).fit(
            np.transpose(list(signs.values())), answers, sample_weight=weights
        )
        for seed in range(NETWORKS)
    ]
    parts = {
        "constant": np.mean([each.intercepts_[1] for each in networks]),
        "units": np.concatenate([each.coefs_[1][:, 0] for each in networks]) / NETWORKS,
        "offsets": np.concatenate([each.intercepts_[0] for each in networks]),
    } | dict(zip(signs, np.hstack([each.coefs_[0] for each in networks]), strict=True))
    return {name: each.round(2).tolist() for name, each in parts.items()}


def fitted(question: str, found: list[Example]) -> dict[str, object]:
    signs, answers, weights = columns(question, found)
    if question == "shade":
        return fitted_network(signs, answers, weights)
    values = np.transpose([np.ones(len(answers)), *signs.values()])

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds, ridge = values @ w, RIDGE * np.r_[0, w[1:]]
        nats = weights @ np.logaddexp(0, np.where(answers, -odds, odds))
        return nats + ridge @ w, (weights * (expit(odds) - answers)) @ values + 2 * ridge

    # No sign of error may count as a reason for trust.
    bounds = [(None, None), *[(0 if question == "wrong" else None, None)] * len(signs)]
    w = minimize(loss, np.zeros(values.shape[1]), jac=True, bounds=bounds).x.round(2)
    return dict(zip(["constant", *signs], w.tolist(), strict=True))


def figures(question: str, found: list[Example], weights: dict) -> list[object]:
    calibration.WEIGHTS.update(weights)
    signs, answers, _ = columns(question, found)
    odds = calibration.shade_log_odds(signs) if question == "shade" else calibration.log_odds(question, signs)
    return [question, len(answers), f"{answers.mean():.0%}", f"{np.mean((odds > 0) != answers):.1%}"]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=1600)
    options, weights, rows = parser.parse_args(), dict(calibration.WEIGHTS), []
    with ProcessPoolExecutor() as pool:
        for stage, questions in ("truth", ["background", "shade"]), ("search", ["wrong"]):
            job: Callable[[int], list[Example]] = partial(examples, stage, options.folder, weights)
            found = [each for some in pool.map(job, range(options.scenes), chunksize=10) for each in some]
            for question in questions:
                weights[question] = fitted(question, found)
                rows.append(figures(question, found, weights))
    print(table(["Question", "Examples", "Yes", "Misjudged"], rows))
    if options.update:
        calibration.FILE.write_text(
            re.sub(r"\n {6}|\n {4}(?=\])", " ", json.dumps(weights, indent=2)) + "\n", "utf-8"
        )


if __name__ == "__main__":
    main()
