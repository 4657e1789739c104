"""Small logistic models, whose weights benchmarks/calibration.py fits and writes to calibration.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from dyesplit.vocabulary import Array

Question = Literal["background", "shifts", "slices", "wrong"]

FILE = Path(__file__).with_name("calibration.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(FILE.read_text("utf-8"))


def log_odds(question: Question, signs: Mapping[str, Array | float]) -> Array:
    """That a component is a background, that two are shifts or slices of one dye, or that a dye is wrong."""
    weights = WEIGHTS[question]
    return np.asarray(weights["constant"] + sum(weights[name] * value for name, value in signs.items()))


def chance(odds: Array) -> Array:
    """From log odds."""
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))
