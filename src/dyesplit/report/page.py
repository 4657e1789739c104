"""An image's page, which is one file that needs no network and can be read with scripts off."""

from __future__ import annotations

import re
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from dyesplit.io.write import write_text
from dyesplit.modality.density import average_optical_density
from dyesplit.model.curves import Curves, curves_in_memory
from dyesplit.model.result import Result, has_been_judged, with_verdicts_of_model
from dyesplit.report import charts, record, viewer, wording
from dyesplit.report.advice import Command, advice_on
from dyesplit.report.brightness import own_limits
from dyesplit.report.channels import has_channels, own_channels
from dyesplit.report.close_ups import close_ups
from dyesplit.report.context import Context, Neighbours
from dyesplit.report.index import IndexEntry
from dyesplit.report.methods_text import methods_text
from dyesplit.report.photograph import checked_photograph, dimmed, grey_backdrop
from dyesplit.report.pictures import Pictures
from dyesplit.report.preview import Preview, usual_step
from dyesplit.report.rendering import jpeg_uri, render
from dyesplit.vocabulary import Array

MOST_BYTES = 10**7  # of a page
# An image is held whole if it is within these: its pixels; those times its bands; and those times its planes.
MOST_PIXELS, MOST_BAND_VALUES, MOST_PLANE_VALUES = 2_400_000, 2**25, 9 * 2**20
CARD = 512  # pixels across a map's picture, which shows only with scripts off
CARD_PIXELS = 2**21  # of all those pictures together
THUMBNAIL = 128
ABSORBED_PIXELS = 2**16  # from which a stain's absorbed share is taken


def write_report(
    result: Result,
    path: str | Path,
    *,
    photograph: str | Path | Array | None = None,
    context: Context | None = None,
) -> IndexEntry:
    """Write one image's page, as a single HTML file.

    Parameters
    ----------
    result : Result
        A large image is reduced, with close-ups, and a stack shows one plane.
    path : str or path
        The file to write.
    photograph : path, or ndarray of shape (y, x) or (y, x, 3), optional
        A picture of the same field, at any resolution, to lay the dyes over.
    context : Context, optional
        From `run_batch`: the batch's colour scales, the neighbouring pages and the command.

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
    path, context = Path(path), context or Context()
    context = replace(context, curves=context.curves or curves_in_memory(result))
    grey = None if photograph is None else dimmed(checked_photograph(photograph, result.flags.shape))
    step = _first_step(result)
    while True:  # noise and texture compress badly, which shows only afterwards
        page, entry = _page(Preview.judged(result, step), path, grey, context)
        if len(page) < 0.98 * MOST_BYTES or step >= max(result.flags.shape[-2:]):
            break
        step = ceil(step * (len(page) / (0.9 * MOST_BYTES)) ** 0.5)
    write_text(path, page)
    return entry


def relinked(page: str, neighbours: Neighbours) -> str:
    """A page that `write_report` wrote, with other links."""
    return re.sub(
        "<nav>.*?</nav>", lambda _: render("links.html", neighbours=neighbours), page, count=1, flags=re.S
    )


def notebook_html(result: Result) -> str:
    """The top of the report, and the spectra, as a fragment whose styles touch nothing around it.

    Parameters
    ----------
    result : Result
        A large image is reduced, and a stack shows one plane. A lazy image is not read for its verdicts:
        until something else has asked for them, only the model's doubts are shown.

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
    is_waiting = bool(result.image.chunks) and not has_been_judged(result)
    preview = Preview.of(with_verdicts_of_model(result) if is_waiting else result)
    summary = _summary(Pictures(preview, own_limits(preview)), None)
    if is_waiting:
        conclusion = "This image has not been judged yet: result.verdicts reads all of it to do so."
        summary["judgement"] = replace(summary["judgement"], conclusion=conclusion)
    return render("notebook.html", **summary)


def _first_step(result: Result) -> int:
    height, width = result.flags.shape[-2:]
    pixels, planes = height * width, len(result.names) + len(own_channels(result.model))
    if pixels <= min(MOST_PIXELS, MOST_BAND_VALUES / len(result.image), MOST_PLANE_VALUES / max(planes, 1)):
        return 1
    return max(usual_step(result), ceil((2 * pixels * planes / MOST_PLANE_VALUES) ** 0.5))


def _summary(pictures: Pictures, command: Command | None) -> dict[str, Any]:
    preview, judgement = pictures.preview, wording.judge(pictures.preview)
    return {
        "preview": preview,
        "result": preview.result,
        "model": preview.model,
        "colours": pictures.colours,
        "judgement": judgement,
        "advice": advice_on(judgement.concerns, preview.result, command),
        "before": pictures.before(),
        "after": pictures.after(),
        "spectra": charts.spectra_chart(preview.result, pictures.colours),
    }


def _page(preview: Preview, path: Path, photograph: Array | None, context: Context) -> tuple[str, IndexEntry]:
    result, model, signal = preview.result, preview.model, preview.signal
    title, limits = str(result.image.name or path.stem), context.limits or own_limits(preview)
    whole, count = Pictures(preview, limits), len(model.names) + len(preview.channels)
    cards = replace(whole, longest=min(CARD, int((CARD_PIXELS / max(count, 1)) ** 0.5)))
    near = {name: replace(whole, preview=part) for name, part in close_ups(preview, limits).items()}
    summary, parts, is_flagged = _summary(whole, context.command), {"": whole, **near}, preview.flags.any()
    hidden = [
        (number, name, picture)
        for number, part in enumerate(near.values(), 1)
        for name, picture in (
            ("residual", part.residual(whole.residual_bar)),
            ("classification", part.classification()),
            ("flagged", part.flagged() if is_flagged else None),
        )
        if picture
    ]
    page = render(
        "report.html",
        **summary,
        **_time_course(context.curves, whole),
        title=title,
        neighbours=context.neighbours,
        description=record.description(result),
        is_common=context.is_common,
        close_ups={name: (part.before(), part.after()) for name, part in near.items()},
        crosstalk=model.crosstalk if has_channels(model) and model.names else None,
        channels={row: cards.channel(row) for row in preview.channels},
        maps=[cards.map(row) for row in range(len(model.names))],
        absorbed=_absorbed(preview) if model.modality.is_density else None,
        overlays=[] if photograph is None else [cards.overlay(row, photograph) for row in preview.dyes],
        scree=charts.scree_chart(model),
        classification=whole.classification(),
        about_residual=wording.about_residual(preview),
        residual=whole.residual(whole.residual_bar),
        residual_by_band=charts.residual_chart(model, signal.band_rms, signal.band_mean),
        left_out=wording.left_out(preview),
        flagged=whole.flagged() if is_flagged else None,
        methods=methods_text(result, is_common=context.is_common),
        settings=record.settings(result, context.command),
        viewer=viewer.description(parts),
        planes=[
            viewer.planes_of(part, None if photograph is None else grey_backdrop(photograph, part.preview))
            for part in parts.values()
        ],
        hidden=hidden,
    )
    judgement, is_stained = summary["judgement"], model.modality.has_true_colour
    dyes = [row for row, kind in enumerate(model.kinds) if kind == "dye"]
    details = {
        "scales": {model.names[row]: [whole.colours[row], limits.maps[row], model.units] for row in dyes},
        "is_stained": is_stained,
        "limits": context.limits,
        "neighbours": context.neighbours,
        "curves": context.curves,
    }
    reasons = "\n".join([judgement.found, *(concern.text for concern in judgement.concerns)])
    thumbnail = _thumbnail(summary["before" if is_stained else "after"].pixels)
    return page, IndexEntry(title, path.name, judgement.status, reasons, preview.misfit, thumbnail, details)


def _absorbed(preview: Preview) -> Array:
    every = slice(None, None, ceil((preview.flags.size / ABSORBED_PIXELS) ** 0.5))
    maps, model = preview.maps[:, every, every], preview.model
    is_sound = preview.flags[every, every].ravel() == 0
    sound = maps.reshape(len(maps), len(is_sound)).compress(is_sound, axis=1)
    return average_optical_density(model.spectra_as_exposed[:, model.used], sound)


def _time_course(curves: Curves | None, pictures: Pictures) -> dict[str, Any]:
    if curves is None:
        return {"curves": None}
    lines = [
        charts.Line(pictures.name(row), np.array(means, float), pictures.colours[row])
        for row, means in enumerate(curves.means.values())
    ]
    source = (
        "The means of summary.csv."
        if curves.is_measured
        else "The maps' means. For a table, measure per t (--per t)."
    )
    return {
        "curves": charts.time_chart(lines, curves.seconds, pictures.preview.model.units),
        "curves_source": source,
    }


def _thumbnail(pixels: Array) -> str:
    from PIL import Image

    small = Image.fromarray(pixels).reduce(ceil(max(pixels.shape[:2]) / THUMBNAIL))
    return jpeg_uri(np.asarray(small), quality=70, subsampling="420")  # an index may hold thousands
