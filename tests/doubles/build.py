"""Build the simulated driver as FOLDER/libcuda.so.1, in a CUDA variant's toolchain:

tenure-release run cu13 python tests/doubles/build.py FOLDER
"""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

here = Path(__file__).resolve().parent
folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
header = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/include/cuda.h"))
command = [
    *shlex.split(os.environ["CC"]),
    *("-std=c11", "-D_GNU_SOURCE", "-O3", "-Wall", "-Wextra", "-Werror", "-fPIC", "-shared"),
    *("-isystem", header.parent, "-I", here.parents[1] / "src/native/cuda"),
    *("-pthread", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"),
    *sorted(here.glob("libcuda/*.c")),
]
sys.exit(subprocess.call(command))
