"""What was found, and whether to trust it, in plain words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

from dyesplit.catalogue import lookup
from dyesplit.report.charts import band_names
from dyesplit.report.pictures import FLAGS
from dyesplit.report.preview import Preview
from dyesplit.vocabulary import AUTOFLUORESCENCE

if TYPE_CHECKING:
    from dyesplit.model.result import Result

OPENINGS = re.compile(r"(a|band|how|in|its?|much|no|one|other|part|spectra|the|these|this|too|up) ")
# An option in brackets. A page gives whole commands instead.
_OPTION = re.compile(r' \(--(?:[a-z-]+|(?:control|dyes) .+?=(?:IMAGE|BAND)"?)\)')
MOST_NAMED = 8  # dyes in one sentence


@dataclass(frozen=True)
class Concern:
    """A reason for doubt, and the components that it is about."""

    reason: str
    names: tuple[str, ...] = ()
    is_about_all: bool = False

    @property
    def text(self) -> str:
        """The reason, after the names unless it is about all the dyes or opens with the only one."""
        if (
            self.is_about_all
            or not self.names
            or (len(self.names) == 1 and self.reason.startswith(self.names[0]))
        ):
            return sentence(_OPTION.sub("", self.reason))
        return sentence(f"{some_of(self.names)}: {_OPTION.sub('', self.reason)}")


@dataclass(frozen=True)
class Judgement:
    status: str
    found: str
    concerns: list[Concern]
    conclusion: str


def trust(result: Result, index: int) -> str:
    reliable = result.reliable[index]
    if not result.present[index]:
        return "perhaps absent" if reliable is False else "absent"
    return "unjudged" if reliable is None else "reliable" if reliable else "doubtful"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def some_of(names: Sequence[str]) -> str:
    """All of a few names, or the first of many."""
    return listed(names if len(names) <= MOST_NAMED else [*names[:3], f"{len(names) - 3} more"])


def sentence(text: str) -> str:
    """Give a capital and a full stop, but leave the case of a name like mCherry."""
    if OPENINGS.match(text):
        text = text[0].upper() + text[1:]
    return text if not text or text.endswith(".") else text + "."


def percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"


def judge(preview: Preview) -> Judgement:
    """Sum up the verdicts on this image's dyes, or without any, on its other components."""
    result, model, noun = preview.result, preview.model, preview.model.modality.dye_word
    dyes = [model.names[index] for index in preview.dyes]
    found = f"Found {counted(len(dyes), noun)}: {some_of(dyes)}" if dyes else f"Found no {noun}"
    others = ["autofluorescence"] * (AUTOFLUORESCENCE in compress(model.kinds, result.present))
    others += [counted(model.kinds.count("artifact"), "artifact")] * ("artifact" in model.kinds)
    found += f", {'as well as' if dyes else 'only'} {listed(others)}." if others else "."
    if absent := [model.names[index] for index in preview.absent]:
        found += f" Absent: {listed(absent)}."

    doubted: dict[str, list[str]] = {}
    rows = [index for index, kind in enumerate(model.kinds) if kind == "dye"] or range(len(model.kinds))
    for index in rows:
        if result.reliable[index] is False and model.kinds[index] != "artifact":
            for reason in result.verdicts[index].reason.split(". Also, "):
                doubted.setdefault(reason, []).append(model.names[index])
    concerns = [
        Concern(reason, tuple(names), 1 < len(names) == len(rows)) for reason, names in doubted.items()
    ]

    if concerns:
        return Judgement("doubtful", found, concerns, "")
    if not dyes and not absent:
        return Judgement("unjudged", found, [], f"If you expected one, give the {noun}s' number or names.")
    if any(result.reliable[index] is None for index in preview.dyes + preview.absent):
        return Judgement(
            "unjudged", found, [], "These spectra were not judged: check the maps and the residual."
        )
    if not dyes:
        return Judgement("reliable", found, [], "The image shows none of what was asked for.")
    return Judgement(
        "reliable", found, [], f"Every {noun}'s spectrum is well determined, and they fit this image."
    )


def about_component(result: Result, index: int) -> str:
    model, parts = result.model, [sentence(_OPTION.sub("", result.verdicts[index].reason))]
    if candidates := model.candidates[index]:
        named = lookup(model.names[index], model.modality)
        parts.append(f"By its spectrum it could {'also ' * bool(named)}be {listed(candidates, 'or')}.")
    return " ".join(parts)


def about_residual(preview: Preview) -> str:
    size = percent(preview.signal.unexplained)
    return (
        f"The residual is the image less all that was found. Its size is {size} of "
        f"the signal's; without the noise, {percent(preview.misfit)}. Grain is harmless, even where it "
        "follows bright parts. A smooth shape of its own points to a missing component."
    )


def left_out(preview: Preview) -> list[str]:
    model, names = preview.model, band_names(preview.model)
    bands = [
        f"Band {band}{'' if model.wavelengths is None else f' ({names[band]} nm)'}: {sentence(reason)}"
        for band, reason in sorted(model.excluded.items())
    ]
    pixels = [
        f"Pixels that are {FLAGS[flag][0]}: {percent(share)}." for flag, share in preview.flag_shares.items()
    ]
    return (bands or ["Every band was used."]) + (
        pixels or [f"Every pixel {'shown ' * bool(preview.extent)}could be measured."]
    )
