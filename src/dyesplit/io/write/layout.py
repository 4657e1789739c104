"""What OME-TIFF and OME-Zarr have in common: five axes, named channels and a pyramid."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dyesplit.io.spacing import Spacing
from dyesplit.io.write.rounding import rounded
from dyesplit.maps import Flag
from dyesplit.vocabulary import Array

LARGE = 2048  # an image with a longer side is tiled and gets a pyramid
SHRINK = 4  # between levels; they add a fifteenth to the file, where halving would add a third
FLAG_MEANINGS = {str(int(flag)): str(flag.name).lower().replace("_", " ") for flag in Flag}

Window = tuple[int, int, int, slice, slice]  # t, channel, z, rows, columns


class Level(Protocol):
    """One resolution of an image on disk. It starts as zeros."""

    def __getitem__(self, window: Window, /) -> Any: ...
    def __setitem__(self, window: Window, values: Array, /) -> None: ...
    def settle(self, t: int, z: int, rows: slice, columns: slice, /) -> None:
        """Take note that a window of the full-size plane has been painted, in every channel."""


Pyramids = tuple[Sequence[Level], Sequence[Level]]  # of the maps, and of the flags


@dataclass(frozen=True)
class Layout:
    """The size and meaning of a file of maps.

    OME has only t and z besides channel, y and x, so all other `stack` axes are folded into t.
    """

    names: Sequence[str]
    colours: Sequence[str]
    units: str
    stack: Mapping[str, int]  # the axes between component and y, in order
    plane: tuple[int, int]
    piece: Sequence[int]  # the height and width of what is written at a time
    spacing: Spacing
    exact: bool = False  # whether values are stored to the last bit, and a TIFF's uncompressed

    def as_stored(self, values: Array) -> Array:
        return values if self.exact or values.dtype.kind != "f" else rounded(values)

    @property
    def steps(self) -> dict[str, float]:
        """The known step along each of the file's axes. t has none if other axes are folded into it."""
        return self.spacing.along({*self.stack, *"yx"} - ({"t"} if set(self.folded) - {"t"} else set())).steps

    @property
    def folded(self) -> dict[str, int]:
        return {axis: size for axis, size in self.stack.items() if axis != "z"}

    @property
    def size_t(self) -> int:
        return math.prod(self.folded.values())

    @property
    def size_z(self) -> int:
        return self.stack.get("z", 1)

    @property
    def levels(self) -> list[tuple[int, int]]:
        """The height and width of each resolution."""
        shapes = [self.plane]
        while max(shapes[-1]) > LARGE and min(shapes[-1]) >= SHRINK:
            shapes.append((shapes[-1][0] // SHRINK, shapes[-1][1] // SHRINK))
        return shapes

    def t_and_z(self, index: Sequence[int]) -> tuple[int, int]:
        """Where the plane at an index along the `stack` axes is stored."""
        position = dict(zip(self.stack, index, strict=True))
        t = 0
        for axis, size in self.folded.items():
            t = t * size + position[axis]
        return t, position.get("z", 0)
