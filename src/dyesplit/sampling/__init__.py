"""A bounded sample of images of any size, to learn spectra from."""

from dyesplit.sampling.drawing import draw, whole
from dyesplit.sampling.pooling import pool

__all__ = ["draw", "pool", "whole"]
