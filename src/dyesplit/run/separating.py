"""All the work on one image: its maps, measures and report."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from dyesplit.api.refitting import unmix_again, unmix_once
from dyesplit.api.request import Request
from dyesplit.errors import InputError
from dyesplit.io.write import ModelFiles, write_crosstalk, write_spectra, write_stain_vectors
from dyesplit.io.write.files import remove
from dyesplit.model.curves import TimeCourse
from dyesplit.model.measuring import saturation_notes
from dyesplit.model.model import Model, evens_light
from dyesplit.model.result import Result, findings_in, start_measuring, write_result
from dyesplit.run.folder import OVERVIEW, ImageFiles
from dyesplit.run.jobs import Job
from dyesplit.run.journal import Record
from dyesplit.run.options import NO_MAPS, RunOptions
from dyesplit.run.slides import as_asked, with_slides_white
from dyesplit.run.summary import whole_image_rows, write_measures, write_region_rows
from dyesplit.vocabulary import Progress, silent


def separate(job: Job, options: RunOptions, model: Model | None, progress: Progress) -> Result:
    """Apply the model, or without one fit the image alone."""
    model = model or options.fixed_model([job.path])
    image = options.read(job.path, job.record.series, evens=not model or evens_light(model))
    job.check_photograph(image.shape)
    if model:
        whitened = with_slides_white(options.in_units(model), job, options)
        result = whitened.apply(image, denoise=options.denoise, **options.for_apply())
        if model.baseline is None and result.steps.baseline == "model":
            result = replace(result, steps=replace(result.steps, baseline="slide"))
    else:
        request = Request.of_keywords(options.modality, progress, options.for_fit())
        result = unmix_once(request, request.opened(image), denoise=options.denoise)[0]
    return as_asked(result, options)


def separate_again(job: Job, options: RunOptions, result: Result, progress: Progress) -> Result | None:
    """The result of fitting the image alone with the places that its first fit missed, if that finds more."""
    if not (missed := findings_in(result).unexplained):
        return None
    request = Request.of_keywords(options.modality, progress, options.for_fit())
    again = unmix_again(request, request.opened(options.read(job.path, job.record.series)), result, missed)
    return None if again is result else as_asked(again, options)


def finish(
    job: Job,
    options: RunOptions,
    model: Model | None,
    progress: Progress = silent,
    result: Result | None = None,
    *,
    is_rerun: bool = False,
) -> Record:
    """Write the files that a job wants into its folder of drafts, and return its record, failed or done.

    If the model is that of an earlier run, an image fails that plainly holds a dye which it lacks.
    """
    files, wanted = ImageFiles(job.drafts, job.record.name), {job.drafts / path.name for path in job.wanted}
    with job.failing_alone():
        result = result or separate(job, options, model, progress)
        maps, record = files.maps(options.format), job.record
        if maps in wanted:
            record = _write_and_measure(result, files, job, options, progress)
        if not (model or options.stains) and (again := separate_again(job, options, result, progress)):
            result = again
            record = _write_and_measure(result, files, job, options, progress) if maps in wanted else record
        if is_rerun and not job.record.rows and (sign := findings_in(result).new_dye):
            for draft in maps, files.regions:
                remove(draft)
            raise InputError(
                f"it {sign}; fit all the images again (overwrite, --overwrite), or write this one elsewhere"
            )
        job.record = record
        _write_model(files.model if options.each else ModelFiles.at(job.drafts), result, wanted)
        if options.report:
            from dyesplit import report

            if files.report in wanted:
                entry = report.write_report(
                    result, files.report, photograph=job.photograph, context=job.context
                )
                job.record = replace(job.record, entry=asdict(replace(entry, name=files.name)))
            if job.drafts / OVERVIEW in wanted:
                report.write_picture(result, job.drafts / OVERVIEW)
    return job.record


def _write_model(files: ModelFiles, result: Result, wanted: set[Path]) -> None:
    model = result.model
    if files.model in wanted:
        model.save(files.model)
    if files.spectra in wanted:
        write_spectra(files.spectra, result.spectra)
    if files.crosstalk in wanted:
        write_crosstalk(files.crosstalk, model.crosstalk)
    components = zip(model.names, model.kinds, model.spectra, strict=True)
    stains = {name: spectrum for name, kind, spectrum in components if kind == "dye" and spectrum.any()}
    if wanted & {files.qupath, files.imagej, files.imagej2} and model.is_rgb and 1 <= len(stains) <= 3:
        write_stain_vectors(files, stains, np.asarray(model.baseline))


def _write_and_measure(
    result: Result, files: ImageFiles, job: Job, options: RunOptions, progress: Progress
) -> Record:
    """One pass over the image serves both."""
    measurement = start_measuring(result, labels=job.labels, per=options.per, threshold=options.threshold)
    has_maps = options.format != NO_MAPS
    course = TimeCourse(result)
    write_result(
        result,
        files.maps(options.format) if has_maps else None,
        lambda chunk: progress("writing maps", measurement.add(course.add(chunk))),
        exact=options.exact_maps,
        is_judged=True,
    )
    table = measurement.table(result.present, result.verdicts, result.notes)
    if not has_maps:
        write_measures(files.maps(NO_MAPS), table)
    if job.labels:
        write_region_rows(files.regions, table)
    rows = whole_image_rows(table)
    job.context = job.context and replace(job.context, curves=course.curves(rows))
    notes, unexplained = [*result.notes, *saturation_notes(table)], findings_in(result).unexplained
    return replace(job.record, rows=rows, notes=notes, unexplained=unexplained)
