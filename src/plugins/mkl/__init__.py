"""The MKL plugin of Tenure, which finds it by entry point."""

import contextlib
import ctypes
import importlib
import importlib.metadata

# pip puts MKL in the environment's lib/, where the loader does not look. Without that package, the
# extension tries the system's, and says what is missing.
with contextlib.suppress(importlib.metadata.PackageNotFoundError, OSError):
    for _file in importlib.metadata.files("mkl") or ():
        if _file.name.startswith("libmkl_rt.so"):
            ctypes.CDLL(str(_file.locate()))

blas = importlib.import_module(f"{__name__}._blas")
