import os
from pathlib import Path

import pytest
from hypothesis import settings

# No deadline: the first example may compile a kernel.
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real images, which is not part of the project."""
    folder = os.environ.get("DYESPLIT_DATA")
    if not folder:
        pytest.skip("set DYESPLIT_DATA to run the tests on real images")
    return Path(folder)
