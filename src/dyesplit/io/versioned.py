"""JSON files that carry a format version: models and normalisers."""

from __future__ import annotations

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dyesplit.errors import InputError

Parsed = TypeVar("Parsed")


class VersionedFormat(NamedTuple):
    """A kind of file, with the words that its errors use for it."""

    newest_version: int
    noun: str
    denial: str
    file_name: str
    required_name: str | None = None  # what its "format" must be

    def load(self, path: str | PathLike[str], parse: Callable[[dict[str, Any]], Parsed]) -> Parsed:
        """Whatever `parse` stumbles over is reported as damage."""
        try:
            content = json.loads(Path(path).read_bytes())
            if self.required_name and content["format"] != self.required_name:
                raise ValueError(f"it is a {content['format']}")
            if (version := content["format_version"]) <= self.newest_version:
                return parse(content)
        except OSError as error:
            raise InputError(
                f"cannot read the {self.noun} {path}: {error.strerror}; check the path"
            ) from error
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise InputError(
                f"{path} is damaged or {self.denial} ({error!s:.100}); give a {self.file_name}"
            ) from error
        raise InputError(
            f"{path} has format version {version}, past {self.newest_version}; upgrade dyesplit to open it"
        )
