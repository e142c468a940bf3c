"""These tests build Tenure's own wheels, and take minutes: `nox -s wheels`."""

import os

import pytest

from support.release import commit, copy_checkout, release

os.environ["TENURE_RELEASE_ENGINE"] = "host"

TARGETS = ("cpu", "cu12", "cu13", "mkl", "tenure-release", "tenure-leaks")


@pytest.fixture(scope="session")
def targets():
    return TARGETS


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """Every wheel for this machine and this Python, from the host engine."""
    root = copy_checkout(tmp_path_factory.mktemp("first"))
    commit(root)
    release("build", *TARGETS, cwd=root).assert_ok()
    return root / "dist"


@pytest.fixture(scope="session")
def every_wheel(dist):
    """Those of the other platforms and ABIs too."""
    folder = dist / "every"
    release("build", *TARGETS, "--platform=all", "--dist", folder, cwd=dist.parent).assert_ok()
    return folder
