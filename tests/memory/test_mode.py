"""A cell really runs in the mode that its evidence names, and so do the programs that it starts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.library import run_python

FACTS = """
    import json, pathlib, platform
    core = pathlib.Path(tn._core.__file__).read_text("latin-1")
    print(json.dumps({
        "guarded": tn._core.GUARDED,
        "sanitizers": [name for name in ("asan", "ubsan", "tsan") if f"__{name}_" in core],
        "mkl": "Math Kernel Library" in tn._backends.blas.blas().config(),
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


@pytest.mark.in_the_matrix("asan")
def test_churn_without_the_guard_is_sanitized_too():
    """The guard keeps arrays apart, so under it no slab is made and little is reused."""
    files = [Path(__file__).with_name(name) for name in ("test_stress.py", "test_model.py")]
    command = [sys.executable, "-m", "pytest", "-xq", "--capture=sys", "--quick", *files]
    assert subprocess.call(command, env=os.environ | {"TENURE_GUARD": "0"}) == 0
