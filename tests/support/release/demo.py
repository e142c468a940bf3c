"""Fixtures of the demo project, for the conftest.py of each suite that uses it."""

import os
import shutil

import pytest

from support.release import commit, copy_demo, release
from tenure_release.rehearsal.vote import write_roster
from tenure_release.settings.policy import load_policy
from tenure_release.system.gpg import private_keyring

# No test may find a real container engine, and pull an image.
os.environ["TENURE_RELEASE_ENGINE"] = "host"


@pytest.fixture(scope="session")
def manager():
    """The release manager's keyring, and the fingerprint of the key in it."""
    with private_keyring() as keyring:
        yield keyring, keyring.generate("Test manager <manager@example.org>")


@pytest.fixture(scope="session")
def fresh_demo(tmp_path_factory, manager):
    keyring, fingerprint = manager
    root = copy_demo(tmp_path_factory.mktemp("fresh") / "demo")
    (root / "release/KEYS").write_text("Words, then a key.\n\n" + keyring.export(fingerprint))
    write_roster(root / "release/voters.toml", load_policy(root / "release/policy.toml").vote)
    commit(root)
    return root


@pytest.fixture(scope="session")
def signed_demo(tmp_path_factory, fresh_demo, manager):
    root = shutil.copytree(fresh_demo, tmp_path_factory.mktemp("signed") / "demo")
    options = ("--number", 1, "--base-url", "https://example.org/rc/1.0-rc1")
    release("rc", *options, cwd=root, GNUPGHOME=manager[0].home).assert_ok()
    return root


@pytest.fixture
def demo(tmp_path, fresh_demo):
    """A committed project of this test's own, with nothing built."""
    return shutil.copytree(fresh_demo, tmp_path / "a demo")


@pytest.fixture
def built(tmp_path, signed_demo):
    """A project of this test's own, with tested wheels and rc1 in its dist/."""
    return shutil.copytree(signed_demo, tmp_path / "built")


@pytest.fixture
def candidate(built):
    return built / "dist/rc/1.0-rc1"


@pytest.fixture
def keys(built):
    return built / "release/KEYS"
