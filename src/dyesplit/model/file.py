"""model.json: a model's values, by the names of its attributes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dyesplit import __version__, limits
from dyesplit.identify.verdict import Verdict
from dyesplit.io.versioned import VersionedFormat
from dyesplit.io.write import write_text
from dyesplit.maps import SOLVERS
from dyesplit.maps.border import Border
from dyesplit.modality import MODALITIES
from dyesplit.model.provenance import Origin
from dyesplit.model.reference import Reference
from dyesplit.vocabulary import Array, Kind

FORMAT_VERSION = 2
_FILE = VersionedFormat(FORMAT_VERSION, "model", "not a dyesplit model", "model.json")
LEVELS = ("weights", "baseline", "blank", "gain", "read")
PER_BAND = (*LEVELS, "wavelengths", "excitation", "exposure", "exposure_ratio", "band_ceilings")
PER_COMPONENT = ("names", "kinds", "colours", "candidates", "signed", "present", "verdicts")
KEYS = (
    *("modality", "spectra", "names", "kinds", "colours", "candidates", "signed", "weights", "baseline"),
    *("blank", "has_blank", "gain", "read", "ceiling", "excluded", "wavelengths", "excitation", "is_rgb"),
    *("solver", "method", "settings", "scree", "notes", "verdicts", "present", "band_names", "origin"),
    *("border", "shifts", "exposure", "exposure_ratio", "is_baseline_known", "reference"),
    *("qupath_units", "band_ceilings", "modality_doubt"),
)


def save(values: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """Write a value for each of KEYS."""
    content = {"format": "dyesplit model", "format_version": FORMAT_VERSION, "dyesplit_version": __version__}
    content |= {**values, "verdicts": [asdict(verdict) for verdict in values["verdicts"]]}
    content["reference"] = values["reference"] and asdict(values["reference"])
    content["origin"] = values["origin"].saved()
    lines = (
        f" {json.dumps(key)}: {json.dumps(_plain(value), allow_nan=False)}" for key, value in content.items()
    )
    write_text(Path(path), "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: str | PathLike[str]) -> dict[str, Any]:
    """A checked value for each of KEYS."""
    return _FILE.load(path, lambda content: _fields(_upgraded(content)))


def _upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """The content of an earlier format, with the keys that it lacks."""
    if content["format_version"] < 2:
        content = content | {"present": [True] * len(content["names"]), "band_names": None}
    later = dict.fromkeys(["border", "shifts", "exposure", "exposure_ratio", "reference", "band_ceilings"])
    return later | {"is_baseline_known": True} | content


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    shape = len(content["names"]), len(content["weights"])
    found: dict[str, Any] = {
        **{
            key: None if content[key] is None else _floats(content[key])
            for key in (*PER_BAND, "scree", "border", "shifts")
        },
        **{key: tuple(map(str, content[key])) for key in ("names", "kinds", "colours", "notes")},
        **{key: str(content[key]) for key in ("modality", "solver", "method")},
        "spectra": _floats(content["spectra"]) if content["spectra"] else np.zeros((0, shape[1])),
        "origin": Origin.loaded(content.get("origin") or {"version": content["dyesplit_version"]}),
        "candidates": tuple(tuple(map(str, names)) for names in content["candidates"]),
        "signed": np.array(content["signed"], bool).ravel(),
        "present": tuple(map(bool, content["present"])),
        "band_names": None if content["band_names"] is None else tuple(map(str, content["band_names"])),
        "ceiling": np.inf if content["ceiling"] is None else float(content["ceiling"]),
        "excluded": {int(band): str(reason) for band, reason in content["excluded"].items()},
        **{key: bool(content[key]) for key in ("is_rgb", "has_blank", "is_baseline_known")},
        "qupath_units": bool(content.get("qupath_units")),
        "modality_doubt": str(content.get("modality_doubt") or "") or None,
        "settings": dict(content["settings"]),
        "verdicts": tuple(map(_verdict, content["verdicts"])),
        "reference": None if content["reference"] is None else _reference(content["reference"], *shape),
    }
    if wrong := [key for key, is_sound in _checks(found, *shape) if not is_sound]:
        raise ValueError(f"bad {', '.join(dict.fromkeys(wrong))}")
    border = None if found["border"] is None else Border(found["border"])  # each image shows its own fringe
    return found | {"modality": MODALITIES[found["modality"]], "border": border}


def _floats(values: Any) -> Array:
    """Null becomes NaN."""
    return np.array(values, float)


def _verdict(saved: dict[str, Any]) -> Verdict:
    reliable = None if saved["reliable"] is None else bool(saved["reliable"])
    degrees, low, high = (_floats(saved[key]) for key in ("degrees", "low", "high"))
    return Verdict(reliable, str(saved["reason"]), degrees.item(), low, high)


def _reference(saved: dict[str, Any], count: int, bands: int) -> Reference:
    shapes = {"amounts": (count,), "residuals": (len(saved["residuals"]), bands), "blank": (bands,)}
    values = {key: _floats(saved[key]).reshape(shape) for key, shape in shapes.items()}
    if not all((np.abs(each) < limits.MAX_MAGNITUDE).all() for each in values.values()):
        raise ValueError("bad reference")
    is_given = np.array(saved["is_given"], bool).reshape(count)
    return Reference(**values, is_given=is_given, is_judged=bool(saved["is_judged"]))


def _has_possible_spectra(found: dict[str, Any]) -> bool:
    """Whether each rises above zero and can be squared in float32. One that is not in use may be 0."""
    spectra, is_known = found["spectra"], found["method"] == "known"
    peaks, sizes = spectra.max(axis=1, initial=0), np.abs(spectra).max(axis=1, initial=0)
    states = zip(found["present"], found["verdicts"], strict=True)
    is_in_use = np.array([present and (is_known or bool(each.reliable)) for present, each in states], bool)
    return bool((((peaks > 1e-15) & (sizes < 1e15)) | ((sizes == 0) & ~is_in_use)).all())


def _checks(found: dict[str, Any], count: int, bands: int) -> Iterator[tuple[str, Any]]:
    """Each field's name, and whether it keeps a rule."""
    for key in PER_BAND:
        yield key, found[key] is None or found[key].shape == (bands,)
    for key in PER_COMPONENT:
        yield key, len(found[key]) == count
    for key in ("spectra", *LEVELS):
        yield key, found[key] is None or np.isfinite(found[key]).all()
    for key in ("weights", "gain", "read"):
        yield key, found[key] is None or (found[key] >= 0).all()
    yield "spectra", found["spectra"].shape == (count, bands)
    if found["spectra"].shape == (count, bands) and len(found["present"]) == len(found["verdicts"]) == count:
        yield "spectra", _has_possible_spectra(found)
    yield (
        "exposure",
        found["exposure"] is None or not ((found["exposure"] <= 0) | np.isinf(found["exposure"])).any(),
    )
    yield "exposure_ratio", found["exposure_ratio"] is None or (found["exposure_ratio"] > 0).all()
    yield "band_names", found["band_names"] is None or len(found["band_names"]) == bands
    yield "shifts", found["shifts"] is None or found["shifts"].shape == (bands, 2)
    yield "shifts", found["shifts"] is None or (np.abs(found["shifts"]) <= limits.MAX_SHIFT).all()
    yield "border", found["border"] is None or found["border"].shape[1:] == (bands,)
    yield "weights", found["weights"].any()
    yield "scree", found["scree"] is None or found["scree"].ndim == 1
    yield "modality", found["modality"] in MODALITIES
    yield "solver", found["solver"] in SOLVERS
    yield "names", len(set(found["names"])) == count
    yield "kinds", set(found["kinds"]) <= set(get_args(Kind))
    yield "colours", all(re.fullmatch("#[0-9a-fA-F]{6}", colour) for colour in found["colours"])
    yield "excluded", set(found["excluded"]) <= set(range(bands))
    yield "is_rgb", bands == 3 or not found["is_rgb"]
    yield "verdicts", all(each.low.shape == each.high.shape == (bands,) for each in found["verdicts"])
