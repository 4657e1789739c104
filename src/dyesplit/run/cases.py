"""From a table with rows for each image to one with a row for each case."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dyesplit.errors import InputError
from dyesplit.io.faults import decoding, naming
from dyesplit.io.formats import BY_SUFFIX
from dyesplit.io.images import image_name
from dyesplit.io.table import read_text
from dyesplit.io.write.tables import as_typed
from dyesplit.measure.tally import REPEATED
from dyesplit.run.folder import SUMMARY

_TEXT = ("image", "component", "region_class", "status", "kind", "units")
_NUMBERS = ("region", "total", "pixels", "area_pixels", "area_um2", "measures_version")
_OF_STAINS = ("tissue_pixels", "stained_pixels", "h_score")
_REPEATED = tuple(f"repeated_{name}" for name in REPEATED)
_COLUMNS = {*_TEXT, *_NUMBERS, *_OF_STAINS, *_REPEATED, "reliable"}


def measures_by_case(measures: Any, cases: Any = None, *, region_class: str | None = None) -> pd.DataFrame:
    """A row for each case, in which its images are pooled as if they were one.

    Parameters
    ----------
    measures : path or pandas.DataFrame
        A folder of results, its summary.csv, or rows from `Result.measure`.
    cases : str, path or mapping, optional
        Which images are one case: a regular expression whose first group, or whole match, in an image's
        name is its case; or a table with the columns image and case; or a mapping of these. By default each
        image is a case.
    region_class : str, optional
        Pool the regions of this class, and not the whole images. A pixel that several hold counts once.

    Returns
    -------
    pandas.DataFrame
        With `case`, `images`, `failed_images`, `doubtful_images`, and columns for each dye, such as
        `DAB_positive_share`. docs/measures.md defines them.

    Raises
    ------
    InputError
        If an image has no case, or the rows are not all measured in one way.

    Examples
    --------
    >>> import pandas as pd
    >>> from dyesplit import Model, simulate
    >>> from dyesplit.run import measures_by_case
    >>> model, field = Model.from_stains("H&E"), simulate.rgb_slide(size=64).image
    >>> rows = pd.concat(model.apply(field.rename(name)).measure() for name in ["p1_a", "p1_b", "p2_a"])
    >>> measures_by_case(rows, "(.*)_")[["case", "images"]].values.tolist()
    [['p1', 2], ['p2', 1]]
    """
    table = _checked(measures if isinstance(measures, pd.DataFrame) else _read_summary(Path(measures)))
    table["case"] = table["image"].map(_cases_of(list(table["image"].unique()), cases))
    is_pooled = table["region"].isna()
    if region_class is not None:
        is_pooled = table["region_class"].fillna("").astype(str).str.casefold() == region_class.casefold()
        if not is_pooled.any():
            classes = ", ".join(map(str, table["region_class"].dropna().unique())) or "none"
            raise InputError(f"no region has the class {region_class!r}; the classes are: {classes}")
    table["is_pooled"] = is_pooled & table["kind"].eq("dye")
    return pd.DataFrame([{"case": case, **_pooled(rows)} for case, rows in table.groupby("case", sort=False)])


def _read_summary(path: Path) -> pd.DataFrame:
    path = path / SUMMARY if path.is_dir() else path
    with naming(path), decoding(ValueError):
        text: Any = dict.fromkeys(_TEXT, str)
        table = pd.read_csv(
            path, usecols=_COLUMNS.__contains__, dtype=text, keep_default_na=False, na_values=""
        )
    for name in set(_TEXT) & set(table):
        table[name] = table[name].map(as_typed, na_action="ignore")
    return table


def _checked(table: pd.DataFrame) -> pd.DataFrame:
    is_old = table["measures_version"].eq(1).any() if "measures_version" in table else "area_pixels" in table
    if is_old:
        raise InputError("some images were measured by dyesplit 0.1.0; apply the model into a new folder")
    if missing := _COLUMNS - set(table):
        raise InputError(f"the measures have no column {min(missing)}; give a summary.csv of this version")
    if table["units"].nunique() > 1:
        raise InputError(f"the measures are in {' and '.join(table['units'].dropna().unique())}; use one")
    if table["image"].isna().any():
        raise InputError("some rows have no image's name; fill in the column image")
    return table.reset_index(drop=True).astype(dict.fromkeys([*_NUMBERS, *_OF_STAINS, *_REPEATED], float))


def _cases_of(images: list[str], cases: Any) -> dict[str, str]:
    if cases is None:
        return {image: image for image in images}
    if isinstance(cases, PathLike) or (
        isinstance(cases, str) and re.search(r"(?i)\w\.(csv|tsv|txt)$", cases)
    ):
        cases = _read_cases(Path(cases))
    if isinstance(cases, Mapping):
        listed = {_key(str(name)): str(case) for name, case in cases.items()}
        found = {
            image: listed.get(_key(image)) or listed.get(_key(re.sub(r"-series\d+$", "", image)))
            for image in images
        }
    else:
        try:
            pattern = re.compile(cases)
        except (re.error, TypeError) as error:
            raise InputError(f"{cases!r} is no table or regular expression ({error}); try '(.*)_'") from error
        matches = {image: pattern.search(image) for image in images}
        found = {image: match and match[min(pattern.groups, 1)] for image, match in matches.items()}
    if lost := [image for image, case in found.items() if not case]:
        others = f" and {len(lost) - 1} more" if lost[1:] else ""
        raise InputError(f"no case was found for {lost[0]}{others}; check the table or the expression")
    return {image: str(case) for image, case in found.items()}


def _key(name: str) -> str:
    """An image's name, whether or not it is given with its file's ending."""
    return (image_name(Path(name)) if Path(name).suffix.lower() in BY_SUFFIX else name).casefold()


def _read_cases(path: Path) -> dict[str, str]:
    with naming(path):
        text = read_text(path)
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        rows = csv.DictReader(io.StringIO(text), delimiter=delimiter, restval="")
        rows.fieldnames = [name.strip().casefold() for name in rows.fieldnames or ()]
        if not {"image", "case"} <= set(rows.fieldnames):
            raise InputError("it needs a column called image and one called case; add a header row")
        cases: dict[str, str] = {}
        for image, case in ((row["image"].strip(), row["case"].strip()) for row in rows):
            if image and cases.setdefault(_key(image), case) != case:
                raise InputError(f"{image} is in two cases; list it once")
        return cases


def _summable(rows: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """The columns with this prefix, in a form that can be added up."""
    own = pd.DataFrame({name: rows[prefix + name] for name in REPEATED})
    return own.assign(graded=own["h_score"] * own["tissue_pixels"])


def _pooled(rows: pd.DataFrame) -> dict[str, Any]:
    """One case's columns. Images count by their area if all have a pixel size, and else by their pixels."""
    failed, rows = rows[rows["status"] != "done"], rows[rows["is_pooled"]]
    pixel_um2 = (rows["area_um2"] / rows["area_pixels"]).groupby(rows["image"]).transform("max")
    # Only an area shows the pixel size, so an image with no stain takes that of the others.
    has_size = pixel_um2.notna().any() and pixel_um2[rows["area_pixels"] > 0].notna().all()
    weights = pixel_um2.fillna(pixel_um2.mean()) if has_size else 1.0
    counts = (_summable(rows) - _summable(rows, "repeated_").fillna(0)).mul(weights, axis=0)
    columns: dict[str, Any] = {
        "images": rows["image"].nunique(),
        "failed_images": failed["image"].nunique(),
        "doubtful_images": rows.loc[rows["reliable"].eq(False), "image"].nunique(),
    }
    for name, own in counts.groupby(rows["component"], sort=False):
        sums, mm2 = own.sum(min_count=1), 1e-6 if has_size else np.nan
        share = sums["area_pixels"] / sums.where(sums > 0)
        if own["tissue_pixels"].notna().any():
            columns.setdefault("tissue_mm2", sums["tissue_pixels"] * mm2)
            columns |= {
                f"{name}_positive_share": share["tissue_pixels"],
                f"{name}_share_of_stained": share["stained_pixels"],
                f"{name}_h_score": sums["graded"] / (sums["tissue_pixels"] or np.nan),
            }
        columns[f"{name}_area_mm2"] = sums["area_pixels"] * mm2
        columns[f"{name}_mean"] = sums["total"] / (sums["pixels"] or np.nan)
    return columns
