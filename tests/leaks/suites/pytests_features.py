"""What pytest offers to tests, none of which is a leak. Each test's name gives its verdict."""

import ctypes
import fcntl
import logging
import os
import subprocess
import unittest
import warnings
from unittest import mock

import pytest

malloc = ctypes.CDLL(None).malloc
events = []


def clean_doctest():
    """
    >>> values = [len(events)]
    >>> len(values)
    1
    """


def leak_in_a_doctest():
    """
    >>> _ = malloc(100)
    """


@pytest.fixture(scope="session")
def server():
    assert "server" not in events
    events.append("server")


@pytest.fixture(scope="module", params=[1, 2])
def table(server, request):
    assert request.param not in events
    events.append(request.param)


@pytest.fixture
def rows(table):
    return [1, 2]


@pytest.fixture
def lock(tmp_path_factory):
    """Only dropping the file releases the lock."""
    file = (tmp_path_factory.getbasetemp() / "lock").open("w")
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return file


def test_clean_use_of_a_fixture_that_is_used_up(rows):
    assert rows.pop() == 2


@pytest.mark.filterwarnings("ignore")
def test_clean_fixture_that_holds_a_lock(lock):
    pass


def test_clean_dynamic_fixture(request):
    request.addfinalizer(request.getfixturevalue("tmp_path").touch)


def test_clean_tmp_path(tmp_path, monkeypatch):
    (tmp_path / "new").mkdir()
    monkeypatch.setenv("FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_clean_tmpdir(tmpdir):
    tmpdir.mkdir("new")


def test_clean_tmp_path_factory(tmp_path_factory):
    (tmp_path_factory.mktemp("data") / "new").mkdir()


def test_clean_output():
    print("to Python's stream" * 50)
    os.write(2, b"to the descriptor" * 50)
    logging.getLogger("it").error("logged")
    warnings.warn("shown", stacklevel=1)


def test_clean_capture(capsys, caplog, recwarn):
    print("once")
    logging.getLogger("it").error("once")
    warnings.warn("once", stacklevel=1)
    assert (capsys.readouterr().out, caplog.messages, len(recwarn)) == ("once\n", ["once"], 1)


def test_clean_capfd(capfd):
    os.write(1, b"once")
    assert capfd.readouterr().out == "once"


def test_clean_records(request, record_property, record_testsuite_property):
    record_property("size", [1])
    record_testsuite_property("size", "1")
    request.applymarker(pytest.mark.filterwarnings("ignore"))


@pytest.mark.filterwarnings("error")
def test_clean_warning_as_error():
    with pytest.raises(UserWarning, match="raised"):
        warnings.warn("raised", stacklevel=1)


def test_clean_mock():
    with mock.patch("os.getcwd", return_value="here"):
        assert os.getcwd() == "here"  # noqa: PTH109


def test_clean_subprocess_sees_nothing_of_the_checker():
    variables = subprocess.check_output(["env"], text=True)
    assert not any(each in variables for each in ("TENURE_LEAKS", "tcache", "HASHSEED"))


class TestPlainClass:
    def setup_method(self):
        assert not hasattr(self, "rows")
        self.rows = [1]

    def test_clean_new_instance(self):
        assert self.rows.pop()


class TestCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        assert "class" not in events
        events.append("class")

    def setUp(self):
        self.rows = [1]
        self.addCleanup(self.rows.clear)

    def test_clean_method(self):
        assert self.rows.pop()

    def test_clean_subtests(self):
        for each in range(3):
            with self.subTest(each=each):
                assert each < 3

    def test_leak_in_a_method(self):
        malloc(100)

    def test_unchecked_second_failure(self):
        events.append("method")
        assert events.count("method") == 1

    def test_unchecked_second_failure_of_a_subtest(self):
        events.append("subtest")
        with self.subTest():
            assert events.count("subtest") == 1


class AsyncCase(unittest.IsolatedAsyncioTestCase):
    async def test_clean_coroutine(self):
        pass

    async def test_leak_in_a_coroutine(self):
        malloc(100)
