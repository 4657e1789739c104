"""A result's maps as layers that lie exactly on their image."""

from __future__ import annotations

from typing import Any

import numpy as np
from napari.layers import Image, Shapes
from napari.utils import Colormap

from dyesplit.model.result import Result, solve
from dyesplit.napari.jobs import Outcome
from dyesplit.napari.lazy import Box, Windows, remembered
from dyesplit.napari.source import OWNER
from dyesplit.report.scales import rgb_from_hex
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, silent

MOST_SHOWN = 12  # dyes; the layers of more start hidden, as together they add up to white
ORIGINAL = "dyesplit layer"  # in metadata. A user's copy of a map has another id, and outlasts a refit.


def show_maps(viewer: Any, outcome: Outcome) -> None:
    """Add a layer for each component in place of the image's earlier ones, and hide the image."""
    source = outcome.source
    levels = [_maps(level, source.axis) for level in outcome.levels]
    new = [_layer(outcome, index, list(data)) for index, data in enumerate(zip(*levels, strict=True))]
    own = [layer for layer in viewer.layers if layer.metadata.get(OWNER) == source.key]
    with viewer.layers.batched_update():  # or napari collects garbage after each
        for layer in own:
            if layer.metadata.get(ORIGINAL) == str(layer.unique_id) and not layer.locked:
                viewer.layers.remove(layer)
    for layer in source.layers:
        layer.visible = not new
    for layer in new:
        layer.metadata[ORIGINAL] = str(layer.unique_id)
        viewer.add_layer(layer)
    for layer in [layer for layer in viewer.layers if isinstance(layer, Shapes) and layer in own]:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    if source.axis is not None:
        # Bands that were stored last are shown at first as if they were x.
        band = viewer.dims.ndim - source.layers[0].ndim + source.axis
        if band in viewer.dims.order[-2:]:
            viewer.dims.order = (band, *(axis for axis in viewer.dims.order if axis != band))


def _layer(outcome: Outcome, index: int, levels: list[Any]) -> Any:
    model, bar = outcome.result.model, outcome.bars[index]
    if model.modality.has_true_colour:  # each stain as it would look alone; together they filter the light
        colours, blending = bar.colours / 255, "multiplicative"
    else:
        colours, blending = np.outer([0, 1], rgb_from_hex(model.colours[index])), "additive"
    present = outcome.judged.present
    is_early = model.kinds[index] != "dye" or sum(present[:index]) < MOST_SHOWN
    is_shown = present[index] and model.kinds[index] != "artifact" and is_early
    return Image(
        levels if levels[1:] else levels[0],
        name=f"{model.names[index]}{'' if present[index] else ', absent'} ({outcome.source.name})",
        rgb=False,
        multiscale=len(levels) > 1,
        colormap=Colormap(colours, name="#" + bytes((255 * colours[-1]).round().astype(np.uint8)).hex()),
        contrast_limits=(bar.low, bar.high),
        blending=blending if index else "translucent_no_depth",
        opacity=0.4 if index and model.kinds[index] == AUTOFLUORESCENCE else 1,
        visible=is_shown or index == 0,
        **outcome.source.placement(),
    )


def _maps(level: Result, band_axis: int | None) -> list[Array | Windows]:
    """Each component's map, repeated along a band axis that the layer has to keep. That takes no memory."""
    shape, extra = list(level.flags.shape), (band_axis,) if band_axis else ()
    if band_axis:
        shape.insert(band_axis, len(level.image))
    if not level.maps.chunks:
        return [
            np.broadcast_to(np.expand_dims(each, extra), shape) if extra else each for each in level.maps.data
        ]

    @remembered  # so that one solution serves every component's layer
    def solved(box: Box) -> Array:
        window = [part for axis, part in enumerate(box) if axis not in extra]
        if level.denoised:  # a pixel needs its neighbours, which the lazy maps' chunks have
            return level.maps[:, *window].compute(scheduler="threads").values
        return solve(level.model, level.image[:, *window], None, silent).maps.values

    def windows(index: int) -> Windows:
        return Windows(tuple(shape), level.maps.dtype, lambda box: np.expand_dims(solved(box)[index], extra))

    return [windows(index) for index in range(len(level.maps))]
