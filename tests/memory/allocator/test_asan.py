"""ASan's cells run in guard mode, which uses no slabs and reuses little. This covers the rest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.in_the_matrix("asan")
def test_churn_without_the_guard_is_sanitized_too():
    files = [Path(__file__).with_name(name) for name in ("test_stress.py", "test_model.py")]
    command = [sys.executable, "-m", "pytest", "-xq", "--capture=sys", "--quick", *files]
    assert subprocess.call(command, env=os.environ | {"TENURE_GUARD": "0"}) == 0
