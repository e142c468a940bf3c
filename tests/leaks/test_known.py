"""The file of --leaks-known."""

import pytest

from tenure_leaks._gate.known import KnownLeaks
from tenure_leaks._messages import Result

HEADER = "# Tests that pytest --leaks allows to leak. Format 1.\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "known.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return KnownLeaks(path, may_be_new=False)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a.py::test_é[1]",
        f"\ufeff{HEADER}\n  a.py::test_é[1]  \n".replace("\n", "\r\n"),
        "a.py::test_é[1]  # reported",
        "a.py::test_é[1]  # see [the tracker]",
        "a.py::test_é  # every parameter [sic]",
    ],
)
def test_entry_is_read_as_people_save_it(text, read):
    assert "a.py::test_é[1]" in read(text)
    assert "a.py::test_é_too[1]" not in read(text)


@pytest.mark.parametrize("parameter", ["a # b", "] # [", "] # x", "a::b", " ", "*", '{"a"}'])
def test_any_id_that_is_written_is_read_back(parameter, read):
    test = f"a.py::test_it[{parameter}]"
    known = read(read("").updated([Result(test, "known")]))
    assert (test in known, "a.py::test_it[other]" in known) == (True, False)


def test_entry_is_stale_only_if_all_its_tests_were_clean(read):
    known = read("a.py::fixed\na.py::partly\na.py::unchecked\na.py::deselected\n")
    results = [
        Result("a.py::fixed[1]", "clean"),
        Result("a.py::partly[1]", "known"),
        Result("a.py::partly[2]", "clean"),
        Result("a.py::unchecked", "not checked"),
    ]
    assert known.find_stale(results) == ["a.py::fixed"]
    assert known.updated(results) == f"{HEADER}a.py::partly\na.py::unchecked\na.py::deselected\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER.replace("1", "2"), "has format 2, and this version of tenure-leaks reads format 1"),
        ("\ntest_it", "line 2 of .* is not a test id"),
        ('{"schema": 1, "tests": [{"id": "a.py::test_it"}]}', "line 1 of .* is not a test id"),
        ("a.py::test_it".encode("utf-16"), "cannot read .* as UTF-8"),
    ],
)
def test_other_file_is_refused_with_the_reason(content, message, read):
    with pytest.raises(pytest.UsageError, match=message):
        read(content)
