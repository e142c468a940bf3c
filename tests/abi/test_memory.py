"""The simulated driver's memory, copies and kernels."""

import signal
from ctypes import c_uint

import numpy as np
import pytest

from abi.machine import (
    PINNED,
    POISON,
    MiB,
    address_of,
    allocate,
    copy,
    cu,
    download,
    kernel,
    launch,
    ok,
    on,
    outcome,
    pinned,
    put,
    python,
    stream,
    upload,
)

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]

SPACES = ["pageable", "pinned", "device", "other device"]


def memory_in(space, size=64):
    if space.endswith("device"):
        with on(int(space == "other device")):
            return allocate(size)
    return pinned(size) if space == "pinned" else np.zeros(size, np.uint8)


def test_fresh_memory_is_poisoned():
    assert set(download(allocate(5000), np.empty(5000, np.uint8))) == set(pinned(5000)) == {POISON}


def test_host_cannot_read_a_device_address():
    assert python("ctypes.string_at(allocate(8), 1)").returncode == -signal.SIGSEGV


def test_capacity_is_what_the_context_and_others_leave(monkeypatch):
    monkeypatch.setenv("TENURE_SIM_CONTEXT_MIB", "16")
    monkeypatch.setenv("TENURE_SIM_OTHERS_MIB", "232")
    assert ok(cu.cuMemGetInfo()) == [8 * MiB, 256 * MiB]
    everything = allocate(8 * MiB)
    assert outcome(cu.cuMemAlloc(1)) == "OUT_OF_MEMORY"
    ok(cu.cuMemFree(everything))
    assert ok(cu.cuMemGetInfo())[0] == 8 * MiB


def test_pinned_memory_is_finite(monkeypatch):
    assert outcome(cu.cuMemHostAlloc(512 * MiB + 1, PINNED)) == "OUT_OF_MEMORY"
    monkeypatch.setenv("TENURE_SIM_PINNED_MIB", "1")
    everything = address_of(pinned(MiB))
    assert outcome(cu.cuMemHostAlloc(1, PINNED)) == "OUT_OF_MEMORY"
    ok(cu.cuMemFreeHost(everything))
    assert outcome(cu.cuMemHostAlloc(MiB, PINNED)) == "SUCCESS"


@pytest.mark.parametrize("to", SPACES)
@pytest.mark.parametrize("source", SPACES)
def test_copy_joins_any_two_spaces(source, to):
    data, first, second = np.arange(64, dtype=np.uint8), memory_in(source), memory_in(to)
    for step in [(first, data), (second, first)]:
        copy(*step, 0, 64)
        ok(cu.cuStreamSynchronize(0))
    np.testing.assert_array_equal(download(address_of(second), data), data)


@pytest.mark.parametrize(("space", "expected"), [("pageable", 1), ("pinned", 2)])
def test_only_a_pageable_source_is_read_at_the_call(space, expected):
    source, data = memory_in(space), allocate(1)
    source[0] = 1
    copy(data, source, 0)
    source[0] = 2
    assert download(data, source[:1])[0] == expected


def test_pageable_destination_is_written_late():
    seen = np.zeros(1, np.uint8)
    copy(seen, allocate(1), 0)
    assert seen[0] == 0
    ok(cu.cuStreamSynchronize(0))
    assert seen[0] == POISON


def test_copy_past_an_allocation_is_refused():
    assert outcome(cu.cuMemcpyAsync(allocate(8), allocate(9), 9, 0)) == "INVALID_VALUE"


@pytest.mark.parametrize("space", ["device", "pinned"])
def test_freeing_does_not_wait_even_if_the_address_returns(space):
    address = address_of(memory_in(space))
    put(address, 1, 0)
    ok(cu.cuMemFree(address) if space == "device" else cu.cuMemFreeHost(address))
    again = address_of(memory_in(space))
    assert again == address or space == "pinned"  # there the kernel chooses
    assert outcome(cu.cuStreamSynchronize(0)) == "ILLEGAL_ADDRESS"
    assert outcome(cu.cuMemAlloc(1)) == "ILLEGAL_ADDRESS"


def test_only_the_start_of_a_live_allocation_can_be_freed():
    data, host = allocate(64), address_of(pinned(64))
    wrong = [cu.cuMemFree(data + 1), cu.cuMemFree(host), cu.cuMemFreeHost(data)]
    ok(cu.cuMemFree(data))
    ok(cu.cuMemFreeHost(host))
    wrong += [cu.cuMemFree(data), cu.cuMemFreeHost(host)]
    assert set(map(outcome, wrong)) == {"INVALID_VALUE"}


@pytest.mark.parametrize("items", [100, 100_000])
@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
def test_fill_sets_just_its_items(width, items):
    value, seen = bytes(range(1, 17)), pinned(items * width + 1)
    low, high = (int.from_bytes(half, "little") for half in (value[:8], value[8:]))
    ok(launch(kernel("tn_fill"), 0, address_of(seen), items, c_uint(width), low, high))
    assert seen[0] == POISON
    ok(cu.cuCtxSynchronize())
    assert seen.tobytes() == value[:width] * items + bytes([POISON])


@pytest.mark.parametrize(("above", "keep"), [(1, np.tril), (0, np.triu)])
def test_clear_triangle(above, keep):
    matrices = np.arange(1.0, 76).reshape(3, 5, 5)
    data = upload(matrices.ravel())
    ok(launch(kernel("tn_clear_triangle"), 0, data, 3, 5, c_uint(2), c_uint(above)))
    np.testing.assert_array_equal(download(data, matrices.ravel()), keep(matrices).ravel())


def test_check_bytes_finds_the_odd_one():
    data, found = allocate(500), pinned(8)
    put(data + 321, 0, 0)
    ok(launch(kernel("tn_check_bytes"), 0, data, 500, c_uint(POISON), address_of(found)))
    ok(cu.cuCtxSynchronize())
    assert found.view(np.uint64)[0] == 321


@pytest.mark.parametrize(
    ("space", "offset", "items", "error"),
    [
        ("device", 0, 8, "SUCCESS"),
        ("device", 0, 9, "ILLEGAL_ADDRESS"),
        ("device", 0, 2**61, "ILLEGAL_ADDRESS"),
        ("device", 4, 1, "MISALIGNED_ADDRESS"),
        ("pinned", 8, 8, "ILLEGAL_ADDRESS"),
        ("other device", 0, 1, "ILLEGAL_ADDRESS"),
        ("pageable", 0, 1, "ILLEGAL_ADDRESS"),
    ],
)
def test_stray_kernel_fails_late(space, offset, items, error):
    memory = memory_in(space)
    ok(launch(kernel("tn_fill"), 0, address_of(memory) + offset, items, c_uint(8), 0, 0))
    assert outcome(cu.cuCtxSynchronize()) == error


@pytest.mark.parametrize("name", ["tn_clear_triangle", "tn_check_bytes"])
def test_every_kernel_is_bounded(name):
    rest = (1, 4, c_uint(1), c_uint(1)) if "clear" in name else (64, c_uint(0), allocate(8))
    ok(launch(kernel(name), 0, allocate(63), *rest))
    assert outcome(cu.cuCtxSynchronize()) == "ILLEGAL_ADDRESS"


def test_launch_needs_a_stream_and_a_function_of_the_current_context():
    fill, here = kernel("tn_fill"), stream()
    with on(1):
        arguments = (allocate(1), 1, c_uint(1), 0, 0)
        assert outcome(launch(kernel("tn_fill"), here, *arguments)) == "INVALID_HANDLE"
        assert outcome(launch(fill, 0, *arguments)) == "INVALID_HANDLE"
