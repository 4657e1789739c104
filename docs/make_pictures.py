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


def pictures_of(result):
    preview = Preview.of(result)
    return Pictures(preview, own_limits(preview))


def before_and_after(channels, tile, stack):
    """A column for each result, with the image as recorded above what was made of it."""
    channels, tile, stack = map(pictures_of, (channels, tile, stack))
    columns = [
        {"A leaky GFP channel": channels.channel(1), "GFP alone": channels.map(1)},
        {"An H-DAB tile": tile.before(), "DAB alone": tile.map(1)},
        {"A lambda stack": stack.before(), "Its three dyes": stack.after()},
    ]
    figure, panels = pyplot.subplots(2, 3, figsize=(9, 6.5))
    figure.subplots_adjust(0.005, 0.005, 0.995, 0.955, wspace=0.03, hspace=0.11)
    for pair, column in zip(panels.T, columns, strict=True):
        for axes, (title, picture) in zip(pair, column.items(), strict=True):
            draw_picture(axes, replace(picture, title=title, bar=None))
    return figure


def main():
    pyplot.switch_backend("agg")
    leaky = simulate.channels(dyes=["DAPI", "GFP", "mCherry"], leak=0.3, brightness=[4, 1, 1], photons=3000)
    channels = dyesplit.unmix(leaky.image, "fluorescence")
    tile = dyesplit.unmix(simulate.rgb_slide(stains="H-DAB").image, "brightfield", dyes="H-DAB")
    dyes = ["DAPI", "AF488", "AF555"]
    scene = simulate.cells(dyes=dyes, autofluorescence=0.4, photons=3000)
    stack = dyesplit.unmix(scene.image, "fluorescence", dyes=dyes)
    # A palette keeps the file small.
    opening = rendered(before_and_after(channels, tile, stack), 100).quantize(
        256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE
    )
    opening.save(IMAGES / "before-after.png", optimize=True)

    animal = dyesplit.unmix(simulate.animal().image, "fluorescence", dyes=["AF488", "AF555"])
    for name, result in {"animal": animal, "slide": tile}.items():
        rendered(result.plot(), 100).save(IMAGES / f"{name}.jpg", quality=88, subsampling=0)


if __name__ == "__main__":
    main()
