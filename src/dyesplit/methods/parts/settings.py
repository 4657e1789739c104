"""Checks on a method's settings."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real

from dyesplit.errors import InputError
from dyesplit.methods.interface import Method


def check_number(
    method: Method, setting: str, low: float, high: float = math.inf, *, whole: bool = False
) -> None:
    value = getattr(method, setting)
    if not (
        isinstance(value, Integral if whole else Real) and low <= float(value) <= high and value != math.inf
    ):
        span = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{method.name}'s {setting} is {value!r}; give a {'whole ' * whole}number, {span}")


def check_choice(method: Method, setting: str, choices: Collection[str]) -> None:
    if (value := getattr(method, setting)) not in choices:
        raise InputError(f"{method.name}'s {setting} is {value!r}; choose one of {', '.join(choices)}")
