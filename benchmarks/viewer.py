"""The napari button beside the library call: `python benchmarks/viewer.py` (on a server, under xvfb-run).

Times are seconds, the best of two. "library" is `unmix` with its verdicts, which leaves a large image's
maps lazy. "button" runs from the press until the maps are drawn. "frozen" is the longest that the window did
not respond in that time, "pan" is a move to a new place at full resolution, and "edit" runs from a change
in the crosstalk table until its maps are drawn. "measure" is that button, and "denoised" is "button" again
with the box ticked.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import napari
import numpy as np
from features import case_of, write
from harness import command_line, show, table
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QApplication
from streaming import make_slide

import dyesplit

CASES = [("4 channels", 256), ("16 bands", 2048), ("48 markers", 512), ("RGB", 256), ("RGB", 8192)]


def library(path: Path, modality: str) -> float:
    image = dyesplit.read(path)
    start = time.perf_counter()
    assert dyesplit.unmix(image, modality).verdicts
    return time.perf_counter() - start


def ticks_during(widget: Any, action: Callable[[], object]) -> list[float]:
    """The times at which the window responded, from an action until its maps are drawn."""
    ticks, loop, timer = [time.perf_counter()], QEventLoop(), QTimer()
    timer.timeout.connect(
        lambda: ticks.append(time.perf_counter()) if widget.activity.is_blocking else loop.quit()
    )
    action()
    timer.start(10)
    loop.exec()
    timer.stop()
    QApplication.processEvents()
    ticks.append(time.perf_counter())
    widget.activity.cancel()  # the verdicts that follow an edit of a lazy image
    return ticks


def button(viewer: Any, widget: Any, path: Path) -> tuple[float, ...]:
    viewer.layers.clear()
    widget.fields["denoise"].box.setChecked(False)
    viewer.open(path, plugin="dyesplit")
    QApplication.processEvents()
    ticks = ticks_during(widget, widget.buttons["Separate"].click)
    assert len(viewer.layers) > 1, widget.activity.status.text()
    start = time.perf_counter()
    viewer.scene.camera.zoom, viewer.scene.camera.center = 1, viewer.layers[-1].extent.world[1] / 3
    viewer.screenshot(flash=False)
    pan, edit = time.perf_counter() - start, np.nan
    if widget.model.modality == "fluorescence":
        leak = widget.findings.crosstalk.table.item(0, 2)
        edit = np.ptp(ticks_during(widget, lambda: leak.setData(Qt.ItemDataRole.EditRole, 33.0)))
        assert widget.model.method == "known", widget.activity.status.text()
    measure = np.ptp(ticks_during(widget, widget.buttons["Measure"].click))
    assert widget.outcome.measures is not None, widget.activity.status.text()
    widget.fields["denoise"].box.setChecked(True)
    denoised = np.ptp(ticks_during(widget, widget.buttons["Separate"].click))
    assert widget.outcome.result.denoised, widget.activity.status.text()
    return ticks[-1] - ticks[0], np.diff(ticks).max(), pan, edit, measure, denoised


def main() -> None:
    options, rows = command_line(__doc__).parse_args(), []
    viewer = napari.Viewer()
    viewer.window.resize(1400, 900)
    widget = viewer.window.add_plugin_dock_widget("dyesplit")[1]
    with TemporaryDirectory() as folder:
        for name, side in CASES:
            modality = "brightfield" if name == "RGB" else "fluorescence"
            path = Path(folder, f"{name}-{side}.ome.tif")
            if name == "RGB":
                make_slide(path, side)
            else:
                write(path, case_of(name, side))
            runs = [(library(path, modality), *button(viewer, widget, path)) for _ in range(2)]
            rows.append(
                [f"{name}, {side}²", *(f"{time:.2f}".replace("nan", "") for time in np.min(runs, axis=0))]
            )
        viewer.close()
    show(
        "viewer",
        table(["Image", "Library", "Button", "Frozen", "Pan", "Edit", "Measure", "Denoised"], rows),
        "speed.md",
        update=options.update,
    )


if __name__ == "__main__":
    main()
