"""One model for a batch, from those of its images that can be read and have the same bands."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from dyesplit import limits
from dyesplit.api.refitting import fit_images
from dyesplit.api.request import Request
from dyesplit.inputs.acquisition import band_values
from dyesplit.inputs.masks import checked_mask
from dyesplit.io import as_image
from dyesplit.io.faults import arose_in
from dyesplit.model.model import Model
from dyesplit.run.jobs import Job, require_one_sound
from dyesplit.run.options import RunOptions
from dyesplit.vocabulary import Progress


class _Images(Sequence[xr.DataArray]):
    """Images that are read when asked for, unless they are `held` by name."""

    def __init__(self, jobs: list[Job], options: RunOptions, held: dict[str, xr.DataArray]) -> None:
        self.jobs, self.options, self._held = jobs, options, held
        self.latest = jobs[0]

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, index: Any) -> Any:
        self.latest = self.jobs[index]
        held = self._held.pop(self.latest.record.name, None)
        return self.options.read(self.latest.path, self.latest.record.series) if held is None else held


def fit_together(jobs: Sequence[Job], options: RunOptions, progress: Progress) -> Model:
    """Fit the largest group of images with the same bands, or of two such the one with more bands.

    The sample holds any places that the jobs' records call unexplained.
    Jobs that cannot be read, or that the mask does not fit, are marked as failed.
    """
    request = Request.of_keywords(options.modality, progress, options.for_fit())
    while True:
        held: dict[str, xr.DataArray] = {}
        images = _Images(_largest_group(jobs, options, progress, held), options, held)
        missed = {index: job.record.unexplained for index, job in enumerate(images.jobs)}
        try:
            return fit_images(request, request.opened(images[0]), images, missed).model
        except Exception as error:
            # A large image is read lazily, so a failure within it shows only now.
            if not arose_in(error, images.latest.path):
                raise
            with images.latest.failing_alone():
                raise


def _largest_group(
    jobs: Sequence[Job], options: RunOptions, progress: Progress, held: dict[str, xr.DataArray]
) -> list[Job]:
    """The first images, as far as there is room, are `held` so that the fit need not decode them again."""
    groups, settings, room = defaultdict(list), {}, limits.EAGER_BYTES
    for number, job in enumerate(jobs):
        progress("checking the images", number / len(jobs))
        if not job.record.error:
            with job.failing_alone():
                image = as_image(read := options.read(job.path, job.record.series))
                if (room := room - read.nbytes) >= 0:
                    held[job.record.name] = read
                checked_mask(options.mask, image)
                job.check_photograph(image.shape)
                names = ("wavelength", "excitation", "bad")
                known = [image[name].values.astype(float) for name in names if name in image.coords]
                known = [values for values in known if np.unique(values).size > 1]  # one laser is a setting
                groups[len(image), np.round(known).tobytes()].append(job)
                described = (band_values(image, name) for name in ("band_name", "excitation"))
                settings[job.record.name] = str([sorted(each) for each in described if each is not None])
    require_one_sound(jobs)
    (bands, _), largest = max(groups.items(), key=lambda item: (len(item[1]), item[0][0]))
    for (other, _), group in groups.items():
        for job in group if other != bands else ():
            job.fail(f"it has {other} bands and the batch {bands}; fit images apart (each, --each)")
    # The model takes its lasers and its channels' names from the first image, which must not be the odd one.
    counts = Counter(settings[job.record.name] for job in largest)
    return sorted(largest, key=lambda job: -counts[settings[job.record.name]])
