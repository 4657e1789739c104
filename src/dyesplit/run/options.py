"""What a run is asked to do, and fingerprints that tell whether a rerun asks the same."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dyesplit.api.controls import control_images
from dyesplit.errors import InputError
from dyesplit.inputs.evening import evened_as_part
from dyesplit.io import image_name, read, stored_in
from dyesplit.io.finding import file_for, is_folder_of_files
from dyesplit.modality import modality_named
from dyesplit.model.model import Model
from dyesplit.run.checksums import checksum
from dyesplit.sample.drawing import is_rgb

NO_MAPS = "measures.csv"  # the format of an image that has a table in place of its maps
FORMATS = ("ome.tif", "ome.zarr", NO_MAPS)
_FIT_DEFAULTS = {**dict.fromkeys(["n_dyes", "dyes", "known", "controls", "solver"]), "method": "auto"}
_FOR_STAINS = ("stains", "qupath_units", "skip_glass")
_OFF_BY_DEFAULT = ("denoise", "level", "qupath_units", "skip_glass", "exact_maps")
_NOT_SHAPING = ("series", "report", "fitting")


@dataclass(frozen=True)
class RunOptions:
    """The options of `run_batch`. `fitting` holds the keywords for `fit`. Files are absolute Paths."""

    modality: str
    each: bool = False
    series: int | None = None
    band_axis: int | str | None = None
    bands: Sequence[int] | None = None
    wavelengths: Sequence[float] | None = None
    level: int = 0
    region: Sequence[float] | None = None
    stains: Any = None
    qupath_units: bool = False
    mask: Any = None
    skip_glass: bool = False
    offset: Any = None
    white: Any = None
    labels: Path | None = None
    per: str | Sequence[str] | None = None
    threshold: Any = None
    photograph: Path | None = None
    denoise: bool = False
    format: str = FORMATS[0]
    exact_maps: bool = False
    report: bool = True
    fitting: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"there is no format {self.format!r}; choose {' or '.join(FORMATS[:-1])}")
        for name in _FOR_STAINS if not modality_named(self.modality).is_density else ():
            if getattr(self, name):
                raise InputError(f"{name} (--{name.replace('_', '-')}) is for brightfield; leave it out")
        if self.stains and (others := self.fitting.keys() - {"solver"}):
            raise InputError(
                f"stains are fixed, and {min(others)} is for fitting them; give one or the other"
            )
        for path in self.files():
            if not path.exists():
                raise InputError(f"{path}: no such file; check the path")

    def files(self) -> Iterator[Path]:
        """Every file or folder that an option names."""
        controls = self.fitting.get("controls", {})
        values = *vars(self).values(), *self.fitting.values(), *chain(*controls.values())
        return (value for value in values if isinstance(value, Path))

    def read(self, path: Path, series: int = 0, *, evens: bool = True) -> xr.DataArray:
        """A region has the light of its whole frame, which alone shows how that falls off."""
        part = partial(read, path, series, level=self.level, **self._band_choices())
        image, modality = part(region=self.region), modality_named(self.modality)
        if self.region is None or self.white is not None or not (evens and is_rgb(image, modality)):
            return image
        return evened_as_part(image, part)

    def _band_choices(self) -> dict[str, Any]:
        return {"band_axis": self.band_axis, "bands": self.bands, "wavelengths": self.wavelengths}

    def own_mask(self, name: str) -> Path | None:
        """An image's file in a folder of masks."""
        return file_for(name, self.mask, "mask") if self._has_masks() else None

    def _has_masks(self) -> bool:
        return isinstance(self.mask, Path) and is_folder_of_files(self.mask)

    def fixed_model(self, images: Sequence[Path]) -> Model | None:
        """The model of the `stains`, if any are given, for these images."""
        names = list(map(image_name, images))
        return Model.from_stains(self.stains, images=names, **self.fitting) if self.stains else None

    def in_units(self, model: Model) -> Model:
        if model.qupath_units or not self.qupath_units:
            return model
        return model.in_qupath_units(self.fitting.get("solver", "least-squares"))

    def for_apply(self) -> dict[str, Any]:
        given = {
            "mask": self.mask,
            "offset": self._same_bands(self.offset),
            "white": self._same_bands(self.white),
        }
        return {name: value for name, value in given.items() if value is not None}

    def for_fit(self) -> dict[str, Any]:
        keywords = {**self.fitting, **self.for_apply()}
        if controls := keywords.get("controls"):
            keywords["controls"] = {
                name: list(map(self._same_bands, control_images(name, given)))
                for name, given in controls.items()
            }
        return keywords

    def _same_bands(self, value: Any) -> Any:
        """A control, dark frame or white image, read as the images are."""
        chosen = {name: choice for name, choice in self._band_choices().items() if choice is not None}
        return read(value, **chosen) if isinstance(value, Path) and chosen else value

    def settings(self, *, fitted: bool, identify: Callable[[Path], str] | None = None) -> dict[str, str]:
        """All that shapes the results, as text. Options for fitting count only if a model is `fitted`.

        A file is described by its name and its content, or by what `identify` gives for it.
        """
        identify = identify or _content_digest
        shaping = {name: value for name, value in vars(self).items() if name not in _NOT_SHAPING}
        # By name alone, since a folder or a project grows with the batch.
        for name in ("labels", "photograph", "stains", *["mask"] * self._has_masks()):
            shaping[name] = shaping[name].name if isinstance(shaping[name], Path) else shaping[name]
        for name in _OFF_BY_DEFAULT:  # so that a folder with no such setting resumes
            shaping[name] = shaping[name] or None
        if self.region is not None:
            shaping["region"] = np.array(self.region, float).tolist()
        if fitted:
            shaping |= {**_FIT_DEFAULTS, **self.fitting}
        return {name: "" if value is None else _described(value, identify) for name, value in shaping.items()}


def stamp(*paths: Path) -> str:
    """A digest of the sizes and modification times of these files, and of the files in these folders."""
    return _digest(
        repr([(status.st_size, status.st_mtime_ns) for status in map(os.stat, _files(*paths))]).encode()
    )


def _content_digest(path: Path) -> str:
    """Shorter than a `stamp`, which 0.1.0 had in its place, so that the two can be told apart."""
    return _digest(repr([checksum(file) for file in _files(path) if file.is_file()]).encode())[:8]


def _files(*paths: Path) -> list[Path]:
    parts = [part for path in paths for part in stored_in(path)]
    return [file for part in parts for file in (sorted(part.rglob("[!.]*")) if part.is_dir() else [part])]


def model_fingerprint(model: Model) -> str:
    numbers = [np.float32(each).tolist() for each in (model.spectra, model.weights, model.baseline)]
    numbers += [] if model.exposure is None else [np.float32(model.exposure).tolist()]
    units = [model.units] * model.qupath_units
    return _digest(repr((numbers, list(map(str, model.names)), model.solver, *units)).encode())


def _described(value: Any, identify: Callable[[Path], str]) -> str:
    if isinstance(value, Path):
        return f"{value.name} #{identify(value)}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_described(item, identify)}" for name, item in value.items())
    if isinstance(value, list | tuple | range):
        return ",".join(_described(item, identify) for item in value)
    if np.ndim(value):
        return f"#{_digest(np.asarray(value).tobytes())}"
    return str(value)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]
