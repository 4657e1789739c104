"""Time and peak memory of the command on large files and a large batch.

    python benchmarks/streaming.py [--full] [--folder DIR]

Each row is the whole command with default options, in a process of its own: imports, fit, streaming
and report. Its floor only decodes the same file and writes one of the output's size. Each input is
also run at a tenth of its size.
`--full` takes a 4 GB image and a gigapixel slide, and needs 20 GB of disk.
"""

import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from harness import command_line, in_new_process, show, table

TILE, SCENE = 256, 1024
BANDS = 16
COLUMNS = ["In, MB", "Out, MB", "Peak memory, MB", "Command, s", "Command / tenth's"]
COLUMNS += ["Floor, s", "Command / floor"]
FLOOR = """
import os, sys, tifffile
with tifffile.TiffFile(sys.argv[1]) as file, open(sys.argv[2], "wb") as output:
    for page in file.pages:
        for _ in page.segments(buffersize=2**25, maxworkers=os.cpu_count() if page.compression > 1 else 1):
            pass
    block, size = bytes(range(256)) * 2**14, int(sys.argv[3])
    for start in range(0, size, len(block)):
        output.write(block[: size - start])
"""


def make_cube(path, side):
    """16-bit fluorescence in uncompressed tiles: one simulated field, repeated."""
    import tifffile

    from dyesplit import simulate

    image = simulate.cells(bands=BANDS, size=SCENE).image
    starts = [start % SCENE for start in range(0, side, TILE)]
    tiles = (band[y : y + TILE, x : x + TILE] for band in image.values for y, x in product(starts, starts))
    metadata = {"axes": "CYX", "Channel": {"EmissionWavelength": image["wavelength"].values.tolist()}}
    shape = BANDS, side, side
    tifffile.imwrite(
        path, tiles, shape=shape, dtype=image.dtype, tile=(TILE, TILE), bigtiff=True, metadata=metadata
    )


def make_slide(path, side):
    """RGB in JPEG tiles with a pyramid, as a scanner writes it, and tissue everywhere."""
    import numpy as np
    import tifffile

    from dyesplit import simulate

    colour = simulate.rgb_slide(size=SCENE).image.transpose("y", "x", "band").values
    shrinks = [shrink for shrink in (1, 4, 16) if side // shrink >= TILE]
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for shrink in shrinks:
            field = np.tile(colour[::shrink, ::shrink], (shrink, shrink, 1))
            starts = [start % SCENE for start in range(0, side // shrink, TILE)]
            file.write(
                (field[y : y + TILE, x : x + TILE] for y, x in product(starts, starts)),
                shape=(side // shrink, side // shrink, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                compression="jpeg",
                **({"subifds": len(shrinks) - 1} if shrink == 1 else {"subfiletype": 1}),
            )


def make_tiles(path, count):
    import imagecodecs
    import numpy as np

    from dyesplit import simulate

    colour = simulate.rgb_slide(size=2 * SCENE).image.transpose("y", "x", "band").values
    path.mkdir()
    for number, (y, x) in enumerate(np.random.default_rng(0).integers(2 * SCENE - TILE, size=(count, 2))):
        tile = np.ascontiguousarray(colour[y : y + TILE, x : x + TILE])
        (path / f"tile{number}.png").write_bytes(imagecodecs.png_encode(tile, level=1))


def run_case(scratch, maker, size, modality):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        source = Path(folder, "tiles" if maker is make_tiles else "image.ome.tif")
        results = Path(folder, "results")
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(maker, source, size).result()
        seconds, peak = in_new_process("-m", "dyesplit", modality, source, "-o", results)
        row = {"In, MB": _bytes_in(source) // 10**6, "Out, MB": (written := _bytes_in(results)) // 10**6}
        row |= {"Peak memory, MB": round(peak), "Command, s": seconds}
        if source.is_file():
            shutil.rmtree(results)
            floor, _ = in_new_process("-c", FLOOR, source, Path(folder, "floor"), written)
            row |= {"Floor, s": floor, "Command / floor": seconds / floor}
    return row


def _bytes_in(path):
    return sum(file.stat().st_size for file in [path, *path.glob("*")])


def main():
    parser = command_line(__doc__)
    parser.add_argument("--full", action="store_true", help="a 4 GB image and a gigapixel slide")
    parser.add_argument("--folder", help="for the temporary files")
    arguments = parser.parse_args()
    cube, slide = (11264, 32000) if arguments.full else (7168, 22016)
    cases = [
        (f"{BANDS} bands, {{0}} x {{0}}", make_cube, cube, "fluorescence"),
        ("RGB slide, {0} x {0}", make_slide, slide, "brightfield"),
        (f"{{0}} tiles of {TILE} x {TILE}", make_tiles, 500, "brightfield"),
    ]
    rows = []
    for title, maker, size, modality in cases:
        tenth = size // 10 if maker is make_tiles else round(size / 10**0.5)
        run_case(arguments.folder, maker, tenth, modality)  # compiles the kernels, if need be
        small, large = (run_case(arguments.folder, maker, each, modality) for each in (tenth, size))
        large["Command / tenth's"] = large["Command, s"] / small["Command, s"]
        for each, row in ((tenth, small), (size, large)):
            cells = (str(round(row[column], 1)) if column in row else "" for column in COLUMNS)
            rows.append([title.format(each), *cells])
    show("streaming", table(["Input", *COLUMNS], rows), "speed.md", update=arguments.update)


if __name__ == "__main__":
    main()
