"""A pytest plugin that confirms leaks by other means than tenure-leaks, which it never imports.

It calls a test's body 30 to 300 times with the same fixtures, under PYTHONMALLOC=malloc. It reads
the size of the C heap from psutil, and the reference count of every object that the collector can
reach. `--witness FILE` gets a dict: for each test that passed, what grew at every call.
"""

import gc
import json
import os
import sys
import time
import unittest
import warnings
from array import array
from pathlib import Path
from types import CodeType, FunctionType

import psutil
import pytest

# The calls in a batch. A test that is too slow for the fewest is left out.
MIN_CALLS, MAX_CALLS, BATCH_SECONDS = 10, 100, 0.02
MAX_SECONDS = 0.1
SMALLEST_ALLOCATION = 16

_grown = {}
_objects = {}


def pytest_addoption(parser):
    parser.addoption("--witness", type=Path)


def _watch(found):
    for each in found:
        if id(each) not in _objects:
            _objects[id(each)] = each
            if type(each) is FunctionType:
                _watch([each.__code__])
            elif type(each) in (CodeType, tuple):
                _watch(each.co_consts if type(each) is CodeType else each)


def _processor_time():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _heap_size():
    gc.collect()
    sys._clear_type_cache()  # it keeps the names of attributes
    heap = psutil.heap_info()
    return heap.heap_used + heap.mmap_used


def _run_batch(item, calls, objects):
    """Return how much the heap grew, and the counts of references afterwards."""
    before = _heap_size()
    for _ in range(calls):
        if isinstance(item.instance, unittest.TestCase):
            type(item.instance)(item.name).debug()
        else:
            item.runtest()
    return _heap_size() - before, array("q", map(sys.getrefcount, objects))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    start = _processor_time()
    result = yield
    if (seconds := _processor_time() - start) > MAX_SECONDS:
        return result
    calls = min(max(int(BATCH_SECONDS / seconds), MIN_CALLS), MAX_CALLS)
    if "benchmark" in item.funcargs:  # pytest-codspeed's fixture refuses a second use
        item.funcargs["benchmark"] = lambda function: function()
    gc.collect()
    new = gc.get_objects()  # the older ones are frozen
    _watch([*new, *gc.get_referents(*new)])
    if numpy := sys.modules.get("numpy"):  # only C code refers to some of its dtypes
        _watch(map(numpy.dtype, numpy.sctypeDict.values()))
    objects = list(_objects.values())
    gc.freeze()
    with warnings.catch_warnings():
        warnings.showwarning = lambda *_: None  # pytest would keep each
        sizes, counts = zip(*(_run_batch(item, calls, objects) for _ in range(3)), strict=True)
    grown = [
        f"references to {each!r:.60}"
        for each, first, second, third in zip(objects, *counts, strict=True)
        if third - second >= calls and second - first >= calls
    ]
    if (size := min(sizes[1:])) >= SMALLEST_ALLOCATION * calls:
        grown.append(f"{size // calls} bytes")
    _grown[item.nodeid] = grown
    return result


def pytest_sessionfinish(session):
    session.config.getoption("witness").write_text(json.dumps(_grown))
