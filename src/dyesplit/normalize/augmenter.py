"""Varying the stains of training tiles at random."""

from __future__ import annotations

import math
import multiprocessing
import os
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from dyesplit.errors import InputError
from dyesplit.normalize.images import changed
from dyesplit.normalize.mapping import StainMapping, recoloured
from dyesplit.normalize.stains import Dyes, stains_named
from dyesplit.normalize.tissue import spots_in, white_level
from dyesplit.vocabulary import Array

ANY_STAINS = "H&E-DAB"  # three colours that span all others
STIFFNESS = 1e-3  # keeps three nearly coplanar stains from cancelling each other in huge amounts
LARGEST_AMOUNT, MOST_DEGREES = 10, 45

_GREY = np.full(3, 3**-0.5)

Process = tuple[int, tuple[int, ...]]  # its id, and its number among its parent's children and so on up


class StainAugmenter:
    """Gives an 8-bit RGB tile other staining at each call: each stain's amount and colour vary at random.

    Glass keeps its colour, and whatever is no stain is kept. It is a plain callable that can be pickled.
    In a data loader, each worker process draws numbers of its own, whether it is forked or spawned, and so
    does each epoch's.

    Parameters
    ----------
    dyes : str, sequence of str or mapping, optional
        One to three stains, as for `StainNormalizer`. By default hematoxylin, eosin and DAB, whose
        mixtures also stand in for any other stain.
    seed : int, optional
        The same seed repeats the same draws, in the same program with the same workers.
    amount : float, default 1.5
        A stain's density is multiplied by up to this, or divided. 1 leaves it.
    degrees : float, default 8
        A stain's colour, as a direction in optical density, turns by up to this angle. 0 leaves it.

    Examples
    --------
    >>> import numpy as np
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> tile = simulate.scanned_tile().image.values.transpose(1, 2, 0)
    >>> augment = dyesplit.StainAugmenter("H&E", seed=0)
    >>> np.array_equal(augment(tile), augment(tile))
    False
    """

    def __init__(
        self, dyes: Dyes | None = None, seed: int | None = None, *, amount: float = 1.5, degrees: float = 8.0
    ) -> None:
        for name, value, low, high in (
            ("amount", amount, 1, LARGEST_AMOUNT),
            ("degrees", degrees, 0, MOST_DEGREES),
        ):
            if not isinstance(value, Real) or not low <= value <= high:
                raise InputError(f"{name} is {value!r}; give a number from {low} to {high}")
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise InputError(f"seed is {seed!r}; give a whole number of 0 or more")
        self._colours = stains_named(ANY_STAINS if dyes is None else dyes).colours
        self._amount, self._degrees = amount, degrees
        self._seed = np.random.SeedSequence(seed).generate_state(4).tobytes()
        self._maker, self._rng = _this_process(), np.random.default_rng(list(self._seed))

    def __call__(self, image: Any) -> Any:
        """The image, in any form that `StainNormalizer.transform` takes. Each of a batch has its own draw."""
        return changed(image, self._restained)

    def _restained(self, planes: Any) -> Any:
        white = white_level(spots_in(planes))
        return recoloured(StainMapping(white, white, self._matrix(self._generator())), planes)

    def _matrix(self, rng: np.random.Generator) -> Array:
        usual, count = self._colours, len(self._colours)
        # Laboratories differ more in how grey a stain is than in its hue: DAB may be dull, but never green.
        round_grey = np.cross(usual, _GREY)  # the nearer to grey, the shorter
        to_grey = np.cross(round_grey, usual)
        to_grey /= np.linalg.norm(to_grey, axis=1, keepdims=True) + 1e-9
        bearing, reach = rng.uniform(0, 2 * np.pi, (count, 1)), np.sqrt(rng.random((count, 1)))
        aside = reach * (np.cos(bearing) * to_grey + np.sin(bearing) * round_grey)
        turned = (usual + math.tan(math.radians(self._degrees)) * aside).clip(0)
        gains = self._amount ** rng.uniform(-1, 1, (count, 1))
        varied = gains * turned / np.linalg.norm(turned, axis=1, keepdims=True)
        return np.asarray(
            np.eye(3) + usual.T @ np.linalg.solve(usual @ usual.T + STIFFNESS * np.eye(count), varied - usual)
        )

    def _generator(self) -> np.random.Generator:
        process = _this_process()
        if process == self._maker:
            return self._rng
        # A worker's number is the same in each run. Any other process has only its id to differ by.
        pid, numbers = process
        return _generator_of(self._seed, (pid,) if numbers == self._maker[1] else (0, *numbers))


def _this_process() -> Process:
    return os.getpid(), tuple(multiprocessing.current_process()._identity)


@cache
def _generator_of(seed: bytes, key: tuple[int, ...]) -> np.random.Generator:
    """One for the whole process, since a pool sends a fresh copy of the augmenter with every task."""
    return np.random.default_rng(np.random.SeedSequence(list(seed), spawn_key=key))
