"""The dyesplit command. Numerical libraries load only once a command has work to do."""

from __future__ import annotations

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from dyesplit.cli.commands import app
from dyesplit.cli.stack import with_deep_stack

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Whatever goes wrong is one line on stderr."""
    arguments = sys.argv[1:] if arguments is None else arguments
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out takes 0.4 s
    gc.set_threshold(10_000, 10, 1000)  # and doing so again and again while they load, 0.3 s
    debugging = bool(os.environ.get("DYESPLIT_DEBUG"))
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    logging.disable(logging.NOTSET if debugging else logging.CRITICAL)  # readers log what they then raise
    try:
        with warnings.catch_warnings(action="default" if debugging else "ignore"):
            run = partial(app, list(arguments) or ["--help"], prog_name="dyesplit", standalone_mode=False)
            status = with_deep_stack(run) or 0
    except Exception as error:
        if debugging:
            raise
        return _refuse(error)
    finally:
        logging.disable(logging.NOTSET)
        signal.signal(signal.SIGTERM, on_terminate)
    if status == INTERRUPTED:
        print("dyesplit: interrupted; run the same command again to continue", file=sys.stderr)
    return int(status)


def _refuse(error: Exception) -> int:
    if hasattr(error, "format_message"):  # a usage error, whose class differs between Typer's versions
        print(f"dyesplit: {' '.join(error.format_message().split())} (see --help)", file=sys.stderr)
        return 2
    from dyesplit.run.jobs import one_line

    print(f"dyesplit: {one_line(error)}", file=sys.stderr)
    return 1
