"""Fit the three logistic models of `auto`'s general search, and write them to its calibration.json.

python benchmarks/calibration.py FOLDER [--scenes N] [--update]

The folder holds the public images that docs/auto.md lists. The models for backgrounds and shades are fitted
first, from fits that start at the truth. The verdict's is then fitted to the search's own answers.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from calibration_scenes import Case, case_numbered
from harness import command_line, table
from scipy.optimize import minimize
from scipy.special import expit

import dyesplit
from dyesplit.methods import Auto
from dyesplit.methods.auto.spectral import calibration
from dyesplit.methods.auto.spectral.evidence import gather_evidence
from dyesplit.methods.auto.spectral.fitting import Explanation, Fitter
from dyesplit.methods.auto.spectral.roles import Role
from dyesplit.methods.auto.spectral.selection import search
from dyesplit.methods.auto.spectral.starts import with_unexplained_colour
from dyesplit.methods.auto.spectral.uncertainty import signs_of_error
from dyesplit.methods.auto.subspace import find_subspace
from dyesplit.methods.interface import Problem, Separation
from dyesplit.metrics import best_pairs, spectral_angle

RIGHT, SAME = 5.0, 12.0  # degrees within which a dye is right, and within which it is still that dye
SHADE = 30.0  # degrees within which a further component is a shade of a dye
RIDGE = 0.05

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
    """Which of the true components are backgrounds, and which of any further ones are shades."""
    if case.modality != "fluorescence" or not (fitter := fitter_for(case)):
        return
    count, subspace = len(case.spectra), fitter.evidence.subspace
    roles = [Role("dye" if row < case.dyes else "background") for row in range(count)]
    if count > len(subspace.into):
        return
    fit = fitter.fit(case.spectra @ subspace.into.T, roles, is_near=True)
    if spectral_angle(case.spectra, fit.unmixed.in_bands)[: case.dyes].max() > SAME:
        return
    is_seen = fit.unmixed.clear_amounts > 4
    signs, seen = fitter.roles.background_signs(fit.unmixed, fit.comparison), np.flatnonzero(is_seen)
    # To lose a dye is worse than to show a background as one.
    yield from rows_of("background", signs, dict.fromkeys(seen[seen < case.dyes], False), 2)
    yield from rows_of("background", signs, dict.fromkeys(seen[seen >= case.dyes], True))
    for question in "shifts", "slices":
        pairs = np.flatnonzero(is_seen[fit.shades.pairs].all(axis=0))
        yield from rows_of(question, fit.shades.signs, dict.fromkeys(pairs, False))

    for _ in range(min(2, len(subspace.into) - count, subspace.rank - count)):
        fit = fitter.fit(with_unexplained_colour(fit.unmixed, fit.misfit), fit.casting.roles)
        degrees = spectral_angle(fit.unmixed.in_bands[:, None], case.spectra[: case.dyes])
        is_seen, is_alone = fit.unmixed.clear_amounts > 4, len(case.spectra) == 1
        is_shade = is_seen & ((degrees.min(axis=1) < SHADE) | is_alone)
        first, second = np.where(is_shade, degrees.argmin(axis=1), -1)[fit.shades.pairs]
        if case.varies or case.is_real:
            pairs = np.flatnonzero((first == second) & (first >= 0))
            yield from rows_of(
                "slices" if case.is_real else "shifts", fit.shades.signs, dict.fromkeys(pairs, True)
            )
        if not case.varies:  # a further colour that is no shade must not be called a dye either
            signs = fitter.roles.background_signs(fit.unmixed, fit.comparison)
            further = np.flatnonzero(
                is_seen & (degrees.min(axis=1) > SHADE) & (np.arange(len(degrees)) >= count)
            )
            yield from rows_of("background", signs, dict.fromkeys(further, True), 0.3)


def from_the_search(case: Case, number: int) -> Iterator[Example]:
    """Which dyes the search gets wrong: blind, and with their count or their names."""
    told = {"dyes": case.names} if case.names and number % 2 else {"n_dyes": case.dyes}
    for fitter in fitter_for(case), fitter_for(case, **told):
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
    return {rows[at]: bool(degrees[at, dye] > RIGHT) for at, dye in best_pairs(degrees)}


def examples(stage: str, folder: Path, weights: dict, number: int) -> list[Example]:
    calibration.WEIGHTS.update(weights)
    case = case_numbered(number, folder)
    return list(from_the_truth(case) if stage == "truth" else from_the_search(case, number))


def fitted(question: str, found: list[Example]) -> tuple[dict[str, float], list[object]]:
    """The weights, and a row of figures. No sign of error may count as a reason for trust."""
    _, signs, answers, weights = zip(*(each for each in found if each[0] == question), strict=True)
    names, answers, weights = list(signs[0]), np.array(answers), np.array(weights)
    values = np.array([[1, *each.values()] for each in signs])

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds, ridge = values @ w, RIDGE * np.r_[0, w[1:]]
        nats = weights @ np.logaddexp(0, np.where(answers, -odds, odds))
        return nats + ridge @ w, (weights * (expit(odds) - answers)) @ values + 2 * ridge

    bounds = [(None, None), *[(0 if question == "wrong" else None, None)] * len(names)]
    w = minimize(loss, np.zeros(values.shape[1]), jac=True, bounds=bounds).x.round(2)
    figures = [question, len(answers), f"{answers.mean():.0%}", f"{np.mean((values @ w > 0) != answers):.1%}"]
    return dict(zip(["constant", *names], w.tolist(), strict=True)), figures


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=800)
    options, weights, rows = parser.parse_args(), dict(calibration.WEIGHTS), []
    with ProcessPoolExecutor() as pool:
        for stage, questions in ("truth", ["background", "shifts", "slices"]), ("search", ["wrong"]):
            job: Callable[[int], list[Example]] = partial(examples, stage, options.folder, weights)
            found = [each for some in pool.map(job, range(options.scenes), chunksize=10) for each in some]
            for question in questions:
                weights[question], figures = fitted(question, found)
                rows.append(figures)
    print(
        table(["Question", "Examples", "Yes", "Misjudged"], rows),
        text := json.dumps(weights, indent=2),
        sep="\n",
    )
    if options.update:
        calibration.FILE.write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    main()
