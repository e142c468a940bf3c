"""Build the simulated driver and its companions into FOLDER, in a CUDA variant's toolchain:

tenure-release run cu13 python tests/doubles/build.py FOLDER
"""

import hashlib
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from headers import include_folders

HERE = Path(__file__).resolve().parent
FLAGS = ("-std=c11", "-D_GNU_SOURCE", "-O3", "-Wall", "-Wextra", "-Werror", "-fPIC", "-pthread")


def companions(major):
    """Each library's soname, and its sources under companions/."""
    return {
        f"libcublas.so.{major}": ("cublas.c", "companion.c", "maths.c"),
        f"libcusolver.so.{major - 1}": ("cusolver.c", "companion.c", "maths.c"),
        "libnccl.so.2": ("nccl.c", "companion.c"),
        "libnvidia-ml.so.1": ("nvml.c",),
    }


def toolkit():
    """The toolchain's CUDA major, and the folder of its runtime's headers."""
    for header in Path(sysconfig.get_path("purelib")).glob("nvidia/*/include/cuda.h"):
        version = re.search(r"#define CUDA_VERSION (\d+)", header.read_text())[1]
        return int(version) // 1000, header.parent
    sys.exit(f"error: this Python has no CUDA toolkit.\n{__doc__}")


def build(folder):
    major, runtime = toolkit()
    theirs = [runtime, *include_folders(major)]
    os.chdir(HERE.parents[1])
    here = HERE.relative_to(Path.cwd())
    ours = [here / "libcuda", Path("src/native/cuda")]
    includes = [*(f"-isystem{each}" for each in theirs), *(f"-I{each}" for each in ours)]
    # With relative paths, the compiler's cache serves every copy of the source. It trusts a file's
    # size and date, which an edit in an sdist need not change, so the contents are in its key.
    files = sorted(path for top in (here, ours[1]) for path in top.rglob("*.[ch]"))
    key = f"-DSOURCES={hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()}"

    def cc(*arguments):
        if status := subprocess.call(
            [*shlex.split(os.environ["CC"]), *FLAGS, key, *includes, *arguments]
        ):
            sys.exit(status)

    def link(soname, *inputs):
        cc("-shared", f"-Wl,-soname,{soname}", "-Wl,-z,defs", "-o", folder / soname, *inputs)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        cc("-c", here / "check_tables.c", "-o", Path(scratch, "check_tables.o"))
    link("libcuda.so.1", *sorted(here.glob("libcuda/*.c")))
    for soname, names in companions(major).items():
        sources = (here / "companions" / name for name in names)
        link(soname, *sources, folder / "libcuda.so.1", "-lm", "-Wl,-rpath,$ORIGIN")
    # For tests/abi, which runs outside the toolchain.
    (folder / f"headers-cu{major}.txt").write_text("".join(f"{each}\n" for each in theirs))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build(Path(sys.argv[1]).resolve())
