"""The command to try next, for each reason for doubt."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from dyesplit.modality import MODALITIES
from dyesplit.report.wording import Concern, listed
from dyesplit.vocabulary import AUTOFLUORESCENCE

if TYPE_CHECKING:
    from dyesplit.model.result import Result

_NEUTRAL = re.compile(r"(dye|stain) \d+( nm)?( \(\d+\))?")
_OF_ONE_MODALITY = ("--method", "--stains", "--qupath-units", "--skip-glass", "--exact-maps")


class Pattern(str):
    """A path with one asterisk, which is left for the shell to expand."""


@dataclass(frozen=True)
class Command:
    """A run, as it would be typed."""

    images: Sequence[str]
    options: Mapping[str, Sequence[str]]  # the values of each, such as --dyes; none for a flag
    output: str  # a folder that is free
    model: str = ""  # the path of the model that it applied, if any

    def typed(self, modality: str, *more: str) -> str:
        words = ["dyesplit", *(["apply", self.model] if self.model else [modality]), *self.images]
        for option, values in self.options.items():
            words += [word for each in values for word in (option, each)] or [option]
        words += more
        return subprocess.list2cmdline(words) if sys.platform == "win32" else " ".join(map(_quoted, words))


@dataclass(frozen=True)
class Remedy:
    """Another value for one keyword of `unmix`, in which capitals stand for what the user must supply."""

    keyword: str
    value: int | str | list[str] | dict[str, str]
    hint: str = ""
    drops: Sequence[str] = ("--method", "--stains")  # options that would rule it out


class Advice(NamedTuple):
    reasons: list[str]
    command: str
    hint: str


def advice_on(concerns: Sequence[Concern], result: Result, command: Command | None) -> list[Advice]:
    """Reasons that have the same remedy stand together. Without a `command`, the remedy is in Python."""
    advice: dict[str, Advice] = {}
    for concern in concerns:
        remedy, line, hint = _remedy(concern, result), "", ""
        if result.model.modality_doubt and result.model.modality_doubt in concern.reason:
            line = _as_other_modality(command, result.model.modality)
        elif remedy and command:
            line, hint = _typed(command, remedy, result.model.modality), remedy.hint
        elif remedy:
            keyword = f", {remedy.keyword}={remedy.value!r}" * (remedy.keyword != "each")
            line = f"dyesplit.unmix(image, {str(result.model.modality)!r}{keyword})"
            hint = f"{remedy.hint} Keep your other keywords."
        advice.setdefault(line, Advice([], line, hint)).reasons.append(concern.text)
    return list(advice.values())


def _remedy(concern: Concern, result: Result) -> Remedy | None:
    """The first thing that the reason suggests and an option can do. More or less light is not one."""
    model, reason = result.model, concern.reason
    modality, word = model.modality, model.modality.dye_word
    dyes = [name for name, kind in zip(model.names, model.kinds, strict=True) if kind == "dye"]
    names = [f"NAME{place}" if _NEUTRAL.fullmatch(name) else name for place, name in enumerate(dyes, 1)]
    is_unnamed = not set(names) & set(dyes)
    naming = f"Put the names of the {word}s that you used."

    if f"--{modality.baseline_option}" in reason:
        what = (
            "an image of blank glass, or its level" if modality.is_density else "a dark frame, or its level"
        )
        return Remedy(modality.baseline_option, "BLANK", f"BLANK is {what}.", drops=())
    if re.search("ask for them all|naming them all|may be missing", reason):
        if len(dyes) >= model.used.sum():  # no band is left for another
            return None
        more = [*names, f"NAME{len(names) + 1}"]
        optional = f" Leave out {more[-1]} if there is no other." * ("fixed spectra" in reason)
        return Remedy("n_dyes", len(more)) if is_unnamed else Remedy("dyes", more, naming + optional)
    if "images apart" in reason:
        return Remedy("each", True)
    if "fit again" in reason and is_unnamed:
        return Remedy("n_dyes", len(dyes))
    if "fit again" in reason:
        return Remedy("dyes", names, "" if names == dyes else naming)
    if re.search("=BAND", reason):
        hint = "Each BAND is the number of that dye's own band, from 0."
        return Remedy("dyes", {name: f"BAND{place}" for place, name in enumerate(names, 1)}, hint)
    if "only name the dye" in reason:
        return Remedy(
            "dyes", names, "" if names == dyes else naming, drops=("--known", "--control", "--method")
        )
    if re.search("name the dyes|--dyes|spelling", reason):
        return Remedy("dyes", names, naming)
    if "fewer dyes" in reason and len(dyes) > len(concern.names):
        kept = [name for name, dye in zip(names, dyes, strict=True) if dye not in concern.names]
        hint = f"This leaves out {listed(concern.names)}."
        return Remedy("dyes", kept, hint) if set(kept) <= set(dyes) else Remedy("n_dyes", len(kept), hint)
    if "control" in reason:
        stated = re.search('--control "?(.+?)=IMAGE', reason)
        unstated = AUTOFLUORESCENCE if "dye or autofluorescence" in reason else concern.names[0]
        name = stated[1] if stated and stated[1] != "NAME" else unstated
        what = "an unstained specimen" if name == AUTOFLUORESCENCE else f"{name} alone"
        return Remedy(
            "controls", {name: "CONTROL"}, f"CONTROL is an image of {what}, with the same settings."
        )
    return None


def _as_other_modality(command: Command | None, modality: str) -> str:
    other = next(name for name in MODALITIES if name != modality)
    if not command:
        return f"dyesplit.unmix(image, {other!r})"
    options = {option: values for option, values in command.options.items() if option not in _OF_ONE_MODALITY}
    return replace(command, options=options, model="").typed(other, "-o", command.output)


def _typed(command: Command, remedy: Remedy, modality: str) -> str:
    value, options = remedy.value, {k: v for k, v in command.options.items() if k not in remedy.drops}
    items = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
    text = ",".join(items) if isinstance(items, list) else str(items)
    if remedy.keyword == "controls":
        others = [each for each in options.get("--control", ()) if each.split("=")[0] != text.split("=")[0]]
        options["--control"] = [*others, text]
    else:
        options["--" + remedy.keyword.removeprefix("n_")] = [] if value is True else [text]
    model = "" if remedy.drops else command.model  # whatever drops options needs a new fit
    return replace(command, options=options, model=model).typed(modality, "-o", command.output)


def _quoted(word: str) -> str:
    parts = word.rsplit("*", 1) if isinstance(word, Pattern) else [word]
    return "*".join(part and shlex.quote(part) for part in parts)
