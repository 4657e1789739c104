"""What the command prints. Names and paths are never read as Rich markup."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from dyesplit.caches import can_keep_kernels
from dyesplit.cli.compiling import compiling_ahead
from dyesplit.vocabulary import Progress

if TYPE_CHECKING:
    from dyesplit.model.model import Model
    from dyesplit.run import Batch, Record

MOST_TABLES, MOST_NOTES, MATCHES = 6, 12, 3
MOST_CHANNELS = 8  # for which crosstalk is printed
LOG_SECONDS = 10  # between lines of progress where there is no terminal to redraw
_RGB = ("red", "green", "blue")
_TRUST = {True: "reliable", False: "doubtful", None: "not judged"}
_ABSENT = {True: "absent", False: "absent, doubtful", None: "absent, not judged"}


def say(text: str) -> None:
    """One line, left whole so that paths can be copied."""
    _console().print(text, soft_wrap=True)


def show_table(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(table)


@contextmanager
def progress_shown() -> Iterator[Progress]:
    """A progress callback that draws a bar on stderr, or in a log writes a line now and then."""
    from numba.core import event
    from rich import progress as bars

    from dyesplit.kernels import CORES

    console = _console(stderr=True)
    bar = bars.Progress(console=console, transient=True)
    task, logged = bar.add_task("reading", total=None), time.monotonic()
    awaited: list[Callable[[], object]] = []

    def report(stage: str, done: float) -> None:
        nonlocal logged
        if stage == "maps" and awaited:
            awaited.pop()()
        bar.update(task, description=stage, completed=done, total=1.001)  # at its total, a bar stops for good
        if not console.is_terminal and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{stage}: {done:.0%}")

    class Compiling(event.Listener):
        told = False

        def on_start(self, event: Any) -> None:
            if not self.told:
                self.told = True
                (console if console.is_terminal else _console()).print(_compiling_message())
                if CORES > 1 and can_keep_kernels():
                    awaited.append(helpers.enter_context(compiling_ahead()))

        def on_end(self, event: Any) -> None: ...

    with (
        ExitStack() as helpers,
        event.install_listener("numba:compile", Compiling()),
        bar if console.is_terminal else nullcontext(),
    ):
        yield report


def _compiling_message() -> str:
    if can_keep_kernels():
        return "Compiling for this machine. Later runs skip this and start at once."
    return "Compiling for this machine. To skip this in later runs, set NUMBA_CACHE_DIR to a private folder."


def show_batch(batch: Batch, library: Path | None = None, distance: str = "angle") -> None:
    """What was found, the notes, where the results are, and on stderr each failure."""
    from dyesplit.run.summary import OLD_MEASURES, has_old_measures

    done = [record for record in batch.records if record.done]
    if done and batch.model:
        _show_model(batch.model, None if done[1:] else done[0], library, distance)
        if done[1:]:
            _show_departures(batch.model, done)
    elif done:
        for record in done[:MOST_TABLES]:
            say(f"\n{record.name}")
            _show_model(batch.model_of(record), record, library, distance)
        if done[MOST_TABLES:]:
            say(f"\n... and {len(done) - MOST_TABLES} more, in summary.csv")
    images_with = defaultdict(list)
    for record in done:
        for note in [*record.notes, *[OLD_MEASURES] * has_old_measures(record)]:
            images_with[note].append(record.name)
    for note, names in list(images_with.items())[:MOST_NOTES]:
        say(f"Note: {note}" if len(names) == len(done) else f"Note on {_first_of(names)}: {note}")
    if len(images_with) > MOST_NOTES:
        say("The other notes are in summary.csv.")
    if done:
        if batch.is_model_reused:
            say("Note: the model is that of the earlier run in this folder; --overwrite fits a new one.")
        kept = f" ({batch.kept} by an earlier run)" if batch.kept else ""
        say(f"\n{len(done)} of {len(batch.records)} done{kept}. Results are in {batch.folder}")
        if batch.page:
            say(f"Open {batch.page}")
    for record in batch.failed:
        series = f" (series {record.series})" if record.series else ""
        print(f"dyesplit: {record.path_from(batch.folder)}{series}: {record.error}", file=sys.stderr)


def _verdicts(model: Model, record: Record | None) -> list[tuple[str, str]]:
    """A word and a reason for each component: those of the record's image, or without one the model's."""
    rows = {row.get("component"): row for row in record.rows} if record else {}
    found = []
    for name, is_present, verdict in zip(model.names, model.present, model.verdicts, strict=True):
        row = rows.get(name, {})
        words = _TRUST if row.get("present", is_present) else _ABSENT
        found.append((words[row.get("reliable", verdict.reliable)], row.get("verdict", verdict.reason)))
    return found


def _show_departures(model: Model, records: list[Record]) -> None:
    """The verdicts of single images that are not the model's, the doubtful ones first."""
    usual, images_with = _verdicts(model, None), defaultdict(list)
    for record in records:
        components_with = defaultdict(list)
        for name, verdict, expected in zip(model.names, _verdicts(model, record), usual, strict=True):
            if verdict != expected:
                components_with[verdict].append(name)
        for (word, reason), names in components_with.items():
            images_with[word, ", ".join(names), reason].append(record.name)
    if images_with:
        say("\nThose verdicts hold for each image, except:")
    for word, components, reason in sorted(images_with, key=lambda key: "doubtful" not in key[0])[
        :MOST_NOTES
    ]:
        say(f"  {_first_of(images_with[word, components, reason])}: {components} {word}: {reason}")
    if len(images_with) > MOST_NOTES:
        say("  The others are in summary.csv.")


def _first_of(names: list[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if names[1:] else names[0]


def _show_model(model: Model, record: Record | None, library: Path | None, distance: str) -> None:
    if not model.names:
        say("No dye was found.")
        return
    rows, remarks = [], defaultdict(list)
    for k, (name, (word, reason)) in enumerate(zip(model.names, _verdicts(model, record), strict=True)):
        peak = _band(model, int(model.spectra[k].argmax())) if model.present[k] else "-"
        rows.append([name, model.kinds[k], peak, word])
        remarks[reason].append(name)
        if others := [other for other in model.candidates[k] if other != name]:
            remarks[f"could be {', '.join(others)}"].append(name)
    show_table(["component", "kind", "strongest band", "verdict"], rows)
    say("")
    for remark, names in remarks.items():
        say(remark if remark.startswith(names[0]) else f"{', '.join(names)}: {remark}")
    _show_crosstalk(model)
    if library:
        from dyesplit.identify.matching import match_spectra
        from dyesplit.io import read_spectra

        matches = match_spectra(model.spectra, read_spectra(library, model.wavelengths), distance)
        say(f"\nNearest in {Path(library).name}, by {distance}:")
        for name, nearest in compress(zip(model.names, matches, strict=True), model.present):
            say(
                f"  {name}: "
                + ", ".join(f"{match.name} ({match.distance:.3g})" for match in nearest[:MATCHES])
            )


def _show_crosstalk(model: Model) -> None:
    """Only for ordinary channels: a row of a lambda stack is better seen as a curve."""
    if model.modality.is_density or len(model.weights) > MOST_CHANNELS:
        return
    table = model.crosstalk.dropna()
    if len(table):
        say("\nCrosstalk, in percent of each dye's own band:")
        rows = [[name, *(f"{value:.1f}" for value in values)] for name, *values in table.itertuples()]
        show_table(["dye", *table.columns], rows)


def _band(model: Model, band: int) -> str:
    if model.wavelengths is not None and model.wavelengths[band] > 0:
        return f"{band} ({model.wavelengths[band]:.0f} nm)"
    if model.is_rgb:
        return _RGB[band]
    return f"{band} ({model.band_names[band]})" if model.band_names and model.band_names[band] else str(band)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
