import pytest

from support.release.demo import built, candidate, demo, fresh_demo, keys, manager, signed_demo  # noqa: F401
from support.release.engines import StubEngines
from support.release.mails import count_at


def pytest_itemcollected(item):
    """The demo project needs a signing key and the build toolchain."""
    if "fresh_demo" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture
def containers(tmp_path, monkeypatch):
    return StubEngines(tmp_path / "containers", monkeypatch)


@pytest.fixture
def tally(tmp_path):
    """Counts the mails that it is given."""

    def run(*mails, **options):
        path = tmp_path / "thread.mbox"
        path.write_bytes(b"".join(mails))
        return count_at(path, **options)

    return run
