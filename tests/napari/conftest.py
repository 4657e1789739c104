import os
import sys
import time
from inspect import signature

import pytest


@pytest.fixture(scope="session")
def window():
    """One real viewer for the whole run, since it is slow to start."""
    napari = pytest.importorskip("napari.viewer")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("the viewer needs a display, such as xvfb-run's")
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window, request):
    """The real viewer for a test that names `window`. Others get the same layers and axes, undrawn."""
    from napari.components import ViewerModel

    yield window if "window" in signature(request.function).parameters else ViewerModel()
    if window.layers:
        window.layers.clear()


@pytest.fixture
def widget(viewer, window):
    from dyesplit.napari.widget import SeparateDyes

    if viewer is not window:
        yield SeparateDyes(viewer)
        return
    dock, widget = window.window.add_plugin_dock_widget("dyesplit")
    yield widget
    window.window.remove_dock_widget(dock)


@pytest.fixture
def press(widget):
    """Press any button, wait for the work, and give the status line."""
    from qtpy.QtWidgets import QApplication

    def press(text=None):
        if text:
            assert widget.buttons[text].isEnabled()
            widget.buttons[text].click()
        while widget.activity.busy:
            time.sleep(0.02)
            QApplication.processEvents()
        return widget.activity.status.text()

    return press
