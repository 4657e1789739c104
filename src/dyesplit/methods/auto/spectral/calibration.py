"""Three small models, whose weights benchmarks/calibration.py fits and writes to calibration.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dyesplit.vocabulary import Array

FILE = Path(__file__).with_name("calibration.json")
WEIGHTS: dict[str, dict[str, Any]] = json.loads(FILE.read_text("utf-8"))


def log_odds(question: Literal["background", "wrong"], signs: Mapping[str, Array | float]) -> Array:
    """That a component is a background, or that a dye is wrong: each sign adds its share."""
    weights = WEIGHTS[question]
    return np.asarray(weights["constant"] + sum(weights[name] * value for name, value in signs.items()))


def shade_log_odds(signs: Mapping[str, Array]) -> Array:
    """That two components are one dye. There are several ways to be so, and hence a layer of hidden units."""
    weights = WEIGHTS["shade"]
    inputs = np.array(list(signs.values())).T @ [weights[name] for name in signs] + weights["offsets"]
    return np.asarray(weights["constant"] + np.tanh(inputs) @ weights["units"])


def chance(odds: Array) -> Array:
    """From log odds."""
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))
