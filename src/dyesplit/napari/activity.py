"""One job at a time on a background thread, with its progress, a way to cancel, and a line of status."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QCoreApplication, Qt, QTimer, Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QGridLayout, QLabel, QProgressBar, QPushButton, QWidget

from dyesplit.errors import Cancelled, InputError
from dyesplit.napari.options import without_flags
from dyesplit.vocabulary import Progress

POLL_MS = 10


@dataclass
class _Progress:
    """All that the two threads share. The job touches nothing of Qt's, so it may outlive the widget."""

    stage: str = "starting"
    done: float = 0.0
    cancelled: bool = False

    def __call__(self, stage: str, done: float) -> None:
        if self.cancelled:
            raise Cancelled
        self.stage, self.done = stage, done

    def cancel(self, *_: object) -> None:
        self.cancelled = True


class Activity(QWidget):
    changed = Signal()  # a job has begun or stopped
    ended = Signal()  # the last job is shown, has failed or was cancelled

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="dyesplit-napari")
        self._job: tuple[Future[Any], _Progress, Callable[[Any], object]] | None = None
        self._gives_way = False
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self.bar, self.cancel_button, self.status = QProgressBar(), QPushButton("Cancel"), QLabel()
        self.cancel_button.clicked.connect(self.cancel)
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.status.setWordWrap(True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.bar, 0, 0)
        grid.addWidget(self.cancel_button, 0, 1)
        grid.addWidget(self.status, 1, 0, 1, 2)
        self._set(None)

    @property
    def busy(self) -> bool:
        return self._job is not None

    @property
    def is_blocking(self) -> bool:
        return self.busy and not self._gives_way

    def start(
        self, work: Callable[[Progress], Any], then: Callable[[Any], object], *, gives_way: bool = False
    ) -> None:
        """Call `work` on the thread in place of any other job, and `then` with its result on this one.

        A job that `gives_way` is no reason for the user to wait.
        """
        self._gives_way = gives_way
        if self._job:
            self._job[1].cancel()
        progress = _Progress()
        self._set((self._thread.submit(work, progress), progress, then))
        self._poll()

    def cancel(self) -> None:
        """The widget is free at once. The job stops when it next reports, and its result is dropped."""
        if self._job:
            self._job[1].cancel()
            self._set(None)
            self.say("Cancelled.")
            self.ended.emit()

    def say(self, text: str, *, is_error: bool = False) -> None:
        self.status.setText(" ".join(text.split()))
        self.status.setStyleSheet("color: #e8590c" * is_error)

    @contextmanager
    def errors_shown(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.say(f"Error: {without_flags(str(error))}", is_error=True)
        except Exception as error:
            logging.getLogger(__name__).exception("dyesplit failed")
            self.say(f"Unexpected {type(error).__name__}: {error}", is_error=True)

    def _set(self, job: tuple[Future[Any], _Progress, Callable[[Any], object]] | None) -> None:
        self._job = job
        self.bar.setVisible(self.busy)
        self.cancel_button.setVisible(self.busy)
        if job:
            self.destroyed.connect(job[1].cancel)
            QCoreApplication.instance().aboutToQuit.connect(job[1].cancel)  # type: ignore[union-attr]
            self._timer.start(POLL_MS)
        else:
            self._timer.stop()
        self.changed.emit()

    def _poll(self) -> None:
        if not self._job:
            return
        future, progress, then = self._job
        if future.done():
            self._set(None)
            with self.errors_shown():
                then(future.result())
            self.ended.emit()
        elif self.status.text() != (text := f"{progress.stage.capitalize()}…"):
            self.say(text)
        self.bar.setValue(round(100 * progress.done))
