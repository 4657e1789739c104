"""The page of a normalisation: images as they were, and as they are now."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from dyesplit.io.write import write_text
from dyesplit.report.rendering import jpeg_uri, render
from dyesplit.report.wording import counted, listed
from dyesplit.vocabulary import Array

OVERVIEW, DETAIL = 512, 256  # pixels a side, at most
COLOURED = 20  # grey levels between a pixel's bands, from which it counts as tissue
MOST_FAILURES = 100


class Glimpse:
    """An overview of an image, and its most stained square at full size, gathered from its chunks."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._step = -(-max(shape[:2]) // OVERVIEW)
        self._overview = np.zeros((-(-shape[0] // self._step), -(-shape[1] // self._step), 3), np.uint8)
        self._detail, self._most = self._overview, -1

    def add(self, top: int, left: int, chunk: Array) -> None:
        step = self._step
        few, y, x = chunk[-top % step :: step, -left % step :: step], -(-top // step), -(-left // step)
        self._overview[y : y + few.shape[0], x : x + few.shape[1]] = few
        is_tissue = np.ptp(chunk[::16, ::16], axis=-1) > COLOURED
        for y, x in product(range(0, chunk.shape[0], DETAIL), range(0, chunk.shape[1], DETAIL)):
            if (
                count := is_tissue[y // 16 : (y + DETAIL) // 16, x // 16 : (x + DETAIL) // 16].sum()
            ) > self._most:
                self._detail, self._most = chunk[y : y + DETAIL, x : x + DETAIL].copy(), count

    def pictures(self, recolour: Callable[[Array], Array]) -> dict[str, str]:
        """Data URIs by caption."""
        views = (
            {"": self._overview, ", at full size": self._detail} if self._step > 2 else {"": self._overview}
        )
        return {
            f"{when}{view}": jpeg_uri(each)
            for view, pixels in views.items()
            for when, each in (("Before", pixels), ("After", recolour(pixels)))
        }


def write_before_after(
    path: Path,
    *,
    done: int,
    stains: Sequence[str],
    target: Array | None,
    shown: Mapping[str, Mapping[str, str]],
    failures: Mapping[str, str],
) -> None:
    """`shown` has the `Glimpse.pictures` of some results, by their paths from the page."""
    page = render(
        "before_after.html",
        title=f"{counted(done, 'image')} normalised",
        done=done,
        stains=listed(stains),
        target=None if target is None else jpeg_uri(target),
        shown=shown,
        failures=list(failures.items())[:MOST_FAILURES],
        more_failures=max(len(failures) - MOST_FAILURES, 0),
    )
    write_text(path, page)
