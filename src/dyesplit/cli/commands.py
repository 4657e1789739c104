"""The commands and their options."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dyesplit import __version__
from dyesplit.methods import METHODS

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_FIT, _READ, _WRITE = "What you know", "Reading", "Results"


def _option(panel: str, metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


Images = Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Files, or folders of them.")]
Dyes = Annotated[
    list[str] | None,
    _option(_FIT, "N|NAMES", 'A count, names, or names with their bands: 2, "H&E", DAPI=0,GFP=1.'),
]
Known = Annotated[Path | None, _option(_FIT, "TABLE", "Spectra or crosstalk to hold fixed.")]
Controls = Annotated[
    list[str] | None,
    _option(
        _FIT,
        "NAME=IMAGE",
        "An image or folder of one dye alone, or of autofluorescence. Repeat it.",
        "--control",
    ),
]
Method = Annotated[str | None, _option(_FIT, "NAME", f"{', '.join(METHODS)}. The first is the default.")]
Solver = Annotated[str | None, _option(_FIT, "NAME", "For the maps: nnls, least-squares or weighted.")]
Each = Annotated[bool, _option(_FIT, "", "Fit every image apart, not all together.", "--each")]
Offset = Annotated[
    str | None,
    _option(_FIT, "LEVEL|IMAGE", "Fluorescence: the camera's offset, or a dark frame.", "--offset", "--dark"),
]
White = Annotated[str | None, _option(_FIT, "LEVEL|IMAGE", "Brightfield: the white level, or a blank image.")]
Stains = Annotated[
    str | None,
    _option(
        _FIT, "NAMES|FILE", "Brightfield: fit nothing, and use the textbook's H-DAB, say, or a QuPath file's."
    ),
]
Mask = Annotated[
    Path | None,
    _option(_FIT, "FILE|DIR", "Use only the pixels where this image is not 0, or in these outlines."),
]
SkipGlass = Annotated[bool, _option(_READ, "", "Brightfield: leave out bare glass, unread.", "--skip-glass")]
Level = Annotated[int | None, _option(_READ, "N", "This level of a pyramid; 0 is the full image.")]
Region = Annotated[str | None, _option(_READ, "X,Y,W,H", "Only this part, in pixels of the full image.")]
QuPathUnits = Annotated[
    bool, _option(_WRITE, "", "Brightfield: amounts and thresholds as in QuPath.", "--qupath-units")
]
ExactMaps = Annotated[
    bool, _option(_WRITE, "", "Brightfield: do not round and compress maps.", "--exact-maps")
]
NoMaps = Annotated[bool, _option(_WRITE, "", "Measure, and write no maps.", "--no-maps")]
Series = Annotated[int | None, _option(_READ, "N", "Only this image of a file that has several, from 0.")]
BandAxis = Annotated[
    str | None, _option(_READ, "AXIS", "The axis of the bands: a name, or a position from 0.")
]
Bands = Annotated[str | None, _option(_READ, "LIST", "Keep only these, counted from 0: 0,1,6-9.")]
Wavelengths = Annotated[
    str | None, _option(_READ, "LIST|FILE", "In nm: 525,542,579 or 420-720:10 or a file.")
]
Output = Annotated[
    Path | None, _option(_WRITE, "DIR", "Where results go; by default dyesplit-results.", "--output", "-o")
]
Format = Annotated[str, _option(_WRITE, "NAME", "Of the maps: ome.tif (the default) or ome.zarr.")]
Labels = Annotated[
    Path | None, _option(_WRITE, "FILE|DIR", "Also measure regions: a label image, ImageJ ROIs or GeoJSON.")
]
Per = Annotated[str | None, _option(_WRITE, "AXES", "Measure each time point or plane apart: t, z or t,z.")]
Threshold = Annotated[
    list[str] | None,
    _option(
        _WRITE, "[NAME=]LEVEL", "Where the area starts: 50, or DAB=0.2,0.4,0.6 to grade a stain. Repeat it."
    ),
]
Photo = Annotated[Path | None, _option(_WRITE, "IMAGE|DIR", "Lay the maps over a photograph.", "--photo")]
Library = Annotated[
    Path | None, _option(_WRITE, "TABLE", "Print each spectrum's best matches in this table.")
]
Distance = Annotated[
    str, _option(_WRITE, "NAME", "For --library: angle (the default), chi-squared, l2 or kullback-leibler.")
]
Denoise = Annotated[
    bool, _option(_WRITE, "", "Take noise out of the maps, but not the measures.", "--denoise")
]
NoReport = Annotated[bool, _option(_WRITE, "", "Write no HTML pages and no picture.", "--no-report")]
Overwrite = Annotated[bool, _option(_WRITE, "", "Fit again, replacing earlier results.", "--overwrite")]
Scheduler = Annotated[str | None, _option(_WRITE, "ADDRESS", "Work on this dask.distributed cluster.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dyesplit {__version__}")
        raise typer.Exit


@app.callback()
def dyesplit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Separate the dyes in a microscope or small-animal image, with no reference spectra."""


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")] = Path("dyesplit-demo"),
) -> int:
    """Separate simulated channels, a slide and a phantom, and compare the results with the truth."""
    from dyesplit.cli.demo import run_demo

    return run_demo(output)


@app.command("brightfield", help="Separate the stains in transmitted-light images.")
@app.command("fluorescence", help="Separate fluorescent dyes from each other and from autofluorescence.")
def separate(
    context: typer.Context,
    images: Images,
    dyes: Dyes = None,
    stains: Stains = None,
    known: Known = None,
    controls: Controls = None,
    offset: Offset = None,
    white: White = None,
    mask: Mask = None,
    method: Method = None,
    solver: Solver = None,
    each: Each = False,
    series: Series = None,
    band_axis: BandAxis = None,
    bands: Bands = None,
    wavelengths: Wavelengths = None,
    level: Level = None,
    region: Region = None,
    skip_glass: SkipGlass = False,
    output: Output = None,
    format: Format = "ome.tif",
    exact_maps: ExactMaps = False,
    no_maps: NoMaps = False,
    qupath_units: QuPathUnits = False,
    denoise: Denoise = False,
    labels: Labels = None,
    per: Per = None,
    threshold: Threshold = None,
    photograph: Photo = None,
    library: Library = None,
    distance: Distance = "angle",
    no_report: NoReport = False,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    from dyesplit.cli.running import run

    return run(context.info_name, **context.params)


@app.command()
def apply(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model.json, or the folder that has it.")],
    images: Images,
    offset: Offset = None,
    white: White = None,
    mask: Mask = None,
    series: Series = None,
    band_axis: BandAxis = None,
    bands: Bands = None,
    wavelengths: Wavelengths = None,
    level: Level = None,
    region: Region = None,
    skip_glass: SkipGlass = False,
    output: Output = None,
    format: Format = "ome.tif",
    exact_maps: ExactMaps = False,
    no_maps: NoMaps = False,
    qupath_units: QuPathUnits = False,
    denoise: Denoise = False,
    labels: Labels = None,
    per: Per = None,
    threshold: Threshold = None,
    photograph: Photo = None,
    library: Library = None,
    distance: Distance = "angle",
    no_report: NoReport = False,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    """Make maps with the spectra of an earlier run."""
    from dyesplit.cli.running import run
    from dyesplit.model.model import Model

    context.params["model"] = Model.load(model / "model.json" if model.is_dir() else model)
    return run(**context.params)


@app.command()
def cases(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="A folder of results, or its summary.")],
    by: Annotated[
        str | None,
        _option(
            _FIT, "PATTERN|TABLE", 'The case in a name, as "(.*)_" finds it, or a table of image and case.'
        ),
    ] = None,
    region_class: Annotated[
        str | None, _option(_FIT, "NAME", "Pool the regions of this class, not whole images.", "--class")
    ] = None,
    output: Annotated[
        Path | None, _option(_WRITE, "FILE", "By default cases.csv, among the results.", "--output", "-o")
    ] = None,
    overwrite: Annotated[bool, _option(_WRITE, "", "Replace an earlier table.", "--overwrite")] = False,
) -> int:
    """Pool a run's measures into one table with a row for each case."""
    from dyesplit.cli.cases import write_cases

    return write_cases(results, by, region_class, output, overwrite=overwrite)


@app.command()
def normalize(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Tiles, slides, or folders of them.")],
    target: Annotated[
        Path, _option(_FIT, "IMAGE", "The image to match, or an earlier run's normalizer.json.")
    ],
    dyes: Annotated[
        list[str] | None, _option(_FIT, "NAMES", 'The stains, such as "H&E"; by default found in the target.')
    ] = None,
    per_folder: Annotated[
        bool,
        _option(_FIT, "", "Each folder holds tiles of one slide: give them one mapping.", "--per-folder"),
    ] = False,
    output: Annotated[
        Path, _option(_WRITE, "DIR", "Where results go; by default dyesplit-normalized.", "--output", "-o")
    ] = Path("dyesplit-normalized"),
    lossless: Annotated[
        bool, _option(_WRITE, "", "Compress slides with Deflate, not JPEG.", "--lossless")
    ] = False,
    overwrite: Annotated[
        bool, _option(_WRITE, "", "Replace these images' earlier results.", "--overwrite")
    ] = False,
) -> int:
    """Bring stained tiles and slides to the colours of a target."""
    from dyesplit.cli.normalize import run_normalize

    switches = {"per_folder": per_folder, "lossless": lossless, "overwrite": overwrite}
    return run_normalize(images, target, output, dyes, **switches)


@app.command()
def info(images: Images) -> int:
    """Show what a file holds: its images, axes, bands and pixel size."""
    from dyesplit.cli.info import show_files

    return show_files(images)
