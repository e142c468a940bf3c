"""Which pages a sample gives to a line, also when it races with a process that then only waits."""

import contextlib
import ctypes
import mmap
import os
import re
import signal
import warnings

import pytest

from _tenure_run.report import processes
from _tenure_run.report.holdings import Site
from _tenure_run.report.processes import Process, Status
from _tenure_run.report.structs import Block, Record

SIZE = 4 * 2**20
LINE = Site("job.py:1", is_spilled=False)
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def holding(size):
    return Status(b"python", high_water=size, resident=size, anonymous=size)


@contextlib.contextmanager
def forked_child():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about threads
        child = os.fork()
    while not child:
        signal.pause()
    try:
        yield
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@pytest.fixture
def pages():
    with mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        yield pages


@pytest.fixture
def process(pages, monkeypatch):
    """This process, with a record that lists `pages` as its one large block."""
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    monkeypatch.setattr(processes, "read_blocks", lambda _: [Block(address=address, size=SIZE)])
    monkeypatch.setattr(Process, "_sites", lambda *_: [LINE])
    process = Process(os.getpid(), started=0.0)
    process.begin(Record(large_allocated=1))
    return process


def test_block_that_is_filled_during_a_sample_goes_to_its_line(process, pages, monkeypatch):
    def fill_after_the_block_was_read():
        yield holding(1)
        pages.write(b"x" * SIZE)
        while True:
            yield holding(SIZE)

    statuses = fill_after_the_block_was_read()
    monkeypatch.setattr(processes, "_status", lambda _: next(statuses))
    process.sample(may_share=False)
    assert LINE not in process.holdings.touched
    process.sample(may_share=False)
    assert (process.holdings.touched, process.holdings.total) == ({LINE: SIZE}, SIZE)


def test_block_that_is_shared_before_the_fork_is_known_goes_to_its_line(
    process, pages, monkeypatch
):
    pages.write(b"x" * SIZE)
    monkeypatch.setattr(processes, "_status", lambda _: holding(SIZE))
    with forked_child():
        process.sample(may_share=False)
        assert LINE not in process.holdings.touched
        process.sample(may_share=True)
    assert (process.holdings.touched, process.holdings.total) == ({LINE: SIZE}, SIZE)


@pytest.mark.parametrize("step", [2 * mmap.PAGESIZE, SIZE // 4])
def test_pages_that_were_only_read_are_not_touched_after_a_fork(step, process, pages, monkeypatch):
    pages.read()
    for offset in range(0, SIZE, step):
        pages[offset] = 1
    monkeypatch.setattr(processes, "_status", lambda _: holding(SIZE))
    with forked_child():
        process.sample(may_share=True)
    written = SIZE // step * mmap.PAGESIZE
    assert process.holdings.touched == {LINE: written if KERNEL >= (6, 7) else SIZE}
