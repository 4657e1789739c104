"""auto with no options on real images."""

import numpy as np
import pytest

import dyesplit

NECK, MIDDLE, BELLY = (243, 430), (415, 487), (622, 487)
EMISSION = [525, 542, 579, 624, 716, 542, 579, 624, 716, 624, 716]


@pytest.mark.parametrize("options", [{"bands": [0, 1, 6, 7]}, {}, {"wavelengths": EMISSION}])
def test_the_mouse_has_each_dye_at_its_own_sites(data, options):
    image = dyesplit.read(data / "mouse/mouse_11band.tif", band_axis=0, **options)
    result = dyesplit.unmix(image, "fluorescence")
    assert result.kinds[:2] == ("dye", "dye") and set(result.kinds[2:]) == {"autofluorescence"}
    neck, middle, belly = (
        result.maps.values[:, y - 10 : y + 10, x - 10 : x + 10].mean(axis=(1, 2))
        for y, x in (NECK, MIDDLE, BELLY)
    )
    assert belly[0] < 0.05 * neck[0] < 0.25 * middle[0]
    assert neck[1] < 0.05 * belly[1] < 0.25 * middle[1]


def test_the_bladders_hematoxylin_is_free_of_eosins_peak(data):
    nm = np.arange(380, 781, 10)
    path = data / "bladder/bladder_he_transmittance_x10000.tif"
    result = dyesplit.unmix(path, "brightfield", band_axis=0, wavelengths=nm)
    assert result.names[:2] == ("hematoxylin", "eosin")
    assert result.kinds.count("dye") == 2  # the lens's colour fringes are no third stain
    hematoxylin, eosin = nm[result.spectra.values[:2].argmax(axis=1)]
    assert hematoxylin > 570
    assert eosin == 530


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("rgb/skimage_ihc.png", ("hematoxylin", "DAB")),
        ("rgb/bksvd_reference.jpg", ("hematoxylin", "eosin")),
        ("rgb/tcga-green-pen.png", ("hematoxylin", "eosin", "artifact")),
        ("formats/svs/CMU-1-Small-Region.svs", ("hematoxylin", "eosin")),
    ],
)
def test_tiles_get_their_stains_and_ink_does_not_tint_hematoxylin(data, path, names):
    result = dyesplit.unmix(data / path, "brightfield")
    assert result.names[: len(names)] == names
    assert result.kinds.count("dye") == 2
    assert dyesplit.spectral_angle(result.spectra[0].values, [0.65, 0.70, 0.29]) < 15


def test_five_controls_leave_no_further_dye_to_find(data):
    names = ("hoechst", "lysotracker", "golgi", "mitotracker", "cellmask")
    controls = {name: data / f"five_dyes/single_{name}.lsm" for name in names}
    assert dyesplit.unmix(data / "five_dyes/mix_33.lsm", "fluorescence", controls=controls).names == names


@pytest.mark.parametrize(
    ("path", "count"),
    [("formats/band-folder/leica_3dye", 3)]
    + [(f"five_dyes/single_{name}.lsm", 1) for name in ("hoechst", "golgi", "mitotracker", "cellmask")],
)
def test_a_real_detectors_extra_noise_is_not_counted(data, path, count):
    assert dyesplit.fit(data / path, "fluorescence").kinds.count("dye") == count


def test_the_cells_own_glow_beside_a_dim_dye_is_no_reliable_dye(data):
    model = dyesplit.fit(data / "five_dyes/single_lysotracker.lsm", "fluorescence")
    assert model.kinds.count("dye") == 1 or not any(verdict.reliable for verdict in model.verdicts)


@pytest.mark.parametrize(
    ("embryo", "dyes"), [("gfp1", 1), ("gfp2", 1), ("unlabelled1", 0), ("unlabelled3", 0)]
)
def test_with_an_unstained_control_gfp_is_found_where_there_is_any(data, embryo, dyes):
    folder = data / "ordinary/embryos"
    controls = {"autofluorescence": folder / "unlabelled2.tif"}
    model = dyesplit.fit(folder / f"{embryo}.tif", "fluorescence", controls=controls)
    found = model.spectra[np.equal(model.kinds, "dye")]
    assert len(found) == dyes
    # GFP has next to no light at 630 nm. Its map is the same with a little of the glow's colour added.
    assert np.all(found[:, 1:] < 0.3)
