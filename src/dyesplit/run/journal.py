"""What a results folder remembers between runs: its settings, its images, and the files that runs wrote."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dyesplit.errors import InputError
from dyesplit.io.write.files import UNFINISHED, draft_name

JOURNAL = ".dyesplit-run.jsonl"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Record:
    """How far one image of a run has come.

    With neither `rows` nor an `error`, its name is taken but its work is not done.

    Attributes
    ----------
    name : str
        Its results are called this, plus a suffix.
    source : str
        Its file, relative to the folder of results, so that the two can move together.
    series : int
        Which image of that file, from 0.
    stamp : str or None
        A digest of its input files' sizes and modification times. None if they could not be read,
        or once the folder has another model.
    error : str or None
        Why it failed, in one line.
    rows : list of dict
        The whole image's measures, under the column names of summary.csv, which also has its regions'.
    notes : list of str
        What the user should be told of the file and the fit.
    entry : dict or None
        Its line on the index page.
    unexplained : list of list of int
        A few positions along its axes (..., y, x) that have a colour which the model lacks.

    Examples
    --------
    >>> from dyesplit.run import Record
    >>> record = Record("mouse", "../mouse.tif", 0, None, error="it has one band")
    >>> record.done
    False
    """

    name: str
    source: str
    series: int
    stamp: str | None
    error: str | None = None
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)
    entry: dict[str, Any] | None = field(default=None, repr=False)
    unexplained: list[list[int]] = field(default_factory=list, repr=False)

    def path_from(self, folder: Path) -> str:
        """The image's path.

        Parameters
        ----------
        folder : Path
            The folder of results.

        Returns
        -------
        str
            It is absolute if `folder` is.

        Examples
        --------
        >>> from pathlib import Path
        >>> from dyesplit.run import Record
        >>> Path(Record("mouse", "../mouse.tif", 0, None).path_from(Path("study/results"))).parts
        ('study', 'mouse.tif')
        """
        return os.path.normpath(folder / self.source)

    @property
    def image(self) -> tuple[str, int]:
        """What identifies the image: its `source` and `series`."""
        return self.source, self.series

    @property
    def done(self) -> bool:
        """Whether its results are written."""
        return bool(self.rows) and self.error is None


@dataclass(frozen=True)
class Move:
    """What becomes of one name in the folder. `old` and `new` are fingerprints; None is no file."""

    name: str
    old: str | None
    new: str | None
    draft: str = ""  # the subfolder of the drafts in which the new file waits


@dataclass(frozen=True)
class Step:
    """Changes that count together. Its line is written before any of its files is moved."""

    settings: dict[str, str] | None = None
    records: dict[str, Record | None] = field(default_factory=dict)  # None frees the name
    moves: list[Move] = field(default_factory=list)


class Journal:
    """A line with the folder's state, then a line per step, so that an image costs one append.

    Format 1 had a line of settings, then a line per record, and listed no files.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / JOURNAL
        self.format_version = FORMAT_VERSION
        self.settings: dict[str, str] = {}
        self.records: dict[str, Record] = {}
        self.files: dict[str, str] = {}  # the fingerprint of each file that a run wrote, by name
        self.drafts = folder / draft_name()  # where results wait until they are whole
        self.last_moves: list[Move] = []  # which a kill may have cut short
        if not self.path.exists():
            return
        try:
            # What follows the last line break was cut short by a kill or a full disk.
            state, *lines = map(json.loads, self.path.read_text("utf-8").split("\n")[:-1])
            self.format_version = int(state.get("format_version", 1))
            if self.format_version == 1:
                self.settings, self.records = state, {line["name"]: Record(**line) for line in lines}
            elif self.format_version == FORMAT_VERSION:
                self._load(state, lines)
            self._check_names()
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{self.path} is damaged; write to another folder") from error
        if self.format_version > FORMAT_VERSION:
            raise InputError(f"a later version of dyesplit wrote to {folder}; upgrade, or write elsewhere")

    def listed(self, paths: list[Path]) -> list[Path]:
        """Those of these paths at which a run wrote a file, though it may have changed since."""
        return [path for path in paths if path.name in self.files]

    def has(self, path: Path) -> bool:
        """Whether a run wrote this file and it is still there."""
        return path.name in self.files and path.exists()

    def save(self) -> None:
        """Rewrite the journal as one line. The last step's files must be in place."""
        state = {
            "format_version": FORMAT_VERSION,
            "drafts": self.drafts.name,
            "settings": self.settings,
            "files": self.files,
            "records": self.records,
        }
        draft = self.folder / f"{JOURNAL}{UNFINISHED}"  # a fixed name, so that kills leave no litter
        draft.unlink(missing_ok=True)
        draft.write_text(_line(state), "utf-8")
        draft.replace(self.path)
        self.format_version, self.last_moves = FORMAT_VERSION, []

    def append(self, step: Step) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(_line(step))
        self._apply(step)

    def _load(self, state: dict[str, Any], steps: list[dict[str, Any]]) -> None:
        self.drafts, self.files = self.folder / state["drafts"], dict(state["files"])
        for step in (state, *steps):
            records = {name: fields and Record(**fields) for name, fields in step["records"].items()}
            self._apply(Step(step["settings"], records, [Move(**move) for move in step.get("moves", ())]))

    def _apply(self, step: Step) -> None:
        self.settings = self.settings if step.settings is None else step.settings
        for name, record in step.records.items():
            if record:
                self.records[name] = record
            else:
                self.records.pop(name, None)
        for move in step.moves:
            if move.new:
                self.files[move.name] = move.new
            else:
                self.files.pop(move.name, None)
        self.last_moves = step.moves

    def _check_names(self) -> None:
        """A journal that was edited must not lead a run to files outside the folder."""
        moved = (name for move in self.last_moves for name in (move.name, move.draft))
        names = *self.files, *moved, *(f"{name}.html" for name in self.records)
        is_draft = self.drafts.parent == self.folder and self.drafts.name.endswith(UNFINISHED)
        if not is_draft or any(Path(name).name != name or name == ".." for name in names):
            raise ValueError("a name leads out of the folder")


def _line(content: object) -> str:
    return f"{json.dumps(content, default=vars)}\n"
