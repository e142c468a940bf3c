import pytest

from support.demo import built, candidate, demo, fresh_demo, keys, manager, signed_demo  # noqa: F401
from support.indexes import Relay, pypiserver


@pytest.fixture
def index(tmp_path):
    """A real pypiserver with a password, behind a relay that a test can make fail."""
    with pypiserver(tmp_path / "index") as url, Relay(url, tmp_path / "index/packages") as relay:
        yield relay
