"""Types shared by every layer. Importing this loads no numerical library."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Kind: TypeAlias = Literal["dye", "autofluorescence", "artifact"]
Places: TypeAlias = list[list[int]]  # positions along an image's axes (..., y, x)

Progress: TypeAlias = Callable[[str, float], object]
"""Called with a stage's name and the share of it that is done. It cancels by raising `Cancelled`."""

AUTOFLUORESCENCE: Final = "autofluorescence"


class Outline(NamedTuple):
    """A drawn region."""

    rings: list[Array]  # each (n, 2): x and y in pixels, from the image's top left corner
    name: str
    category: str
    plane: dict[str, int]  # its position along z, t or a plain "stack"; it spans any other axis


def kind_named(name: str) -> Kind:
    """The kind that a name stands for: "autofluorescence", also with a number as in "(2)", or else dye."""
    is_background = re.fullmatch(rf"{AUTOFLUORESCENCE}( ?\(\d+\))?", name.strip().casefold())
    return AUTOFLUORESCENCE if is_background else "dye"


def silent(stage: str, done: float) -> None:
    """The progress callback of a caller who wants none."""
