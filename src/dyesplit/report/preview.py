"""One plane of a result, in memory and small enough to show, whatever the size of the image."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from dyesplit.io import read_reduced
from dyesplit.maps import Flag
from dyesplit.model.model import Model
from dyesplit.model.result import Result, findings_in, labelled_result, solve, thumbnail_of
from dyesplit.model.thumbnail import LONGEST, middle_plane, step_for
from dyesplit.report.bands import Signal
from dyesplit.report.channels import Channel, are_distinct, own_channels
from dyesplit.report.scales import ScaleBar, scale_bar
from dyesplit.vocabulary import Array, silent


class Window(NamedTuple):
    """A rectangle, in the image's pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> dict[str, slice]:
        return {"y": slice(self.y, self.y + self.height), "x": slice(self.x, self.x + self.width)}


@dataclass(frozen=True)
class Preview:
    """A window of one plane, with all its pixels or with every so many."""

    result: Result
    plane: dict[str, int]
    window: Window
    maps: Array  # (component, y, x)
    flags: Array
    classification: Array | None
    channels: dict[int, Channel]
    signal: Signal

    @classmethod
    def of(cls, result: Result, step: int | None = None) -> Preview:
        """The whole field at every `step`th pixel, by default the `usual_step`."""
        step = step or usual_step(result)
        plane, (height, width) = _plane(result, step), result.flags.shape[-2:]
        return cls._from(result, plane, Window(0, 0, width, height), _reduced(result, plane, step))

    @classmethod
    def judged(cls, result: Result, step: int | None = None) -> Preview:
        """The same where verdicts will be shown. They come first, as their pass also reduces a lazy image."""
        findings_in(result)
        return cls.of(result, step)

    def close_up(self, window: Window) -> Preview:
        """Part of the same plane at full resolution."""
        part = _loaded(self.result.isel(**self.plane, **window.slices))
        return self._from(self.result, self.plane, window, part)

    @classmethod
    def _from(cls, result: Result, plane: dict[str, int], window: Window, part: Result) -> Preview:
        model, maps, flags = result.model, np.ascontiguousarray(part.maps), np.ascontiguousarray(part.flags)
        plain = solve(model, part.image, None, silent).maps.values if part.denoised else maps
        channels = own_channels(model)
        bands = [channel.band for channel in channels.values()]
        signal = Signal.of(
            model, part.image.values, plain, flags, bands, in_colour=not are_distinct(channels)
        )
        return cls(result, plane, window, maps, flags, part.classification, channels, signal)

    @property
    def model(self) -> Model:
        return self.result.model

    @property
    def is_reduced(self) -> bool:
        return bool(self.flags.shape != (self.window.height, self.window.width))

    @cached_property
    def scale_bar(self) -> ScaleBar:
        return scale_bar(self.window.width, self.result.image.attrs.get("pixel_size_um"))

    @property
    def extent(self) -> str:
        """A sentence on which part of the image this is, unless all of it."""
        sizes = self.result.image.sizes
        parts = [f"{axis} = {at} (of 0 to {sizes[axis] - 1})" for axis, at in self.plane.items()]
        parts += [f"reduced to {self.flags.shape[1]} pixels across"] * self.is_reduced
        if self.is_reduced and self.result.denoised and self.result.image.chunks:
            parts[-1] += " and before denoising"
        return (
            f"These pictures are of the image {'at ' * bool(self.plane)}{', '.join(parts)}." if parts else ""
        )

    @cached_property
    def flag_shares(self) -> dict[Flag, float]:
        """Of all the image's pixels, or of those shown if it is lazy."""
        counted = self.flags if self.result.flags.chunks else self.result.flags.values
        marked = counted[counted != 0]
        counts = {flag: np.count_nonzero(marked & flag.value) for flag in Flag}
        return {flag: float(count / counted.size) for flag, count in counts.items() if count}

    @property
    def dyes(self) -> list[int]:
        """The rows of the dyes that are present."""
        return [row for row, kind in enumerate(self.model.kinds) if kind == "dye" and row not in self.absent]

    @cached_property
    def absent(self) -> list[int]:
        return [row for row, is_present in enumerate(self.result.present) if not is_present]

    @property
    def misfit(self) -> float:
        return self.signal.misfit


def small_copy(result: Result, longest: int) -> Result:
    """The plane that a preview would show, reduced and in memory. Judging it reads no more."""
    step = usual_step(result, longest)
    return _reduced(result, _plane(result, step), step)


def usual_step(result: Result, longest: int = LONGEST) -> int:
    """The step between the pixels that are enough for a picture that cannot be zoomed."""
    return step_for(result.image, longest)


def _plane(result: Result, step: int) -> dict[str, int]:
    """Of a stack, the plane with the most dye; of a lazy one, the middle plane, to spare reading them all."""
    axes, shape = map(str, result.flags.dims[:-2]), result.flags.shape[:-2]
    if result.maps.chunks or not shape:
        return middle_plane(result.image)
    dyes = np.array(result.kinds, str) == "dye"
    totals = result.maps.values[..., ::step, ::step].sum(axis=(-2, -1))[dyes].sum(axis=0)
    return dict(zip(axes, map(int, np.unravel_index(totals.argmax(), shape)), strict=True))


def _reduced(result: Result, plane: dict[str, int], step: int) -> Result:
    """Every so many pixels of a plane, from a stored pyramid level if there is one."""
    if step == 1 and not plane and not result.image.chunks:
        return result
    if not result.image.chunks:
        return result.isel(**plane, y=slice(None, None, step), x=slice(None, None, step))
    if step == 1:
        return _loaded(result.isel(**plane))
    longest = ceil(max(result.flags.shape[-2:]) / step)
    level = read_reduced(result.image, longest // 2)
    if level is None and (kept := thumbnail_of(result)) is not None:
        shape = (ceil(size / step) for size in result.flags.shape[-2:])
        rows, columns = _nearest(shape, kept.flags.shape)
        small, at = kept.image.isel(y=rows, x=columns), (..., rows[:, None], columns)
        if not result.denoised:
            return labelled_result(result.model, small, kept.maps[at], kept.flags[at], None)
    else:
        image = result.image if level is None else level
        every = slice(None, None, ceil(max(image.shape[-2:]) / longest))
        small = image.isel({**plane, "y": every, "x": every}).compute()
    mask = None if result.mask is None else resized(result.mask, small.shape[1:])
    return solve(result.model, small, mask, silent)


def _loaded(part: Result) -> Result:
    """A small part of a result, in memory."""
    if not part.image.chunks:
        return part
    if part.denoised:
        return replace(part, image=part.image.compute(), maps=part.maps.compute(), flags=part.flags.compute())
    return solve(
        part.model, part.image.compute(), part.mask, silent
    )  # its lazy maps would solve whole chunks


def resized(plane: Array, shape: tuple[int, ...]) -> Array:
    """A (y, x, ...) array at another (y, x) size, by nearest neighbour."""
    return plane[np.ix_(*_nearest(shape, plane.shape))]


def _nearest(shape: Iterable[int], old_shape: Iterable[int]) -> list[Array]:
    return [np.arange(new) * old // new for new, old in zip(shape, old_shape, strict=False)]
