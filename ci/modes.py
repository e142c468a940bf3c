"""Says how this machine can run a mode of matrix.toml, in one line of JSON: modes.py MODE CACHE

MATRIX_PYTHON holds the version of Python that the cell names, if it names one.
"""

import json
import mmap
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))  # the matrix runs this with -I

from emulation import machine, user_mode
from emulation.packages import conda_python
from emulation.programs import Missing, need, run

Answer = dict[str, object]

PYTHON = os.environ.get("MATRIX_PYTHON") or "3.12"  # for the modes that bring their own
ON_ARM = platform.machine() == "aarch64"
IN_MACHINE = "--in-machine"


def sanitizer(flag: str, *libraries: str) -> Answer:
    """Python is not built with it, so its runtime is preloaded."""
    gcc = need("gcc", "gcc")
    # Older runtimes cannot start where the kernel spreads addresses widely.
    setarch = [shutil.which("setarch") or "false", "--addr-no-randomize"]
    fixed = setarch if subprocess.call([*setarch, "true"], stderr=subprocess.DEVNULL) == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "trial.c"), Path(folder, "trial")
        source.write_text("int main(void) { return 0; }\n")
        run(f"build with {flag}", gcc, flag, source, "-o", program)
        run(f"run with {flag}", *fixed, "env", "ASAN_OPTIONS=detect_leaks=0", program)
    paths = (run(f"find {each}", gcc, f"-print-file-name={each}") for each in libraries)
    return {"prefix": fixed, "environment": {"LD_PRELOAD": " ".join(paths)}}


def old_glibc(cache: Path) -> Answer:
    """conda-forge has a real glibc 2.28, and a Python that runs on it."""
    prefix = conda_python(cache, PYTHON, platform.machine())
    glibc = prefix / "sysroot/lib64"
    folders = shlex.quote(os.pathsep.join([str(glibc), str(prefix / "lib")]))
    loader = shlex.quote(str(next(glibc.glob("ld-linux-*"))))
    start = f'exec {loader} --library-path {folders}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" "$@"'
    return {"python": str(prefix / "bin/python"), "launcher": ["sh", "-c", start, "old-glibc"]}


def emulated(emulator: str, **answer: object) -> Answer:
    """Tests read MATRIX_EMULATOR. OpenBLAS's idle threads would spin for seconds there."""
    variables = {"MATRIX_EMULATOR": emulator, "OPENBLAS_THREAD_TIMEOUT": "4"}
    return {"emulated": True, "environment": variables, **answer}


def no_avx(cache: Path) -> Answer:
    if platform.machine() != "x86_64":
        raise Missing(f"it needs an x86_64 machine, and this one is {platform.machine()}")
    qemu = shutil.which("qemu-x86_64") or user_mode.static_tools(cache) / "qemu-x86_64"
    # qemu 7 keeps a record for each page of address space, so that is kept small.
    limit = [need("prlimit", "util-linux"), f"--as={8 * 2**30}"]
    return emulated("qemu-user", prefix=limit, launcher=[str(qemu), "-cpu", "Nehalem"])


def arm(cache: Path) -> Answer:
    if ON_ARM:
        return {}
    return emulated("qemu-user", python=str(user_mode.arm_python(cache, PYTHON)))


def arm_with_large_pages(cache: Path) -> Answer:
    """Only the tests run in the virtual machine. pip runs outside it, which is much quicker."""
    if ON_ARM and mmap.PAGESIZE == 16384:
        return {}
    prefix, tools = conda_python(cache, PYTHON, "aarch64"), machine.fetch(cache)
    python = prefix / "bin/python" if ON_ARM else user_mode.arm_python(cache, PYTHON)
    start = [sys.executable, "-I", __file__, IN_MACHINE, str(tools), str(prefix)]
    return emulated("qemu-system", python=str(python), prefix=start)


def prepare(mode: str, cache: Path) -> Answer:
    if platform.libc_ver()[0] != "glibc" or platform.machine() not in ("x86_64", "aarch64"):
        raise Missing("it needs Linux with glibc, on x86-64 or 64-bit Arm")
    match mode:
        case "asan":
            return sanitizer("-fsanitize=address,undefined", "libasan.so", "libstdc++.so.6")
        case "tsan":
            return sanitizer("-fsanitize=thread", "libtsan.so")
        case "old-glibc":
            return old_glibc(cache)
        case "no-avx":
            return no_avx(cache)
        case "aarch64":
            return arm(cache)
        case "aarch64-16k":
            return arm_with_large_pages(cache)
    sys.exit(f"there is no mode {mode!r}")


if __name__ == "__main__":
    if sys.argv[1] == IN_MACHINE:
        sys.exit(machine.run_in_machine(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]))
    try:
        shared = Path(sys.argv[2]).with_name("systems")  # several modes use the same ones
        print(json.dumps(prepare(sys.argv[1], shared)))
    except Missing as reason:
        print(json.dumps({"missing": str(reason)}))
