"""The distance between neighbouring pixels, planes and frames, and the attributes that hold it.

Slicing a DataArray leaves its attributes as they were, so each step also has a coordinate, which follows.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from math import isclose, isnan, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    import xarray as xr

UNITS = {"x": "micrometer", "y": "micrometer", "z": "micrometer", "t": "second"}
_ATTRIBUTES = {"x": "pixel_size_um", "y": "pixel_size_y_um", "z": "z_step_um", "t": "time_step_s"}
_COORDINATES = {"x": "x_um", "y": "y_um", "z": "z_um", "t": "t_s"}


@dataclass(frozen=True)
class Spacing:
    """The step along each axis: micrometres, or seconds for t. None where it is not known."""

    x: float | None = None
    y: float | None = None
    z: float | None = None
    t: float | None = None

    @classmethod
    def of(cls, image: xr.DataArray) -> Spacing:
        """An image's own, however it has been sliced since its attributes were set."""
        stated, known = cls.stated_by(image), image.coords.variables
        factors = {}
        for axis, step in stated.steps.items():
            positions = known.get(_COORDINATES[axis])
            # If the attribute has been set anew, it stands.
            if positions is not None and isclose(positions.attrs.get("step", nan), step, rel_tol=1e-6):
                factors[axis] = _even_step(positions.values / step)
        return stated.scaled(factors)

    @classmethod
    def stated_by(cls, image: xr.DataArray) -> Spacing:
        """From an image's attributes alone. Pixels are square unless these say otherwise."""
        steps = {axis: image.attrs.get(name) for axis, name in _ATTRIBUTES.items()}
        steps["y"] = steps["y"] or steps["x"]
        return cls(**{axis: float(step) for axis, step in steps.items() if step and not isnan(step)})

    @property
    def steps(self) -> dict[str, float]:
        """The known steps, by axis."""
        return {axis: step for axis, step in vars(self).items() if step}

    @property
    def attrs(self) -> dict[str, float]:
        """As attributes. Square pixels have no y size, so that setting `pixel_size_um` sets both."""
        steps = self.steps
        if self.x and isclose(steps.setdefault("y", nan), self.x, rel_tol=1e-6):
            del steps["y"]
        return {_ATTRIBUTES[axis]: step for axis, step in steps.items()}

    def coords(self, sizes: Mapping[Any, int]) -> dict[str, tuple[str, Array, dict[str, float]]]:
        """As coordinates for axes of these sizes: each pixel's distance from the first."""
        return {
            _COORDINATES[axis]: (axis, np.arange(sizes[axis]) * step, {"step": step})
            for axis, step in self.along(sizes).steps.items()
        }

    @property
    def pixel_area_um2(self) -> float | None:
        return self.x * self.y if self.x and self.y else None

    def along(self, axes: Collection[object]) -> Spacing:
        """Only the steps of these axes."""
        return Spacing(**{axis: step for axis, step in self.steps.items() if axis in set(axes)})

    def scaled(self, factors: Mapping[str, float]) -> Spacing:
        """With the steps of some axes multiplied. A factor of 0 makes a step unknown."""
        steps = self.steps
        return replace(self, **{axis: steps[axis] * factors[axis] or None for axis in steps.keys() & factors})

    def put_on(self, image: xr.DataArray) -> xr.DataArray:
        """The image with this spacing in place of its own."""
        image = image.drop_vars(_COORDINATES.values(), errors="ignore").assign_coords(
            self.coords(image.sizes)
        )
        others = {name: value for name, value in image.attrs.items() if name not in _ATTRIBUTES.values()}
        image.attrs = others | self.along(image.dims).attrs
        return image


def with_current_spacing(image: xr.DataArray) -> xr.DataArray:
    """The image with attributes that are true of it, if it was sliced with a step."""
    spacing = Spacing.of(image)
    return image if spacing == Spacing.stated_by(image) else spacing.put_on(image)


def isel_with_spacing(image: xr.DataArray, indexers: Mapping[str, Any]) -> xr.DataArray:
    """`image.isel`, with the spacing of what is selected. Unevenly spaced indices have none."""
    factors = {
        axis: _even_step(np.arange(image.sizes[axis])[at if isinstance(at, slice) else np.asarray(at)])
        for axis, at in indexers.items()
    }
    return Spacing.of(image).scaled(factors).put_on(image.isel(indexers))


def _even_step(indices: Array) -> float:
    """The distance between neighbours: 1 if there are none, and 0 if it varies."""
    gaps = np.diff(np.ravel(indices)).round(6)
    return 1 if not len(gaps) else abs(float(gaps[0])) if (gaps == gaps[0]).all() else 0
