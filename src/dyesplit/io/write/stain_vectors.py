"""RGB stain vectors as scripts for QuPath and for ImageJ's Colour Deconvolution."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dyesplit.io.write.files import write_text
from dyesplit.vocabulary import Array


def write_stain_vectors(qupath: Path, imagej: Path, stains: Mapping[str, Array], white: Array) -> None:
    """Write the optical-density vectors of one to three stains; `white` is the glass's R, G and B."""
    vectors = {name: vector / np.linalg.norm(vector) for name, vector in stains.items()}
    write_text(qupath, _qupath_script(vectors, white))
    write_text(imagej, _imagej_macro(list(vectors.values())))


def _qupath_script(vectors: dict[str, Array], white: Array) -> str:
    if len(vectors) == 1:  # QuPath needs two, and any direction at a right angle leaves the first alone
        (only,) = vectors.values()
        other = np.cross(only, np.eye(3)[np.argmin(only)])
        vectors = {**vectors, "Unused": other / np.linalg.norm(other)}
    fields = {"Name": "dyesplit"}
    for number, (name, vector) in enumerate(vectors.items(), 1):
        fields |= {f"Stain {number}": name, f"Values {number}": _spaced(vector)}
    fields["Background"] = _spaced(white)
    quoted = json.dumps(fields).replace("\\", "\\\\").replace("'", "\\'")
    return f"setColorDeconvolutionStains('{quoted}')\n"


def _imagej_macro(vectors: list[Array]) -> str:
    matrix = np.zeros((3, 3))  # the plugin fills in a vector that is all zeros
    matrix[: len(vectors)] = vectors
    values = " ".join(
        f"[{'rgb'[band]}{row + 1}]={value:.5f}" for (row, band), value in np.ndenumerate(matrix)
    )
    return f'run("Colour Deconvolution", "vectors=[User values] {values}");\n'


def _spaced(values: Array) -> str:
    return " ".join(f"{value:.5f}" for value in values)
