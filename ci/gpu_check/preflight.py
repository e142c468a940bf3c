"""Checks that the GPU machine has what the tests need, before any test runs.

The tests' Python runs this. It writes its answer to a JSON file, or exits with what is missing.
"""

import importlib
import importlib.metadata
import json
import platform
import sys
from pathlib import Path
from typing import Any

_TOOLS = ("pytest", "hypothesis", "psutil")
_OLDEST_PYTEST = 9  # an older one ignores [tool.pytest]
_GIB_PER_PROCESS = 3  # its context, NVIDIA's libraries, and the same for a child


def _load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception as error:  # noqa: BLE001  # CuPy raises several kinds
        sys.exit(f"this Python cannot import {name}: {' '.join(str(error).split())[:500]}")


def variant_for_cupy() -> str:
    """The variant that matches CuPy. Exits if a tool, NumPy or CuPy is older than Tenure needs."""
    for name in _TOOLS:
        _load(name)
    if int((version := _load("pytest").__version__).partition(".")[0]) < _OLDEST_PYTEST:
        sys.exit(f"this Python has pytest {version}, and the tests need {_OLDEST_PYTEST} or later")
    requirement = _load("packaging.requirements").Requirement
    for needed in map(requirement, importlib.metadata.requires("tenure") or ()):
        name = needed.name.partition("-")[0]
        if name in ("numpy", "cupy"):
            version = _load(name).__version__
            if not needed.specifier.contains(version, prereleases=True):
                sys.exit(f"this Python has {name} {version}, and Tenure needs {needed.specifier}")
    return f"cu{_load('cupy').cuda.driver.get_build_version() // 1000}"


def machine() -> dict[str, object]:
    """Describe the machine. Exits if it lacks a library, so that the wheels are not blamed."""
    sys.path.append(str(Path("tests").absolute()))
    device, description = _load("probe").find_gpu()
    if device == "none":
        sys.exit(description)
    max_jobs = _max_jobs() if device == "real" else None
    tenure = _load("tenure")
    for library in "cuBLAS", "cuSOLVER", "NCCL":
        try:
            _load("tenure._backends.cuda.libraries").require_library(library)
        except tenure.TenureError as error:
            sys.exit(str(error).partition("\n")[0])
    tenure.show_config()
    wanted = ("tenure", "numpy", "cupy", "nvidia-", *_TOOLS)
    packages = {
        each.name.lower(): each.version
        for each in importlib.metadata.distributions()
        if each.name and (each.name.lower().startswith(wanted) or each.name == "torch")
    }
    found = {"device": device, "description": description, "python": platform.python_version()}
    return {"machine": {**found, "packages": dict(sorted(packages.items()))}, "max_jobs": max_jobs}


def _max_jobs() -> int:
    """How many test processes fit on the GPU. Exits if CuPy cannot run a kernel by itself."""
    cupy = _load("cupy")
    try:
        float((cupy.arange(3) * 2).sum())
    except Exception as error:  # noqa: BLE001
        sys.exit(f"CuPy cannot compute on this machine: {' '.join(str(error).split())[:500]}")
    return max(int(cupy.cuda.runtime.memGetInfo()[0]) // (_GIB_PER_PROCESS << 30), 1)


if __name__ == "__main__":
    question = {"variant": variant_for_cupy, "machine": machine}[sys.argv[1]]
    Path(sys.argv[2]).write_text(json.dumps(question()), encoding="utf-8")
