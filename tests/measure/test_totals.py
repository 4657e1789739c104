"""Totals, their errors and areas, against known truth."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from recording import cells
from scipy import ndimage

import dyesplit
from dyesplit import InputError, Model

WIDE = np.exp(-(((np.arange(10) - np.array([[2], [4], [7]])) / 2.0) ** 2))
CHANNELS = np.array([[1, 0.3], [0.05, 1]])
STAINS = {"hematoxylin": [0.93, 1, 0.41], "DAB": [0.35, 0.73, 1]}


def model_of(spectra, **options):
    return Model.from_spectra(spectra, "fluorescence", names=["a", "b", "c"][: len(spectra)], **options)


def camera(spectra, maps, seed=0, top=65535):
    rng, light = np.random.default_rng(seed), np.tensordot(spectra.T, maps, 1)
    return (rng.poisson(light) + rng.normal(100, 3, light.shape)).round().clip(0, top).astype("u2")


def slide(maps, seed=None):
    light = 240 * 10 ** -np.tensordot(np.array(list(STAINS.values())).T, maps, 1)
    light = light if seed is None else np.random.default_rng(seed).poisson(20 * light) / 20
    return light.round().clip(0, 255).astype("u1")


def measure_slide(image, **options):
    result = Model.from_spectra(STAINS, "brightfield", white=240).apply(image, band_axis=0)
    return result.measure(**options).set_index("component")


def spots(count, size=96):
    """A disc of amount 1 for each dye, apart from the others."""
    y, x = np.indices((size, size))
    discs = [np.hypot(y - 20 - 25 * k, x - 20 - 25 * k) < 12 for k in range(count)]
    return ndimage.gaussian_filter(np.array(discs, float), (0, 0.7, 0.7))


@settings(deadline=None, max_examples=15)
@given(st.integers(0, 999), st.integers(3, 11), st.integers(3, 13))
def test_measures_match_numpy_however_the_image_is_cut(seed, rows, columns):
    rng = np.random.default_rng(seed)
    amounts = rng.normal(1, 1, (3, 2, 2, 11, 13))
    pixels, mask = np.tensordot(WIDE.T, amounts, 1), rng.random((11, 13)) < 0.8
    labels = rng.choice([0, 7, 70000], (2, 11, 13))
    lazy = da.from_array(pixels, (-1, 1, 1, rows, columns))
    image = xr.DataArray(lazy, dims=("band", "t", "z", "y", "x"), attrs={"pixel_size_um": 2})
    table = model_of(WIDE).apply(image, mask=mask).measure(labels, "t", threshold=0.5)
    assert table["region"].fillna(0).tolist() == [0] * 6 + [7] * 6 + [70000] * 6
    for row in table.fillna({"region": 0}).itertuples():
        inside = labels == row.region if row.region else np.ones(labels.shape, bool)
        values = amounts["abc".index(row.component), row.t][inside & mask]
        assert (row.total, row.mean) == pytest.approx((values.sum(), values.mean()), rel=1e-4)
        assert row.area_um2 == 4 * row.area_pixels == 4 * (values > 0.5).sum()
        assert (row.pixels, row.flagged_pixels) == (len(values), (inside & ~mask).sum())
        centroid = row.centroid_z, row.centroid_y, row.centroid_x
        assert centroid == pytest.approx(ndimage.center_of_mass(inside))


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("dose", [300, 9000])
def test_errors_are_as_large_as_the_standard_errors_say(is_fitted, dose):
    """An absent dye too, which the maps' bound at 0 would make seem present."""
    maps = np.zeros((3, 192, 192))
    maps[1, 64:], maps[2] = dose, np.linspace(0, 200, 192)
    image, known = camera(WIDE, maps, top=4095), dict(zip("abc", WIDE, strict=True))
    model = model_of(WIDE, offset=100)
    if is_fitted:
        fitted = camera(WIDE, 500 * spots(3), top=4095)
        model = dyesplit.fit(fitted, "fluorescence", band_axis=0, known=known, n_dyes=3, offset=100)
    labels = 1 + np.arange(24 * 24).reshape(24, 24).repeat(8, 0).repeat(8, 1)
    table = model.apply(image, band_axis=0, offset=None if is_fitted else 100).measure(labels)
    assert not table["lower_bound"].any()
    for name, truth in zip("abc", maps, strict=True):
        rows = table[(table["component"] == name) & table["region"].notna()]
        scores = (rows["total"] - ndimage.sum(truth, labels, np.arange(1, 577))) / rows["total_se"]
        assert abs(scores.mean()) < 0.4
        assert 0.75 < scores.std() < 1.3


def test_a_stains_standard_error_is_that_of_its_noise():
    maps = np.zeros((2, 192, 192))
    maps[0, 48:], maps[1, :, 48:] = 0.3, np.linspace(0, 0.9, 144)
    labels = 1 + np.arange(24 * 24).reshape(24, 24).repeat(8, 0).repeat(8, 1)
    first, second = (measure_slide(slide(maps, seed), labels=labels).loc["DAB"][1:] for seed in (0, 1))
    scores = (first["total"] - second["total"]) / first["total_se"] / 2**0.5
    assert 0.7 < scores.std() < 1.4


@pytest.mark.parametrize("spectra", [WIDE, CHANNELS], ids=["lambda stack", "channels"])
@pytest.mark.parametrize("is_flat", [False, True])
def test_brighter_never_reads_less_and_what_is_short_is_marked(spectra, is_flat):
    shapes, totals, marks = spots(len(spectra)), [], []
    shapes = shapes.round() if is_flat else shapes
    for dose in 1000 * 2.0 ** np.arange(11):
        maps = shapes * np.array([dose, 500, 500])[: len(spectra), None, None]
        table = model_of(spectra, offset=100).apply(camera(spectra, maps, top=4095), band_axis=0).measure()
        share = table["total"][0] / maps[0].sum()
        assert share < 1.02 and (share > 0.95 or table["lower_bound"][0])
        assert ("lower bounds" in table["notes"][0]) == table["lower_bound"].any()
        totals.append(table["total"][0])
        marks.append(table["lower_bound"][0])
    if not is_flat:  # with no rim, nothing tells which dye saturates every band
        assert (np.diff(totals) > -0.002 * np.array(totals[1:])).all()
    assert marks[-1] and not any(marks[: 4 if spectra is WIDE else 2])


def test_a_saturated_dyes_leak_is_not_counted_as_another():
    maps = spots(2) * np.array([10000, 0])[:, None, None]
    table = model_of(CHANNELS, offset=100).apply(camera(CHANNELS, maps, top=4095), band_axis=0).measure()
    assert abs(table["total"][1]) < 0.002 * table["total"][0]
    assert table["saturated_pixels"][0] > 300


@pytest.mark.parametrize(
    "spectra",
    [CHANNELS, [[1, 0.3], [0.3, 1]], [[1, 0.02], [0, 1]], [[1, 0.005], [0, 1]], WIDE[:2]],
    ids=["one way", "both ways", "slight", "very slight", "lambda stack"],
)
@pytest.mark.parametrize("other", [150, 3000, 7000])
def test_no_bound_is_above_the_truth_however_far_a_leak_is_overexposed(spectra, other):
    spectra = np.array(spectra)
    for dose in (3000, 6000, 2e4, 1e5, 1e6):
        maps = cells(2, 128) / 600 * np.array([dose, other])[:, None, None]
        table = model_of(spectra, offset=100).apply(camera(spectra, maps, top=4095), band_axis=0).measure()
        shares = table["total"] / maps.sum(axis=(1, 2))
        assert (shares < 1.05).all() and ((shares > 0.95) | table["lower_bound"]).all()
        assert ((shares > 0.85) | table["reliable"].eq(False)).all() and shares[1] > 0.5


def test_dense_dab_is_solved_from_red_and_green():
    totals = []
    for density in (1, 2, 2.8, 4, 6):
        maps = spots(2).round() * np.array([0.5, density])[:, None, None]
        dab = measure_slide(slide(maps)).loc["DAB"]
        assert dab["lower_bound"] == (density > 3)
        assert dab["total"] <= 1.05 * maps[1].sum()
        assert dab["lower_bound"] or dab["total"] == pytest.approx(maps[1].sum(), rel=0.05)
        totals.append(dab["total"])
    assert (np.diff(totals) >= 0).all()


@pytest.mark.parametrize("dose", [60, 600, 20000])
def test_the_area_is_the_spots_at_any_dose_and_despite_a_haze(dose):
    maps = dose * spots(3) * np.array([1, 1, 0])[:, None, None]
    maps[0] += 0.05 * dose
    table = model_of(WIDE, offset=100).apply(camera(WIDE, maps), band_axis=0).measure()
    assert table["area_pixels"].tolist() == pytest.approx([452, 452, 0], abs=60)
    assert table["area_pixels"][2] < 5


def test_a_stains_shares_are_of_the_tissue_and_not_of_the_glass():
    maps = np.zeros((2, 100, 100))
    maps[0, 50:] = 0.3
    maps[1, 50:60], maps[1, 60:65], maps[1, 65:80] = 0.2, 0.4, 0.8
    columns = ["tissue_pixels", "positive_share", "weak_share", "moderate_share", "strong_share", "h_score"]
    assert measure_slide(slide(maps)).loc["DAB", columns].tolist() == pytest.approx(
        [5000, 0.6, 0.2, 0.1, 0.3, 130]
    )
    own = measure_slide(slide(maps), threshold={"dab": (0.3, 0.6, 1)}).loc["DAB", columns]
    assert own.tolist() == pytest.approx([5000, 0.4, 0.1, 0.3, 0, 70])


@pytest.mark.parametrize("counterstain", [0.09, 0.3, 0.9])
@pytest.mark.parametrize("index", [0.25, 0.75])
def test_the_ki67_index_is_the_same_under_a_pale_or_dark_counterstain(counterstain, index):
    y, x = np.indices((160, 160))
    nuclei, is_positive = np.hypot(y % 20 - 10, x % 20 - 10) < 6, x < 160 * index
    cytoplasm = 0.2 * (y >= 20)
    maps = np.array([counterstain * np.maximum(nuclei, cytoplasm), 0.5 * nuclei * is_positive])
    dab = measure_slide(slide(maps, seed=0) if counterstain > 0.1 else slide(maps)).loc["DAB"]
    assert dab["area_pixels"] / dab["stained_pixels"] == pytest.approx(index, abs=0.03)


def test_a_real_fields_index_is_that_of_a_slide_of_such_fields(data):
    """The slide is sampled for its oddest places, which are the nearly black nuclei."""
    field, model = dyesplit.read(data / "ordinary/ki67/glioma4.png").values, Model.from_stains("H-DAB")
    rows = [model.apply(np.tile(field, (1, n, n)), band_axis=0).measure().iloc[1] for n in (1, 3)]
    alone, tiled = (row["area_pixels"] / row["stained_pixels"] for row in rows)
    assert alone < 0.5 and tiled == pytest.approx(alone, abs=0.03)


def test_tinted_cytoplasm_is_not_taken_for_negative_nuclei():
    y, x = np.indices((160, 160))
    maps = np.array([0.07 * (y >= 20), 0.5 * (np.hypot(y % 20 - 10, x % 20 - 10) < 6)])
    dab = measure_slide(slide(maps)).loc["DAB"]
    assert dab["area_pixels"] == dab["stained_pixels"]


@pytest.mark.parametrize(
    "options",
    [
        *({"threshold": wrong} for wrong in (-1, np.nan, "high", (1, 2, 3), {"d": 1})),
        *({"labels": wrong} for wrong in (np.ones((4, 5)), np.ones((2, 8, 8)), np.full((8, 8), 0.5), 3, {})),
        {"per": "x"},
    ],
    ids=str,
)
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError):
        model_of(CHANNELS).apply(np.ones((2, 8, 8)), band_axis=0).measure(**options)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("modality", ["fluorescence", "brightfield"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 33, 35)])
@pytest.mark.parametrize("value", [np.nan, np.float32(-3), np.uint8(0), np.uint8(255), 1e30], ids=str)
def test_a_featureless_image_has_finite_totals(modality, shape, value):
    result = Model.from_spectra(STAINS, modality).apply(np.full((3, *shape), value), band_axis=0)
    for labels in (np.zeros(shape[-2:], bool), np.ones(shape[-2:], "u8")):
        table = result.measure(labels)
        assert np.isfinite(table[["total", "total_se"]]).all(axis=None)
        assert set(table["pixels"] + table["flagged_pixels"]) == {np.prod(shape)}


def test_the_maps_solver_changes_no_total():
    image = camera(WIDE, 300 * spots(3))
    plain, weighted = (
        model_of(WIDE, offset=100, solver=solver).apply(image, band_axis=0).measure()
        for solver in ("nnls", "weighted")
    )
    assert plain["total"].tolist() == weighted["total"].tolist()


@pytest.mark.parametrize("frames", ["z", "?"])
def test_frames_along_another_axis_are_not_summed_as_one_time_point(frames):
    pixels = np.tensordot(CHANNELS.T, np.ones((2, 3, 4, 5)) * np.reshape([1, 2, 3], (3, 1, 1)), 1)
    image = pixels if frames == "?" else xr.DataArray(pixels, dims=("band", frames, "y", "x"))
    result = model_of(CHANNELS).apply(image, band_axis=0)
    with pytest.raises(InputError, match=r"3 planes .* measure per z"):
        result.measure(per="t")
    for per in "z", "t,z":
        assert result.measure(per=per).query("component == 'a'")["total"].tolist() == pytest.approx(
            [20, 40, 60]
        )
    assert model_of(CHANNELS).apply(pixels[:, 0], band_axis=0).measure(per="t")["t"].tolist() == [0, 0]


@pytest.mark.parametrize(("photons", "least", "is_noted"), [(0, 0, False), (3, 0.2, True), (14, 0.9, False)])
def test_a_faint_dyes_area_is_found_or_said_to_be_too_small(photons, least, is_noted):
    maps = cells(2, 256)
    true_area = np.count_nonzero(maps[1] > maps[1][maps[1] > 120].mean() / 3)
    maps[1] *= photons / 420
    result = model_of(np.eye(2), offset=100).apply(camera(np.eye(2), maps), band_axis=0)
    row = result.measure().iloc[1]
    assert least <= row.area_pixels / true_area < (1.15 if photons else 0.01)
    assert ("Noise hides part of the area of b" in row.notes) == is_noted
