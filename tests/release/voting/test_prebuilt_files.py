"""Publishing files from an old build backend, which were built elsewhere and never tested."""

import pytest

from support.release import commit, edit, release
from support.release.signing import sign_again
from support.release.voting import hold_vote, publish, voted
from support.release.wheelhouse import SOURCE, wheelhouse, write_files
from support.release.wheels import pack
from tenure_release.rehearsal.vote import write_roster
from tenure_release.settings.policy import VoteRules


@pytest.fixture
def candidate(tmp_path, manager):
    keyring, fingerprint = manager
    root = write_files(tmp_path / "thing", SOURCE | {"release/KEYS": keyring.export(fingerprint)})
    write_roster(root / "release/voters.toml", VoteRules())
    commit(root)
    house, info = tmp_path / "house", "Metadata-Version: 2.1\nName: Thing\nVersion: 1.0\n"
    wheelhouse(house, {"PKG-INFO": info}, tags=())
    for python in ("py2-none", "py3-none"):
        pack(
            house, {"thing/__init__.py": SOURCE["thing/__init__.py"]}, "Thing", "any", python=python
        )
    options = ("--from", house, "--no-matrix", "--number=1", "--base-url=https://example.org/")
    release("rc", *options, cwd=root, GNUPGHOME=keyring.home).assert_ok()
    return root / "dist/rc/1.0-rc1"


def test_names_that_pypi_refuses_go_to_another_index_but_are_not_sent_to_pypi(candidate, index):
    thread = hold_vote(candidate, voters=3)
    run = publish(candidate, f"{index.url}legacy/", thread=thread)
    run.assert_refused(1, "Thing-1.0-py3-none-any.whl does not start with the normalized name")
    assert not index.uploads

    run = publish(candidate, index.url, thread=thread).assert_ok()
    assert index.held() == voted(candidate)
    assert "made with --no-matrix" in run.stdout


def test_vote_by_a_roster_that_is_not_the_commits_uploads_nothing(candidate, index, manager):
    edit(candidate / "voters.toml", "voter-2@", "a-friend@")
    sign_again(candidate, manager)
    source = ("--source", candidate.parents[2])
    run = publish(candidate, index.url, *source, thread=hold_vote(candidate, voters=3))
    run.assert_refused(1, "voters.toml is not the one in the commit")
    assert not index.uploads
