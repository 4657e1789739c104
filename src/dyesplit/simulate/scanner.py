"""Colour tiles with the faults that real laboratories and slide scanners leave."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from dyesplit.catalogue import as_seen
from dyesplit.errors import InputError
from dyesplit.metrics import unit_length
from dyesplit.simulate.scene import Scene, entries_named, labelled, one_each, peaking_at_one
from dyesplit.simulate.specimens import Canvas, section, soft
from dyesplit.vocabulary import Array

LUMA = np.array([0.299, 0.587, 0.114])  # JPEG keeps this sum of red, green and blue sharp
LEAST_DENSITY = 0.04  # of a stain's unit vector, in any colour
SPECIFIC_TINT = 0.2  # a chromogen or a pigment tints other tissue this much less than a dye does

# What each stain binds to. Any other marks some cells, as an antibody does.
_BINDS = {
    "nuclei": (
        "hematoxylin",
        "methyl green",
        "methylene blue",
        "Feulgen",
        "nuclear fast red",
        "toluidine blue",
    ),
    "protein": ("eosin", "light green"),
    "cytoplasm": ("picric acid", "ponceau fuchsin", "azocarmine"),
    "collagen": ("Sirius red", "aniline blue"),
    "mucins": ("PAS", "alcian blue"),
    "granules": ("Prussian blue", "melanin"),
    "droplets": ("Oil Red O",),
}


def scanned_tile(
    *,
    stains: Sequence[str] = ("hematoxylin", "eosin"),
    strength: float | Sequence[float] = 1.0,
    laboratory_degrees: float = 7.0,
    variation_degrees: float = 3.0,
    overlap: float = 0.15,
    grey: float = 0.1,
    chroma_blur: float = 1.0,
    glass: bool = True,
    size: int = 256,
    seed: int = 0,
) -> Scene:
    """An 8-bit colour tile as a slide scanner gives it. An option set to 0 removes that fault.

    Parameters
    ----------
    stains : sequence of str
        Up to three names from the catalogue. A set such as "H&E" or "Perls" stands for its stains.
    strength : float or sequence of float
        A factor for each stain's density. With 0 it is absent, as DAB is from a negative control.
    laboratory_degrees : float
        How far each stain's colour is from the catalogue's, in a random direction. 5 to 10 is usual.
    variation_degrees : float
        The RMS angle by which that colour varies from place to place. 2 to 4 is usual.
    overlap : float
        How densely each stain tints all tissue, as a share of its density where it binds. No pixel is then
        pure. Chromogens, pigments and Oil Red O have a fifth of it.
    grey : float
        The light that tissue scatters, as a share of the stains' mean density. It is not in the true maps.
    chroma_blur : float
        The deviation in pixels of a blur of hue but not of brightness, as JPEG leaves.
    glass : bool
        Whether the tile shows any bare glass.
    size : int
        The image's side, in pixels.
    seed : int
        Of the shapes, the colours and the noise.

    Returns
    -------
    Scene
        A (band, y, x) image. Its true spectra are this laboratory's colours.

    Examples
    --------
    >>> from dyesplit import simulate
    >>> simulate.scanned_tile(stains=["picrosirius red"], glass=False, size=32).names
    ('Sirius red', 'picric acid')
    """
    for option, value in {"overlap": overlap, "grey": grey, "chroma_blur": chroma_blur}.items():
        if not value >= 0:
            raise InputError(f"{option} is {value}; give 0 or more")
    canvas, entries = Canvas(size, seed), entries_named(stains, "brightfield", 3)
    rng, names = canvas.rng, tuple(entry.name for entry in entries)
    structures = section(canvas, glass)
    tissue = structures["tissue"] * (0.6 + 0.5 * structures["protein"])
    maps = np.zeros((len(names), size, size), np.float32)
    factors = one_each("strength", strength, len(names))
    for row, (target, bound) in enumerate(_bound(names, structures, canvas).items()):
        tint = overlap * tissue * canvas.grain(6, 0.2) * canvas.grain(1, 0.15)
        tint *= SPECIFIC_TINT if target in ("marker", "immune cells", "granules", "droplets") else 1
        maps[row] = factors[row] * rng.uniform(0.5, 0.75) * (bound + tint)

    usual = as_seen(entries, None, is_rgb=True)
    spectra = peaking_at_one(np.reshape([_turned(each, laboratory_degrees, rng) for each in usual], (-1, 3)))
    colours = np.reshape([_varied(each, variation_degrees, canvas) for each in spectra], (-1, 3, size, size))
    density = (colours * maps[:, None]).sum(axis=0)
    scatter = tissue * canvas.grain(0.8, 0.4)
    density += grey * density.mean() * scatter / max(scatter.mean(), 1e-6)

    white = rng.uniform(236, 246, 3)
    pixels = white[:, None, None] * 10**-density + rng.normal(0, 1.2, density.shape)
    luma = np.tensordot(LUMA, pixels, 1)
    pixels = luma + ndimage.gaussian_filter(pixels - luma, (0, chroma_blur, chroma_blur))
    image = labelled("scanned_tile", pixels.round().clip(0, 255).astype(np.uint8), None, 1.0, is_rgb=True)
    return Scene(image, "brightfield", spectra, maps, names, white)


def _bound(names: Sequence[str], structures: dict[str, Array], canvas: Canvas) -> dict[str, Array]:
    """A different structure for each stain."""
    targets = structures | {
        "granules": structures["tissue"] * canvas.specks(1.1, 1.0) * soft(canvas.field(9) - 0.3),
        "droplets": structures["cytoplasm"] ** 0.3 * soft(3 * (canvas.field(2.2) - 1)),
    }
    maps = {}
    for name in names:
        own = [target for target, stains in _BINDS.items() if name in stains]
        target = next(each for each in (*own, "marker", "immune cells", "protein") if each not in maps)
        maps[target] = targets[target]
    return maps


def _turned(colour: Array, degrees: float, rng: np.random.Generator) -> Array:
    """A colour so many degrees away, in a direction where the stain still absorbs in every channel."""
    ways = rng.standard_normal((64, 3))
    colour = unit_length(colour)
    ways = unit_length(ways - np.outer(ways @ colour, colour))
    turned = np.cos(np.radians(degrees)) * colour + np.sin(np.radians(degrees)) * ways
    return np.asarray(turned[turned.min(axis=1).clip(None, LEAST_DENSITY).argmax()].clip(0))


def _varied(colour: Array, degrees: float, canvas: Canvas) -> Array:
    """(3, y, x): a colour that strays by so many degrees RMS, over both cells and regions."""
    stray = np.array([canvas.field(3) + canvas.field(12) for _ in colour])
    stray -= stray.mean(axis=(1, 2), keepdims=True)
    along = unit_length(colour)
    stray -= np.multiply.outer(along, np.tensordot(along, stray, 1))
    stray *= np.tan(np.radians(degrees)) * np.linalg.norm(colour) / np.sqrt((stray**2).sum(axis=0).mean())
    return np.asarray((colour[:, None, None] + stray).clip(0))
