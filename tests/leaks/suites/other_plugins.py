"""Tests that other plugins run. Each test's name gives its verdict."""

import asyncio
import ctypes
import itertools
import time

import anyio
import pytest
import pytest_asyncio
from hypothesis import given, settings, strategies

malloc = ctypes.CDLL(None).malloc
turns = itertools.count()


@pytest_asyncio.fixture
async def queue():
    queue = asyncio.Queue()
    await queue.put(1)
    yield queue


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.asyncio
async def test_clean_asyncio(queue):
    assert queue.get_nowait() == 1


@pytest.mark.asyncio
async def test_leak_in_asyncio():
    await asyncio.sleep(0)
    malloc(100)


@pytest.mark.anyio
async def test_clean_anyio():
    await anyio.sleep(0)


@pytest.mark.anyio
async def test_leak_in_anyio():
    await anyio.sleep(0)
    malloc(100)


@settings(max_examples=20, deadline=None)
@given(strategies.lists(strategies.text()))
def test_clean_hypothesis(values):
    sorted(values)


@settings(max_examples=5, deadline=None)
@given(strategies.integers())
def test_leak_in_hypothesis(value):
    malloc(100)


class TestMethods:
    @settings(max_examples=5, deadline=None)
    @given(strategies.integers())
    def test_clean_hypothesis_method(self, value):
        pass

    @pytest.mark.asyncio
    async def test_clean_asyncio_method(self):
        await asyncio.sleep(0)

    @pytest.mark.anyio
    async def test_clean_anyio_method(self):
        await anyio.sleep(0)


def test_clean_subtests(subtests):
    for each in range(3):
        with subtests.test(each=each):
            print(each)


def test_clean_mocker(mocker):
    mocker.patch("os.getcwd")()


@pytest.mark.timeout(2)
def test_clean_within_its_timeout_each_time():
    time.sleep(0.8)


@pytest.mark.flaky(reruns=2)
def test_clean_with_reruns():
    pass


@pytest.mark.flaky(reruns=2)
def test_unchecked_flaky():
    assert next(turns) % 2


@pytest.mark.xdist_group("together")
def test_clean_in_a_group():
    pass
