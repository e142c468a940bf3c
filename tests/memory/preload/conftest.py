import functools

import pytest

from support.library import run_python
from support.malloc import preload, run_spilling


@pytest.fixture(params=["ram", "file"])
def run(request, tmp_path):
    """Runs code under the preloaded malloc, with the large blocks in RAM or in a file."""
    if request.param == "file":
        return functools.partial(run_spilling, folder=tmp_path)
    return functools.partial(run_python, **preload())
