"""Maps and flags from raw pixels, given the spectra."""

from dyesplit.maps.flags import Flag
from dyesplit.maps.solver import SOLVERS, MapSolver

__all__ = ["SOLVERS", "Flag", "MapSolver"]
