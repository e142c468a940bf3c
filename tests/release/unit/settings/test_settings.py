import codecs

import pytest

from support.release import ROOT, edit, release
from tenure_release.candidate.requirements import check_policy
from tenure_release.errors import BadInput
from tenure_release.settings.policy import load_policy
from tenure_release.settings.project import load_project
from tenure_release.settings.roster import load_roster

BUILD, VARIANT = "packaging/build.toml", "packaging/gpu/variant.toml"
MATRIX, POLICY, ROSTER = "ci/matrix.toml", "release/policy.toml", "release/voters.toml"


def load_all(root):
    project, policy = load_project(root), load_policy(root / POLICY)
    check_policy(project, policy)
    return project, policy, load_roster(root / ROSTER)


def test_tenures_own_settings_require_a_cell_of_each_variant():
    project, policy, _ = load_all(ROOT)
    assert [variant.name for variant in project.released_variants] == ["cpu", "cu12", "cu13"]
    assert {cell.split("-")[0] for cell in policy.required_cells} == {"cpu", "cu12", "cu13"}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (BUILD, "platform =", "platfrom =", "Did you mean 'platform'?"),
        (BUILD, '"manylinux_2_28', '"linux', "must be a tag"),
        (BUILD, "schema = 1", "schema = 2", "Upgrade tenure-release"),
        (BUILD, "schema = 1", 'schema = "1"', "must be a whole number"),
        (BUILD, "CFLAGS = ", "CFLAGS = 1 #", "CFLAGS must be text"),
        (BUILD, '"cmake"', '"cmake=4"', "not a valid requirement"),
        (VARIANT, "[90]", '["90"]', "list of whole numbers"),
        (VARIANT, "[90]", "[90", "not valid TOML"),
        (VARIANT, '"cpu"', '"cpy"', "Did you mean 'cpu'?"),
        (VARIANT, '"packaging/gpu"', '"../outside"', "not in the project"),
        (VARIANT, 'source = "packaging/gpu"', "", "source is missing"),
        ("pyproject.toml", '"1.0"', '"one"', "not a valid version"),
        (MATRIX, '"simulated"', '"simulate"', "Did you mean 'simulated'?"),
        (MATRIX, '"gpu-real"', '"cpu"', "used twice"),
        (MATRIX, '"gpu-real"', '"../x"', "lower-case letters"),
        (MATRIX, 'variant = "cpu"', 'variant = "gpu"', "no cell tests cpu"),
        (MATRIX, "simulator =", "#", "needs a GPU variant and"),
        (MATRIX, '"real"', '"real"\nmode = ["gaurd"]', "cannot hold 'gaurd'"),
        (MATRIX, '"real"', '"real"\npython = [3.12]', "list of quoted texts"),
        (MATRIX, '"real"', '"real"\npython = ["three"]', 'such as "3.12"'),
        (MATRIX, '"real"', '"real"\ndependencies = ["old"]', "cannot hold 'old'"),
        (MATRIX, "pins =", 'mode."../x" = {}\npins =', "lower-case letters"),
        (MATRIX, "pins =", "mode.plain = {}\npins =", "takes no settings"),
        (MATRIX, "pins =", "profile.quik = {}\npins =", "Did you mean 'quick'?"),
        (MATRIX, "pins =", 'profile.quick.cells = ["cpy"]\npins =', "Did you mean 'cpu'?"),
        (MATRIX, "pins =", 'profile.quick.cells = ["cpu"]\npins =', "no cell tests gpu"),
        (POLICY, '"gpu-simulated"', '"gpu-sim"', "Did you mean 'gpu-simulated'?"),
        (POLICY, "quorum = 2", "quorum = 0", "from 1 to"),
        (POLICY, "quorum = 2", "quorum = true", "whole number"),
        (ROSTER, "binding = true", 'binding = "false"', "true or false"),
        (ROSTER, "voter-2@", "VOTER-1@", "already belongs to"),
        (ROSTER, '"rehearsal-2"', '"rehearsal-1"', "used twice"),
        (ROSTER, "voter-2@", "Two <voter-2@", "bare mail address"),
    ],
)
def test_bad_setting_names_its_file_and_the_fix(demo, file, old, new, expected):
    edit(demo / file, old, new)
    with pytest.raises(BadInput) as caught:
        load_all(demo)
    assert file in str(caught.value)
    assert expected in f"{caught.value} {caught.value.tip}"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (ROSTER, "voter-2@", "Two <voter-2@"),
        (ROSTER, 'name = "Rehearsal placeholder 2"', "nmae = 1"),
        (ROSTER, '"rehearsal-2"', '"Rehearsal-1"'),
        (ROSTER, 'id = "rehearsal-2"', 'github = "two words"'),
        (POLICY, "hours = 72", "hours = '72'"),
        (POLICY, "max-file-mib = 1", "max-file-mib = 0"),
        (POLICY, "max-file-mib = 1", "keys-url = 'KEYS'"),
        (POLICY, "[vote]", "[votes]"),
    ],
)
def test_bad_setting_names_its_line(demo, file, old, new):
    line = (demo / file).read_text().partition(old)[0].count("\n") + 1
    edit(demo / file, old, new)
    with pytest.raises(BadInput, match=f"{file}: line {line}: "):
        load_all(demo)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["crlf", "bom", "utf-16"],
)
def test_files_saved_on_windows_read_the_same(demo, save):
    expected = load_all(demo)
    for file in (BUILD, VARIANT, MATRIX, POLICY, ROSTER):
        (demo / file).write_bytes(save((demo / file).read_text()))
    assert load_all(demo) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        (b"#" * (2**20 + 1), "larger than 1 MiB"),
        (b"voter = " + b"[" * 10**5, "too deep|not valid TOML"),
    ],
    ids=["latin-1", "huge", "deep"],
)
def test_unreadable_file_is_refused(tmp_path, content, expected):
    (tmp_path / "voters.toml").write_bytes(content)
    with pytest.raises(BadInput, match=expected):
        load_roster(tmp_path / "voters.toml")


@pytest.mark.slow
def test_command_outside_a_project_says_where_to_run(tmp_path):
    release("build", cwd=tmp_path).assert_refused(2, "--project")
