"""Tenure's MKL plugin. Tenure finds it through an entry point."""

import contextlib
import ctypes
import importlib
import importlib.metadata

# pip installs MKL in the environment's lib/, where the dynamic loader does not look, so load it by
# its path. Without that package, the import below tries the system's MKL, or says what is missing.
with contextlib.suppress(importlib.metadata.PackageNotFoundError, OSError):
    for _file in importlib.metadata.files("mkl") or ():
        if _file.name.startswith("libmkl_rt.so"):
            ctypes.CDLL(str(_file.locate()))

blas = importlib.import_module(f"{__name__}._blas")
