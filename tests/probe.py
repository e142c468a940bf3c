"""Compute with the installed Tenure on "cpu" or "gpu", and say in JSON what answered."""

import ctypes
import importlib.metadata
import json
import sys

import numpy as np

import tenure as tn

# The oldest GPU that each CUDA major can compile for.
OLDEST_ARCHITECTURE = {12: 50, 13: 75}
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


def find_gpu():
    """Asks the driver, not Tenure: a broken plugin must fail, not pass for a missing GPU."""
    (plugin,) = importlib.metadata.entry_points(group="tenure.cuda")
    cuda = int(plugin.name.removeprefix("cu"))
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "none", "this machine has no NVIDIA driver"
    if code := driver.cuInit(0):
        return "none", f"the NVIDIA driver finds no usable GPU (CUDA error {code})"

    def ask(function, *arguments):
        answer = ctypes.c_int()
        assert function(ctypes.byref(answer), *arguments) == 0
        return answer.value

    version = ask(driver.cuDriverGetVersion)
    if version // 1000 < cuda:
        return "none", f"this machine's NVIDIA driver is too old for CUDA {cuda}"
    device = ask(driver.cuDeviceGet, 0)
    architecture = 10 * ask(driver.cuDeviceGetAttribute, CAPABILITY_MAJOR, device)
    architecture += ask(driver.cuDeviceGetAttribute, CAPABILITY_MINOR, device)
    if architecture < OLDEST_ARCHITECTURE[cuda]:
        return "none", f"this machine's GPU (sm_{architecture}) is too old for CUDA {cuda}"
    name = ctypes.create_string_buffer(256)
    assert driver.cuDeviceGetName(name, len(name), device) == 0
    kind = "simulated" if hasattr(driver, "tenure_simulator_fail") else "real"
    driver_text = f"a driver for CUDA {version // 1000}.{version % 1000 // 10}"
    return kind, f"a {kind} GPU ({name.value.decode()}, sm_{architecture}, {driver_text})"


def probe(kind):
    place = "cuda:0" if kind == "gpu" else "cpu"
    device, where = find_gpu() if kind == "gpu" else ("real", "the CPU")
    if device == "none":
        return device, where

    n = 200
    with tn.budget("16MiB", device=place), tn.scope():
        b = tn.full(n, 3.0, device=place).to("cpu")
        a = tn.array(2 * np.eye(n) + 1, device=place).to("cpu")
        x = tn.linalg.solve(a, b)
        np.testing.assert_allclose(x, 3 / (n + 2))
        np.testing.assert_allclose(tn.linalg.matmul(a, x), 3)
    assert tn.stats(place).live == 0
    return device, f"filled and copied on {where}, and solved {n} equations"


if __name__ == "__main__":
    device, summary = probe(sys.argv[1])
    print(json.dumps({"device": device, "summary": summary}))
