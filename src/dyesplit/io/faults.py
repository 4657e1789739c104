"""How a reader's failure reaches the user."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dyesplit.errors import Cancelled, InputError


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while reading a file into one line that begins with its path."""
    try:
        yield
    except Cancelled:
        raise
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except (FileNotFoundError, PermissionError) as error:
        missing = error.filename or path
        raise InputError(f"{missing}: {error.strerror or 'not found'}; check the path") from error
    except Exception as error:  # Decoders raise every type of exception on damaged bytes.
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"{path}: truncated or corrupt ({cause}); copy or export it again") from error
