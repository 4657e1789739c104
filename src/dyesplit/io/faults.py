"""How a reader's failure reaches the user."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dyesplit.errors import InputError


def damaged(cause: str) -> InputError:
    return InputError(f"truncated or corrupt ({cause}); copy or export it again")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while reading a file into one line that begins with its path."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # Decoders raise every type of exception on damaged bytes.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            cause = "not found; check the path" if error.errno == errno.ENOENT else error.strerror
            raise InputError(f"{error.filename or path}: {cause}") from error
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"{path}: {damaged(cause)}") from error
