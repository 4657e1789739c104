"""A batch's index: its images with their verdicts, and charts of their measures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dyesplit.io.write import write_text
from dyesplit.model.curves import Curves
from dyesplit.report import charts, wording
from dyesplit.report.rendering import render

STATUSES = ("failed", "doubtful", "unjudged", "reliable")
MOST_CHARTED = 12  # dyes
# For the curves of as many images: darker than any dye's colour, so as not to be taken for one.
IMAGE_COLOURS = ("#26323e", "#aa4499", "#7a9a01", "#8c5a2b", "#2a8c9e", "#5a3fa0", "#8793a0", "#882255")


@dataclass(frozen=True)
class IndexEntry:
    """One image of a batch's index, as plain data.

    Parameters
    ----------
    name : str
        The image's name.
    page : str
        Its page's path, relative to the index.
    status : {"failed", "doubtful", "unjudged", "reliable"}
        The verdict on the whole image.
    summary : str
        What was found, or what is wrong.
    misfit : float
        The pattern that is left in the residual, as a share of the signal.
    thumbnail : str
        A small picture, as a data URI.
    details : mapping
        What `write_report` notes of the page: its colour scales, links and curves.

    Examples
    --------
    >>> from dyesplit import report
    >>> report.IndexEntry("a.tif", "a.html", "reliable", "Found 2 dyes.").misfit
    0.0
    """

    name: str
    page: str
    status: str
    summary: str
    misfit: float = 0.0
    thumbnail: str = ""
    details: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)

    @classmethod
    def failed(cls, name: str, message: str) -> IndexEntry:
        """The entry of an image that has no page.

        Parameters
        ----------
        name : str
            The image's name.
        message : str
            Why it failed.

        Returns
        -------
        IndexEntry
            Such entries are listed first.

        Examples
        --------
        >>> from dyesplit import report
        >>> entry = report.IndexEntry.failed("b.tif", "the file is cut short")
        >>> entry.status
        'failed'
        """
        return cls(name, "", "failed", message)


def write_index(
    path: str | Path, entries: Iterable[IndexEntry], measures: Mapping[str, Any] | None = None
) -> None:
    """Write a batch's index: failures, then doubtful images with the worst fit first, then the rest.

    Parameters
    ----------
    path : str or path
        The HTML file to write, beside the images' pages.
    entries : iterable of IndexEntry
        One for each image.
    measures : mapping, optional
        By an entry's name, the table from `Result.measure`, or its rows as mappings. They are charted.

    Examples
    --------
    >>> from dyesplit import report
    >>> entry = report.IndexEntry.failed("b.tif", "the file is cut short")
    >>> report.write_index("index.html", [entry])
    """
    entries = list(entries)
    ranked = sorted(
        entries, key=lambda each: (STATUSES.index(each.status), -each.misfit * (each.status == "doubtful"))
    )
    counts = Counter(entry.status.replace("unjudged", "not judged") for entry in ranked)
    shown = [entry.details.get("scales") for entry in entries if entry.page]
    is_common = len(shown) > 1 and shown[0] is not None and all(each == shown[0] for each in shown)
    is_stained = any(entry.details.get("is_stained") for entry in entries)
    about = (
        "Each dye has one colour scale in all the pages" if is_common else "The pages' colour scales differ"
    )
    page = render(
        "index.html",
        title=wording.counted(len(ranked), "image"),
        tally=", ".join(f"{count} {status}" for status, count in counts.items()),
        entries=ranked,
        about_scales=f"{about}, so they can{'not' * (not is_common)} be compared by eye." * (len(shown) > 1),
        scales=shown[0] if is_common and not is_stained else {},
        charts=_curve_charts(entries) | _measure_charts(entries, measures or {}),
    )
    write_text(path, page)


def _measure_charts(entries: Sequence[IndexEntry], measures: Mapping[str, Any]) -> dict[str, charts.Chart]:
    """Each dye's mean by image, and each stain's positive share, over all planes and time points."""
    names = [entry.name for entry in entries if entry.name in measures]
    colours = {name: scale[0] for entry in entries for name, scale in entry.details.get("scales", {}).items()}
    rows: dict[str, dict[str, list[Mapping[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        table = measures[name]
        for row in table if isinstance(table, Sequence) else table[table["region"].isna()].to_dict("records"):
            if row.get("kind") == "dye":
                rows[row["component"]][name].append(row)
    made = {}
    for dye in sorted(rows, key=lambda dye: -len(rows[dye]))[:MOST_CHARTED]:
        units = next(iter(rows[dye].values()))[0]["units"]
        for title, label, column, weight, factor in (
            ("mean", f"Mean ({units})", "mean", "pixels", 1),
            ("positive share", "Share of the tissue (%)", "positive_share", "tissue_pixels", 100),
        ):
            values = factor * np.array([_weighted_mean(rows[dye][name], column, weight) for name in names])
            if np.isfinite(values).any():
                made[f"{dye}: {title}"] = charts.bar_chart(
                    names, values, colours.get(dye, charts.FAINT), label
                )
    return made


def _weighted_mean(rows: Sequence[Mapping[str, Any]], column: str, weight: str) -> float:
    counted = [row for row in rows if row[column] is not None and np.isfinite(row[column])]
    total = sum(row[weight] for row in counted)
    return float(sum(row[column] * row[weight] for row in counted) / total) if total else np.nan


def _curve_charts(entries: Sequence[IndexEntry]) -> dict[str, charts.Chart]:
    """For each dye, a curve for each time series."""
    series = [(entry, Curves(*entry.details["curves"])) for entry in entries if entry.details.get("curves")]
    steps = {curves.seconds for _, curves in series}
    seconds = steps.pop() if len(steps) == 1 else None
    is_named = len(series) <= len(IMAGE_COLOURS)
    lines, units = defaultdict(list), {}
    for place, (entry, curves) in enumerate(series):
        for dye, (colour, _, unit) in entry.details["scales"].items():
            means, units[dye] = np.array(curves.means[dye], float), unit
            named = (entry.name, means, IMAGE_COLOURS[place]) if is_named else ("", means, colour)
            lines[dye].append(charts.Line(*named))
    return {
        f"{dye}: over time": charts.time_chart(lines[dye], seconds, units[dye])
        for dye in list(lines)[:MOST_CHARTED]
    }
