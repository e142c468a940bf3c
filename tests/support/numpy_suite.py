"""A pytest plugin that runs NumPy's own tests under `tn.install()`."""

import pytest
from numpy._core.multiarray import get_handler_name

import tenure as tn

# It asserts that a new thread has the default allocator, which is what install() changes.
ASSERT_THE_DEFAULT = {"test_mem_policy.test_thread_locality"}


def pytest_configure():
    tn.install()


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(
            pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
        )
        if f"{item.path.stem}.{item.name}" in ASSERT_THE_DEFAULT:
            item.add_marker(pytest.mark.xfail(strict=True, reason="asserts the default handler"))


@pytest.fixture(autouse=True)
def _served_by_tenure():
    """If one test restored NumPy's allocator, the tests after it would prove nothing."""
    assert get_handler_name() == "tenure"
