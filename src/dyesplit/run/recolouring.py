"""Normalising one image of a run into its draft."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from dyesplit.errors import InputError
from dyesplit.io import list_series, read
from dyesplit.io.formats import BY_SUFFIX, format_of
from dyesplit.io.spacing import Spacing
from dyesplit.io.write.layout import LARGE
from dyesplit.normalize import StainMapping
from dyesplit.normalize.images import bands_last, orientation_of, planes_of
from dyesplit.normalize.slides import write_slide
from dyesplit.report.before_after import Glimpse
from dyesplit.run.jobs import Job
from dyesplit.run.journal import Journal, Record
from dyesplit.run.ownership import fingerprint, require_replaceable
from dyesplit.vocabulary import Array, Progress, silent

PNG_LEVEL = 1  # tissue hardly shrinks further, and higher levels take several times as long


def result_of(record: Record | None) -> tuple[str, str]:
    """The file that an image was normalised to, and a digest of the settings; both empty if there is none."""
    row = record.rows[0] if record and record.rows else {}
    return row.get("file", ""), row.get("settings", "")


def is_tile(job: Job) -> bool:
    """Whether many such images fit in memory together."""
    with job.failing_alone():
        return math.prod(list_series(job.path)[job.record.series].sizes.values()) <= 3 * LARGE**2
    return True


def _alpha_and_orientation(job: Job, is_picture: bool) -> tuple[Array | None, dict[str, Any]]:
    """What `read` leaves out of a tile: any (y, x, 1) opacity, and Pillow's `info` on how it is turned."""
    if is_picture:
        with Image.open(job.path) as picture:
            has_alpha = picture.mode == "RGBA" or "transparency" in picture.info
            alpha = np.asarray(picture.convert("RGBA"))[..., 3:] if has_alpha else None
            # To look for a PNG's EXIF after its pixels, Pillow would decode them.
            return alpha, orientation_of(picture) if picture.format != "PNG" or "exif" in picture.info else {}
    series = list_series(job.path)[job.record.series]
    has_alpha = series.is_rgb and series.sizes["band"] == 4
    return bands_last(read(job.path, job.record.series, bands=[3]).values) if has_alpha else None, {}


def _write_png(path: Path, pixels: Array, alpha: Array | None, info: Mapping[str, Any]) -> None:
    pixels = pixels if alpha is None else np.concatenate([pixels, alpha], axis=-1)
    if info:
        Image.fromarray(pixels).save(path, compress_level=PNG_LEVEL, **info)
    else:  # faster, but it writes no tags
        path.write_bytes(imagecodecs.png_encode(pixels, level=PNG_LEVEL))


@dataclass(frozen=True)
class Recolouring:
    """What is done to each image of one folder of results."""

    journal: Journal
    mapping_for: Callable[[Any], StainMapping]
    settings: str  # their digest
    lossless: bool
    overwrite: bool
    vanished: Mapping[tuple[str, int], list[Record]]  # earlier images that have gone, by file name and series

    def recognise(self, job: Job) -> None:
        """Give an image that was moved its earlier name, so that its result is not made twice."""
        namesakes = self._namesakes(job)
        if former := next((each for each in namesakes if each.stamp == job.record.stamp), None):
            namesakes.remove(former)
            job.record = replace(job.record, name=former.name)

    def is_done(self, job: Job) -> bool:
        earlier = self.journal.records.get(job.record.name)
        name, settings = result_of(earlier)
        is_same = earlier is not None and earlier.stamp == job.record.stamp and settings == self.settings
        return is_same and not self.overwrite and self.journal.has(self.journal.folder / name)

    def __call__(self, job: Job, is_shown: bool, progress: Progress = silent) -> None:
        """Give the job its `wanted` draft, its `outdated` result and its new record, or else its error."""
        with job.failing_alone():
            image = read(job.path, job.record.series)
            planes, spacing = planes_of(image), Spacing.of(image)
            pixels = bands_last(planes)
            is_picture = format_of(job.path) == BY_SUFFIX[".png"]
            is_png = not image.chunks and (is_picture or (max(pixels.shape) <= LARGE and not spacing.x))
            draft = job.drafts / f"{job.record.name}.{'png' if is_png else 'ome.tif'}"
            folder, earlier = self.journal.folder, self.journal.records.get(job.record.name)
            outdated = [folder / name for name in result_of(earlier)[:1] if self.journal.has(folder / name)]
            require_replaceable([folder / draft.name, *outdated], self.journal.files)

            alpha, info = _alpha_and_orientation(job, is_picture) if is_png else (None, {})
            mapping = self.mapping_for(image if image.chunks else pixels)
            glimpse = Glimpse(pixels.shape) if is_shown else None
            job.drafts.mkdir(parents=True, exist_ok=True)
            if is_png:
                _write_png(draft, mapping(pixels), alpha, info)
                if glimpse:
                    glimpse.add(0, 0, pixels)
            else:
                options = {"lossless": self.lossless, "overwrite": True}
                on_chunk = glimpse.add if glimpse else None
                write_slide(draft, planes, mapping, spacing, **options, progress=progress, on_chunk=on_chunk)
            for former in self._namesakes(job):  # a copy has lost its time, but gives the same result
                name, settings = result_of(former)
                if settings == self.settings and fingerprint(draft) == self.journal.files.get(name):
                    job.record = replace(former, source=job.record.source, stamp=job.record.stamp, error=None)
                    return
            if earlier and outdated and earlier.stamp != job.record.stamp and not self.overwrite:
                self._require_same(draft, outdated[0])
            job.wanted, job.outdated = [draft], outdated
            job.record = replace(
                job.record,
                rows=[{"file": draft.name, "settings": self.settings}],
                entry=glimpse.pictures(mapping) if glimpse else None,
            )

    def _namesakes(self, job: Job) -> list[Record]:
        """If the image is new to the folder, the earlier ones of its file name that have gone."""
        is_new = job.record.name not in self.journal.records
        return self.vanished.get((job.path.name, job.record.series), []) if is_new else []

    def _require_same(self, draft: Path, result: Path) -> None:
        """A file that was only copied gives the same result. Otherwise the old one may be a last copy."""
        if fingerprint(draft) != self.journal.files[result.name]:
            raise InputError(
                f"it has changed since it was normalised; delete {result.name} to have it redone"
            )
