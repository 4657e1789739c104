"""The command that does what a run does, for its pages to suggest changes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import count
from numbers import Real
from os.path import commonprefix
from pathlib import Path
from typing import Any

from dyesplit.io.write import ModelFiles
from dyesplit.report.advice import Command, Pattern
from dyesplit.run.options import NO_MAPS, RunOptions

MOST_LISTED = 4  # images, past which a wildcard stands for them if one can
_OPTIONS = {"n_dyes": "--dyes", "controls": "--control", "photograph": "--photo"}
_REPEATED = ("controls", "threshold")


def command_for(
    paths: Sequence[Path], folder: Path, options: RunOptions, *, is_applied: bool
) -> Command | None:
    """None if an option cannot be typed, as an array cannot. The folder holds any model that was applied."""
    own = {
        each.name: getattr(options, each.name)
        for each in fields(options)
        if getattr(options, each.name) is not each.default
    }
    given = {
        name: value
        for name, value in (own | dict(options.fitting)).items()
        if name not in ("modality", "fitting")
    }
    typed: dict[str, list[str]] = {}
    for name, value in given.items():
        option = _OPTIONS.get(name, f"--{name.replace('_', '-')}")
        try:
            if isinstance(value, bool):
                typed[option if value else f"--no-{option[2:]}"] = []
            elif name in _REPEATED and isinstance(value, Mapping):
                split = name == "controls"
                typed[option] = [
                    f"{key}={_text(each)}"
                    for key, item in value.items()
                    for each in (item if split else [item])
                ]
            elif name == "format" and value == NO_MAPS:
                typed["--no-maps"] = []
            elif name != "format" or value != RunOptions.format:
                typed[option] = [_text(value)]
        except TypeError:
            return None
    free = next(path for number in count(2) if not (path := Path(f"{folder}-{number}")).exists())
    return Command(
        _images(paths), typed, _text(free), _text(ModelFiles.at(folder).model) if is_applied else ""
    )


def _text(value: Any) -> str:
    if isinstance(value, Path):
        return str(value.relative_to(Path.cwd()) if value.is_relative_to(Path.cwd()) else value)
    if isinstance(value, Mapping):
        return ",".join(key if item is None else f"{key}={_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple | range):
        return ",".join(map(_text, value))
    if isinstance(value, Real):
        return f"{float(value):.10g}"
    if isinstance(value, str):
        return value
    raise TypeError(value)


def _images(paths: Sequence[Path]) -> list[str]:
    if len(paths) > MOST_LISTED and len({path.parent for path in paths}) == 1:
        names, parent = [path.name for path in paths], paths[0].parent
        start, end = commonprefix(names), commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
        matches = {
            path for path in parent.iterdir() if path.name.startswith(start) and path.name.endswith(end)
        }
        if matches == set(paths) and len(start + end) <= min(map(len, names)):
            return [Pattern(_text(parent / f"{start}*{end}"))]
    return list(map(_text, paths))
