"""What this installation was built with, and what it finds on this machine."""

import platform
from collections.abc import Callable

import numpy as np

from tenure import _core
from tenure._backends.blas import get_blas
from tenure._backends.cuda import get_runtime, require_library, version_text
from tenure._backends.cuda.cupy import import_cupy
from tenure._errors import TenureError


def show_config() -> None:
    """Print the build, the BLAS in use, and the GPUs or why none can be used.

    The command ``tenure info`` prints the same. Include it when you report a bug.

    Examples
    --------
    >>> tn.show_config()  # doctest: +ELLIPSIS
    tenure    ...
    python    ...
    guard     ...
    blas      ...
    """
    rows = {
        "tenure": f"{_core.VERSION}, compiled by {_core.COMPILER}",
        "python": f"{platform.python_version()}, NumPy {np.__version__}",
        "guard": "on" if _core.GUARDED else "off (TENURE_GUARD=1 turns it on)",
        "blas": _describe_or_error(lambda _: get_blas().config(), "BLAS"),
    }
    try:
        cuda = get_runtime()
        rows["cuda"] = (
            f"tenure-{cuda.variant}, built with CUDA {version_text(cuda.driver.CUDA_VERSION)} "
            f"for {cuda.driver.ARCHITECTURES}"
        )
        rows["driver"] = f"supports CUDA {version_text(cuda.version)}"
        rows |= {f"cuda:{ordinal}": cuda.describe(ordinal) for ordinal in range(cuda.count)}
        for library in "cuBLAS", "cuSOLVER", "NCCL":
            rows[library] = _describe_or_error(require_library, library)
        rows["CuPy"] = _describe_or_error(lambda purpose: import_cupy(purpose).__version__, "maths")
    except TenureError as error:
        rows["cuda"] = f"not usable: {error}"
    for name, text in rows.items():
        print(f"{name:<10}" + text.replace("\n", "\n" + " " * 10))


def _describe_or_error(describe: Callable[[str], str], subject: str) -> str:
    try:
        return describe(subject)
    except TenureError as error:
        return f"not usable: {error}"
