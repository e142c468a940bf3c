"""Planted leaks, and correct code that looks like them.

Each factory makes fresh state, and returns the function to be checked, which takes no arguments.
"""

import ctypes
import functools
import itertools
import mmap
import os
import random
import threading
import weakref
from array import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tenure as tn

CACHED = 5000
POOLED = 1000
MAX_SCARCE = 500  # descriptors or threads from one function, which raises if called again

_incref = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))

# ctypes calls by address, which bypasses Memray's hooks as no C extension would. So malloc and mmap
# are reached through compiled functions that call them.
_strdup = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))


class _ArenaAllocator(ctypes.Structure):
    """CPython's, whose `alloc` is a bare mmap."""

    _fields_ = (
        ("context", ctypes.c_void_p),
        ("alloc", ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)),
        ("free", ctypes.c_void_p),
    )


def _malloc(size):
    return _strdup(b"x" * (size - 1))


def small_malloc():
    return lambda: _malloc(8)


def rare_malloc():
    turns = itertools.cycle(range(100))
    return lambda: next(turns) == 99 and _malloc(64)


def new_object():
    return lambda: _incref(object())


def existing_argument():
    """A partial, so that a tool can be given the argument separately."""
    return functools.partial(_incref, object())


def kept_arrays(module):
    kept = []
    return lambda: kept.append(module.ones(128))


def untouched_mapping():
    arenas = _ArenaAllocator()
    ctypes.pythonapi.PyObject_GetArenaAllocator(ctypes.byref(arenas))
    return lambda: arenas.alloc(arenas.context, mmap.PAGESIZE)


def _next_scarce(turns):
    if (turn := next(turns)) >= MAX_SCARCE:
        raise RuntimeError(f"this leak must not be called more than {MAX_SCARCE} times")
    return turn


def descriptor():
    """They are closed when the function is freed."""
    turns, opened = itertools.count(), array("i", [-1] * MAX_SCARCE)  # a list would grow as well

    def leak():
        turn = _next_scarce(turns)
        opened[turn] = os.open(os.devnull, os.O_RDONLY)

    weakref.finalize(leak, lambda: [os.close(each) for each in opened if each >= 0])
    return leak


def thread():
    """They are told to end when the function is freed."""
    turns, freed = itertools.count(), threading.Event()

    def leak():
        _next_scarce(turns)
        threading.Thread(target=freed.wait, daemon=True).start()

    weakref.finalize(leak, freed.set)
    return leak


def behind_a_cache():
    cache, leak = cache_with_new_keys(), small_malloc()
    return lambda: (cache(), leak())


def nothing():
    return lambda: None


def temporaries():
    a = np.ones(1000)
    return lambda: ((a * a + a).sum(), [str(number) for number in range(10)])


def tenures_pool():
    return lambda: tn.ones(2**20, np.uint8)


def malloc_pool():
    """A ring of blocks, each allocated when its turn first comes."""
    blocks, turns = (ctypes.c_void_p * POOLED)(), itertools.count()

    def use():
        turn = next(turns) % POOLED
        blocks[turn] = blocks[turn] or _malloc(1024)
        ctypes.memset(blocks[turn], 0, 1024)

    return use


def _cache():
    return functools.lru_cache(CACHED)(lambda key: f"{key:100}")


def cache_with_new_keys():
    cached, keys = _cache(), itertools.count()
    return lambda: cached(next(keys))


def cache_with_random_keys():
    """It fills ever more slowly, and is full after about 7,000 calls."""
    cached, rng = _cache(), random.Random(0)
    return lambda: cached(rng.randrange(2 * CACHED))


def lazy_initialisation():
    table = functools.cache(lambda: np.arange(100_000))
    return lambda: table()[0]


class _Node:
    pass


def cyclic_garbage():
    def link():
        first, second = _Node(), _Node()
        first.other, second.other = second, first

    return link


def thread_pool():
    pool = ThreadPoolExecutor(4)
    return lambda: list(pool.map(abs, range(4)))


SCARCE = {"a descriptor": descriptor, "a thread": thread}
LEAKS = {
    "malloc of 8 bytes": small_malloc,
    "malloc of 64 bytes, every 100th call": rare_malloc,
    "a reference to a new object": new_object,
    "a reference to an argument": existing_argument,
    "a list of NumPy arrays": functools.partial(kept_arrays, np),
    "a list of Tenure arrays": functools.partial(kept_arrays, tn),
    "an untouched mapping": untouched_mapping,
    **SCARCE,
    "malloc of 8 bytes, behind a cache": behind_a_cache,
}
NOT_LEAKS = {
    "nothing": nothing,
    "temporaries": temporaries,
    "Tenure's pool, 1 MiB arrays": tenures_pool,
    "a malloc pool of 1,000 blocks": malloc_pool,
    "lru_cache of 5,000, new keys": cache_with_new_keys,
    "lru_cache of 5,000, random keys": cache_with_random_keys,
    "lazy initialisation": lazy_initialisation,
    "cyclic garbage": cyclic_garbage,
    "a thread pool": thread_pool,
}
