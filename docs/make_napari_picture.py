"""Redraw docs/images/napari.png from a simulated scene: `xvfb-run -a python docs/make_napari_picture.py`."""

import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from dyesplit import simulate

DYES = ["DAPI", "GFP", "mCherry"]


def main():
    viewer = napari.Viewer()
    viewer.window.resize(1270, 760)
    widget = viewer.window.add_plugin_dock_widget("dyesplit")[1]
    scene = simulate.channels(dyes=DYES, leak=[[1, 0.2, 0], [0, 1, 0.12], [0, 0, 1]], photons=2000)
    viewer.add_image(scene.image, name="cells")
    widget.buttons["Separate"].click()
    while widget.activity.busy:
        time.sleep(0.02)
        QApplication.processEvents()
    viewer.reset_view()
    QApplication.processEvents()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    # A palette keeps the file small.
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(
        Path(__file__).parent / "images/napari.png", optimize=True
    )
    viewer.close()


if __name__ == "__main__":
    main()
