"""The layers of docs/architecture.md, and what each kind of use may import."""

import ast
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import dyesplit

PACKAGE = Path(dyesplit.__file__).parent
CORE = "core"  # every module at the top of the package that is not listed
LAYERS = [
    "__init__ __main__ cli napari",
    "run",
    "report",
    "simulate",
    f"{CORE} sampling",
    "io",
    "identify",
    "methods",
    "catalogue metrics",
    "maps",
    "physics",
    "errors kernels limits vocabulary",
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
EXCEPTIONS = {("result", "report")}  # a Result can show itself


def depth(part):
    return DEPTHS[part] if (PACKAGE / part).is_dir() else DEPTHS.get(part, DEPTHS[CORE])


def parts_imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (
                name[1] for name in names if name[0] == "dyesplit" and name[1:] not in ([], ["__version__"])
            )


def test_imports_point_only_down():
    imports = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), part)
        for path in PACKAGE.rglob("*.py")
        for part in parts_imported(path)
    }
    assert {(user, part) for user, part in imports if depth(part) < depth(user)} == EXCEPTIONS


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import dyesplit", {"numpy"}),
        (
            "import dyesplit, dyesplit.simulate as s; dyesplit.unmix(s.cells(size=64).image, 'fluorescence')",
            {"napari", "qtpy", "PySide6", "matplotlib", "typer", "skimage", "zarr", "distributed"},
        ),
    ],
    ids=["import", "unmix"],
)
def test_the_library_loads_only_what_it_uses(code, unwanted):
    probe = f"{code}; import sys; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())


def test_every_public_name_loads_and_is_documented():
    assert [name for name in dyesplit.__all__ if not getattr(dyesplit, name).__doc__] == []


def test_each_benchmark_table_is_in_the_docs_once():
    root = Path(__file__).parents[1]
    tables = re.findall(
        r"<!-- (\w+) -->\n(.*?)<!-- end -->",
        "".join(page.read_text("utf-8") for page in root.glob("docs/*.md")),
        re.DOTALL,
    )
    assert tables
    assert [name for name, text in tables if text.count("\n| --- |") != 1] == []


def test_the_version_is_the_installed_one():
    assert dyesplit.__version__ == version("dyesplit")
