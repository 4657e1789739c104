"""A paragraph for a methods section. Each sentence is of what was done to this image."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dyesplit import __version__
from dyesplit.io.placement import Placement
from dyesplit.methods import METHODS, method_named
from dyesplit.report.charts import band_names
from dyesplit.report.pictures import blend_for
from dyesplit.report.record import baseline_range, plain
from dyesplit.report.wording import counted, listed, sentence

if TYPE_CHECKING:
    from dyesplit.model.model import Model
    from dyesplit.model.result import Result

MOST_LISTED = 12  # bands
SOLVED_BY = {
    "nnls": "non-negative least squares",
    "least-squares": "unconstrained least squares",
    "weighted": "non-negative least squares weighted for shot noise",
}
MERGED = {
    "add": "by adding their colours",
    "lighten": "by the maximum of their colours",
    "brightest": "by showing only the brightest in each pixel",
}
PAPERS = {"tbcr": "Qin et al. 2016", "sca": "Begelman et al. 2009", "macenko": "Macenko et al. 2009"}
MAP_BY_NNLS = ("pg-nmf", "rsfoba")
KEEP_GIVEN_SPECTRA = ("auto", "bcm", "sparse-tv", "rsfoba")


def methods_text(result: Result, *, is_common: bool = False) -> str:
    """`is_common` says that the pictures' scales are a batch's."""
    return " ".join([*_image(result), *_spectra(result), *_maps(result), _display(result.model, is_common)])


def _image(result: Result) -> Iterator[str]:
    model, attrs = result.model, result.image.attrs
    into = f" into {counted(len(model.names), 'component')} ({listed(model.names)})" if model.names else ""
    yield f"The image ({_bands(model)}) was linearly unmixed{into} with dyesplit {__version__}."
    if len(kept := attrs.get("bands_read", ())) == len(model.used):
        yield f"These are the file's {_numbered(kept)}, counted from 0."
    if left_out := np.flatnonzero(~model.used).tolist():
        yield f"Of them, {_numbered(left_out)} (counted from 0) {'were' if left_out[1:] else 'was'} left out."
    if "full_shape" in attrs:
        yield from _part(Placement.of(result.image))
    if result.mask is not None:
        glass = ", which leaves out bare glass" * result.steps.skips_glass
        yield f"Only pixels within a mask were mapped{glass}."
    if lost := attrs.get("light_lost"):
        yield f"A smooth fall-off in the light, of up to {lost:.0%}, was estimated from the image and undone."
    yield _baseline(result)
    if model.shifts is not None:
        yield f"The bands were aligned, by shifts of up to {np.abs(model.shifts).max():.2g} pixels."
    if model.exposure_ratio is not None:
        yield "Amounts were scaled to the exposure times of the model."


def _part(placement: Placement) -> Iterator[str]:
    """The pyramid level and the region, in pixels of the full image."""
    rows, columns = placement.rows, placement.columns
    steps = [float(np.diff(each).mean()) if each[1:].size else 1.0 for each in (rows, columns)]
    height, width = (round(step * count) for step, count in zip(steps, placement.shape, strict=True))
    if (height, width) != placement.full_shape:
        x, y = columns[0] - steps[1] / 2, rows[0] - steps[0] / 2
        yield f"Only the region of {width} by {height} pixels from x = {x:.0f}, y = {y:.0f} was used."
    if round(steps[1], 2) > 1:
        yield f"It was read at a resolution {steps[1]:.3g} times lower than the file's highest."


def _bands(model: Model) -> str:
    names, nm, count = band_names(model), model.wavelengths, counted(len(model.used), "band")
    if model.is_rgb:
        return "RGB"
    if nm is None or not np.isfinite(nm).any():
        return f"{count}: {', '.join(names)}" if model.band_names and len(names) <= MOST_LISTED else count
    if len(names) <= MOST_LISTED:
        pairs = "excitation/emission " * any("/" in name for name in names)
        return f"{count}: {pairs}{', '.join(names)} nm"
    lasers = np.zeros(0) if model.excitation is None else np.unique(model.excitation[model.excitation > 0])
    excited = f", excited at {listed([f'{each:.0f}' for each in lasers])} nm" if len(lasers) else ""
    return f"{count} from {np.nanmin(nm):.0f} to {np.nanmax(nm):.0f} nm{excited}"


def _numbered(bands: list[int]) -> str:
    """Runs of three or more are ranges."""
    runs = np.split(bands, np.flatnonzero(np.diff(bands) != 1) + 1)
    items = [text for run in runs for text in ([f"{run[0]} to {run[-1]}"] if run[2:].size else map(str, run))]
    return f"band{'s' * (len(bands) > 1)} {listed(items)}"


def _baseline(result: Result) -> str:
    model, source = result.model, result.steps.baseline
    is_density, level = model.modality.is_density, baseline_range(model)
    frame = "an image of blank glass" if is_density else "a dark frame"
    if source == "frame":
        verb = "converted to optical density against" if is_density else "corrected by subtracting"
        return f"Each pixel was {verb} its own value in {frame}."
    whence = {
        "image": "estimated from the image",
        "slide": "estimated from the whole slide",
        "level": "as given",
        "mean of frame": f"the mean of {frame}",
    }
    is_estimated = model.origin.images and not model.origin.is_baseline_given
    whence["model"] = "estimated in the fit" if is_estimated else "that of the model"
    if is_density:
        return f"It was converted to optical density against a white level of {level} ({whence[source]})."
    if not np.any(model.baseline):
        return "No offset was subtracted."
    is_darkest = source == "image" or (source == "model" and is_estimated)
    includes = ", with any even background that it includes" if is_darkest else ""
    return f"An offset of {level} ({whence[source]}) was subtracted{includes}."


def _spectra(result: Result) -> Iterator[str]:
    model, origin, word = result.model, result.model.origin, result.model.modality.dye_word
    if origin.file:
        yield f"The spectra came from a saved model ({origin.file}, made with dyesplit {origin.version})."
    if model.method == "known":
        yield sentence(origin.source.partition(". ")[0]) or "The spectra were given, and not estimated."
        return
    if origin.images is None:
        images = ""
    elif origin.images > 1:
        images = f" to {origin.images} images together"
    else:
        images = " to this image" if result.steps.is_fitted else " to one image beforehand"
    yield f"The model was fitted{images} by the method {_method(model)}."

    given = [name for name in model.names if name in (*origin.known, *origin.controls)]
    use = "held fixed" if model.method in KEEP_GIVEN_SPECTRA else "supplied to the method"
    if controls := [name for name in origin.controls if name in given]:
        yield f"{_of(controls)} measured in control images and {use}."
    if known := [name for name in origin.known if name in given]:
        yield f"{_of(known)} given and {use}."
    if origin.dyes:
        yield f"The {word}s were specified by name as {listed(origin.dyes)}."
    if origin.n_dyes is not None:
        yield f"The number of {word}s was set to {origin.n_dyes}."
    elif origin.images and not origin.dyes and not given and model.method == "auto":
        yield f"The number of {word}s and their spectra were estimated, without control images."


def _of(names: list[str]) -> str:
    return f"The spectra of {listed(names)} were" if names[1:] else f"The spectrum of {names[0]} was"


def _method(model: Model) -> str:
    """With its paper, and the settings that are not its defaults."""
    default = method_named(model.method) if model.method in METHODS else None
    changed = [
        f"{name.replace('_', ' ')} {plain(value)}"
        for name, value in model.settings.items()
        if plain(value) != plain(getattr(default, name, ""))
    ]
    remarks = [*filter(None, [PAPERS.get(model.method)]), ", ".join(changed) or "default settings"]
    return f"{model.method} ({'; '.join(remarks)})"


def _maps(result: Result) -> Iterator[str]:
    model = result.model
    if not model.names:
        return
    if result.steps.has_own_maps:
        how = f"by {SOLVED_BY['nnls']}" if model.method in MAP_BY_NNLS else "under its own constraints"
        yield f"The maps are those that {model.method} itself produced, {how}."
    else:
        solver = model.solver
        weights = ", with noisy bands counting less" * bool(
            solver != "weighted" and np.ptp(model.weights[model.used])
        )
        free = [name for name, is_signed in zip(model.names, model.signed, strict=True) if is_signed]
        signed = f"; {listed(free)} could be negative" if free and solver != "least-squares" else ""
        yield f"Maps were computed for each pixel by {SOLVED_BY[solver]}{weights}{signed}."
    if result.denoised:
        yield "They were then denoised, using neighbouring pixels."
    if model.qupath_units:
        yield "Amounts are in QuPath's units, for stain vectors of unit length."
    yield "Totals, means and areas were measured from unconstrained least-squares amounts, not from the maps."


def _display(model: Model, is_common: bool) -> str:
    limits = "the limits on their colour bars" + ", which are the same for the whole batch" * is_common
    alone = "; single stains are rendered as the light that they transmit" * model.modality.has_true_colour
    merged = f" Dyes were merged {MERGED[blend_for(model)]}." * (model.kinds.count("dye") > 1)
    return f"False-colour pictures are linear (gamma 1) up to {limits}, and clipped above{alone}.{merged}"
