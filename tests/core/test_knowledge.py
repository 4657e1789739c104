"""Known spectra, controls and names, alone and together, and fits of many images."""

import re
import shlex

import numpy as np
import pytest
import tifffile
import xarray as xr

import dyesplit
from dyesplit import Cancelled, InputError, simulate, spectral_angle

pytestmark = pytest.mark.filterwarnings("error")

F, B = "fluorescence", "brightfield"


@pytest.fixture(scope="module")
def animal(scenes):
    return scenes["animal"]


def showing(scene, rows, level=None, seed=0):
    """A new exposure of some of a scene's components."""
    signal = np.tensordot(scene.spectra[rows].T, scene.maps[rows], 1)
    level = np.reshape(scene.baseline if level is None else level, (-1, 1, 1))
    rng = np.random.default_rng(seed)
    light = rng.poisson(signal) + level if scene.modality == F else rng.poisson(level * 10**-signal)
    return scene.image.copy(data=(light + rng.normal(0, 3, light.shape)).round().astype("u2"))


def worst_angle(scene, model):
    return max(min(spectral_angle(true, found) for found in model.spectra) for true in scene.spectra)


@pytest.mark.parametrize("rows", [[0], [2], [1, 2], [0, 1, 2]])
@pytest.mark.parametrize("options", [{}, {"n_dyes": 2}, {"dyes": ["alexa 488", "AF555"]}])
def test_known_spectra_are_held_fixed_and_the_rest_are_found(animal, rows, options):
    names = [*animal.names[:2], " Autofluorescence"]
    model = dyesplit.fit(animal.image, F, known={names[k]: 7 * animal.spectra[k] for k in rows}, **options)
    assert model.kinds == ("dye", "dye", "autofluorescence")
    np.testing.assert_allclose(model.spectra[rows], animal.spectra[rows], atol=1e-12)
    assert [model.names[k] for k in rows] == [animal.names[k] for k in rows]
    assert worst_angle(animal, model) < 3


def test_known_may_be_an_earlier_results_spectra_or_its_table(animal, tmp_path):
    first = dyesplit.unmix(animal.image, F, n_dyes=2)
    first.save(tmp_path)
    for known in (first.spectra, tmp_path / "spectra.csv"):
        again = dyesplit.fit(animal.image, F, known=known)
        assert again.names == first.names
        np.testing.assert_allclose(again.spectra, first.spectra, atol=1e-4)


def test_controls_lose_their_autofluorescence_and_own_offset(animal):
    controls = {
        "green": showing(animal, [0, 2], level=500),
        "autofluorescence": showing(animal, [2]),
        "orange": showing(animal, [1, 2]).values,
    }
    model = dyesplit.fit(animal.image, F, controls=controls, band_axis=0)
    assert model.names == ("green", "orange", "autofluorescence") and worst_angle(animal, model) < 2.5


def test_a_control_a_known_spectrum_and_a_name_together(scenes):
    scene = scenes["cells"]
    options = {
        "controls": {"DAPI": showing(scene, [0])},
        "known": {"AF488": scene.spectra[1]},
        "dyes": "AF555",
    }
    model = dyesplit.fit(scene.image, F, **options)
    assert model.names == ("DAPI", "AF488", "AF555") and worst_angle(scene, model) < 2


def test_controls_of_stains(scenes):
    scene = scenes["cube"]
    model = dyesplit.fit(
        scene.image, B, controls={name: showing(scene, [k]) for k, name in enumerate(scene.names)}
    )
    assert model.names[:2] == scene.names and worst_angle(scene, model) < 1


def test_a_dark_control_is_refused_unless_it_is_the_unstained_one(scenes):
    scene = scenes["cells"]
    dark = showing(scene, [])
    assert dyesplit.fit(scene.image, F, controls={"autofluorescence": dark}, n_dyes=3).kinds == ("dye",) * 3
    with pytest.raises(InputError, match="control for DAPI shows nothing"):
        dyesplit.fit(scene.image, F, controls={"DAPI": dark})


def test_real_controls_give_their_mean_spectra(data):
    folder = data / "five_dyes"
    table = np.genfromtxt(folder / "control_spectra.csv", delimiter=",", names=True)
    controls = {name: folder / f"single_{name}.lsm" for name in table.dtype.names[1:]}
    model = dyesplit.fit(folder / "mix_38.lsm", F, controls=controls, n_dyes=5)
    for name in controls:
        assert spectral_angle(model.spectra[model.names.index(name)], table[name]) < 7, (
            name
        )  # the means include the cells' own light


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_dyes": -1}, "whole number"),
        ({"n_dyes": 1.5}, "whole number"),
        ({"n_dyes": "two"}, "whole number"),
        ({"n_dyes": 9}, "8 usable bands"),
        ({"dyes": 2}, "n_dyes"),
        ({"dyes": "AF488,alexa 488"}, "twice"),
        ({"dyes": "AF488,AF555", "n_dyes": 1}, "2 dyes are named"),
        ({"known": [1, 2]}, "must map"),
        ({"known": {"a": [1, 2]}}, "2 values for 8 bands"),
        ({"known": {"a": np.zeros(8)}}, "some above 0"),
        ({"known": {"a": "blue"}}, "must be numbers"),
        ({"known": {"a": np.ones(8), "b": np.ones(8)}}, "told apart"),
        ({"known": {"": np.ones(8)}}, "empty"),
        ({"known": {"AF488": np.ones(8)}, "controls": {"alexa488": None}}, "twice"),
        ({"controls": ["a.tif"]}, "must map"),
        ({"controls": {"a": np.ones((5, 9, 9))}, "band_axis": 0}, "5 bands"),
        ({"mask": np.ones((3, 3))}, "mask is"),
        ({"mask": np.zeros((160, 160))}, "outside the mask"),
        ({"white": 255}, "does not apply"),
        ({"offset": [1, 2]}, "2 bands"),
        ({"offset": np.nan}, "finite"),
        ({"offset": ["low"]}, "give a number"),
        ({"solver": "magic"}, "no solver"),
        ({"method": "magic"}, "magic"),
    ],
)
def test_bad_options_are_refused_by_name(animal, options, words):
    with pytest.raises(InputError, match=words):
        dyesplit.unmix(animal.image, F, **options)


def test_mistaken_calls_are_told_the_remedy(animal, scenes):
    with pytest.raises(InputError, match="list to fit"):
        dyesplit.unmix([animal.image, animal.image], F)
    with pytest.raises(InputError, match="no images"):
        dyesplit.fit([], F)
    with pytest.raises(InputError, match="no autofluorescence"):
        dyesplit.fit(scenes["rgb"].image, B, dyes="autofluorescence")
    with pytest.raises(InputError, match="same bands"):
        dyesplit.fit([animal.image, animal.image[::-1]], F)
    with pytest.raises(TypeError, match="'ndyes'"):
        dyesplit.fit(animal.image, F, ndyes=2)


def test_an_offset_may_be_a_number_a_list_or_a_dark_frame(animal):
    dark = showing(animal, [], level=290.4)
    for offset in (290.4, [290.4] * 8, np.full((8, 1, 1), 290.4), dark, dark.values[0]):
        np.testing.assert_allclose(
            dyesplit.fit(animal.image, F, n_dyes=2, offset=offset).baseline, 290.4, atol=0.25
        )


def test_a_white_image_evens_out_the_light(scenes):
    scene = scenes["cube"]
    lamp = scene.baseline[:, None, None] * np.linspace(0.6, 1, 160) * np.ones((160, 1))
    uneven = scene.image * (lamp / scene.baseline[:, None, None])
    result = dyesplit.unmix(
        uneven, B, white=lamp, band_axis=0, known=dict(zip(scene.names, scene.spectra, strict=True))
    )
    assert abs(result.maps.values[:2] - scene.maps).mean() < 0.01


def test_only_pixels_in_the_mask_count(animal):
    mask = np.ones((160, 160), bool)
    mask[:40, :40] = False
    stray = animal.image.values.copy()
    stray[5, :38, :38] += np.random.default_rng(0).integers(0, 2000, (38, 38), "u2")
    result = dyesplit.unmix(stray, F, band_axis=0, n_dyes=2, mask=mask)
    assert worst_angle(animal, result.model) < 3 and not result.maps.values[:, ~mask].any()
    np.testing.assert_array_equal((result.flags.values & dyesplit.Flag.MASKED) == 0, mask)


def test_a_dye_in_one_of_many_images_is_found(scenes):
    scene = scenes["cells"]
    common = [showing(scene, [0, 1], seed=seed) for seed in range(3)]
    model = dyesplit.fit([*common * 5, showing(scene, [0, 1, 2]), *common * 10], F)
    assert model.kinds == ("dye",) * 3 and worst_angle(scene, model) < 4


@pytest.mark.parametrize("name", ["animal", "cube"])
@pytest.mark.parametrize("first", ["blank", "zeros", "NaN", "full", "one pixel"])
def test_images_of_any_level_and_size_are_fitted_together(scenes, name, first):
    scene = scenes[name]
    rows = list(range(len(scene.names)))
    y, x = np.unravel_index(scene.maps[:, 8:-8, 8:-8].sum(axis=0).argmax(), (144, 144))
    odd = {
        "blank": showing(scene, []),
        "zeros": scene.image * 0,
        "NaN": scene.image * np.nan,
        "full": scene.image[:, y : y + 16, x : x + 16],
        "one pixel": scene.image[:, y : y + 1, x : x + 1],
    }
    images = [odd[first], scene.image, showing(scene, rows, level=0.7 * scene.baseline)[:, 9:, :150]]
    model = dyesplit.fit(iter(images), scene.modality, n_dyes=2)
    assert worst_angle(scene, model) < 3
    np.testing.assert_allclose(model.baseline, scene.baseline, rtol=0.02)
    assert not model.apply(images[1]).notes and "contradicts" in model.apply(images[2]).notes[0]


def test_progress_is_reported_and_can_cancel_at_any_call(animal):
    calls = []
    options = {"controls": {"green": showing(animal, [0])}, "n_dyes": 2}
    result = dyesplit.unmix(animal.image, F, progress=lambda *call: calls.append(call), **options)
    stages = list(dict.fromkeys(stage for stage, _ in calls))
    assert stages == ["sampling", "controls", "spectra", "maps"] and calls[-1] == ("maps", 1)
    assert result.verdicts and calls[-1] == ("maps", 1)  # the callback is done with
    for last in stages:

        def cancel(stage, done, last=last):
            if stage == last:
                raise Cancelled

        with pytest.raises(Cancelled):
            dyesplit.unmix(animal.image, F, progress=cancel, **options)


def test_a_methods_own_maps_give_way_to_a_named_solver():
    image = simulate.animal(size=96).image
    own, solved = (dyesplit.unmix(image, F, n_dyes=2, method="tbcr", solver=name) for name in (None, "nnls"))
    assert 0.9 < xr.corr(own.maps[0], solved.maps[0]) < 0.99999
    np.testing.assert_array_equal(solved.maps, solved.model.apply(image).maps)
    np.testing.assert_array_equal(own.isel(y=slice(9, 20)).classification, solved.classification[9:20])


def test_a_control_may_be_several_images_or_a_folder_of_them(scenes, tmp_path):
    scene = scenes["cells"]
    images = [showing(scene, []), showing(scene, [1])[:, :100], showing(scene, [1], level=300)]
    for number, image in enumerate(images):
        tifffile.imwrite(tmp_path / f"{number}.ome.tif", image.values, metadata={"axes": "CYX"})
    for control in (images, tmp_path, [tmp_path / "0.ome.tif", images[1]]):
        model = dyesplit.fit(scene.image, F, controls={"green": control}, n_dyes=3)
        assert spectral_angle(model.spectra[model.names.index("green")], scene.spectra[1]) < 1
    with pytest.raises(InputError, match="control for green has no images"):
        dyesplit.fit(scene.image, F, controls={"green": []})
    with pytest.raises(InputError, match="5 bands"):
        dyesplit.fit(scene.image, F, controls={"green": [images[1], images[1][:5]]})


def test_a_control_keeps_its_spectrum_though_its_name_suggests_another(scenes):
    scene = scenes["cells"]
    model = dyesplit.fit(scene.image, F, controls={"Cy5": showing(scene, [0])}, n_dyes=3)
    assert spectral_angle(model.spectra[model.names.index("Cy5")], scene.spectra[0]) < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_dye_is_not_reliable_autofluorescence_because_the_user_says_so(seed):
    scene = simulate.cells(dyes=["DAPI", "AF488", "AF555"], size=128, seed=seed)
    for told in (
        {"dyes": "DAPI,AF555,autofluorescence"},
        {"controls": {"autofluorescence": showing(scene, [1])}},
    ):
        model = dyesplit.fit(scene.image, F, **told)
        verdict = model.verdicts[model.names.index("autofluorescence")]
        assert verdict.reliable is False and "of a dye" in verdict.reason


def test_true_autofluorescence_that_is_named_is_reliable(animal):
    model = dyesplit.fit(animal.image, F, dyes=animal.names)
    assert model.verdicts[model.names.index("autofluorescence")].reliable


@pytest.mark.parametrize(("name", "row"), [("AF488", 2), ("AF555", 1), ("DAPI", 2)])
def test_a_control_of_another_dye_is_doubted(name, row):
    scene = simulate.cells(dyes=["DAPI", "AF488", "AF555"], size=128, seed=3)
    model = dyesplit.fit(scene.image, F, controls={name: showing(scene, [row])})
    assert "check its name" in model.verdicts[model.names.index(name)].reason


@pytest.mark.parametrize("there", [["AF488", "AF555", "AF647"], ["DAPI", "AF555", "AF647"]])
def test_without_wavelengths_an_absent_dye_puts_the_other_names_in_doubt(there):
    pixels = simulate.cells(dyes=there, size=128).image.values
    assert all(dyesplit.fit(pixels, F, band_axis=0, dyes=there).reliable)
    model = dyesplit.fit(pixels, F, band_axis=0, dyes="DAPI,AF488,AF555,AF647")
    assert not any(model.reliable)


def test_naming_some_channels_by_other_names_keeps_every_channel():
    image = simulate.channels(dyes=["DAPI", "AF488", "AF555", "AF647"], size=160).image
    image = image.drop_vars("wavelength", errors="ignore")
    image = image.assign_coords(band_name=("band", ["DAPI", "FITC", "Cy3", "Cy5"]))
    model = dyesplit.fit(image, F, dyes="Hoechst,GFP")
    assert model.names == ("Hoechst", "GFP", "Cy3", "Cy5") and all(model.present)
    assert model.spectra.argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_a_remedy_can_be_typed_as_it_stands():
    pixels = simulate.channels(dyes=2, leak=0, colocalisation=0.4, size=160).image.values
    reasons = " ".join(verdict.reason for verdict in dyesplit.fit(pixels, F, band_axis=0).verdicts)
    options = re.findall(r"\((--control .*?IMAGE.?)\)", reasons)
    assert options and all(len(shlex.split(option)) == 2 for option in options)
