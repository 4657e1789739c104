"""Redraw docs/images from simulated scenes: `python docs/make_pictures.py`."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

import dyesplit
from dyesplit import simulate
from dyesplit.report.brightness import own_limits
from dyesplit.report.figure import draw_picture
from dyesplit.report.pictures import Pictures
from dyesplit.report.preview import Preview

IMAGES = Path(__file__).parent / "images"


def rendered(figure, dpi):
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=dpi)
    return Image.open(stream).convert("RGB")


def before_and_after(cells, slide):
    figure, rows = pyplot.subplots(2, 4, figsize=(11, 5.9))
    figure.subplots_adjust(0.005, 0.005, 0.995, 0.95, wspace=0.03, hspace=0.12)
    for row, result, title in zip(rows, (cells, slide), ("fluorescence", "stained slide"), strict=True):
        preview = Preview.of(result)
        pictures = Pictures(preview, own_limits(preview))
        before = replace(pictures.before(), title=f"Before: {title}")
        alone = [
            replace(each, title=f"After: {each.title}", bar=None) for each in map(pictures.map, range(3))
        ]
        for axes, picture in zip(row, [before, *alone], strict=True):
            draw_picture(axes, picture)
    return figure


def main():
    pyplot.switch_backend("agg")
    dyes = ["DAPI", "AF488", "AF555"]
    scene = simulate.cells(dyes=dyes, autofluorescence=0.4, photons=3000)
    cells = dyesplit.unmix(scene.image, "fluorescence", dyes=dyes)
    stains = ["H&E", "DAB"]
    slide = dyesplit.unmix(simulate.slide(stains=stains, uneven_light=True).image, "brightfield", dyes=stains)
    # A palette keeps the file small.
    opening = rendered(before_and_after(cells, slide), 100).quantize(
        256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE
    )
    opening.save(IMAGES / "before-after.png", optimize=True)

    animal = dyesplit.unmix(simulate.animal().image, "fluorescence", dyes=["AF488", "AF555"])
    for name, result in {"fluorescence": animal, "brightfield": slide}.items():
        rendered(result.plot(), 100).save(IMAGES / f"{name}.jpg", quality=88, subsampling=0)


if __name__ == "__main__":
    main()
