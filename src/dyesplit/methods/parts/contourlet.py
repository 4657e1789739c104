"""Contourlet-SD (Lu and Do 2006): a sharp frequency pyramid whose levels are split by direction."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from dyesplit.kernels import kernel
from dyesplit.methods.parts.images import eroded
from dyesplit.vocabulary import Array

MOST_LEVELS = 3
MARGIN = 8  # mirrored, so that opposite sides do not meet

_HALF_FILTER = np.array([0.6300, -0.1930, 0.0972, -0.0526, 0.0272, -0.0144])
_FILTER = np.r_[_HALF_FILTER[::-1], _HALF_FILTER] * (-1) ** np.arange(12)
# How a lattice is halved: the sublattice's matrix, and the offset of the other half.
_FIRST, _SECOND = ([[1, -1], [1, 1]], [0, 1]), ([[1, 1], [-1, 1]], [1, 0])
_LATER = (
    (([[2, 0], [1, 1]], [1, 1]), ([[2, 0], [-1, 1]], [1, 0])),
    (([[1, 1], [0, 2]], [1, 1]), ([[1, -1], [0, 2]], [0, 1])),
)


def contourlet_coefficients(image: Array, valid: Array, splits: int, levels: int) -> Array:
    """The (band, n) coefficients of a (band, y, x) image's finest levels, each in 2**splits directions."""
    if not valid.all():  # a hole's rim would be an edge in every band
        from scipy.ndimage import distance_transform_edt

        rows, columns = distance_transform_edt(~valid, return_distances=False, return_indices=True)
        image = image[:, rows, columns]
    padding = [(MARGIN, MARGIN + -side % 2 ** (splits + 1)) for side in valid.shape]
    image, valid = np.pad(image, [(0, 0), *padding], mode="symmetric"), np.pad(eroded(valid), padding)
    pooled = []
    for detail in islice(pyramid(image), levels):
        coefficients, _ = split_directions(detail, splits)
        step = len(valid) // detail.shape[1]
        pooled.append(coefficients[:, valid[::step, ::step]])
    return np.hstack(pooled)


def pyramid(image: Array) -> Iterator[Array]:
    """The detail images of a tight frame, from the finest, and last the lowpass residue."""
    spectrum = np.fft.fft2(image, norm="ortho")
    for level in range(MOST_LEVELS):
        stop = 2 / 3 if level == 0 else 1 / 3  # in half turns per pixel; the pass band ends at half of it
        frequencies = [np.fft.fftfreq(side, 1 / 2) for side in spectrum.shape[1:]]
        low = np.outer(*(np.sin(np.pi / 2 * (2 - 2 * abs(f) / stop).clip(0, 1)) for f in frequencies))
        yield np.fft.ifft2(spectrum * np.sqrt(1 - low**2).astype(image.dtype), norm="ortho").real
        spectrum *= low
        if level > 0:
            rows, columns = (
                np.fft.fftfreq(len(f) // 2, 1 / (len(f) // 2)).round().astype(int) for f in frequencies
            )
            spectrum = spectrum[:, rows[:, None], columns]
    yield np.fft.ifft2(spectrum, norm="ortho").real


def split_directions(detail: Array, splits: int) -> tuple[Array, list[Array]]:
    """A (band, y, x) image's coefficients, in place of its pixels, and each wedge's (n, 2) positions."""
    values = np.moveaxis(detail, 0, -1).astype(np.float32, order="C")
    scratch = np.empty_like(values)
    nodes = [(np.eye(2, dtype=int), np.ascontiguousarray(np.argwhere(np.ones(values.shape[:2]))))]
    for level in range(splits):
        children = []
        for index, (lattice, pixels) in enumerate(nodes):
            matrix, offset = (
                (_FIRST, _SECOND)[level] if level < 2 else _LATER[2 * index // len(nodes)][index % 2]
            )
            finer, shift = lattice @ matrix, lattice @ offset
            # A node's first pixel is its origin; its first half is the finer lattice through that.
            in_first = _on_lattice(pixels, finer)
            first = pixels.compress(in_first, axis=0)
            second = (first + shift) % values.shape[:2]
            _lift(values, scratch, first, second, finer, shift, 5, 0.5**0.5, -(0.5**0.5))
            _lift(values, scratch, second, first, finer, -shift, 6, -(2**0.5), -1.0)
            children += [(finer, first), (finer, second)][:: 1 if level == 0 else -1]
        nodes = children
    return np.moveaxis(values, -1, 0), [pixels for _, pixels in nodes]


def _on_lattice(pixels: Array, lattice: Array) -> Array:
    (a, b), (c, d) = lattice
    rows, columns = (pixels - pixels[0]).T
    return np.asarray(((d * rows - b * columns) | (a * columns - c * rows)) & (abs(a * d - b * c) - 1) == 0)


@kernel
def _lift(
    values: Array,
    scratch: Array,
    own: Array,
    other: Array,
    lattice: Array,
    shift: Array,
    centre: int,
    keep: float,
    take: float,
) -> None:
    """own = keep own + take (the other half, filtered along both axes of the lattice)."""
    height, width, bands = values.shape
    for y, x in other:
        scratch[y, x] = 0
        for tap in range(12):
            row, column = (
                _wrap(y + (centre - tap) * lattice[0, 1], height),
                _wrap(x + (centre - tap) * lattice[1, 1], width),
            )
            for b in range(bands):
                scratch[y, x, b] += _FILTER[tap] * values[row, column, b]
    for y, x in own:
        for b in range(bands):
            values[y, x, b] *= keep
        for tap in range(12):
            row = _wrap(y + shift[0] + (centre - tap) * lattice[0, 0], height)
            column = _wrap(x + shift[1] + (centre - tap) * lattice[1, 0], width)
            for b in range(bands):
                values[y, x, b] += take * _FILTER[tap] * scratch[row, column, b]


@kernel
def _wrap(index: int, size: int) -> int:
    return index if 0 <= index < size else index % size  # spares most of the divisions
