"""What a run knows about an image's page that its result does not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from dyesplit.model.curves import Curves
from dyesplit.report.advice import Command
from dyesplit.report.brightness import Limits


class Neighbours(NamedTuple):
    """The index's file name, and the names of the images before and after. Each is empty if there is none."""

    index_page: str = ""
    previous: str = ""
    next: str = ""


@dataclass(frozen=True)
class Context:
    limits: Limits | None = None  # the batch's
    is_common: bool = False  # whether all its pages have those
    neighbours: Neighbours = Neighbours()  # noqa: RUF009 (a tuple)
    command: Command | None = None  # that made the result
    curves: Curves | None = None  # of a time series, from the pass that wrote it
