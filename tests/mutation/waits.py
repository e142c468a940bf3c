"""Takes each wait out of the source in turn, and checks that a test then fails: `nox -s waits`.

Run it from the project's root, with the wheels installed and the simulator on LD_LIBRARY_PATH.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import tenure
from support.release import copy_checkout

# In Python, a call that waits, orders streams, or holds memory back until they are past it.
STATEMENT = re.compile(
    r"^ *(?P<wait>(?:[\w.]+\.(?:wait_for|synchronize|record_use|keep_alive|release_deferred"
    r"|follow|finish)|[\w.]*memory\.export|synchronize_after_error)"
    r"\(.*\)|pending_copies\.release_completed\(wait=True\))(?:  #.*)?$",
    re.MULTILINE,
)
WITH_STATEMENT = re.compile(r" (?P<wait>synchronize_on_error\([\w.]*\)):")
NATIVE = re.compile(r"^ +(?P<wait>defer_free\(.*\));", re.MULTILINE)
FREE_AT_ONCE = "(void)defer_free, tn_free_region(source, base, size)"
NOT_WAITS = ("cuda.synchronize()",)  # the leak checker's, before it reads its counters

# The patterns match names, so a rename could hide a wait from them. Change a count only when you
# add or remove a wait. test_waits.py checks the counts without running the mutants.
PYTHON_WAITS, NATIVE_WAITS = 48, 1

# The quickest first, since a run ends at its first failure.
TESTS = [
    "tests/library/cuda/test_streams.py",
    "tests/library/storage/test_gpu_dlpack.py",
    "tests/library/linalg/test_gpu_linalg.py",
    "tests/library/tiled/test_tiled_gpu.py",
    "tests/memory/failures/test_gpu_failures.py",
    "tests/library/storage/test_cupy_allocator.py",
    "tests/library/storage/test_cupy_operations.py",
    "tests/library/storage/test_cupy_threads.py",
    "tests/library/cuda/test_captures.py",
    "tests/library/tiled/test_tiled.py",
]


def mutants(folder, suffix, patterns):
    """Yield a name for each wait, its file, and the file's text without it."""
    for path in sorted(folder.rglob(f"*{suffix}")):
        text = path.read_text()
        for pattern, replacement in patterns.items():
            for match in pattern.finditer(text):
                if match["wait"] not in NOT_WAITS:
                    start, end = match.span("wait")
                    name = f"{path.name}:{text.count(chr(10), 0, start) + 1} {match['wait']}"
                    yield name, path, text[:start] + replacement + text[end:]


def python_mutants(package):
    return mutants(package, ".py", {STATEMENT: "pass", WITH_STATEMENT: "memoryview(b'')"})


def native_mutants(root):
    return mutants(root / "src/native", ".c", {NATIVE: FREE_AT_ONCE})


def first_failure(overlay):
    """Return the test that failed with `overlay` in front of the installed packages, or None."""
    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-p", "no:cacheprovider"]
    env = os.environ | {"PYTHONPATH": str(overlay), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [*command, "--place=cuda:0", *TESTS], env=env, capture_output=True, text=True, check=False
    )
    failed = re.search(r"^FAILED \S+?::(\S+)", done.stdout, re.MULTILINE)
    if done.returncode and not failed:
        sys.exit(f"pytest did not get as far as a failed test:\n{done.stdout}{done.stderr}")
    return failed and failed[1]


def python_results(work):
    installed = Path(tenure.__file__).parent
    for name in "tenure", "tenure.libs":
        bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(installed.with_name(name), work / name, ignore=bytecode)
    if failure := first_failure(work):
        sys.exit(f"{failure} fails with every wait in place")
    for name, path, mutated in python_mutants(work / "tenure"):
        original = path.read_text()
        path.write_text(mutated)
        yield name, first_failure(work)
        path.write_text(original)


def native_results(work):
    variant, source = os.environ["TENURE_CUDA"], copy_checkout(work / "source")
    for number, (name, path, mutated) in enumerate(native_mutants(source)):
        original, built = path.read_text(), work / str(number)
        path.write_text(mutated)
        build = ["tenure-release", "build", variant, "--engine=host", "--dist", built]
        subprocess.run(build, cwd=source, capture_output=True, check=True)
        with zipfile.ZipFile(next(built.glob(f"tenure_{variant}-*.whl"))) as wheel:
            wheel.extractall(built)
        yield name, first_failure(built)
        path.write_text(original)


def main():
    failures = []
    for results in python_results, native_results:
        with tempfile.TemporaryDirectory() as work:
            for name, failure in results(Path(work)):
                print(f"{name:<75} {failure or 'NOT NOTICED'}", flush=True)
                failures.append(failure)
    print(f"A test failed for {sum(map(bool, failures))} of {len(failures)} waits.")
    if len(failures) != (expected := PYTHON_WAITS + NATIVE_WAITS):
        sys.exit(f"The patterns found {len(failures)} waits, and there should be {expected}.")
    return int(not all(failures))


if __name__ == "__main__":
    sys.exit(main())
