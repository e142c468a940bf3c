"""`nox -s waits` is slow, so this checks that its patterns still find every wait."""

from mutation import waits
from support.release import ROOT


def test_patterns_find_every_wait():
    python = [name for name, _, _ in waits.python_mutants(ROOT / "src/tenure")]
    native = [name for name, _, _ in waits.native_mutants(ROOT)]
    found = "\n".join([*python, *native])
    assert (len(python), len(native)) == (waits.PYTHON_WAITS, waits.NATIVE_WAITS), found


def test_each_python_mutant_compiles():
    """A syntax error would fail a test, and so pass for a wait that was noticed."""
    for name, _, mutated in waits.python_mutants(ROOT / "src/tenure"):
        compile(mutated, name, "exec")


def test_listed_tests_exist():
    assert [name for name in waits.TESTS if not (ROOT / name).is_file()] == []
