"""Separate the dyes in a microscope or small-animal image, with no reference spectra."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dyesplit.api.fitting import fit, unmix
    from dyesplit.errors import Cancelled, InputError
    from dyesplit.identify.matching import match_spectra
    from dyesplit.inputs.tissue import tissue_mask
    from dyesplit.io import read, read_spectra
    from dyesplit.maps import Flag
    from dyesplit.metrics import hoyer_sparsity, rmse, spectral_angle
    from dyesplit.model.model import Model
    from dyesplit.model.result import Result
    from dyesplit.normalize import StainAugmenter, StainMapping, StainNormalizer

__version__ = "0.1.0"
__all__ = [
    "Cancelled",
    "Flag",
    "InputError",
    "Model",
    "Result",
    "StainAugmenter",
    "StainMapping",
    "StainNormalizer",
    "fit",
    "hoyer_sparsity",
    "match_spectra",
    "read",
    "read_spectra",
    "rmse",
    "spectral_angle",
    "tissue_mask",
    "unmix",
]

# Names load on first use, so that `dyesplit --help` imports no numerical library.
_HOMES = {
    "errors": ("Cancelled", "InputError"),
    "api.fitting": ("fit", "unmix"),
    "identify.matching": ("match_spectra",),
    "inputs.tissue": ("tissue_mask",),
    "io": ("read", "read_spectra"),
    "maps": ("Flag",),
    "metrics": ("hoyer_sparsity", "rmse", "spectral_angle"),
    "model.model": ("Model",),
    "model.result": ("Result",),
    "normalize": ("StainAugmenter", "StainMapping", "StainNormalizer"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"dyesplit.{module}"), name)
    raise AttributeError(f"module 'dyesplit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
