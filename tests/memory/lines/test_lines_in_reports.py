"""The reader of Python stacks, as `tenure run --report` uses it."""

import ctypes
import json
import os
import subprocess
import sys
import textwrap
from collections import Counter

PR_CAPBSET_DROP, CAP_SYS_PTRACE = 24, 19


def report_on(folder, files, *program, **options):
    for name, source in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "tenure", "run", "--memory=4GiB", "--report=r.json", *program]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True, **options
    )
    return json.loads((folder / "r.json").read_text()), done.stderr


def sites(report, folder):
    """The sites in `folder` or in a string, by the bytes that each allocated."""
    rows = [row for row in report["lines"] if row["line"].startswith((str(folder), "<string>"))]
    sizes = Counter()
    for row in rows:
        sizes[f"{row['line']} {row['via']}".replace(f"{folder}/", "").strip()] += row["allocated"]
    return sizes


def test_numpy_and_malloc_agree_on_imports_and_on_helper_threads(tmp_path):
    package = """
        import ctypes, numpy as np
        def both(size): return np.empty(size, "u1"), ctypes.CDLL(None).malloc(size)
        at_import = both(3_000_000)
    """
    script = """
        import concurrent.futures, os, sys; sys.path.append(os.path.abspath("site-packages"))
        import package
        list(concurrent.futures.ThreadPoolExecutor().map(package.both, [5_000_000]))
    """
    files = {"site-packages/package.py": package, "job.py": script}
    found = sites(report_on(tmp_path, files, "job.py")[0], tmp_path)
    assert found["job.py:3 <import>"] // 10**6 == 6
    assert found["job.py:4 site-packages/package.py:3"] // 10**6 == 10


def test_installed_module_gets_its_own_lines_and_the_launcher_none(tmp_path):
    module = "import numpy as np\nsmall = np.empty(10, 'u1')\nlarge = np.empty(100_000, 'u1')"
    folder = tmp_path / "site-packages"
    env = os.environ | {"PYTHONPATH": str(folder)}
    report, _ = report_on(tmp_path, {"site-packages/tool.py": module}, "-m", "tool", env=env)
    assert sites(report, folder) == {"tool.py:2": 10, "tool.py:3": 100_000}


def test_report_says_so_if_the_system_forbids_reading_the_program(tmp_path):
    script = """
        import ctypes, time
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        time.sleep(1)
    """
    prctl = ctypes.CDLL(None).prctl  # only root has this capability to lose
    report, summary = report_on(
        tmp_path,
        {"job.py": script},
        "job.py",
        preexec_fn=lambda: prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0),
    )
    [reason] = report["tree"]["no_lines"]
    assert "did not let Tenure read" in reason
    assert reason in summary
