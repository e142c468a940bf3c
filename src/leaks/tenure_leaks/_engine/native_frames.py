"""Finds the native frames that allocate leaked memory. This needs memray."""

from __future__ import annotations

import collections
import ctypes
import functools
import gc
import importlib
import os
import re
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .counters import empty_python_caches

_UNKNOWN = "<unknown>"
_EVAL_LOOP = "_PyEval_EvalFrameDefault"

# Like the interpreter's, frames in the C and C++ runtimes and in memray say nothing about the leak.
_PLUMBING = re.compile(r"(lib)?python|Python$|lib(c|stdc\+\+|c\+\+|system_\w+)[-.]|_memray\.")
_STDLIB_EXTENSIONS = str(sysconfig.get_config_var("DESTSHARED"))

# An extension must allocate this share of the leaked bytes for its frames to be shown.
_MIN_SHARE = 0.1
# A leaked structure has parts from many functions. The frames end where less than this share of
# its bytes have a call in common, which is the function that builds the structure.
_COMMON_SHARE = 2 / 3


class Frame(NamedTuple):
    function: str  # empty in a stripped library, unless the function is exported
    location: str  # a file and line if there are symbols, or else the library

    def __str__(self) -> str:
        return f"{self.function} ({self.location})" if self.function else self.location


class Stack(NamedTuple):
    native: tuple[Frame, ...]  # innermost first, as far as the Python line that made the call
    python: tuple[tuple[str, int], ...]  # files and lines, innermost first


class NoFrames(Exception):
    """There can be no native frames, for the reason given."""


def leaking_stack(run: Callable[[], object], *, objects: bool, mappings: bool) -> Stack | None:
    """Return the stack that allocates what `run` leaks, which takes three calls.

    It follows malloc, and if asked Python's allocator of small `objects`, and `mappings`.
    """
    try:
        memray: Any = importlib.import_module("memray")
    except ImportError:
        raise NoFrames("To see the native frames, run `pip install memray`.") from None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture")
        _capture(memray, path, run, objects)
        with memray.FileReader(path) as reader:
            records = [
                each
                for each in reader.get_leaked_allocation_records()
                if (mappings or each.allocator != memray.AllocatorType.MMAP)
                and _is_from_the_middle_call(each)
            ]
            addresses = _read_addresses(memray, path) if records else []
            return _dominant([(_stack(each, addresses), each.size) for each in records])


def _capture(memray: Any, path: Path, run: Callable[[], object], objects: bool) -> None:
    """The first call sets up what tracing needs, and the last frees what the middle one left."""
    tracker = memray.Tracker(
        path,
        native_traces=True,
        trace_python_allocators=objects,
        file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS,
    )
    try:
        tracker.__enter__()
    except RuntimeError as error:  # as under pytest-memray
        raise NoFrames(f"memray cannot give the native frames: {error}") from None
    try:
        _call(run)
        _middle_call(run)
        _call(run)
    finally:
        tracker.__exit__(None, None, None)


def _call(run: Callable[[], object]) -> None:
    run()
    gc.collect()
    empty_python_caches()


def _middle_call(run: Callable[[], object]) -> None:
    _call(run)


def _is_from_the_middle_call(record: Any) -> bool:
    ours = [function for function, file, _ in record.stack_trace() if file == __file__]
    # Another thread's stack does not show which call it worked for.
    return _middle_call.__name__ in ours if ours else bool(record.n_allocations >= 3)


def _read_addresses(memray: Any, path: Path) -> list[tuple[int, int]]:
    """Return the address of each native frame, and the number of its caller, counting from 1.

    An address tells the library, which memray's records leave out. Only its dump has them, and it
    prints that from C.
    """
    flush = functools.partial(ctypes.CDLL(None).fflush, None)
    with path.with_name("dump").open("w+b") as dump:
        flush()
        stdout = os.dup(1)
        os.dup2(dump.fileno(), 1)
        try:
            memray.dump_all_records(path)
        finally:
            flush()
            os.dup2(stdout, 1)
            os.close(stdout)
        dump.seek(0)
        found = re.findall(rb"^NATIVE_\w+ ip=(\S+) index=(\d+)", dump.read(), re.MULTILINE)
    return [(int(address.replace(b"(nil)", b"0"), 16), int(caller)) for address, caller in found]


def _stack(record: Any, addresses: list[tuple[int, int]]) -> Stack:
    python = tuple((file, line) for _, file, line in record.stack_trace())
    return Stack(tuple(_native_frames(record, addresses)), python)


def _native_frames(record: Any, addresses: list[tuple[int, int]]) -> Iterator[Frame]:
    number, depth, seen = record.native_stack_id, 0, 0
    while 0 < number <= len(addresses):
        address, number = addresses[number - 1]
        depth += 1
        symbols = record.native_stack_trace(depth)[seen:]  # several, where calls were inlined
        seen += len(symbols)
        if any(function == _EVAL_LOOP for function, _, _ in symbols):
            return
        library, offset = _find_library(address)
        name = Path(library).name
        if not name or _PLUMBING.match(name) or library.startswith(_STDLIB_EXTENSIONS):
            continue
        for function, file, line in symbols:
            if function == _UNKNOWN:
                yield Frame("", f"{name}+{offset:#x}")
            else:
                yield Frame(function, f"{file}:{line}" if line > 0 else name)


class _AddressInfo(ctypes.Structure):
    _fields_ = (
        ("library", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("symbol", ctypes.c_char_p),
        ("start", ctypes.c_size_t),
    )


@functools.cache
def _dladdr() -> Any:
    return ctypes.CDLL(None).dladdr


def _find_library(address: int) -> tuple[str, int]:
    """Return the library's path and the offset in it. The path is empty for Python itself."""
    info, python = _AddressInfo(), _AddressInfo()
    _dladdr()(ctypes.c_void_p(address), ctypes.byref(info))
    _dladdr()(ctypes.pythonapi.Py_IncRef, ctypes.byref(python))
    library = os.fsdecode(info.library or b"") if info.base != python.base else ""
    return library, address - info.base


def _dominant(stacks: list[tuple[Stack, int]]) -> Stack | None:
    """Follow the calls inward, for as long as most of the leaked bytes go the same way."""
    common: tuple[Frame, ...] = ()
    needed = _MIN_SHARE * sum(size for _, size in stacks)
    while True:
        callees: collections.Counter[Frame] = collections.Counter()
        for stack, size in stacks:
            if len(stack.native) > len(common):
                callees[stack.native[-1 - len(common)]] += size
        if not callees or (heaviest := callees.most_common(1)[0])[1] < needed:
            break
        if not common:
            needed = _COMMON_SHARE * heaviest[1]
        common = (heaviest[0], *common)
        stacks = [each for each in stacks if each[0].native[-len(common) :] == common]
    return Stack(common, max(stacks, key=lambda each: each[1])[0].python) if stacks else None
