"""Bands that saturate at different levels."""

import numpy as np
import pytest
from scipy import ndimage

import dyesplit
from dyesplit import Flag, Model
from dyesplit.io import as_image
from dyesplit.modality import FLUORESCENCE as F
from dyesplit.sample import draw

pytestmark = pytest.mark.filterwarnings("error")

SPECTRA = np.array([[1, 0.5, 0.2, 0.05, 0], [0, 0.1, 0.4, 1, 0.6]])
GAINS = np.array([0.37, 1.9, 0.6, 1.1, 4.3])[:, None, None]


def counts(size=160, brightness=4000, seed=0):
    rng = np.random.default_rng(seed)
    maps = ndimage.gaussian_filter(rng.normal(size=(2, size, size)), (0, 3, 3))
    light = np.tensordot(SPECTRA.T, brightness * (maps / maps.std() - 0.6).clip(0), 1)
    return rng.normal(rng.poisson(light) + 100, 2).round().astype("u2")


def is_flagged(result):
    return result.flags.values & Flag.SATURATED.value > 0


@pytest.mark.parametrize("size", [160, 700])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bands_with_gains_are_flagged_at_their_own_ceilings_and_do_not_bend_the_spectra(dtype, size):
    stored = counts(size).clip(max=3000)
    result = dyesplit.unmix((stored * GAINS).astype(dtype), F, band_axis=0, n_dyes=2)
    np.testing.assert_array_equal(is_flagged(result), (stored == 3000).any(axis=0))
    for true in SPECTRA * GAINS.ravel():
        assert min(dyesplit.spectral_angle(true, found) for found in result.model.spectra) < 1


def test_an_envi_cube_of_12_bits_with_gains(tmp_path):
    stored = counts().clip(max=4095)
    stored.tofile(tmp_path / "a.raw")
    fields = "samples = 160\nlines = 160\nbands = 5\ndata type = 12\ninterleave = bsq"
    gains = ", ".join(map(str, GAINS.ravel()))
    (tmp_path / "a.hdr").write_text(f"ENVI\n{fields}\ndata gain values = {{{gains}}}\n")
    result = dyesplit.unmix(tmp_path / "a.hdr", F, n_dyes=2)
    np.testing.assert_array_equal(is_flagged(result), (stored == 4095).any(axis=0))


def twelve_bits_beside_sixteen(**options):
    pixels = counts(**options)
    pixels[0] = pixels[0].clip(max=4095)
    return pixels


def test_totals_are_solved_from_the_other_bands_by_any_model():
    pixels, known = twelve_bits_beside_sixteen(), Model.from_spectra(SPECTRA, F, offset=100)
    dim = dyesplit.fit(counts(brightness=300), F, band_axis=0, n_dyes=2)
    true = known.apply(counts(), band_axis=0).measure()["total"]
    for model, offset in [(known, None), (dim, None), (dim, 100)]:
        table = model.apply(pixels, band_axis=0, offset=offset).measure()
        assert (table["saturated_pixels"] == (pixels[0] == 4095).sum()).all()
        np.testing.assert_allclose(table["total"], true, rtol=0.01)


def test_a_saved_ceiling_holds_for_a_tile_until_an_image_passes_it(tmp_path):
    pixels = twelve_bits_beside_sixteen()
    dyesplit.fit([pixels, counts(brightness=300)], F, band_axis=0, n_dyes=2).save(tmp_path / "model.json")
    model, tile = Model.load(tmp_path / "model.json"), counts(brightness=300)
    tile[:, 80, 80] = pixels[:, pixels[0] == 4095][:, 0]
    assert is_flagged(model.apply(tile, band_axis=0))[80, 80]
    assert not is_flagged(model.apply(counts(), band_axis=0)).any()


def test_a_dark_frame_keeps_a_bands_ceiling():
    pixels, dark = twelve_bits_beside_sixteen(), np.random.default_rng(1).normal(100, 2, (5, 160, 160))
    result = dyesplit.unmix(pixels, F, band_axis=0, n_dyes=2, offset=dark)
    np.testing.assert_array_equal(is_flagged(result), pixels[0] == 4095)


def test_a_shifted_band_keeps_its_ceiling():
    pixels = counts(256)
    pixels[0] = ndimage.shift(pixels[0], (1.4, 0), mode="nearest").clip(max=6000)
    result = dyesplit.unmix(pixels, F, band_axis=0, n_dyes=2)
    assert result.model.shifts is not None and result.model.band_ceilings[0] == 6000
    assert is_flagged(result)[:-1][pixels[0, 1:] == 6000].all()


def ceilings_of(pixels):
    return draw(as_image(pixels, band_axis=0), F).clipping.ceilings


def test_ties_among_few_photons_or_in_an_enlarged_image_are_no_ceiling():
    few = np.random.default_rng(0).poisson(np.linspace(0.2, 30, 200)[:, None, None], (200, 64, 64))
    for pixels in (few, few * 1.7, counts(80).repeat(3, axis=1).repeat(3, axis=2)):
        assert np.isinf(ceilings_of(pixels)).all()


def test_real_fields_have_a_ceiling_in_each_band_only_once_they_are_clipped(data):
    for name in ("actin_mitochondria", "cell_painting", "dna_tubulin_actin", "nuclei_golgi", "pores_nuclei"):
        pixels = dyesplit.read(data / f"ordinary/fields/{name}.tif").values
        assert np.isinf(ceilings_of(pixels)).all()
        for share in (0.001, 0.1):
            levels = np.quantile(pixels, 1 - share, axis=(1, 2), method="lower")
            np.testing.assert_array_equal(ceilings_of(np.minimum(pixels, levels[:, None, None])), levels)
