"""The HTML pages. Each is one file that needs no network and runs no script."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import imagecodecs
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from dyesplit.io import read_plane
from dyesplit.io.write import write_text
from dyesplit.modality.density import average_optical_density
from dyesplit.report import charts, pictures, record, wording
from dyesplit.report.preview import Preview
from dyesplit.report.scales import brief
from dyesplit.report.svg import Frame
from dyesplit.vocabulary import Array

if TYPE_CHECKING:
    from dyesplit.model.result import Result

STATUSES = ("failed", "doubtful", "unjudged", "reliable")
LOSSLESS_PIXELS, THUMBNAIL = 96 * 96, 72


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


def write_report(
    result: Result, path: str | Path, *, photograph: str | Path | Array | None = None
) -> IndexEntry:
    """Write one image's page, as a single HTML file.

    Parameters
    ----------
    result : Result
        A large image is reduced, and a stack shows one plane.
    path : str or path
        The file to write.
    photograph : path, or ndarray of shape (y, x) or (y, x, 3), optional
        A picture of the same field, at any resolution, to lay the dyes over.

    Returns
    -------
    IndexEntry
        The image's line for `write_index`.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import report, simulate
    >>> scene = simulate.cells(size=32)
    >>> result = dyesplit.Model.from_spectra(scene.spectra, scene.modality).apply(scene.image)
    >>> report.write_report(result, "cells.html").page
    'cells.html'
    """
    preview, path = Preview.of(result), Path(path)
    if isinstance(photograph, str | Path):
        photograph = read_plane(photograph, use_palette=True)
    model, title = preview.model, str(result.image.name or path.stem)
    before, after, judgement = pictures.before(preview), pictures.after(preview), wording.judge(preview)
    page = _render(
        "report.html",
        preview=preview,
        model=model,
        title=title,
        description=record.description(result),
        judgement=judgement,
        notes=result.notes,
        before=before,
        after=after,
        maps=pictures.maps(preview),
        densities=average_optical_density(model.spectra_as_exposed, preview.maps[:, preview.sound])
        if model.modality.is_density
        else None,
        overlays=[] if photograph is None else pictures.overlays(preview, np.asarray(photograph)),
        spectra=charts.spectra_chart(model),
        scree=charts.scree_chart(model),
        classification=pictures.classification(preview),
        about_residual=wording.about_residual(preview),
        residual=pictures.residual(preview),
        residual_by_band=charts.residual_chart(model, preview.residual, preview.sound.sum()),
        left_out=wording.left_out(preview),
        flagged=pictures.flagged(preview, before),
        methods=record.methods_sentence(model),
        settings=record.settings(model),
    )
    write_text(path, page)
    step = -(-max(preview.flags.shape) // THUMBNAIL)
    thumbnail = (before if model.modality.has_true_colour else after).pixels[::step, ::step]
    summary = " ".join(judgement.concerns or [judgement.found])
    return IndexEntry(title, path.name, judgement.status, summary, preview.misfit, _jpeg(thumbnail))


def write_index(path: str | Path, entries: Iterable[IndexEntry]) -> None:
    """Write a batch's index: failures, then doubtful images with the worst fit first, then the rest.

    Parameters
    ----------
    path : str or path
        The HTML file to write, beside the images' pages.
    entries : iterable of IndexEntry
        One for each image.

    Examples
    --------
    >>> from dyesplit import report
    >>> entry = report.IndexEntry.failed("b.tif", "the file is cut short")
    >>> report.write_index("index.html", [entry])
    """
    ranked = sorted(
        entries, key=lambda each: (STATUSES.index(each.status), -each.misfit * (each.status == "doubtful"))
    )
    counts = Counter(entry.status.replace("unjudged", "not judged") for entry in ranked)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    write_text(
        path, _render("index.html", title=wording.counted(len(ranked), "image"), tally=tally, entries=ranked)
    )


def notebook_html(result: Result) -> str:
    """The top of the report, and the spectra, as a fragment whose styles touch nothing around it.

    Parameters
    ----------
    result : Result
        A large image is reduced, and a stack shows one plane.

    Returns
    -------
    str
        HTML, with its pictures inside it.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import report, simulate
    >>> scene = simulate.cells(size=32)
    >>> result = dyesplit.Model.from_spectra(scene.spectra, scene.modality).apply(scene.image)
    >>> "<svg" in report.notebook_html(result)
    True
    """
    preview = Preview.of(result)
    return _render(
        "notebook.html",
        preview=preview,
        model=preview.model,
        judgement=wording.judge(preview),
        notes=result.notes,
        before=pictures.before(preview),
        after=pictures.after(preview),
        spectra=charts.spectra_chart(preview.model),
    )


def _jpeg(pixels: Array) -> str:
    encoded = imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), level=88, subsampling="444")
    return "data:image/jpeg;base64," + b64encode(encoded).decode()


def _data_uri(pixels: Array, exact: bool) -> str:
    if not exact and pixels[..., 0].size > LOSSLESS_PIXELS:
        return _jpeg(pixels)
    return (
        "data:image/png;base64,"
        + b64encode(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1)).decode()
    )


@cache
def _templates() -> Environment:
    loader = PackageLoader("dyesplit.report")
    templates = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(brief=brief, data_uri=_data_uri, sentence=wording.sentence)
    templates.globals.update(Frame=Frame, trust=wording.trust, about_component=wording.about_component)
    return templates


def _render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)
