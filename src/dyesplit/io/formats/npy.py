"""NumPy's .npy files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dyesplit.io.raw import raw
from dyesplit.io.series import Series


def open_series(path: Path) -> list[Series]:
    mapped = np.lib.format.open_memmap(path, "r")
    return [Series(raw(path, mapped.offset, mapped.shape, mapped.dtype, mapped.strides), "?" * mapped.ndim)]
