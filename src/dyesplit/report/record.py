"""What was done to the image, for someone who must repeat or publish it."""

from __future__ import annotations

import platform
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from dyesplit import __version__
from dyesplit.io.spacing import Spacing
from dyesplit.methods import Auto
from dyesplit.report.advice import Command
from dyesplit.report.scales import brief
from dyesplit.report.wording import counted

if TYPE_CHECKING:
    from dyesplit.model.model import Model
    from dyesplit.model.result import Result


def description(result: Result) -> str:
    image = result.image
    parts = [result.model.modality.capitalize(), f"{image.sizes['x']:,} × {image.sizes['y']:,} pixels"]  # noqa: RUF001
    if sizes := dict.fromkeys(map(brief, Spacing.of(image).along("xy").steps.values())):
        parts[-1] += f" of {' × '.join(sizes)} µm"  # noqa: RUF001
    parts += [f"{image.sizes[axis]} in {axis}" for axis in image.dims[1:-2]]
    return " · ".join([*parts, "RGB" if result.model.is_rgb else counted(image.sizes["band"], "band")])


def baseline_range(model: Model) -> str:
    levels = np.asarray(model.baseline)[model.used]
    low, high = (
        f"{level:.5g}" if abs(level) >= 100 else brief(level) for level in (levels.min(), levels.max())
    )
    return low if low == high else f"{low} to {high}"


def settings(result: Result, command: Command | None) -> dict[str, str]:
    model = result.model
    return {
        "method": model.method,
        **{
            name.replace("_", " "): plain(value)
            for name, value in model.settings.items()
            if value is not None and not (model.method == Auto.name and value == getattr(Auto, name, None))
        },
        "solver": "the method's own" if result.steps.has_own_maps else model.solver,
        model.modality.baseline_word: baseline_range(model),
        **({"command": command.typed(model.modality)} if command else {}),
        "versions": _versions(),
    }


def plain(value: object) -> str:
    return ", ".join(map(str, value)) or "none" if isinstance(value, list | tuple) else str(value)


@cache
def _versions() -> str:
    libraries = (f"{name} {version(name)}" for name in ("NumPy", "SciPy", "Numba"))
    return ", ".join([f"dyesplit {__version__}", f"Python {platform.python_version()}", *libraries])
