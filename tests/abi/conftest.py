import pytest

from abi.machine import count, cu, ok, on, simulator


@pytest.fixture
def gpus():
    """Two fresh devices, the first of them current. Releasing them destroys all that a test made,
    and ends a sticky error, provided that nothing else in the process has retained them."""
    assert count("contexts") == 0, "a GPU is in use: give tests/abi a pytest process of its own"
    ok(cu.cuInit(0))
    with on(1), on(0):
        yield
        simulator().tenure_simulator_fail_nth(0, 0)
