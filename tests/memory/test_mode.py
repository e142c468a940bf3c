"""A cell really runs in the mode that its evidence names, and so do the programs that it starts."""

import json
import os

import pytest

from support.library import run_python

FACTS = """
    import json, pathlib, platform
    core = pathlib.Path(tn._core.__file__).read_text("latin-1")
    print(json.dumps({
        "guarded": tn._core.GUARDED,
        "sanitizers": [name for name in ("asan", "ubsan", "tsan") if f"__{name}_" in core],
        "mkl": "Math Kernel Library" in tn._backends.blas.get_blas().config(),
        "glibc": platform.libc_ver()[1],
        "avx": np._core._multiarray_umath.__cpu_features__["AVX"],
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
}


@pytest.mark.in_the_matrix
def test_mode_is_in_force(place):
    facts, expected = json.loads(run_python(FACTS)), EXPECTED[os.environ["MATRIX_MODE"]]
    assert {name: facts[name] for name in expected} == expected
