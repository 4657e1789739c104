"""Repeat the two papers' experiments, and write their tables and figures to benchmarks/out."""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

BENCHMARKS = Path(__file__).resolve().parents[1]
PAGE = BENCHMARKS.parent / "docs" / "papers.md"
RUNS, QUICK_RUNS = 20, 2


def main() -> None:
    sys.path[0] = str(BENCHMARKS)  # for peers.py and this package
    from papers import begelman, qin

    every = (
        qin.sparsity,
        qin.autofluorescence,
        qin.starts,
        qin.animals,
        begelman.densities,
        begelman.cubes,
        begelman.colour,
    )
    experiments = {experiment.__name__: experiment for experiment in every}
    parser = argparse.ArgumentParser(prog="python benchmarks/papers", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(experiments)}; by default all")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--quick", action="store_true", help=f"{QUICK_RUNS} runs of each, not {RUNS}")
    length.add_argument(
        "--update-docs", action="store_true", help="also replace the tables in docs/papers.md"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(experiments):
        parser.error(f"there is no experiment {min(unknown)!r}; choose from {', '.join(experiments)}")

    out = BENCHMARKS / "out"
    out.mkdir(exist_ok=True)
    for name in options.names or experiments:
        start = time.process_time()
        with threadpool_limits(1):  # idle BLAS threads spin, and would count as CPU time
            table, figure = experiments[name](QUICK_RUNS if options.quick else RUNS)
        print(f"{name} ({time.process_time() - start:.0f} s of CPU)\n\n{table}\n", flush=True)
        (out / f"{name}.md").write_text(table + "\n", encoding="utf-8")
        if figure:
            figure.savefig(out / f"{name}.png")
        if options.update_docs:
            marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
            PAGE.write_text(marked.sub(f"\n{table}\n\n", PAGE.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
