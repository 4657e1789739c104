"""Each solver of maps beside the unconstrained matrix product: `python benchmarks/solvers.py`.

Times are nanoseconds per pixel, the best of five. The product is NumPy's, on pixels that it first turns
into float32 and, in brightfield, into densities. It keeps negative amounts and flags nothing.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from harness import command_line, seconds, show, table

from dyesplit.maps import SOLVERS, MapSolver
from dyesplit.vocabulary import Array

WHITE = 250
CASES: list[tuple[str, int, int, str, str, int]] = [
    # modality, bands, components, dtype, where the bands are, side in pixels
    ("fluorescence", 4, 4, "uint16", "first", 2048),
    ("fluorescence", 8, 3, "uint16", "first", 2048),
    ("fluorescence", 8, 3, "float32", "last", 2048),
    ("fluorescence", 32, 7, "uint16", "first", 1024),
    ("fluorescence", 40, 12, "uint16", "first", 1024),
    ("fluorescence", 48, 48, "uint16", "first", 512),
    ("fluorescence", 200, 4, "uint16", "last", 512),
    ("brightfield", 3, 2, "uint8", "last", 4096),
    ("brightfield", 39, 4, "uint16", "first", 1024),
]


def scene(modality: str, n_bands: int, k: int, side: int) -> tuple[Array, Array]:
    """Spectra that are each in a random quarter of the pixels, so that most amounts meet their bound.

    They overlap widely, but with as many as there are bands, each leaks 6 % into its neighbours.
    """
    rng = np.random.default_rng(0)
    distance = np.linspace(0, 1, n_bands) - np.linspace(0, 1, k)[:, None]
    width = 0.7 / k if k < n_bands else 0.42 / (k - 1)
    spectra = np.exp(-0.5 * (distance / width) ** 2).astype(np.float32)
    signal = spectra.T @ (rng.random((k, 32 * side)) * (rng.random((k, 32 * side)) < 0.25))
    light = 500 * signal if modality == "fluorescence" else 0.8 * WHITE * 10**-signal
    return spectra, rng.poisson(light).reshape(n_bands, 32, side)


def product(spectra: Array, modality: str, pixels: Array) -> Array:
    signal = pixels.reshape(len(pixels), -1).astype(np.float32, copy=False)
    if modality == "brightfield":
        signal = -np.log10(signal.clip(1) / WHITE)
    return np.linalg.pinv(spectra.T) @ signal


def main() -> None:
    options, rows = command_line(__doc__).parse_args(), []
    for modality, n_bands, k, dtype, bands_at, side in CASES:
        spectra, strip = scene(modality, n_bands, k, side)
        pixels = np.tile(strip.astype(dtype), (1, side // 32, 1))
        if bands_at == "last":
            pixels = np.moveaxis(np.moveaxis(pixels, 0, -1).copy(), -1, 0)
        ones = np.ones(n_bands)
        baseline = ones * (WHITE if modality == "brightfield" else 0)
        solvers = [MapSolver(spectra, modality, baseline, solver=s, gain=ones, read=ones) for s in SOLVERS]
        times = [seconds(partial(job, pixels), 5) for job in (partial(product, spectra, modality), *solvers)]
        cells = [modality, f"{n_bands}, {bands_at}", str(k), f"{side} x {side} {dtype}"]
        cells += [f"{1e9 * time / side**2:.1f}" for time in times]
        rows.append([*cells, f"{times[0] / times[1]:.2f}"])
    header = ["Modality", "Bands", "Components", "Pixels", "Product", *SOLVERS, "Product / nnls"]
    show("solvers", table(header, rows), "speed.md", update=options.update)


if __name__ == "__main__":
    main()
