"""Finds NVIDIA's libraries for the plugin's CUDA major.

cuda-pathfinder does much the same, but takes CUDA 13's wherever both majors are installed.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tenure._backends.cuda.runtime import get_runtime, startup_lock
from tenure._errors import TenureError

# For each library: the stem of its file name, and its major version for each CUDA major.
_FILES = {
    "cuBLAS": ("cublas", {12: 12, 13: 13}),
    "cuSOLVER": ("cusolver", {12: 11, 13: 12}),
    "NCCL": ("nccl", {12: 2, 13: 2}),
    "NVML": ("nvidia-ml", {12: 1, 13: 1}),  # part of the driver
}

_loaded: dict[str, str] = {}


def require_library(name: str) -> str:
    """Load a library if need be, and return its version and file."""
    if name not in _loaded:
        with startup_lock:
            _loaded[name] = _loaded.get(name) or _load(name)
    return _loaded[name]


def _load(name: str) -> str:
    cuda = get_runtime()
    stem, majors = _FILES[name]
    wanted = majors[cuda.major]
    file = f"lib{stem}.so.{wanted}"
    needs = f"tenure-{cuda.variant} needs {name} {wanted} ({file})"
    advice = f'Run: pip install "tenure[{cuda.variant}]", or put its folder in LD_LIBRARY_PATH.'
    path = _path_of(stem, file)
    try:
        major, minor = cuda.call(f"load {name}", cuda.driver.load_library, name, os.fsencode(path))
    except OSError as error:
        others = (_find(stem, f"lib{stem}.so.{n}") for n in majors.values() if n != wanted)
        wrong = "".join(f" {other} is for another CUDA major." for other in others if other)
        raise TenureError(f"{needs}, which cannot be loaded: {error}.{wrong}\n{advice}") from None
    if name != "NVML" and major != wanted:
        raise TenureError(f"{needs}, but {path} is {name} {major}.{minor}.\n{advice}")
    return f"{major}.{minor}, {path}"


def _path_of(stem: str, file: str) -> str:
    """Return the bare file name, for the loader to resolve, if it is loaded or is not found."""
    try:
        ctypes.CDLL(file, os.RTLD_NOLOAD)
    except OSError:
        return _find(stem, file) or file
    return file


def _find(stem: str, file: str) -> str | None:
    return next((str(path) for each in _folders(stem) if (path := each / file).is_file()), None)


def _folders(stem: str) -> Iterator[Path]:
    """Search LD_LIBRARY_PATH, then NVIDIA's wheels, then a CUDA toolkit."""
    yield from map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    for packages in filter(None, sys.path):
        yield from (Path(packages, "nvidia", folder, "lib") for folder in ("cu13", stem))
    for toolkit in os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda":
        if toolkit:
            yield Path(toolkit, "lib64")
