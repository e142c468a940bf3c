"""The tests come from the sdist, and from the checkout only if the sdist lacks them."""

import pytest

from support.release import commit
from support.release.wheelhouse import SOURCE, wheelhouse, write_files
from tenure_release.matrix import Request
from tenure_release.matrix.sources import find_tests
from tenure_release.matrix.under_test import open_build

TESTS = {"tests/test_it.py": ""}
NAMED = {"pyproject.toml": "[tool.cibuildwheel]\ntest-command = 'python {project}/checks/run.py'"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["tests/unit/test_a.py", "thing/__init__.py", "thing/test_b.py"], ["tests"]),
        (["src/thing/__init__.py", "src/thing/tests/a_test.py", "vendor/test_c.py"], ["src/thing"]),
        (["test_a.py", "setup.py"], ["test_a.py"]),
        (["tests/data.json", "thing/__init__.py"], []),
    ],
)
def test_tests_are_found_where_projects_keep_them(tmp_path, files, expected):
    assert find_tests(write_files(tmp_path, dict.fromkeys(files, ""))) == expected


@pytest.mark.parametrize(
    ("in_sdist", "only_in_git", "borrowed"),
    [
        (TESTS, ["docs/index.md", "tests/.gitignore", "thing/notes.txt"], False),
        ({}, ["tests/test_it.py"], True),
        (TESTS, ["tests/data/sample.json"], True),
        (TESTS, ["cibuildwheel.toml"], True),
        (NAMED, ["checks/run.py"], True),
        (NAMED, ["checks/unused.py"], False),
    ],
)
def test_checkout_is_used_only_for_what_the_tests_need(tmp_path, in_sdist, only_in_git, borrowed):
    sdist = wheelhouse(tmp_path / "dist", in_sdist)
    checkout = write_files(tmp_path / "git", SOURCE | in_sdist | dict.fromkeys(only_in_git, ""))
    commit(checkout)
    write_files(checkout, {"tests/test_untracked.py": "", "thing/__init__.py": "changed"})
    with open_build(sdist, Request("quick", source=checkout)) as build:
        assert build.borrowed == (tuple(only_in_git) if borrowed else ())
        assert all((build.project.root / name).exists() for name in build.borrowed)
        assert "source" in (build.project.root / "thing/__init__.py").read_text()
