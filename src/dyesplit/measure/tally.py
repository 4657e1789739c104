"""Sums over an image and its regions, gathered a block at a time, and the measures that follow from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.measure.amounts import Amounts, AmountSolver
from dyesplit.measure.regions import Regions
from dyesplit.measure.thresholds import Thresholds, local_means
from dyesplit.vocabulary import Array

STRIP_PIXELS = 2**18  # solved at once, so that their amounts are still in cache when they are summed
_ALL, _COUNTED, _TISSUE, _STAINED, _SATURATED, _SUM_X, _SUM_Y, _SUM_Z = range(8)  # a region's sums
_TOTAL, _POSITIVE, _MODERATE, _STRONG, _EXTRA_VARIANCE, _BOUNDS = range(6)  # and a component's within it
# The measures that are also given of what a region repeats of its class, so that a class can be pooled:
REPEATED = ("total", "pixels", "area_pixels", "tissue_pixels", "stained_pixels", "h_score")
_IN_STAIN = 2.0**60  # the darkness of a pixel in any stain's area: past all others, so it is tissue too


class Tally:
    """Sums for the whole image and each region, apart for each position along the axes in `per`.

    `sizes` are those of the image's axes (..., y, x). An axis in `per` that it lacks has one position.
    """

    def __init__(
        self,
        solver: AmountSolver,
        thresholds: Thresholds,
        sizes: Mapping[str, int],
        regions: Regions | None = None,
        per: Sequence[str] = (),
    ) -> None:
        self._solver, self._thresholds, self._regions = solver, thresholds, regions
        self._stack, self._per = list(sizes)[:-2], {axis: sizes.get(axis, 1) for axis in per}
        places = 1 + (len(regions.columns["region"]) + len(regions.overlapping) if regions else 0)
        shape = *self._per.values(), places
        self._pixels = np.zeros((*shape, _SUM_Z + 1))
        self._sums = np.zeros((*shape, len(thresholds.grades), _BOUNDS + 1))
        self.seen = 0  # pixels so far

    def add(self, raw: Array, flags: Array, corner: tuple[int, ...]) -> None:
        """Count (band, ..., y, x) pixels, given the flags of their maps and the position of the first."""
        *origin, y, x = corner
        *stack, height, width = flags.shape
        step = max(1, STRIP_PIXELS // width)
        for inner in np.ndindex(*stack):
            plane = tuple(start + at for start, at in zip(origin, inner, strict=True))
            for top in range(0, height, step):
                rows = slice(top, min(top + step, height))
                amounts = self._solver(raw[(slice(None), *inner, rows)], flags[inner][rows])
                self._add_strip(amounts, plane, slice(y + rows.start, y + rows.stop), slice(x, x + width))
        self.seen += flags.size

    def _add_strip(self, amounts: Amounts, plane: tuple[int, ...], rows: slice, columns: slice) -> None:
        position, width = dict(zip(self._stack, plane, strict=True)), columns.stop - columns.start
        runs = np.zeros((rows.stop - rows.start, 4), np.int64)
        runs[:, 0], runs[:, 2] = np.arange(len(runs)), width
        if self._regions:
            runs = np.concatenate([runs, self._regions.runs(plane, rows, columns) + np.array([0, 0, 0, 1])])
            runs = runs[np.argsort(runs[:, 0], kind="stable")]
        group = tuple(position.get(axis, 0) for axis in self._per)
        pixels, sums = self._pixels[group], self._sums[group]
        corner = columns.start, rows.start, position.get("z", 0)
        tables, is_faint, judged = self._thresholds[:5], self._thresholds.is_faint, amounts.values
        if is_faint.any():
            judged, faint = judged.copy(), judged[is_faint].reshape(-1, rows.stop - rows.start, width)
            judged[is_faint] = local_means(faint, amounts.counted.reshape(-1, width)).reshape(len(faint), -1)
        _accumulate(amounts.values, judged, amounts.counted, width, runs, corner, *tables, pixels, sums)
        if saturated := amounts.saturated:
            first, last = np.searchsorted(saturated.places, runs[:, 0] * width + runs[:, 1:3].T)
            np.add.at(pixels[:, _SATURATED], runs[:, 3], last - first)
            for values, column in (saturated.extra_variance, _EXTRA_VARIANCE), (saturated.is_bound, _BOUNDS):
                running = np.pad(np.cumsum(values.T, axis=0, dtype=float), [(1, 0), (0, 0)])
                np.add.at(sums[..., column], runs[:, 3], running[last] - running[first])

    @np.errstate(divide="ignore", invalid="ignore")  # what has no pixels has no mean
    def columns(self, pixel_area_um2: float | None) -> dict[str, Array]:
        """The measures, with a value for each region, position and component, which vary in that order.

        The whole image comes first. `place` is 0 there, and 1 more than the index of any other region.
        """
        pixels, sums = np.moveaxis(self._pixels, -2, 0)[..., None, :], np.moveaxis(self._sums, -3, 0)
        counted, everything, total = pixels[..., _COUNTED], pixels[..., _ALL], sums[..., _TOTAL]
        dark = counted * self._solver.dark
        variance = (total @ self._solver.shot.T).clip(0) + dark + sums[..., _EXTRA_VARIANCE]
        positive, moderate, strong = (sums[..., grade] for grade in (_POSITIVE, _MODERATE, _STRONG))
        tissue = pixels[..., _TISSUE] if self._solver.modality.is_density else np.nan
        place, *positions, component = np.indices((*total.shape[:-1], max(total.shape[-1], 1)), sparse=True)
        of_pixels = {
            "place": place,
            "component": component,
            **dict(zip(self._per, positions, strict=True)),
            "pixels": counted,
            "flagged_pixels": everything - counted,
            "saturated_pixels": pixels[..., _SATURATED],
            "tissue_pixels": tissue,
            "stained_pixels": pixels[..., _STAINED] if self._solver.modality.is_density else np.nan,
            "centroid_x": pixels[..., _SUM_X] / everything,
            "centroid_y": pixels[..., _SUM_Y] / everything,
            "centroid_z": pixels[..., _SUM_Z] / everything if "z" in self._stack else np.nan,
        }
        error = np.sqrt(variance.clip(0))
        of_components = {
            "total": total,
            "total_se": error,
            "mean": total / counted,
            "mean_se": error / counted,
            "lower_bound": sums[..., _BOUNDS] > 0,
            "area_pixels": positive,
            "area_um2": positive * (pixel_area_um2 or np.nan),
            "area_threshold": self._thresholds.grades[:, 0].astype(float),
            "positive_share": positive / tissue,
            "weak_share": (positive - moderate) / tissue,
            "moderate_share": (moderate - strong) / tissue,
            "strong_share": strong / tissue,
            "h_score": 100 * (positive + moderate + strong) / tissue,
        }
        named = of_pixels | (of_components if total.shape[-1] else dict.fromkeys(of_components, np.nan))
        full = dict(zip(named, np.broadcast_arrays(*named.values()), strict=True))
        overlapping = self._regions.overlapping if self._regions else np.zeros(0, int)
        shown = len(total) - len(overlapping)
        for name in REPEATED:
            full[f"repeated_{name}"] = repeated = np.full(full[name].shape, np.nan)
            repeated[1 + overlapping] = full[name][shown:]
        return {name: values[:shown].ravel() for name, values in full.items()}


@kernel
def _accumulate(
    amounts: Array,
    judged: Array,
    counted: Array,
    width: int,
    runs: Array,
    corner: tuple[int, int, int],
    grades: Array,
    leak: Array,
    noise: Array,
    shot: Array,
    density: Array,
    pixels: Array,
    sums: Array,
) -> None:
    """Add (component, pixel) amounts, in rows of `width`, to the sums of runs that are sorted by row.

    The areas are those of the `judged` amounts.
    """
    components, zero, row = len(amounts), np.float32(0), -1
    shown = np.empty((components, width), np.float32)  # the amount where it stands out, or else 0
    together, darkness = np.empty(width, np.float32), np.empty(width, np.float32)
    for n in range(len(runs)):
        if runs[n, 0] != row:
            row = runs[n, 0]
            for x in range(width):
                together[x] = darkness[x] = zero
            for k in range(components):
                values, unit = judged[k, row * width :], density[k] if len(density) else zero
                for x in range(width):
                    together[x] += max(values[x], zero)
                    darkness[x] += unit * values[x]
            for k in range(components):
                values, least, share, dark, gain = (
                    judged[k, row * width :],
                    grades[k, 0],
                    leak[k],
                    noise[k],
                    shot[k],
                )
                into, is_stain = shown[k], np.float32(_IN_STAIN * (len(density) > 0))
                for x in range(width):
                    value, others = values[x], together[x] - values[x]
                    is_shown = (
                        (value > least) & (value > share * others) & (value * value > dark + gain * others)
                    )
                    into[x] = value * np.float32(is_shown)
                    darkness[x] = max(darkness[x], is_stain * np.float32(is_shown))
        start, stop, region = runs[n, 1], runs[n, 2], runs[n, 3]
        length, sound, tissue, stained = stop - start, 0, 0, 0
        is_counted, dimming = counted[row * width + start :], darkness[start:]
        for x in range(length):
            sound += is_counted[x]
            tissue += dimming[x] >= np.float32(1)
            stained += dimming[x] >= np.float32(_IN_STAIN)
        pixels[region, _ALL] += length
        pixels[region, _COUNTED] += sound
        pixels[region, _TISSUE] += tissue
        pixels[region, _STAINED] += stained
        pixels[region, _SUM_X] += length * (corner[0] + (start + stop - 1) / 2)
        pixels[region, _SUM_Y] += length * (corner[1] + row)
        pixels[region, _SUM_Z] += length * corner[2]
        for k in range(components):
            values, visible = amounts[k, row * width + start :], shown[k, start:]
            second, third, total = grades[k, 1], grades[k, 2], 0.0
            positive = moderate = strong = 0
            for x in range(length):
                total += values[x]
                positive += visible[x] > zero
                moderate += visible[x] > second
                strong += visible[x] > third
            sums[region, k, _TOTAL] += total
            sums[region, k, _POSITIVE] += positive
            sums[region, k, _MODERATE] += moderate
            sums[region, k, _STRONG] += strong
