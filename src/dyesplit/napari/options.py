"""The command's options in the widget. Their types, help and meaning are read from the command itself."""

from __future__ import annotations

import re
from dataclasses import dataclass
from inspect import signature
from typing import Literal, get_args, get_type_hints

from dyesplit.cli import commands
from dyesplit.maps import SOLVERS
from dyesplit.methods import METHODS
from dyesplit.modality import MODALITIES

Section = Literal["first", "more", "measures"]
LayerKind = Literal["image", "regions"]

_ANNOTATIONS = get_type_hints(commands.separate, include_extras=True)
_FLAG_IN_BRACKETS = re.compile(r" \((?:\w+, )?--(?:[^()]|\([^()]*\))*\)")


@dataclass(frozen=True)
class Option:
    """Where the widget has a parameter of the command, and what it may take besides text."""

    name: str
    label: str
    section: Section
    example: str = ""  # shown while the field is empty
    layers: LayerKind | None = None  # that can stand in for a file
    choices: tuple[str, ...] = ()

    @property
    def help(self) -> str:
        return str(get_args(_ANNOTATIONS[self.name])[1].help).removesuffix(" Repeat it.")

    @property
    def is_flag(self) -> bool:
        return get_args(_ANNOTATIONS[self.name])[0] is bool

    @property
    def is_repeated(self) -> bool:
        return bool(get_args(_ANNOTATIONS[self.name])[0] == list[str] | None)

    @property
    def takes_file(self) -> bool:
        return bool(re.search("FILE|TABLE|IMAGE", get_args(_ANNOTATIONS[self.name])[1].metavar))

    @property
    def is_for_apply(self) -> bool:
        return self.name in signature(commands.apply).parameters

    def suits(self, modality: str) -> bool:
        """The help of an option that is for one modality opens with its name."""
        opening = self.help.partition(":")[0].lower()
        return opening == modality or opening not in MODALITIES


OFFERED = (
    Option("dyes", "Dyes", "first", "optional: count or names"),
    Option("denoise", "Denoise the maps", "first"),
    Option("controls", "Controls", "more", "layer or file", layers="image"),
    Option("known", "Known spectra", "more", "a table"),
    Option("stains", "Fixed stains", "more", "H-DAB, or a QuPath file"),
    Option("offset", "Offset", "more", "found from the image", layers="image"),
    Option("white", "White", "more", "found from the image", layers="image"),
    Option("mask", "Mask", "more", "the whole image", layers="regions"),
    Option("bands", "Keep bands", "more", "all, or 0,1,6-9"),
    Option("wavelengths", "Wavelengths", "more", "the file's, or 420-720:10"),
    Option("method", "Method", "more", METHODS[0], choices=METHODS[1:]),
    Option("solver", "Solver", "more", "the method's choice", choices=tuple(SOLVERS)),
    Option("skip_glass", "Skip bare glass", "more"),
    Option("qupath_units", "QuPath's units", "more"),
    Option("exact_maps", "Save exact maps", "more"),
    Option("labels", "Regions", "measures", "the whole image", layers="regions"),
    Option("per", "Per", "measures", "all planes together, or t, z"),
    Option("threshold", "Threshold", "measures", "automatic, or DAPI=50"),
)

# The command's other parameters, each with what a viewer has in its place.
LEFT_OUT = {
    "images": "the Image menu, and Fit with",
    "each": "images are fitted apart unless they are ticked under Fit with",
    "series": "the reader makes a layer of each",
    "band_axis": "the Bands menu",
    "level": "the viewer picks the level that is in view",
    "region": "a Shapes layer as the mask",
    "output": "Save results asks for a folder",
    "overwrite": "saving always makes a new folder",
    "format": "the maps are saved as OME-TIFF",
    "no_maps": "Save measures",
    "no_report": "the report is always saved",
    "photograph": "a photograph can be opened as a layer",
    "library": "it only prints in the terminal",
    "distance": "it is for library",
    "scheduler": "a viewer works on its own computer",
}


def without_flags(message: str) -> str:
    """A message without the command's spelling of its options, such as "offset (--offset)"."""
    return _FLAG_IN_BRACKETS.sub("", message).removeprefix("--")
