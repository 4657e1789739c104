"""Two stains as the extreme colours in the plane of the optical densities (Macenko and others 2009)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dyesplit.errors import InputError
from dyesplit.methods.interface import Method, Problem, Separation
from dyesplit.methods.parts.known import refuse_known
from dyesplit.methods.parts.settings import check_number
from dyesplit.modality import Modality

FEWEST_PIXELS = 16


@dataclass(frozen=True, kw_only=True)
class Macenko(Method):
    """Takes the densest pixels' two principal directions, and the extreme angles within their plane.

    The steps and defaults are torchstain's, but the white level is the slide's own and not 240.

    Parameters
    ----------
    alpha : float, default 1
        The percentile of the angles, from either end, at which a stain is taken.
    beta : float, default 0.15
        A pixel is left out if -ln(intensity / white) is less than this in any band.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> dyesplit.fit(simulate.rgb_slide(size=96).image, "brightfield", dyes="H&E", method="macenko").names
    ('hematoxylin', 'eosin')
    """

    name = "macenko"
    modalities = ("brightfield",)

    alpha: float = 1.0
    beta: float = 0.15

    def __post_init__(self) -> None:
        check_number(self, "alpha", 0, 49)
        check_number(self, "beta", 0)

    def solver(self, modality: Modality) -> str:
        return "least-squares"

    def separate(self, problem: Problem) -> Separation:
        refuse_known(problem, self.name)
        if problem.n_dyes not in (None, 2):
            raise InputError(f"macenko finds 2 stains, not {problem.n_dyes}; use the method auto")
        is_dense = problem.valid & (problem.signal.min(axis=0) >= self.beta / np.log(10))
        pixels = problem.signal[:, is_dense].astype(float)
        if pixels.shape[1] < FEWEST_PIXELS:
            raise InputError(
                "macenko finds too few stained pixels; fit it to images with tissue, "
                "or fix the stains (Model.from_stains, --stains)"
            )
        plane = np.linalg.eigh(np.cov(pixels))[1][:, -2:]
        points = [1, 1j] @ plane.T @ pixels
        middle = np.angle(points.mean())  # angles are measured from it, so that none wraps round
        turns = np.angle(points * np.exp(-1j * middle))
        angles = middle + np.percentile(turns, [self.alpha, 100 - self.alpha])
        return Separation((plane @ [np.cos(angles), np.sin(angles)]).T, ("dye", "dye"))
