"""A result's maps as layers that lie exactly on their image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image, Shapes
from napari.utils import Colormap

from dyesplit.model.result import Result, solve
from dyesplit.napari.lazy import Box, Windows, remembered
from dyesplit.napari.outcome import Outcome
from dyesplit.napari.source import OWNER, Source
from dyesplit.report.scales import rgb_from_hex
from dyesplit.sample.masks import narrowed_mask
from dyesplit.vocabulary import AUTOFLUORESCENCE, Array, silent

MOST_SHOWN = 12  # dyes; the layers of more start hidden, as together they add up to white
ORIGINAL = "dyesplit layer"  # in metadata. A user's copy of a map has another id, and outlasts a refit.
ROW = "dyesplit component"  # in metadata


def show_maps(viewer: Any, outcome: Outcome) -> None:
    """Add a layer for each component in place of the image's earlier ones, and hide the image."""
    source = outcome.source
    new = [_layer(outcome, index, data) for index, data in enumerate(_layer_data(outcome))]
    own = [layer for layer in viewer.layers if layer.metadata.get(OWNER) == source.key]
    with viewer.layers.batched_update():  # or napari collects garbage after each
        for layer in _originals(viewer, outcome):
            if layer.locked:
                del layer.metadata[ORIGINAL]  # it is the user's from now on
            else:
                viewer.layers.remove(layer)
    for layer in source.layers:
        layer.visible = not new
    # Over the images, and under the labels and shapes that lie on them.
    above = max((at + 1 for at, layer in enumerate(viewer.layers) if isinstance(layer, Image)), default=0)
    for index, layer in enumerate(new):
        layer.metadata.update({ORIGINAL: str(layer.unique_id), ROW: index})
        viewer.layers.insert(above + index, layer)
    for layer in [layer for layer in viewer.layers if isinstance(layer, Shapes) and layer in own]:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    if source.axis is not None:
        # Bands that were stored last are shown at first as if they were x.
        band = viewer.dims.ndim - source.layers[0].ndim + source.axis
        if band in viewer.dims.order[-2:]:
            viewer.dims.order = (band, *(axis for axis in viewer.dims.order if axis != band))


def update_maps(viewer: Any, outcome: Outcome, earlier: Outcome) -> None:
    """Give the layers of the same components their new maps. The user's contrast and colours stay."""
    layers, data = _originals(viewer, outcome), _layer_data(outcome)
    if any(layer.locked for layer in layers):
        show_maps(viewer, outcome)
        return
    is_in_view = any(layer.visible for layer in layers)
    for layer in layers:
        index = layer.metadata[ROW]
        if outcome.levels is not earlier.levels:
            layer.data = data[index]
        if outcome.judged.present[index] != earlier.judged.present[index]:
            layer.name, layer.visible = _name(outcome, index), is_in_view and _is_shown(outcome, index)


def show_only(viewer: Any, outcomes: Sequence[Outcome], shown: Outcome) -> None:
    """Hide the maps of the other images, which lie in the same place."""
    for outcome in outcomes:
        for layer in _originals(viewer, outcome):
            layer.visible = outcome is shown and _is_shown(outcome, layer.metadata[ROW])


def _originals(viewer: Any, outcome: Outcome) -> list[Any]:
    return [
        layer
        for layer in viewer.layers
        if layer.metadata.get(OWNER) == outcome.source.key
        and layer.metadata.get(ORIGINAL) == str(layer.unique_id)
    ]


def _name(outcome: Outcome, index: int) -> str:
    absent = "" if outcome.judged.present[index] else ", absent"
    return f"{outcome.result.names[index]}{absent} ({outcome.source.name})"


def _is_shown(outcome: Outcome, index: int) -> bool:
    present, kind = outcome.judged.present, outcome.result.kinds[index]
    is_early = kind != "dye" or sum(present[:index]) < MOST_SHOWN
    return index == 0 or (present[index] and kind != "artifact" and is_early)


def _layer_data(outcome: Outcome) -> list[Any]:
    """For each component, its map or the list of its levels."""
    levels = [_maps(level, outcome.source) for level in outcome.levels]
    return [list(data) if data[1:] else data[0] for data in zip(*levels, strict=True)]


def _layer(outcome: Outcome, index: int, data: Any) -> Any:
    model, bar = outcome.result.model, outcome.bars[index]
    if model.modality.has_true_colour:  # each stain as it would look alone; together they filter the light
        colours, blending = bar.colours / 255, "multiplicative"
    else:
        colours, blending = np.outer([0, 1], rgb_from_hex(model.colours[index])), "additive"
    return Image(
        data,
        name=_name(outcome, index),
        rgb=False,
        multiscale=len(outcome.levels) > 1,
        colormap=Colormap(colours, name="#" + bytes((255 * colours[-1]).round().astype(np.uint8)).hex()),
        contrast_limits=(bar.low, bar.high),
        blending=blending if index else "translucent_no_depth",
        opacity=0.4 if index and model.kinds[index] == AUTOFLUORESCENCE else 1,
        visible=_is_shown(outcome, index),
        **outcome.source.placement(),
    )


def _maps(level: Result, source: Source) -> list[Array | Windows]:
    """Each component's map, repeated along a band axis that the layer has to keep. That takes no memory."""
    shape, extra = list(level.flags.shape), (source.axis,) if source.axis else ()
    if source.axis:
        shape.insert(source.axis, source.band_count)
    if not level.maps.chunks:
        return [
            np.broadcast_to(np.expand_dims(each, extra), shape) if extra else each for each in level.maps.data
        ]

    @remembered  # so that one solution serves every component's layer
    def solved(box: Box) -> Array:
        window = [part for axis, part in enumerate(box) if axis not in extra]
        if level.denoised:  # a pixel needs its neighbours, which the lazy maps' chunks have
            return level.maps[:, *window].compute(scheduler="threads").values
        mask = None if level.mask is None else narrowed_mask(level.mask, *window[-2:])
        return solve(level.model, level.image[:, *window], mask, silent).maps.values

    def windows(index: int) -> Windows:
        return Windows(tuple(shape), level.maps.dtype, lambda box: np.expand_dims(solved(box)[index], extra))

    return [windows(index) for index in range(len(level.maps))]
