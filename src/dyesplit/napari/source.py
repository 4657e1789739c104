"""From a viewer's layers, whoever made them, to the image that they hold."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import io, limits
from dyesplit.errors import InputError
from dyesplit.io.axes import name_axes
from dyesplit.io.checks import checked_bands
from dyesplit.io.spacing import UNITS, Spacing
from dyesplit.napari.lazy import Windows, as_dask, pyramid, watched
from dyesplit.vocabulary import Progress

Layer = Any
LayerData = tuple[Any, dict[str, Any], str]

# Keys of a layer's metadata.
LABELS = "dyesplit bands"  # a DataArray along band, for the file's coords and attrs
MODALITY = "dyesplit modality"  # of a sample
OWNER = "dyesplit source"  # of a map or region: the `key` of the Source that it belongs to


def likely_band_axis(labels: Sequence[str], shape: tuple[int, ...]) -> int:
    """The axis that the library would take; else a short last one, or the last before y and x."""
    names = name_axes(labels, shape)
    if "band" in names:
        return names.index("band")
    if shape[-1] < min(shape[-3:-1]) and "x" not in labels:
        return len(shape) - 1
    return max((axis for axis, size in enumerate(shape[:-2]) if size > 1), default=0)


def choices(layers: Iterable[Layer]) -> list[tuple[Layer, ...]]:
    """The image layers that can hold bands, and each run of layers that look like one image's channels."""
    runs: list[list[Layer]] = []
    for layer in layers:
        if OWNER in layer.metadata:
            continue
        # napari gives the first of the channels that it splits this blending, and adds the rest to it.
        is_plane = layer.ndim == 2 and layer.blending != "translucent_no_depth"
        if runs and (is_plane or layer.blending == "additive") and _match(runs[-1][0], layer):
            runs[-1].append(layer)
        else:
            runs.append([layer])
    found = []
    for run in runs:
        found += [(layer,) for layer in run if layer.rgb or layer.ndim > 2] + [tuple(run)] * (len(run) > 1)
    return found


def title(layers: tuple[Layer, ...]) -> str:
    """One of the `choices`, as a menu shows it."""
    if len(layers) > 1:
        return f"{len(layers)} layers: {layers[0].name} to {layers[-1].name}"
    return str(layers[0].name) if layers else "the selected layers"


def _match(first: Layer, second: Layer) -> bool:
    return first.data.shape == second.data.shape and not (first.rgb or second.rgb)


@dataclass(frozen=True)
class Source:
    """One layer with its bands along `axis`, or, with no axis, an RGB layer or a layer for each band."""

    layers: tuple[Layer, ...]
    axis: int | None = None

    def __post_init__(self) -> None:
        if not self.layers or (len(self.layers) == 1 and self.axis is None and not self.layers[0].rgb):
            raise InputError(
                "separating dyes takes at least 2 bands; open an image, or select a layer for each"
            )
        for layer in self.layers[1:]:
            if not _match(self.layers[0], layer):
                raise InputError(f"{self.layers[0].name} and {layer.name} are not grey layers of one size")

    @property
    def key(self) -> str:
        return str(self.layers[0].unique_id)

    @property
    def name(self) -> str:
        return f"{len(self.layers)} layers" if self.layers[1:] else str(self.layers[0].name)

    @property
    def band_count(self) -> int:
        if self.axis is not None:
            return int(self.layers[0].data.shape[self.axis])
        return 3 if self.layers[0].rgb else len(self.layers)

    @property
    def kept(self) -> list[int]:
        """The layer's axes that are not its bands. The last two are y and x."""
        return [axis for axis in range(self.layers[0].ndim) if axis != self.axis]

    def placement(self) -> dict[str, Any]:
        """The options that put a new layer on this image. It lacks the band axis if that is the first.

        napari lines axes up from the last, so no other axis can be left out.
        """
        layer, cut = self.layers[0], int(self.axis == 0)
        shear = np.asarray(layer.shear)  # a matrix, or the rows of its upper triangle
        return {
            **{name: getattr(layer, name)[cut:] for name in ("scale", "translate", "units", "axis_labels")},
            "rotate": layer.rotate[cut:, cut:],
            "shear": shear[cut:, cut:] if shear.ndim == 2 else shear[cut * (layer.ndim - 1) :],
            "affine": layer.affine.affine_matrix[cut:, cut:],
            "metadata": {OWNER: self.key},
        }

    def alike(self, layers: tuple[Layer, ...]) -> Source:
        """Other layers, such as a control's, with their bands along an axis that has as many as ours."""
        axes = list(band_axes(layers))
        if axes and layers[0].ndim == self.layers[0].ndim and self.axis is not None:
            axes.insert(layers[0].axis_labels[axes[0]] == "band", self.axis)
        fitting = [axis for axis in axes if layers[0].data.shape[axis] == self.band_count]
        return Source(layers, next(iter(fitting or axes), None))

    def levels(
        self, bands: Sequence[int] | None, wavelengths: Sequence[float] | None, progress: Progress
    ) -> list[xr.DataArray]:
        """The (band, ..., y, x) image, lazy if large, and then the reduced copies that the layers hold.

        There is a wavelength for each of the layers' bands, or for each of the `bands` that are kept.
        """
        held = (layer.data if layer.multiscale else [layer.data] for layer in self.layers)
        full, *reduced = zip(*held, strict=False)
        are_of_kept = bands is not None and len(wavelengths or ()) != self.band_count
        image = io.as_image(
            self._labelled(full), band_axis=0, wavelengths=None if are_of_kept else wavelengths
        )
        image = image.rename(re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", self.name).strip(". ") or "image")
        if len(self.layers) == len(image) and "band_name" not in image.coords:
            names = [_channel(layer.name) for layer in self.layers]
            image = io.as_image(image.assign_coords(band_name=("band", names)))
        layer, steps = self.layers[0], Spacing.of(image).steps
        for dim, axis in zip(map(str, image.dims[1:]), self.kept, strict=True):
            step = abs(layer.scale[axis]) * layer.units[axis]
            if dim in UNITS and step.is_compatible_with(UNITS[dim]):
                steps[dim] = float(step.m_as(UNITS[dim]))
        whole = image = Spacing(**steps).put_on(image)
        kept: Any = slice(len(whole))
        if bands is not None:
            kept = checked_bands(bands, len(whole))
            is_rgb = whole.attrs.get("is_rgb", False) and kept == [0, 1, 2]
            image = whole.isel(band=kept).assign_attrs(is_rgb=is_rgb, bands_read=tuple(kept))
            image = io.as_image(image, wavelengths=wavelengths if are_of_kept else None)
        if image.nbytes <= limits.EAGER_BYTES:
            return [watched(image, "reading", progress).compute(scheduler="threads")]
        if isinstance(full[0], Windows):  # from our reader, whose image knows its own pyramid
            smaller = [level.data for level in pyramid(whole)[1:]] if bands is not None else []
        else:
            smaller = [self._bands_first(level, lazy=True) for level in reduced]
        return [image] + [
            xr.DataArray(level[kept], image["band"].coords, image.dims, attrs=image.attrs)
            for level in smaller
            if level.shape[1:-2] == image.shape[1:-2]
        ]

    def _labelled(self, arrays: Sequence[Any]) -> Any:
        """The pixels, with whatever a file or a DataArray says of their bands."""
        layer, first = self.layers[0], arrays[0]
        is_as_read = len(arrays) == 1 and (self.axis is None or layer.axis_labels[self.axis] == "band")
        if is_as_read and isinstance(first, Windows) and first.image is not None:
            return first.image
        size = len(arrays) * first.size * first.dtype.itemsize
        data = self._bands_first(arrays, lazy=size > limits.EAGER_BYTES)
        labels = layer.metadata.get(LABELS) if is_as_read or len(arrays) > 1 else None
        if isinstance(first, xr.DataArray) and self.axis is not None:
            labels = first.isel({first.dims[axis]: 0 for axis in self.kept}, drop=True)
        others = _plain([layer.axis_labels[axis] for axis in self.kept[:-2]])
        dims = name_axes(["band", *others, "y", "x"], data.shape, 0)
        if labels is None or len(labels) != len(data):
            return xr.DataArray(data[: self.band_count], dims=dims) if set(others) - {"?"} else data
        coords = {name: ("band", coord.values) for name, coord in labels.coords.items() if coord.ndim}
        return xr.DataArray(data, coords, dims, attrs=labels.attrs)

    def _bands_first(self, arrays: Sequence[Any], *, lazy: bool) -> Any:
        arrays = [array.data if isinstance(array, xr.DataArray) else array for array in arrays]
        if lazy or not all(isinstance(array, np.ndarray) for array in arrays):
            arrays = [as_dask(array) for array in arrays]
        if len(arrays) > 1:
            return np.stack(arrays)
        return np.moveaxis(arrays[0], -1 if self.axis is None else self.axis, 0)


def band_axes(layers: Sequence[Layer]) -> dict[int, str]:
    """The axes that could hold a lone grey layer's bands, in words, the likeliest first."""
    if len(layers) != 1 or layers[0].rgb or layers[0].ndim < 3:
        return {}
    shape, labels = layers[0].data.shape, _plain(layers[0].axis_labels)
    likely = likely_band_axis(labels, shape)
    return {
        axis: f"{shape[axis]} along axis {axis}" + f" ({labels[axis]})" * (labels[axis] not in ("?", "band"))
        for axis in sorted(range(len(shape)), key=lambda axis: axis != likely)
    }


def _channel(layer_name: str) -> str:
    """A layer's name without the "[1]" that napari adds to a copy's, or a reader's "file :: " before it."""
    return re.sub(r"^.*:: | \[\d+\]$", "", layer_name)


def _plain(labels: Iterable[str]) -> list[str]:
    """Axis labels, with "?" for those that napari or xarray made up from a number."""
    return ["?" if re.search(r"\d$", label) else label.lower() for label in labels]
