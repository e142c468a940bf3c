import pytest

from support.operations import fusing_small_arrays


@pytest.fixture
def in_miniature():
    with fusing_small_arrays():
        yield
