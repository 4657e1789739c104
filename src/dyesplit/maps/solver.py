"""The pass from raw pixels to maps and flags."""

from __future__ import annotations

import copy
import math

import numpy as np

from dyesplit.errors import InputError
from dyesplit.kernels import in_parallel
from dyesplit.maps.block import pivot_table, search_layout, solve_block, sweep_table, workspace
from dyesplit.maps.flags import Flag, thresholds
from dyesplit.maps.loading import Loader, block_pixels, split
from dyesplit.maps.spikes import flag_unspread_peaks, keep_only_lone_spikes
from dyesplit.maps.tables import tabulate
from dyesplit.maps.weighting import spectrum_products
from dyesplit.modality import modality_named
from dyesplit.vocabulary import Array

SOLVERS = ("nnls", "least-squares", "weighted")


class MapSolver:
    """Turns raw pixels into maps and flags, each pixel from its own values alone.

    This is the pass behind `Model.apply`, on plain arrays. A solver can be pickled, and called from several
    threads. docs/maps.md describes the solvers and the flags.

    Parameters
    ----------
    spectra : (n_components, n_bands) array
        The signal of one unit of each component: counts in fluorescence, optical density in brightfield.
    modality : {"fluorescence", "brightfield"}
        How raw values become signal.
    baseline : (n_bands,) array
        The camera offset or the white level, in raw units. A white level of 0 leaves its band out.
    solver : {"nnls", "least-squares", "weighted"}, default "nnls"
        The best fit with no negative amount; the best fit with any; or the first, with each pixel's bands
        weighted by their shot noise.
    weights : (n_bands,) array, optional
        What each band's residual is multiplied by; 0 leaves a band out. By default all are 1.
    signed : (n_components,) array of bool, optional
        The components that may be negative under every solver. By default none.
    gain, read : (n_bands,) array, optional
        The variance of a fluorescence signal is ``gain * signal + read``, so `gain` is in counts and `read`
        in squared counts. With neither, it is taken as proportional to the signal. Pixels are flagged as
        hot only if `read` is given.
    ceiling : float, default inf
        The raw value from which fluorescence is saturated. An integer type's maximum always is.

    Raises
    ------
    InputError
        If the solver or modality is unknown, every band is left out, or a band in use has a value that
        is not finite.

    Examples
    --------
    Three pixels, above an offset of 100 counts: one with both dyes, one with the second, and one missing.

    >>> import numpy as np
    >>> from dyesplit.maps import MapSolver
    >>> spectra = np.array([[1.0, 0.5, 0.0], [0.0, 0.5, 1.0]])
    >>> solver = MapSolver(spectra, "fluorescence", np.full(3, 100))
    >>> maps, flags = solver(np.array([[140, 100, np.nan], [130, 130, 100], [120, 160, 100]]))
    >>> maps.round()
    array([[40.,  0.,  0.],
           [20., 60.,  0.]], dtype=float32)
    >>> flags
    array([0, 0, 2], dtype=uint8)
    """

    def __init__(
        self,
        spectra: Array,
        modality: str,
        baseline: Array,
        *,
        solver: str = "nnls",
        weights: Array | None = None,
        signed: Array | None = None,
        gain: Array | None = None,
        read: Array | None = None,
        ceiling: float = np.inf,
    ) -> None:
        if solver not in SOLVERS:
            raise InputError(f"there is no solver {solver!r}; choose one of {', '.join(SOLVERS)}")
        modality = modality_named(modality)
        self._n_components, self._n_bands = np.shape(spectra)
        self._ceiling, self._noise_known = ceiling, read is not None
        self._band_ceilings: Array | None = None
        # The kernel needs a component, and one with no spectrum changes nothing.
        spectra = np.asarray(spectra, float) if self._n_components else np.zeros((1, self._n_bands))
        baseline, weights = self._per_band(baseline, 0), self._per_band(weights, 1)
        gain = self._per_band(gain, read is None)  # with neither, pure shot noise of any gain
        read = self._per_band(read, 0)
        used = (weights != 0) & (baseline != 0 if modality.is_density else True)
        if not used.any():
            raise InputError("every band is left out; maps need a band with a weight and some light")
        if not np.isfinite([baseline, weights, gain, read, *spectra])[:, used].all():
            raise InputError("the spectra, offset, white level or noise are not finite; remove NaN from them")
        unbounded = np.full(len(spectra), solver == "least-squares")
        unbounded[: self._n_components] |= signed is not None and np.asarray(signed, bool)
        self._tables = tabulate(
            spectra,
            baseline,
            np.where(used, abs(weights), 0),
            unbounded,
            gain.clip(0),
            read.clip(0),
            modality=modality,
            reweighted=solver == "weighted",
        )

    def with_ceilings(self, ceilings: Array | None) -> MapSolver:
        """A solver that also flags fluorescence as saturated at each band's own ceiling.

        Parameters
        ----------
        ceilings : (n_bands,) array or None
            Raw values, with NaN for a band that has none.

        Returns
        -------
        MapSolver
            This one is not changed.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit.maps import MapSolver
        >>> solver = MapSolver(np.eye(2), "fluorescence", np.zeros(2)).with_ceilings(np.array([100, 10]))
        >>> solver(np.array([[50, 50], [5, 10]]))[1]
        array([0, 1], dtype=uint8)
        """
        if ceilings is None or self._tables.is_density:
            return self
        solver = copy.copy(self)
        solver._band_ceilings = ceilings
        return solver

    def judge_by_neighbours(self, pixels: Array, maps: Array, flags: Array) -> None:
        """Take `Flag.HOT` off the pixels whose neighbours share their spike, and put it on any lone peak.

        Parameters
        ----------
        pixels : (n_bands, ..., y, x) array
            Raw values.
        maps : (n_components, ..., y, x) array of float32
            Their maps from this solver.
        flags : (..., y, x) array of uint8
            Their flags from this solver, which are changed in place.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit.maps import MapSolver
        >>> solver = MapSolver(np.ones((1, 4)), "fluorescence", np.zeros(4), gain=1, read=1)
        >>> pixels = np.ones((4, 9, 9))
        >>> pixels[0, 1:4, 1:4] = pixels[0, 7, 7] = 900
        >>> maps, flags = solver(pixels)
        >>> solver.judge_by_neighbours(pixels, maps, flags)
        >>> np.argwhere(flags).tolist()
        [[7, 7]]
        """
        if self._noise_known and not self._tables.is_density:
            keep_only_lone_spikes(self._tables, pixels, flags)
            flag_unspread_peaks(self._tables, pixels, maps, flags)

    def _per_band(self, values: Array | None, default: float) -> Array:
        return np.full(self._n_bands, default if values is None else values, float)

    def __call__(self, pixels: Array) -> tuple[Array, Array]:
        """Solve every pixel.

        Parameters
        ----------
        pixels : (n_bands, ...) array
            Raw values, of any real dtype and any strides.

        Returns
        -------
        maps : (n_components, ...) array of float32
            Finite amounts, such that spectra times maps is the signal.
        flags : (...) array of uint8
            The sum of each pixel's `Flag` bits.
        """
        n_bands, *shape = pixels.shape
        if n_bands != self._n_bands:
            raise InputError(
                f"the image has {n_bands} bands and the spectra {self._n_bands}; check band_axis"
            )
        tables = self._tables
        limits = thresholds(tables, pixels.dtype, self._ceiling, self._noise_known)
        maps = np.empty((self._n_components, math.prod(shape)), np.float32)
        flags = np.empty(math.prod(shape), np.uint8)
        size = min(block_pixels(n_bands), len(flags))
        parts = list(split(pixels, size))
        remaining = iter(parts)  # shared, so that a thread which is held up takes fewer

        def solve(*_: int) -> None:
            loader, work = Loader(pixels, size), workspace(tables)
            plans = spectrum_products(tables), search_layout(tables), pivot_table(tables), sweep_table(tables)
            for start, part in remaining:
                block = loader.load(part)
                solve_block(tables, *plans, limits, block, work, maps, flags, start, part[0].size)

        in_parallel(solve, len(parts))
        if self._band_ceilings is not None:
            has_maps = flags & (Flag.NOT_FINITE | Flag.OUTSIDE).value == 0
            for band in tables.bands:
                flags[has_maps & (pixels[band] >= self._band_ceilings[band]).ravel()] |= Flag.SATURATED.value
        return maps.reshape(len(maps), *shape), flags.reshape(shape)
