"""Why a pixel's maps may not be a measurement."""

from enum import IntFlag


class Flag(IntFlag):
    """The bits of a result's `flags`; a sound pixel has none."""

    SATURATED = 1
    NOT_FINITE = 2
    OUTSIDE = 4
    HOT = 8
    MASKED = 16
