"""What a finding says without memray. tests/published has the native frames of real leaks."""

import ctypes
import functools
import gc
import os
import sys
from pathlib import Path

import pytest

from support.leak_gate import names_leaked_types
from tenure_leaks._engine import Counter, Kind, process_counters
from tenure_leaks._where import Locator

OBJECTS, MALLOC = Counter(Kind.OBJECTS), Counter(Kind.MALLOC)

incref = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(
    ("PyObject_Malloc", ctypes.pythonapi)
)
malloc = ctypes.CDLL(None).malloc


class Plain:
    pass


for _ in range(50):  # from Python 3.13, the first instances of a class all differ in size
    Plain()


@pytest.fixture(autouse=True)
def _without_memray(monkeypatch):
    monkeypatch.setitem(sys.modules, "memray", None)
    monkeypatch.chdir(Path(__file__).parent)


def locate(run, growth, readers=None):
    run()
    gc.collect()
    return Locator().locate(run, growth, (readers or process_counters()).get)


def line_of(function, offset):
    return f"test_where.py:{function.__code__.co_firstlineno + offset}"


def references_to(name, value):
    counter = Counter(Kind.REFERENCES, name)
    return {counter: 1}, {counter: functools.partial(sys.getrefcount, value)}


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: int("9" * 30), "int"),
        (lambda: float("1.5"), "float"),
        (lambda: "a".ljust(20), "str"),
        (lambda: "a".ljust(3000), "str"),
        (lambda: bytes(100), "bytes"),
        (lambda: tuple([str]), "tuple"),  # noqa: C409 (its length and item look like a header)
        (object, "object"),
        (Plain, f"{__name__}.Plain"),
    ],
)
@names_leaked_types
def test_leaked_type_is_named_whether_or_not_the_collector_tracks_it(make, name):
    def leak():
        others = [int("8" * 30), float("2.5"), "b".ljust(20), bytes(100)]
        incref(make())
        del others

    assert f"Leaked objects: {name}" in locate(leak, {OBJECTS: 1}).lines


@names_leaked_types
def test_raw_memory_is_not_taken_for_an_object_of_its_size():
    def leak():
        ctypes.memset(allocate(31), ord("7"), 31)

    lines = locate(leak, {OBJECTS: 1}).lines
    assert lines[0] == "Leaked: raw memory from Python's allocator, with no object in it"


@names_leaked_types
def test_objects_that_each_run_replaces_are_not_named():
    latest = {}

    def leak():
        latest["numbers"] = [float(each) for each in range(50)]
        incref(int("9" * 5))

    assert "Leaked objects: int" in locate(leak, {OBJECTS: 1}).lines


def test_tests_that_leak_at_one_line_have_one_key():
    def leak(size):
        incref(bytes(size))

    def other():
        incref(bytes(10))

    runs = functools.partial(leak, 10), functools.partial(leak, 200), other
    keys = [locate(run, {OBJECTS: 1}).key for run in runs]
    assert keys == [f"memory allocated at {line_of(each, 1)}" for each in (leak, leak, other)]


def test_references_held_by_leaked_objects_are_not_a_leak_of_their_own():
    def leak():
        incref(Plain())

    place = locate(leak, {OBJECTS: 1, Counter(Kind.REFERENCES, "the type tests.Plain"): 1})
    assert place.key == f"memory allocated at {line_of(leak, 1)}"


def test_leak_from_malloc_has_its_line_and_says_how_to_get_the_frames():
    def leak():
        bytes(5000)
        malloc(3000)
        bytes(5000)

    place = locate(leak, {MALLOC: 3008})
    assert place.key == f"bytes from malloc gained at {line_of(leak, 2)}"
    assert "pip install memray" in place.lines[-1]


def test_leaked_reference_has_its_object_and_line():
    value = Plain()

    def borrow():
        copy = value
        return len([copy])

    def leak():
        borrow()
        incref(value)
        borrow()

    place = locate(leak, *references_to("value", value))
    assert place.lines == (
        "Gains references: value",
        f"The count of references to value rises at {line_of(leak, 2)}",
    )


def test_leaks_of_types_are_grouped_by_their_module():
    def key(*names):
        growth = {Counter(Kind.REFERENCES, f"the type {name}"): 1 for name in names}
        return locate(lambda: None, growth).key

    assert key("fast.Map") == key("fast.Map", "fast.Keys", "str") == "references to types in fast"
    assert key("other.Map") != key("fast.Map")


def test_leaked_descriptor_has_its_line():
    opened = []

    def leak():
        os.close(os.open(os.devnull, os.O_RDONLY))
        opened.append(os.open(os.devnull, os.O_RDONLY))

    place = locate(leak, {Counter(Kind.DESCRIPTORS): 1})
    for each in opened:
        os.close(each)
    assert place.key == f"descriptors gained at {line_of(leak, 2)}"


def test_huge_leak_is_not_repeated_to_find_its_place():
    runs = []
    place = Locator().locate(lambda: runs.append(1), {MALLOC: 2**29}, {}.get)
    assert not runs
    assert not place.key


def test_a_debuggers_trace_function_is_put_back():
    def tracer(*_):
        return None

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        locate(lambda: malloc(100), {MALLOC: 112})
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(previous)
