"""A Model as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from dyesplit import __version__
from dyesplit.errors import InputError
from dyesplit.identify.verdict import Verdict
from dyesplit.io.write import write_text
from dyesplit.maps import SOLVERS
from dyesplit.vocabulary import Kind, Modality

if TYPE_CHECKING:
    from dyesplit.model import Model

FORMAT_VERSION = 1
PER_BAND = ("weights", "baseline", "blank", "gain", "read", "wavelengths", "excitation")
PER_COMPONENT = ("names", "kinds", "colours", "candidates", "signed", "verdicts")


@dataclass(frozen=True)
class Judged:
    """A Model's `judge` once the verdicts are in."""

    verdicts: tuple[Verdict, ...]

    def __call__(self) -> tuple[Verdict, ...]:
        return self.verdicts


def save(model: Model, path: str | PathLike[str]) -> None:
    content = {"format": "dyesplit model", "format_version": FORMAT_VERSION, "dyesplit_version": __version__}
    content |= {each.name: getattr(model, each.name) for each in fields(model) if each.name != "judge"}
    content["verdicts"] = [asdict(verdict) for verdict in model.verdicts]
    lines = (
        f" {json.dumps(key)}: {json.dumps(_plain(value), allow_nan=False)}" for key, value in content.items()
    )
    write_text(Path(path), "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields of the Model in a file."""
    try:
        content = json.loads(Path(path).read_bytes())
        if (version := content["format_version"]) <= FORMAT_VERSION:
            return _fields(content)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}; check the path") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged or not a dyesplit model ({error!r}); give a model.json"
        ) from error
    raise InputError(
        f"{path} has format version {version}, past {FORMAT_VERSION}; upgrade dyesplit to open it"
    )


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    arrays = {
        key: None if content[key] is None else np.array(content[key], float) for key in (*PER_BAND, "scree")
    }
    count, bands = len(content["names"]), len(content["weights"])
    spectra = np.array(content["spectra"], float).reshape(count, bands)
    wrong = [key for key in PER_BAND if content[key] is not None and np.shape(content[key]) != (bands,)]
    wrong += [key for key in PER_COMPONENT if len(content[key]) != count]
    wrong += [
        key
        for key in ("spectra", *PER_BAND[:5])
        if content[key] and not np.isfinite(np.array(content[key], float)).all()
    ]
    choices = (("modality", get_args(Modality)), ("solver", SOLVERS), ("kinds", get_args(Kind)))
    wrong += [key for key, allowed in choices if not np.isin(content[key], allowed).all()]
    if wrong:
        raise ValueError(f"bad {', '.join(wrong)}")
    verdicts = tuple(
        Verdict(
            each["reliable"],
            each["reason"],
            float(np.array(each["degrees"], float)),
            np.array(each["low"], float),
            np.array(each["high"], float),
        )
        for each in content["verdicts"]
    )
    return {
        **arrays,
        **{key: content[key] for key in ("modality", "is_rgb", "solver", "method", "settings")},
        **{key: tuple(map(str, content[key])) for key in ("names", "kinds", "colours", "notes")},
        "spectra": spectra,
        "candidates": tuple(map(tuple, content["candidates"])),
        "signed": np.array(content["signed"], bool),
        "ceiling": float(content["ceiling"] or np.inf),
        "excluded": {int(band): reason for band, reason in content["excluded"].items()},
        "judge": Judged(verdicts),
    }
