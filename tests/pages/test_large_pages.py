"""Runs the heap on simulated pages of 16 and 64 KiB, as an Arm kernel can have."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.library import run_python

ROOT = Path(__file__).parents[2]
TESTS = (
    "tests/memory/os/test_page_sizes.py",
    "tests/memory/allocator/test_stress.py::test_resized_arrays_keep_their_contents",
)


@pytest.mark.parametrize("page", [16 * 1024, 64 * 1024])
def test_heap_works_with_pages_of(page, tmp_path):
    double, source = tmp_path / "large_pages.so", Path(__file__).with_name("large_pages.c")
    compiler = (sys.executable, "-m", "tenure_release", "run", "cpu", "sh", "-c", '$CC "$@"', "cc")
    options = ("-shared", "-O2", "-Wall", "-Wextra", "-Werror", f"-DPAGE={page}")
    subprocess.run([*compiler, *options, source, "-o", double], cwd=ROOT, check=True)

    preload = {"LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": double.name}
    assert run_python("import mmap; print(mmap.PAGESIZE)", **preload) == f"{page}\n"
    command = [sys.executable, "-m", "pytest", "--quick", f"--basetemp={tmp_path}/inner", *TESTS]
    subprocess.run(command, cwd=ROOT, env=os.environ | preload, check=True)
