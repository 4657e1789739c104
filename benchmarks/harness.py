"""What every benchmark shares: its command line, timing, and tables that go into the docs."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
SLOW = 1.0  # seconds, beside which a first call's imports are small
# With DYESPLIT_CPU_TIME set, times are the processor's, which other work on the machine hardly changes.
IS_CPU_TIME = bool(os.environ.get("DYESPLIT_CPU_TIME"))
CLOCK = time.process_time if IS_CPU_TIME else time.perf_counter


def command_line(description: str, sections: Sequence[Callable[..., object]] = ()) -> argparse.ArgumentParser:
    """A parser with --update and, if there are sections, the names of those to run."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--update", action="store_true", help="also replace the tables in docs/")
    named = {section.__name__: section for section in sections}

    def section(name: str) -> Callable[..., object]:
        if name not in named:
            raise argparse.ArgumentTypeError(f"there is no {name!r}; choose from {', '.join(named)}")
        return named[name]

    if sections:
        usage = f"any of {', '.join(named)}; by default all"
        parser.add_argument("sections", nargs="*", type=section, default=sections, help=usage)
    return parser


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def show(name: str, text: str, page: str, *, update: bool) -> None:
    """Print a table, and on update put it between `<!-- name -->` and `<!-- end -->` in a docs page."""
    print(f"{name}\n\n{text}\n", flush=True)
    if update:
        marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        new, places = marked.subn(lambda _: f"\n{text}\n\n", (DOCS / page).read_text("utf-8"), count=1)
        if places:
            (DOCS / page).write_text(new, "utf-8")
        else:
            print(f"docs/{page} has no place for {name}, and is as it was.\n")


def milliseconds(time: float) -> str:
    return f"{1000 * time:.{0 if time >= 0.01 else 1}f}"


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The best of some calls after one that warms up."""
    job()
    return min(timeit.repeat(job, timer=CLOCK, number=1, repeat=repeats))


def peer_seconds(job: Callable[[], object]) -> float:
    """As `seconds`, but a slow job runs only once. Not for jobs that may compile a kernel."""
    first = timeit.timeit(job, timer=CLOCK, number=1)
    return first if first > SLOW else min(timeit.repeat(job, timer=CLOCK, number=1, repeat=3))


def in_new_process(*arguments: object, **environment: str) -> tuple[float, float]:
    """Seconds and peak megabytes of Python run with these arguments."""
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    taken = usage.ru_utime + usage.ru_stime if IS_CPU_TIME else time.perf_counter() - start
    return taken, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
