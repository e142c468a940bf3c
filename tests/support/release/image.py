"""Makes a build image from conda-forge's packages, laid out as manylinux is. It is not PyPA's.

It has glibc 2.28, two Pythons with pypa/build, GCC, auditwheel and uv. Nothing is pulled from a
registry, and Docker keeps the image until this file changes.
"""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

PYTHONS = ("3.11", "3.12")
SHELL = ("bash", "coreutils", "gzip", "sed", "tar", "which")
TOOLS = ("auditwheel", "binutils", "gcc=14", "gxx=14", "patchelf", "sysroot_linux-64=2.28", "uv")


def install(root, prefix, *packages):
    options = ("--yes", "--quiet", "--override-channels", "--channel=conda-forge")
    where = (f"--prefix={root / prefix}", f"--relocate-prefix=/{prefix}")
    subprocess.run(["micromamba", "create", *options, *where, *packages], check=True, stdout=2)


def assemble(root, pythons):
    for version in pythons:
        abi = f"cp{version.replace('.', '')}"
        tag, python = f"{abi.rstrip('t')}-{abi}", f"python={version.rstrip('t')}.*"
        build = f"=*_{abi}" if version.endswith("t") else ""
        install(root, f"opt/python/{tag}", python + build, "pip", "python-build")
    (root / "opt/python/cp39-cp39").symlink_to(tag)  # for cibuildwheel's own use
    install(root, "opt/tools", *SHELL, *TOOLS)

    tools = root / "opt/tools"
    (tools / "bin/sh").symlink_to("bash")
    shutil.copytree(tools / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True)
    for library in "libstdc++.so.6", "libgcc_s.so.1":
        (root / "lib64" / library).unlink(missing_ok=True)
        shutil.copy(tools / "lib" / library, root / "lib64")
    for folder in "root", "tmp", "usr":
        (root / folder).mkdir()
    for link in "bin", "usr/bin":
        (root / link).symlink_to("/opt/tools/bin")


def require_image(*more):
    """Return the name of an image that also has these versions of Python."""
    pythons = sorted({*PYTHONS, *more})
    recipe = hashlib.sha256(Path(__file__).read_bytes() + repr(pythons).encode()).hexdigest()
    name = f"localhost/tenure-test-image:{recipe[:12]}"
    if not subprocess.check_output(["docker", "images", "--quiet", name]):
        with tempfile.TemporaryDirectory() as folder:
            root, archive = Path(folder, "root"), Path(folder, "root.tar")
            assemble(root, pythons)
            subprocess.run(["tar", "--create", "--file", archive, "-C", root, "."], check=True)
            variables = "ENV PATH=/opt/tools/bin AUDITWHEEL_PLAT=manylinux_2_28_x86_64"
            subprocess.run(["docker", "import", "-c", variables, archive, name], check=True)
    return name
