"""Normalisation and augmentation beside torchstain: `python benchmarks/normalize.py [SECTION ...]`.

All but `files` need the real images in DYESPLIT_DATA. Images that were set aside had no part in
choosing the method or its constants.
"""

from __future__ import annotations

import os
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
from harness import command_line, in_new_process, show, table
from PIL import Image
from streaming import make_slide, make_tiles

LEFT, RIGHT = np.s_[:, :320], np.s_[:, 320:]
TISSUES = {"bladder, breast and liver": ("bladder", "breast", "liver"), "kidney, set aside": ("kidney",)}
TISSUES["all four"] = sum(TISSUES.values(), ())
SET_ASIDE = {
    "H&E": ["tiles/he_09", "tiles/he_11", "tiles/he_12", "tiles/he_13", "slides/kidney"],
    "H-DAB": ["ki67/glioma3", "ki67/glioma4", "tiles/hdab_07", "tiles/hdab_08", "slides/keratin"],
}
LABORATORIES = [f"tiles/he_{number:02}" for number in (1, 2, 5, 8, 9, 10, 11, 12, 13)]
LABORATORIES += [f"scanners/bladder.{scanner}" for scanner in ("hamamatsu", "leica", "zeiss")]
SCANNERS = "hamamatsu", "leica", "zeiss"


def real(name):
    if "DYESPLIT_DATA" not in os.environ:
        raise SystemExit("set DYESPLIT_DATA to the folder of real images")
    return np.array(Image.open(Path(os.environ["DYESPLIT_DATA"], "ordinary", f"{name}.png")))


def normalisers(dyes="H&E"):
    """By name, functions from a target to a function of an image."""
    from torchstain.numpy.normalizers.macenko import NumpyMacenkoNormalizer
    from torchstain.numpy.normalizers.reinhard import NumpyReinhardNormalizer

    import dyesplit

    def fitted(peer, target):
        peer.fit(target)
        return peer.normalize

    def macenko(target):
        normalize = fitted(NumpyMacenkoNormalizer(), target)
        return lambda image: normalize(image, stains=False)[0]

    return {
        "dyesplit": lambda target: dyesplit.StainNormalizer(dyes).fit(target),
        "Reinhard": lambda target: fitted(NumpyReinhardNormalizer(), target),
        "Macenko": macenko,
        "Nothing": lambda target: lambda image: image,
    }


def lab(image):
    """Blurred, since the scanners differ in sharpness."""
    from scipy.ndimage import gaussian_filter
    from skimage.color import rgb2lab

    return gaussian_filter(rgb2lab(np.asarray(image, np.uint8)), (2, 2, 0))


def distance(first, second):
    return np.linalg.norm(first - second, axis=-1).mean()


def colour_error(make, scans):
    return np.mean(
        [
            distance(lab(make(there[other])(here[half])), lab(there[half]))
            for here, there in permutations(scans, 2)
            for half, other in permutations((LEFT, RIGHT))
        ]
    )


def disagreement(make, scans):
    normalised, errors = make(real("tiles/he_10")), []
    for first, second in combinations(scans, 2):
        a, b = lab(normalised(first[:, :420]))[:, 220:], lab(normalised(second[:, 220:]))[:, :200]
        errors.append(100 * distance(a, b) / np.linalg.norm((a + b).std(axis=(0, 1)) / 2))
    return np.mean(errors)


def scanners():
    makers, rows = normalisers(), []
    scans = {
        tissue: [real(f"scanners/{tissue}.{each}") for each in SCANNERS] for tissue in TISSUES["all four"]
    }
    for title, measure in ("Colour error", colour_error), ("Disagreement, %", disagreement):
        errors = {tissue: [measure(make, own) for make in makers.values()] for tissue, own in scans.items()}
        for group, tissues in TISSUES.items():
            rows.append([title, group, *np.mean([errors[each] for each in tissues], axis=0).round(1)])
    return table(["Measure", "Tissues", *makers], rows)


def restained(image, dyes, rng):
    """Each stain's amount times a log-normal factor, its colour moved, and other glass."""
    from dyesplit import catalogue

    entries = [
        catalogue.lookup(name, "brightfield") for name in catalogue.expand_names([dyes], "brightfield")
    ]
    usual = catalogue.as_seen(entries, None)
    varied = (usual + rng.normal(0, 0.06, usual.shape)).clip(0.01)
    varied *= (
        np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.15, (2, 1))) / np.linalg.norm(varied, axis=1)[:, None]
    )
    density = np.log10(np.percentile(image, 99.5, axis=(0, 1)) / image.clip(1))
    density += density @ np.linalg.pinv(usual) @ (varied - usual)
    return (
        ((rng.uniform(228, 250) + rng.normal(0, 2, 3)) * 10**-density).round().clip(0, 255).astype(np.uint8)
    )


def restaining():
    rng, rows = np.random.default_rng(0), []
    for dyes, names in SET_ASIDE.items():
        makers, errors = normalisers(dyes), []
        for image in map(real, names):
            for half, other in [*permutations(np.array_split(image[:640, :768], 2, axis=1))] * 2:
                source, truth = restained(half, dyes, rng), lab(half)
                errors.append([distance(lab(make(other)(source)), truth) for make in makers.values()])
        rows.append([f"{dyes}, {len(names)} images set aside", *np.mean(errors, axis=0).round(1)])
    return table(["Colour error", *makers], rows)


def laboratories():
    from dyesplit import StainAugmenter, spectral_angle
    from dyesplit.normalize.appearance import appearance_of
    from dyesplit.normalize.images import each_image
    from dyesplit.normalize.stains import stains_named
    from dyesplit.normalize.tissue import pooled_tissue

    def spread(images):
        looks = [appearance_of(pooled_tissue([planes]), stains_named("H&E")) for planes in each_image(images)]
        colours = np.array([look.colours for look in looks])
        degrees = np.sqrt(np.mean(spectral_angle(colours, colours.mean(axis=0)) ** 2, axis=0))
        return [*np.exp(np.log([look.strengths for look in looks]).std(axis=0)).round(2), *degrees.round(1)]

    rows = [
        [f"{len(LABORATORIES)} H&E images of several laboratories", *spread(list(map(real, LABORATORIES)))],
        ["One of them, augmented 200 times", *spread(StainAugmenter("H&E", 0)([real("tiles/he_10")] * 200))],
    ]
    header = ["Standard deviation", "Hematoxylin, factor", "Eosin, factor", "Hematoxylin, °", "Eosin, °"]
    return table(header, rows)


def speed():
    import dyesplit

    target, slide, rows = real("tiles/he_05"), real("slides/liver2"), []
    makers = normalisers()
    ours = makers["dyesplit"](target)
    jobs = {
        "`transform`": ours,
        "A slide's mapping": ours.mapping_for(slide),
        "`StainAugmenter`": dyesplit.StainAugmenter("H&E"),
        **{name: makers[name](target) for name in ("Macenko", "Reinhard")},
    }
    for side in (256, 768):
        tile = np.ascontiguousarray(slide[:side, :side])
        times = (
            timeit.repeat(partial(job, tile), timer=time.process_time, number=1, repeat=20)
            for job in jobs.values()
        )
        rows.append([f"{side} x {side}", *(f"{1e3 * min(each):.1f}" for each in times)])
    return table(["Processor time, ms", *jobs], rows)


def make_target(path):
    from dyesplit import simulate

    Image.fromarray(simulate.scanned_tile().image.values.transpose(1, 2, 0)).save(path)


def files():
    rows = []
    cases = (
        ("2,000 tiles of 256 x 256", make_tiles, 2000, "tiles"),
        ("A slide of 32,000 x 32,000", make_slide, 32000, "slide.tif"),
    )
    for title, maker, size, name in cases:
        with tempfile.TemporaryDirectory() as folder:
            source, target, results = (Path(folder, each) for each in (name, "target.png", "results"))
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(make_target, target).result()
                pool.submit(maker, source, size).result()
            before = sum(os.times()[2:4])
            _, peak = in_new_process(
                "-m", "dyesplit", "normalize", source, "--target", target, "--dyes", "H&E", "-o", results
            )
            sizes = (
                sum(file.stat().st_size for file in [each, *each.glob("*")]) // 10**6
                for each in (source, results)
            )
            rows.append([title, *sizes, round(sum(os.times()[2:4]) - before), round(peak)])
    return table(["Simulated input", "In, MB", "Out, MB", "Processor time, s", "Peak memory, MB"], rows)


def main():
    # `files` comes first, while this process is small.
    options = command_line(__doc__, [files, scanners, restaining, laboratories, speed]).parse_args()
    for section in options.sections:
        show(f"normalize_{section.__name__}", section(), "normalize.md", update=options.update)


if __name__ == "__main__":
    main()
