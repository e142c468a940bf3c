"""A pytest plugin that runs NumPy's own tests under `tn.install()`, or with every large block
in a file."""

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tenure as tn

# It asserts that a new thread has the default allocator, which is what install() changes.
ASSERT_THE_DEFAULT = {"test_mem_policy.test_thread_locality"}


def pytest_addoption(parser):
    parser.addoption("--spilling", action="store_true", help="this runs under tenure run --memory")


def pytest_configure(config):
    if not config.option.spilling:
        tn.install()


def pytest_collection_modifyitems(config, items):
    for item in items:
        item.add_marker(
            pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
        )
        if f"{item.path.stem}.{item.name}" in ASSERT_THE_DEFAULT and not config.option.spilling:
            item.add_marker(pytest.mark.xfail(strict=True, reason="asserts the default handler"))


@pytest.fixture(autouse=True)
def _served_by_tenure(pytestconfig):
    """If one test restored NumPy's allocator, the tests after it would prove nothing."""
    if pytestconfig.option.spilling:
        assert tn.locate(np.empty(2**16, "u1")).place == "file"
    else:
        assert get_handler_name() == "tenure"
