"""Real leaks of each kind, and code that only looks like one. A test's name gives its verdict."""

import collections
import ctypes
import functools
import itertools
import mmap
import os
import threading
import types

import pytest

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
settings = types.ModuleType("settings")
settings.EMPTY = object()
SHARED = object()
spare = [None] * 10**5
del spare[60_000:]
turns = itertools.count()
cached = functools.lru_cache(128)(lambda key: [key])
other_cached = functools.lru_cache(128)(lambda key: [key])
recent = collections.deque(maxlen=200)
store = [bytearray(1000) for _ in range(6)]
ring = (ctypes.c_void_p * 300)()
table = {}


class Handle:
    pass


def keep(value):
    """Do what C code does when it forgets a Py_DECREF."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@pytest.fixture(scope="module")
def database():
    return Handle()


@pytest.fixture
def shared():
    return SHARED


@pytest.fixture
def fresh():
    return Handle()


@pytest.fixture
def careless():
    yield
    libc.malloc(100)


def test_clean_ring_in_c():
    at = next(turns) % len(ring)
    libc.free(ctypes.c_void_p(ring[at]))
    ring[at] = libc.malloc(100)


def test_leak_of_malloc():
    libc.malloc(1)


def test_leak_of_an_object():
    keep([])


def test_leak_of_a_mapping():
    libc.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)


def test_leak_of_a_descriptor():
    os.open(os.devnull, os.O_RDONLY)


def test_leak_of_a_thread():
    threading.Thread(target=threading.Event().wait, daemon=True).start()


def test_leak_of_a_type():
    keep(type(ctypes.c_int()))


def test_leak_of_the_same_type():
    keep(ctypes.c_int)


def test_leak_of_a_constant():
    keep("a literal")


def test_leak_of_a_modules_constant():
    keep(settings.EMPTY)


@pytest.mark.parametrize("value", [Handle()], ids=["handle"])
def test_leak_of_a_parameter(value):
    keep(value)


def test_leak_of_a_module_fixture(database):
    keep(database)


def test_leak_of_a_shared_fixture(shared):
    keep(shared)


def test_leak_of_a_fresh_fixture(fresh):
    keep(fresh)


def test_leak_into_spare_capacity():
    spare.append(None)


def test_leak_in_a_teardown(careless):
    pass


def test_leak_in_every_other_run():
    if next(turns) % 2:
        libc.malloc(100)


def test_leak_while_a_store_empties():
    libc.malloc(100)
    del store[:1]


def test_leak_behind_a_cache():
    other_cached(next(turns))
    keep(Handle())


class TestMethod:
    limit = object()

    def test_leak_of_a_class_attribute(self):
        keep(self.limit)


def test_clean_lazy_table():
    table.setdefault("key", bytes(10**6))


def test_clean_cache_with_new_keys():
    cached(next(turns))


def test_clean_ring():
    recent.append(Handle())


def test_clean_cycle():
    node = Handle()
    node.cycle, node.data = node, bytes(10**6)


def test_clean_class():
    class Local(Handle):
        pass

    Local()


def test_clean_thread():
    thread = threading.Thread(target=bytearray, args=(10**5,))
    thread.start()
    thread.join()
