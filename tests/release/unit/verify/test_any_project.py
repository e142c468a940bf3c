"""`verify` on a candidate of prebuilt wheels, whose sdist holds nothing of tenure-release's."""

import codecs
import io
import shutil
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.release import commit, edit, git, one, read_json, release
from support.release.signing import edit_distribution, sign_again
from support.release.wheelhouse import write_files
from support.release.wheels import pack
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.rehearsal.vote import write_roster
from tenure_release.settings.policy import VoteRules
from tenure_release.verify import VerifyOptions, verify
from tenure_release.verify.integrity import check_integrity

pytestmark = pytest.mark.slow

SDIST, WHEEL = "kiln-1.0.tar.gz", "kiln-1.0-py3-none-any.whl"
SOURCE = {
    "pyproject.toml": '[project]\nname = "kiln"\nversion = "1.0"\n\n'
    '[tool.cibuildwheel]\ntest-command = "python {project}/check.py"\n',
    "kiln/__init__.py": "",
}
METADATA = {"PKG-INFO": "Metadata-Version: 2.4\nName: kiln\nVersion: 1.0\n"}
CHECK = "import kiln, pathlib\nassert not pathlib.Path({!r}).exists()\n"


def write_sdist(folder, more=()):
    with tarfile.open(folder / SDIST, "w:gz") as archive:
        for name, text in (SOURCE | METADATA | dict(more)).items():
            member = tarfile.TarInfo(f"kiln-1.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


@pytest.fixture(scope="module")
def signed(tmp_path_factory, manager):
    """Its test is only in git, and fails while the file `broken` exists."""
    folder = tmp_path_factory.mktemp("kiln")
    root, wheelhouse, broken = folder / "kiln", folder / "wheelhouse", folder / "broken"
    files = {"check.py": CHECK.format(str(broken)), "release/KEYS": manager[0].export(manager[1])}
    write_files(root, SOURCE | files)
    write_roster(root / "release/voters.toml", VoteRules())
    commit(root)
    wheelhouse.mkdir()
    write_sdist(wheelhouse)
    for tag in "any", "win_amd64":
        pack(wheelhouse, {"kiln/__init__.py": ""}, "kiln", tag)
    options = ("--from", wheelhouse, "--number", 1, "--base-url", "https://example.org/rc1")
    release("rc", *options, cwd=root, GNUPGHOME=manager[0].home).assert_ok()
    return root, broken


@pytest.fixture
def kiln(signed, tmp_path):
    root = shutil.copytree(signed[0], tmp_path / "kiln")
    candidate, keys = root / "dist/rc/1.0-rc1", root / "release/KEYS"

    def check(**options):
        return verify(candidate, keys, VerifyOptions(**options))

    yield SimpleNamespace(root=root, candidate=candidate, keys=keys, check=check, broken=signed[1])
    signed[1].unlink(missing_ok=True)


def test_what_needs_a_clone_is_listed_without_one(kiln):
    result = kiln.check(rebuild=True, profile="quick")
    checked, not_checked = result.report.describe().split("Not checked:")
    assert (result.failure, "roster" in checked, "tests" in checked) == (None, False, False)
    for what in "the roster, which the sdist does not hold", "the policy, which", "those of commit":
        assert what in not_checked
    assert "does not claim that a rebuild gives the same bytes" in not_checked


def test_clone_confirms_the_source_and_the_rules_and_lends_its_tests(kiln, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", kiln.root, "bare.git")
    options = ("--keys", kiln.keys, "--source", "bare.git", "--report", "report.json")
    run = release("verify", kiln.candidate, *options, cwd=tmp_path).assert_ok()
    checked, not_checked = run.stdout.split("Not checked:")
    for what in "are the commit's", "2 files identical", "cell py3-none-any", "them: PKG-INFO":
        assert what in checked
    assert "cell py3-none-win_amd64" in not_checked
    assert "branch" not in not_checked
    allowed = read_json(tmp_path / "report.json")["allowed"]
    assert allowed == {"as packaging tools write them": ["PKG-INFO"]}


def test_files_that_only_the_sdist_has_fail_and_are_named(kiln, manager):
    write_sdist(kiln.candidate, {"m4/build-to-host.m4": "evil", "check.py": "evil"})
    sign_again(kiln.candidate, manager)
    run = release("verify", kiln.candidate, "--keys", kiln.keys, "--source", kiln.root)
    run.assert_refused(1, "build-to-host.m4 is not in the commit", "check.py differs")
    assert "Failed:\n- that the sdist's files are those of commit" in run.stdout
    assert "\n- check.py differs from the commit\n" in run.stdout


def test_only_the_commits_policy_can_call_a_file_generated(kiln, manager):
    policy = 'generated = ["m4/*"]\n'
    write_sdist(kiln.candidate, {"m4/made.m4": ""})
    for each in kiln.candidate / "policy.toml", kiln.root / "release/policy.toml":
        each.write_text(policy)
    sign_again(kiln.candidate, manager)
    with pytest.raises(CheckFailed, match=r"policy\.toml is not the one in the commit"):
        kiln.check(source=kiln.root).require_pass()

    old = git(kiln.root, "rev-parse", "HEAD").strip()
    on_windows = codecs.BOM_UTF8 + f"# Ours\n{policy}".replace("\n", "\r\n").encode()
    (kiln.root / "release/policy.toml").write_bytes(on_windows)
    git(kiln.root, "checkout", "-q", "--detach")
    git(kiln.root, "add", "release")
    git(kiln.root, "commit", "-qm", "Change")
    edit(kiln.candidate / "manifest.json", old, git(kiln.root, "rev-parse", "HEAD").strip())
    sign_again(kiln.candidate, manager)
    result = kiln.check(source=kiln.root)
    assert result.failure is None
    assert "patterns allow: m4/made.m4" in result.report.describe()
    assert "no branch of this clone has it" in result.report.describe()


def test_roster_that_is_not_the_commits_fails(kiln, manager):
    edit(kiln.candidate / "voters.toml", "voter-1@", "friend@")
    sign_again(kiln.candidate, manager)
    with pytest.raises(CheckFailed, match=r"voters\.toml is not the one in the commit"):
        kiln.check(source=kiln.root).require_pass()


def test_clone_without_the_commit_gives_no_verdict(kiln, tmp_path):
    git(tmp_path, "init", "-q", "empty")
    result = kiln.check(source=tmp_path / "empty")
    assert (result.report.failed, result.report.incomplete) == ([], True)
    assert "the audit of 2 wheels" in result.report.checked
    with pytest.raises(BadInput, match="does not have commit"):
        result.require_pass()


def test_failed_tests_are_a_finding_only_where_a_pass_is_claimed(kiln, manager):
    kiln.broken.touch()
    with pytest.raises(CheckFailed, match="the matrix failed"):
        kiln.check(source=kiln.root, profile="quick").require_pass()

    edit_distribution(kiln.candidate, WHEEL, tested_on=[])
    sign_again(kiln.candidate, manager)
    result = kiln.check(source=kiln.root, profile="quick")
    assert (result.failure, len(result.report.failed_unclaimed)) == (None, 1)
    assert "but tests failed here" in result.report.verdict
    assert "the tests on this machine" not in result.report.checked


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"reproducible": True}, "was built elsewhere"),
        ({"tested_on": ["Windows"]}, "no evidence shows that"),
        ({"name": "other"}, "is not other 1.0"),
    ],
)
def test_claim_without_evidence_fails(kiln, manager, claim, cause):
    edit_distribution(kiln.candidate, one(kiln.candidate, "*win_amd64.whl").name, **claim)
    sign_again(kiln.candidate, manager)
    with pytest.raises(CheckFailed, match=cause):
        kiln.check().require_pass()


def test_pass_on_one_system_is_no_evidence_for_another(kiln, manager):
    edit_distribution(kiln.candidate, WHEEL, tested_on=["CPython 3.9 on Windows arm64"])
    sign_again(kiln.candidate, manager)
    with pytest.raises(CheckFailed, match="on Windows arm64, and no evidence shows that"):
        kiln.check().require_pass()


def test_only_a_candidate_without_the_matrix_may_lack_its_evidence(kiln, manager):
    for file in kiln.candidate.glob("evidence/*.matrix.json"):
        file.unlink()
    edit_distribution(kiln.candidate, WHEEL, tested_on=[])
    sign_again(kiln.candidate, manager)
    with pytest.raises(CheckFailed, match="no matrix evidence"):
        kiln.check().require_pass()
    edit(kiln.candidate / "manifest.json", '"matrix": true', '"matrix": false')
    sign_again(kiln.candidate, manager)
    assert kiln.check(profile="quick").failure is None


def test_what_checkouts_and_file_managers_add_is_passed_over(kiln):
    for name in ".svn/wc.db", ".git", ".DS_Store", "evidence/Thumbs.db", f"._{WHEEL}":
        (kiln.candidate / name).parent.mkdir(exist_ok=True)
        (kiln.candidate / name).touch()
    assert kiln.check().failure is None
    (kiln.candidate / ".htaccess").touch()
    with pytest.raises(CheckFailed, match="htaccess is not in the manifest"):
        kiln.check()


@pytest.mark.parametrize("name", ["manifest.json", "index.html"])
def test_line_ends_that_a_checkout_converted_are_no_finding(kiln, name):
    file = kiln.candidate / name
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(BadInput, match="converted the line ends"):
        kiln.check()
    with tempfile.TemporaryDirectory(dir="/tmp") as outside:  # nox's own is inside a checkout
        copy = shutil.copytree(kiln.candidate, Path(outside, "copy"))
        with pytest.raises(CheckFailed, match=name):
            check_integrity(copy, kiln.root / "release/KEYS", None)
