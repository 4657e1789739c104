"""Smaller maps, and none."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import dyesplit
from dyesplit import Model, simulate
from dyesplit.cli import main
from dyesplit.io.write.rounding import rounded
from dyesplit.run import run_batch

RUN = ["brightfield", "--stains", "H-DAB", "--no-report", "slide.tif", "-o"]


@given(arrays(np.float32, 20, elements=st.floats(-1000, 1000, width=32)))
def test_rounding_keeps_within_its_bound_and_is_final(values):
    short = rounded(values)
    assert (abs(short - values) <= 0.0005 * np.maximum(abs(values), 1)).all()
    assert not (short.view(np.uint32) % 2**13).any()
    np.testing.assert_array_equal(rounded(short), short)


@pytest.mark.parametrize(("format", "gain"), [("ome.tif", 3), ("ome.zarr", 1.5)])
def test_default_maps_are_smaller_with_the_same_sums(format, gain):
    scene = simulate.rgb_slide(size=256)
    np.save("a.npy", scene.image.values)
    model, sizes, maps = Model.from_spectra(scene.spectra, "brightfield"), [], []
    for exact in (True, False):
        run_batch("a.npy", str(exact), model, exact_maps=exact, format=format, report=False)
        path = Path(f"{exact}/a.{format}")
        sizes.append(sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()))
        maps.append(dyesplit.read(path).values)
    np.testing.assert_array_equal(maps[0], model.apply(scene.image.values).maps, strict=True)
    np.testing.assert_array_equal(maps[1], rounded(maps[0]), strict=True)
    np.testing.assert_allclose(
        maps[1].sum(axis=(1, 2), dtype=float), maps[0].sum(axis=(1, 2), dtype=float), 1e-4
    )
    assert sizes[0] > gain * sizes[1]


def test_with_no_maps_the_measures_are_the_same_and_a_run_resumes(write_slide, capsys):
    write_slide()
    assert main([*RUN, "maps"]) == main([*RUN, "none", "--no-maps"]) == 0
    assert not list(Path("none").glob("*.ome.*"))
    summary = pd.read_csv("none/summary.csv")
    pd.testing.assert_frame_equal(summary, pd.read_csv("maps/summary.csv"))
    pd.testing.assert_frame_equal(pd.read_csv("none/slide.measures.csv"), summary)
    os.utime("slide.tif", (0, 0))  # as after a copy
    for run in [*RUN, "none", "--no-maps"], [*RUN, "maps"]:
        capsys.readouterr()
        assert main(run) == 0 and "1 by an earlier run" in capsys.readouterr().out
    write_slide(positive=0.5)
    assert main([*RUN, "none", "--no-maps"]) == 1
    assert "delete slide.measures.csv" in capsys.readouterr().err
    assert main([*RUN, "none", "--overwrite"]) == 0
    assert Path("none/slide.ome.tif").exists() and not Path("none/slide.measures.csv").exists()


def test_compressed_maps_that_were_cut_short_are_noticed(write_slide, capsys):
    write_slide()
    assert main([*RUN, "out"]) == 0
    assert tifffile.imread("out/slide.ome.tif").dtype == np.float32
    os.truncate("out/slide.ome.tif", Path("out/slide.ome.tif").stat().st_size // 2)
    assert main([*RUN, "out"]) == 1 and "truncated" in capsys.readouterr().err
