"""`rc --from`, on a project that has only a setup.py, and `init`, which gives it its settings."""

import io
import shutil
import tarfile
from pathlib import Path

import pytest

from support.release import commit, edit, git, one, read_json, release
from support.release.wheels import pack
from tenure_release.candidate.prebuilt import read_wheelhouse
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.evidence.results import CellResult, MatrixEvidence, save_evidence
from tenure_release.pipeline.wheels import require_audit
from tenure_release.rehearsal.vote import write_roster
from tenure_release.settings.policy import Policy, VoteRules, load_policy
from tenure_release.settings.project import load_project
from tenure_release.system.files import digest

SOURCE = {
    "setup.py": "import setuptools\nsetuptools.setup(name='Thing', version='1.0')\n",
    "thing/__init__.py": "ANSWER = 42\n",
}
CODE = {"thing/__init__.py": SOURCE["thing/__init__.py"]}
PYTHONS = ("py3-none", "py2-none")


def pack_sdist(folder, files=SOURCE, version="1.0"):
    info = {"PKG-INFO": f"Metadata-Version: 2.1\nName: Thing\nVersion: {version}\n"}
    with tarfile.open(folder / f"Thing-{version}.tar.gz", "w:gz") as archive:
        for name, text in (files | info).items():
            member = tarfile.TarInfo(f"Thing-{version}/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


@pytest.fixture
def source(tmp_path):
    for name, text in SOURCE.items():
        (tmp_path / "thing" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "thing" / name).write_text(text)
    return tmp_path / "thing"


@pytest.fixture
def house(source):
    (folder := source / "wheelhouse").mkdir()
    pack_sdist(folder)
    for python in PYTHONS:
        pack(folder, CODE, tag="any", python=python)
    return folder


@pytest.fixture
def project(source, manager):
    (source / "release").mkdir()
    (source / "release/KEYS").write_text(manager[0].export(manager[1]))
    write_roster(source / "release/voters.toml", VoteRules())
    commit(source)
    return source


@pytest.fixture
def rc(project, house, manager):
    def run(*options, number=1):
        usual = ("--from", house, "--number", number, "--base-url", "https://example.org/")
        return release("rc", *usual, *options, cwd=project, GNUPGHOME=manager[0].home)

    return run


def contents(folder):
    return {path: path.is_dir() or digest(path) for path in folder.rglob("*")}


@pytest.mark.slow
def test_candidate_holds_the_given_files_and_claims_only_what_was_shown(project, house, rc):
    before = contents(house)
    git(project, "tag", "v1.0")  # as a build that a tag started would have
    assert "warning [" in rc("--no-matrix").assert_ok().stderr  # the sdist's name has a capital
    assert contents(house) == before

    candidate = project / "dist/rc/1.0-rc1"
    manifest = read_json(candidate / "manifest.json")
    given = {file.name: digest(file) for file in house.iterdir()}
    assert {
        each["file"]: manifest["files"][each["file"]] for each in manifest["distributions"]
    } == given
    assert (manifest["project"], manifest["matrix"]) == ("thing", False)
    assert not any(each["reproducible"] or each["tested_on"] for each in manifest["distributions"])
    assert load_policy(candidate / "policy.toml") == Policy()
    for page in (candidate / "index.html", one(project, "dist/rc/*.record/vote.md")):
        assert "made with --no-matrix" in page.read_text()

    # The next candidate follows the folder, though dist/ is neither ignored nor empty.
    one(house, "*py2*").unlink()
    rc("--no-matrix", number=2).assert_ok()
    assert "py3" in one(project, "dist/rc/1.0-rc2/*.whl").name


@pytest.mark.slow
@pytest.mark.parametrize("name", ["setup.py", "m4/build-to-host.m4"])
def test_sdist_that_is_not_the_commit_is_refused(project, house, rc, name):
    pack_sdist(house, SOURCE | {name: "something else\n"})
    rc("--no-matrix").assert_refused(1, name, "is not the source of commit")
    assert not git(project, "tag")


@pytest.mark.slow
def test_leaving_out_the_matrix_recalls_an_earlier_failure(house, rc):
    wheel = one(house, "*py3*")
    cell = CellResult("py3-none-any", "real", "failed", "1 of 2 tests failed")
    save_evidence(house, MatrixEvidence(wheel.name, digest(wheel), "", (), (cell,)))
    assert f"{wheel.name} failed the tests" in rc("--no-matrix").assert_ok().stderr


@pytest.mark.slow
def test_wheel_from_other_source_is_refused(house, rc):
    pack(house, {"thing/__init__.py": "ANSWER = 41\n"}, tag="any")
    run = rc("--no-matrix")
    run.assert_refused(1, "thing/__init__.py")
    assert "warning [" not in run.stderr.partition("the audit failed")[2]


def test_version_between_two_tags_stops_only_a_release_and_says_to_tag(source, house):
    pack_sdist(house, version="1.0+g1")
    wheel, sdist = pack(house, CODE, version="1.0+g1", tag="any"), one(house, "*g1.tar.gz")
    project = load_project(source, sdist)
    require_audit(project, [wheel], sdist, for_release=False)
    with pytest.raises(CheckFailed, match="local version") as refusal:
        require_audit(project, [wheel], sdist)
    assert "the release's tag" in refusal.value.tip


@pytest.mark.slow
def test_wheel_of_another_project_is_refused(house, rc):
    pack(house, CODE, name="other", tag="any")
    rc("--no-matrix").assert_refused(2, "does not release: other-1.0-py3-none-any.whl")


@pytest.mark.slow
def test_settings_that_git_ignores_are_refused(project, rc):
    (project / ".gitignore").write_text("policy.toml\n")
    git(project, "add", ".gitignore")
    git(project, "commit", "-m", "Ignore")
    (project / "release/policy.toml").write_text("[vote]\nquorum = 1\n")
    rc("--no-matrix").assert_refused(2, "release/policy.toml is not in the commit")


def copy_as(house, pattern, name):
    (house / name).parent.mkdir(exist_ok=True)
    return Path(shutil.copyfile(one(house, pattern), house / name))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda at: copy_as(at, "*py3*", "thing-1.1-py3-none-any.whl"), "1.1: thing-1.1-py3"),
        (lambda at: copy_as(at, "*.gz", "thing-0.9.tar.gz"), "several versions"),
        (lambda at: copy_as(at, "*.gz", "other-1.0.tar.gz"), "several sdists"),
        (lambda at: copy_as(at, "*py2*", "job/thing-1.0-py3-none-any.whl"), "different contents"),
        (lambda at: copy_as(at, "*py3*", "thing-1.0-py3-none-win32.whl"), "different names"),
        (lambda at: copy_as(at, "*py3*", "wheels-macos.zip"), "wheels-macos.zip"),
        (lambda at: copy_as(at, "*py3*", "thing.whl"), "not named as a wheel"),
        (lambda at: one(at, "*.gz").unlink(), "no sdist"),
        (lambda at: [each.unlink() for each in at.glob("*.whl")], "no wheel"),
        (shutil.rmtree, "not a folder"),
    ],
)
def test_folder_that_is_not_one_release_is_refused(house, tmp_path, change, expected):
    change(house)
    with pytest.raises(BadInput, match=expected):
        read_wheelhouse(house, tmp_path / "dist")


def test_subfolders_count_and_other_files_do_not(house, tmp_path):
    copy_as(house, "*.gz", "sdist-job/Thing-1.0.tar.gz")
    copy_as(house, "*py2*", "._thing-1.0-py3-none-any.whl")
    (house / "README").touch()
    one(house, "*py2*").rename(house / "sdist-job/thing-1.0-py2-none-any.whl")
    found = read_wheelhouse(house, tmp_path / "dist")
    assert sorted(each.name for each in found.wheels) == sorted(
        f"thing-1.0-{python}-any.whl" for python in PYTHONS
    )


@pytest.mark.parametrize(
    ("folder", "out"), [("d", "d"), ("d", "d/out"), ("d/prebuilt/1.0", "d"), ("d/rc", "d")]
)
def test_candidate_is_never_made_where_it_would_change_the_folder(tmp_path, folder, out):
    (tmp_path / folder).mkdir(parents=True)
    with pytest.raises(BadInput, match="--from only reads"):
        read_wheelhouse(tmp_path / folder, tmp_path / out)


@pytest.mark.slow
def test_init_writes_what_is_missing_and_never_overwrites(source):
    first = release("init", cwd=source).assert_ok().stdout
    assert "holds no public key" in first
    assert "0 binding voters" in first
    assert load_policy(source / "release/policy.toml") == Policy()

    edit(source / "release/policy.toml", "quorum = 3", "quorum = 2")
    before = contents(source)
    (source / "release/KEYS").unlink()
    second = release("init", cwd=source).assert_ok().stdout
    assert "wrote release/KEYS\nkept release/voters.toml" in second
    assert "the quorum is 2" in second
    assert contents(source) == before


@pytest.mark.slow
def test_every_setting_that_the_policy_offers_can_be_turned_on(source):
    release("init", cwd=source).assert_ok()
    policy = source / "release/policy.toml"
    lines = policy.read_text().splitlines()
    policy.write_text(
        "\n".join(each.removeprefix("# ") if " = " in each else each for each in lines)
    )
    loaded = load_policy(policy)
    assert all([loaded.keys_url, loaded.git_url, loaded.licences, loaded.tests.known_leaks])


@pytest.mark.slow
def test_rc_names_every_missing_setting_at_once(source):
    commit(source)
    run = release("rc", "--number", 1, "--base-url", "https://example.org/", cwd=source)
    run.assert_refused(2, "no release/KEYS", "no release/voters.toml", "tenure-release init")
