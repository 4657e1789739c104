import multiprocessing
from functools import partial

import numpy as np
import pytest

from dyesplit import Cancelled
from dyesplit.run import run_batch


@pytest.fixture
def run(save, scene, model, monkeypatch):
    """Twelve images, of which the sixth is cut short. However quick, they are worth processes."""
    monkeypatch.setattr("dyesplit.run.processes.WORTH_SECONDS", 0)
    monkeypatch.setattr("dyesplit.run.processes.PROCESSES", 2)
    paths = [save(f"{n:02}.tif", np.roll(scene.image.values, n, axis=1)) for n in range(12)]
    paths[5].write_bytes(paths[5].read_bytes()[:5000])
    return partial(run_batch, paths, model=model, report=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("is_killed", [False, True])
def test_processes_give_the_same_files_even_if_one_is_killed(run, tmp_path, is_killed):
    helpers = set()

    def watch(stage, done):
        if not helpers:
            helpers.update(multiprocessing.active_children())
            if helpers and is_killed:
                next(iter(helpers)).kill()

    alone, shared = run(tmp_path / "alone"), run(tmp_path / "shared", processes=True, progress=watch)
    assert len(helpers) == 2 and not multiprocessing.active_children()
    assert shared.records == alone.records and [record.name for record in shared.failed] == ["05"]
    assert contents(shared.folder) == contents(alone.folder)


def test_a_cancelled_run_leaves_no_process_and_can_be_continued(run, out):
    def cancel(stage, done):
        if multiprocessing.active_children():
            raise Cancelled

    with pytest.raises(Cancelled):
        run(out, processes=True, progress=cancel)
    assert not multiprocessing.active_children()
    assert run(out).kept == 4
