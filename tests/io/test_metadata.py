"""Names, lasers, wavelengths and exposures, as each format records them."""

import os
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

import dyesplit
from dyesplit import InputError, simulate
from dyesplit.inputs.band_names import band_names
from dyesplit.io import read
from dyesplit.io.bands import band_coords, with_meaning_of_names
from dyesplit.io.formats import czi, lif, nd2, tiff_metadata
from dyesplit.io.labels import is_transmitted
from dyesplit.modality import FLUORESCENCE
from dyesplit.sample import whole

CUBE = np.random.default_rng(0).integers(1, 250, (4, 20, 30), np.uint16)
NAN = np.nan


def assert_bands(found, **expected):
    if isinstance(found, list):
        found = {name: values for name, (_, values) in band_coords(with_meaning_of_names(found)).items()}
    for name, values in expected.items():
        if values is None:
            assert name not in getattr(found, "coords", found)
        else:
            assert np.asarray(found[name]).tolist() == pytest.approx(values, nan_ok=True), name


def ome(folder, channels="", planes="", before="", after="", name="a", sizes=(4, 1)):
    xml = (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{before}'
        f'<Image Name="{name}"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="30" SizeY="20" SizeZ="1" '
        f'SizeC="{sizes[0]}" SizeT="{sizes[1]}">{channels}<TiffData PlaneCount="4"/>{planes}</Pixels>'
        f'<AnnotationRef ID="A"/></Image>{after}</OME>'
    )
    tifffile.imwrite(folder / "a.ome.tif", CUBE, description=xml, metadata=None, photometric="minisblack")
    return read(folder / "a.ome.tif")


@pytest.mark.parametrize(
    "label",
    [
        "T PMT-T2",
        "T-PMT",
        "ChD-T1",
        "TD1",
        "ESID",
        "TL Brightfield",
        "TL-PH",
        "Bright Field",
        "BF",
        "Trans",
        "Transmitted Light",
        "PMT Trans",
        "DIC 40x",
        "DIC II",
        "IR-DIC",
        "Phase Contrast",
        "Ph1",
        "DIA",
        "Oblique",
        "Dodt",
        "Transillumination",
        "Relief contrast",
        "Ch4 DIC",
    ],
)
def test_the_usual_names_of_transmitted_light(label):
    assert is_transmitted(label)


@pytest.mark.parametrize(
    "label",
    [
        "td-Tomato",
        "tdTomato",
        "trans-Golgi",
        "BF 488",
        "pH3",
        "PH3",
        "mDia1",
        "TLR4",
        "CHD4",
        "PGC-1",
        "DPC4",
        "S phase",
        "Dicer",
        "PMT 1",
        "",
    ],
)
def test_a_dye_or_marker_is_not_transmitted_light(label):
    assert not is_transmitted(label)


def test_ome_dyes_lasers_filters_and_exposures(tmp_path):
    instrument = (
        '<Instrument><Laser ID="L" Wavelength="561"/><Detector ID="D" Type="PMT"/>'
        '<Filter ID="F"><TransmittanceRange CutIn="570" CutOut="630"/></Filter></Instrument>'
    )
    channels = (
        '<Channel Name="Ch1" Fluor="DAPI" EmissionWavelength="460"/>'
        '<Channel Name="CD8" Fluor="Cy3"><LightSourceSettings ID="L"/>'
        '<LightPath><EmissionFilterRef ID="F"/></LightPath></Channel>'
        '<Channel Name="Ch3" Fluor="Dye3"><DetectorSettings ID="D"/></Channel>'
        '<Channel Fluor="TL Brightfield"/>'
    )
    planes = "".join(f'<Plane TheC="{c}" ExposureTime="{c + 1}0" ExposureTimeUnit="ms"/>' for c in range(4))
    assert_bands(
        ome(tmp_path, channels, planes, instrument),
        band_name=["DAPI", "CD8", "Ch3", ""],
        dye=["DAPI", "Cy3", "", ""],
        wavelength=[460, 600, NAN, NAN],
        excitation=[NAN, 561, NAN, NAN],
        exposure_s=[0.01, 0.02, NAN, 0.04],
        transmitted=[False, False, False, True],
    )


def test_ome_wavelengths_that_mean_something_else(tmp_path):
    channel = '<Channel ExcitationWavelength="{}" EmissionWavelength="{}"/>'.format
    starts = [430, 500, 570, 650]
    windows = "".join(channel(start, start + 40) for start in starts)
    assert_bands(ome(tmp_path, windows, name="b.oir"), wavelength=[450, 520, 590, 670], excitation=None)
    assert_bands(ome(tmp_path, "".join(map(channel, starts, starts))), wavelength=None, excitation=starts)


@pytest.mark.parametrize(
    ("axis", "sizes", "steps"),
    [
        ("C", (4, 1), 'Unit="nm" Start="500" Step="20" End="560">'),
        ("T", (1, 4), 'Unit="um" Start="0.5" Step="0.02" End="0.56">'),
        ("T", (1, 4), ">" + "".join(f"<Label>{nm}</Label>" for nm in (500, 520, 540, 560))),
    ],
)
def test_a_lambda_scan_in_a_modulo_annotation(axis, sizes, steps, tmp_path):
    annotation = (
        '<StructuredAnnotations><XMLAnnotation ID="A" Namespace="openmicroscopy.org/omero/dimension/modulo">'
        f'<Value><Modulo><ModuloAlong{axis} Type="lambda" {steps}</ModuloAlong{axis}></Modulo></Value>'
        "</XMLAnnotation></StructuredAnnotations>"
    )
    image = ome(tmp_path, "<Channel/>" * sizes[0], after=annotation, sizes=sizes)
    np.testing.assert_array_equal(image, CUBE)
    assert_bands(image, wavelength=[500, 520, 540, 560])


def test_an_ome_tiff_whose_metadata_is_in_a_companion_file(tmp_path):
    path, companion = tmp_path / "a.ome.tif", tmp_path / "a.companion.ome"
    pointer = '<?xml version="1.0"?><OME UUID="urn:a"><BinaryOnly MetadataFile="a.companion.ome"/></OME>'
    tifffile.imwrite(path, CUBE, description=pointer, metadata=None, photometric="minisblack")
    assert read(path).sizes["band"] == 1
    companion.write_text(
        '<?xml version="1.0"?><OME UUID="urn:c"><Image><Pixels DimensionOrder="XYCZT" Type="uint16" '
        'SizeX="30" SizeY="20" SizeC="2" SizeZ="2" SizeT="1"><Channel Name="DAPI"/><Channel Name="GFP"/>'
        '<TiffData PlaneCount="4"><UUID FileName="a.ome.tif">urn:a</UUID></TiffData></Pixels></Image></OME>'
    )
    np.testing.assert_array_equal(read(path), CUBE.reshape(2, 2, 20, 30).swapaxes(0, 1))
    assert_bands(read(path), band_name=["DAPI", "GFP"])


def test_qptiff_markers_filters_and_exposures(tmp_path):
    window = "<Band><Cuton>{}</Cuton><Cutoff>{}</Cutoff><Active>{}</Active></Band>".format
    pages = [
        "<Name>DAPI</Name><Biomarker>--</Biomarker><ScanProfile><Name>other</Name></ScanProfile>",
        "<Name>Opal 570</Name><Biomarker>CD8</Biomarker><EmissionFilter><Name>f</Name><Bands>"
        f"{window(440, 460, 'false')}{window(560, 580, 'true')}</Bands></EmissionFilter>",
        "<Name>a &amp; b</Name><SignalUnits>33</SignalUnits>",
        "<Name>d</Name><IsUnmixedComponent>True</IsUnmixedComponent>",
    ]
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for plane, tags in zip(CUBE, pages, strict=True):
            xml = f'<?xml version="1.0" encoding="utf-16"?><QPI><ExposureTime>2500</ExposureTime>{tags}</QPI>'
            file.write(plane, software="PerkinElmer-QPI", description=xml, metadata=None)
    assert_bands(
        read(tmp_path / "a.qptiff"),
        band_name=["DAPI", "CD8", "a & b", "d"],
        dye=["", "Opal 570", "", ""],
        wavelength=[NAN, 570, NAN, NAN],
        exposure_s=[0.0025, 0.0025, NAN, NAN],
    )


@pytest.mark.parametrize(
    ("ranges", "emission", "expected"),
    [
        ("500-550", 510, 525),
        ("483-493", 510, 488),
        ("415-735", 510, 510),
        ("415-735", "", NAN),
        ("415-735", 488, NAN),
        ("410-546", 510, 510),
        ("488,561,640", 510, 510),
        ("488", "", NAN),
        ("420-470,500-550", 510, 510),
    ],
)
def test_a_czi_channels_wavelength(ranges, emission, expected):
    xml = (
        f"<Channel><DetectionWavelength><Ranges>{ranges}</Ranges></DetectionWavelength><ExcitationWavelength>"
        f"488</ExcitationWavelength><EmissionWavelength>{emission}</EmissionWavelength></Channel>"
    )
    band = czi._band(ElementTree.fromstring(xml), ElementTree.Element("Channel"))
    assert (band.wavelength or NAN) == pytest.approx(expected, nan_ok=True)


def test_czi_names_from_the_display_and_exposures():
    xml = ElementTree.fromstring(
        '<Root><Image><Dimensions><Channels><Channel Id="0"><ExposureTime>25000000</ExposureTime></Channel>'
        '<Channel Id="1"><ExposureTime>1-2</ExposureTime></Channel></Channels></Dimensions></Image>'
        '<DisplaySetting><Channels><Channel Id="1" Name="C2"><DyeName>EGFP</DyeName></Channel>'
        '<Channel Id="0" Name="actin"/></Channels></DisplaySetting></Root>'
    )
    assert_bands(czi._bands(xml, [0, 1]), band_name=["actin", "EGFP"], exposure_s=[0.025, NAN])


def test_lif_sequences_and_camera_channels():
    def sequence(lasers, left, dye):
        lines = "".join(
            f'<LaserLineSetting LaserLine="{nm}" IntensityDev="{on}"/>' for nm, on in lasers.items()
        )
        return (
            f"<ATLConfocalSettingDefinition><AotfList><Aotf>{lines}</Aotf></AotfList><Spectro><MultiBand "
            f'Channel="1" LeftWorld="{left}" RightWorld="{left + 40}" DyeName="{dye}"/></Spectro>'
            '<DetectorList><Detector Channel="1" Name="HyD 1" IsActive="1"/></DetectorList>'
            "</ATLConfocalSettingDefinition>"
        )

    sequences = sequence({488: 2, 561: 0}, 500, "Leica/EGFP") + sequence({488: 2, 561: 3}, 600, "")
    xml = f"<Image><LDM_Block_Sequential_List>{sequences}</LDM_Block_Sequential_List></Image>"
    bands = lif._detectors(ElementTree.fromstring(xml))
    assert_bands(bands, band_name=["EGFP", "HyD 1"], wavelength=[520, 620], excitation=[488, NAN])
    xml = (
        "<Image><Attachment><ATLCameraSettingDefinition><WideFieldChannelConfigurator>"
        '<WideFieldChannelInfo UserDefName="GFP" EmissionWavelength="527" ExposureTime="0.1"/>'
        '<WideFieldChannelInfo ContrastingMethodName="TL-BF" EmissionWavelength="0"/>'
        "</WideFieldChannelConfigurator></ATLCameraSettingDefinition></Attachment></Image>"
    )
    bands = lif._camera_channels(ElementTree.fromstring(xml))
    assert_bands(bands, wavelength=[527, NAN], exposure_s=[0.1, NAN], transmitted=[False, True])


def test_lsm_tracks():
    def track(lasers, *dyes):
        detectors = [{"DyeName": dye, "Acquire": dye != "off", "SpectralScanChannels": 32} for dye in dyes]
        return {"IlluminationChannels": [{"Wavelength": nm} for nm in lasers], "DetectionChannels": detectors}

    scan = {"Tracks": [track([405], "DAPI", "off"), track([488, 561], "EGFP", "")]}
    assert tiff_metadata._lsm_channels(scan, 3) == [(405, "DAPI"), (None, "EGFP"), (None, "")]
    assert tiff_metadata._lsm_channels(scan, 2) == [(None, None)] * 2


def test_real_files(data):
    formats = data / "formats"
    airyscan = read(formats / "czi/LSM880_AiryScan.czi", bands=range(4))
    assert_bands(
        airyscan, wavelength=[653.596769, 578.617841, 515.521824, 450], excitation=[633, 561, 488, 405]
    )
    assert_bands(read(formats / "czi/tiles_tpmt.czi"), band_name=["ATTO 488", "T PMT"])
    assert_bands(read(formats / "oib/Image0010_01.oib"), band_name=["Cy2", "TD1"])
    assert_bands(read(formats / "lif/wavelength_sweep.lif"), excitation=[543] * 20)
    assert_bands(read(data / "five_dyes/single_golgi.lsm"), excitation=[488] * 28)
    assert_bands(read(formats / "lsm/mixture_5dyes.lsm"), excitation=None)  # four lasers at once
    assert_bands(read(formats / "nd2/cluster.nd2"), exposure_s=None)  # a point scanner


def test_nd2_exposures_of_a_real_file(data):
    with nd2.ND2File(data / "formats/nd2/cluster.nd2") as file:
        assert nd2._exposures(file, 2) == pytest.approx([0.997, 0.997], rel=1e-3)


def test_a_marker_answers_to_the_name_of_its_dye():
    image = simulate.cells(dyes=["DAPI", "AF647"], bands=8, size=64).image[[1, 6]]
    image = image.assign_coords(band_name=("band", ["nuclei", "CD8"]), dye=("band", ["DAPI", "Cy5"]))
    assert band_names(image, FLUORESCENCE, ["Cy5"], {}, are_all=False) == ["nuclei", "Cy5"]


def envi(folder, values, extra, data=None, interleave="bsq"):
    (folder / "a.img").write_bytes(data or values.tobytes())
    kind = {"int16": 2, "float32": 4, "uint16": 12}[values.dtype.name]
    bands, lines, samples = values.shape
    (folder / "a.hdr").write_text(
        f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\ndata type = {kind}\n"
        f"interleave = {interleave}\n{extra}\n"
    )
    return folder / "a.hdr"


@pytest.mark.parametrize(("dtype", "mark"), [("i2", "-9999"), ("u2", "65535"), ("f4", "-3.402823e+38")])
def test_envi_gains_offsets_and_missing_data(dtype, mark, tmp_path):
    stored = CUBE.astype(dtype)
    stored[1, :2] = np.finfo("f4").min if dtype == "f4" else int(mark)
    extra = (
        f"data gain values = {{1, 2,\n0.5, 4}}\ndata offset values = {{0,0,0,-3}}\ndata ignore value = {mark}"
    )
    expected = CUBE * np.reshape([1, 2, 0.5, 4], (4, 1, 1)) - np.reshape([0, 0, 0, 3], (4, 1, 1))
    expected[1, :2] = NAN
    np.testing.assert_array_equal(read(envi(tmp_path, stored, extra), bands=[3, 1]), expected[[3, 1]])
    with pytest.raises(InputError, match="3 data gain values for 4 bands"):
        read(envi(tmp_path, stored, "data gain values = {1, 2, 3}"))


def test_envi_saturation_is_seen_in_every_band_whatever_its_gain(tmp_path):
    scene = simulate.cells(dyes=["DAPI", "AF488"], bands=8, size=96, photons=50_000)
    gains, light = np.geomspace(0.11, 3.3, 8), np.tensordot(np.transpose(scene.spectra), scene.maps, 1)
    stored = np.random.default_rng(0).poisson(light).clip(max=32767).astype("i2")
    path = envi(tmp_path, stored, f"data gain values = {{{', '.join(map(str, gains))}}}")
    is_clipped = (stored == 32767).any(axis=0)
    assert 0.02 < is_clipped.mean() < 0.5
    spectra = np.asarray(scene.spectra) * gains
    model = dyesplit.Model.from_spectra(spectra, "fluorescence")
    for denoise in (False, True):
        result = model.apply(path, denoise=denoise)
        np.testing.assert_array_equal(result.flags == dyesplit.Flag.SATURATED, is_clipped)
    totals = np.sum(scene.maps, axis=(1, 2)) * spectra.max(axis=1)
    np.testing.assert_allclose(result.measure()["total"], totals, rtol=0.01)
    np.testing.assert_array_equal(whole(read(path), FLUORESCENCE).has_clipped, is_clipped)


def test_envi_zero_is_missing_only_in_every_band_at_once(tmp_path):
    stored = CUBE.copy()
    stored[:, 0], stored[0, 1] = 0, 0
    image = read(envi(tmp_path, stored, "data ignore value = 0\nwavelength = {1, 2, 3, 4}"))
    assert np.isnan(image[:, 0]).all() and not np.isnan(image[:, 1:]).any()
    assert_bands(image, wavelength=None)


@pytest.mark.parametrize(("interleave", "axes"), [("bsq", (0, 1, 2)), ("bil", (1, 0, 2)), ("bip", (1, 2, 0))])
def test_envi_frame_offsets(interleave, axes, tmp_path):
    data = b"".join(
        b"MAJOR" + b"".join(b"m" + minor.tobytes() + b"mm" for minor in major) + b"END"
        for major in CUBE.transpose(axes)
    )
    extra = "major frame offsets = {5, 3}\nminor frame offsets = {1, 2}"
    np.testing.assert_array_equal(read(envi(tmp_path, CUBE, extra, data, interleave)), CUBE)
    with pytest.raises(InputError, match="frame offsets"):
        read(envi(tmp_path, CUBE, "major frame offsets = {5, 3}", data, interleave))


def test_envi_bad_bands_take_no_part(tmp_path):
    stored = simulate.cells(dyes=["DAPI", "AF488"], bands=8, size=64).image.values.astype("i2")
    sound = dyesplit.unmix(stored[[0, 1, 2, 4, 5, 7]], "fluorescence", n_dyes=2, band_axis=0)
    stored[3], stored[6] = stored[0, ::-1] * 3, -9999
    path = envi(tmp_path, stored, "bbl = {1,1,1,0,1,1,0.0,1}\ndata ignore value = -9999")
    result = dyesplit.unmix(path, "fluorescence", n_dyes=2)
    known = dyesplit.Model.from_spectra(result.spectra, "fluorescence", offset=result.model.baseline)
    np.testing.assert_allclose(known.apply(path).maps.sum(("y", "x")), result.maps.sum(("y", "x")), rtol=0.05)
    assert not known.apply(path).residual[3].any()
    assert {3, 6} <= set(result.model.excluded)
    np.testing.assert_array_equal(result.flags, sound.flags)
    np.testing.assert_allclose(result.maps.sum(("y", "x")), sound.maps.sum(("y", "x")), rtol=0.05)


def write_oir(path, planes, settings):
    """An OIR as oirfile's notes describe it: typed blocks, and an index of them at the end."""
    frame = "<f><width>30</width><height>20</height><depth>2</depth><bitCounts>12</bitCounts></f>"
    image = f'<lsmimage:imageProperties xmlns:lsmimage="x">{settings}</lsmimage:imageProperties>'
    blocks = [(kind, f'<?xml version="1.0"?>{xml}'.encode()) for kind, xml in enumerate([image, frame])]
    for name, plane in planes.items():
        blocks += [(3, struct.pack("<III", 0, 0, len(name)) + name.encode()), (4, plane.tobytes())]
    packed = [struct.pack("<II", len(content), kind) + content for kind, content in blocks]
    *offsets, end = 96 + np.cumsum([0, *map(len, packed)])
    index = b"\xff" * 4 + np.array(offsets, "<u8").tobytes()
    header = b"OLYMPUSRAWFORMAT".ljust(32, b"\0") + struct.pack("<QQ", end + len(index), end)
    path.write_bytes(header.ljust(96, b"\0") + b"".join(packed) + index)
    return path


def test_oir_channels_scans_and_damage(tmp_path):
    pytest.importorskip("oirfile")
    channel = (
        '<channel id="{0}" order="{1}"><name>CH{1}</name><startWavelength>{2}</startWavelength>'
        "<endWavelength>{3}</endWavelength><laserDataId>L</laserDataId></channel>"
    ).format
    settings = channel("a", 1, 500, 540) + channel("b", 2, 600, 660) + channel("c", 3, 700, 760)
    settings += '<imagingMainLaser id="L" enable="true"><wavelength>488</wavelength></imagingMainLaser>'
    settings += "<length><x>0.25</x><y>0.25</y></length>"
    names = [f"{{0}}00{n}_0_1_{channel}_0" for n in (1, 2) for channel in "ac"]
    path = write_oir(
        tmp_path / "a.oir", {n.format("z"): p for n, p in zip(names, CUBE, strict=True)}, settings
    )
    image = read(path)
    np.testing.assert_array_equal(image, CUBE.reshape(2, 2, 20, 30).swapaxes(0, 1))
    assert_bands(image, wavelength=[520, 730], excitation=[488, 488], band_name=["CH1", "CH3"])
    assert image.attrs["pixel_size_um"] == pytest.approx(0.25)

    scan = '<axis enable="true"><axis>LAMBDA</axis><startPosition>500</startPosition><step>10</step>'
    planes = {name.format("l"): plane for name, plane in zip(names, CUBE, strict=True)}
    write_oir(path, planes, f"{settings}{scan}<maxSize>2</maxSize></axis>")
    np.testing.assert_array_equal(read(path, 1), CUBE[1::2])
    assert_bands(read(path, 1), wavelength=[500, 510])
    write_oir(path, planes, f"{settings}{scan}<maxSize>3</maxSize></axis>")
    with pytest.raises(InputError, match="2 of its 3 steps"):
        read(path)
    os.truncate(path, 3000)
    with pytest.raises(InputError, match="truncated"):
        read(path)
