"""Images whose true spectra and maps are known, for the demo, tests and benchmarks."""

from dyesplit.simulate.brightfield import rgb_slide, slide
from dyesplit.simulate.fluorescence import animal, cells, phantom
from dyesplit.simulate.scene import Scene, Score, score

__all__ = ["Scene", "Score", "animal", "cells", "phantom", "rgb_slide", "score", "slide"]
