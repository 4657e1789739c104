"""Denoised maps of a NumPy array, or of a Dask array with no seams between its chunks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dyesplit.maps import Flag, MapSolver
from dyesplit.maps.border import Border
from dyesplit.maps.denoising import REACH, Denoiser
from dyesplit.stream.blockwise import maps_and_flags, unpaired
from dyesplit.vocabulary import Array

_NO_MAPS = (Flag.NOT_FINITE | Flag.OUTSIDE | Flag.MASKED).value


@dataclass(frozen=True, eq=False)
class DenoisingPass:
    """From (band, ..., y, x) pixels and a mask to maps and flags. A flagged pixel keeps its plain amounts."""

    plain: MapSolver
    unbounded: MapSolver
    denoiser: Denoiser
    components: int
    border: Border | None
    linked: Sequence[int]  # the axes of the flags along which planes are neighbours

    @property
    def _margin(self) -> int:
        return REACH + (0 if self.border is None else self.border.reach)

    def __call__(self, pixels: Any, mask: Array | None) -> tuple[Any, Any]:
        if isinstance(pixels, np.ndarray):
            return self._solved(pixels, mask, [slice(0, size) for size in pixels.shape[1:]], (0, 0))
        import dask.array as da

        from dyesplit.stream.margins import with_margins

        wide, sizes = with_margins(pixels, self._margin, [axis + 1 for axis in self.linked])
        inside = None
        if mask is not None:
            inside = with_margins(da.from_array(mask, sizes[-2:], name=False)[None], self._margin)[0][0]
        solve = partial(self._solved_chunk, sizes[1:])
        return unpaired(solve, self.components, sizes[1:], wide, inside)

    def _solved_chunk(
        self, sizes: tuple[tuple[int, ...], ...], pixels: Array, mask: Array | None, block_id: tuple[int, ...]
    ) -> tuple[Array, Array]:
        from dyesplit.stream.margins import core_along

        margins = [*(int(axis in self.linked) for axis in range(len(sizes) - 2)), self._margin, self._margin]
        core = list(map(core_along, sizes, margins, block_id[1:]))
        corner = [sum(sizes[axis][: block_id[axis]]) - core[axis].start for axis in (-2, -1)]
        return self._solved(pixels, mask, core, corner)

    def _solved(
        self, pixels: Array, mask: Array | None, core: Sequence[slice], corner: Sequence[int]
    ) -> tuple[Array, Array]:
        amounts, flags = maps_and_flags(self.unbounded, self.components, pixels, mask, self.border)
        maps, flags = self.denoiser(amounts, flags == 0, self.linked, core, corner), flags[*core]
        if flags.any():
            is_plain = (flags != 0) & (flags & _NO_MAPS == 0)
            np.copyto(maps, 0, where=flags != 0)
            if is_plain.any():
                maps[:, is_plain] = self.plain(pixels[:, *core][:, is_plain])[0]
        return maps, flags
