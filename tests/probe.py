"""Compute with the installed Tenure on "cpu" or "gpu", and say in JSON what answered."""

import ctypes
import json
import sys

import numpy as np

import tenure as tn


def probe(kind):
    place, device = "cpu", "real"
    if kind == "gpu":
        place = "cuda:0"
        try:
            tn.stats(place)  # needs a driver and a device, but none of the plugin's GPU code
        except tn.TenureError as error:
            return "none", str(error).splitlines()[0]
        if hasattr(ctypes.CDLL("libcuda.so.1"), "tenure_simulator_fail"):
            device = "simulated"

    n = 200
    with tn.budget("16MiB", device=place), tn.scope():
        b = tn.full(n, 3.0, device=place).to("cpu")
        a = tn.array(2 * np.eye(n) + 1, device=place).to("cpu")
        x = tn.linalg.solve(a, b)
        np.testing.assert_allclose(x, 3 / (n + 2))
        np.testing.assert_allclose(tn.linalg.matmul(a, x), 3)
    assert tn.stats(place).live == 0
    where = "the CPU" if kind == "cpu" else f"a {device} GPU"
    return device, f"filled and copied on {where}, and solved {n} equations"


if __name__ == "__main__":
    device, summary = probe(sys.argv[1])
    print(json.dumps({"device": device, "summary": summary}))
