"""The exceptions that callers are meant to catch."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and the remedy."""


class Cancelled(Exception):
    """Raise this from a progress callback to stop the work."""
