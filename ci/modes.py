"""Says how this machine can run a mode of matrix.toml, in one line of JSON: modes.py MODE CACHE"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

Answer = dict[str, object]

OLD_SYSTEM = ("python=3.12", "libstdcxx", "sysroot_linux-64=2.28")


class Missing(Exception):
    pass


def need(program: str, package: str) -> str:
    if not (found := shutil.which(program)):
        raise Missing(f"{program} is not on PATH: install {package}")
    return found


def run(action: str, *command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        last_words = [f"status {done.returncode}", *done.stderr.strip().splitlines()][-1]
        raise Missing(f"cannot {action}: {last_words}")
    return done.stdout.strip()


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
    prefix = cache / "-".join(OLD_SYSTEM).replace("=", "-")
    if not (prefix / "complete").exists():
        micromamba = need("micromamba", "micromamba, which fetches glibc 2.28 from conda-forge")
        shutil.rmtree(prefix, ignore_errors=True)
        where = ("--root-prefix", cache / "downloads", "--prefix", prefix)
        channel = ("--override-channels", "--channel", "conda-forge")
        run("fetch glibc 2.28", micromamba, "create", "-qy", *where, *channel, *OLD_SYSTEM)
        (prefix / "complete").touch()
    glibc = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    folders = shlex.quote(os.pathsep.join([str(glibc), str(prefix / "lib")]))
    loader = shlex.quote(str(glibc / "ld-linux-x86-64.so.2"))
    start = f'exec {loader} --library-path {folders}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" "$@"'
    return {"python": str(prefix / "bin/python"), "launcher": ["sh", "-c", start, "old-glibc"]}


def prepare(mode: str, cache: Path) -> Answer:
    match mode:
        case "asan":
            return sanitizer("-fsanitize=address,undefined", "libasan.so", "libstdc++.so.6")
        case "tsan":
            return sanitizer("-fsanitize=thread", "libtsan.so")
        case "old-glibc":
            return old_glibc(cache)
        case "no-avx":
            # qemu keeps a record for each page of address space, so that is kept small.
            return {
                "prefix": [need("prlimit", "util-linux"), f"--as={8 * 2**30}"],
                "launcher": [need("qemu-x86_64", "qemu-user"), "-cpu", "Nehalem"],
            }
    sys.exit(f"there is no mode {mode!r}")


if __name__ == "__main__":
    try:
        print(json.dumps(prepare(sys.argv[1], Path(sys.argv[2]))))
    except Missing as reason:
        print(json.dumps({"missing": str(reason)}))
