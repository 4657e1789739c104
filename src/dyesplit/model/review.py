"""An image's verdict, gathered from its chunks as they pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import xarray as xr

from dyesplit.io.write import Chunk
from dyesplit.kernels import single_threaded_blas
from dyesplit.measure.cells import Cells
from dyesplit.measure.colours import FIXED_STAIN_MISFIT, MISFIT, ColourTally, ColourTest
from dyesplit.measure.survey import Survey, as_floats, strips
from dyesplit.model.adapted import AdaptedModel
from dyesplit.model.findings import Findings, findings_of
from dyesplit.model.instrument import Instrument
from dyesplit.model.measuring import amount_solver, with_own_noise
from dyesplit.model.reference import mixing_of
from dyesplit.model.thumbnail import Thumbnail
from dyesplit.stream.chunks import computed_chunks
from dyesplit.vocabulary import Array

GLANCE_STEP, RGB_GLANCE_STEP = 4, 8  # pixels


class Review:
    """Whichever pass first computes all of a result's chunks also judges it, so no file is read for that."""

    def __init__(
        self,
        model: AdaptedModel,
        image: xr.DataArray,
        maps: xr.DataArray,
        flags: xr.DataArray,
        mask: Array | None,
    ) -> None:
        self._model, self._image, self._maps, self._flags, self._mask = model, image, maps, flags, mask
        self._findings: Findings | None = None
        self.thumbnail: Thumbnail | None = None  # of a lazy image, after the pass

    def assume(self, findings: Findings) -> None:
        """Let these stand, so that no pass is made."""
        self._findings = findings

    @property
    def is_done(self) -> bool:
        return self._findings is not None

    @property
    def findings(self) -> Findings:
        """This makes a pass of its own if there has been none."""
        if self._findings is None:
            with (
                self.alongside() as add,
                closing(computed_chunks(self._maps, self._flags, self._image, self._mask)) as chunks,
            ):
                for chunk in chunks:
                    add(chunk)
        assert self._findings
        return self._findings

    @contextmanager
    def alongside(self) -> Iterator[Callable[[Chunk], None]]:
        """A function that is to be given every chunk, with its raw pixels."""
        if self._findings:
            yield lambda chunk: None
            return
        model, image, reference = self._model, self._image, self._model.reference
        instrument = with_own_noise(model.instrument, image, self._mask)
        test = _colour_test(model, instrument)
        ceilings = instrument.ceilings.astype(np.float32)
        survey = Survey(
            test,
            amount_solver(instrument, model.spectra_as_exposed, image, self._mask),
            model.instrument.used,
            _signal_converter(instrument),
            watched=~np.array(model.components.present, bool),
            axes=self._flags.ndim,
            ceilings=ceilings[instrument.used] if (ceilings < model.instrument.ceilings).any() else None,
        )
        # Chunks outside a mask are not read, and would be black.
        thumbnail = Thumbnail(image, len(self._maps)) if image.chunks and self._mask is None else None

        @single_threaded_blas()
        def add(chunk: Chunk) -> None:
            assert chunk.raw is not None
            survey.add(chunk.raw, chunk.flags, chunk.corner)
            if thumbnail:
                thumbnail.add(chunk)

        yield add
        self.thumbnail = thumbnail
        ratio = 1 if model.exposure_ratio is None else model.exposure_ratio
        observed = survey.observed(
            None if reference is None else (reference.blank * ratio)[model.instrument.used]
        )
        self._findings = findings_of(model, image, observed, test.mixing)


def may_have_unexplained(model: AdaptedModel, pixels: Array, flags: Array) -> bool:
    """Whether a grid of the (band, ..., y, x) pixels has any colour that the model lacks."""
    used, step = model.instrument.used, RGB_GLANCE_STEP if model.instrument.is_rgb else GLANCE_STEP
    pixels, flags = pixels[..., ::step, ::step], flags[..., ::step, ::step]
    tally = ColourTally(_colour_test(model, model.instrument), flags.ndim)
    to_signal = _signal_converter(model.instrument)
    for window, corner in strips(pixels.shape, (0,) * flags.ndim):
        tally.add(Cells(as_floats(pixels[:, *window], used), flags[window] == 0, to_signal, 2), corner)
    return tally.unexplained(fewest=1) is not None


def _colour_test(model: AdaptedModel, instrument: Instrument) -> ColourTest:
    """With that instrument's noise. The fitted images' other colours pass, if the method has weighed them."""
    reference, used = model.reference, instrument.used
    familiar = (
        reference.residuals[:, used] if reference and reference.is_judged else np.zeros((0, used.sum()))
    )
    mixing = mixing_of(model.spectra_as_exposed, model.components.signed, instrument)
    misfit = FIXED_STAIN_MISFIT if instrument.modality.is_density and not reference else MISFIT
    return ColourTest(mixing, familiar[familiar.any(axis=1)], misfit)


def _signal_converter(instrument: Instrument) -> Callable[[Array], Array]:
    """From raw values in the used bands to their signal."""
    assert instrument.baseline is not None  # a model is adapted before it is applied
    return partial(instrument.modality.signal_from_raw, baseline=instrument.baseline[instrument.used])
