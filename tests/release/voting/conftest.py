import sys

import pytest

from support.release.demo import built, candidate, demo, fresh_demo, keys, manager, signed_demo  # noqa: F401
from support.release.indexes import HOST, Relay, pypiserver, serving


@pytest.fixture
def index(tmp_path):
    """A real pypiserver with a password, behind a relay that a test can make fail."""
    with pypiserver(tmp_path / "index") as url, Relay(url, tmp_path / "index/packages") as relay:
        yield relay


@pytest.fixture
def hosted(tmp_path, candidate):  # noqa: F811
    """A web server for the candidate, behind such a relay."""
    command = [sys.executable, "-m", "http.server", "--bind", HOST, "--directory", candidate]
    with serving(command, tmp_path) as url, Relay(url, candidate) as relay:
        yield relay
