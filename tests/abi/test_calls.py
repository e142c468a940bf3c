"""The simulated driver's contexts, handles, injected failures and refusals."""

import ctypes
import signal

import numpy as np
import psutil
import pytest

from abi.machine import (
    Companion,
    address_of,
    allocate,
    copy,
    count,
    cu,
    kernel,
    ok,
    on,
    outcome,
    pinned,
    plugin_section,
    python,
    record,
    simulator,
    stream,
)

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]

STICKY = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911]


def test_devices_describe_themselves(monkeypatch):
    monkeypatch.setenv("TENURE_SIM_VERSION", "12040")
    monkeypatch.setenv("TENURE_SIM_ARCHITECTURE", "121")
    minor = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
    assert (ok(cu.cuDriverGetVersion()), ok(cu.cuDeviceGetAttribute(minor, 1))) == (12040, 1)
    assert ok(cu.cuDeviceGetName(32, 0)).startswith(b"Simulated GPU\0")
    assert ok(cu.cuDeviceTotalMem(0)) == 256 << 20
    monkeypatch.setenv("TENURE_SIM_DEVICES", "1")
    assert (ok(cu.cuDeviceGetCount()), outcome(cu.cuDeviceGet(1))) == (1, "INVALID_DEVICE")


@pytest.mark.parametrize(
    ("architecture", "expected"), [(35, "NO_BINARY_FOR_GPU"), (89, "SUCCESS"), (130, "SUCCESS")]
)
def test_loading_picks_code_from_the_fatbin(monkeypatch, architecture, expected):
    monkeypatch.setenv("TENURE_SIM_ARCHITECTURE", str(architecture))
    assert outcome(cu.cuModuleLoadData(plugin_section(".nv_fatbin"))) == expected


def test_set_current_replaces_the_top_of_the_stack():
    first, second = ok(cu.cuCtxPopCurrent()), ok(cu.cuCtxGetCurrent())
    ok(cu.cuCtxSetCurrent(first))
    assert int(ok(cu.cuCtxGetDevice())) == 0
    ok(cu.cuCtxSetCurrent(0))
    assert outcome(cu.cuMemAlloc(1)) == "INVALID_CONTEXT"
    ok(cu.cuCtxPushCurrent(second))
    assert int(ok(cu.cuCtxGetDevice())) == 1
    ok(cu.cuCtxPushCurrent(first))


def test_stale_and_wrong_handles_are_errors():
    gone, event = stream(), record(0)
    ok(cu.cuStreamDestroy(gone))
    ok(cu.cuEventDestroy(event))
    live = stream(), record(0)  # in the slots that the two have left
    answers = [
        cu.cuStreamSynchronize(gone),
        cu.cuStreamDestroy(gone),
        cu.cuStreamDestroy(0),
        cu.cuMemsetD8Async(allocate(1), 0, 1, gone),
        cu.cuEventQuery(event),
        cu.cuEventDestroy(event),
        cu.cuStreamWaitEvent(0, event, 0),
        cu.cuStreamQuery(int(live[1])),
        cu.cuEventSynchronize(int(live[0])),
        cu.cuModuleGetFunction(0xBAD0, b"tn_fill"),
    ]
    assert set(map(outcome, answers)) == {"INVALID_HANDLE"}
    assert outcome(cu.cuCtxPushCurrent(0xBAD0)) == "INVALID_CONTEXT"


@pytest.mark.parametrize(
    ("kind", "make", "destroy"),
    [
        ("allocations", lambda: allocate(1), cu.cuMemFree),
        ("pinned", lambda: address_of(pinned(1)), cu.cuMemFreeHost),
        ("streams", stream, cu.cuStreamDestroy),
        ("events", lambda: record(0), cu.cuEventDestroy),
        (
            "modules",
            lambda: ok(cu.cuModuleLoadData(plugin_section(".nv_fatbin"))),
            cu.cuModuleUnload,
        ),
    ],
)
def test_handles_are_counted_and_releasing_is_never_failed(kind, make, destroy):
    assert count(kind) == 0  # the last test's contexts took theirs with them
    first, _ = make(), make()
    calls = simulator().tenure_simulator_calls()
    simulator().tenure_simulator_fail_nth(1, 999)
    ok(destroy(first))
    assert (count(kind), simulator().tenure_simulator_calls()) == (1, calls)


def test_nth_call_fails_once_whichever_library_it_is_in():
    cublas, value = Companion("cublas"), np.zeros(1, np.int32)
    calls = simulator().tenure_simulator_calls()
    simulator().tenure_simulator_fail_nth(3, 2)
    assert cublas.cublasGetProperty(0, value) == 0
    assert [outcome(cu.cuMemAlloc(1)) for _ in range(3)] == ["SUCCESS", "OUT_OF_MEMORY", "SUCCESS"]
    assert simulator().tenure_simulator_calls() == calls + 4
    simulator().tenure_simulator_fail_nth(1, 2)
    simulator().tenure_simulator_fail_nth(0, 2)
    assert outcome(cu.cuMemAlloc(1)) == "SUCCESS"


@pytest.mark.parametrize(
    ("library", "function", "internal_error"),
    [
        ("cublas", "cublasCreate_v2", 14),
        ("cusolver", "cusolverDnCreate", 7),
        ("nccl", "ncclGetVersion", 3),
        ("nvidia-ml", "nvmlInit_v2", 999),
    ],
)
def test_companion_fails_in_its_own_statuses(library, function, internal_error):
    call, out = getattr(Companion(library), function), np.zeros(1, np.int64)
    simulator().tenure_simulator_fail_nth(1, 2)
    assert call(out) == internal_error
    simulator().tenure_simulator_fail(function.encode(), 2)
    assert call(out) == 2


@pytest.mark.parametrize("code", [*STICKY, 2, 701, 801])
def test_only_sticky_codes_lose_the_context(code):
    simulator().tenure_simulator_fail(b"cuMemAlloc_v2", code)
    assert cu.cuMemAlloc(1)[0] == code
    assert ok(cu.cuGetErrorName(cu.CUresult(code))).decode() == cu.CUresult(code).name
    assert cu.cuCtxSynchronize()[0] == (code if code in STICKY else 0)
    with on(1):
        assert outcome(cu.cuCtxSynchronize()) == "SUCCESS"


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: cu.cuMemAllocManaged(1, 1), "cuMemAllocManaged"),
        (lambda: cu.cuMemHostAlloc(1, cu.CU_MEMHOSTALLOC_WRITECOMBINED), "cuMemHostAlloc"),
        (lambda: cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_INTERPROCESS), "INTERPROCESS"),
        (lambda: cu.cuStreamWaitEvent(0, record(0), 1), "CU_EVENT_WAIT_EXTERNAL"),
        (lambda: cu.cuLaunchKernel(kernel("tn_fill"), 1, 2, 1, 1, 1, 1, 0, 0, 0, 0), "a y or a z"),
    ],
)
def test_what_is_not_modelled_fails_loudly(capfd, call, named):
    assert outcome(call()) == "NOT_SUPPORTED"
    assert named in capfd.readouterr().err


def test_newer_signature_is_not_given_the_older_function(capfd):
    def address(version):
        return ok(cu.cuGetProcAddress(b"cuCtxSynchronize", version, 0))[0]

    assert address(12000) == ctypes.cast(simulator().cuCtxSynchronize, ctypes.c_void_p).value
    assert capfd.readouterr().err == ""
    assert ctypes.CFUNCTYPE(ctypes.c_int)(address(13000))() == 801
    assert "cuCtxSynchronize of CUDA 13000" in capfd.readouterr().err


def test_nvidias_runtime_is_refused_in_silence():
    """cuda-bindings has it linked in, as CuPy does."""
    done = python("from cuda.bindings import runtime; print(runtime.cudaFree(0)[0].name)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "cudaErrorNotSupported\n", "")


def test_call_in_a_forked_child_aborts():
    done = python("""
        if os.fork() == 0:
            cu.cuMemAlloc(1)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert int(done.stdout) == -signal.SIGABRT
    assert "cuMemAlloc_v2 was called in a forked child" in done.stderr


def test_simulator_does_not_leak():
    source = np.zeros(1000, np.uint8)

    def footprint_after_a_round():
        for _ in range(1000):
            where, data, host = stream(), allocate(1000), address_of(pinned(1000))
            copy(data, source, where, 1000)
            copy(host, data, where, 1000)
            ok(cu.cuEventDestroy(record(where)))
            ok(cu.cuStreamDestroy(where))
            ok(cu.cuCtxSynchronize())
            ok(cu.cuMemFree(data))
            ok(cu.cuMemFreeHost(host))
        return psutil.heap_info().heap_used, psutil.Process().memory_info().vms

    growth = np.diff([footprint_after_a_round() for _ in range(4)], axis=0).min(axis=0)
    assert growth[0] < 16 * 1000
    assert growth[1] < 4096 * 1000 // 2
