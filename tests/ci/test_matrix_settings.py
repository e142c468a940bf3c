"""Settings that choose tests by name must name tests that exist. pytest ignores one that does not,
so a renamed file would silently leave a cell, or join one that is too slow for it."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
MATRIX = (ROOT / "ci/matrix.toml").read_text()


def test_each_file_that_the_matrix_selects_exists_once():
    names = set(re.findall(r"test_\w+\.py", MATRIX))
    folders = ROOT / "tests/library", ROOT / "tests/memory"
    files = [path.name for folder in folders for path in folder.rglob("test_*.py")]
    assert names
    assert {name: files.count(name) for name in names} == dict.fromkeys(names, 1)


def test_the_matrix_installs_the_test_group():
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
    assert tomllib.loads(MATRIX)["requires"] == groups["test"]
