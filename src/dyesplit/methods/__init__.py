"""The ways to find spectra, by name. Each loads on first use, so listing them imports nothing heavy."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

from dyesplit.errors import InputError

if TYPE_CHECKING:
    from dyesplit.methods.auto import Auto
    from dyesplit.methods.bcm import Bcm
    from dyesplit.methods.interface import Method
    from dyesplit.methods.l0_nmf import L0Nmf
    from dyesplit.methods.l1_hals import L1Hals
    from dyesplit.methods.macenko import Macenko
    from dyesplit.methods.nmu import Nmu
    from dyesplit.methods.pg_nmf import PgNmf
    from dyesplit.methods.rsfoba import Rsfoba
    from dyesplit.methods.s_nmf import SNmf
    from dyesplit.methods.sca import Sca
    from dyesplit.methods.sparse_tv import SparseTv
    from dyesplit.methods.tbcr import Tbcr

# A method's name is its module's, with a hyphen for an underscore; its class is that name in title case.
METHODS = (
    "auto",
    "tbcr",
    "sca",
    "l1-hals",
    "s-nmf",
    "nmu",
    "l0-nmf",
    "bcm",
    "sparse-tv",
    "rsfoba",
    "pg-nmf",
    "macenko",
)
__all__ = [
    "METHODS",
    "Auto",
    "Bcm",
    "L0Nmf",
    "L1Hals",
    "Macenko",
    "Nmu",
    "PgNmf",
    "Rsfoba",
    "SNmf",
    "Sca",
    "SparseTv",
    "Tbcr",
    "method_named",
]

_MODULES = {name.title().replace("-", ""): name.replace("-", "_") for name in METHODS}


def method_named(name: str) -> Method:
    """A method with its default settings.

    Parameters
    ----------
    name : str
        One of `METHODS`. Letter case, hyphens and underscores do not matter.

    Returns
    -------
    Method
        To pass to `fit` or `unmix`.

    Examples
    --------
    >>> from dyesplit.methods import method_named
    >>> method_named("L1_HALS").name
    'l1-hals'
    """
    wanted = name.strip().lower().replace("-", "").replace("_", "")
    for title in _MODULES:
        if title.lower() == wanted:
            return __getattr__(title)()
    raise InputError(f"there is no method {name!r}; choose one of {', '.join(METHODS)}")


def __getattr__(title: str) -> type[Method]:
    if title not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {title!r}")
    return cast("type[Method]", getattr(import_module(f"{__name__}.{_MODULES[title]}"), title))
