"""Files in each format that has a free writer, and plain ways to read and write without dyesplit."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import scipy.io
import tifffile
import zarr
from pylibCZIrw import czi

from dyesplit.vocabulary import Array

Stored = tuple[str, str, str, Callable[[], object]]  # the format, the path, a library, and its call to read
TILE = 256, 256


def files(cube: Array, colour: Array) -> Iterator[Stored]:
    """Write a 16-bit (band, y, x) cube or a (y, x, 3) picture into the current folder, a format at a time."""
    for name, pixels, options in [
        ("TIFF", cube, {"photometric": "minisblack"}),
        ("OME-TIFF, zlib tiles", cube, {"ome": True, "tile": TILE, "compression": "zlib"}),
        ("TIFF, LZW strips", cube, {"photometric": "minisblack", "compression": "lzw"}),
        ("RGB slide, JPEG tiles", colour, {"tile": TILE, "compression": "jpeg"}),
    ]:
        tifffile.imwrite("a.tif", pixels, **options)
        yield name, "a.tif", "tifffile", partial(tifffile.imread, "a.tif", maxworkers=os.cpu_count())
    for name, path in {"PNG": "a.png", "JPEG": "a.jpg"}.items():
        imagecodecs.imwrite(path, colour)
        yield name, path, "imagecodecs", partial(imagecodecs.imread, path)
    np.save("a.npy", cube)
    yield "NPY", "a.npy", "NumPy", partial(np.load, "a.npy")
    scipy.io.savemat("a.mat", {"cube": np.dstack(cube)})
    yield "MAT v5", "a.mat", "SciPy", partial(scipy.io.loadmat, "a.mat")
    yield from (write(cube) for write in (_mat_v73, _envi, _ome_zarr, _czi))
    yield _folder("TIFF", ".tif", cube, tifffile.imwrite, tifffile.imread)
    yield _folder("text", ".txt", cube[:, :512, :512], partial(np.savetxt, fmt="%d"), np.loadtxt)


def _mat_v73(cube: Array) -> Stored:
    with h5py.File("b.mat", "w", userblock_size=512) as file:
        file["cube"] = cube.transpose(0, 2, 1)
    with Path("b.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return "MAT v7.3", "b.mat", "h5py", lambda: h5py.File("b.mat")["cube"][:]


def _envi(cube: Array) -> Stored:
    bands, lines, samples = cube.shape
    cube.transpose(1, 0, 2).copy().tofile("a.img")
    Path("a.hdr").write_text(
        f"ENVI\n{samples = }\n{lines = }\n{bands = }\ndata type = 12\ninterleave = bil\nbyte order = 0\n"
    )
    return "ENVI", "a.hdr", "NumPy", partial(np.fromfile, "a.img", np.uint16)


def _ome_zarr(cube: Array) -> Stored:
    axes = [{"name": "c", "type": "channel"}, {"name": "y"}, {"name": "x"}]
    metadata = {"ome": {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}}
    zarr.create_group("a.zarr", attributes=metadata).create_array("0", data=cube, chunks=(1, 512, 512))
    return "OME-Zarr", "a.zarr", "zarr", lambda: zarr.open_array("a.zarr/0")[:]


def _czi(cube: Array) -> Stored:
    with czi.create_czi("a.czi") as file:
        for band, plane in enumerate(cube):
            file.write(plane[..., None], plane={"C": band})

    def read() -> Array:
        with czi.open_czi("a.czi") as file:
            return np.array([file.read(plane={"C": band}) for band in range(len(cube))])

    return "CZI", "a.czi", "pylibCZIrw", read


def _folder(
    name: str, suffix: str, cube: Array, write: Callable[..., object], read: Callable[..., Array]
) -> Stored:
    Path(name).mkdir()
    paths = [Path(name, f"band{band}{suffix}") for band in range(len(cube))]
    for path, plane in zip(paths, cube, strict=True):
        write(path, plane)
    library = read.__module__.partition(".")[0]
    return f"A folder of {name} files", name, library, lambda: np.array([read(path) for path in paths])


def write_pictures(maps: Array) -> None:
    for number, plane in enumerate(maps):
        imagecodecs.imwrite(f"{number}.png", (plane * (255 / plane.max())).astype(np.uint8), level=1)
