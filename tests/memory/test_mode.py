"""A cell really runs in the mode that its evidence names, and so do the programs that it starts."""

import json
import os

import pytest

from support.library import run_python

FACTS = """
    import json, mmap, os, pathlib, platform, sys
    core = pathlib.Path(tn._core.__file__).read_text("latin-1")
    tn.linalg.solve([[2.0]], tn.ones(1, device=os.environ["PLACE"]).to("cpu"))  # loads each module
    print(json.dumps({
        "guarded": tn._core.GUARDED,
        "sanitizers": [name for name in ("asan", "ubsan", "tsan") if f"__{name}_" in core],
        "mkl": "Math Kernel Library" in tn._backends.blas.get_blas().config(),
        "glibc": platform.libc_ver()[1],
        "avx": np._core._multiarray_umath.__cpu_features__.get("AVX"),
        "machine": platform.machine(),
        "page": mmap.PAGESIZE,
        "python": "{}.{}".format(*sys.version_info) + sys.abiflags,
        "gil": getattr(sys, "_is_gil_enabled", lambda: True)(),
    }))
"""

EXPECTED = {
    "plain": {"guarded": False, "sanitizers": [], "mkl": False},
    "with-mkl": {"mkl": True},
    "guard": {"guarded": True, "sanitizers": []},
    "asan": {"guarded": True, "sanitizers": ["asan", "ubsan"]},
    "tsan": {"sanitizers": ["tsan"]},
    "old-glibc": {"glibc": "2.28", "sanitizers": []},
    "no-avx": {"avx": False, "sanitizers": []},
    "aarch64": {"machine": "aarch64", "sanitizers": []},
    "aarch64-16k": {"machine": "aarch64", "page": 16384, "sanitizers": []},
}


@pytest.mark.in_the_matrix
def test_mode_is_in_force(place):
    facts = json.loads(run_python(FACTS, PLACE=place))
    python = os.environ.get("MATRIX_PYTHON") or facts["python"]
    expected = EXPECTED[os.environ["MATRIX_MODE"]] | {"python": python, "gil": "t" not in python}
    assert {name: facts[name] for name in expected} == expected
