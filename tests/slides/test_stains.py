"""Fixed stains, and exchanging vectors and amounts with QuPath and Fiji."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import dyesplit
from dyesplit import InputError, Model
from dyesplit.cli import main
from dyesplit.io.write import ModelFiles, write_stain_vectors

H, DAB = (0.65111, 0.70119, 0.29049), (0.26917, 0.56824, 0.77759)  # as QuPath shows its defaults
OWN_DAB = (0.35, 0.55, 0.75)
RUN = ["brightfield", "--no-report"]


def fields(stains, digits=5):
    """As QuPath's getColorDeconvolutionStainsAsString writes them."""
    items = [
        f'"Stain {n}" : "{name}", "Values {n}" : "{" ".join(f"{value:.{digits}f}" for value in vector)} ", '
        for n, (name, vector) in enumerate(stains.items(), 1)
    ]
    return f'{{"Name" : "H-DAB (estimated)", {"".join(items)}"Background" : " 238 236 241 "}}'


def call(stains):
    return f"setColorDeconvolutionStains('{fields(stains)}');\n"


def project(dabs):
    """A data file has its stains as a serialised string, and then a history that begins with the defaults."""

    def stored(text):
        return b"t" + struct.pack(">H", len(text.encode())) + text.encode()

    for number, dab in enumerate(dabs.values(), 1):
        own = stored(fields({"Hematoxylin": H, "DAB": dab}, 32)) if dab else b"p"
        Path(f"study/data/{number}").mkdir(parents=True)
        content = b"\xac\xed\x00\x05" + own + stored(call({"Hematoxylin": H, "DAB": DAB}))
        Path(f"study/data/{number}/data.qpdata").write_bytes(content)
    entries = [{"entryID": number, "imageName": name} for number, name in enumerate(dabs, 1)]
    Path("study/project.qpproj").write_text(json.dumps({"images": entries}))
    return "study/project.qpproj"


def unit(vectors):
    return np.array(vectors) / np.linalg.norm(vectors, axis=-1, keepdims=True)


def as_in_qupath(rgb, vectors, white):
    """(stain, y, x), by the inverse of the unit vectors, completed with their cross product."""
    matrix = unit([*vectors, np.cross(*vectors)] if len(vectors) == 2 else vectors)
    return np.moveaxis(np.maximum(0, -np.log10(np.maximum(rgb, 1) / white)) @ np.linalg.inv(matrix), -1, 0)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("h-dab", {"hematoxylin": H, "DAB": DAB}),
        ("DAB, haematoxylin", {"DAB": DAB, "hematoxylin": H}),
        ("H&E", {"hematoxylin": H, "eosin": (0.07, 0.99, 0.11)}),
        ("QuPath H&E", {"hematoxylin": H, "eosin": (0.2159, 0.8012, 0.5581)}),
        (["H", "AEC"], {"hematoxylin": H, "AEC": (0.274, 0.68, 0.68)}),
    ],
)
def test_names_give_the_published_vectors(typed, expected):
    model = Model.from_stains(typed)
    assert model.names == tuple(expected) and model.baseline is None
    np.testing.assert_allclose(
        unit(model.spectra), unit([*expected.values()]), atol=1e-3 if "AEC" in typed else 1e-5
    )


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("H-DAB, eosin, AEC", "one to three"),
        ("DAB, dab", "once"),
        ("", "one to three"),
        ("hematoxilin", "such as hema"),
    ],
)
def test_other_names_are_refused(typed, words):
    with pytest.raises(InputError, match=words):
        Model.from_stains(typed)


@pytest.mark.parametrize(
    "script",
    [
        call({"Hematoxylin": H, "DAB": DAB}) + call({"Hematoxylin": H, "DAB": OWN_DAB}),
        call({"H": H, "DAB": OWN_DAB})
        + "// it's "
        + call({"H": H, "DAB": DAB})
        + f"/* {call({'a': H, 'b': DAB})} */",
        f"setColorDeconvolutionStains(\n {json.dumps(fields({'Hematoxylin': H, 'DAB': OWN_DAB}))} )",
        call({"Hematoxylin": H, "DAB": OWN_DAB, "Residual": np.cross(H, OWN_DAB)}),
        f"setColorDeconvolutionStains(Hematoxylin: {[*H]}, 'DAB': {[*OWN_DAB]},Background:[238,236,241])",
    ],
)
def test_a_script_gives_the_stains_that_it_ends_with(script):
    Path("a.groovy").write_text(script)
    model = Model.from_stains("a.groovy")
    assert model.names == ("hematoxylin", "DAB") and "--white 238,236,241" in model.notes[0]
    np.testing.assert_allclose(unit(model.spectra), unit([H, OWN_DAB]), atol=1e-5)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("print 1", "no stain vectors"),
        ("setColorDeconvolutionStains(stains)", "three plain numbers"),
        (call({"a": H, "b": DAB[:2]}), "three plain numbers"),
        (call({"a": H, "b": (np.nan, 1, 1)}), "three plain numbers"),
        (call({"a": H, "b": H}), "told apart"),
        (call({"a": H, "b": (0, 0, 0)}), "told apart"),
        ("setColorDeconvolutionStains('{\"Name\" : ')", "corrupt"),
    ],
)
def test_a_script_without_usable_stains_is_refused(script, words):
    Path("a.groovy").write_text(script)
    with pytest.raises(InputError, match=words):
        Model.from_stains("a.groovy")


def test_a_project_gives_the_stains_of_the_images_that_are_meant():
    path = project({"a.svs": OWN_DAB, "b.ome.tif - Series 1": OWN_DAB, "c.svs": DAB, "d.lsm": None})
    for source, images in (path, ["a", "B"]), ("study", "a"), ("study/data/1/data.qpdata", ()):
        np.testing.assert_allclose(unit(Model.from_stains(source, images=images).spectra[1]), unit(OWN_DAB))
    for images in (), ["a", "c"], ["a", "other"]:
        with pytest.raises(InputError, match=r"a.svs and c.svs have different"):
            Model.from_stains(path, images=images)
    with pytest.raises(InputError, match="no stain vectors"):
        Model.from_stains("study/data/4/data.qpdata")


def test_each_slide_can_have_its_own_stains_from_a_project(write_slide):
    run = [
        *RUN,
        write_slide("a.tif"),
        write_slide("b.tif"),
        "--stains",
        project({"a.tif": OWN_DAB, "b.tif": DAB}),
    ]
    assert main([*run, "-o", "out"]) == 1
    assert main([*run, "-o", "out", "--each", "--qupath-units"]) == 0
    for name, dab in ("a", OWN_DAB), ("b", DAB):
        np.testing.assert_allclose(Model.load(f"out/{name}.model.json").spectra_as_exposed[1], unit(dab))


@pytest.mark.parametrize("third", [{}, {"Residual": (0.636, 0.001, 0.771)}, {"Fast red": (0.2, 0.85, 0.48)}])
def test_amounts_in_qupaths_units_are_qupaths(third):
    stains = {"Hematoxylin": H, "DAB": OWN_DAB} | third
    Path("a.groovy").write_text(call(stains))
    rgb = np.random.default_rng(0).integers(10, 237, (40, 50, 3), np.uint8)
    expected = as_in_qupath(rgb, [*stains.values()], [238, 236, 241])[: len(stains)]
    Model.from_stains("a.groovy", white=[238, 236, 241]).in_qupath_units().save("model.json")
    result = Model.load("model.json").apply(rgb)
    np.testing.assert_allclose(result.maps, expected, atol=1e-3)
    row = result.measure(threshold={"DAB": (0.2, 0.4, 0.6)}).iloc[1]
    assert row["units"] == result.maps.attrs["units"] == "QuPath optical density"
    assert (row["mean"], row["area_threshold"]) == pytest.approx((expected[1].mean(), 0.2), rel=1e-3)
    assert row["area_pixels"] == pytest.approx((expected[1] > 0.2).sum(), abs=1)
    assert row["strong_share"] * row["tissue_pixels"] == pytest.approx((expected[1] > 0.6).sum(), abs=1)


def test_units_change_neither_the_default_areas_nor_the_picture(write_slide):
    model = Model.from_stains("H-DAB", white=240)
    ours, qupaths = (each.apply(write_slide()) for each in (model, model.in_qupath_units("nnls")))
    pd.testing.assert_series_equal(ours.measure()["h_score"], qupaths.measure()["h_score"])
    np.testing.assert_allclose(ours.cube("DAB"), qupaths.cube("DAB"), rtol=1e-4)
    np.testing.assert_allclose(ours.optical_density(), qupaths.optical_density(), rtol=1e-3)
    with pytest.raises(InputError, match="RGB brightfield"):
        Model.from_spectra(np.eye(3), "fluorescence").in_qupath_units()


def test_a_slides_numbers_do_not_depend_on_the_others_or_their_order(write_slide):
    a, b = write_slide("a.tif", white=240), write_slide("b.tif", white=236)
    fixed = [*RUN, "--stains", "H-DAB", "-o"]
    assert main([*fixed, "one", a]) == main([*fixed, "one", b]) == main([*fixed, "two", b, a]) == 0
    one, two = (
        pd.read_csv(f"{name}/summary.csv").set_index(["image", "component"]) for name in ("one", "two")
    )
    pd.testing.assert_frame_equal(one, two, check_like=True)
    assert one["mean"].tolist() == pytest.approx(
        np.tile([0.49 * 72, 0.546 * 24], 2) * 64 / 384 / 512, abs=5e-4
    )
    assert main([*RUN, "--stains", "H&E", "-o", "one", a]) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_a_fitted_model_keeps_qupaths_units(write_slide, count):
    slides = [write_slide(f"{n}.tif") for n in range(count)]
    run = [*RUN, *slides, "--method", "macenko", "--qupath-units", "--white", "250", "-o", "out"]
    assert main(run) == main(run) == main(["apply", "out", "0.tif", "-o", "again", "--no-report"]) == 0
    expected = as_in_qupath(tifffile.imread("0.tif"), Model.load("out/model.json").spectra, 250)[:2]
    np.testing.assert_allclose(tifffile.imread("out/0.ome.tif"), expected, atol=1e-3)
    assert set(pd.read_csv("again/summary.csv")["units"]) == {"QuPath optical density"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fluorescence", "--stains", "H-DAB"], "is for brightfield"),
        (["fluorescence", "--skip-glass"], "is for brightfield"),
        (["brightfield", "--stains", "H-DAB", "--dyes", "2"], "one or the other"),
        (["brightfield", "--stains", "gone.groovy"], "no such file"),
        (["brightfield", "--region", "1,2,3"], "X,Y,WIDTH,HEIGHT"),
    ],
)
def test_options_that_cannot_be_used_are_refused(write_slide, capsys, arguments, words):
    assert main([*arguments, write_slide()]) == 1
    assert words in capsys.readouterr().err and not Path("dyesplit-results").exists()


@pytest.mark.parametrize(
    ("stains", "kind", "names"),
    [
        ("DAB, H", "H_DAB", ["Hematoxylin", "DAB"]),
        ("E, H", "H_E", ["Hematoxylin", "Eosin"]),
        ("H&E-DAB", "H_DAB", ["Hematoxylin", "DAB", "Eosin"]),
        ("DAB, methyl green", "OTHER", ["methyl green", "DAB"]),
        ("DAB", "OTHER", ["Unused", "DAB"]),
    ],
)
def test_the_exported_script_has_qupaths_type_names_and_order(stains, kind, names):
    model, files = Model.from_stains(stains), ModelFiles.at(Path())
    write_stain_vectors(files, dict(zip(model.names, model.spectra, strict=True)), np.full(3, 240))
    script = files.qupath.read_text()
    assert script.startswith(f"setImageType('BRIGHTFIELD_{kind}')\n")
    assert re.findall(r'"Stain \d": "(.*?)"', script) == names
    again = Model.from_stains(files.qupath)
    assert sorted(again.names) == sorted(model.names)
    np.testing.assert_allclose(
        again.spectra[[*map(again.names.index, model.names)]], model.spectra, atol=1e-4
    )
    macro = files.imagej2.read_text()
    assert macro.startswith('run("Colour Deconvolution2", "vectors=[User values] output=[32bit_Absorbance] ')
    values = np.array(re.findall(r"\[[rgb]\d\]=([-\d.]+)", macro), float).reshape(3, 3)
    np.testing.assert_allclose(values[: len(model.names)], unit(model.spectra), atol=1e-5)


def test_stained_pixels_count_an_overlap_once():
    model = Model.from_stains("H-DAB", white=240)
    amounts = np.zeros((2, 40, 40))
    amounts[0, :20], amounts[1, 10:30] = 0.5, 0.5
    table = model.apply(240 * 10 ** -np.tensordot(model.spectra.T, amounts, 1)).measure()
    assert table[["area_pixels", "stained_pixels"]].values.tolist() == [[800, 1200]] * 2
    assert (
        dyesplit.Model.from_spectra(np.eye(3), "fluorescence")
        .apply(amounts[[0, 1, 1]])
        .measure()["stained_pixels"]
        .isna()
        .all()
    )
