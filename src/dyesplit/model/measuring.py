"""A result's table of measures, gathered from its chunks as they pass."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dyesplit.identify.verdict import Verdict
from dyesplit.inputs.regions import checked_per, checked_regions
from dyesplit.io.placement import Placement
from dyesplit.io.spacing import Spacing
from dyesplit.io.write import Chunk
from dyesplit.maps import Flag
from dyesplit.measure.amounts import AmountSolver
from dyesplit.measure.regions import LabelRegions, OutlineRegions, Regions
from dyesplit.measure.tally import REPEATED, Tally
from dyesplit.measure.thresholds import Drawn, checked_thresholds, counterstain_among, thresholds_for
from dyesplit.measure.units import IN_UNITS, QUPATH_UNITS, unit_factors
from dyesplit.model.components import Components
from dyesplit.model.instrument import Instrument
from dyesplit.sample import Mosaic, draw
from dyesplit.vocabulary import Array

MEASURES_VERSION = 2  # 1 summed the maps, and left saturated pixels out
COLUMNS = (
    *("image", "region", "component", "kind", "total", "mean", "units"),
    *("area_pixels", "area_um2", "area_threshold", "pixels", "flagged_pixels"),
    *("reliable", "verdict", "status", "error", "source", "series", "notes", "present"),
    *("total_se", "mean_se", "lower_bound", "saturated_pixels"),
    *("tissue_pixels", "positive_share", "weak_share", "moderate_share", "strong_share", "h_score"),
    *("region_name", "region_class", "centroid_x", "centroid_y", "centroid_z", "measures_version"),
    "stained_pixels",
    *(f"repeated_{name}" for name in REPEATED),
)
_COUNTS = [name for name in COLUMNS if name.endswith("pixels")]


def columns_with(per: Iterable[str]) -> list[str]:
    """The table's columns, with those for the axes that are measured apart."""
    return [*COLUMNS[:2], *per, *COLUMNS[2:]]


class Measurement:
    """Takes each chunk of an image once, and then gives the table.

    `spectra` are the components' as this image was exposed. The options are those of `Result.measure`.
    """

    def __init__(
        self,
        components: Components,
        instrument: Instrument,
        spectra: Array,
        image: xr.DataArray,
        mask: Array | None,
        *,
        labels: Any,
        per: str | Sequence[str] | None,
        threshold: Any,
        qupath_units: bool = False,
    ) -> None:
        self._components, self._units, self._image = components, instrument.modality.units, image
        sizes, is_stain = (
            {str(axis): image.sizes[axis] for axis in image.dims[1:]},
            instrument.modality.is_density,
        )
        self._per = checked_per(per, sizes)
        given = checked_thresholds(threshold, components.names, is_stain=is_stain)
        # Amounts are summed at the spectra's peaks, so that units cannot move the default areas.
        self._factors = factors = unit_factors(components.spectra, qupath_units)
        self._units, spectra = QUPATH_UNITS if qupath_units else self._units, spectra * factors[:, None]
        given = [None if levels is None else levels / by for levels, by in zip(given, factors, strict=True)]
        self._regions: Regions | None = None
        if labels is not None:
            found = checked_regions(labels, image)
            self._regions = OutlineRegions(found, sizes) if isinstance(found, list) else LabelRegions(found)

        counterstain = counterstain_among(components.names) if is_stain else None
        mosaic = None if is_stain and counterstain is None else _drawn(instrument, image, mask)
        solver = amount_solver(with_own_noise(instrument, image, mask, mosaic), spectra, image, mask)
        sample = Drawn(np.zeros((len(spectra), 0, 0)), np.zeros((0, 0), bool), 1)
        if mosaic:
            left_out = ~mosaic.inside | (mosaic.has_empty & is_stain)
            amounts = solver(mosaic.raw, left_out.astype(np.uint8) * np.uint8(Flag.MASKED))
            counted = amounts.counted.reshape(mosaic.inside.shape)
            sample = Drawn(amounts.values.reshape(len(spectra), *counted.shape), counted, mosaic.binning)
        thresholds = thresholds_for(solver, sample, given, counterstain)
        self._thresholds = thresholds
        self._tally = Tally(solver, thresholds, sizes, self._regions, self._per)

    def add(self, chunk: Chunk) -> float:
        """Count a chunk that has its raw pixels. Return the share of the image that is done."""
        assert chunk.raw is not None
        self._tally.add(chunk.raw, chunk.flags, chunk.corner)
        return self._tally.seen * len(self._image) / self._image.size

    def table(
        self, present: Sequence[bool], verdicts: Sequence[Verdict], notes: Sequence[str]
    ) -> pd.DataFrame:
        """A row for each component in the whole image, then in each region."""
        image, names = self._image, self._components.names
        columns: dict[str, Any] = self._tally.columns(Spacing.of(image).pixel_area_um2)
        place, component = columns.pop("place"), columns.pop("component")
        columns |= {name: columns[name] * np.append(self._factors, 1)[component] for name in IN_UNITS}
        centroids = "centroid_x", "centroid_y"
        columns |= zip(
            centroids, Placement.of(image).in_full_pixels(*map(columns.pop, centroids)), strict=True
        )
        described = {
            "component": names,
            "kind": self._components.kinds,
            "units": [self._units] * len(names),
            "present": present,
            "reliable": [verdict.reliable for verdict in verdicts],
            "verdict": [verdict.reason for verdict in verdicts],
        }
        columns |= {name: np.array(values or [None])[component] for name, values in described.items()}
        regions = self._regions.columns if self._regions else {}
        for name in ("region", "region_name", "region_class"):
            columns[name] = np.array([None, *regions[name]], object)[place] if name in regions else None
        columns |= {name: _integers(columns[name]) for name in _COUNTS}
        columns["region"] = pd.Series(columns["region"], range(len(place)), "Int64")
        columns |= {
            "image": image.name,
            "source": image.attrs.get("source"),
            "series": image.attrs.get("series"),
            "status": "done",
            "error": None,
            "measures_version": MEASURES_VERSION,
        }
        shows = self._thresholds.is_faint | np.array(present, bool)
        faint = ", ".join(compress(names, self._thresholds.is_noise & shows))
        too_faint = [f"Noise hides part of the area of {faint}; totals are not affected."] * bool(faint)
        note = " ".join([*notes, *saturation_notes(columns), *too_faint])
        columns["notes"] = np.array([note, None], object)[place.clip(max=1)]
        return pd.DataFrame({name: columns[name] for name in columns_with(self._per)})


def _integers(counts: Array) -> pd.arrays.IntegerArray:
    """Whole floats as integers, which are missing where they are NaN."""
    is_missing = np.isnan(counts)
    return pd.arrays.IntegerArray(np.where(is_missing, 0, counts).astype(np.int64), is_missing)


def saturation_notes(table: pd.DataFrame | Mapping[str, Array]) -> list[str]:
    """A sentence on the components whose measures are lower bounds, if any are."""
    names = dict.fromkeys(np.asarray(table["component"])[np.asarray(table["lower_bound"]) == 1])
    note = (
        f"Some pixels are saturated in too many bands to be solved, so the measures of {', '.join(names)} "
        "are lower bounds."
    )
    return [note] if names else []


def _drawn(
    instrument: Instrument, image: xr.DataArray, mask: Array | None, binning: int | None = None
) -> Mosaic:
    ignored = list(instrument.excluded)
    return draw(image, instrument.modality, mask, ignored=ignored, binning=binning, representative=False)


def with_own_noise(
    instrument: Instrument, image: xr.DataArray, mask: Array | None, mosaic: Mosaic | None = None
) -> Instrument:
    """With the image's own noise and ceiling, if the model was made from spectra alone."""
    if instrument.read is not None:
        return instrument
    return instrument.with_noise_of(mosaic or _drawn(instrument, image, mask))


def amount_solver(
    instrument: Instrument, spectra: Array, image: xr.DataArray, mask: Array | None
) -> AmountSolver:
    """For spectra as this image was exposed."""

    def unbinned() -> Array:
        mosaic = _drawn(instrument, image, mask, binning=1)
        return np.asarray(mosaic.raw[:, mosaic.inside])

    baseline = instrument.baseline
    assert baseline is not None  # a model is adapted before it is applied
    gain, read = (
        np.zeros(len(baseline)) if each is None else each for each in (instrument.gain, instrument.read)
    )
    return AmountSolver(
        spectra,
        instrument.modality,
        baseline,
        weights=instrument.weights,
        gain=gain,
        read=read,
        ceiling=instrument.ceiling,
        band_ceilings=instrument.band_ceilings_in(image),
        dtype=image.dtype,
        sample=unbinned,
    )
