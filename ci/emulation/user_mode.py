"""qemu-user: runs one program for another processor, on this machine's kernel."""

import shlex
import shutil
import tempfile
from pathlib import Path

from emulation.packages import cached, conda_python, unpack_debian

EMULATED = "bin/python-emulated"

# On qemu's default processor, OpenBLAS chooses kernels that give wrong products there.
_ARM_CPU = "neoverse-n1"
_PROGRAMS = ("qemu-aarch64", "qemu-x86_64", "busybox")


def static_tools(cache: Path) -> Path:
    """Return a folder with qemu and a shell. Both are static, so they ignore the LD_PRELOAD and
    LD_LIBRARY_PATH that are meant for the emulated program."""

    def fill(folder: Path) -> None:
        unpack_debian(folder / "all", "qemu-user", "busybox-static")
        for name in _PROGRAMS:
            (folder / "all/usr/bin" / name).rename(folder / name)
        shutil.rmtree(folder / "all")

    return cached(cache / "qemu-user", fill)


def arm_python(cache: Path, version: str) -> Path:
    """Return a script that serves as an Arm Python. It passes its own name on, so it becomes
    `sys.executable`, and child processes and virtual environments work as usual."""
    tools, prefix = static_tools(cache), conda_python(cache, version, "aarch64")
    qemu = shlex.join([f"{tools}/qemu-aarch64", "-cpu", _ARM_CPU, "-L", f"{prefix}/sysroot"])
    python = shlex.quote(f"{prefix}/bin/python")
    # The kernel would split the shell's path at a space, so the usual shell then has to do.
    shell = "/bin/sh" if " " in str(tools) else f"{tools}/busybox sh"
    script, text = prefix / EMULATED, f'#!{shell}\nexec {qemu} -0 "$0" {python} "$@"\n'
    if not script.exists() or script.read_text() != text:
        with tempfile.NamedTemporaryFile("w", dir=script.parent, delete=False) as draft:
            draft.write(text)
        Path(draft.name).chmod(0o755)
        Path(draft.name).replace(script)  # another run may be using it
    return script
