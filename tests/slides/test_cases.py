"""A row for each case."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dyesplit
from dyesplit import InputError, Model
from dyesplit.cli import main
from dyesplit.run import measures_by_case

MODEL = Model.from_stains("H-DAB", white=240)


@pytest.fixture
def cohort(write_slide):
    """Each slide has 96 nuclei of 16 square micrometres."""
    Path("slides").mkdir()
    for name, positive in {"007_a": 0.25, "007_b": 0.75, "NA_a": 0.125, "=1_a": 0}.items():
        write_slide(f"slides/{name}.tif", positive)
    assert main(["brightfield", "slides", "--stains", "H-DAB", "--no-maps", "--no-report", "-o", "out"]) == 0


def test_a_cohort_becomes_a_row_for_each_case(cohort):
    assert main(["cases", "out", "--by", "(.*)_"]) == 0
    table = pd.read_csv("out/cases.csv", dtype={"case": str}, keep_default_na=False).set_index("case")
    assert table["images"].to_dict() == {"007": 2, "NA": 1, "'=1": 1}
    assert table["DAB_share_of_stained"].to_dict() == pytest.approx({"007": 0.5, "NA": 0.125, "'=1": 0})
    assert table.loc["007", ["DAB_area_mm2", "tissue_mm2"]].tolist() == pytest.approx(
        [96 * 16e-6, 192 * 16e-6]
    )
    assert table.loc["007", "DAB_h_score"] == pytest.approx(150, abs=0.5)


def test_a_table_names_the_cases_and_nothing_is_lost(cohort, capsys):
    Path("list.csv").write_text("Case;Image;age\nx;007_A.tif;5\ny;007_b;6\nx;slides/NA_a.tif;5\n")
    assert main(["cases", "out", "--by", "list.csv"]) == 1
    assert "no case was found for =1_a" in capsys.readouterr().err
    Path("list.csv").write_text(Path("list.csv").read_text() + "y;=1_a;6\n")
    assert main(["cases", "out", "--by", "list.csv"]) == 0
    shares = pd.read_csv("out/cases.csv").set_index("case")["DAB_share_of_stained"]
    assert shares.to_dict() == {"x": 0.1875, "y": 0.375}
    assert main(["cases", "out"]) == main(["cases", "out", "-o", "list.csv", "--overwrite"]) == 1
    assert main(["cases", "out", "--overwrite"]) == 0 and Path("list.csv").read_text().startswith("Case;")


def test_a_case_that_lacks_an_image_says_so(write_slide, capsys):
    Path("a_2.tif").write_bytes(b"broken"), Path("b_1.tif").write_bytes(b"broken")
    main(["brightfield", write_slide("a_1.tif"), "a_2.tif", "b_1.tif", "--stains", "H-DAB", "--no-report"])
    assert main(["cases", "dyesplit-results", "--by", "[ab]"]) == 1
    assert "missing from a, b" in capsys.readouterr().err
    table = pd.read_csv("dyesplit-results/cases.csv")
    assert table[["images", "failed_images"]].values.tolist() == [[1, 1], [0, 1]]
    np.testing.assert_equal(table["DAB_share_of_stained"].values, [0.25, np.nan])


def test_pooling_equals_measuring_the_images_as_one(write_slide):
    image = dyesplit.read(write_slide())
    parts = image[:, :50].rename("top"), image[:, 50:].rename("bottom")
    rows = pd.concat(MODEL.apply(part).measure() for part in parts)
    pooled, whole = (
        measures_by_case(rows, {"top": 1, "bottom": 1}).iloc[0],
        MODEL.apply(image).measure().iloc[1],
    )
    for name in ("positive_share", "h_score", "mean"):
        assert pooled[f"DAB_{name}"] == pytest.approx(whole[name], rel=1e-4)


def test_images_count_by_their_area_whatever_their_pixels(write_slide, box):
    fine, coarse = dyesplit.read(write_slide("a1.tif", 0)), dyesplit.read(write_slide("a2.tif", 1), level=1)
    regions = [box(64, 32, 96, 128), box(0, 0, 500, 300, "Stroma")]
    rows = pd.concat(MODEL.apply(image).measure(regions) for image in (fine, coarse))
    assert measures_by_case(rows, "a")["DAB_share_of_stained"].item() == pytest.approx(0.5)
    assert measures_by_case(rows, "a", region_class="tumor")["DAB_area_mm2"].item() == pytest.approx(
        48 * 16e-6
    )
    for table, options, words in [
        (rows, {"region_class": "fat"}, "Tumor, Stroma"),
        (rows, {"cases": "("}, "no table or regular"),
        (rows.assign(measures_version=1), {}, "0.1.0"),
        (rows.drop(columns=["measures_version", "h_score"]), {}, "0.1.0; apply the model"),
        (rows.drop(columns="total"), {}, "no column total"),
        (pd.concat([rows, MODEL.in_qupath_units().apply(fine).measure()]), {}, "use one"),
    ]:
        with pytest.raises(InputError, match=words):
            measures_by_case(table, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", [MODEL, MODEL.in_qupath_units()])
def test_a_class_is_pooled_as_the_union_of_its_regions(write_slide, box, model, seed):
    rng, plane = np.random.default_rng(seed), dyesplit.read(write_slide())[:, :200, :300]
    image = xr.concat([plane, plane.copy(data=plane.values[..., ::-1])], "z").transpose("band", ...)
    regions, union = [], np.zeros(image.shape[1:], bool)
    for name in ["Tumor", "tumor", "Stroma"] * 4:
        (x, y), (width, height), z = rng.integers(0, 150, 2), rng.integers(5, 150, 2), int(rng.integers(2))
        regions.append(box(x, y, width, height, name))
        regions[-1]["geometry"]["plane"] = {"z": z}
        union[z, y : y + height, x : x + width] |= name != "Stroma"
    rows = model.apply(image.chunk(x=130)).measure(regions)
    pooled, whole = measures_by_case(rows, region_class="Tumor"), model.apply(image).measure(union).iloc[-1]
    assert rows["region"].nunique() == 12 and rows["repeated_pixels"].sum() > 0
    assert pooled["DAB_area_mm2"].item() == pytest.approx(whole["area_um2"] / 1e6)
    for name in ("positive_share", "h_score", "mean"):
        assert pooled[f"DAB_{name}"].item() == pytest.approx(whole[name], rel=1e-4)


def test_the_command_counts_a_region_within_another_once(write_slide, box):
    Path("a.geojson").write_text(json.dumps([box(64, 32, 192, 128), box(64, 32, 96, 128)]))
    main(["brightfield", write_slide(), "--stains", "H-DAB", "--labels", "a.geojson", "--no-report"])
    assert main(["cases", "dyesplit-results", "--class", "Tumor"]) == 0
    assert pd.read_csv("dyesplit-results/cases.csv")["DAB_area_mm2"].item() == pytest.approx(24 * 16e-6)
