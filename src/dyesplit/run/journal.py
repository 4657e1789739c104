"""What a results folder remembers between runs: its settings, and how far each image has come."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dyesplit.errors import InputError
from dyesplit.io.write import write_text

JOURNAL = ".dyesplit-run.jsonl"


@dataclass(frozen=True)
class Record:
    """One image of a run. With neither `rows` nor an `error`, its name is taken but its work is not done."""

    name: str  # its results are this plus a suffix
    source: str  # relative to the folder, so that the two can move together
    series: int
    stamp: str | None  # of its input files; None once the folder has another model
    error: str | None = None
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)  # for summary.csv
    notes: list[str] = field(default_factory=list)
    entry: dict[str, Any] | None = field(default=None, repr=False)  # for the index page

    def path_from(self, folder: Path) -> str:
        return os.path.normpath(folder / self.source)

    @property
    def image(self) -> tuple[str, int]:
        return self.source, self.series

    @property
    def done(self) -> bool:
        return bool(self.rows) and self.error is None


class Journal:
    """A line of settings, then a line per event, so that a step costs one append. The last word holds."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        self.settings: dict[str, str] = {}
        self.records: dict[str, Record] = {}
        if not self.path.exists():
            return
        try:
            # What follows the last line break was cut short by a kill or a full disk.
            self.settings, *events = map(json.loads, self.path.read_text("utf-8").split("\n")[:-1])
            self.records = {event["name"]: Record(**event) for event in events}
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{self.path} is damaged; delete it and overwrite, or write elsewhere"
            ) from error

    def save(self) -> None:
        lines = [self.settings, *map(vars, self.records.values())]
        write_text(self.path, "".join(f"{json.dumps(line)}\n" for line in lines))

    def add(self, record: Record) -> None:
        self.records[record.name] = record
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(vars(record))}\n")
