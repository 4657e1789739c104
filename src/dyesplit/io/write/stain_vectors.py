"""RGB stain vectors as scripts for QuPath and for ImageJ's two Colour Deconvolution plugins."""

from __future__ import annotations

import json
from collections.abc import Mapping

import numpy as np

from dyesplit.catalogue import dye_in
from dyesplit.io.write.files import ModelFiles, write_text
from dyesplit.vocabulary import Array

UNUSED = "Unused"  # the partner of a lone stain
# QuPath names its measurements after the stains, and its scripts and classifiers name those measurements.
_QUPATH_NAMES = {"hematoxylin": "Hematoxylin", "eosin": "Eosin", "DAB": "DAB"}


def write_stain_vectors(files: ModelFiles, stains: Mapping[str, Array], white: Array) -> None:
    """Write the optical-density vectors of one to three stains; `white` is the glass's R, G and B."""
    vectors = {name: vector / np.linalg.norm(vector) for name, vector in stains.items()}
    values = _imagej_values(list(vectors.values()))
    write_text(files.qupath, _qupath_script(vectors, white))
    write_text(files.imagej, f'run("Colour Deconvolution", "vectors=[User values] {values}");\n')
    write_text(
        files.imagej2,
        f'run("Colour Deconvolution2", "vectors=[User values] output=[32bit_Absorbance] cross {values}");\n',
    )


def _qupath_script(vectors: dict[str, Array], white: Array) -> str:
    vectors = _with_qupath_names(vectors)
    if len(vectors) == 1:  # QuPath needs two, and any direction at a right angle leaves the first alone
        (only,) = vectors.values()
        other = np.cross(only, np.eye(3)[np.argmin(only)])
        vectors = {**vectors, UNUSED: other / np.linalg.norm(other)}
    # It finds nuclei in the first stain, and positive ones in the second.
    names = sorted(vectors.keys() - {"DAB"}, key=lambda name: (name != "Hematoxylin", [*vectors].index(name)))
    names[1:1] = ["DAB"] * ("DAB" in vectors)
    kind = (
        "H_DAB"
        if names[:2] == ["Hematoxylin", "DAB"]
        else "H_E"
        if names == ["Hematoxylin", "Eosin"]
        else "OTHER"
    )
    fields = {"Name": "dyesplit"}
    for number, name in enumerate(names, 1):
        fields |= {f"Stain {number}": name, f"Values {number}": _spaced(vectors[name])}
    fields["Background"] = _spaced(white)
    quoted = json.dumps(fields).replace("\\", "\\\\").replace("'", "\\'")
    return f"setImageType('BRIGHTFIELD_{kind}')\nsetColorDeconvolutionStains('{quoted}')\n"


def _with_qupath_names(vectors: dict[str, Array]) -> dict[str, Array]:
    """Two stains that would get one name keep their own."""
    entries = (dye_in(name, "brightfield") for name in vectors)
    names = [
        _QUPATH_NAMES.get(entry.name, name) if entry else name
        for name, entry in zip(vectors, entries, strict=True)
    ]
    return {
        new if names.count(new) == 1 else old: vectors[old] for old, new in zip(vectors, names, strict=True)
    }


def _imagej_values(vectors: list[Array]) -> str:
    matrix = np.zeros((3, 3))  # the plugins fill in a vector that is all zeros
    matrix[: len(vectors)] = vectors
    return " ".join(f"[{'rgb'[band]}{row + 1}]={value:.5f}" for (row, band), value in np.ndenumerate(matrix))


def _spaced(values: Array) -> str:
    return " ".join(f"{value:.5f}" for value in values)
