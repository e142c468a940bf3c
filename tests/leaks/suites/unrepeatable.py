"""Tests that cannot be checked, and what must still be checked after each."""

import collections
import ctypes
import os
import resource
import threading
import time
import uuid

import pytest

runs = collections.Counter()


@pytest.fixture
def again(request):
    runs[request.node.name] += 1
    return runs[request.node.name] > 1


@pytest.fixture(scope="module")
def queue():
    return []


def test_unchecked_failure():
    pytest.fail("its own")


def test_unchecked_skip():
    pytest.skip("its own")


@pytest.mark.xfail
def test_unchecked_expected_failure():
    pytest.fail("its own")


@pytest.mark.no_leak_check("it sends mail")
def test_unchecked_by_its_mark():
    ctypes.CDLL(None).malloc(100)


def test_unchecked_spoils_a_fixture(queue):
    queue.append(1)
    assert queue == [1]


def test_unchecked_needs_that_fixture_unspoiled(queue):
    assert queue == [1]


def test_unchecked_crash(again):
    if again:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)


def test_unchecked_exit(again):
    if again:
        os._exit(7)


def test_unchecked_hang(again):
    if again:
        threading.Event().wait()


def test_unchecked_slow():
    time.sleep(0.3)


@pytest.mark.parametrize("name", [uuid.uuid4().hex])
def test_unchecked_changing_id(name):
    pass


def test_clean_after_all_that():
    pass
