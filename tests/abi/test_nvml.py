"""The simulated NVML."""

import os

import numpy as np
import pytest

from abi.machine import Companion, MiB, allocate, cu, ok

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("gpus")]

PROCESS = np.dtype([("pid", "u4"), ("used", "u8"), ("ids", "u4", 2)], align=True)
INSUFFICIENT_SIZE = 7


def processes(device):
    """The MiB that each pid holds."""
    nvml, handle, room = Companion("nvidia-ml"), np.zeros(1, np.int64), np.zeros(1, np.uint32)
    bus_id = np.frombuffer(ok(cu.cuDeviceGetPCIBusId(13, device)), np.uint8)
    assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, handle) == 0
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle[0], room, 0) == INSUFFICIENT_SIZE
    found = np.zeros(room[0], PROCESS)
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle[0], room, found) == 0
    assert nvml.nvmlShutdown() == 0
    return {int(each["pid"]): each["used"] / MiB for each in found}


def test_lists_this_process_with_its_context(monkeypatch):
    monkeypatch.setenv("TENURE_SIM_CONTEXT_MIB", "16")
    allocate(MiB)
    assert [processes(0), processes(1)] == [{os.getpid(): 17}, {os.getpid(): 16}]


@pytest.mark.parametrize(("hidden", "own"), [("0", 1), ("1", None)])
def test_lists_another_process_and_can_hide_this_one(monkeypatch, hidden, own):
    monkeypatch.setenv("TENURE_SIM_OTHERS_MIB", "100")
    monkeypatch.setenv("TENURE_SIM_HIDDEN_PID", hidden)
    allocate(MiB)
    found = processes(0)
    assert (sorted(found.values()), found.get(os.getpid())) == ([1, 100], own)
