"""What the call to vote says."""

import dataclasses
import email
import email.policy
import importlib.metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.release import mails
from support.release.calls import manifest_of, wheel
from tenure_release.candidate.call import Call
from tenure_release.candidate.manifest import Manifest
from tenure_release.errors import BadInput
from tenure_release.evidence.records import read_record
from tenure_release.settings.policy import Policy, load_policy
from tenure_release.system.files import digest

RELEASED = Path(__file__).parents[1] / "released/v1/1.0-rc1"
URL = "https://example.org/rc1/"
TOOL = "git+https://example.org/tenure.git@v1#subdirectory=release"


def text_of(folder, manifest, **policy):
    draft = Call(folder, manifest, "F" * 40, Policy(**policy)).draft(mails.START)
    return email.message_from_bytes(draft.as_mail(), policy=email.policy.default).get_content()


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Returns the call for some wheels that were built elsewhere, and not tested."""

    def write(*wheels, gaps=("the tests",), **policy):
        monkeypatch.setattr("tenure_release.candidate.call.untested", lambda *_: list(gaps))
        manifest = manifest_of(tmp_path, URL, *(wheels or [wheel(tmp_path)]))
        return text_of(tmp_path, manifest, **policy)

    return write


def test_call_for_a_hundred_wheels_is_as_short_as_for_one(tmp_path, call):
    wheels = [wheel(tmp_path, python=f"py3{minor}-none") for minor in range(100)]
    assert call(*wheels).replace("100 wheels", "1 wheel") == call()


def test_long_list_of_gaps_says_where_it_goes_on(call):
    text = call(gaps=[f"gap {n}" for n in range(100)])
    assert f"  gap 10\n  and 89 more, which are listed in {URL}index.html\n\n" in text


def test_call_promises_only_what_the_manifest_claims(call):
    text = call(tool_url=TOOL)
    assert "which also audits the wheels as far as" in text
    assert "\n  python3 -m venv --clear verifier\n" in text

    text = text_of(RELEASED, read_record(RELEASED / "manifest.json", Manifest), tool_url=TOOL)
    assert "audits the wheels, rebuilds them and tests them" in " ".join(text.split())
    assert "\n  python3.11 -m venv --clear verifier || python3 -m venv" in text


@pytest.mark.parametrize(
    ("tag", "shown"),
    [("any", [True, True]), ("win_amd64", [False, True]), ("macosx_11_0_arm64", [True, False])],
)
def test_each_system_is_told_to_install_only_what_has_a_wheel_there(tmp_path, call, tag, shown):
    parts = call(wheel(tmp_path, tag=tag)).split("On Windows")
    assert ["try-thing" in part for part in parts] == shown


def test_plugin_is_installed_with_its_base_and_its_extra(tmp_path, call):
    needs = ('fast==1.0; extra == "gpu"', 'cupy; extra == "gpu"')
    base = wheel(tmp_path, "thing", "any", *needs, extra="gpu")
    text = call(base, wheel(tmp_path, "fast", kind="plugin", variant="gpu", extends="thing"))
    assert "index.html thing==1.0\n" in text
    assert "index.html thing==1.0 fast==1.0 &&\n    try-gpu/bin/pip install 'thing[gpu]==1" in text
    assert "if ($?) { .\\try-gpu\\Scripts\\pip install 'thing[gpu]==1.0' fast==1.0 }" in text


def test_clone_is_at_the_candidates_commit(call):
    assert "clone the project and add --source CLONE" in call()
    text = call(git_url="https://example.org/thing.git")
    assert text.count(f"git -C source checkout --detach {'c' * 40}\n") == 2
    assert text.count(" --source source --report report.json\n") == 2


def test_tool_comes_from_an_index_only_if_the_release_managers_did(call, monkeypatch):
    def installed(origin):
        found = SimpleNamespace(version="7.0", read_text={"direct_url.json": origin}.get)
        monkeypatch.setattr(importlib.metadata, "distribution", lambda name: found)

    installed(None)
    assert "verifier/bin/pip install tenure-release==7.0\n" in call()
    assert f"verifier\\Scripts\\pip install '{TOOL}'\n" in call(tool_url=TOOL)
    installed('{"url": "file:///checkout"}')
    assert "You need gpg and tenure-release." in call()
    assert "verifier" not in call()


def test_candidates_own_tool_is_pinned_by_its_hash(tmp_path, call):
    tool = wheel(tmp_path, "tenure_release", kind="companion")
    text = call(wheel(tmp_path), dataclasses.replace(tool, name="tenure-release"), tool_url=TOOL)
    assert f"pip install '{URL}{tool.file}#sha256={'ab' * 32}'\n" in text


@pytest.mark.parametrize(
    "line",
    [
        'tool-url = "--index-url=https://example.org/"',
        'tool-url = "git+https://me:secret@example.org/a.git"',
        'git-url = "https://me:secret@example.org/a.git"',
        'git-url = "--upload-pack=x"',
    ],
)
def test_url_with_a_password_or_an_option_is_refused(tmp_path, line):
    (tmp_path / "policy.toml").write_text(f"schema = 1\n{line}\n")
    with pytest.raises(BadInput, match=line.split()[0]) as caught:
        load_policy(tmp_path / "policy.toml")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("prefix", ["> ", ""])
def test_tally_finds_the_call_and_counts_nothing_that_is_quoted_from_it(
    tmp_path, call, tally, prefix
):
    text = call(wheel(tmp_path, "thing", "any", "other"), git_url=URL, tool_url=TOOL, keys_url=URL)
    quoted = "".join(prefix + line for line in text.splitlines(keepends=True))
    heading = "On Monday, Voter 1 wrote:" if prefix else "-----Original Message-----"
    replies = mails.replies(*(f"{top}\n\n{heading}\n{quoted}" for top in ("+1", "+1", "Thanks")))
    sha256 = digest(tmp_path / "manifest.json")
    result = tally(mails.call(body=text), replies, manifest_sha256=sha256)
    assert (mails.votes(result), mails.listed(result)) == ({"voter1": 1, "voter2": 1}, [])
