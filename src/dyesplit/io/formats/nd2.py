"""Nikon ND2. Stage positions are an axis, not series."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from nd2 import ND2File
from nd2.structures import Channel

from dyesplit.io.bands import Band
from dyesplit.io.pixels import Shape, Window, framed
from dyesplit.io.series import Series
from dyesplit.io.units import nanometres
from dyesplit.vocabulary import Array

_FRAME_AXES = "CYXS"
_TRANSMITTED = {"brightfield", "phaseContrast", "diContrast", "transmitDetector"}


def open_series(path: Path) -> list[Series]:
    with ND2File(path) as file:
        loops = {axis: size for axis, size in file.sizes.items() if axis not in _FRAME_AXES}
        frame = tuple(file.sizes.get(axis, 1) for axis in _FRAME_AXES)
        counts = tuple(loops.values())
        is_coded = file.is_legacy or file.attributes.compressionType in ("lossless", "lossy")
        is_rgb = file.is_rgb and frame[0] == 1
        channels = [] if file.is_legacy or is_rgb else file.metadata.channels or []
        pixels = framed(
            partial(ND2File, path),
            partial(_read_frame, counts, frame),
            counts,
            frame,
            file.dtype,
            frame if is_coded else (1, 1, 1, 1),
        )
        series = Series(
            pixels,
            [*loops, *_FRAME_AXES],
            bands=[_band(channel) for channel in channels],
            pixel_size_um=file.voxel_size().x if _is_calibrated(file) else None,
            bit_depth=file.attributes.bitsPerComponentSignificant,
            is_rgb=is_rgb,
        )
    return [series.squeezed()]


def _is_calibrated(file: ND2File) -> bool:
    return file.is_legacy or any(channel.volume.axesCalibrated[0] for channel in file.metadata.channels or ())


def _band(channel: Channel) -> Band:
    facts, flags = channel.channel, set(channel.microscope.modalityFlags)
    if flags & _TRANSMITTED:
        return Band(name=facts.name, transmitted=True)
    return Band(nanometres(facts.emissionLambdaNm), nanometres(facts.excitationLambdaNm), facts.name)


def _read_frame(counts: Shape, frame: Shape, file: ND2File, index: Shape, window: Window) -> Array:
    number = np.ravel_multi_index(index, counts) if counts else 0
    blue_first = file.read_frame(number).reshape(frame)
    return np.array(blue_first[..., ::-1][window])  # A copy: the frame is mapped from the open file.
