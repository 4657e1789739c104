"""Repeat the two papers' experiments, and write their tables and figures to benchmarks/out."""

from __future__ import annotations

import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

BENCHMARKS = Path(__file__).resolve().parents[1]
RUNS, QUICK_RUNS = 20, 2


def main() -> None:
    sys.path[0] = str(BENCHMARKS)  # for this package and the modules beside it
    from harness import command_line, show
    from papers import begelman, qin

    first = qin.sparsity, qin.autofluorescence, qin.starts, qin.animals
    second = begelman.densities, begelman.cubes, begelman.scales, begelman.colour
    parser = command_line(__doc__, [*first, *second])
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_RUNS} runs of each, not {RUNS}")
    options = parser.parse_args()
    if options.quick and options.update:
        parser.error("the docs hold the full runs; leave out --quick or --update")

    out = BENCHMARKS / "out"
    out.mkdir(exist_ok=True)
    for experiment in options.sections:
        name = experiment.__name__
        with threadpool_limits(1):  # idle BLAS threads spin, and would count as CPU time
            table, figure = experiment(QUICK_RUNS if options.quick else RUNS)
        show(name, table, "papers.md", update=options.update)
        (out / f"{name}.md").write_text(table + "\n", encoding="utf-8")
        if figure:
            figure.savefig(out / f"{name}.png")


if __name__ == "__main__":
    main()
