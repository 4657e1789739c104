import pytest

from dyesplit import simulate


@pytest.fixture(scope="session")
def scenes():
    return {
        "animal": simulate.animal(size=160),
        "cells": simulate.cells(size=160, bands=10),
        "cube": simulate.slide(size=160, bands=15),
        "rgb": simulate.rgb_slide(size=160),
    }


@pytest.fixture(params=["animal", "cells", "cube", "rgb"])
def scene(request, scenes):
    return scenes[request.param]
