"""A project's test settings mean what they mean to cibuildwheel."""

import pytest

from tenure_release.errors import BadInput
from tenure_release.settings.cibuildwheel import public_variables, wheel_tests
from tenure_release.settings.policy import MatrixRules, load_policy

LINUX = "cp312-manylinux_x86_64"
SETTINGS = """
[tool.cibuildwheel]
free-threaded-support = true  # an option that cibuildwheel no longer has
test-command = ["pytest {project}/tests", "python -m thing"]
test-requires = ["pytest", "numpy; python_version < '3.14'"]
test-extras = ["fast", "test"]
test-skip = "*-win32 cp3{8,9}-*"
environment = { LEVEL = "1" }
test-environment = { NEXT = "$LEVEL.5" }

[tool.cibuildwheel.windows]
test-command = "python -m unittest"

[[tool.cibuildwheel.overrides]]
select = "cp313-*"
inherit.test-requires = "append"
inherit.before-build = "append"
test-requires = ["hypothesis"]

[[tool.cibuildwheel.overrides]]
select = "*-musllinux*"
test-command = ""
"""


@pytest.fixture
def read(tmp_path):
    def read(identifier=LINUX, settings=SETTINGS, rules=None, **variables):
        (tmp_path / "pyproject.toml").write_bytes(settings.encode())
        return wheel_tests(tmp_path, identifier, rules or MatrixRules(), variables)

    return read


@pytest.mark.parametrize("saved", [SETTINGS, "\ufeff" + SETTINGS.replace("\n", "\r\n")])
def test_settings_are_read_however_the_file_was_saved(read, saved):
    tests = read(settings=saved)
    assert tests.command == "pytest {project}/tests && python -m thing"
    assert tests.requires == ("pytest", "numpy; python_version < '3.14'")
    assert tests.extras == ("fast", "test")
    assert tests.environment.as_dictionary({}) == {"LEVEL": "1", "NEXT": "1.5"}


def test_each_wheel_gets_its_platforms_table_and_its_overrides(read):
    assert read("cp312-win_amd64").command == "python -m unittest"
    assert read("cp313-macosx_arm64").requires[::2] == ("pytest", "hypothesis")
    skipped = [read(each).skipped for each in (LINUX, "cp39-manylinux_x86_64", "cp312-win32")]
    assert skipped == [False, True, True]


def test_command_that_is_switched_off_differs_from_none_at_all(read):
    assert read("cp312-musllinux_x86_64").command == ""
    assert read(settings="[project]").command is None


def test_variables_override_the_policy_which_overrides_the_file(read):
    rules = MatrixRules(command="policy", requires=("a >= 1",), skip=("cp312-*",))
    tests = read(rules=rules)
    assert (tests.command, tests.requires, tests.skipped) == ("policy", ("a >= 1",), True)
    assert read(rules=rules, CIBW_TEST_COMMAND_LINUX="variable").command == "variable"


def test_pure_wheel_can_be_skipped_without_the_native_wheel_for_its_python(tmp_path):
    rules = MatrixRules(skip=("py3-none-any",))
    cells = "py3-none-any", "cp312-cp312-manylinux2014_x86_64"
    skipped = [wheel_tests(tmp_path, LINUX, rules, {}, cell).skipped for cell in cells]
    assert skipped == [True, False]


def test_policy_may_take_the_tests_requirements_from_a_file(tmp_path, read):
    (tmp_path / "policy.toml").write_text('[tests]\nrequires = ["-r  my tests.txt", "a >= 1"]\n')
    rules = load_policy(tmp_path / "policy.toml").tests
    assert read(rules=rules).requires == ("-r", "my tests.txt", "a >= 1")


def test_address_for_ssh_is_refused_with_what_to_give_instead(tmp_path):
    (tmp_path / "policy.toml").write_text('git-url = "git@example.org:a/b.git"\n')
    with pytest.raises(BadInput, match="line 1: git-url cannot hold a user name") as refusal:
        load_policy(tmp_path / "policy.toml")
    assert "https" in refusal.value.tip


def test_variables_that_may_hold_secrets_stay_out_of_the_evidence():
    names = "CIBW_TEST_COMMAND_MACOS", "CIBW_ENVIRONMENT", "CIBW_TEST_ENVIRONMENT", "TEST_COMMAND"
    assert list(public_variables(dict.fromkeys(names, "x"))) == ["CIBW_TEST_COMMAND_MACOS"]


@pytest.mark.parametrize(
    "settings",
    [
        "[tool.cibuildwheel]\ntest-command = { a = 1 }",
        "[tool.cibuildwheel]\ntest-command = 1.5",
        "[tool.cibuildwheel]\ntest-requires = [1]",
        "[tool.cibuildwheel]\ntest-requires = '\"open'",
        "[tool.cibuildwheel]\ntest-environment = 'no assignment'",
        "[tool.cibuildwheel]\nlinux = 3",
        "[tool.cibuildwheel]\noverrides = ['x']",
        "[[tool.cibuildwheel.overrides]]\ntest-command = 'no select'",
        "tool.cibuildwheel = 3",
        "tool = 3",
    ],
)
def test_bad_setting_is_refused_with_the_files_name(read, settings):
    with pytest.raises(BadInput) as refusal:
        read(settings=settings)
    assert "pyproject.toml" in f"{refusal.value}{refusal.value.tip}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('leaks = "no"', "true or false"),
        ('known-leaks = "../leaks.txt"', "inside the project"),
        ('known_leaks = "leaks.txt"', "unknown setting"),
        ('requires = ["--pre"]', "not a valid requirement"),
    ],
)
def test_bad_rule_in_the_policy_is_refused(tmp_path, line, expected):
    (tmp_path / "policy.toml").write_text(f"[tests]\n{line}\n")
    with pytest.raises(BadInput, match=f"line 2.*{expected}"):
        load_policy(tmp_path / "policy.toml")
